//! The tape's behaviour through its public interface.

mod modes;
mod recording;
mod scalars;
