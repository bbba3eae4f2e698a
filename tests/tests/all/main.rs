//! The one integration-test binary.

mod communication;
mod drivers;
mod random;
mod solvers;
mod stress;
