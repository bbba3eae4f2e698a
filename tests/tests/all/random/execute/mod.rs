//! Runs one rank of a program through `ampi`.

mod collectives;
mod elements;
mod messages;
mod races;
mod solvers;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use ampi::prelude::*;
use ampi::{Cartesian, Persistent, Request, Result};

use super::arithmetic::Registers;
use super::program::*;
use collectives::issue;
use elements::{Carried, Cell, view};
pub use solvers::{REFUSAL, nap_if};

/// This rank's output. Its communicators are made here, so they are dropped before any sweep.
pub fn output(program: &Program, world: &Comm, inputs: &[Var], capture: f64) -> Result<Var> {
    let comms = communicators(program, world)?;
    let streams =
        program.steps().any(|step| matches!(step, Step::Stream(_))).then(|| world.dup()).transpose()?;
    let registers = Registers::new(inputs, Var::constant(capture));
    let mut rank = Rank { program, comms, streams, registers, shape: Shape::Scalar };
    for round in &program.rounds {
        rank.shape = round.shape;
        match round.shape {
            Shape::Scalar => rank.round::<Var>(round),
            Shape::Array => rank.round::<[Var; 2]>(round),
            Shape::Struct => rank.round::<Cell>(round),
            Shape::Located => rank.round::<(Var, u32)>(round),
            Shape::Plain => rank.round::<f64>(round),
        }?;
    }
    Ok(rank.registers.output(world.rank()))
}

fn communicators(program: &Program, world: &Comm) -> Result<Vec<Comm>> {
    let (rank, mut comms, mut grids) = (world.rank(), Vec::<Comm>::new(), BTreeMap::<_, Cartesian>::new());
    for (index, origin) in program.communicators.iter().enumerate() {
        comms.push(match origin {
            Origin::World => world.clone(),
            Origin::Dup { parent } => comms[*parent].dup()?,
            Origin::Split { parent, colours, keys } => comms[*parent].split(colours[rank], keys[rank])?,
            Origin::Cartesian { dimensions, periodic } => {
                Comm::clone(grids.entry(index).or_insert(world.cartesian(dimensions, periodic)?))
            }
            Origin::Sub { parent, keep } => Comm::clone(&*grids[parent].sub(keep)?),
            Origin::Graph { edges } => {
                let sources: Vec<_> = edges.iter().filter(|edge| edge.1 == rank).map(|edge| edge.0).collect();
                let targets: Vec<_> = edges.iter().filter(|edge| edge.0 == rank).map(|edge| edge.1).collect();
                world.graph(&sources, &targets)?
            }
        });
    }
    Ok(comms)
}

struct Rank<'p> {
    program: &'p Program,
    comms: Vec<Comm>,
    streams: Option<Comm>,
    registers: Registers<Var>,
    shape: Shape,
}

/// One step's buffers.
struct Memory<E> {
    send: Vec<E>,
    receive: Vec<E>,
}

/// The persistent requests of a round, by step.
type Kept<E> = BTreeMap<usize, Persistent<E>>;

impl Rank<'_> {
    /// The group's communicator, if this rank is a member.
    fn comm(&self, group: usize) -> Option<Comm> {
        let Group { communicator, members, .. } = &self.program.groups[group];
        let position = members.iter().position(|&member| member == self.comms[0].rank())?;
        let comm = &self.comms[*communicator];
        assert_eq!((comm.rank(), comm.size()), (position, members.len()), "place in group {group}");
        Some(comm.clone())
    }

    /// The group's communicator, if this rank is its member `rank`.
    fn comm_as(&self, group: usize, rank: usize) -> Option<Comm> {
        self.comm(group).filter(|comm| comm.rank() == rank)
    }

    fn fill<E: Carried>(&self, buffer: &Buffer) -> Vec<E> {
        self.registers.fill(buffer, self.shape).into_iter().map(E::from_item).collect()
    }

    fn absorb<E: Carried>(&mut self, memory: &[E], salt: usize) {
        let items: Vec<_> = memory.iter().map(|element| element.to_item()).collect();
        self.registers.absorb(&items, salt, self.shape);
    }

    fn round<E: Carried>(&mut self, round: &Round) -> Result<()> {
        let mut kept = Kept::<E>::new();
        (0..round.passes).try_for_each(|pass| self.pass(&round.steps, pass, &mut kept))
    }

    fn pass<E: Carried>(&mut self, steps: &[Step], pass: usize, kept: &mut Kept<E>) -> Result<()> {
        let world = self.comms[0].clone();
        let mut memories: Vec<_> =
            steps.iter().map(|_| Memory::<E> { send: vec![], receive: vec![] }).collect();
        let (mut requests, mut deferred) = (BTreeMap::new(), Vec::new());
        let (mut races, mut streams) = (BTreeMap::new(), BTreeMap::new());
        for (index, (step, memory)) in steps.iter().zip(&mut memories).enumerate() {
            let mut request = None;
            match step {
                Step::Compute { rank, formula, registers } if *rank == world.rank() => {
                    self.registers.compute(*formula, *registers);
                }
                Step::Send(send) => {
                    let Some(comm) = self.comm_as(send.group, send.from) else { continue };
                    memory.send = self.fill(&send.data);
                    match send.form {
                        Form::Persistent => {
                            restart(kept.entry(index), &memory.send, |data| {
                                messages::send_init(&comm, send, data)
                            })?;
                        }
                        Form::Nonblocking => {
                            request = messages::send(&comm.nonblocking(), send, &memory.send)?
                        }
                        _ => request = messages::send(&comm, send, &memory.send)?,
                    }
                }
                Step::Receive(receive) => {
                    let Some(comm) = self.comm_as(receive.group, receive.to) else { continue };
                    let (expected, room) = (messages::status_of(steps, index), &mut memory.receive);
                    *room = self.fill(&receive.buffer);
                    match receive.form {
                        Form::Persistent => restart(kept.entry(index), room, |room| {
                            comm.recv_init(room, expected.source, messages::tag_for(receive, expected))
                        })?,
                        Form::Nonblocking => {
                            request = Some(messages::receive(
                                (&comm, &comm.nonblocking()),
                                receive,
                                expected,
                                room,
                            )?);
                        }
                        _ => {
                            assert_eq!(messages::receive((&comm, &comm), receive, expected, room)?, expected);
                            self.absorb(room, receive.buffer.salt);
                        }
                    }
                    deferred.extend(receive.form.is_deferred().then_some((index, receive.buffer.salt)));
                }
                // A rank knows of its own receive. Others' signals cannot meet a wildcard, since any
                // receive that is open between the two ranks has had its message sent.
                Step::Ready { sender, receiver } if sender != receiver => {
                    if world.rank() == *receiver {
                        world.send(&[0u8; 0], *sender, 2)?;
                    } else if world.rank() == *sender {
                        world.recv(&mut [0u8; 0], *receiver, 2)?;
                    }
                }
                Step::Race(race) => races.extend(self.start_race::<E>(race, pass)?.map(|it| (index, it))),
                Step::Stream(stream) => streams.extend(self.start_stream::<E>(stream)?.map(|it| (index, it))),
                Step::Finish(start) => {
                    races.remove(start).map(|race| self.finish_race(race)).transpose()?;
                    streams.remove(start).map(|stream| self.finish_stream(stream)).transpose()?;
                }
                Step::Solve(solve) => self.solve(solve)?,
                Step::Collective(collective) => {
                    let Some(comm) = self.comm(collective.group) else { continue };
                    let Part { send, receive, .. } = &collective.parts[comm.rank()];
                    *memory = Memory { send: self.fill(&send.buffer), receive: self.fill(&receive.buffer) };
                    if collective.form.is_deferred() {
                        request = issue(&comm.nonblocking(), collective, memory)?;
                        deferred.push((index, receive.buffer.salt));
                    } else {
                        if collective.form == Form::Scoped {
                            let memory = &mut *memory;
                            comm.scope(move |scope| {
                                issue(scope, collective, memory)?.map(Request::wait).transpose()
                            })?;
                        } else {
                            issue(&comm, collective, memory)?;
                        }
                        self.absorb(&memory.receive, receive.buffer.salt);
                    }
                }
                Step::Window(window) => self.window(window)?,
                Step::Complete { rank, by, steps: due } if *rank == world.rank() => {
                    complete(steps, due, *by, &mut requests)?;
                    complete(steps, due, *by, kept)?;
                }
                Step::Compute { .. } | Step::Ready { .. } | Step::Complete { .. } => {}
            }
            requests.extend(request.map(|request| (index, request)));
        }
        drop(requests);
        for (index, salt) in deferred {
            match kept.get(&index) {
                Some(persistent) => self.absorb(&persistent.buffer(), salt),
                None => self.absorb(&memories[index].receive, salt),
            }
        }
        Ok(())
    }

    fn window(&mut self, step: &Window) -> Result<()> {
        let Some(comm) = self.comm(step.group) else { return Ok(()) };
        let (memory, shape) = (&step.memory[comm.rank()], std::mem::replace(&mut self.shape, Shape::Scalar));
        let mut window = comm.window(self.fill::<Var>(memory))?;
        for epoch in &step.epochs {
            let mut fetches = Vec::new();
            for &Access { kind, target, offset, ref data, .. } in
                epoch.iter().filter(|it| it.origin == comm.rank())
            {
                let filled = self.fill(data);
                let values = view(data, &filled);
                match kind {
                    AccessKind::Put => window.put(values, target, offset)?,
                    AccessKind::Get => fetches.push((window.get(target, offset, data.count)?, data.salt)),
                    AccessKind::Accumulate(Reduction::Sum) => {
                        window.accumulate(values, target, offset, Sum)?
                    }
                    AccessKind::Accumulate(Reduction::Min) => {
                        window.accumulate(values, target, offset, Min)?
                    }
                    AccessKind::Accumulate(Reduction::Max) => {
                        window.accumulate(values, target, offset, Max)?
                    }
                    AccessKind::Accumulate(_) => window.accumulate(values, target, offset, Product)?,
                }
            }
            window.fence()?;
            for (fetch, salt) in fetches {
                self.absorb(window.fetched(&fetch)?, salt);
            }
        }
        self.absorb(&window, memory.salt);
        self.shape = shape;
        Ok(())
    }
}

/// Starts a step's persistent request with these `contents`, setting it up in the first pass.
fn restart<E: Carried>(
    entry: Entry<usize, Persistent<E>>,
    contents: &[E],
    set_up: impl FnOnce(Vec<E>) -> Result<Persistent<E>>,
) -> Result<()> {
    let persistent = match entry {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(set_up(contents.to_vec())?),
    };
    persistent.buffer_mut().copy_from_slice(contents);
    persistent.start()
}

/// Completes those of the `due` steps that have a request in `open`, in that order.
fn complete<'r>(
    steps: &[Step],
    due: &[usize],
    by: Completion,
    open: &mut BTreeMap<usize, impl AsMut<Request<'r>>>,
) -> Result<()> {
    let mut open: BTreeMap<_, _> = open.iter_mut().collect();
    let (indices, mut requests): (Vec<usize>, Vec<_>) =
        due.iter().filter_map(|index| Some((*index, open.remove(index)?.as_mut()))).unzip();
    for (index, status) in indices.into_iter().zip(messages::complete(by, &mut requests)?) {
        if matches!(steps[index], Step::Receive(_)) {
            assert_eq!(status, messages::status_of(steps, index), "step {index}");
        }
    }
    Ok(())
}
