//! The types that programs send, and the reductions that each is used with.

use ampi::Element;
use ampi::prelude::*;

use super::collectives::{Issued, Issuer, Reducing};
use crate::random::arithmetic::{Item, LABEL, Number, blend, compose};
use crate::random::program::{Buffer, Pick, Reduction};

impl Number for Var {
    fn of(value: f64) -> Self {
        Var::constant(value)
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn exponential(self) -> Self {
        self.exp()
    }

    fn reciprocal(self) -> Self {
        self.recip()
    }

    fn larger(self, other: Self) -> Self {
        self.max(other)
    }

    fn smaller(self, other: Self) -> Self {
        self.min(other)
    }

    fn exceeds(self, other: Self) -> bool {
        self > other
    }

    fn frozen(self) -> Self {
        self.stop_gradient()
    }
}

pub trait Carried: Element {
    fn from_item(item: Item<Var>) -> Self;
    fn to_item(self) -> Item<Var>;
    fn reduce<'b, M: Issuer<'b>>(call: Reducing<'b, '_, M, Self>, reduction: Reduction) -> Issued<'b>;
}

fn closure<E: Carried>(combine: fn(Item<Var>, Item<Var>) -> Item<Var>) -> impl Fn(E, E) -> E {
    move |left, right| E::from_item(combine(left.to_item(), right.to_item()))
}

/// Listing only the reductions that a type is used with keeps the build short.
macro_rules! carried {
    ($type:ty, |$item:ident| $from:expr, |$element:pat_param| $to:expr, $($name:ident => $how:expr),*) => {
        impl Carried for $type {
            fn from_item($item: Item<Var>) -> Self {
                $from
            }

            fn to_item(self) -> Item<Var> {
                let $element = self;
                $to
            }

            fn reduce<'b, M: Issuer<'b>>(call: Reducing<'b, '_, M, Self>, reduction: Reduction) -> Issued<'b> {
                match reduction {
                    $(Reduction::$name => call.with($how),)*
                    other => unreachable!("{other:?} is not generated for {}", stringify!($type)),
                }
            }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Cell {
    scale: Var,
    label: u32,
    shift: Var,
}

ampi::element!(Cell { scale: Var, label: u32, shift: Var });

carried!(Var, |item| item[0], |x| [x, Var::zero(), Var::zero()],
    Sum => Sum, Product => Product, Min => Min, Max => Max, Blend => closure(blend));
carried!([Var; 2], |item| [item[0], item[1]], |[x, y]| [x, y, Var::zero()],
    Sum => Sum, Product => Product, Compose => closure(compose));
carried!(Cell, |item| Cell { scale: item[0], label: item[LABEL].value() as u32, shift: item[1] },
    |cell| [cell.scale, cell.shift, Var::of(cell.label.into())], Compose => closure(compose));
carried!((Var, u32), |item| (item[0], item[LABEL].value() as u32),
    |(x, label)| [x, Var::zero(), Var::of(label.into())], MinLoc => MinLoc, MaxLoc => MaxLoc);
carried!(f64, |item| item[0].value(), |x| [Var::of(x), Var::zero(), Var::zero()],
    Sum => Sum, Max => Max, Blend => closure(blend));

pub fn view<'b, E: Carried>(buffer: &'b Buffer, memory: &'b [E]) -> View<'b, E> {
    match &buffer.pick {
        Pick::Whole => memory.into(),
        Pick::Strided { start, step } => View::strided(memory, *start, *step, buffer.count),
        Pick::Indexed(places) => View::indexed(memory, places),
    }
}

pub fn view_mut<'b, E: Carried>(buffer: &'b Buffer, memory: &'b mut [E]) -> ViewMut<'b, E> {
    match &buffer.pick {
        Pick::Whole => memory.into(),
        Pick::Strided { start, step } => ViewMut::strided(memory, *start, *step, buffer.count),
        Pick::Indexed(places) => ViewMut::indexed(memory, places),
    }
}
