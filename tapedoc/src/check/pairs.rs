//! Pairs the two ends of each message, and the members of each collective, as the walk from the end meets them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::end::End;
use super::meeting::Meeting;
use super::{Finding, Outcome, Severity};
use crate::Job;
use crate::row::Link;

/// One call that slips shifts all later ones, so only the earliest faults are listed.
const MOST_FAULTS: usize = 10;

/// An end, and which of its results reach an output.
type Arrival<'a> = (End<'a>, Vec<bool>);

pub(super) struct Pairs<'a> {
    job: &'a Job,
    /// Messages of which one end has been seen.
    messages: FxHashMap<Link, Arrival<'a>>,
    meetings: FxHashMap<Link, Meeting<'a>>,
    /// By communicator and rank: how many, and the last.
    barriers: BTreeMap<(u64, usize), (u64, End<'a>)>,
    /// The earliest, by row and rank.
    faults: BTreeMap<(u64, usize), Finding>,
    fault_count: usize,
    outcome: Outcome,
}

impl<'a> Pairs<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (messages, meetings, barriers, faults, outcome) = Default::default();
        Pairs { job, messages, meetings, barriers, faults, fault_count: 0, outcome }
    }

    fn fault(&mut self, end: &End<'_>, complaint: String) {
        let finding = Finding::new(Severity::Fault, end.place(), format!("{} {complaint}", end.words()));
        self.fault_count += usize::from(self.faults.insert((end.row, end.rank), finding).is_none());
        if self.faults.len() > MOST_FAULTS {
            self.faults.pop_last();
        }
    }

    fn is_here(&self, rank: usize) -> bool {
        self.job.position(rank).is_some()
    }

    /// Or whether it will never come.
    pub fn has_other_end(&self, end: &End<'_>) -> bool {
        self.messages.contains_key(&end.link()) || !self.is_here(end.peer())
    }

    /// Takes one end of a message. Gives what the other end brought, if it came first and fits.
    pub fn message(&mut self, end: End<'a>, reached: Vec<bool>) -> Option<Vec<bool>> {
        let Some((other, brought)) = self.messages.remove(&end.link()) else {
            if self.is_here(end.peer()) {
                self.messages.insert(end.link(), (end, reached));
            }
            return None;
        };
        self.outcome.messages += 1;
        let ((sends, own), (other_sends, others)) = (end.message(), other.message());
        let fits = sends != other_sends
            && (end.peer(), other.peer(), own.tag, own.count)
                == (other.rank, end.rank, others.tag, others.count)
            && end.context() == other.context();
        if !fits {
            self.fault(&end, mismatch(&end, &other));
        }
        fits.then_some(brought)
    }

    /// Takes a member's record of a collective's completion. If it is the last, gives the ranks that may go on.
    pub fn arrive(&mut self, end: End<'a>, reached: Vec<bool>) -> Vec<usize> {
        let link = end.link();
        let mut meeting = self.meetings.remove(&link).unwrap_or_else(|| {
            let expected = end.call.communicator.members.iter().filter(|&rank| self.is_here(rank)).count();
            Meeting::new(expected)
        });
        let mut ranks = Vec::new();
        if let Some(later) = meeting.admit(end, reached) {
            self.fault(&later, "has the number of an earlier collective".into());
        } else if meeting.count() == meeting.expected {
            self.outcome.collectives += 1;
            ranks.extend(meeting.ends().map(|end| end.rank));
            match meeting.disagreement() {
                Some((end, other)) => self.fault(end, mismatch(end, other)),
                None => meeting.settle(),
            }
        }
        self.meetings.insert(link, meeting);
        ranks
    }

    pub fn have_all_arrived(&self, end: &End<'_>) -> bool {
        self.meetings.get(&end.link()).is_none_or(|meeting| meeting.count() >= meeting.expected)
    }

    /// Takes a member's record of a collective's start. Tells which of its `operands` reach an output.
    pub fn depart(&mut self, end: &End<'_>, operands: Option<usize>) -> Option<Vec<bool>> {
        let is_own = |meeting: &&mut Meeting<'_>| {
            let own = meeting.end_of(end.rank);
            own.is_some_and(|own| own.pattern() == end.pattern() && own.context() == end.context())
        };
        let Some(meeting) = self.meetings.get_mut(&end.link()).filter(is_own) else {
            self.fault(end, "is never completed".into());
            return None;
        };
        let reached = operands.and_then(|count| meeting.reached(end, count));
        meeting.departed += 1;
        if meeting.departed == meeting.expected {
            self.meetings.remove(&end.link());
        }
        reached
    }

    pub fn barrier(&mut self, end: End<'a>) {
        self.barriers.entry((end.call.communicator.id, end.rank)).or_insert((0, end)).0 += 1;
    }

    /// Reports what is left without a partner.
    pub fn finish(mut self) -> Outcome {
        for (end, _) in std::mem::take(&mut self.messages).into_values() {
            let missing = if end.message().0 { "receive" } else { "send" };
            self.fault(&end, format!("has no matching {missing} on rank {}'s tape", end.peer()));
        }
        for meeting in std::mem::take(&mut self.meetings).into_values() {
            let Some(end) = meeting.ends().next() else { continue };
            let mut members = end.call.communicator.members.iter();
            match members.find(|rank| self.is_here(*rank) && meeting.end_of(*rank).is_none()) {
                Some(absent) => self.fault(end, format!("has no partner on rank {absent}'s tape")),
                None => self.fault(end, "is not started by every member".into()),
            }
        }
        let unlisted = self.fault_count.saturating_sub(self.faults.len());
        let more = (unlisted > 0).then(|| format!("{unlisted} later calls do not pair up either"));
        let barriers = self.uneven_barriers();
        self.outcome.findings.extend(self.faults.into_values());
        self.outcome
            .findings
            .extend(more.map(|more| Finding::new(Severity::Fault, None, more)).into_iter().chain(barriers));
        self.outcome
    }

    /// Sweeps pass over barriers, so this is no fault.
    fn uneven_barriers(&self) -> Option<Finding> {
        let mut fewest = FxHashMap::default();
        self.barriers.iter().find_map(|(&(communicator, _), (own, last))| {
            let count = |rank| self.barriers.get(&(communicator, rank)).map_or(0, |(count, _)| *count);
            let members = last.call.communicator.members.iter().filter(|&rank| self.is_here(rank));
            let other =
                *fewest.entry(communicator).or_insert_with(|| members.min_by_key(|&rank| count(rank)));
            let other = other.filter(|&other| count(other) < *own)?;
            let message = format!(
                "this is barrier {own} on comm {communicator}, but rank {other} recorded {}",
                count(other)
            );
            Some(Finding::new(Severity::Warning, last.place(), message))
        })
    }
}

fn mismatch(end: &End<'_>, other: &End<'_>) -> String {
    let [own, others] = [end, other].map(|end| (end.call.record.element_bytes, end.call.record.element_vars));
    let elements = match own == others {
        true => String::new(),
        false => {
            format!(": the elements have {} and {} bytes, {} and {} `Var`s", own.0, others.0, own.1, others.1)
        }
    };
    format!("does not match {} at {}{elements}", other.words(), other.place())
}
