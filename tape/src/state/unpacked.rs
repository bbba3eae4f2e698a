//! Between a state and its packed numbers. A slice is its own packed form, and is never copied to get it.

use std::borrow::{Borrow, BorrowMut, Cow};

use castaway::cast;

use super::load::{build, load};
use super::{Form, Of, On};
use crate::{Real, Result};

pub(crate) fn pack<'a, S: ?Sized + On<T>, T: Real>(form: &Form, state: &'a Of<S, T>) -> Result<Cow<'a, [T]>> {
    let mut packed = Vec::new();
    match S::as_numbers(state) {
        Some(slice) => Ok(Cow::Borrowed(slice)),
        None => form.pack(state, &mut packed).map(|()| Cow::Owned(packed)),
    }
}

/// Guards the words. Work arrays get NaN.
pub(crate) fn unpack<S: ?Sized + On<T>, T: Real>(form: &Form, packed: Vec<T>) -> S::Owned {
    cast!(packed, S::Owned).unwrap_or_else(|packed| {
        let (numbers, words) = packed.split_at(form.numbers);
        build(form, numbers, &words.iter().map(|word| word.value()).collect::<Vec<_>>(), f64::NAN)
    })
}

/// A struct made from `numbers`, or nothing if a slice of them will do. Each method takes those again.
pub(crate) struct Unpacked<S: ?Sized + On<T>, T: Real>(Option<S::Owned>);

impl<S: ?Sized + On<T>, T: Real> Unpacked<S, T> {
    /// Work arrays are filled with `work`.
    pub fn new(form: &Form, numbers: &[T], words: &[f64], work: f64) -> Self {
        Unpacked(S::lend(numbers).is_none().then(|| build(form, numbers, words, work)))
    }

    pub fn get<'a>(&'a self, numbers: &'a [T]) -> &'a S::Is {
        S::lend(numbers).unwrap_or_else(|| self.0.as_ref().expect("it is a struct").borrow())
    }

    pub fn get_mut<'a>(&'a mut self, numbers: &'a mut [T]) -> &'a mut S::Is {
        S::lend_mut(numbers).unwrap_or_else(|| self.0.as_mut().expect("it is a struct").borrow_mut())
    }

    /// Makes `packed`, which starts with the numbers, this state as it is now.
    pub fn flush(&self, form: &Form, packed: &mut Vec<T>) -> Result<()> {
        packed.truncate(form.numbers);
        self.0.as_ref().map_or(Ok(()), |state| form.pack(state, packed))
    }
}

impl<S: ?Sized + On<f64>> Unpacked<S, f64> {
    /// Becomes the state that is packed in `saved`. Work arrays stay as they are.
    pub fn restore(&mut self, numbers: &mut [f64], saved: &[f64]) {
        let (saved, words) = saved.split_at(numbers.len());
        load(self.get_mut(numbers), saved, words);
    }
}
