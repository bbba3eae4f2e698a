//! Puts a state together: first a blank of its form, and then its numbers and words.

use std::any::Any;
use std::{iter, slice};

use super::form::{Fixed, Form};
use super::{Fields, word};
use crate::Real;

/// Hands out a form, field by field.
pub struct Builder<'a, T> {
    fixed: slice::Iter<'a, Box<dyn Fixed>>,
    /// What every number starts as, and so what work arrays hold.
    pub(super) filler: T,
}

impl<T> Builder<'_, T> {
    /// The next field without `T`.
    pub fn plain<P: Clone + 'static>(&mut self) -> P {
        word::from_bits(0).unwrap_or_else(|| self.fixed())
    }

    pub(super) fn fixed<P: Clone + 'static>(&mut self) -> P {
        let next = self.fixed.next().and_then(|fixed| (&**fixed as &dyn Any).downcast_ref::<P>());
        next.expect("the form is of this type").clone()
    }
}

/// Hands out numbers and words, field by field.
pub struct Loader<'a, T> {
    numbers: &'a [T],
    words: iter::Copied<slice::Iter<'a, f64>>,
    in_work: bool,
}

impl<T: Real> Loader<'_, T> {
    pub(super) fn numbers(&mut self, places: &mut [T]) {
        if !self.in_work {
            places.copy_from_slice(self.numbers.split_off(..places.len()).expect("the numbers fit the form"));
        }
    }

    /// A field whose numbers are scratch space.
    pub fn work(&mut self, field: &mut impl Fields<T>) {
        let before = std::mem::replace(&mut self.in_work, true);
        field.load(self);
        self.in_work = before;
    }

    /// A field without `T`.
    pub fn plain<P: 'static>(&mut self, field: &mut P) {
        word::join(field, &mut self.words);
    }
}

pub(super) fn load<T: Real>(state: &mut (impl ?Sized + Fields<T>), numbers: &[T], words: &[f64]) {
    state.load(&mut Loader { numbers, words: words.iter().copied(), in_work: false });
}

pub(super) fn build<S: Fields<T>, T: Real>(form: &Form, numbers: &[T], words: &[f64], work: f64) -> S {
    let mut state = S::blank(&mut Builder { fixed: form.fixed.iter(), filler: T::constant(work) });
    load(&mut state, numbers, words);
    state
}
