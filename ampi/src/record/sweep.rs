//! Runs communication records again: forwards for values and tangents, transposed for adjoints.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tape::external::{Flow, Pass};

use super::{Action, Blocks, Collective, Message, Pattern, Phase, Record, Tally};
use crate::error::ensure;
use crate::job::Rank;
use crate::job::group::{Group, Intent};
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::{Builtin, Channel, Op, Route, Ticket, Unit};
use crate::{Error, ErrorKind, Result};

/// A communicator that a tape uses, and how far the current sweep has come with its collectives.
pub(super) struct Line {
    pub group: Rc<Group>,
    pub tally: Tally,
    /// Whether some member's calls may have completed only because a collective did not synchronise.
    racy: bool,
    /// How many collectives the sweep has posted. Each is known by its turn in that order.
    posted: u64,
    /// Collectives whose turn has not come: members may have waited for them in different orders.
    held: FxHashMap<u64, (Pattern<'static>, Posting, Site)>,
    under_way: FxHashMap<u64, (Ticket, Source)>,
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

/// Has the members of each communicator agree on the sweep, before any of them commits to it.
pub(super) fn begin(job: &Rank, lines: &mut [Line], pass: Pass, width: usize, site: &Site) -> Result<()> {
    job.transport()?;
    let mut announced = Vec::new();
    for line in lines.iter_mut().filter(|line| line.tally.count > 0) {
        *line = Line::new(line.group.clone(), line.tally);
        let Tally { count: collectives, digest, .. } = line.tally;
        let intent =
            Intent { sweep: (width as u64) << 2 | pass as u64, collectives, digest, racy: job.racy.get() };
        announced.push((line.group.announce(intent, site)?, line));
    }
    announced.sort_by_key(|(_, line)| line.group.id);
    let mut agreed = Ok(());
    for (announcement, line) in &mut announced {
        agreed = agreed.and(line.group.hear(*announcement).map(|racy| line.racy = racy));
    }
    agreed?;
    let mut scanning = announced.iter().filter(|(_, line)| pass == Pass::Reverse && line.tally.scans);
    scanning.try_for_each(|(_, line)| line.group.reversed().map(drop))
}

fn damaged() -> Error {
    Error::new(
        ErrorKind::Tape,
        "a communication record does not fit its communicator or the records around it",
    )
}

impl Line {
    pub fn new(group: Rc<Group>, tally: Tally) -> Self {
        Self {
            group,
            tally,
            racy: false,
            posted: 0,
            held: FxHashMap::default(),
            under_way: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn carry(
        &mut self,
        record: &mut Record<'static>,
        flow: &mut Flow,
        pass: Pass,
        site: &Site,
    ) -> Result<()> {
        let reverse = pass == Pass::Reverse;
        match &mut record.action {
            Action::Send(message) => self.message(*message, !reverse, flow, pass, site),
            Action::Receive(message) => self.message(*message, reverse, flow, pass, site),
            Action::Collective { pattern, phase, index } => {
                let later = self
                    .tally
                    .count
                    .checked_sub(*index)
                    .and_then(|rest| rest.checked_sub(1))
                    .ok_or_else(damaged)?;
                let turn = if reverse { later } else { *index };
                let whole = *phase == Phase::Whole;
                if !whole && (*phase == Phase::Start) == reverse {
                    return self.finish(turn, flow);
                }
                if reverse {
                    pattern.transpose_in_place();
                }
                let expected = pattern.receive.total(self.group.size).saturating_mul(record.element_vars);
                if whole && expected.saturating_mul(flow.width()) != flow.outgoing_len() {
                    return Err(damaged());
                }
                let posting = self.prepare(pattern, record.element_vars, flow)?;
                // MPI may add in another order in the nonblocking call.
                let keeps_bits = pass == Pass::Replay && pattern.collective.reduces();
                if whole && (keeps_bits || !(self.racy && pattern.collective.root().is_some())) {
                    self.run(pattern, posting, flow, site)?;
                    return self.post_held();
                }
                self.held.insert(turn, (pattern.clone(), posting, *site));
                self.post_held()?;
                if whole { self.finish(turn, flow) } else { Ok(()) }
            }
            Action::Posted { .. } | Action::Sent { .. } | Action::Barrier => Ok(()),
        }
    }

    #[inline]
    fn message(
        &self,
        message: Message,
        sending: bool,
        flow: &mut Flow,
        pass: Pass,
        site: &Site,
    ) -> Result<()> {
        let job = &self.group.job;
        let address =
            (self.group.members.get(message.peer).ok_or_else(damaged)?, message.sequence << 2 | pass as u64);
        if sending {
            job.mail.post(job, address, flow.incoming_len(), site, |numbers| flow.read(numbers))
        } else {
            job.mail.fetch(job, address, flow.outgoing_len(), site, |numbers| flow.write(numbers))
        }
    }

    /// Reads the incoming numbers, and makes `pattern` one that MPI has a call for.
    #[inline]
    fn prepare(&self, pattern: &mut Pattern, vars: usize, flow: &Flow) -> Result<Posting> {
        let Group { rank, size, .. } = *self.group;
        let pool = &self.group.job.pool;
        let doubles = vars.saturating_mul(flow.width());
        let fits =
            pattern.fits(size) && pattern.send.total(size).checked_mul(doubles) == Some(flow.incoming_len());
        if !fits || doubles == 0 {
            return Err(damaged());
        }
        let most = pattern.receive.total(size).max(1).saturating_mul(doubles);
        ensure!(most <= i32::MAX as usize, Argument, "{most} numbers are more than one MPI call can carry");
        pattern.send.close_up();
        pattern.receive.close_up();
        let mut send = pool.take(8 * flow.incoming_len());
        flow.read(send.doubles_mut());

        let own_block = |send: &Buffer, blocks: &Blocks| {
            let range = blocks.ranges(size).nth(rank).unwrap_or_default();
            let mut own = pool.take(8 * doubles * range.len());
            own.doubles_mut().copy_from_slice(&send.doubles()[doubles * range.start..doubles * range.end]);
            Source::Itself(own)
        };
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
                source = own_block(&send, &pattern.send);
            }
            Collective::Scatter(root) if *root == rank && self.racy => {
                source = own_block(&send, &pattern.send)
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
        job.transport()?.run(Route { channel, unit, site }, op, send.bytes(), room.bytes_mut())?;
        self.posted += 1;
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
            let ticket = self.group.job.transport()?.start(route, op, send.into(), room.into())?;
            self.under_way.insert(self.posted, (ticket, source));
            self.posted += 1;
        }
        Ok(())
    }

    fn finish(&mut self, turn: u64, flow: &mut Flow) -> Result<()> {
        let job = &self.group.job;
        let (ticket, source) = self.under_way.remove(&turn).ok_or_else(damaged)?;
        if self.racy && matches!(source, Source::Itself(_)) {
            job.mail.under_way.adopt(job, ticket)?;
            return self.hand_over(source, &[], flow);
        }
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
