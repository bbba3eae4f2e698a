//! Takes a state apart.

use std::any::Any;
use std::slice;

use super::form::{Fixed, Form};
use super::{Fields, word};
use crate::{Error, Real};

/// A part of a state's form that a step has changed.
#[derive(Debug)]
pub struct Change {
    what: &'static str,
    /// The innermost field comes first.
    path: Vec<&'static str>,
}

impl Change {
    /// Names the field in which it lies.
    #[must_use]
    pub fn within(mut self, field: &'static str) -> Self {
        self.path.push(field);
        self
    }
}

impl From<Change> for Error {
    fn from(Change { what, mut path }: Change) -> Error {
        path.reverse();
        Error::Driver(format!(
            "a step of a time loop changed the {what} of the state's field `{}`; only its numbers and plain \
             scalars may change",
            path.join(".")
        ))
    }
}

/// Is shown a state's fields, to learn its form or to pack it.
pub struct Walker<'a, T> {
    job: Job<'a, T>,
    in_work: bool,
}

enum Job<'a, T> {
    Learn(&'a mut Form),
    Pack { expected: slice::Iter<'a, Box<dyn Fixed>>, numbers: &'a mut Vec<T>, words: &'a mut Vec<T> },
}

impl<T: Real> Walker<'_, T> {
    pub(super) fn numbers(&mut self, found: &[T]) {
        match &mut self.job {
            _ if self.in_work => {}
            Job::Learn(form) => form.numbers += found.len(),
            Job::Pack { numbers, .. } => numbers.extend_from_slice(found),
        }
    }

    /// A container's length or shape.
    pub(super) fn length<L: Clone + PartialEq + 'static>(&mut self, length: &L) -> Result<(), Change> {
        self.fixed(length, "length")
    }

    /// A field whose numbers are scratch space.
    ///
    /// # Errors
    /// If its form has changed.
    pub fn work(&mut self, field: &impl Fields<T>) -> Result<(), Change> {
        let before = std::mem::replace(&mut self.in_work, true);
        field.walk(self)?;
        self.in_work = before;
        Ok(())
    }

    /// A field without `T`.
    ///
    /// # Errors
    /// If it is no scalar, and has changed.
    pub fn plain<P: Clone + PartialEq + 'static>(&mut self, field: &P) -> Result<(), Change> {
        let Some(found) = word::split(field) else { return self.fixed(field, "value") };
        match &mut self.job {
            Job::Learn(form) => form.words += found.count(),
            Job::Pack { words, .. } => words.extend(found.map(T::constant)),
        }
        Ok(())
    }

    fn fixed<P: Clone + PartialEq + 'static>(&mut self, found: &P, what: &'static str) -> Result<(), Change> {
        match &mut self.job {
            Job::Learn(form) => form.fixed.push(Box::new(found.clone())),
            Job::Pack { expected, .. } => {
                let expected = expected.next().and_then(|fixed| (&**fixed as &dyn Any).downcast_ref::<P>());
                let holds_nan = |value: &P| !value.equals(value);
                if !expected.is_some_and(|known| known == found || holds_nan(known) && holds_nan(found)) {
                    return Err(Change { what, path: Vec::new() });
                }
            }
        }
        Ok(())
    }
}

impl Form {
    pub fn of<T: Real>(state: &(impl ?Sized + Fields<T>)) -> Form {
        let mut form = Form::default();
        state.walk(&mut Walker { job: Job::Learn(&mut form), in_work: false }).expect("nothing is expected");
        form
    }

    /// Sets `packed` to the numbers and words of `state`, which must have this form.
    pub fn pack<T: Real>(&self, state: &(impl ?Sized + Fields<T>), packed: &mut Vec<T>) -> crate::Result<()> {
        packed.clear();
        packed.reserve_exact(self.packed_len());
        let mut words = Vec::new();
        let job = Job::Pack { expected: self.fixed.iter(), numbers: packed, words: &mut words };
        state.walk(&mut Walker { job, in_work: false })?;
        packed.append(&mut words);
        Ok(())
    }
}
