//! A finished recording.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, StoredChunk};
use crate::Result;
use crate::external::External;

/// A named part of a program, and where it is in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Section {
    /// The name given to [`section`](crate::section).
    pub name: String,
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
}

/// A recorded computation, which can be swept for derivatives any number of times.
pub struct Tape {
    chunks: Vec<StoredChunk>,
    pub(crate) externals: Vec<Rc<dyn External>>,
    /// Which externals are the recording's one instance of their type.
    pub(crate) shared: Vec<u32>,
    pub(crate) sections: IndexSet<Section, FxBuildHasher>,
    pub(crate) inputs: usize,
    pub(crate) values: Vec<f64>,
    /// The seeds of the latest single reverse sweep, which a saved tape keeps.
    pub(crate) seeds: RefCell<Option<Vec<f64>>>,
    /// One past the last id.
    pub(crate) end_id: u64,
    pub(crate) frames: u64,
    records: u64,
    bytes: u64,
    /// False if active values were used while paused.
    pub(crate) replayable: bool,
    /// When forward sweeps are done with each block of ids, once the first has asked.
    pub(crate) expiries: OnceCell<Vec<(usize, usize)>>,
}

impl Tape {
    pub(crate) fn empty() -> Self {
        Tape {
            chunks: Vec::new(),
            externals: Vec::new(),
            shared: Vec::new(),
            sections: IndexSet::default(),
            inputs: 0,
            values: Vec::new(),
            seeds: RefCell::new(None),
            end_id: 1,
            frames: 0,
            records: 0,
            bytes: 0,
            replayable: true,
            expiries: OnceCell::new(),
        }
    }

    pub(crate) fn push_chunk(&mut self, chunk: StoredChunk) {
        self.end_id = chunk.ids.end;
        self.records += chunk.records as u64;
        self.bytes += chunk.view().bytes() as u64;
        self.chunks.push(chunk);
    }

    pub(crate) fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// How many inputs were registered.
    pub fn input_count(&self) -> usize {
        self.inputs
    }

    /// The values of the outputs.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// How many elementary operations were recorded.
    pub fn op_count(&self) -> u64 {
        self.records - self.frames
    }

    /// The bytes that the records take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Visits the chunks, first to last.
    ///
    /// # Errors
    /// The first error of `visit`.
    pub fn for_each_chunk(&self, mut visit: impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.chunks.iter().try_for_each(|chunk| visit(chunk.view()))
    }

    /// Visits the chunks, last to first.
    pub(crate) fn for_each_chunk_back(&self, mut visit: impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.chunks.iter().rev().try_for_each(|chunk| visit(chunk.view()))
    }
}

impl std::fmt::Debug for Tape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tape")
            .field("inputs", &self.inputs)
            .field("outputs", &self.values.len())
            .field("ops", &self.op_count())
            .field("bytes", &self.bytes)
            .finish_non_exhaustive()
    }
}
