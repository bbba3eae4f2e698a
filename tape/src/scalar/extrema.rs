//! Maxima and minima. Those that tie share the derivative evenly.

use num_traits::{ConstZero, Float};

use super::{Real, Var};
use crate::op::Op;
use crate::record::code::Source::{Constant, Offset};

impl Var {
    pub(super) fn clamped(self, low: Var, high: Var) -> Var {
        // A tie has the value of the right operand, and `max` and `min` would drop a NaN.
        self.apply(Op::Eq, self).select(high.min(low.max(self)), self)
    }

    pub(super) fn excess_over(self, other: Var) -> Var {
        // `max` would drop a NaN, and the difference is one for equal infinities too.
        let difference = self - other;
        self.apply(Op::Le, other).select(difference.max(Var::ZERO), difference)
    }
}

/// Joins the maxima of two sets, each given with the number of members that attain it.
///
/// In whatever order sets are joined, each of n such members gets 1/n of the derivative. No guard is recorded. A NaN
/// loses, and the maximum of 0.0 and -0.0 is 0.0.
pub fn greatest([a, a_count]: [Var; 2], [b, b_count]: [Var; 2]) -> [Var; 2] {
    let most = a.max(b);
    let [from_a, from_b] = [a.apply(Op::Eq, most) * a_count, b.apply(Op::Eq, most) * b_count];
    let count = from_a + from_b;
    // None attains a NaN.
    let operands = [a, b, from_b / count.at_least(1.0)].map(Var::current);
    let most = match operands.map(Var::is_constant) {
        [false, false, false] => Var::in_form(Op::Greatest, [Offset, Offset, Offset], operands),
        [false, true, false] => Var::in_form(Op::Greatest, [Offset, Constant, Offset], operands),
        [true, false, false] => Var::in_form(Op::Greatest, [Constant, Offset, Offset], operands),
        _ => Var::constant(Op::Greatest.value(a.unguarded(), b.unguarded())),
    };
    [most, count]
}
