//! Arithmetic operators, by value and by reference, with `f64` on either side.

use std::borrow::Borrow;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use super::Var;
use crate::op::Op;

macro_rules! forms {
    ($op:ident $method:ident, |$a:ident: $left:ty, $b:ident: $right:ty| $body:expr) => {
        forms!(@ $op $method, $a $left, $b $right, $body; $left, $right; $left, &$right; &$left, $right; &$left, &$right);
    };
    (@ $op:ident $method:ident, $a:ident $left:ty, $b:ident $right:ty, $body:expr; $($self:ty, $other:ty);*) => {$(
        impl $op<$other> for $self {
            type Output = Var;
            #[inline(always)]
            fn $method(self, other: $other) -> Var {
                let ($a, $b): ($left, $right) = (*self.borrow(), *other.borrow());
                $body
            }
        }
    )*};
}

macro_rules! operators {
    ($($op:ident $method:ident, $assign:ident $assign_method:ident;)*) => {$(
        forms!($op $method, |a: Var, b: Var| a.binary::<{ Op::$op as u8 }>(b));
        forms!($op $method, |a: Var, b: f64| a.with_constant(Op::$op, b));
        forms!($op $method, |a: f64, b: Var| b.after_constant(Op::$op, a));
        operators!(@ $method, $assign $assign_method, Var, &Var, f64, &f64);
    )*};
    (@ $method:ident, $assign:ident $assign_method:ident, $($other:ty),*) => {$(
        impl $assign<$other> for Var {
            #[inline(always)]
            fn $assign_method(&mut self, other: $other) {
                *self = (*self).$method(other);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
    Rem rem, RemAssign rem_assign;
}

impl Neg for Var {
    type Output = Var;
    #[inline(always)]
    fn neg(self) -> Var {
        self.unary(Op::Neg)
    }
}

impl Neg for &Var {
    type Output = Var;
    #[inline(always)]
    fn neg(self) -> Var {
        -*self
    }
}

macro_rules! folds {
    ($($item:ty),*) => {$(
        impl<'a> Sum<$item> for Var {
            #[inline]
            fn sum<I: Iterator<Item = $item>>(terms: I) -> Var {
                // As for `f64`, the empty sum is -0.0.
                terms.map(|term| *term.borrow()).reduce(Var::add).unwrap_or(Var::constant(-0.0))
            }
        }

        impl<'a> Product<$item> for Var {
            #[inline]
            fn product<I: Iterator<Item = $item>>(factors: I) -> Var {
                factors.map(|factor| *factor.borrow()).reduce(Var::mul).unwrap_or(Var::constant(1.0))
            }
        }
    )*};
}
folds!(Var, &'a Var);
