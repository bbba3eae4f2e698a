//! Lets an arm yield or assign only what can be merged. As with a probe, the type picks the method.

use std::marker::PhantomData;
use std::ops::Deref;

use super::fork::{self, Exit};
use super::words::{self, Merge, NOT_NUMBERS, Show, Value, Visitor};
use crate::trial::Obstacle;

const FOR_EFFECT: &str = "calls a function for its effect";

/// Stands for the type `V`.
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

    pub fn of(_: &V) -> Self {
        Self::ANY
    }

    pub fn is(self, _: Self) {}

    pub fn example(self) -> V {
        unreachable!("this follows `never`")
    }

    pub fn exit(self, exit: Exit<V>) -> Exit<V> {
        exit
    }

    pub fn later<F: FnOnce() -> V>(self, compute: F) -> F {
        compute
    }

    /// For a type that is yet to be inferred where this is written, and so cannot be probed.
    pub fn real_gate(self) -> Open<V> {
        Open { show: words::show_real, is_flat: true, is_empty: size_of::<V>() == 0 }
    }
}

impl<V: Merge> Hint<V> {
    /// The gate of a type that can be merged.
    pub fn probe_gate(&self) -> Open<V> {
        Open { show: V::show, is_flat: V::IS_FLAT, is_empty: V::IS_EMPTY }
    }
}

pub struct AnyType;

impl<V> Deref for Hint<V> {
    type Target = AnyType;
    fn deref(&self) -> &AnyType {
        &AnyType
    }
}

impl AnyType {
    #[track_caller]
    pub fn probe_gate(&self) -> Closed {
        Obstacle::new(NOT_NUMBERS).raise()
    }
}

pub struct Open<V> {
    show: Show<V>,
    is_flat: bool,
    is_empty: bool,
}

impl<V> Open<V> {
    #[track_caller]
    pub fn for_call(self) -> Self {
        if self.is_empty { Obstacle::new(FOR_EFFECT).raise() } else { self }
    }

    pub fn pass(self, value: V) -> Value<V> {
        Value::new(value, self.show)
    }

    /// Called before an assignment.
    #[track_caller]
    pub fn note(&self, numbers: [usize; 3], place: &mut V) {
        if self.is_flat { fork::note(numbers, self.show, place) } else { Obstacle::new(NOT_NUMBERS).raise() }
    }

    pub fn admit(self, value: V) -> V {
        value
    }

    pub fn visit(self, place: &mut V, visitor: &mut Visitor<'_>) {
        (self.show)(place, visitor);
    }
}

/// Never made. Its results have types of their own, so that no borrow has to outlive the arm.
pub struct Closed(());

impl Closed {
    pub fn for_call(self) -> Self {
        self
    }

    pub fn pass<V, W>(self, value: V) -> Value<W> {
        self.admit(value)
    }

    pub fn note<V>(&self, _: [usize; 3], _: &mut V) {}

    pub fn admit<V, W>(self, _: V) -> W {
        unreachable!("the trial has ended")
    }

    pub fn visit<V>(self, _: &mut V, _: &mut Visitor<'_>) {}
}

/// Comes before code that is there to be type-checked.
#[inline(always)]
pub const fn never() -> bool {
    false
}

/// Ends a trial, and says why.
pub struct Stop(pub &'static str);

impl Stop {
    /// The obstacle is where this is called.
    #[track_caller]
    pub fn here(self) -> ! {
        Obstacle::new(self.0).raise()
    }
}

/// Stands for a function with these arguments.
pub struct Callee<F, Arguments>(PhantomData<(F, Arguments)>);

impl<F: Function<Arguments>, Arguments> Callee<F, Arguments> {
    /// That of `function`.
    pub fn of(_function: &F) -> Self {
        Callee(PhantomData)
    }

    /// Ends the trial if it yields nothing, or never returns.
    #[track_caller]
    pub fn must_yield(self) {
        if size_of::<F::Yields>() == 0 {
            Obstacle::new(FOR_EFFECT).raise();
        }
    }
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
