//! The one integration-test binary.

mod communication;
mod random;
mod solvers;
mod stress;
