//! The tape's behaviour through its public interface.

mod files;
mod modes;
mod recording;
mod scalars;
