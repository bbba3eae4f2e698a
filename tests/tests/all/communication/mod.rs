//! Each call, each known trap and each failure, on threads and under `mpirun`.

mod bounds;
mod checks;
mod collectives;
mod communicators;
mod diagnostics;
mod elements;
mod failures;
mod forms;
#[cfg(feature = "mpi")]
mod interop;
mod launchers;
mod messages;
mod owned;
mod profiling;
mod reductions;
mod requests;
mod revival;
mod saving;
mod sums;
mod windows;
