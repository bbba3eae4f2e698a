//! The instructions of kernel code, each one loop over a block of lanes.

use std::ops::Range;

use super::Memory;
use super::column::Reader;
use super::vector::{self, Lanes, WIDTH, map};
use crate::branch::branch;
use crate::op::Op;

/// The operations that are a few machine instructions, and not a call for each lane.
const VECTORISED: [Op; 26] = {
    use Op::*;
    [
        Add,
        Sub,
        Mul,
        Chain,
        Div,
        Max,
        Min,
        Lt,
        Le,
        Eq,
        Guard,
        When,
        Unless,
        Copysign,
        Neg,
        Square,
        Sqrt,
        Abs,
        Recip,
        Floor,
        Ceil,
        Trunc,
        Signum,
        Sign,
        NonNegative,
        StopGradient,
    ]
};
/// The first so many of those can share a loop.
const FUSIBLE: usize = 4;

fn position(op: Op) -> Option<u8> {
    VECTORISED.iter().position(|&other| other == op).map(|position| position as u8)
}

pub(crate) fn is_vectorised(op: Op) -> bool {
    position(op).is_some()
}

pub(crate) fn can_fuse(op: Op) -> bool {
    VECTORISED[..FUSIBLE].contains(&op)
}

// The kinds of instruction. Lower bits select the operations: for `FUSED` and `SUBTRACTED` the inner one
// in the lowest two, and for `FUSED` the outer one in the next two.
const FUSED: u8 = 0;
const SUBTRACTED: u8 = 16;
const APPLY: u8 = 32;
const LOAD: u8 = 64;
const SCATTER: u8 = 80;
const CHECK: u8 = 96;
const CALL: u8 = 128;

/// `to` and the operands index the code's places, except where a constructor puts an input's number there.
#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    selector: u8,
    to: u16,
    operands: [u16; 3],
}

impl Instruction {
    pub fn apply(op: Op, to: u16, [a, b]: [u16; 2]) -> Self {
        let selector = position(op).map_or(CALL + op as u8, |position| APPLY + position);
        Instruction { selector, to, operands: [a, b, b] }
    }

    /// `outer` of `c` and of `inner(a, b)`, the latter being its operand at `side`.
    pub fn fused(inner: Op, outer: Op, side: usize, to: u16, operands: [u16; 3]) -> Self {
        let index = |op| position(op).expect("the operation can fuse");
        let kind = if outer == Op::Sub && side == 1 { SUBTRACTED } else { FUSED + 4 * index(outer) };
        Instruction { selector: kind + index(inner), to, operands }
    }

    /// Makes an input readable at `to`, through the register `spare` if it has to be gathered.
    pub fn load(input: u16, to: u16, spare: u16) -> Self {
        Instruction { selector: LOAD, to, operands: [spare, input, 0] }
    }

    /// Adds to, or subtracts from, an input's adjoints.
    pub fn scatter(input: u16, from: u16, negative: bool) -> Self {
        Instruction { selector: SCATTER + u8::from(negative), to: 0, operands: [from, input, 0] }
    }

    /// Fails unless every lane is zero.
    pub fn check(flags: u16) -> Self {
        Instruction { selector: CHECK, to: 0, operands: [flags, 0, 0] }
    }

    /// Runs on one block. Returns false for a check that fails.
    #[inline(always)]
    pub(super) fn run<'a>(
        self,
        places: &mut [Lanes<'a>],
        inputs: &mut [Reader<'_>],
        lanes: Range<usize>,
        memory: &Memory<'a>,
    ) -> bool {
        let (selector, [a, b, c]) = (self.selector, self.operands.map(usize::from));
        let (to, vectors) = (usize::from(self.to), lanes.len().div_ceil(WIDTH));
        if selector < APPLY {
            let (to, operands) = (&places[to][..vectors], [places[a], places[b], places[c]]);
            if selector < SUBTRACTED {
                branch!(selector, [8 4 2 1], OPS = 0 => {
                    let (inner, outer) = const { (VECTORISED[OPS as usize % 4], VECTORISED[OPS as usize / 4]) };
                    map(to, operands, #[inline(always)] |[a, b, c]| outer.value(inner.value(a, b), c));
                });
            } else {
                branch!(selector, [2 1], OP = 0 => {
                    map(to, operands, #[inline(always)] |[a, b, c]| c - const { VECTORISED[OP as usize] }.value(a, b));
                });
            }
        } else if selector < LOAD {
            let (to, operands) = (&places[to][..vectors], [places[a], places[b]]);
            branch!(selector, [16 8 4 2 1], OP = 0 => {
                if let Some(&op) = const { VECTORISED.split_at(if OP < 26 { OP as usize } else { 26 }).1.first() } {
                    map(to, operands, #[inline(always)] |[a, b]| op.value(a, b));
                }
            });
        } else if selector < SCATTER {
            places[to] = inputs[b].view(lanes, memory.values, &places[a][..vectors]);
        } else if selector < CHECK {
            let sign = if selector == SCATTER { 1.0 } else { -1.0 };
            inputs[b].scatter_add(lanes, memory.adjoints, places[a].as_flattened(), sign);
        } else if selector < CALL {
            return vector::total(&places[a].as_flattened()[..lanes.len()]) == 0.0;
        } else {
            call_each(Op::ALL[usize::from(selector - CALL)], places[to], [places[a], places[b]], lanes.len());
        }
        true
    }
}

#[inline(never)]
fn call_each(op: Op, to: Lanes<'_>, operands: [Lanes<'_>; 2], lanes: usize) {
    for (lane, to) in to.as_flattened()[..lanes].iter().enumerate() {
        let [a, b] = operands.map(|from| from[(lane / WIDTH).min(from.len() - 1)][lane % WIDTH].get());
        to.set(op.value(a, b));
    }
}
