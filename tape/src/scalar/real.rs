//! The trait for code that runs on both `f64` and `Var`.

use std::fmt::{Debug, Display, LowerExp};
use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Sub};
use std::panic::RefUnwindSafe;

use num_traits::{Float, FloatConst, FromPrimitive, NumAssign, NumAssignOps, NumOps, Pow};

use super::Var;
use crate::op::Op;
use crate::record::recorder;

/// `f64` or [`Var`]: a function generic over this runs plain, or with derivatives.
///
/// `f64`s mix in on either side of an operator or a comparison. The methods of `Float` take only `Self`,
/// so for `powf`, `max` and `min` with an `f64`, write `pow`, [`at_least`](Self::at_least) and
/// [`at_most`](Self::at_most).
///
/// ```
/// fn ramp<T: tape::Real>(x: T) -> T {
///     x.select(0.5 * x * x, T::constant(0.0)) + 1.0
/// }
/// assert_eq!(ramp(2.0), 3.0);
///
/// fn pressure<T: tape::Real>(density: T) -> T {
///     if 1e-7 < density { density.pow(1.5).at_most(100.0) } else { T::zero() }
/// }
/// assert_eq!(pressure(4.0), 8.0);
/// ```
pub trait Real:
    Float
    + FloatConst
    + FromPrimitive
    + NumAssign
    + NumOps<f64>
    + NumAssignOps<f64>
    + PartialOrd<f64>
    + Pow<f64, Output = Self>
    + Pow<Self, Output = Self>
    + Sum
    + for<'a> Sum<&'a Self>
    + Product
    + for<'a> Product<&'a Self>
    + Default
    + Debug
    + Display
    + LowerExp
    + Send
    + Sync
    + RefUnwindSafe
    + 'static
    + sealed::Implies<f64, Is: sealed::Left<Self, Self> + sealed::Left<f64, f64>>
{
    /// A number that depends on no input.
    fn constant(value: f64) -> Self;

    /// The plain number, whose further use has no derivative. Records a guard on the exact value, so a
    /// function that calls this is recorded again at every new input.
    fn value(self) -> f64;

    /// The same number with derivative zero. A replay recomputes it.
    #[must_use]
    fn stop_gradient(self) -> Self;

    /// `max` with a constant. A tie halves the derivative, and a NaN gives `low`.
    #[must_use]
    #[inline(always)]
    fn at_least(self, low: f64) -> Self {
        self.max(Self::constant(low))
    }

    /// `min` with a constant. A tie halves the derivative, and a NaN gives `high`.
    #[must_use]
    #[inline(always)]
    fn at_most(self, high: f64) -> Self {
        self.min(Self::constant(high))
    }

    /// `positive` if `self > 0`, else `otherwise`. Unlike an `if`, this needs no guard.
    #[must_use]
    fn select(self, positive: Self, otherwise: Self) -> Self;
}

/// A bound on `f64` is not implied by a trait's `where` clause, but is by an associated type's.
mod sealed {
    use super::{Add, Div, Mul, Sub};

    pub trait Implies<T>: Same<T, Is = T> {}
    impl<S, T> Implies<T> for S {}

    pub trait Same<T> {
        type Is;
    }
    impl<S, T> Same<T> for S {
        type Is = T;
    }

    pub trait Left<R, O>:
        Add<R, Output = O> + Sub<R, Output = O> + Mul<R, Output = O> + Div<R, Output = O> + PartialOrd<R>
    {
    }
    impl Left<f64, f64> for f64 {}
    impl Left<super::Var, super::Var> for f64 {}
}

impl Var {
    /// `powf` with an `f64` or a `Var` as the exponent, or `powi` with an integer.
    // Importing `Pow` instead would hide the integers' own `pow` behind a reference.
    #[must_use]
    #[inline(always)]
    pub fn pow<E>(self, exponent: E) -> Var
    where
        Var: Pow<E, Output = Var>,
    {
        Pow::pow(self, exponent)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn constant(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn value(self) -> f64 {
        self
    }

    #[inline(always)]
    fn stop_gradient(self) -> f64 {
        self
    }

    // Unlike `f64::max` and `f64::min`, these are sure of the sign of a zero.
    #[inline(always)]
    fn at_least(self, low: f64) -> f64 {
        if (self > low) | low.is_nan() { self } else { low }
    }

    #[inline(always)]
    fn at_most(self, high: f64) -> f64 {
        if (self < high) | high.is_nan() { self } else { high }
    }

    #[inline(always)]
    fn select(self, positive: f64, otherwise: f64) -> f64 {
        if self > 0.0 { positive } else { otherwise }
    }
}

impl Real for Var {
    #[inline(always)]
    fn constant(value: f64) -> Var {
        Var::constant(value)
    }

    #[inline]
    #[track_caller]
    fn value(self) -> f64 {
        Var::value(self)
    }

    #[inline]
    fn stop_gradient(self) -> Var {
        self.unary(Op::StopGradient)
    }

    #[inline]
    fn select(self, positive: Var, otherwise: Var) -> Var {
        let chosen = if self.unguarded() > 0.0 { positive } else { otherwise };
        if self.current().is_constant() {
            return chosen;
        } else if !chosen.is_constant() && chosen.current().is_constant() {
            recorder::note_stale(chosen.unguarded(), &"`select`");
        }
        self.choose(positive, otherwise)
    }
}
