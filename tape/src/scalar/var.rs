//! The scalar, and how its operations reach the tape.

use std::cmp::Ordering;
use std::fmt;

use crate::op::Op;
use crate::record::{cursor, recorder};

/// A number whose arithmetic the current [`Recording`](crate::Recording) records.
///
/// It has the operators of `f64`, mixes with `f64` on either side, and gets its functions from
/// [`num_traits::Float`] and [`Real`](crate::Real).
///
/// Comparing it, or taking its value out, records a *guard*: a compiled replay checks that the outcome is
/// the same, and otherwise the function is recorded again. Printing records none.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Var {
    value: f64,
    /// 0 for a constant.
    id: u64,
}

impl Var {
    /// A number that depends on no input.
    #[inline(always)]
    pub const fn constant(value: f64) -> Self {
        Var { value, id: 0 }
    }

    /// The plain number, whose further use has no derivative. Records a guard on the exact value.
    #[inline]
    pub fn value(self) -> f64 {
        self.with_constant(Op::Guard, self.value);
        self.value
    }

    #[inline(always)]
    pub(crate) const fn new(value: f64, id: u64) -> Self {
        Var { value, id }
    }

    #[inline(always)]
    pub(crate) const fn id(self) -> u64 {
        self.id
    }

    #[inline(always)]
    pub(crate) const fn unguarded(self) -> f64 {
        self.value
    }

    #[inline(always)]
    pub(super) fn unary(self, op: Op) -> Var {
        self.with_constant(op, 0.0)
    }

    #[inline(always)]
    pub(super) fn with_constant(self, op: Op, b: f64) -> Var {
        let value = op.value(self.value, b);
        Var { value, id: single::<0>(op, self.id, [self.value, b, value]) }
    }

    #[inline(always)]
    pub(super) fn after_constant(self, op: Op, a: f64) -> Var {
        let value = op.value(a, self.value);
        Var { value, id: single::<1>(op, self.id, [a, self.value, value]) }
    }

    /// `OP` is the operation's discriminant.
    #[inline(always)]
    pub(super) fn binary<const OP: u8>(self, other: Var) -> Var {
        let op = const { Op::ALL[OP as usize] };
        let value = op.value(self.value, other.value);
        let id = match cursor::binary(op, [self.id, other.id], [self.value, other.value, value]) {
            Some(id) => id,
            None if self.id | other.id == 0 => 0,
            None => mixed::<OP>(self, other, value),
        };
        Var { value, id }
    }

    /// A comparison, guarded.
    #[inline]
    fn holds<const OP: u8>(self, other: Var) -> bool {
        self.binary::<OP>(other).value() != 0.0
    }
}

#[inline(always)]
fn single<const SIDE: usize>(op: Op, id: u64, values: [f64; 3]) -> u64 {
    match cursor::single::<SIDE>(op, id, values) {
        Some(id) => id,
        None if id == 0 => 0,
        None if SIDE == 0 => declined(op, id, 0, values[0], values[1], values[2]),
        None => declined(op, 0, id, values[0], values[1], values[2]),
    }
}

/// Keeps the forms with a constant `Var` out of users' loops, yet quick.
#[cold]
#[inline(never)]
fn mixed<const OP: u8>(a: Var, b: Var, result: f64) -> u64 {
    let (op, values) = (const { Op::ALL[OP as usize] }, [a.value, b.value, result]);
    match (a.id, b.id) {
        (id, 0) => single::<0>(op, id, values),
        (0, id) => single::<1>(op, id, values),
        _ => declined(op, a.id, b.id, a.value, b.value, result),
    }
}

/// Takes scalars, which stay in registers where arrays would be built on the caller's stack.
#[cold]
#[inline(never)]
fn declined(op: Op, a_id: u64, b_id: u64, a: f64, b: f64, result: f64) -> u64 {
    recorder::record(op, [a_id, b_id], [a, b, result])
}

impl From<f64> for Var {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Var::constant(value)
    }
}

macro_rules! comparisons {
    ($($left:ty, $right:ty;)*) => {$(
        impl PartialEq<$right> for $left {
            #[inline]
            fn eq(&self, other: &$right) -> bool {
                Var::from(*self).holds::<{ Op::Eq as u8 }>(Var::from(*other))
            }
        }

        impl PartialOrd<$right> for $left {
            #[inline]
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                if self < other {
                    Some(Ordering::Less)
                } else if self > other {
                    Some(Ordering::Greater)
                } else {
                    (self == other).then_some(Ordering::Equal)
                }
            }

            #[inline]
            fn lt(&self, other: &$right) -> bool {
                Var::from(*self).holds::<{ Op::Lt as u8 }>(Var::from(*other))
            }

            #[inline]
            fn le(&self, other: &$right) -> bool {
                Var::from(*self).holds::<{ Op::Le as u8 }>(Var::from(*other))
            }

            #[inline]
            fn gt(&self, other: &$right) -> bool {
                other.lt(self)
            }

            #[inline]
            fn ge(&self, other: &$right) -> bool {
                other.le(self)
            }
        }
    )*};
}
comparisons!(Var, Var; Var, f64; f64, Var;);

macro_rules! formats {
    ($($format:ident)*) => {$(
        impl fmt::$format for Var {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.value, f)
            }
        }
    )*};
}
formats!(Debug Display LowerExp UpperExp);

impl std::str::FromStr for Var {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Var::constant)
    }
}
