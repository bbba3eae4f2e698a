//! What the code that [`branches`](crate::branches) writes calls: it runs both arms of an `if` on
//! trial, and merges what they computed.
//!
//! For `if a < b { x = f(y) }` that code is, in outline:
//!
//! ```text
//! let truth = Truth::compare(a, b);
//! if !(truth.is_open() && truth.region(|turn| match turn {
//!     Then => { let value = f(copy of y); note that x is written; x = value }
//!     Else => {}
//!     Visit(..) => show x
//! }).is_some()) {
//!     if truth.decide() { x = f(y) }
//! }
//! ```

mod flag;
mod fork;
mod gate;
pub(crate) mod path;
mod probe;
mod select;
mod truth;
mod words;

pub use std::vec::Vec;

pub use flag::Flag;
pub use fork::{Exit, Turn};
pub use gate::{Callee, Hint, Stop, never};
pub use probe::{Pair, Probe, Watch};
pub use truth::{Arms, Comparison, Truth};
pub use words::{Merge, Visitor};

pub use crate::trial::refuse;
