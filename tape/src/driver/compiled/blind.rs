//! Finds an input that is zero and has a term of its own in the objective, such as `w * x`.
//!
//! The objective then shows nothing of the weight, which is that input's derivative.

use std::ops::ControlFlow;

use crate::op::Op;
use crate::record::ancestry::{Heir, Pending};
use crate::record::{Frame, Operand, Run, Step};
use crate::{Result, Tape};

/// The numbers that the walk leaves: a value is a term of the output, or a term's factor.
const TERM: u64 = 0;
const WEIGHTED: u64 = 1;

/// The tape's first inputs are `x`.
pub(super) fn has_weighted_zero(tape: &Tape, x: &[f64]) -> Result<bool> {
    Ok(!tape.walk_ancestry(TERM, &mut Terms { tape, x })?)
}

struct Terms<'a> {
    tape: &'a Tape,
    x: &'a [f64],
}

impl Heir for Terms<'_> {
    fn leave(&mut self, operand: Operand, number: u64, pending: &mut Pending) -> ControlFlow<()> {
        let Operand::Active(id) = operand else { return ControlFlow::Continue(()) };
        if number == WEIGHTED && self.x.get(id as usize - 1) == Some(&0.0) {
            return ControlFlow::Break(());
        } else if id > self.tape.input_count() as u64 {
            *pending.entry(id).or_default() |= number;
        }
        ControlFlow::Continue(())
    }

    fn step(&mut self, step: &Step, number: u64, pending: &mut Pending) -> ControlFlow<()> {
        let has_constant = step.operands().any(|operand| matches!(operand, Operand::Constant(_)));
        let number = match step.op() {
            Op::Add | Op::Sub | Op::Neg => number,
            Op::Mul | Op::Div if has_constant => WEIGHTED,
            _ => return ControlFlow::Continue(()),
        };
        step.operands().try_for_each(|operand| self.leave(operand, number, pending))
    }

    fn external(&mut self, frame: &Frame<'_>, results: Pending, pending: &mut Pending) -> ControlFlow<()> {
        let is_linear = self.tape.externals[frame.tag as usize].is_linear();
        let Some(number) = results.into_values().max().filter(|_| is_linear) else {
            return ControlFlow::Continue(());
        };
        frame.runs().flat_map(Run::operands).try_for_each(|operand| self.leave(operand, number, pending))
    }
}
