//! The user's own structs as a time loop's state and parameters. All but [`State`] serves its derive.
//!
//! A value is taken apart into three: its *numbers*, which are the `T`s; its *words*, which are the plain
//! scalars; and its *form*, which is its lengths and other plain fields. *Packed*, it is numbers then words.

mod containers;
mod ecosystem;
mod form;
mod load;
mod unpacked;
mod walk;
mod word;

use std::borrow::BorrowMut;

pub(crate) use form::Form;
pub use load::{Builder, Loader};
pub(crate) use unpacked::{Unpacked, pack, unpack};
pub use walk::{Change, Walker};

use crate::{Real, Var};

/// What a [`TimeLoop`](crate::driver::TimeLoop) takes as state or parameters, named by its instance on
/// `f64`: a slice, or a struct that derives this.
///
/// The struct's first type parameter is the number.
///
/// | field | is |
/// |---|---|
/// | `T`, and `Vec`s, boxed slices, arrays, tuples, `Option`s and derived structs of it | differentiated and checkpointed |
/// | the same, marked `#[state(work)]` | scratch space, which a step writes before it reads |
/// | an integer, `bool`, `f32` or `f64` | checkpointed exactly |
/// | any other `Clone + PartialEq` type | the same throughout a run, as all lengths are |
///
/// ```
/// #[derive(tape::State)]
/// struct Flow<T> {
///     cells: Vec<[T; 4]>,
///     time: T,
///     #[state(work)]
///     fluxes: Vec<[T; 4]>,
///     sweeps_x_first: bool,
///     neighbours: Vec<usize>,
/// }
/// ```
///
/// Only numbers can be scratch space:
///
/// ```compile_fail
/// #[derive(tape::State)]
/// struct Flow<T> {
///     cells: Vec<T>,
///     #[state(work)]
///     order: Vec<usize>,
/// }
/// ```
#[diagnostic::on_unimplemented(note = "a time loop takes slices, and structs with `#[derive(State)]`")]
pub trait State: Fields<f64> + On<f64, Is = Self> + On<Var> {}

impl<S: ?Sized + Fields<f64> + On<f64, Is = S> + On<Var>> State for S {}

/// Leads from a [`State`] on `f64` to the same on `T`. A generic associated type could not, since a struct
/// may ask more of `T` than [`Real`].
#[diagnostic::on_unimplemented(note = "a time loop takes slices, and structs with `#[derive(State)]`")]
pub trait On<T: Real>: 'static {
    /// What a step borrows.
    type Is: ?Sized + Fields<T> + 'static;
    /// What a run ends with.
    type Owned: BorrowMut<Self::Is> + Fields<T> + 'static;

    /// The state's numbers, if it is nothing but a slice of them.
    fn as_numbers(_state: &Self::Is) -> Option<&[T]> {
        None
    }

    /// The reverse of [`as_numbers`](Self::as_numbers).
    fn lend(_numbers: &[T]) -> Option<&Self::Is> {
        None
    }

    /// The same, to be changed.
    fn lend_mut(_numbers: &mut [T]) -> Option<&mut Self::Is> {
        None
    }
}

/// The state `S` on the number `T`.
pub type Of<S, T> = <S as On<T>>::Is;

impl<T: Real> On<T> for [f64] {
    type Is = [T];
    type Owned = Vec<T>;

    fn as_numbers(state: &[T]) -> Option<&[T]> {
        Some(state)
    }

    fn lend(numbers: &[T]) -> Option<&[T]> {
        Some(numbers)
    }

    fn lend_mut(numbers: &mut [T]) -> Option<&mut [T]> {
        Some(numbers)
    }
}

/// A part of a state that holds `T`s. Its methods all meet the fields in one order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a `State`",
    note = "a field that mentions `{T}` is made of `{T}`, `Vec`, `Box<[_]>`, arrays, tuples, `Option` and \
            structs with `#[derive(State)]`"
)]
pub trait Fields<T: Real> {
    /// Shows `walker` every field.
    ///
    /// # Errors
    /// If the form is not the one that `walker` expects.
    fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change>;

    /// Sets the numbers and words.
    fn load(&mut self, loader: &mut Loader<'_, T>);

    /// A value of the builder's form, yet to be loaded.
    fn blank(builder: &mut Builder<'_, T>) -> Self
    where
        Self: Sized;

    /// Walks each item. Numbers override this, to be copied in one piece.
    ///
    /// # Errors
    /// As for [`walk`](Self::walk).
    fn walk_all(items: &[Self], walker: &mut Walker<'_, T>) -> Result<(), Change>
    where
        Self: Sized,
    {
        items.iter().try_for_each(|item| item.walk(walker))
    }

    /// Loads each item.
    fn load_all(items: &mut [Self], loader: &mut Loader<'_, T>)
    where
        Self: Sized,
    {
        items.iter_mut().for_each(|item| item.load(loader));
    }
}
