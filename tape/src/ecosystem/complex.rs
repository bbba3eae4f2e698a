//! `Complex<Var>` has its arithmetic from `num_traits`. This adds a `Var` on the left.

use std::ops::{Add, Div, Mul, Sub};

use num_complex::Complex;

use crate::Var;

macro_rules! on_the_left {
    ($($op:ident $method:ident |$a:ident, $z:ident| $body:expr;)*) => {$(
        impl $op<Complex<Var>> for Var {
            type Output = Complex<Var>;

            #[inline]
            fn $method(self, $z: Complex<Var>) -> Complex<Var> {
                let $a = self;
                $body
            }
        }
    )*};
}

on_the_left! {
    Add add |a, z| z + a;
    Sub sub |a, z| Complex::new(a - z.re, -z.im);
    Mul mul |a, z| z.scale(a);
    Div div |a, z| z.inv().scale(a);
}
