//! What the integration tests share: running a case on threads and under `mpirun`, and checking gradients.

pub mod gradient;
pub mod launch;

/// The manual's code is compiled and run as documentation tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/tutorial.md")]
    mod tutorial {}
    #[doc = include_str!("../../docs/porting.md")]
    mod porting {}
    #[doc = include_str!("../../docs/compiled.md")]
    mod compiled {}
    #[doc = include_str!("../../docs/mpi.md")]
    mod mpi {}
    #[doc = include_str!("../../docs/pitfalls.md")]
    mod pitfalls {}
    #[doc = include_str!("../../docs/solvers.md")]
    mod solvers {}
}
