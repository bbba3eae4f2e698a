//! `Var` as nalgebra's `RealField`, a trait that it takes from simba.
// simba declares two methods `unsafe`. Their bodies here are safe.
#![allow(unsafe_code)]

use approx::{AbsDiffEq, RelativeEq, UlpsEq};
use num_traits::{ConstZero, Float, FloatConst};
use simba::scalar::{ComplexField, Field, RealField, SubsetOf};
use simba::simd::{PrimitiveSimdValue, SimdValue};

use crate::{Real, Var};

impl SimdValue for Var {
    const LANES: usize = 1;
    type Element = Var;
    type SimdBool = bool;

    fn splat(value: Var) -> Var {
        value
    }

    fn extract(&self, _: usize) -> Var {
        *self
    }

    unsafe fn extract_unchecked(&self, _: usize) -> Var {
        *self
    }

    fn replace(&mut self, _: usize, value: Var) {
        *self = value;
    }

    unsafe fn replace_unchecked(&mut self, _: usize, value: Var) {
        *self = value;
    }

    fn select(self, condition: bool, other: Var) -> Var {
        if condition { self } else { other }
    }
}

impl PrimitiveSimdValue for Var {}
impl Field for Var {}

macro_rules! subsets {
    ($($subset:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl SubsetOf<Var> for $subset {
            fn to_superset(&self) -> Var {
                $widen(*self)
            }

            fn from_superset_unchecked(element: &Var) -> $subset {
                $narrow(*element)
            }

            fn is_in_subset(_: &Var) -> bool {
                true
            }
        }
    )*};
}

subsets! {
    Var: std::convert::identity, std::convert::identity;
    f64: Var::constant, Var::value;
    f32: |x: f32| Var::constant(x.into()), |x: Var| x.value() as f32;
}

// These are comparisons of `Var`s, so they guard their answer and not the exact values.
impl AbsDiffEq for Var {
    type Epsilon = Var;

    fn default_epsilon() -> Var {
        Float::epsilon()
    }

    fn abs_diff_eq(&self, other: &Var, epsilon: Var) -> bool {
        Float::abs(self - other) <= epsilon
    }
}

impl RelativeEq for Var {
    fn default_max_relative() -> Var {
        Float::epsilon()
    }

    fn relative_eq(&self, other: &Var, epsilon: Var, max_relative: Var) -> bool {
        let size = Float::max(Float::abs(*self), Float::abs(*other));
        self == other
            || (Float::is_finite(size) && self.abs_diff_eq(other, Float::max(epsilon, size * max_relative)))
    }
}

impl UlpsEq for Var {
    fn default_max_ulps() -> u32 {
        f64::default_max_ulps()
    }

    fn ulps_eq(&self, other: &Var, epsilon: Var, max_ulps: u32) -> bool {
        self.abs_diff_eq(other, epsilon) || self.value().ulps_eq(&other.value(), 0.0, max_ulps)
    }
}

/// Methods that `Float` has under the same name.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $name(self $(, $argument: $type)*) -> Var {
            Float::$name(self $(, $argument)*)
        }
    )*};
}

macro_rules! define {
    ($($name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline]
        fn $name($($parameters)*) -> $result {
            $body
        }
    )*};
}

impl ComplexField for Var {
    type RealField = Var;

    forward!(
        floor() ceil() round() trunc() fract() abs() signum() recip() sqrt() cbrt() exp() exp2() exp_m1()
        ln() ln_1p() log2() log10() sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh()
        atanh() hypot(other: Var) log(base: Var) powf(power: Var) powi(power: i32) mul_add(a: Var, b: Var)
    );

    define! {
        from_real(real: Var) -> Var = real;
        real(self) -> Var = self;
        imaginary(self) -> Var = Var::ZERO;
        conjugate(self) -> Var = self;
        modulus(self) -> Var = Float::abs(self);
        norm1(self) -> Var = Float::abs(self);
        modulus_squared(self) -> Var = self * self;
        argument(self) -> Var = Real::select(-self, Var::PI(), Var::ZERO);
        to_exp(self) -> (Var, Var) = if self >= 0.0 { (self, 1.0.into()) } else { (-self, (-1.0).into()) };
        scale(self, factor: Var) -> Var = self * factor;
        unscale(self, factor: Var) -> Var = self / factor;
        sin_cos(self) -> (Var, Var) = Float::sin_cos(self);
        powc(self, power: Var) -> Var = Float::powf(self, power);
        is_finite(&self) -> bool = Float::is_finite(*self);
        try_sqrt(self) -> Option<Var> = (self >= 0.0).then(|| Float::sqrt(self));
    }
}

macro_rules! constants {
    ($($name:ident)*) => {
        define!($($name() -> Var = Var::constant(<f64 as RealField>::$name());)*);
    };
}

impl RealField for Var {
    forward!(copysign(sign: Var) max(other: Var) min(other: Var) clamp(low: Var, high: Var) atan2(other: Var));
    constants!(
        pi two_pi frac_pi_2 frac_pi_3 frac_pi_4 frac_pi_6 frac_pi_8 frac_1_pi frac_2_pi frac_2_sqrt_pi
        e log2_e log10_e ln_2 ln_10
    );

    define! {
        is_sign_positive(&self) -> bool = Float::is_sign_positive(*self);
        is_sign_negative(&self) -> bool = Float::is_sign_negative(*self);
        min_value() -> Option<Var> = Some(Float::min_value());
        max_value() -> Option<Var> = Some(Float::max_value());
    }
}
