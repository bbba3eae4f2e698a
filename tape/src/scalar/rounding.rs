//! The functions that take more than one plain operation to round as those of `f64` do.

use std::hint::black_box;

use num_traits::Float;

use super::{Real, Var};
use crate::op::Op;
use crate::record::code::Source::{Absent, Constant, Offset};

impl Var {
    /// Rounds once. An operation has derivatives by two operands at most, so these come from the plain formula.
    pub(super) fn fused(self, factor: Var, term: Var) -> Var {
        let [a, b, c] = [self, factor, term].map(Var::current);
        let plain = a * b + c;
        if plain.is_constant() {
            return Var::constant(Op::Fused.value_of([a, b, c].map(Var::unguarded)));
        }
        // An operation has room for one constant.
        let recorded = |x: Var| if x.is_constant() { x.with_slope_of(plain) } else { x };
        let [a, b] = if a.is_constant() { [b, a] } else { [a, b] };
        let operands = [recorded(a), b, recorded(c)];
        let value = if b.is_constant() {
            Var::in_form(Op::Fused, [Offset, Constant, Offset], operands)
        } else {
            Var::in_form(Op::Fused, [Offset, Offset, Offset], operands)
        };
        value.with_slope_of(plain)
    }

    fn with_slope_of(self, other: Var) -> Var {
        let operands = [self, other, Var::default()];
        if self.is_constant() {
            Var::in_form(Op::WithSlope, [Constant, Offset, Absent], operands)
        } else {
            Var::in_form(Op::WithSlope, [Offset, Offset, Absent], operands)
        }
    }

    /// The optimiser replaces `f64::powf` by cheaper functions for some literal operands, and those round otherwise.
    /// This records the same functions in the same cases, so that a replay has their bits too.
    #[inline(always)]
    pub(super) fn power(self, exponent: Var) -> Var {
        let (base, power) = (self.unguarded(), exponent.unguarded());
        match (self.is_literal(), exponent.is_literal()) {
            (false, true) if power == 2.0 => self.unary(Op::Square),
            (false, true) if power == -1.0 => self.unary(Op::Recip),
            (false, true) if power == 0.5 => {
                let is_minus_infinity = self.apply(Op::Eq, Var::neg_infinity());
                is_minus_infinity.select(Var::infinity(), self + 0.0).sqrt()
            }
            (true, false) if let Some(doublings) = doublings(base) => (exponent * doublings).exp2(),
            _ => {
                let hidden = |x: Var| Var::new(black_box(x.unguarded()), x.id());
                hidden(self).binary::<{ Op::Pow as u8 }>(hidden(exponent))
            }
        }
    }

    /// Whether it is a finite constant that the optimiser knows.
    #[inline(always)]
    fn is_literal(self) -> bool {
        // The optimiser takes this power in one step. At run time it is a chain of products, which rounds otherwise.
        const AT_ONCE: f64 = 13_780.612_339_822_38;
        self.is_constant() && (self.unguarded() * 0.0 + 1.1).powi(100) == AT_ONCE
    }
}

/// The n of a base 2^n whose powers the optimiser takes from `exp2`.
#[inline(always)]
fn doublings(base: f64) -> Option<f64> {
    let n = (base.to_bits() >> 52) as i32 - 1023;
    (base.to_bits() << 12 == 0 && (1..63).contains(&n.abs())).then_some(n.into())
}
