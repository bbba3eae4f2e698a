//! What each kind of sweep does at one operation.

use super::numbers::{Numbers, add};
use crate::external::Pass;
use crate::op::{Dual, Number, Op, chain, reads};
use crate::record::Step;

/// Takes a result's adjoint to the shares of its two operands.
pub(super) trait Pull<const W: usize>: Copy {
    fn pull(self, step: &Step, adjoint: [f64; W]) -> [[f64; W]; 2];
}

/// Takes the numbers of two operands to those of the result.
pub(super) trait Push<const W: usize> {
    const PASS: Pass;
    fn constant(value: f64) -> [f64; W];
    fn push(step: &Step, operands: [[f64; W]; 2]) -> [f64; W];
}

/// First derivatives, in `W` directions at once.
#[derive(Clone, Copy)]
pub(super) struct FirstOrder;

/// `numbers` times the step's partial by the operand at `side`.
#[inline(always)]
fn scale<const W: usize>(step: &Step, side: usize, partials: [f64; 2], numbers: [f64; W]) -> [f64; W] {
    let partial = partials[side];
    if !step.is_active(side) {
        [0.0; W]
    } else if step.op().reads()[side] == reads::NONE {
        // The partial is 0, 1 or -1, and known when this is compiled.
        if partial == 0.0 { [0.0; W] } else { numbers.map(|number| partial * number) }
    } else {
        // Only a NaN can differ from the chain product, and a branch is cheaper than the masks.
        let products: [f64; W] = std::array::from_fn(|k| partial * numbers[k]);
        if products.iter().fold(false, |any, product| any | product.is_nan()) {
            std::hint::cold_path();
            return std::array::from_fn(|k| chain(partial, numbers[k]));
        }
        products
    }
}

#[inline(always)]
fn partials(step: &Step) -> [f64; 2] {
    step.op().partials(step.values)
}

impl<const W: usize> Pull<W> for FirstOrder {
    #[inline(always)]
    fn pull(self, step: &Step, adjoint: [f64; W]) -> [[f64; W]; 2] {
        let partials = partials(step);
        [scale(step, 0, partials, adjoint), scale(step, 1, partials, adjoint)]
    }
}

impl<const W: usize> Push<W> for FirstOrder {
    const PASS: Pass = Pass::Tangent;

    #[inline(always)]
    fn constant(_: f64) -> [f64; W] {
        [0.0; W]
    }

    #[inline(always)]
    fn push(step: &Step, [a, b]: [[f64; W]; 2]) -> [f64; W] {
        let partials = partials(step);
        add(scale(step, 0, partials, a), scale(step, 1, partials, b))
    }
}

/// The reverse sweep on dual numbers: each adjoint with its derivative along the given tangents.
#[derive(Clone, Copy)]
pub(super) struct SecondOrder<'a> {
    pub tangents: Numbers<'a, 1>,
}

impl Pull<2> for SecondOrder<'_> {
    #[inline(always)]
    fn pull(self, step: &Step, adjoint: [f64; 2]) -> [[f64; 2]; 2] {
        if step.op().reads() == [reads::NONE; 2] {
            return FirstOrder.pull(step, adjoint);
        }
        // Id 0, which constants have, keeps the tangent 0.
        let dual =
            |which: usize, id| Dual { value: step.values[which], tangent: self.tangents.at(id).get()[0] };
        let partials =
            step.op().partials([dual(0, step.ids[0]), dual(1, step.ids[1]), dual(2, 0), dual(3, step.id)]);
        partials.map(|partial| {
            let share = Dual::apply(Op::Chain, partial, Dual { value: adjoint[0], tangent: adjoint[1] });
            [share.value, share.tangent]
        })
    }
}

/// The values themselves.
pub(super) struct Values;

impl Push<1> for Values {
    const PASS: Pass = Pass::Replay;

    #[inline(always)]
    fn constant(value: f64) -> [f64; 1] {
        [value]
    }

    #[inline(always)]
    fn push(step: &Step, [[a], [b]]: [[f64; 1]; 2]) -> [f64; 1] {
        // The inputs are the recorded ones, so a steering operand has the value that the tape keeps.
        [step.op().value_of([a, b, step.values[2]])]
    }
}
