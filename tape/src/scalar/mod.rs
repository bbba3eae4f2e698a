//! The recording scalar, and the trait that it shares with `f64`.

pub(crate) mod extrema;
mod float;
pub(crate) mod guard;
mod lifetime_free;
mod operators;
mod real;
mod rounding;
mod var;

pub use real::Real;
pub use var::Var;
