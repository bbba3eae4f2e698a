//! Echidna's scalars, wrapped because the workloads compare them with `f64`s, which echidna does not offer.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use echidna::Scalar;
use num_traits::{Float, NumAssignOps, NumOps};

pub trait Active: Scalar<Float = f64> + NumAssignOps + NumOps<f64> {}
impl<S: Scalar<Float = f64> + NumAssignOps + NumOps<f64>> Active for S {}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Number<S>(pub S);

pub trait Arithmetic<R, O>:
    Add<R, Output = O> + Sub<R, Output = O> + Mul<R, Output = O> + Div<R, Output = O>
{
}
impl<L, R, O> Arithmetic<R, O> for L where
    L: Add<R, Output = O> + Sub<R, Output = O> + Mul<R, Output = O> + Div<R, Output = O>
{
}

/// Names `f64` as an associated type, since only bounds on those are implied by [`Real`].
pub trait Plain: Same<Is = f64> {}
impl<T> Plain for T {}

pub trait Same {
    type Is;
}
impl<T> Same for T {
    type Is = f64;
}

macro_rules! functions {
    ($($name:ident),*) => {$(
        fn $name(self) -> Self {
            Self::wrap(self.inner().$name())
        }
    )*};
}

/// As much of ampi's trait as the workloads use.
pub trait Real:
    Copy
    + Display
    + Arithmetic<Self, Self>
    + Arithmetic<f64, Self>
    + AddAssign
    + SubAssign
    + PartialOrd
    + PartialOrd<f64>
    + Plain<Is: Arithmetic<Self, Self> + Arithmetic<f64, f64>>
    + 'static
{
    type Inner: Active;

    fn wrap(inner: Self::Inner) -> Self;

    fn inner(self) -> Self::Inner;

    fn constant(value: f64) -> Self {
        Self::wrap(Scalar::from_f(value))
    }

    fn zero() -> Self {
        Self::constant(0.0)
    }

    fn value(self) -> f64 {
        self.inner().value()
    }

    fn pow(self, exponent: f64) -> Self {
        Self::wrap(self.inner().powf(Scalar::from_f(exponent)))
    }

    functions!(abs, exp, floor, recip, sqrt);
}

impl Real for f64 {
    type Inner = f64;

    fn wrap(inner: f64) -> f64 {
        inner
    }

    fn inner(self) -> f64 {
        self
    }
}

impl<S: Active> Real for Number<S> {
    type Inner = S;

    fn wrap(inner: S) -> Self {
        Self(inner)
    }

    fn inner(self) -> S {
        self.0
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Active> $operator for Number<S> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl<S: Active> $operator<f64> for Number<S> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                Self(self.0.$method(other))
            }
        }

        impl<S: Active> $operator<Number<S>> for f64 {
            type Output = Number<S>;
            fn $method(self, other: Number<S>) -> Number<S> {
                Number(S::from_f(self).$method(other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Active> AddAssign for Number<S> {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl<S: Active> SubAssign for Number<S> {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl<S: Active> PartialEq<f64> for Number<S> {
    fn eq(&self, other: &f64) -> bool {
        self.value() == *other
    }
}

impl<S: Active> PartialOrd<f64> for Number<S> {
    fn partial_cmp(&self, other: &f64) -> Option<Ordering> {
        self.value().partial_cmp(other)
    }
}

impl<S: Active> Display for Number<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(&self.0, f)
    }
}
