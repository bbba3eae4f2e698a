//! Finds every tie of a small job, from the start, with all the values that can be had.

use tape::record::{FrameKind, Op, Operand, Record, Run, Step};

use super::rule::{self, Tied};
use crate::Result;
use crate::check::uses::{self, Use};
use crate::job::Rank;
use crate::row::Values;
use crate::sweep::Trace;

/// For each id, whether its record sits on a tie.
pub(super) fn survey(rank: &Rank, replay: Option<&Trace>) -> Result<Vec<Tied>> {
    let ids = rank.description().end.id as usize;
    let mut tied = vec![Tied::No; ids];
    let mut known = Known { flat: vec![None; ids], origins: (0..ids as u32).collect() };
    // Constants have id 0.
    known.flat[0] = Some(Tied::No);
    let mut values = Values::new(rank.description(), replay);
    rank.for_each_page(|_, page| {
        values.learn(page.chunk());
        for record in page.chunk().records() {
            match record {
                Record::Step(step) => tied[step.id() as usize] = known.step(&step, values.of_step(&step)),
                Record::Frame(frame) if matches!(frame.kind, FrameKind::Copy | FrameKind::Table) => {
                    for (id, operand) in (frame.id as usize..).zip(frame.runs().flat_map(Run::operands)) {
                        known.copy(id, if let Operand::Active(id) = operand { id as usize } else { 0 });
                    }
                }
                Record::Frame(_) => {}
            }
        }
        Ok(())
    })?;
    Ok(tied)
}

/// What tells a tie from two numbers that are bound to be equal, by id.
struct Known {
    /// For each value that small changes of the inputs leave alone, such as a truth value, an index or a bound
    /// that `max` took: whether it is about to change.
    flat: Vec<Option<Tied>>,
    /// The value that selections merely passed on. Thus `a.max(b) == a` compares `a` with itself.
    origins: Vec<u32>,
}

impl Known {
    fn copy(&mut self, id: usize, from: usize) {
        (self.flat[id], self.origins[id]) = (self.flat[from], self.origins[from]);
    }

    /// Whether the step sits on a tie.
    fn step(&mut self, step: &Step, values: rule::Values) -> Tied {
        let (op, ids, uses) = (step.op(), step.operand_ids(), uses::of_operands(step));
        // An arm that is dropped counts as a constant.
        let operands =
            [0, 1, 2].map(|side| self.flat[if uses[side] == Use::Dropped { 0 } else { ids[side] as usize }]);
        let inherited = operands.into_iter().try_fold(Tied::No, |all, own| Some(all.max(own?)));
        let tied = match rule::steering_side(op) {
            Some(side) => operands[side].unwrap_or_else(|| match op {
                Op::Guard => Tied::No,
                Op::LookUp => values[side].map(|index| index.fract() == 0.0).into(),
                _ => values[side].map(|condition| condition == 0.0).into(),
            }),
            None if inherited.is_some() => Tied::No,
            None => {
                rule::is_tied(step, values, self.origins[ids[0] as usize] == self.origins[ids[1] as usize])
            }
        };
        let (id, picks) = (step.id() as usize, uses::is_extremum(op) || rule::steering_side(op).is_some());
        match uses.iter().position(|&own| own == Use::Derivative) {
            // The look-up that follows counts the ties of its index.
            _ if op == Op::Within => self.flat[id] = Some(Tied::No),
            _ if inherited.is_some() || op == Op::StopGradient => self.flat[id] = inherited,
            _ if uses::is_stepwise(op) => self.flat[id] = Some(tied),
            Some(side) if picks && tied == Tied::No => self.copy(id, ids[side] as usize),
            _ => {}
        }
        tied
    }
}
