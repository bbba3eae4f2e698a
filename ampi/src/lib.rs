//! Adjoint MPI: gradients of MPI simulations.
//!
//! Write the simulation once, generic over [`Real`]. On `f64` its calls are plain MPI. On [`Var`] they
//! are recorded with the arithmetic, and the reverse sweep runs the communication backwards.
//!
//! ```
//! use ampi::prelude::*;
//!
//! fn energy<T: Real>(world: &Comm, x: &[T]) -> ampi::Result<T> {
//!     let (rank, size) = (world.rank(), world.size());
//!     let mut ghost = [T::zero()];
//!     world.sendrecv(&x[..1], (rank + size - 1) % size, 0, &mut ghost, (rank + 1) % size, 0)?;
//!     world.allreduce_one((x[0] - ghost[0]).powi(2) * 0.5, Sum)
//! }
//!
//! let gradients = ampi::Threads::new(3).run(|world| {
//!     let (value, gradient) = world.gradient(&[world.rank() as f64], |x| energy(world, x))?;
//!     assert_eq!(value, 3.0);
//!     Ok(gradient[0])
//! })?;
//! assert_eq!(gradients, [-3.0, 0.0, 3.0]);
//! # Ok::<(), ampi::Error>(())
//! ```
//!
//! [`run`] starts a program on MPI under `mpirun` (with the feature `mpi`), and on threads otherwise.
//! [`Comm`] has the calls, and [`Driver`] the ways to take gradients.
//!
//! `Var` is not plain data, so it cannot be sent as bytes, which would lose its derivative:
//!
//! ```compile_fail
//! let bytes: &[u8] = bytemuck::cast_slice(&[ampi::Var::constant(1.0)]);
//! ```

mod call;
mod check;
mod comm;
mod data;
mod driver;
mod error;
mod job;
mod launcher;
mod pattern;
pub mod profile;
pub mod record;
mod run;
mod save;
mod site;
mod transport;

pub use ampi_macros::{AmpiState as State, ampi_branches as branches};
pub use comm::{
    ANY_SOURCE, ANY_TAG, Blocking, Cartesian, Comm, Fetch, Matched, Mode, Nonblocking, OwnedReceive,
    Persistent, Request, Scoped, Source, Status, Tag, Window, test_all, test_any, test_some, wait_all,
    wait_any, wait_some,
};
pub use data::{
    Element, InPlace, Layout, Max, MaxLoc, Min, MinLoc, Numeric, Product, Real, Reduction, Sum, View, ViewMut,
};
pub use driver::{Compiled, Driver, FixedPoint, LinearSolve, TimeLoop};
pub use error::{Error, ErrorKind, Result};
pub use job::requests::{Party, RequestInfo, RequestState};
#[cfg(feature = "mpi")]
pub use run::run_on;
pub use run::{Threads, run, run_with};
pub use tape::driver::{Explanation, HessianVector, Moment, Outcome, Progress, Reason, TimeStep, Usage};
pub use tape::implicit::{Function, Iteration};
pub use tape::state::State;
pub use tape::{self, Options, Recording, Table, Tape, Var};

/// What most programs need.
pub mod prelude {
    pub use num_traits::{Float as _, One as _, Zero as _};
    pub use tape::Real as _;

    pub use crate::{
        ANY_SOURCE, ANY_TAG, Comm, InPlace, Layout, Max, MaxLoc, Min, MinLoc, Product, Real, Recording, Sum,
        Var, View, ViewMut, wait_all, wait_any,
    };
}

/// What [`element!`] expands to.
#[doc(hidden)]
pub mod macro_support {
    pub use crate::data::{Packer, Unpacker, field_size};
}
