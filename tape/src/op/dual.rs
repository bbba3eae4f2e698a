//! Dual numbers, on which the partials are evaluated for second derivatives.

use super::{Number, Op, chain};

#[derive(Clone, Copy)]
pub(crate) struct Dual {
    pub value: f64,
    pub tangent: f64,
}

impl Number for Dual {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Dual { value, tangent: 0.0 }
    }

    #[inline]
    fn apply(op: Op, a: Self, b: Self) -> Self {
        let value = op.value(a.value, b.value);
        let [da, db] = op.partials([a.value, b.value, 0.0, value]);
        Dual { value, tangent: chain(da, a.tangent) + chain(db, b.tangent) }
    }
}
