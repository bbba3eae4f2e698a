//! A `Var` combines with every element of an array, from either side.

use std::ops::{Add, Div, Mul, Sub};

use ndarray::{Array, ArrayBase, Data, Dimension, ScalarOperand};

use crate::Var;

impl ScalarOperand for Var {}

macro_rules! on_the_left {
    ($($op:ident $method:ident),*) => {$(
        impl<S: Data<Elem = Var>, D: Dimension> $op<&ArrayBase<S, D>> for Var {
            type Output = Array<Var, D>;

            fn $method(self, array: &ArrayBase<S, D>) -> Array<Var, D> {
                array.mapv(|element: Var| self.$method(element))
            }
        }

        impl<D: Dimension> $op<Array<Var, D>> for Var {
            type Output = Array<Var, D>;

            fn $method(self, array: Array<Var, D>) -> Array<Var, D> {
                array.mapv_into(|element: Var| self.$method(element))
            }
        }
    )*};
}
on_the_left!(Add add, Sub sub, Mul mul, Div div);
