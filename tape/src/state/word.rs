//! Plain scalars as words: 32 of their bits in each `f64`, so that every value is kept exactly.

use castaway::cast;

use super::{Builder, Change, Fields, Loader, Walker};
use crate::Real;

/// Scalars are known by type and not by name, so that an alias of one counts too.
macro_rules! scalars {
    (integers: $($integer:ty)*; others: $($other:ty, $to:expr, $from:expr;)*) => {
        fn to_bits<P: 'static>(value: &P) -> Option<u128> {
            None$(.or(cast!(value, &$integer).ok().map(|&value| value as u128)))*
                $(.or(cast!(value, &$other).ok().map(|&value| u128::from($to(value)))))*
        }

        /// `None` unless `P` is a scalar.
        pub(super) fn from_bits<P: 'static>(bits: u128) -> Option<P> {
            None$(.or(cast!(bits as $integer, P).ok()))*$(.or(cast!($from(bits as _), P).ok()))*
        }

        // Tuples reach their scalars through this. An `f64` there could not be told from a `T`.
        scalars!(fields: $($integer)* bool f32);
    };
    (fields: $($scalar:ty)*) => {$(
        impl<T: Real> Fields<T> for $scalar {
            fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
                walker.plain(self)
            }

            fn load(&mut self, loader: &mut Loader<'_, T>) {
                loader.plain(self);
            }

            fn blank(builder: &mut Builder<'_, T>) -> Self {
                builder.plain()
            }
        }
    )*};
}
scalars! {
    integers: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize;
    others: bool, u8::from, |bits: u8| bits != 0; f32, f32::to_bits, f32::from_bits; f64, f64::to_bits, f64::from_bits;
}

/// Where each word of a `P` lies in its bits.
fn shifts<P>() -> impl Iterator<Item = usize> {
    (0..8 * size_of::<P>()).step_by(32)
}

/// The words of `value`, if it is a scalar.
pub(super) fn split<P: 'static>(value: &P) -> Option<impl Iterator<Item = f64>> {
    to_bits(value).map(|bits| shifts::<P>().map(move |shift| f64::from((bits >> shift) as u32)))
}

/// Sets `value` from the next words, if it is a scalar.
pub(super) fn join<P: 'static>(value: &mut P, words: &mut impl Iterator<Item = f64>) {
    if to_bits(value).is_some() {
        let bits = shifts::<P>().zip(words).map(|(shift, word)| u128::from(word as u32) << shift).sum();
        *value = from_bits(bits).expect("it is a scalar");
    }
}
