//! A communication record, decoded and found to fit its rank's table.

use std::ops::Range;

use ampi::record::{Action, Blocks, CallSite, Communicator, Pattern, Phase, Record};
use tape::record::{Frame, FrameKind};

use crate::Result;
use crate::job::{Rank, Seat};

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub site: &'a CallSite,
    pub communicator: &'a Communicator,
    /// The recording rank's number within the communicator.
    pub member: usize,
    /// A hash of the communicator's members.
    pub digest: u64,
    pub record: Record<'static>,
}

impl Rank {
    /// The communication that a frame stands for, if any.
    pub(crate) fn call(&self, frame: &Frame<'_>) -> Result<Option<Call<'_>>> {
        let table = if frame.kind == FrameKind::External { &self.tables[frame.tag as usize] } else { &None };
        let Some(table) = table else { return Ok(None) };
        let record = Record::decode(frame.payload).map_err(|error| self.fault(error))?;
        let resolve = || {
            let communicator = table.communicators.get(record.communicator as usize)?;
            let Seat { member, digest } = self.seats[frame.tag as usize][record.communicator as usize]?;
            let call =
                Call { site: table.sites.get(record.site as usize)?, communicator, member, digest, record };
            (call.numbers()? == [frame.operand_count(), usize::try_from(frame.results).ok()?]).then_some(call)
        };
        let misfit =
            || self.fault(format_args!("the communication record with id {} is inconsistent", frame.id));
        resolve().map(Some).ok_or_else(misfit)
    }
}

impl Call<'_> {
    /// How many operands and results the record must have; `None` if it is impossible.
    fn numbers(&self) -> Option<[usize; 2]> {
        let (size, vars) = (self.size(), self.record.element_vars);
        let [sent, received] = match &self.record.action {
            Action::Send(message) if message.peer < size => [message.count, 0],
            Action::Receive(message) if message.peer < size => [0, message.count],
            Action::Collective { pattern, phase, .. } if pattern.fits(size) => [
                if *phase == Phase::Wait { 0 } else { pattern.send.total(size) },
                if *phase == Phase::Start { 0 } else { pattern.receive.total(size) },
            ],
            Action::Posted { .. } | Action::Sent { .. } | Action::Barrier => return Some([0, 0]),
            _ => return None,
        };
        (vars > 0).then_some([sent.checked_mul(vars)?, received.checked_mul(vars)?])
    }

    pub fn size(&self) -> usize {
        self.communicator.members.size()
    }

    /// The job's rank for one of the communicator.
    pub fn rank_of(&self, member: usize) -> usize {
        self.communicator.members.get(member).expect("a call's ranks were checked")
    }

    /// What the record does. One call can make several records, and a wait records what it completes.
    pub fn role(&self) -> &'static str {
        match &self.record.action {
            Action::Send(_) => "send",
            Action::Receive(_) => "receive",
            Action::Collective { pattern, phase: Phase::Whole, .. } => pattern.name(),
            Action::Collective { phase: Phase::Start, .. } => "start",
            Action::Collective { phase: Phase::Wait, .. } => "complete",
            Action::Posted { .. } => "post",
            Action::Sent { .. } => "sent",
            Action::Barrier => "barrier",
        }
    }

    /// The runs of members that the record sends elements to, with the number that each member gets.
    pub fn sends(&self) -> Vec<(Range<usize>, usize)> {
        match &self.record.action {
            Action::Send(message) => vec![(message.peer..message.peer + 1, message.count)],
            Action::Collective { pattern, phase: Phase::Whole | Phase::Start, .. } => {
                let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
                for receivers in pattern.collective.receivers(self.member, self.size()) {
                    let len =
                        if matches!(pattern.send, Blocks::Varying { .. }) { 1 } else { receivers.len() };
                    for to in receivers.step_by(len) {
                        match (runs.last_mut(), pattern.send.count(to)) {
                            (_, 0) => {}
                            (Some((run, each)), count) if (run.end, *each) == (to, count) => run.end += len,
                            (_, count) => runs.push((to..to + len, count)),
                        }
                    }
                }
                runs
            }
            _ => Vec::new(),
        }
    }

    /// How many numbers a sweep hands to the transport or gets from it, for the whole of this record's call.
    pub fn numbers_in_transit(&self) -> u64 {
        let elements = match &self.record.action {
            Action::Send(message) | Action::Receive(message) => message.count,
            Action::Collective { pattern, .. } => {
                pattern.send.total(self.size()).saturating_add(pattern.receive.total(self.size()))
            }
            _ => 0,
        };
        elements.saturating_mul(self.record.element_vars) as u64
    }
}

/// Where the block of each peer starts among a record's operands or results, in elements.
pub(crate) enum BlockStarts {
    Every(usize),
    Listed(Vec<usize>),
}

impl BlockStarts {
    pub fn of(blocks: &Blocks<'_>) -> Self {
        match blocks {
            Blocks::Unused | Blocks::One(_) => Self::Every(0),
            Blocks::Each(count) => Self::Every(*count),
            Blocks::Varying { counts, .. } => {
                let pass =
                    |next: &mut usize, &count| Some(std::mem::replace(next, next.saturating_add(count)));
                Self::Listed(counts.iter().scan(0, pass).collect())
            }
        }
    }

    pub fn at(&self, peer: usize) -> usize {
        match self {
            Self::Every(step) => step.saturating_mul(peer),
            Self::Listed(starts) => starts[peer],
        }
    }
}

/// The [`BlockStarts`] of `ranks` peers.
pub(crate) fn block_starts(blocks: &Blocks<'_>, ranks: usize) -> Vec<usize> {
    let starts = BlockStarts::of(blocks);
    (0..ranks).map(|peer| starts.at(peer)).collect()
}

/// The counts and displacements of a pattern, in words.
pub(crate) fn describe_blocks(pattern: &Pattern<'_>) -> Vec<String> {
    const MOST: usize = 64;
    let list = |numbers: &[usize]| {
        let shown = numbers.iter().take(MOST).map(usize::to_string);
        format!(
            "[{}]",
            shown.chain((numbers.len() > MOST).then(|| "...".into())).collect::<Vec<_>>().join(", ")
        )
    };
    let side = |(verb, blocks): (&str, &Blocks<'_>)| match blocks {
        Blocks::Unused => None,
        Blocks::One(count) => Some(format!("{verb} {count}")),
        Blocks::Each(count) => Some(format!("{verb} {count} a rank")),
        Blocks::Varying { counts, displacements } => {
            let starts =
                displacements.as_deref().map_or_else(|| block_starts(blocks, counts.len()), Vec::from);
            Some(format!("{verb} counts {} displs {}", list(counts), list(&starts)))
        }
    };
    [("send", &pattern.send), ("recv", &pattern.receive)].into_iter().filter_map(side).collect()
}
