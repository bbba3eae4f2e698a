//! The elementary operations. Each is defined once, in [`table`], and every sweep derives from that.

mod dual;
mod table;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) use dual::Dual;
pub use table::Op;

/// Bits that say which of an op's values a partial derivative reads.
pub(crate) mod reads {
    pub const NONE: u8 = 0;
    pub const A: u8 = 1;
    pub const B: u8 = 2;
    pub const C: u8 = 4;
    pub const R: u8 = 8;
}

/// What partial derivatives are evaluated on: plain numbers, dual numbers, or the compiler's symbols.
pub(crate) trait Number: Copy {
    fn constant(value: f64) -> Self;
    /// Unary ops ignore `b`.
    fn apply(op: Op, a: Self, b: Self) -> Self;

    /// `a` to the power of `b - 1`. Only compiled code may use `power`, which is `a` to that of `b`.
    #[inline(always)]
    fn lower_power([a, b, _power]: [Self; 3]) -> Self {
        Self::apply(Op::Pow, a, Self::apply(Op::Sub, b, Self::constant(1.0)))
    }
}

impl Number for f64 {
    #[inline(always)]
    fn constant(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn apply(op: Op, a: f64, b: f64) -> f64 {
        op.value(a, b)
    }
}

/// Lends arithmetic operators to any [`Number`], so that the table reads as mathematics.
#[derive(Clone, Copy)]
struct Term<N>(N);

impl<N: Number> Term<N> {
    #[inline(always)]
    fn of(self, op: Op) -> Self {
        self.with(op, self)
    }

    #[inline(always)]
    fn with(self, op: Op, other: impl Into<Self>) -> Self {
        Term(N::apply(op, self.0, other.into().0))
    }
}

impl<N: Number> From<f64> for Term<N> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Term(N::constant(value))
    }
}

impl<N: Number> Neg for Term<N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.of(Op::Neg)
    }
}

macro_rules! term_operators {
    ($($op:ident $method:ident),*) => {$(
        impl<N: Number, Rhs: Into<Term<N>>> $op<Rhs> for Term<N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Rhs) -> Self {
                self.with(Op::$op, other)
            }
        }

        impl<N: Number> $op<Term<N>> for f64 {
            type Output = Term<N>;
            #[inline(always)]
            fn $method(self, other: Term<N>) -> Term<N> {
                Term::from(self).with(Op::$op, other)
            }
        }
    )*};
}
term_operators!(Add add, Sub sub, Mul mul, Div div);

/// The chain rule's product, in which zero wins over infinity and NaN: a path that carries nothing
/// must not spoil the sum of the others.
#[inline(always)]
pub(crate) fn chain(a: f64, b: f64) -> f64 {
    if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTS: [(f64, f64); 4] = [(0.3, 1.7), (1.6, 0.7), (-0.4, 3.0), (2.3, -1.3)];

    #[test]
    fn partials_match_finite_differences() {
        let step = 1e-6;
        // The derivatives of these are not those of their values alone.
        let others = [Op::StopGradient, Op::Greatest, Op::Fused, Op::WithSlope];
        for &op in Op::ALL.iter().filter(|op| !others.contains(op) && !op.is_guard()) {
            let mut checked = 0;
            for (a, b) in POINTS {
                let c = a - b;
                let partials = op.partials([a, b, c, op.value_of([a, b, c])]);
                // An integer exponent is never active.
                let sides = if op == Op::Powi { usize::from(b == b.trunc()) } else { op.arity() };
                for (side, (da, db)) in [(step, 0.0), (0.0, step)].into_iter().enumerate().take(sides) {
                    let slope =
                        (op.value_of([a + da, b + db, c]) - op.value_of([a - da, b - db, c])) / (2.0 * step);
                    if slope.is_finite() {
                        assert!(
                            (partials[side] - slope).abs() < 1e-7 * (1.0 + slope.abs()),
                            "{op:?} at {a}, {b}"
                        );
                        checked += 1;
                    }
                }
            }
            assert!(checked > 0, "{op:?} has no point in its domain");
        }
    }

    #[test]
    fn partials_read_only_what_they_declare() {
        for &op in Op::ALL {
            for ((a, b), side) in POINTS.into_iter().flat_map(|point| [(point, 0), (point, 1)]) {
                let (c, r) = (a - b, op.value_of([a, b, a - b]));
                let kept = |bit, value| if op.reads()[side] & bit != 0 { value } else { -77.7 };
                let partial =
                    op.partials([kept(reads::A, a), kept(reads::B, b), kept(reads::C, c), kept(reads::R, r)])
                        [side];
                assert_eq!(partial.to_bits(), op.partials([a, b, c, r])[side].to_bits(), "{op:?}");
            }
        }
    }
}
