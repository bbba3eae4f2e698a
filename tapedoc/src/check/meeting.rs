//! The members of one collective. The work on it is in proportion to their records, not to their pairs.

use std::collections::BTreeMap;

use ampi::record::{Blocks, Collective};

use super::end::End;
use crate::call::BlockStarts;

struct Arrival<'a> {
    end: End<'a>,
    /// Which of its results reach an output. Any beyond the list do.
    reached: Vec<bool>,
    starts: BlockStarts,
}

pub(super) struct Meeting<'a> {
    /// By rank in the job.
    arrivals: BTreeMap<usize, Arrival<'a>>,
    /// How many members' tapes are here.
    pub expected: usize,
    pub departed: usize,
    /// Whether all have arrived, and agree.
    is_sound: bool,
}

/// Whether a member's one block is added into the results of all members from some member on.
fn is_cumulative(collective: Collective) -> bool {
    matches!(collective, Collective::Allreduce | Collective::Scan { backward: false, .. })
}

impl<'a> Meeting<'a> {
    pub fn new(expected: usize) -> Self {
        Meeting { arrivals: BTreeMap::new(), expected, departed: 0, is_sound: false }
    }

    /// Gives the end that this rank came with before, if any.
    pub fn admit(&mut self, end: End<'a>, reached: Vec<bool>) -> Option<End<'a>> {
        self.is_sound = false;
        let starts = BlockStarts::of(&end.pattern().receive);
        self.arrivals.insert(end.rank, Arrival { end, reached, starts }).map(|earlier| earlier.end)
    }

    pub fn count(&self) -> usize {
        self.arrivals.len()
    }

    pub fn ends(&self) -> impl Iterator<Item = &End<'a>> {
        self.arrivals.values().map(|arrival| &arrival.end)
    }

    pub fn end_of(&self, rank: usize) -> Option<&End<'a>> {
        self.arrivals.get(&rank).map(|arrival| &arrival.end)
    }

    /// Two ends that do not fit.
    pub fn disagreement(&self) -> Option<(&End<'a>, &End<'a>)> {
        let first = self.ends().next()?;
        let collective = first.pattern().collective;
        if let Some(odd) =
            self.ends().find(|end| end.pattern().collective != collective || end.context() != first.context())
        {
            return Some((odd, first));
        }
        let count = first.pattern().send.count(0);
        let is_even =
            |blocks: &Blocks| matches!(*blocks, Blocks::One(own) | Blocks::Each(own) if own == count);
        if self.ends().all(|end| is_even(&end.pattern().send) && is_even(&end.pattern().receive)) {
            return None;
        }
        let mut by_member: Vec<_> = self.ends().collect();
        by_member.sort_by_key(|end| end.call.member);
        let place = |member| by_member.partition_point(|end| end.call.member < member);
        self.ends().find_map(|from| {
            let runs = collective.receivers(from.call.member, from.call.size());
            let mut receivers = runs.flat_map(|run| &by_member[place(run.start)..place(run.end)]);
            let differs = |to: &&&End| {
                from.pattern().send.count(to.call.member) != to.pattern().receive.count(from.call.member)
            };
            receivers.find(differs).map(|&to| (from, to))
        })
    }

    /// Notes that all agree. If the collective is cumulative, each member then stands for the later ones too.
    pub fn settle(&mut self) {
        self.is_sound = true;
        let Some(first) = self.ends().next().filter(|end| is_cumulative(end.pattern().collective)) else {
            return;
        };
        let mut later: Option<Vec<bool>> = None;
        for rank in first.call.communicator.members.iter().rev() {
            let own = self.arrivals.get_mut(&rank).map(|arrival| &mut arrival.reached);
            later = Some(own.map_or(Vec::new(), |own| {
                if let Some(later) = later {
                    *own = own.iter().zip(later).map(|(own, later)| own | later).collect();
                }
                own.clone()
            }));
        }
    }

    /// Which of a member's `operands` reach an output, if the members agree.
    pub fn reached(&self, end: &End<'_>, operands: usize) -> Option<Vec<bool>> {
        self.is_sound.then_some(())?;
        let (pattern, member, vars) = (end.pattern(), end.call.member, end.call.record.element_vars);
        let (mut reached, starts) = (vec![false; operands], BlockStarts::of(&pattern.send));
        let most = if is_cumulative(pattern.collective) { 1 } else { usize::MAX };
        for to in pattern.collective.receivers(member, end.call.size()).flatten().take(most) {
            let theirs = self.arrivals.get(&end.call.rank_of(to));
            let theirs = theirs.and_then(|other| other.reached.get(other.starts.at(member) * vars..));
            let theirs = theirs.unwrap_or_default().iter().chain(std::iter::repeat(&true));
            let own = reached[starts.at(to) * vars..].iter_mut().take(pattern.send.count(to) * vars);
            own.zip(theirs).for_each(|(own, theirs)| *own |= theirs);
        }
        Some(reached)
    }
}
