//! The attribute `branches`, on serial code.

mod compiles;
mod generated;
mod guarded;
mod merged;
mod support;
