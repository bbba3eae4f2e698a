//! The ways in which reductions combine elements.

use tape::Var;

use super::Element;
use crate::transport::Builtin;

/// An element that [`Sum`], [`Product`], [`Min`] and [`Max`] apply to: a primitive number, a [`Var`],
/// or an array of them, which is reduced entry by entry.
pub trait Numeric: Element {
    #[doc(hidden)]
    fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self;

    /// Something to fill a buffer with before receiving into it.
    #[doc(hidden)]
    fn blank() -> Self;
}

macro_rules! numeric {
    ($add:ident, $multiply:ident: $($type:ty),*) => {$(
        impl Numeric for $type {
            #[inline]
            fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self {
                match reduction {
                    Builtin::Sum => left.$add(right),
                    Builtin::Product => left.$multiply(right),
                    Builtin::Min => left.min(right),
                    Builtin::Max => left.max(right),
                }
            }

            fn blank() -> Self {
                num_traits::zero()
            }
        }
    )*};
}

mod numbers {
    use std::ops::{Add, Mul};

    use num_traits::Float;

    use super::{Builtin, Numeric, Var};

    numeric!(wrapping_add, wrapping_mul: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    numeric!(add, mul: f32, f64, Var);
}

impl<T: Numeric, const N: usize> Numeric for [T; N] {
    fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self {
        std::array::from_fn(|i| T::reduce_pair(reduction, left[i], right[i]))
    }

    fn blank() -> Self {
        [T::blank(); N]
    }
}

/// An associative way to combine two elements. It need not be commutative: ranks are combined in order.
///
/// Any closure `Fn(T, T) -> T` is one, and is differentiated like other code.
pub trait Reduction<T> {
    #[doc(hidden)]
    const BUILTIN: Option<Builtin> = None;

    /// Combines the result of some ranks, `left`, with that of the ranks after them, `right`.
    fn combine(&self, left: T, right: T) -> T;
}

impl<T, F: Fn(T, T) -> T> Reduction<T> for F {
    fn combine(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

macro_rules! builtin {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: Numeric> Reduction<T> for $name {
            const BUILTIN: Option<Builtin> = Some(Builtin::$name);

            fn combine(&self, left: T, right: T) -> T {
                T::reduce_pair(Builtin::$name, left, right)
            }
        }
    )*};
}

builtin!(
    /// The sum.
    Sum,
    /// The product. Its derivative is right when factors are zero.
    Product,
    /// The least value. In a tie the lowest rank gets the derivative.
    Min,
    /// The greatest value. In a tie the lowest rank gets the derivative.
    Max
);

/// Of pairs `(value, index)`, the one with the least value; in a tie, the least index.
#[derive(Clone, Copy, Debug)]
pub struct MinLoc;

/// Of pairs `(value, index)`, the one with the greatest value; in a tie, the least index.
#[derive(Clone, Copy, Debug)]
pub struct MaxLoc;

impl<T: PartialOrd, I: Ord> Reduction<(T, I)> for MinLoc {
    fn combine(&self, left: (T, I), right: (T, I)) -> (T, I) {
        let right_wins = if right.1 < left.1 { right.0 <= left.0 } else { right.0 < left.0 };
        if right_wins { right } else { left }
    }
}

impl<T: PartialOrd, I: Ord> Reduction<(T, I)> for MaxLoc {
    fn combine(&self, left: (T, I), right: (T, I)) -> (T, I) {
        let right_wins = if right.1 < left.1 { right.0 >= left.0 } else { right.0 > left.0 };
        if right_wins { right } else { left }
    }
}
