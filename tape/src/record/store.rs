//! Something for each id of a tape, allocated in blocks on first touch.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use bytemuck::Pod;

use super::block::{BLOCK, Block};
use super::{Frame, FrameKind, Operand, Records, Run};
use crate::{Result, Tape};

/// A store of more blocks than this takes them from huge pages.
const FEW_BLOCKS: usize = 16;

/// Half a megabyte of adjoints.
const BLOCKS_AHEAD: u64 = 8;

/// A `T` for each id, zero until set.
pub(crate) struct Store<T> {
    blocks: Vec<OnceCell<Block<T>>>,
}

/// A store's table of blocks, which loops keep in registers.
#[derive(Clone, Copy)]
pub(crate) struct Slots<'a, T>(&'a [OnceCell<Block<T>>]);

impl<T: Pod> Store<T> {
    pub fn new(end_id: u64) -> Self {
        Store { blocks: (0..=end_id / BLOCK as u64).map(|_| OnceCell::new()).collect() }
    }

    #[inline(always)]
    pub fn slots(&self) -> Slots<'_, T> {
        Slots(&self.blocks)
    }

    /// Calls `advance` until it has taken every record from the tape's back. With `recycle`, it zeroes the
    /// slots that it passes, and their blocks serve again for earlier ids.
    #[inline(always)]
    pub fn walk_back(
        &mut self,
        tape: &Tape,
        recycle: bool,
        mut advance: impl FnMut(&mut Records<'_>, Slots<'_, T>) -> Result<()>,
    ) -> Result<()> {
        tape.for_each_chunk_back(|chunk| {
            let mut records = chunk.records();
            while !records.is_empty() {
                advance(&mut records, self.slots())?;
                if recycle {
                    self.recycle_from(records.end_id());
                }
            }
            Ok(())
        })?;
        if recycle {
            self.recycle_from(0);
        }
        Ok(())
    }

    /// Calls `advance` until it has taken every record from the tape's front. With `recycle`, a block serves
    /// again, *not* zeroed, once its last reader is passed, and the store ends up empty.
    #[inline(always)]
    pub fn walk(
        &mut self,
        tape: &Tape,
        recycle: bool,
        mut advance: impl FnMut(&mut Records<'_>, Slots<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let mut expiries = if recycle { expiries(tape)? } else { &[] };
        let (mut free, mut chunks) = (Vec::new(), 0);
        tape.for_each_chunk(|chunk| {
            let own = &mut self.blocks[chunk.first_id as usize / BLOCK..=chunk.end_id as usize / BLOCK];
            for (slot, block) in
                own.iter_mut().filter(|slot| slot.get().is_none()).zip(std::iter::from_fn(|| free.pop()))
            {
                *slot = OnceCell::from(block);
            }
            let mut records = chunk.records();
            while !records.is_empty() {
                advance(&mut records, self.slots())?;
            }
            chunks += 1;
            let expired = expiries.split_off(..expiries.partition_point(|&(after, _)| after <= chunks));
            free.extend(expired.into_iter().flatten().filter_map(|&(_, block)| self.blocks[block].take()));
            Ok(())
        })?;
        if recycle {
            free.extend(self.blocks.drain(..).filter_map(OnceCell::into_inner));
            let used = BLOCK.min(usize::try_from(tape.end_id).unwrap_or(BLOCK));
            free.iter().flat_map(|block| &block[..used]).for_each(|cell| cell.set(T::zeroed()));
            Block::recycle(free.into_iter());
        }
        Ok(())
    }

    #[inline]
    fn recycle_from(&mut self, id: u64) {
        let keep = id.div_ceil(BLOCK as u64) as usize;
        if keep < self.blocks.len() {
            Block::recycle(self.blocks.drain(keep..).rev().filter_map(OnceCell::into_inner));
        }
    }
}

/// For each block, how many chunks a forward walk passes until it needs the block no more, and the block's
/// index; soonest first.
fn expiries(tape: &Tape) -> Result<&[(usize, usize)]> {
    if let Some(known) = tape.expiries.get() {
        return Ok(known);
    }
    let mut expiries: Vec<_> = (0..=tape.end_id as usize / BLOCK).map(|block| (0, block)).collect();
    let mut chunks = 0;
    tape.for_each_chunk(|chunk| {
        chunks += 1;
        let mut need = |id: u64| expiries[id as usize / BLOCK].0 = chunks;
        (chunk.first_id - 1..chunk.end_id).step_by(BLOCK).chain([chunk.end_id - 1]).for_each(&mut need);
        let mut records = chunk.records();
        while !records.is_empty() {
            records.steps(
                #[inline(always)]
                |step| step.ids.into_iter().for_each(&mut need),
            );
            for operand in records.frame().iter().flat_map(Frame::runs).flat_map(Run::operands) {
                if let Operand::Active(id) = operand {
                    need(id);
                }
            }
        }
        Ok(())
    })?;
    expiries.sort_unstable();
    Ok(tape.expiries.get_or_init(|| expiries))
}

impl<'a, T: Pod> Slots<'a, T> {
    /// The block that holds `id`.
    #[inline(always)]
    pub fn block(self, id: u64) -> &'a [Cell<T>; BLOCK] {
        self.0[(id / BLOCK as u64) as usize].get_or_init(|| Block::zeroed(self.0.len() > FEW_BLOCKS))
    }

    /// A block that a backward walk will soon reach from `id`, to be prefetched: uses of values that
    /// lie a little way back would otherwise each wait for main memory.
    pub fn block_ahead(self, id: u64) -> &'a [Cell<T>; BLOCK] {
        match self.0[(id / BLOCK as u64).saturating_sub(BLOCKS_AHEAD) as usize].get() {
            Some(block) => block,
            None => self.block(id),
        }
    }

    #[inline(always)]
    pub fn at(self, id: u64) -> &'a Cell<T> {
        &self.block(id)[id as usize % BLOCK]
    }

    /// Visits the slots of `len` ids from `first` on, a piece at a time, with the piece's place among them.
    #[inline(always)]
    pub fn pieces(self, first: u64, len: usize, mut visit: impl FnMut(&[Cell<T>], Range<usize>)) {
        let mut done = 0;
        while done < len {
            let id = first + done as u64;
            let slots = &self.block(id)[id as usize % BLOCK..];
            let count = slots.len().min(len - done);
            visit(&slots[..count], done..done + count);
            done += count;
        }
    }

    pub fn clear_results(self, frame: &Frame<'_>) {
        // A gap may be vast, and nothing refers to it.
        if frame.kind != FrameKind::Gap {
            self.pieces(frame.id, frame.results as usize, |slots, _| {
                slots.iter().for_each(|slot| slot.set(T::zeroed()))
            });
        }
    }
}
