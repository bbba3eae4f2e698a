//! Cuts a tape into kernels, and orders them in batches.
//!
//! Every batch has a *height* above that of all who use its results, so batches run from the highest
//! down. An external record has a height of its own, and nothing moves past it.

mod batch;
mod chains;
mod cycle;
mod group;
mod kernel;
mod list;
mod state;
mod template;
mod turns;
mod walk;

use std::rc::Rc;

pub(super) use batch::{Batch, Constants, Folds};
pub(super) use kernel::{Kernel, Ref, Role};
pub(super) use list::List;

use crate::external::External;
use crate::op::Op;
use crate::record::Run;
use crate::record::bits::Bits;
use crate::record::tape::Backwards;
use crate::{Error, Result};

/// A value used further than this many ids from its definition goes through memory.
const NEAR: u32 = 512;

/// An external record, lifted from the tape.
pub(super) struct Call {
    pub height: u32,
    pub external: u32,
    pub operands: Vec<Run>,
    pub results: std::ops::Range<u32>,
    pub payload: Vec<u8>,
}

/// A table, whose entries are copied side by side for look-ups.
pub(super) struct Table {
    pub height: u32,
    pub operands: Vec<Run>,
    pub entries: std::ops::Range<u32>,
}

/// A tape as batches of work, whose values are still known by their ids. All lists run last to first.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) kernels: Vec<Kernel>,
    pub(super) batches: Vec<Batch>,
    pub(super) folds: Vec<Folds>,
    pub(super) calls: Vec<Call>,
    pub(super) tables: Vec<Table>,
    pub(super) inputs: Vec<std::ops::Range<u32>>,
    pub(super) outputs: Vec<Run>,
    /// The ids whose values live in memory.
    pub(super) stored: Bits,
    pub(super) externals: Vec<Rc<dyn External>>,
}

impl Plan {
    /// Gives up once the [`cost`](Self::cost) is sure to exceed `budget`.
    pub(crate) fn new(source: impl Backwards, budget: f64) -> Result<Plan> {
        let tape = source.borrow();
        if !tape.replayable {
            return Err(Error::NotCompilable("active values were used while the recording was paused"));
        }
        if !tape.externals.iter().all(|external| external.can_replay()) {
            return Err(Error::NotCompilable("it has an external record that cannot be replayed"));
        }
        if tape.end_id > u64::from(u32::MAX) {
            return Err(Error::NotCompilable("it has more than 2^32 values"));
        }
        let (chains, externals) = (chains::find(tape)?, tape.externals.clone());
        Ok(Plan { externals, ..walk::plan(source, &chains, budget)? })
    }

    /// Roughly the time of a gradient, in units of one operation recorded and swept on the scalar tape.
    /// Batches of under five instances or so lose to that tape.
    pub(crate) fn cost(&self) -> f64 {
        let kernels = self.batches.iter().map(|batch| {
            let kernel = &self.kernels[batch.kernel];
            let memory = kernel.inputs() + kernel.outputs.len();
            kernel.overhead() + 0.15 * (batch.lanes * (kernel.loops() + memory)) as f64
        });
        let folds = self
            .folds
            .iter()
            .map(|folds| 20.0 + if folds.op == Op::Add { 0.6 } else { 1.5 } * folds.terms.len() as f64);
        let tables = self.tables.iter().map(|table| 20.0 + 0.3 * table.entries.len() as f64);
        kernels.chain(folds).chain(tables).sum()
    }
}
