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

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_constant(self, op: Op, b: f64) -> Var {
        let value = op.value(self.value, b);
        Var { value, id: single::<0>(op, self.id, [self.value, b, value]) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn after_constant(self, op: Op, a: f64) -> Var {
        let value = op.value(a, self.value);
        Var { value, id: single::<1>(op, self.id, [a, self.value, value]) }
    }

    /// `OP` is the operation's discriminant.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn binary<const OP: u8>(self, other: Var) -> Var {
        let op = const { Op::ALL[OP as usize] };
        let value = op.value(self.value, other.value);
        let id = cursor::binary(
            op,
            [self.id, other.id],
            [self.value, other.value, value],
            #[inline(always)]
            || mixed::<OP>(self.id, other.id, self.value, other.value, value),
        );
        Var { value, id }
    }
}

#[inline(always)]
fn single<const SIDE: usize>(op: Op, id: u64, values: [f64; 3]) -> u64 {
    let [a, b, result] = values;
    let [a_id, b_id] = if SIDE == 0 { [id, 0] } else { [0, id] };
    cursor::single::<SIDE>(
        op,
        id,
        values,
        #[inline(always)]
        || declined(op, a_id, b_id, a, b, result),
    )
}

/// Defines functions that leave most registers alone. In the usual x86-64 convention a call clobbers every
/// floating-point register, so even one that is never made has the user's loop keep its values in memory.
macro_rules! out_of_line {
    ($($(#[$doc:meta])* fn $name:ident $(<const $op:ident: u8>)? ($($parameters:tt)*) -> u64 $body:block)*) => {$(
        $(#[$doc])*
        #[cold]
        #[inline(never)]
        #[cfg(target_arch = "x86_64")]
        extern "win64-unwind" fn $name $(<const $op: u8>)? ($($parameters)*) -> u64 $body

        #[cold]
        #[inline(never)]
        #[cfg(not(target_arch = "x86_64"))]
        fn $name $(<const $op: u8>)? ($($parameters)*) -> u64 $body
    )*};
}

out_of_line! {
    /// Keeps the forms with a constant `Var` out of users' loops, yet quick.
    fn mixed<const OP: u8>(a_id: u64, b_id: u64, a: f64, b: f64, result: f64) -> u64 {
        let op = const { Op::ALL[OP as usize] };
        match (a_id, b_id) {
            (id, 0) => single::<0>(op, id, [a, b, result]),
            (0, id) => single::<1>(op, id, [a, b, result]),
            _ => declined(op, a_id, b_id, a, b, result),
        }
    }

    /// Takes scalars, which stay in registers where arrays would be built on the caller's stack.
    fn declined(op: Op, a_id: u64, b_id: u64, a: f64, b: f64, result: f64) -> u64 {
        recorder::record(op, [a_id, b_id], [a, b, result])
    }
}

impl From<f64> for Var {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Var::constant(value)
    }
}

/// Compares, and guards the outcome.
trait Holds<Right> {
    fn holds<const OP: u8>(self, other: Right) -> bool;
}

macro_rules! comparisons {
    ($(|$a:ident: $left:ty, $b:ident: $right:ty| $truth:expr;)*) => {$(
        impl Holds<$right> for $left {
            #[inline(always)]
            fn holds<const OP: u8>(self, $b: $right) -> bool {
                let $a = self;
                $truth.value() != 0.0
            }
        }

        impl PartialEq<$right> for $left {
            #[inline]
            fn eq(&self, other: &$right) -> bool {
                self.holds::<{ Op::Eq as u8 }>(*other)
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
                self.holds::<{ Op::Lt as u8 }>(*other)
            }

            #[inline]
            fn le(&self, other: &$right) -> bool {
                self.holds::<{ Op::Le as u8 }>(*other)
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
comparisons! {
    |a: Var, b: Var| a.binary::<OP>(b);
    |a: Var, b: f64| a.with_constant(const { Op::ALL[OP as usize] }, b);
    |a: f64, b: Var| b.after_constant(const { Op::ALL[OP as usize] }, a);
}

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
