//! Compiles a tape into vector loops.
//!
//! A simulation's tape repeats a few small computations many times. [`plan`] finds these *kernels* and
//! batches the independent instances of each; [`code`] derives a kernel's forward and reverse code from
//! the op table; [`link`] gives every value that outlives its kernel a place in memory; [`run`] executes
//! each batch, one vector loop for each operation.
//!
//! No sum is reordered and no product fused, so a replay's values are, bit for bit, a recording's.

mod code;
mod link;
mod plan;
mod run;

pub(crate) use plan::Plan;
pub(crate) use run::Arena;
pub use run::Program;

use crate::{Result, Tape};

impl Tape {
    /// Compiles the tape, for replay at other inputs.
    ///
    /// # Errors
    /// [`NotCompilable`](crate::Error::NotCompilable) if active values were used while paused, an external
    /// record cannot be replayed, or there are more than 2^32 values.
    pub fn compile(&self) -> Result<Program> {
        self.conduct.check_fresh()?;
        Plan::new(self, f64::INFINITY)?.link()
    }
}

impl Plan {
    pub(crate) fn link(self) -> Result<Program> {
        link::link(self)
    }
}
