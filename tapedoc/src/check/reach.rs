//! Which inputs reach an output: one bit for each id, set by the walk from the end.

use std::cell::Cell;

use tape::record::{Frame, Operand, Run, Step};

use super::{Finding, Place, Severity};
use crate::Job;
use crate::job::Rank;

/// How many more ids and operands may be traced. A few bytes can declare any number of them.
pub(super) struct Budget(Cell<Option<u64>>);

impl Budget {
    pub fn new(job: &Job) -> Self {
        let ends = || job.ranks.iter().map(|rank| rank.description().end);
        let budget = Budget(Cell::new(Some((256 * ends().map(|end| end.records).sum::<u64>()).max(1 << 28))));
        ends().for_each(|end| _ = budget.spend(end.id));
        budget
    }

    pub fn spend(&self, amount: u64) -> bool {
        self.0.update(|left| left?.checked_sub(amount));
        self.0.get().is_some()
    }

    pub fn note(&self) -> Option<Finding> {
        let message =
            "inputs were not traced to outputs: the tape has over 2^28 values, and over 256 a record";
        (!self.spend(0)).then(|| Finding::new(Severity::Note, None, message))
    }
}

pub(super) struct Reach<'a> {
    rank: &'a Rank,
    budget: &'a Budget,
    /// Empty if the budget does not cover the ids.
    words: Vec<u64>,
    /// How many inputs precede the walk.
    inputs: u64,
    unreached: u64,
    /// The lowest of those, with their rows.
    lowest: std::collections::VecDeque<(u64, u64)>,
}

const MOST_LISTED: usize = 8;

impl<'a> Reach<'a> {
    pub fn new(rank: &'a Rank, budget: &'a Budget) -> Self {
        let end = rank.description().end;
        let words = vec![0; if budget.spend(0) { end.id.div_ceil(64) as usize } else { 0 }];
        Reach { rank, budget, words, inputs: end.inputs, unreached: 0, lowest: Default::default() }
    }

    #[inline(always)]
    fn get(&self, id: u64) -> bool {
        self.words.get((id / 64) as usize).is_some_and(|word| word >> (id % 64) & 1 != 0)
    }

    #[inline(always)]
    fn mark(&mut self, id: u64) {
        if id != 0
            && let Some(word) = self.words.get_mut((id / 64) as usize)
        {
            *word |= 1 << (id % 64);
        }
    }

    #[inline(always)]
    pub fn step(&mut self, step: &Step) {
        if self.get(step.id()) {
            let [a, b, _] = step.operand_ids();
            self.mark(a);
            self.mark(b);
        }
    }

    /// Which results of a frame reach an output.
    pub fn results(&self, frame: &Frame<'_>) -> Vec<bool> {
        let count = if self.words.is_empty() { 0 } else { frame.results };
        (frame.id..frame.id + count).map(|id| self.get(id)).collect()
    }

    /// Marks the operands that `reached` picks, or all.
    pub fn operands(&mut self, frame: &Frame<'_>, reached: Option<&[bool]>) {
        if self.budget.spend(frame.operand_count() as u64) {
            let reached = reached.unwrap_or_default().iter().chain(std::iter::repeat(&true));
            for pair in frame.runs().flat_map(Run::operands).zip(reached) {
                if let (Operand::Active(id), true) = pair {
                    self.mark(id);
                }
            }
        }
    }

    pub fn inputs(&mut self, frame: &Frame<'_>, row: u64) {
        self.inputs -= frame.results;
        for offset in (0..frame.results).rev() {
            if !self.get(frame.id + offset) {
                self.unreached += 1;
                self.lowest.push_front((self.inputs + offset, row));
                self.lowest.truncate(MOST_LISTED);
            }
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        let place = Place { rank: self.rank.number, row: self.lowest.front()?.1, source: None };
        let listed = self.lowest.iter().map(|(input, _)| input.to_string()).collect::<Vec<_>>().join(", ");
        let message = match self.unreached {
            1 => format!("input {listed} reaches no output"),
            count if count as usize <= MOST_LISTED => format!("inputs {listed} reach no output"),
            count => format!("{count} inputs reach no output: {listed}, ..."),
        };
        Some(Finding::new(Severity::Warning, place, message))
    }
}
