//! Runs communication records again: forwards for values and tangents, transposed for adjoints.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tape::external::{Flow, Pass};

use super::by_mail::{self, Mailing};
use super::{Action, Blocks, Collective, Message, Pattern, Phase, Record, Tally};
use crate::error::ensure;
use crate::job::group::Group;
use crate::job::mail::{Key, Parcel};
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::{Builtin, Channel, Op, Route, Ticket, Unit};
use crate::{Error, ErrorKind, Result};

/// A communicator that a tape uses, and how far the current sweep has come with its collectives.
pub(super) struct Line {
    pub group: Rc<Group>,
    pub tally: Tally,
    manner: Manner,
    /// How many collectives the sweep has posted. Each is known by its turn in that order.
    posted: u64,
    /// Collectives whose turn has not come: members may have waited for them in different orders.
    held: FxHashMap<u64, (Pattern<'static>, Posting, Site)>,
    under_way: FxHashMap<u64, (Ticket, Source)>,
}

/// How the members have agreed to sweep a line's collectives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    Direct,
    /// Some member waits for room, so they wait for each other where they still read their mail.
    Attentive,
    /// The tape was saved when collectives did not synchronise, and a message may have overtaken one.
    ByMail,
}

/// A barrier follows one in so many collectives that go one way, so that no member gets far ahead.
const BARRIER_EVERY: u64 = 256;

/// Where a sweep is.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub pass: Pass,
    /// Whether its messages wait for room.
    pub is_paced: bool,
    pub site: &'a Site,
}

/// What a collective needs, beside its pattern, to be posted.
struct Posting {
    channel: Channel,
    unit: Unit,
    send: Buffer,
    source: Source,
}

/// Where this rank's result of a collective comes from.
enum Source {
    Others,
    /// From its own operands alone; an empty buffer stands for zeros.
    Itself(Buffer),
}

fn damaged() -> Error {
    Error::new(
        ErrorKind::Tape,
        "a communication record does not fit its communicator or the records around it",
    )
}

impl Line {
    pub fn new(group: Rc<Group>, tally: Tally) -> Self {
        let (held, under_way) = (FxHashMap::default(), FxHashMap::default());
        Self { group, tally, manner: Manner::Direct, posted: 0, held, under_way }
    }

    pub fn restart(&mut self, manner: Manner) {
        *self = Self { manner, ..Self::new(self.group.clone(), self.tally) };
    }

    #[inline]
    pub fn carry(&mut self, record: &mut Record<'static>, flow: &mut Flow, step: Step) -> Result<()> {
        let reverse = step.pass == Pass::Reverse;
        match &mut record.action {
            Action::Send(message) => self.message(*message, !reverse, flow, step),
            Action::Receive(message) => self.message(*message, reverse, flow, step),
            Action::Collective { pattern, phase, index } => {
                self.collective(pattern, (*phase, *index), record.element_vars, flow, step)?;
                self.group.job.mail.look_back(&self.group.job)
            }
            Action::Posted { .. } | Action::Sent { .. } | Action::Barrier => Ok(()),
        }
    }

    #[inline]
    fn message(&self, message: Message, sending: bool, flow: &mut Flow, step: Step) -> Result<()> {
        let (job, peer) = (&self.group.job, self.group.members.get(message.peer).ok_or_else(damaged)?);
        job.mail.look_back(job)?;
        let key = Key::message(message.sequence << 2 | step.pass as u64);
        let parcel = |count| Parcel { peer, key, count, site: step.site };
        if sending {
            job.mail.post(job, parcel(flow.incoming_len()), step.is_paced, |numbers| flow.read(numbers))
        } else {
            job.mail.fetch(job, parcel(flow.outgoing_len()), |numbers| flow.write(numbers))
        }
    }

    #[inline]
    fn collective(
        &mut self,
        pattern: &mut Pattern<'static>,
        (phase, index): (Phase, u64),
        vars: usize,
        flow: &mut Flow,
        Step { pass, site, .. }: Step,
    ) -> Result<()> {
        let (reverse, whole) = (pass == Pass::Reverse, phase == Phase::Whole);
        let later = self.tally.count.checked_sub(index).and_then(|rest| rest.checked_sub(1));
        let turn = later.map(|later| if reverse { later } else { index }).ok_or_else(damaged)?;
        let starts = whole || (phase == Phase::Start) != reverse;
        let finishes = whole || !starts;
        if reverse {
            pattern.transpose_in_place();
        }
        let doubles = vars.saturating_mul(flow.width());
        self.check(pattern, doubles, [starts, finishes], flow)?;

        // A nonblocking one goes by mail too, since holding it back for its turn could wait for a loose one.
        if self.manner == Manner::ByMail && (!whole || by_mail::is_loose(pattern)) {
            let key = Key::collective(self.group.id, index);
            let mailing = Mailing { group: &self.group, pattern, doubles, key, site };
            starts.then(|| mailing.send(flow)).transpose()?;
            return if finishes { mailing.receive(flow) } else { Ok(()) };
        }
        if !starts {
            return self.finish(turn, flow);
        }
        let posting = self.prepare(pattern, doubles, flow)?;
        if whole {
            self.run(pattern, posting, flow, site)?;
        } else {
            self.held.insert(turn, (pattern.clone(), posting, *site));
        }
        self.post_held()
    }

    /// Checks `pattern` against the record's operands and results, and moves its blocks side by side as they are.
    #[inline]
    fn check(
        &self,
        pattern: &mut Pattern,
        doubles: usize,
        [starts, finishes]: [bool; 2],
        flow: &Flow,
    ) -> Result<()> {
        let size = self.group.size;
        let numbers = |blocks: &Blocks| blocks.total(size).saturating_mul(doubles);
        let fits = pattern.fits(size)
            && doubles > 0
            && (!starts || numbers(&pattern.send) == flow.incoming_len())
            && (!finishes || numbers(&pattern.receive) == flow.outgoing_len());
        if !fits {
            return Err(damaged());
        }
        let most = numbers(&pattern.receive).max(doubles);
        ensure!(most <= i32::MAX as usize, Argument, "{most} numbers are more than one MPI call can carry");
        pattern.send.close_up();
        pattern.receive.close_up();
        Ok(())
    }

    /// Reads the incoming numbers, and makes `pattern` one that MPI has a call for.
    #[inline]
    fn prepare(&self, pattern: &mut Pattern, doubles: usize, flow: &Flow) -> Result<Posting> {
        let Group { rank, size, .. } = *self.group;
        let pool = &self.group.job.pool;
        let mut send = pool.take(8 * flow.incoming_len());
        flow.read(send.doubles_mut());

        let (mut channel, mut source) = (self.group.private, Source::Others);
        match &mut pattern.collective {
            // The root of a broadcast keeps its values, which a reduction to it would add to.
            Collective::Reduce(_) if matches!(pattern.send, Blocks::Unused) => {
                pattern.send = pattern.receive.clone();
                send = pool.take(8 * doubles * pattern.send.total(size));
                send.doubles_mut().fill(0.0);
            }
            // The root of a reduction contributed to it, so it gets the adjoints that it broadcasts.
            Collective::Bcast(root) if *root == rank && !matches!(pattern.receive, Blocks::Unused) => {
                pattern.receive = Blocks::Unused;
                let mut own = pool.take(send.bytes().len());
                own.doubles_mut().copy_from_slice(send.doubles());
                source = Source::Itself(own);
            }
            Collective::Scan { exclusive, backward } => {
                if *exclusive && rank == if *backward { size - 1 } else { 0 } {
                    source = Source::Itself(Buffer::default());
                }
                if std::mem::take(backward) {
                    channel = self.group.reversed()?;
                }
            }
            _ if matches!(pattern.receive, Blocks::Unused) => source = Source::Itself(Buffer::default()),
            _ => {}
        }
        Ok(Posting { channel, unit: Unit::doubles(doubles), send, source })
    }

    #[inline]
    fn room(&self, pattern: &Pattern, unit: Unit) -> Buffer {
        self.group.job.pool.take(pattern.receive.total(self.group.size) * unit.bytes)
    }

    #[inline]
    fn run(&mut self, pattern: &Pattern, posting: Posting, flow: &mut Flow, site: &Site) -> Result<()> {
        let Posting { channel, unit, send, source } = posting;
        let (job, mut room, op) =
            (&self.group.job, self.room(pattern, unit), Op::Collective(pattern, Builtin::Sum));
        let transport = match self.manner {
            Manner::Attentive => by_mail::meet(&self.group, site).and_then(|()| job.mail_transport())?,
            _ => job.transport()?,
        };
        transport.run(Route { channel, unit, site }, op, send.bytes(), room.bytes_mut())?;
        self.posted += 1;
        if self.posted.is_multiple_of(BARRIER_EVERY) && pattern.is_one_way() {
            transport.run(Route { channel, unit, site }, Op::BARRIER, &[], &mut [])?;
        }
        self.hand_over(source, room.doubles(), flow)?;
        job.pool.give(send);
        job.pool.give(room);
        Ok(())
    }

    #[inline]
    fn post_held(&mut self) -> Result<()> {
        while !self.held.is_empty()
            && let Some((pattern, Posting { channel, unit, send, source }, site)) =
                self.held.remove(&self.posted)
        {
            let (route, room) = (Route { channel, unit, site: &site }, self.room(&pattern, unit));
            let op = Op::Collective(&pattern, Builtin::Sum);
            let ticket = self.group.job.mail_transport()?.start(route, op, send.into(), room.into())?;
            self.under_way.insert(self.posted, (ticket, source));
            self.posted += 1;
        }
        Ok(())
    }

    fn finish(&mut self, turn: u64, flow: &mut Flow) -> Result<()> {
        let job = &self.group.job;
        let (ticket, source) = self.under_way.remove(&turn).ok_or_else(damaged)?;
        let finished = job.transport()?.finish(ticket)?;
        self.hand_over(source, finished.received.doubles(), flow)?;
        job.pool.reclaim(finished.sent);
        job.pool.reclaim(finished.received);
        Ok(())
    }

    /// Writes a collective's result to the sweep.
    #[inline]
    fn hand_over(&self, source: Source, received: &[f64], flow: &mut Flow) -> Result<()> {
        let result = if let Source::Itself(own) = &source { own.doubles() } else { received };
        if result.len() == flow.outgoing_len() {
            flow.write(result);
        } else if !result.is_empty() {
            return Err(damaged());
        }
        if let Source::Itself(own) = source {
            self.group.job.pool.give(own);
        }
        Ok(())
    }
}
