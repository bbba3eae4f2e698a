//! The values that two arms can be merged on, seen as a row of words.

use castaway::cast;

use crate::trial::Obstacle;
use crate::{Real, Var};

/// Two arms may differ in a number or a flag, but must agree on anything else.
#[derive(Clone, Copy)]
pub enum Word {
    Number(Var),
    /// A flag, which is large, by where it is shelved.
    Flag(usize),
    Plain(u64),
}

/// Gets each word's address, and may change the word.
pub type Visitor<'a> = dyn FnMut(usize, &mut Word) + 'a;

/// Shows a value to a visitor.
pub type Show<V> = fn(&mut V, &mut Visitor<'_>);

/// What an arm can yield, or assign to.
pub trait Merge {
    /// Whether it is nothing but its words, so that an assignment to it can be taken back.
    const IS_FLAT: bool = true;

    /// Whether it has no number to give, so that a call which returns it is there for its effect.
    const IS_EMPTY: bool = false;

    /// Visits its words.
    fn show(&mut self, visitor: &mut Visitor<'_>);
}

fn show_plain<V>(place: &mut V, bits: u64, visitor: &mut Visitor<'_>, restore: fn(u64) -> V) {
    let mut word = Word::Plain(bits);
    visitor(std::ptr::from_mut(place).addr(), &mut word);
    if let Word::Plain(bits) = word {
        *place = restore(bits);
    }
}

/// Shows a `Var` or an `f64`, and refuses anything else.
pub(super) fn show_real<V>(place: &mut V, visitor: &mut Visitor<'_>) {
    match cast!(place, &mut Var) {
        Ok(var) => {
            let mut word = Word::Number(*var);
            visitor(std::ptr::from_mut(var).addr(), &mut word);
            if let Word::Number(changed) = word {
                *var = changed;
            }
        }
        Err(place) => match cast!(place, &mut f64) {
            Ok(number) => show_plain(number, number.to_bits(), visitor, f64::from_bits),
            Err(_) => Obstacle { why: NOT_NUMBERS, at: None }.raise(),
        },
    }
}

pub(super) const NOT_NUMBERS: &str =
    "yields or assigns something other than numbers, or tuples, arrays and `State` structs of them";

impl<T: Real> Merge for T {
    fn show(&mut self, visitor: &mut Visitor<'_>) {
        show_real(self, visitor);
    }
}

macro_rules! plain {
    ($($type:ty)*) => {
        $(plain!($type: |number| number as u64, |bits| bits as $type);)*
    };
    ($type:ty: |$own:ident| $bits:expr, $restore:expr) => {
        impl Merge for $type {
            #[allow(clippy::unnecessary_cast)]
            fn show(&mut self, visitor: &mut Visitor<'_>) {
                let $own = *self;
                show_plain(self, $bits, visitor, $restore);
            }
        }
    };
}
plain!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
plain!(bool: |flag| flag.into(), |bits| bits != 0);
plain!(f32: |number| number.to_bits().into(), |bits| f32::from_bits(bits as u32));

macro_rules! tuples {
    () => {
        impl Merge for () {
            const IS_EMPTY: bool = true;

            fn show(&mut self, _: &mut Visitor<'_>) {}
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Merge, $($rest: Merge),*> Merge for ($first, $($rest,)*) {
            const IS_FLAT: bool = $first::IS_FLAT $(&& $rest::IS_FLAT)*;

            #[allow(non_snake_case)]
            fn show(&mut self, visitor: &mut Visitor<'_>) {
                let ($first, $($rest,)*) = self;
                $first.show(visitor);
                $($rest.show(visitor);)*
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L);

impl<V: Merge, const N: usize> Merge for [V; N] {
    const IS_FLAT: bool = V::IS_FLAT;

    fn show(&mut self, visitor: &mut Visitor<'_>) {
        self.iter_mut().for_each(|item| item.show(visitor));
    }
}

impl<V: Merge> Merge for Option<V> {
    const IS_FLAT: bool = false;

    fn show(&mut self, visitor: &mut Visitor<'_>) {
        self.is_some().show(visitor);
        self.iter_mut().for_each(|item| item.show(visitor));
    }
}

impl<V: Merge, E> Merge for Result<V, E> {
    const IS_FLAT: bool = false;
    const IS_EMPTY: bool = V::IS_EMPTY;

    fn show(&mut self, visitor: &mut Visitor<'_>) {
        match self {
            Ok(item) => item.show(visitor),
            Err(_) => Obstacle { why: "yields an error", at: None }.raise(),
        }
    }
}

pub(super) type Words = smallvec::SmallVec<Word, 4>;

/// What an arm yields.
pub struct Value<V> {
    pub(super) value: V,
    show: Show<V>,
}

impl<V> Value<V> {
    /// Ends the trial if the value cannot be shown.
    pub(super) fn new(mut value: V, show: Show<V>) -> Self {
        show(&mut value, &mut |_, _| {});
        Value { value, show }
    }

    pub(super) fn read(&mut self, words: &mut Words) {
        (self.show)(&mut self.value, &mut |_, word| words.push(*word));
    }

    pub(super) fn write(&mut self, words: &[Word]) {
        let mut words = words.iter();
        (self.show)(&mut self.value, &mut |_, word| *word = *words.next().expect("its words were counted"));
    }
}
