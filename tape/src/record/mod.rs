//! How a computation is stored, and how to read it back.
//!
//! A tape is a list of [`Chunk`]s of [`Record`]s. Every record takes at least one *id*, counted from 1
//! within its tape; an operation's result is known by its record's id.

pub(crate) mod ancestry;
pub(crate) mod bits;
pub(crate) mod block;
pub(crate) mod buffer;
pub(crate) mod chunk;
pub(crate) mod code;
pub(crate) mod conduct;
pub(crate) mod cursor;
pub(crate) mod frame;
pub(crate) mod guards;
pub(crate) mod ids;
pub(crate) mod lifetimes;
pub(crate) mod outline;
pub(crate) mod recorder;
pub(crate) mod recording;
pub(crate) mod spill;
pub(crate) mod store;
mod tables;
pub(crate) mod tape;

pub use chunk::{Chunk, Record, Records};
pub use code::{Operand, Step};
pub use frame::{Frame, FrameKind, Run};
pub use guards::Place;
pub use tables::Tables;
pub use tape::Section;

pub use crate::op::Op;
