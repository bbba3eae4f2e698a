//! Numbers, and the standard containers, as fields of a state.

use std::slice;

use super::{Builder, Change, Fields, Loader, Walker};
use crate::Real;

impl<T: Real> Fields<T> for T {
    fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
        Self::walk_all(slice::from_ref(self), walker)
    }

    fn load(&mut self, loader: &mut Loader<'_, T>) {
        loader.numbers(slice::from_mut(self));
    }

    fn blank(builder: &mut Builder<'_, T>) -> T {
        builder.filler
    }

    fn walk_all(items: &[T], walker: &mut Walker<'_, T>) -> Result<(), Change> {
        walker.numbers(items);
        Ok(())
    }

    fn load_all(items: &mut [T], loader: &mut Loader<'_, T>) {
        loader.numbers(items);
    }
}

impl<T: Real, S: Fields<T>, const N: usize> Fields<T> for [S; N] {
    fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
        S::walk_all(self, walker)
    }

    fn load(&mut self, loader: &mut Loader<'_, T>) {
        S::load_all(self, loader);
    }

    fn blank(builder: &mut Builder<'_, T>) -> Self {
        std::array::from_fn(|_| S::blank(builder))
    }

    fn walk_all(items: &[Self], walker: &mut Walker<'_, T>) -> Result<(), Change> {
        S::walk_all(items.as_flattened(), walker)
    }

    fn load_all(items: &mut [Self], loader: &mut Loader<'_, T>) {
        S::load_all(items.as_flattened_mut(), loader);
    }
}

impl<T: Real, S: Fields<T>> Fields<T> for [S] {
    fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
        walker.length(&self.len())?;
        S::walk_all(self, walker)
    }

    fn load(&mut self, loader: &mut Loader<'_, T>) {
        S::load_all(self, loader);
    }
}

/// Containers that are a slice, given how to borrow it and how to make one from an iterator.
macro_rules! sequences {
    ($($container:ty: $borrow:ident, $borrow_mut:ident, $make:ident;)*) => {$(
        impl<T: Real, S: Fields<T>> Fields<T> for $container {
            fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
                <[S]>::walk(self.$borrow(), walker)
            }

            fn load(&mut self, loader: &mut Loader<'_, T>) {
                <[S]>::load(self.$borrow_mut(), loader);
            }

            fn blank(builder: &mut Builder<'_, T>) -> Self {
                (0..builder.fixed::<usize>()).map(|_| S::blank(builder)).$make()
            }
        }
    )*};
}
sequences! {
    Vec<S>: as_slice, as_mut_slice, collect;
    Box<[S]>: as_ref, as_mut, collect;
    Option<S>: as_slice, as_mut_slice, next;
}

/// Tuples of as many members as are listed, and of fewer.
macro_rules! tuples {
    () => {};
    ($($member:ident $value:ident),+) => {
        impl<T: Real, $($member: Fields<T>),+> Fields<T> for ($($member,)+) {
            fn walk(&self, walker: &mut Walker<'_, T>) -> Result<(), Change> {
                let ($($value,)+) = self;
                $($value.walk(walker)?;)+
                Ok(())
            }

            fn load(&mut self, loader: &mut Loader<'_, T>) {
                let ($($value,)+) = self;
                $($value.load(loader);)+
            }

            fn blank(builder: &mut Builder<'_, T>) -> Self {
                ($($member::blank(builder),)+)
            }
        }
        tuples!(without_first $($member $value),+);
    };
    (without_first $first:ident $first_value:ident $(, $member:ident $value:ident)*) => {
        tuples!($($member $value),*);
    };
}
tuples!(A a, B b, C c, D d, E e, F f, G g, H h);
