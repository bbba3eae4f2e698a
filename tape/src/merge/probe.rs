//! What the attribute cannot see in the text, asked of the types.
//!
//! Code on trial must compile for any types that the original does, but may only read. A [`Probe`] has each
//! method for the types that allow it, and dereferences to a fallback that has the same method for all, which
//! ends the trial.

use std::ops::{Deref, DerefMut};
use std::panic::RefUnwindSafe;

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
    #[inline(always)]
    pub fn of(place: &'a V) -> Self {
        Probe(Reborrow(Fallback(place)))
    }
}

// `RefUnwindSafe` is the standard library's word for "has no `Cell` in it".
impl<'a, V: ?Sized + RefUnwindSafe> Probe<'a, V> {
    /// A shared reference, through which nothing can change.
    pub fn probe_shared(&self) -> &'a V {
        self.0.0.0
    }
}

impl<V: Copy + RefUnwindSafe> Probe<'_, V> {
    /// Uses it by value.
    pub fn probe_value(&self) -> V {
        *self.0.0.0
    }
}

impl<'a, V: Copy> Probe<'a, V> {
    /// Something whose target takes any method, and ends the trial unless the method only reads.
    pub fn probe_target(&self) -> Watch<'a, V> {
        Watch(self.0.0.0)
    }

    /// A side of a comparison, which borrows its place only if it must.
    #[inline(always)]
    pub fn probe_held(&self) -> Held<V> {
        Held(*self.0.0.0)
    }
}

impl<'a, 'b, U: ?Sized> Reborrow<'a, &'b mut U> {
    pub fn probe_target(&self) -> Watch<'a, &'b mut U> {
        Watch(self.0.0)
    }
}

impl<'a, V: ?Sized> Fallback<'a, V> {
    pub fn probe_held(&self) -> &'a V {
        self.0
    }

    #[track_caller]
    pub fn probe_shared(&self) -> &'a V {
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
    pub fn probe_target(&self) -> Box<V> {
        Obstacle::new("calls a method that may consume its receiver; call it through a reference").raise()
    }
}

pub struct Held<V>(V);

impl<V> Deref for Held<V> {
    type Target = V;
    #[inline(always)]
    fn deref(&self) -> &V {
        &self.0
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
