//! Automatic differentiation by operator overloading, with compiled, vectorised replay.
//!
//! Write a function once, generic over [`Real`]. On `f64` it is ordinary code; on [`Var`] every
//! operation is recorded, and the resulting [`Tape`] is swept for derivatives.
//!
//! ```
//! use tape::{Real, Recording};
//!
//! fn norm<T: Real>(x: &[T]) -> T {
//!     x.iter().map(|&v| v * v).sum::<T>().sqrt()
//! }
//!
//! let recording = Recording::start();
//! let x = recording.inputs(&[3.0, 4.0]);
//! let tape = recording.finish(&[norm(&x)])?;
//! assert_eq!(tape.values(), [5.0]);
//! assert_eq!(tape.reverse(&[5.0])?, [3.0, 4.0]);
//! # Ok::<(), tape::Error>(())
//! ```
//!
//! This crate knows nothing of MPI. The `ampi` crate adds communication through [`external`] records.

mod branch;
mod compile;
pub mod driver;
mod ecosystem;
mod error;
pub mod external;
pub mod file;
pub mod implicit;
#[doc(hidden)]
pub mod merge;
mod op;
pub mod record;
mod scalar;
pub mod state;
mod sweep;
mod table;
mod trial;

pub use ampi_macros::{TapeState as State, tape_branches as branches};
pub use compile::Program;
pub use error::{Error, Result};
pub use record::recording::{Options, Recording, pause, section};
pub use record::tape::Tape;
pub use scalar::{Real, Var};
pub use state::State;
pub use sweep::Trace;
pub use table::Table;

/// Returns to the system the memory that this thread keeps warm for its next recording and sweep.
pub fn release_memory() {
    record::block::release();
    record::buffer::release();
}
