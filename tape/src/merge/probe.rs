//! What the attribute cannot see in the text, asked of the types.
//!
//! Code on trial must compile for any types that the original does, but may only read. A [`Probe`] has each
//! method for the types that allow it, and dereferences to a fallback that has the same method for all, which
//! ends the trial.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::RefUnwindSafe;

use super::words::{Merge, NOT_NUMBERS, Show, Value};
use crate::Real;
use crate::trial::Obstacle;

/// The first choice for a `V`.
pub struct Probe<'a, V: ?Sized>(Reborrow<'a, V>);
/// The second, for mutable references.
pub struct Reborrow<'a, V: ?Sized>(Fallback<'a, V>);
/// The last.
pub struct Fallback<'a, V: ?Sized>(&'a V);

impl<'a, V: ?Sized> Deref for Probe<'a, V> {
    type Target = Reborrow<'a, V>;
    fn deref(&self) -> &Reborrow<'a, V> {
        &self.0
    }
}

impl<'a, V: ?Sized> Deref for Reborrow<'a, V> {
    type Target = Fallback<'a, V>;
    fn deref(&self) -> &Fallback<'a, V> {
        &self.0
    }
}

impl<'a, V: ?Sized> Probe<'a, V> {
    /// One of what is at `place`.
    pub fn of(place: &'a V) -> Self {
        Probe(Reborrow(Fallback(place)))
    }
}

// `RefUnwindSafe` is the standard library's word for "has no `Cell` in it".
impl<V: ?Sized + RefUnwindSafe> Probe<'_, V> {
    /// Checks that nothing can change through a shared reference to it.
    pub fn probe_shared(&self) {}
}

impl<V: Copy + RefUnwindSafe> Probe<'_, V> {
    /// Uses it by value.
    pub fn probe_value(&self) -> V {
        *self.0.0.0
    }

    /// Uses it as the receiver of a numerical method.
    pub fn probe_receiver(&self) -> V {
        self.probe_value()
    }
}

impl<'a, V: Copy> Probe<'a, V> {
    /// Something whose target takes any method, and ends the trial unless the method only reads.
    pub fn probe_target(&self) -> Watch<'a, V> {
        Watch(self.0.0.0)
    }
}

impl<V: Merge> Probe<'_, V> {
    /// Lets it be yielded or assigned.
    pub fn probe_gate(&self) -> Open<V> {
        Open(V::show)
    }

    /// Lets it be assigned to.
    #[track_caller]
    pub fn probe_place(&self) -> Show<V> {
        if V::IS_FLAT { V::show } else { Obstacle::new(NOT_NUMBERS).raise() }
    }
}

impl<U: Copy + RefUnwindSafe> Reborrow<'_, &mut U> {
    pub fn probe_receiver(&self) -> U {
        **self.0.0
    }
}

impl<'a, 'b, U: ?Sized> Reborrow<'a, &'b mut U> {
    pub fn probe_target(&self) -> Watch<'a, &'b mut U> {
        Watch(self.0.0)
    }
}

impl<V: ?Sized> Fallback<'_, V> {
    #[track_caller]
    pub fn probe_shared(&self) {
        Obstacle::new("passes on something that may hold a `Cell`, as its type is not `RefUnwindSafe`")
            .raise()
    }
}

impl<V> Fallback<'_, V> {
    #[track_caller]
    pub fn probe_value(&self) -> V {
        Obstacle::new("uses by value something that is not `Copy`, or that may hold a `Cell`").raise()
    }

    #[track_caller]
    pub fn probe_receiver(&self) -> V {
        self.probe_value()
    }

    #[track_caller]
    pub fn probe_target(&self) -> Box<V> {
        Obstacle::new("calls a method that may consume its receiver; call it through a reference").raise()
    }

    #[track_caller]
    pub fn probe_gate(&self) -> Closed {
        Obstacle::new(NOT_NUMBERS).raise()
    }

    #[track_caller]
    pub fn probe_place(&self) -> Show<V> {
        Obstacle::new(NOT_NUMBERS).raise()
    }
}

pub struct Open<V>(Show<V>);

impl<V> Open<V> {
    pub fn pass(self, value: V) -> Value<V> {
        Value::new(value, self.0)
    }
}

/// Never made. Its result has a type of its own, so that no borrow has to outlive the arm.
pub enum Closed {}

impl Closed {
    pub fn pass<V, W>(self, _: V) -> Value<W> {
        match self {}
    }
}

/// A place that may be read, but ends the trial if a method asks to change it.
pub struct Watch<'a, V: ?Sized>(pub &'a V);

impl<V: ?Sized> Deref for Watch<'_, V> {
    type Target = V;
    fn deref(&self) -> &V {
        self.0
    }
}

impl<V: ?Sized> DerefMut for Watch<'_, V> {
    #[track_caller]
    fn deref_mut(&mut self) -> &mut V {
        Obstacle::new("calls a method that takes `&mut self`").raise()
    }
}

/// The two sides of a comparison.
pub struct Pair<'a, A: ?Sized, B: ?Sized>(Sides<'a, A, B>);
pub struct Sides<'a, A: ?Sized, B: ?Sized>(&'a A, &'a B);

impl<'a, A: ?Sized, B: ?Sized> Pair<'a, A, B> {
    /// The pair of these two.
    #[inline(always)]
    pub fn of(a: &'a A, b: &'a B) -> Self {
        Pair(Sides(a, b))
    }
}

impl<'a, A: Real, B: Real> Pair<'a, &A, &B> {
    /// The numbers, also if the sides are references to them.
    #[inline(always)]
    pub fn probe_sides(&self) -> (&'a A, &'a B) {
        (self.0.0, self.0.1)
    }
}

impl<'a, A: ?Sized, B: ?Sized> Sides<'a, A, B> {
    #[inline(always)]
    pub fn probe_sides(&self) -> (&'a A, &'a B) {
        (self.0, self.1)
    }
}

impl<'a, A: ?Sized, B: ?Sized> Deref for Pair<'a, A, B> {
    type Target = Sides<'a, A, B>;
    #[inline(always)]
    fn deref(&self) -> &Sides<'a, A, B> {
        &self.0
    }
}

/// Carries the type that is expected of an `if` into its trial.
pub struct Hint<V>(PhantomData<fn(V) -> V>);

impl<V> Clone for Hint<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Hint<V> {}

#[allow(missing_docs, reason = "these are only there to be type-checked")]
impl<V> Hint<V> {
    pub const ANY: Self = Hint(PhantomData);

    pub fn example(self) -> V {
        unreachable!("this follows `never`")
    }

    pub fn takes(self, _: V) {}
}

/// Comes before code that is there to be type-checked.
#[inline(always)]
pub const fn never() -> bool {
    false
}

/// Ends the trial before a call that yields nothing, and so is there for its effect.
#[track_caller]
pub fn refuse_unit<V>(_: Hint<V>) {
    if size_of::<V>() == 0 {
        Obstacle::new("calls a function for its effect").raise();
    }
}

/// The same, from the function's own type, which also shows one that never returns.
#[track_caller]
pub fn refuse_unit_call<F: Function<Arguments>, Arguments>(_: &F) {
    refuse_unit(Hint::<F::Yields>::ANY);
}

pub trait Function<Arguments> {
    type Yields;
}

macro_rules! functions {
    ($($first:ident $($rest:ident)*)?) => {
        impl<Z: FnOnce($($first, $($rest),*)?) -> Y, Y, $($first, $($rest),*)?> Function<($($first, $($rest,)*)?)> for Z {
            type Yields = Y;
        }
        $(functions!($($rest)*);)?
    };
}
functions!(A B C D E F G H I J K L);
