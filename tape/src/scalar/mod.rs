//! The recording scalar, and the trait that it shares with `f64`.

mod float;
pub(crate) mod guard;
mod lifetime_free;
mod operators;
mod real;
mod var;

pub use real::Real;
pub use var::Var;
