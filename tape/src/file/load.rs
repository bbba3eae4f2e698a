//! Turning a part back into a tape that can be swept.

use std::rc::Rc;

use super::{Fault, Page, Part, SavedExternal};
use crate::external::{External, Flow, Pass, no_rule};
use crate::record::buffer::Buffer;
use crate::record::chunk::StoredChunk;
use crate::record::{Chunk, FrameKind, Op, Record, Tables};
use crate::{Result, Tape};

/// A limit for [`Part::load`] that suits a workstation: 4 GiB.
pub const DEFAULT_LOAD_LIMIT: u64 = 4 << 30;

impl Part {
    /// Reads the whole tape into memory.
    ///
    /// `resolve` supplies each external's callbacks. One for which it gives `None` fails, by name, in a sweep.
    /// A few bytes can declare any number of values, so `limit` bounds the bytes that the tape and a sweep
    /// with one number a value may take.
    ///
    /// # Errors
    /// If the part is damaged or over the limit, or `resolve` fails.
    pub fn load(
        &self,
        limit: u64,
        mut resolve: impl FnMut(&SavedExternal) -> Result<Option<Rc<dyn External>>>,
    ) -> Result<Tape> {
        let own = self.description();
        if !self.is_whole() {
            return Err(Fault::Cut(self.file_len()).at(self.path()));
        }
        // The sweeps' table of blocks spans gaps too.
        let mut need = self.pages.iter().map(|(_, body)| body.len).sum::<u64>() + own.end.id / 1024;
        let (mut tape, mut page, mut widest) = (Tape::empty(), Page::default(), 0);
        let mut tables = Tables::default();
        for (index, (_, body)) in self.pages.iter().enumerate() {
            self.read_page(index, &mut page)?;
            for record in page.chunk().records() {
                need += 8;
                match record {
                    Record::Frame(frame) => {
                        tape.frames += 1;
                        need += if frame.kind == FrameKind::Gap { 0 } else { 8 * frame.results };
                        let numbers = frame.operand_count() as u64
                            + if frame.kind == FrameKind::External { frame.results } else { 0 };
                        widest = widest.max(numbers);
                        tables.pass(&frame);
                    }
                    // No page can prove this alone, and compiled code relies on it.
                    Record::Step(step) if step.op() == Op::LookUp && tables.read_by(&step).is_none() => {
                        return Err(
                            Fault::Invalid(body.block, "a look-up does not fit its table").at(self.path())
                        );
                    }
                    Record::Step(_) => {}
                }
            }
            if need.saturating_add(widest.saturating_mul(8)) > limit {
                return Err(Fault::TooLarge { rank: own.owner.rank, limit }.at(self.path()));
            }
            tape.push_chunk(copy(page.chunk()));
        }
        for saved in &own.externals {
            tape.externals.push(resolve(saved)?.unwrap_or_else(|| Rc::new(Unresolved(saved.clone()))));
        }
        tape.sections = own.sections.iter().cloned().collect();
        tape.places.clone_from(&own.places);
        tape.inputs = own.end.inputs as usize;
        tape.values.clone_from(&own.values);
        tape.seeds.replace(own.seeds.clone());
        tape.replayable = own.replayable;
        Ok(tape)
    }
}

fn copy(chunk: Chunk<'_>) -> StoredChunk {
    let mut buffer = Buffer::with_len(chunk.bytes());
    let records = chunk.codes.len();
    buffer[..records].copy_from_slice(chunk.codes);
    buffer[records..].copy_from_slice(chunk.data);
    StoredChunk {
        buffer,
        records,
        data_start: records,
        ids: chunk.first_id..chunk.end_id,
        floor: chunk.floor,
    }
}

/// An external whose code is in the program that recorded it.
struct Unresolved(SavedExternal);

impl Unresolved {
    fn refuse(&self) -> Result<()> {
        Err(no_rule(self.name(), "a sweep outside the program that recorded it"))
    }
}

impl External for Unresolved {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn begin(&self, _: Pass, _: usize) -> Result<()> {
        self.refuse()
    }

    fn pop(&self, _: &mut Flow<'_>) -> Result<()> {
        self.refuse()
    }

    fn table(&self) -> Vec<u8> {
        self.0.table.clone()
    }
}
