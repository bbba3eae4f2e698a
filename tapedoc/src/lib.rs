//! Shows and checks saved tapes. This is the library behind the `tapedoc` command.
//!
//! A [`Job`] is the tapes of a program's ranks. [`row`] turns it into numbered rows, which each module of
//! [`render`] writes in one format. [`check`], [`stats`], [`gradient`] and [`timeline`] answer questions about
//! the whole, and [`report`] puts the answers on one page. [`diff`] compares two jobs.
//!
//! ```no_run
//! let job = tapedoc::Job::open(&["tape.bin"])?;
//! for finding in tapedoc::check::run(&job)?.findings {
//!     println!("{finding}");
//! }
//! # Ok::<(), tapedoc::Error>(())
//! ```

mod call;
pub mod check;
pub mod diff;
mod error;
pub mod gradient;
mod guard;
mod job;
pub mod render;
pub mod report;
pub mod row;
pub mod stats;
mod sweep;
mod text;
pub mod timeline;

pub use error::{Error, Result};
pub use guard::{Outcomes, Site};
pub use job::Job;
pub use sweep::{Seed, Sweep};
pub use text::{Number, printable};
