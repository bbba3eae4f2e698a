//! The ways in which reductions combine elements.

use num_traits::{ConstOne, ConstZero};
use rustc_hash::FxHashMap;
use tape::Var;
use tape::external::greatest;
use tape::record::Op;

use super::Element;
use crate::transport::Builtin;

/// An element that [`Sum`], [`Product`], [`Min`] and [`Max`] apply to: a primitive number, a [`Var`],
/// or an array of them, which is reduced entry by entry.
pub trait Numeric: Element {
    /// Gives the same bits in either order, and for `f64` as for `Var`.
    #[doc(hidden)]
    fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self;

    /// Like `reduce_pair`, for values that come with the number of contributions that tie for them.
    #[doc(hidden)]
    fn reduce_counted(reduction: Builtin, left: [Self; 2], right: [Self; 2]) -> [Self; 2] {
        [Self::reduce_pair(reduction, left[0], right[0]), Self::once()]
    }

    /// The count of a single contribution.
    #[doc(hidden)]
    fn once() -> Self;

    /// Something to fill a buffer with before receiving into it.
    #[doc(hidden)]
    fn blank() -> Self;
}

macro_rules! numeric {
    ($add:path, $multiply:path, $min:expr, $max:expr; $($type:ty),*) => {$(
        impl Numeric for $type {
            #[inline(always)]
            fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self {
                match reduction {
                    Builtin::Sum => $add(left, right),
                    Builtin::Product => $multiply(left, right),
                    Builtin::Min => $min(left, right),
                    Builtin::Max => $max(left, right),
                }
            }

            fn once() -> Self {
                Self::ONE
            }

            fn blank() -> Self {
                Self::ZERO
            }
        }
    )*};
}

numeric!(Self::wrapping_add, Self::wrapping_mul, Ord::min, Ord::max; u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
numeric!(
    std::ops::Add::add, std::ops::Mul::mul,
    |a: Self, b: Self| -greater(-a, -b) as Self,
    |a: Self, b: Self| greater(a, b) as Self;
    f32, f64
);

#[inline(always)]
fn greater<T: Into<f64>>(a: T, b: T) -> f64 {
    Op::Greatest.value(a.into(), b.into())
}

impl Numeric for Var {
    fn reduce_pair(reduction: Builtin, left: Var, right: Var) -> Var {
        Self::reduce_counted(reduction, [left, Var::ONE], [right, Var::ONE])[0]
    }

    fn reduce_counted(reduction: Builtin, left: [Var; 2], right: [Var; 2]) -> [Var; 2] {
        let negated = |[value, count]: [Var; 2]| [-value, count];
        match reduction {
            Builtin::Sum => [left[0] + right[0], Var::ONE],
            Builtin::Product => [left[0] * right[0], Var::ONE],
            Builtin::Min => negated(greatest(negated(left), negated(right))),
            Builtin::Max => greatest(left, right),
        }
    }

    fn once() -> Var {
        Var::ONE
    }

    fn blank() -> Var {
        Var::ZERO
    }
}

impl<T: Numeric, const N: usize> Numeric for [T; N] {
    fn reduce_pair(reduction: Builtin, left: Self, right: Self) -> Self {
        std::array::from_fn(|i| T::reduce_pair(reduction, left[i], right[i]))
    }

    fn reduce_counted(reduction: Builtin, left: [Self; 2], right: [Self; 2]) -> [Self; 2] {
        let pairs: [_; N] = std::array::from_fn(|i| {
            T::reduce_counted(reduction, left.map(|it| it[i]), right.map(|it| it[i]))
        });
        [0, 1].map(|part| pairs.map(|pair| pair[part]))
    }

    fn once() -> Self {
        [T::once(); N]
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

    /// Makes a partial result of one rank's elements, by appending what else `combine_partial` needs.
    #[doc(hidden)]
    fn partial(&self, elements: Vec<T>) -> Vec<T> {
        elements
    }

    #[doc(hidden)]
    fn combine_partial(&self, left: &[T], right: &[T]) -> Vec<T>
    where
        T: Copy,
    {
        combine_each(self, left, right)
    }
}

fn combine_each<T: Copy>(reduction: &(impl Reduction<T> + ?Sized), left: &[T], right: &[T]) -> Vec<T> {
    left.iter().zip(right).map(|(&left, &right)| reduction.combine(left, right)).collect()
}

/// Whether the partial results hold, after the values, how many ranks tie for each.
fn counts_ties<T: Element>(reduction: Builtin) -> bool {
    T::VARS > 0 && matches!(reduction, Builtin::Min | Builtin::Max)
}

fn combine_counted<T: Numeric>(reduction: Builtin, left: &[T], right: &[T]) -> Vec<T> {
    let (len, mut joined) = (left.len() / 2, left.to_vec());
    for i in 0..len {
        let [left, right] = [left, right].map(|partial| [partial[i], partial[len + i]]);
        [joined[i], joined[len + i]] = T::reduce_counted(reduction, left, right);
    }
    joined
}

/// For the places that a series of writes has last reduced by `Min` or `Max`, how many contributions tie.
pub(crate) struct Ties<T>(FxHashMap<usize, (Builtin, T)>);

impl<T: Numeric> Ties<T> {
    pub fn new() -> Self {
        Ties(FxHashMap::default())
    }

    /// What the place `at` holds once `new` is reduced into `old`, or without a reduction has replaced it.
    pub fn write(&mut self, at: usize, reduction: Option<Builtin>, old: T, new: T) -> T {
        let earlier = if self.0.is_empty() { None } else { self.0.remove(&at) };
        let Some(reduction) = reduction else { return new };
        let count = earlier.filter(|earlier| earlier.0 == reduction).map_or(T::once(), |earlier| earlier.1);
        let [value, count] = T::reduce_counted(reduction, [old, count], [new, T::once()]);
        if counts_ties::<T>(reduction) {
            self.0.insert(at, (reduction, count));
        }
        value
    }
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

            fn partial(&self, mut elements: Vec<T>) -> Vec<T> {
                if counts_ties::<T>(Builtin::$name) {
                    elements.resize(2 * elements.len(), T::once());
                }
                elements
            }

            fn combine_partial(&self, left: &[T], right: &[T]) -> Vec<T> {
                match counts_ties::<T>(Builtin::$name) {
                    true => combine_counted(Builtin::$name, left, right),
                    false => combine_each(self, left, right),
                }
            }
        }
    )*};
}

builtin!(
    /// The sum.
    Sum,
    /// The product. Its derivative is right when factors are zero.
    Product,
    /// The least value. A NaN loses, and ranks that tie share the derivative evenly.
    Min,
    /// The greatest value. A NaN loses, and ranks that tie share the derivative evenly.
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
