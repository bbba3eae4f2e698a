//! A finished recording.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, StoredChunk};
use super::conduct::Conduct;
use super::guards::{Place, Tally};
use super::lifetimes::Lifetimes;
use super::recording::Options;
use super::spill::Spill;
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
    /// The oldest chunks, if there was no room for them in memory.
    pub(super) spill: Option<Spill>,
    /// The others.
    chunks: VecDeque<StoredChunk>,
    /// The bytes of their buffers.
    resident: usize,
    pub(crate) externals: Vec<Rc<dyn External>>,
    /// Which externals are the recording's one instance of their type.
    pub(crate) shared: Vec<u32>,
    pub(crate) sections: IndexSet<Section, FxBuildHasher>,
    /// Where its guards are in the source.
    pub(crate) places: Vec<Place>,
    /// How the branches at each place went. A file does not keep these.
    pub(crate) tallies: Vec<Tally>,
    /// Whether all of it was recorded with branches merged.
    pub(crate) is_merged: bool,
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
    pub(crate) conduct: Conduct,
    /// What narrow and wide forward sweeps keep, once the first of each has asked.
    pub(crate) lifetimes: [OnceCell<Lifetimes>; 2],
}

impl Tape {
    pub(crate) fn empty() -> Self {
        Tape {
            spill: None,
            chunks: VecDeque::new(),
            resident: 0,
            externals: Vec::new(),
            shared: Vec::new(),
            sections: IndexSet::default(),
            places: Vec::new(),
            tallies: Vec::new(),
            is_merged: false,
            inputs: 0,
            values: Vec::new(),
            seeds: RefCell::new(None),
            end_id: 1,
            frames: 0,
            records: 0,
            bytes: 0,
            replayable: true,
            conduct: Conduct::default(),
            lifetimes: Default::default(),
        }
    }

    pub(crate) fn push_chunk(&mut self, chunk: StoredChunk) {
        self.end_id = chunk.ids.end;
        self.records += chunk.records as u64;
        self.bytes += chunk.view().bytes() as u64;
        self.resident += chunk.buffer.len();
        self.chunks.push_back(chunk);
    }

    /// Moves the oldest chunks to disk, since a reverse sweep needs them last.
    pub(super) fn spill_excess(&mut self, options: &Options) {
        while self.resident > options.memory_limit
            && let Some(chunk) = self.chunks.pop_front()
        {
            self.resident -= chunk.buffer.len();
            let folder = || options.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
            self.spill.get_or_insert_with(|| Spill::new(folder())).push(chunk.view());
        }
    }

    /// Fails if a chunk could not be written.
    pub(super) fn check_spill(&mut self) -> Result<()> {
        self.spill.take().map(Spill::checked).transpose().map(|spill| self.spill = spill)
    }

    /// The latest chunks: those in memory.
    pub(super) fn resident_chunks(&self) -> impl DoubleEndedIterator<Item = Chunk<'_>> {
        self.chunks.iter().map(StoredChunk::view)
    }

    pub(super) fn resident_chunks_mut(&mut self) -> impl Iterator<Item = &mut StoredChunk> {
        self.chunks.iter_mut()
    }

    pub(crate) fn chunk_count(&self) -> usize {
        self.spill.as_ref().map_or(0, Spill::chunk_count) + self.chunks.len()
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

    /// How many of those bytes are on disk.
    pub fn spilled_bytes(&self) -> u64 {
        self.spill.as_ref().map_or(0, Spill::bytes)
    }

    /// Visits the chunks, first to last.
    ///
    /// # Errors
    /// The first error of `visit`, or of reading a chunk from disk.
    pub fn for_each_chunk(&self, mut visit: impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.spill.iter().try_for_each(|spill| spill.for_each(false, &mut visit))?;
        self.resident_chunks().try_for_each(visit)
    }
}

/// A tape to walk from its back. One that is owned frees each chunk behind the walk, whose own memory can
/// then come from pages that the system has just had in use.
pub(crate) trait Backwards: std::borrow::Borrow<Tape> {
    fn for_each_chunk_back(self, visit: &mut dyn FnMut(Chunk<'_>) -> Result<()>) -> Result<()>;
}

impl Backwards for &Tape {
    fn for_each_chunk_back(self, mut visit: &mut dyn FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.resident_chunks().rev().try_for_each(&mut visit)?;
        self.spill.iter().try_for_each(|spill| spill.for_each(true, &mut visit))
    }
}

impl Backwards for Tape {
    fn for_each_chunk_back(mut self, visit: &mut dyn FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        while let Some(chunk) = self.chunks.pop_back() {
            visit(chunk.view())?;
            chunk.buffer.free();
        }
        (&self).for_each_chunk_back(visit)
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
