//! The macros that `ampi-tape` and `ampi` export, and document.
//!
//! Each has two entry points, because its code must name the crate that the user depends on.
