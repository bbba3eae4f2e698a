//! Computations whose derivatives come from mathematics, not from a tape of how they ran.
//!
//! Each takes `f64`s or `Var`s, and on `Var`s leaves one record. The tape keeps the closures and calls them in
//! its sweeps and replays, so they own what they capture, and what they capture does not change from
//! a call to its sweep.

mod convergence;
mod fixed_point;
mod function;
mod linear;
mod residual;
mod scatter;
mod solution;

pub use fixed_point::{FixedPoint, Iteration};
pub use function::Function;
pub use linear::LinearSolve;
