//! Each call, each known trap and each failure, on threads and under `mpirun`.

mod bounds;
mod buffering;
mod checks;
mod collectives;
mod communicators;
mod diagnostics;
mod elements;
mod failures;
mod forms;
#[cfg(feature = "mpi")]
mod interop;
mod lagging;
mod launchers;
mod messages;
mod overtaking;
mod owned;
mod profiling;
mod reductions;
mod requests;
mod revival;
mod saving;
mod sums;
mod windows;
