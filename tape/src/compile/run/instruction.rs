//! The instructions of kernel code, each one loop over a block of lanes.

use std::cell::Cell;
use std::ops::Range;

use super::Memory;
use super::column::Reader;
use super::vector::{self, Lanes, WIDTH, map};
use crate::branch::branch;
use crate::op::{Number, Op};

/// The operations that are a few machine instructions, and not a call for each lane.
const VECTORISED: [Op; 32] = {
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
        Branch,
        Same,
        Within,
        TakeLess,
        TakeGreater,
        TakeLessOrEqual,
        TakeGreaterOrEqual,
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
/// More of them, which read up to three operands.
const ALSO_VECTORISED: [Op; 4] = [Op::Select, Op::Fused, Op::MaxShare, Op::MinShare];
/// The first so many of `VECTORISED` can share a loop.
const FUSIBLE: usize = 4;

fn position(op: Op) -> Option<u8> {
    VECTORISED.iter().position(|&other| other == op).map(|position| position as u8)
}

pub(crate) fn is_vectorised(op: Op) -> bool {
    op == Op::WithSlope || ALSO_VECTORISED.contains(&op) || VECTORISED.contains(&op)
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
const LOOK_UP: u8 = 66;
const LOWER_POWER: u8 = 67;
const APPLY_ALSO: u8 = 68;
const SCATTER: u8 = 80;
const SCATTER_AT: u8 = 82;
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
    pub fn apply(op: Op, to: u16, operands: [u16; 3]) -> Self {
        let selector = match (position(op), ALSO_VECTORISED.iter().position(|&other| other == op)) {
            (Some(position), _) => APPLY + position,
            (_, Some(position)) => APPLY_ALSO + position as u8,
            _ => CALL + op as u8,
        };
        Instruction { selector, to, operands }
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

    pub fn lower_power(to: u16, operands: [u16; 3]) -> Self {
        Instruction { selector: LOWER_POWER, to, operands }
    }

    /// Reads the entries at `position` of the tables that an input's places start.
    pub fn look_up(input: u16, to: u16, position: u16) -> Self {
        Instruction { selector: LOOK_UP, to, operands: [0, input, position] }
    }

    /// Adds to, or subtracts from, an input's adjoints, or those of the entries at `position` of its tables.
    pub fn scatter(input: u16, from: u16, negative: bool, position: Option<u16>) -> Self {
        let kind = if position.is_some() { SCATTER_AT } else { SCATTER };
        Instruction {
            selector: kind + u8::from(negative),
            to: 0,
            operands: [from, input, position.unwrap_or(0)],
        }
    }

    /// Notes the guards that failed: the lanes that are not zero.
    pub fn check(flags: u16) -> Self {
        Instruction { selector: CHECK, to: 0, operands: [flags, 0, 0] }
    }

    /// Runs on one block.
    #[inline(always)]
    pub(super) fn run<'a>(
        self,
        places: &mut [Lanes<'a>],
        inputs: &mut [Reader<'_>],
        lanes: Range<usize>,
        memory: &Memory<'a>,
    ) {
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
                map(to, operands, #[inline(always)] |[a, b]| const { VECTORISED[OP as usize] }.value(a, b));
            });
        } else if selector == LOAD {
            places[to] = inputs[b].view(lanes, memory.values, &places[a][..vectors]);
        } else if selector & !3 == APPLY_ALSO {
            let (to, operands) = (&places[to][..vectors], [places[a], places[b], places[c]]);
            branch!(selector, [2 1], OP = 0 => {
                map(to, operands, #[inline(always)] |operands| const { ALSO_VECTORISED[OP as usize] }.value_of(operands));
            });
        } else if selector == LOOK_UP {
            inputs[b].look_up(lanes, memory.values, places[c], places[to], |entry, to| to.set(entry.get()));
        } else if selector == LOWER_POWER {
            lower_power(&places[to][..vectors], [places[a], places[b], places[c]], lanes.len());
        } else if selector < CHECK {
            let sign = if selector % 2 == 0 { 1.0 } else { -1.0 };
            if selector < SCATTER_AT {
                inputs[b].scatter_add(lanes, memory.adjoints, places[a].as_flattened(), sign);
            } else {
                let add = |entry: &Cell<f64>, share: &Cell<f64>| entry.set(entry.get() + sign * share.get());
                inputs[b].look_up(lanes, memory.adjoints, places[c], places[a], add);
            }
        } else if selector < CALL {
            let flags = &places[a].as_flattened()[..lanes.len()];
            if vector::total(flags) != 0.0 {
                memory.failures.note(flags);
            }
        } else {
            call_each(Op::ALL[usize::from(selector - CALL)], places[to], [places[a], places[b]], lanes.len());
        }
    }
}

#[inline(never)]
fn call_each(op: Op, to: Lanes<'_>, operands: [Lanes<'_>; 2], lanes: usize) {
    #[inline(always)]
    fn each(to: Lanes<'_>, operands: [Lanes<'_>; 2], lanes: usize, f: impl Fn(f64, f64) -> f64) {
        for (index, to) in to.as_flattened()[..lanes].chunks(WIDTH).enumerate() {
            let [a, b] = operands.map(|from| &from[index.min(from.len() - 1)]);
            to.iter().zip(a).zip(b).for_each(|((to, a), b)| to.set(f(a.get(), b.get())));
        }
    }
    // The commonest get loops with no choice in them.
    match op {
        Op::Pow => each(to, operands, lanes, |a, b| Op::Pow.value(a, b)),
        Op::Exp => each(to, operands, lanes, |a, b| Op::Exp.value(a, b)),
        _ => each(to, operands, lanes, |a, b| op.value(a, b)),
    }
}

/// A division spares a second call of `pow`, wherever it loses no digits.
#[inline(always)]
fn lower_power(to: Lanes<'_>, operands: [Lanes<'_>; 3], lanes: usize) {
    for (index, to) in to.iter().enumerate() {
        let [bases, exponents, powers] = operands.map(|from| &from[index.min(from.len() - 1)]);
        let mut results: [f64; WIDTH] = std::array::from_fn(|lane| powers[lane].get() / bases[lane].get());
        let is_exact = |lane: usize, result: f64| {
            let sizes = [result, powers[lane].get()].map(f64::abs);
            sizes.iter().fold(true, |all, size| all & (*size >= f64::MIN_POSITIVE) & (*size <= f64::MAX))
        };
        if !(0..WIDTH).fold(true, |all, lane| all & is_exact(lane, results[lane])) {
            for (lane, result) in results.iter_mut().enumerate().take(lanes - index * WIDTH) {
                if !is_exact(lane, *result) {
                    *result = f64::lower_power([bases[lane].get(), exponents[lane].get(), 0.0]);
                }
            }
        }
        to.iter().zip(results).for_each(|(cell, result)| cell.set(result));
    }
}
