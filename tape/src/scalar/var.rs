//! The scalar, and how its operations reach the tape.

use std::fmt;

use crate::op::Op;
use crate::record::code::Source::{self, Absent, Constant, Offset};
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
    pub(crate) fn unary(self, op: Op) -> Var {
        self.with_constant(op, 0.0)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn with_constant(self, op: Op, b: f64) -> Var {
        let value = op.value(self.value, b);
        Var { value, id: single::<0>(op, self.id, [self.value, b, value]) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn after_constant(self, op: Op, a: f64) -> Var {
        let value = op.value(a, self.value);
        Var { value, id: single::<1>(op, self.id, [a, self.value, value]) }
    }

    /// `OP` is the operation's discriminant.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn binary<const OP: u8>(self, other: Var) -> Var {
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

    /// An operation that has only this form. The operands that it takes as offsets have ids.
    #[inline(always)]
    pub(crate) fn in_form(op: Op, sources: [Source; 3], operands: [Var; 3]) -> Var {
        let ([a, b, c], ids) = (operands.map(Var::unguarded), operands.map(Var::id));
        let values = [a, b, c, op.value_of([a, b, c])];
        Var {
            value: values[3],
            id: cursor::by_offsets(op, sources, ids, values, || recorder::record(op, ids, values)),
        }
    }

    /// A maximum or minimum, whose operands are never [`Previous`](Source::Previous).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn extremum(self, op: Op, other: Var) -> Var {
        let (a, b, value) = (self.value, other.value, op.value(self.value, other.value));
        let (ids, values) = ([self.id, other.id, 0], [a, b, 0.0, value]);
        let declined = || declined(op, self.id, other.id, a, b, value);
        let id = match ids {
            [0, 0, _] => 0,
            [_, 0, _] => cursor::by_offsets(op, [Offset, Constant, Absent], ids, values, declined),
            [0, _, _] => cursor::by_offsets(op, [Constant, Offset, Absent], ids, values, declined),
            _ => cursor::by_offsets(op, [Offset, Offset, Absent], ids, values, declined),
        };
        Var { value, id }
    }

    /// Itself, with no id unless it is a value of the current recording.
    #[inline]
    pub(crate) fn current(self) -> Var {
        if self.id == 0 || cursor::is_at_hand(self.id) || recorder::admits(self.id) {
            self
        } else {
            Var::constant(self.value)
        }
    }

    #[inline(always)]
    pub(crate) fn is_constant(self) -> bool {
        self.id == 0
    }

    /// Whether the two are one value of the tape, or one constant.
    #[inline(always)]
    pub(crate) fn is(self, other: Var) -> bool {
        (self.id, self.value.to_bits()) == (other.id, other.value.to_bits())
    }

    /// A comparison or a link of a running total, chosen at run time.
    #[inline(always)]
    pub(crate) fn apply(self, op: Op, other: Var) -> Var {
        match op {
            Op::Lt => self.in_any_form::<{ Op::Lt as u8 }>(other),
            Op::Le => self.in_any_form::<{ Op::Le as u8 }>(other),
            Op::Eq => self.in_any_form::<{ Op::Eq as u8 }>(other),
            _ => {
                let ([a, b], ids) = ([self.value, other.value], [self.id, other.id, 0]);
                let value = op.value(a, b);
                Var { value, id: recorder::record(op, ids, [a, b, 0.0, value]) }
            }
        }
    }

    #[inline(always)]
    fn in_any_form<const OP: u8>(self, other: Var) -> Var {
        if other.id == 0 {
            self.with_constant(const { Op::ALL[OP as usize] }, other.value)
        } else {
            self.binary::<OP>(other)
        }
    }

    /// A listed operation on itself and a constant.
    #[inline]
    pub(crate) fn against(self, op: Op, b: f64) -> Var {
        match self.current() {
            Var { id: 0, value } => Var::constant(op.value(value, b)),
            own => Var::in_form(op, [Offset, Constant, Absent], [own, Var::constant(b), Var::default()]),
        }
    }

    /// `a` if it is positive, else `b`.
    pub(crate) fn choose(self, a: Var, b: Var) -> Var {
        let [a, b, c] = [a, b, self].map(Var::current);
        match [a, b, c].map(Var::is_constant) {
            [_, _, true] if c.value > 0.0 => a,
            [_, _, true] => b,
            [false, false, _] => Var::in_form(Op::Select, [Offset, Offset, Offset], [a, b, c]),
            [false, true, _] => Var::in_form(Op::Select, [Offset, Constant, Offset], [a, b, c]),
            [true, false, _] => Var::in_form(Op::Select, [Constant, Offset, Offset], [a, b, c]),
            // An operation has room for one constant.
            [true, true, _] => c.choose(c.with_constant(Op::When, a.value), b),
        }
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
        recorder::record(op, [a_id, b_id, 0], [a, b, 0.0, result])
    }
}

impl From<f64> for Var {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Var::constant(value)
    }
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
