//! The `num_traits` of a floating-point number.

use std::num::FpCategory;

use num_traits::{
    AsPrimitive, ConstOne, ConstZero, Float, FloatConst, FromPrimitive, Inv, MulAdd, MulAddAssign, Num,
    NumCast, One, Pow, Signed, ToPrimitive, Zero,
};

use super::Var;
use crate::op::Op;
use crate::record::guards::Steering;

macro_rules! constants {
    ($from:ident: $($name:ident)*) => {$(
        #[inline]
        fn $name() -> Var {
            Var::constant(<f64 as $from>::$name())
        }
    )*};
}

macro_rules! unary {
    ($($name:ident $op:ident),*) => {$(
        #[inline(always)]
        fn $name(self) -> Var {
            self.unary(Op::$op)
        }
    )*};
}

macro_rules! binary {
    ($($name:ident $op:ident),*) => {$(
        #[inline]
        fn $name(self, other: Var) -> Var {
            self.binary::<{ Op::$op as u8 }>(other)
        }
    )*};
}

// The predicates are written as comparisons, so that they guard their answer and not the exact value.
impl Float for Var {
    constants!(Float: nan infinity neg_infinity neg_zero min_value min_positive_value epsilon max_value);
    unary!(
        floor Floor, ceil Ceil, round Round, trunc Trunc, abs Abs, signum Signum, recip Recip, sqrt Sqrt, cbrt Cbrt,
        exp Exp, exp2 Exp2, exp_m1 ExpM1, ln Ln, log2 Log2, log10 Log10, ln_1p Ln1p,
        sin Sin, cos Cos, tan Tan, asin Asin, acos Acos, atan Atan,
        sinh Sinh, cosh Cosh, tanh Tanh, asinh Asinh, acosh Acosh, atanh Atanh
    );
    binary!(hypot Hypot, atan2 Atan2, copysign Copysign);

    #[inline]
    fn max(self, other: Var) -> Var {
        self.extremum(Op::Max, other)
    }

    #[inline]
    fn min(self, other: Var) -> Var {
        self.extremum(Op::Min, other)
    }

    #[inline(always)]
    fn powf(self, exponent: Var) -> Var {
        self.power(exponent)
    }

    #[allow(clippy::eq_op)]
    #[track_caller]
    fn is_nan(self) -> bool {
        self != self
    }

    #[track_caller]
    fn is_infinite(self) -> bool {
        Float::abs(self.current()) == f64::INFINITY
    }

    #[track_caller]
    fn is_finite(self) -> bool {
        Float::abs(self.current()) < f64::INFINITY
    }

    #[track_caller]
    fn is_normal(self) -> bool {
        self.classify() == FpCategory::Normal
    }

    #[track_caller]
    fn classify(self) -> FpCategory {
        match Float::abs(self.current()) {
            size if size == 0.0 => FpCategory::Zero,
            size if size < f64::MIN_POSITIVE => FpCategory::Subnormal,
            size if size < f64::INFINITY => FpCategory::Normal,
            size if size == f64::INFINITY => FpCategory::Infinite,
            _ => FpCategory::Nan,
        }
    }

    #[track_caller]
    fn is_sign_positive(self) -> bool {
        !self.is_sign_negative()
    }

    #[track_caller]
    fn is_sign_negative(self) -> bool {
        Var::ONE.copysign(self.current()) < 0.0
    }

    fn fract(self) -> Var {
        self - self.trunc()
    }

    #[inline]
    fn mul_add(self, factor: Var, term: Var) -> Var {
        self.fused(factor, term)
    }

    #[inline(always)]
    fn powi(self, exponent: i32) -> Var {
        // Products vectorise, and round as `f64::powi` does.
        match exponent {
            // The optimiser takes a literal's power in one step, for `f64` too.
            _ if self.is_constant() => Var::constant(self.unguarded().powi(exponent)),
            2 => self.unary(Op::Square),
            3 => self * self.unary(Op::Square),
            4 => self.unary(Op::Square).unary(Op::Square),
            _ => self.with_constant(Op::Powi, exponent.into()),
        }
    }

    fn log(self, base: Var) -> Var {
        self.ln() / base.ln()
    }

    fn to_degrees(self) -> Var {
        self * 1f64.to_degrees()
    }

    fn to_radians(self) -> Var {
        self * 1f64.to_radians()
    }

    fn clamp(self, low: Var, high: Var) -> Var {
        self.clamped(low, high)
    }

    fn abs_sub(self, other: Var) -> Var {
        self.excess_over(other)
    }

    fn sin_cos(self) -> (Var, Var) {
        (self.sin(), self.cos())
    }

    #[track_caller]
    fn integer_decode(self) -> (u64, i16, i8) {
        self.value().integer_decode()
    }
}

impl FloatConst for Var {
    constants!(FloatConst: E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6
        FRAC_PI_8 LN_10 LN_2 LOG10_E LOG2_E PI SQRT_2 TAU LOG10_2 LOG2_10);
}

impl Zero for Var {
    constants!(Zero: zero);

    #[track_caller]
    fn is_zero(&self) -> bool {
        *self == 0.0
    }
}

impl One for Var {
    constants!(One: one);
}

impl ConstZero for Var {
    const ZERO: Var = Var::constant(0.0);
}

impl ConstOne for Var {
    const ONE: Var = Var::constant(1.0);
}

impl Num for Var {
    type FromStrRadixErr = num_traits::ParseFloatError;

    fn from_str_radix(text: &str, radix: u32) -> Result<Var, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Var::constant)
    }
}

impl Signed for Var {
    fn abs(&self) -> Var {
        Float::abs(*self)
    }

    fn abs_sub(&self, other: &Var) -> Var {
        Float::abs_sub(*self, *other)
    }

    fn signum(&self) -> Var {
        Float::signum(*self)
    }

    #[track_caller]
    fn is_positive(&self) -> bool {
        self.is_sign_positive()
    }

    #[track_caller]
    fn is_negative(&self) -> bool {
        self.is_sign_negative()
    }
}

macro_rules! integers {
    ($($name:ident $type:ty),*) => {$(
        #[track_caller]
        fn $name(&self) -> Option<$type> {
            self.trunc().leave_tape(Steering::Integer).$name()
        }
    )*};
}

// A cast to an integer guards only the integer.
impl ToPrimitive for Var {
    integers!(
        to_i8 i8, to_i16 i16, to_i32 i32, to_i64 i64, to_i128 i128, to_isize isize,
        to_u8 u8, to_u16 u16, to_u32 u32, to_u64 u64, to_u128 u128, to_usize usize
    );

    #[track_caller]
    fn to_f64(&self) -> Option<f64> {
        Some(self.value())
    }
}

impl FromPrimitive for Var {
    #[inline]
    fn from_i64(n: i64) -> Option<Var> {
        Some(Var::constant(n as f64))
    }

    #[inline]
    fn from_u64(n: u64) -> Option<Var> {
        Some(Var::constant(n as f64))
    }

    #[inline]
    fn from_f64(n: f64) -> Option<Var> {
        Some(Var::constant(n))
    }
}

impl NumCast for Var {
    /// A `Var` cast to `Var` keeps its derivative, as generic code that casts between its types expects.
    #[inline]
    fn from<N: ToPrimitive>(n: N) -> Option<Var> {
        match castaway::cast!(n, Var) {
            Ok(var) => Some(var),
            Err(n) => n.to_f64().map(Var::constant),
        }
    }
}

impl AsPrimitive<f64> for Var {
    #[track_caller]
    fn as_(self) -> f64 {
        self.value()
    }
}

impl AsPrimitive<Var> for f64 {
    fn as_(self) -> Var {
        Var::constant(self)
    }
}

impl num_traits::Bounded for Var {
    constants!(Float: min_value max_value);
}

impl Inv for Var {
    type Output = Var;

    fn inv(self) -> Var {
        self.recip()
    }
}

impl MulAdd for Var {
    type Output = Var;

    fn mul_add(self, factor: Var, term: Var) -> Var {
        Float::mul_add(self, factor, term)
    }
}

impl MulAddAssign for Var {
    fn mul_add_assign(&mut self, factor: Var, term: Var) {
        *self = Float::mul_add(*self, factor, term);
    }
}

macro_rules! powers {
    ($($exponent:ty: $method:ident),*) => {$(
        impl Pow<$exponent> for Var {
            type Output = Var;

            #[inline(always)]
            fn pow(self, exponent: $exponent) -> Var {
                self.$method(exponent.into())
            }
        }
    )*};
}
powers!(Var: powf, f64: powf, i32: powi);
