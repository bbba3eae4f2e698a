//! The tape's behaviour through its public interface.

mod compiled;
mod files;
mod generic;
mod modes;
mod random_programs;
mod recording;
mod refused;
mod reuse;
mod rounding;
mod scalars;
mod selections;
mod tables;
mod ties;
