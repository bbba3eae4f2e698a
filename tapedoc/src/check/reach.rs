//! Carries the uses of values from the outputs back to the inputs.

use std::cell::Cell;

use tape::record::{Frame, Op, Operand, Run, Step};

use super::uses::{self, Use, Uses};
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
        let message = "inputs and ties were not traced to outputs: the tape has over 2^28 values, and over 256 a record";
        (!self.spend(0)).then(|| Finding::new(Severity::Note, None, message))
    }
}

pub(super) struct Reach<'a> {
    rank: &'a Rank,
    budget: &'a Budget,
    /// Empty if the budget does not cover the ids.
    pub uses: Uses,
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
        let uses = Uses::new(if budget.spend(0) { end.id } else { 0 });
        Reach { rank, budget, uses, inputs: end.inputs, unreached: 0, lowest: Default::default() }
    }

    fn get(&self, id: u64) -> bool {
        self.uses.get(id) != Use::None
    }

    /// Returns the use of the step's result.
    #[inline(always)]
    pub fn step(&mut self, step: &Step) -> Use {
        let used = self.uses.get(step.id());
        if used != Use::None {
            let ([a, b, c], most) = (step.operand_ids(), uses::of_operands(step));
            self.uses.raise(a, used.min(most[0]));
            self.uses.raise(b, used.min(most[1]));
            self.uses.raise(c, used.min(most[2]));
        }
        // A selection makes no number of its own, so the search for the first NaN is to pass over it too.
        if matches!(step.op(), Op::Select | Op::When) {
            self.uses.set(step.id(), Use::Dropped);
        }
        used
    }

    /// For a frame whose results equal its operands.
    pub fn copies(&mut self, frame: &Frame<'_>) {
        if self.budget.spend(frame.results) {
            for (result, operand) in (frame.id..).zip(frame.runs().flat_map(Run::operands)) {
                if let Operand::Active(id) = operand {
                    self.uses.raise(id, self.uses.get(result));
                }
            }
        }
    }

    /// Which results of a frame reach an output.
    pub fn results(&self, frame: &Frame<'_>) -> Vec<bool> {
        let count = if self.uses.is_empty() { 0 } else { frame.results };
        (frame.id..frame.id + count).map(|id| self.get(id)).collect()
    }

    /// Marks the operands that `reached` picks, or all, as getting a derivative.
    pub fn operands(&mut self, frame: &Frame<'_>, reached: Option<&[bool]>) {
        if self.budget.spend(frame.operand_count() as u64) {
            let reached = reached.unwrap_or_default().iter().chain(std::iter::repeat(&true));
            for pair in frame.runs().flat_map(Run::operands).zip(reached) {
                if let (Operand::Active(id), true) = pair {
                    self.uses.raise(id, Use::Derivative);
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
