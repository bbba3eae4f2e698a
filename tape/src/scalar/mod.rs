//! The recording scalar, and the trait that it shares with `f64`.

mod float;
mod lifetime_free;
mod operators;
mod real;
mod var;

pub use real::Real;
pub use var::Var;
