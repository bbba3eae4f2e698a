//! Runs all ranks of a program on one thread, with communication as plain copies. Uses nothing of `ampi`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::arithmetic::{
    self, COUPLING, FRAGILE_ABOVE, LABEL, Number, RATE, Registers, blend, compose, penalty,
};
use super::dual::{Dual, Event};
use super::program::*;

type Item = arithmetic::Item<Dual>;

/// Each rank's output, from its registers at the start; `None` if the program returns an error.
pub fn outputs(program: &Program, mut ranks: Vec<Registers<Dual>>) -> Option<Vec<Dual>> {
    for round in &program.rounds {
        (0..round.passes).try_for_each(|_| pass(program, round, &mut ranks))?;
    }
    Some(ranks.iter().enumerate().map(|(rank, registers)| registers.output(rank)).collect())
}

/// A buffer and its contents.
struct Memory<'p> {
    buffer: &'p Buffer,
    items: Vec<Item>,
}

impl<'p> Memory<'p> {
    fn new(registers: &Registers<Dual>, buffer: &'p Buffer, shape: Shape) -> Self {
        Self { buffer, items: registers.fill(buffer, shape) }
    }

    fn read(&self, range: Range<usize>) -> Vec<Item> {
        range.map(|index| self.items[self.buffer.place(index)]).collect()
    }

    fn all(&self) -> Vec<Item> {
        self.read(0..self.buffer.count)
    }

    fn write(&mut self, start: usize, items: &[Item]) {
        for (index, &item) in items.iter().enumerate() {
            self.items[self.buffer.place(start + index)] = item;
        }
    }
}

fn pass(program: &Program, round: &Round, ranks: &mut [Registers<Dual>]) -> Option<()> {
    let shape = round.shape;
    let member = |group: usize, rank: usize| program.groups[group].members[rank];
    let mut sent = vec![Vec::new(); round.steps.len()];
    let (mut deferred, mut races) = (Vec::new(), BTreeMap::new());
    let message = |registers: &Registers<Dual>, data| Memory::new(registers, data, shape).all();
    let deliver = |registers: &mut Registers<Dual>, mut memory: Memory, message: &[Item], salt: usize| {
        memory.write(0, message);
        registers.absorb(&memory.items, salt, shape);
    };
    for (index, step) in round.steps.iter().enumerate() {
        let mut arrivals = Vec::new();
        match step {
            Step::Compute { rank, formula, registers } => ranks[*rank].compute(*formula, *registers),
            Step::Send(send) => sent[index] = message(&ranks[member(send.group, send.from)], &send.data),
            Step::Receive(Receive { group, to, send, form, buffer, .. }) => {
                let rank = member(*group, *to);
                arrivals.push((*form, rank, Memory::new(&ranks[rank], buffer, shape), *send));
            }
            Step::Race(Race { group, to, senders, early, buffer, .. }) => {
                let sent =
                    senders[..*early].iter().map(|(from, data)| message(&ranks[member(*group, *from)], data));
                races.insert(
                    index,
                    (ranks[member(*group, *to)].fill(buffer, shape), sent.collect::<Vec<_>>()),
                );
            }
            Step::Stream(stream) => sent[index] = message(&ranks[stream.from], &stream.data),
            Step::Finish(start) => match &round.steps[*start] {
                Step::Race(Race { group, to, senders, buffer, .. }) => {
                    let (before, early) = &races[start];
                    for (place, (from, data)) in senders.iter().enumerate() {
                        let late = || message(&ranks[member(*group, *from)], data);
                        let items = early.get(place).cloned().unwrap_or_else(late);
                        let room = Memory { buffer, items: before.clone() };
                        deliver(&mut ranks[member(*group, *to)], room, &items, data.salt);
                    }
                }
                Step::Stream(Stream { to, data, .. }) => ranks[*to].absorb(&sent[*start], data.salt, shape),
                other => unreachable!("{other:?} has no second half"),
            },
            Step::Solve(step) => solve(step, &program.groups[step.group].members, ranks)?,
            Step::Collective(collective) => {
                let group = &program.groups[collective.group];
                let results = group.members.iter().zip(perform(collective, group, ranks, shape));
                arrivals.extend(results.map(|(&rank, memory)| (collective.form, rank, memory, None)));
            }
            Step::Window(window) => access(window, &program.groups[window.group].members, ranks),
            Step::Ready { .. } | Step::Complete { .. } => {}
        }
        let (later, mut now): (Vec<_>, Vec<_>) =
            arrivals.into_iter().partition(|(form, ..)| form.is_deferred());
        deferred.extend(later);
        if index + 1 == round.steps.len() {
            now.append(&mut deferred);
        }
        for (_, rank, memory, send) in now {
            let salt = memory.buffer.salt;
            deliver(&mut ranks[rank], memory, send.map_or(&[], |send| &sent[send]), salt);
        }
    }
    Some(())
}

/// Takes the solutions in closed form, in which the scales cancel.
fn solve(step: &Solve, members: &[usize], ranks: &mut [Registers<Dual>]) -> Option<()> {
    let operands: Vec<_> = members.iter().map(|&rank| ranks[rank].operands(step)).collect();
    let failure = step.fragile.filter(|&(member, _)| operands[member][0].value > FRAGILE_ABOVE);
    let sum = |term: fn([Dual; 2]) -> Dual| operands.iter().fold(Dual::of(0.0), |sum, &own| sum + term(own));
    let mut below = Dual::of(0.0);
    for (member, (&rank, &[p, q])) in members.iter().zip(&operands).enumerate() {
        let diagonal = Dual::of(2.0) + p;
        let solution = match step.solver {
            Solver::Function => p * q,
            Solver::SharedFunction => sum(|[p, q]| p * q),
            Solver::FixedPoint => {
                q * diagonal + sum(|[_, q]| q) * (Dual::of(1.0) + Dual::of(-RATE) * p).reciprocal()
            }
            Solver::Linear => {
                below = (q + Dual::of(COUPLING) * below) * diagonal.reciprocal();
                below + below
            }
        };
        let result =
            match failure.filter(|&(fragile, _)| fragile == member || step.solver != Solver::Function) {
                None => solution.after(Event::Solution),
                Some((_, Recovery::Penalty)) => penalty([p, q]).after(Event::Penalty),
                Some((_, Recovery::Refusal)) => return None,
            };
        ranks[rank].take_result(step, result);
    }
    Some(())
}

/// The reduction of one or more items.
fn reduce(reduction: Reduction, items: &[Item]) -> Item {
    let best = |sign| std::array::from_fn(|lane| Dual::best(sign, items.iter().map(|item| item[lane])));
    match reduction {
        Reduction::Min => best(-1.0),
        Reduction::Max => best(1.0),
        _ => items[1..].iter().fold(items[0], |left, &right| combine(reduction, left, right)),
    }
}

fn combine(reduction: Reduction, left: Item, right: Item) -> Item {
    let by_lane = |f: fn(Dual, Dual) -> Dual| std::array::from_fn(|lane| f(left[lane], right[lane]));
    let best = |sign: f64| {
        let key = |item: Item| (sign * item[0].value, item[LABEL].value);
        if key(right) < key(left) { right } else { left }
    };
    match reduction {
        Reduction::Sum => by_lane(|a, b| a + b),
        Reduction::Product => by_lane(|a, b| a * b),
        Reduction::Min | Reduction::Max => unreachable!("a tie is shared among all at once"),
        Reduction::MinLoc => best(1.0),
        Reduction::MaxLoc => best(-1.0),
        Reduction::Blend => blend(left, right),
        Reduction::Compose => compose(left, right),
    }
}

/// Each member's receive buffer after the call.
fn perform<'p>(
    collective: &'p Collective,
    group: &Group,
    ranks: &[Registers<Dual>],
    shape: Shape,
) -> Vec<Memory<'p>> {
    let (parts, size) = (&collective.parts, group.members.len());
    let filled = |side: fn(&'p Part) -> &'p Blocks| -> Vec<_> {
        let members = parts.iter().zip(&group.members);
        members.map(|(part, &rank)| Memory::new(&ranks[rank], &side(part).buffer, shape)).collect()
    };
    let (sends, before) = (filled(|part| &part.send), filled(|part| &part.receive));
    let whole = |from: usize| if parts[from].in_place { before[from].all() } else { sends[from].all() };
    let send_block = |from: usize, block| sends[from].read(parts[from].send.range(block));
    let block_or_in_place = |from: usize, block, own| match parts[from].in_place {
        true => before[from].read(parts[from].receive.range(own)),
        false => send_block(from, block),
    };
    let reduced = |reduction, count: usize| {
        let all: Vec<_> = (0..count).map(whole).collect();
        let at = |index| reduce(reduction, &all.iter().map(|own: &Vec<Item>| own[index]).collect::<Vec<_>>());
        (0..all.first().map_or(0, Vec::len)).map(at).collect::<Vec<_>>()
    };
    let edges = || group.topology.iter().flat_map(|topology| &topology.edges);

    // The blocks that reach member `to`, each with its number there.
    let arriving = |to: usize| -> Vec<(usize, Vec<Item>)> {
        let neighbours = edges().filter(|(_, (end, _))| *end == to);
        match collective.call {
            Call::Barrier => vec![],
            Call::Gather(root) | Call::Reduce(_, root) if root != to => vec![],
            Call::Scatter(_) if parts[to].in_place => vec![],
            Call::Bcast(root) => vec![(0, before[root].all())],
            Call::Gather(_) | Call::Allgather => {
                (0..size).map(|from| (from, block_or_in_place(from, 0, from))).collect()
            }
            Call::Scatter(root) => vec![(0, send_block(root, to))],
            Call::Alltoall => (0..size).map(|from| (from, block_or_in_place(from, to, to))).collect(),
            Call::NeighborAllgather => neighbours.map(|&((from, _), (_, at))| (at, whole(from))).collect(),
            Call::NeighborAlltoall => {
                neighbours.map(|&((from, block), (_, at))| (at, send_block(from, block))).collect()
            }
            Call::Sendrecv { distance, periodic } => {
                let reaches =
                    |from: &usize| from + distance == to || periodic && (from + distance) % size == to;
                (0..size).filter(reaches).map(|from| (0, whole(from))).collect()
            }
            Call::Reduce(reduction, _) | Call::Allreduce(reduction) => vec![(0, reduced(reduction, size))],
            Call::Scan(reduction) => vec![(0, reduced(reduction, to + 1))],
            Call::Exscan(reduction) => vec![(0, reduced(reduction, to))],
            Call::ReduceScatter(reduction) => {
                vec![(0, reduced(reduction, size)[parts[to].send.range(to)].to_vec())]
            }
        }
    };
    let mut after = filled(|part| &part.receive);
    for (to, memory) in after.iter_mut().enumerate() {
        for (block, items) in arriving(to) {
            memory.write(parts[to].receive.range(block).start, &items);
        }
    }
    after
}

fn access(window: &Window, members: &[usize], ranks: &mut [Registers<Dual>]) {
    let memories = window.memory.iter().zip(members);
    let mut memories: Vec<_> =
        memories.map(|(buffer, &rank)| ranks[rank].fill(buffer, Shape::Scalar)).collect();
    for epoch in &window.epochs {
        let before = memories.clone();
        // For each place, the latest writes that are all of one kind, after what they found there.
        let mut series = std::collections::HashMap::new();
        for Access { kind, origin, target, offset, data } in epoch {
            let items = Memory::new(&ranks[members[*origin]], data, Shape::Scalar).all();
            for ((at, old), new) in memories[*target].iter_mut().enumerate().skip(*offset).zip(items) {
                let (latest, parts) = series.entry((*target, at)).or_insert((kind, vec![*old]));
                if *kind != AccessKind::Get && std::mem::replace(latest, kind) != kind {
                    *parts = vec![*old];
                }
                match kind {
                    AccessKind::Put => *old = new,
                    AccessKind::Accumulate(reduction) => {
                        parts.push(new);
                        *old = reduce(*reduction, parts);
                    }
                    AccessKind::Get => {}
                }
            }
        }
        for Access { origin, target, offset, data, .. } in
            epoch.iter().filter(|it| it.kind == AccessKind::Get)
        {
            ranks[members[*origin]].absorb(
                &before[*target][*offset..][..data.count],
                data.salt,
                Shape::Scalar,
            );
        }
    }
    for ((memory, buffer), &rank) in memories.iter().zip(&window.memory).zip(members) {
        ranks[rank].absorb(memory, buffer.salt, Shape::Scalar);
    }
}
