//! Something for each id of a tape, allocated in blocks on first touch.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use bytemuck::Pod;

use super::block::{BLOCK, Block, prefetch};
use super::tape::Backwards;
use super::{Frame, FrameKind, Records};
use crate::Result;

/// A store of more blocks than this takes them from huge pages.
const FEW_BLOCKS: usize = 16;

/// How far ahead a walk prefetches.
const BYTES_AHEAD: usize = 512 << 10;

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
        tape: impl Backwards,
        recycle: bool,
        mut advance: impl FnMut(&mut Records<'_>, Slots<'_, T>) -> Result<()>,
    ) -> Result<()> {
        tape.for_each_chunk_back(&mut |chunk| {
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

    /// Has those of the `wanted` blocks that are yet to be made come from `free`. They are *not* zeroed.
    pub fn refill(&mut self, wanted: Range<usize>, free: &mut Vec<Block<T>>) {
        let missing = self.blocks[wanted].iter_mut().filter(|slot| slot.get().is_none());
        missing
            .zip(std::iter::from_fn(|| free.pop()))
            .for_each(|(slot, block)| *slot = OnceCell::from(block));
    }

    /// Takes a block out, if it was made.
    pub fn remove(&mut self, block: usize) -> Option<Block<T>> {
        self.blocks[block].take()
    }

    #[inline]
    fn recycle_from(&mut self, id: u64) {
        let keep = id.div_ceil(BLOCK as u64) as usize;
        if keep < self.blocks.len() {
            Block::recycle(self.blocks.drain(keep..).rev().filter_map(OnceCell::into_inner));
        }
    }
}

impl<'a, T: Pod> Slots<'a, T> {
    /// The block that holds `id`.
    #[inline(always)]
    pub fn block(self, id: u64) -> &'a [Cell<T>; BLOCK] {
        self.0[(id / BLOCK as u64) as usize].get_or_init(|| Block::zeroed(self.0.len() > FEW_BLOCKS))
    }

    /// The slots of the block that holds `id`, up to its own.
    #[inline(always)]
    pub fn up_to(self, id: u64) -> &'a [Cell<T>] {
        &self.block(id)[..=id as usize % BLOCK]
    }

    /// The bytes from the slot of `id` to one that a backward walk will soon reach, to be prefetched: uses
    /// of values that lie a little way back would otherwise each wait for main memory.
    pub fn distance_ahead(self, id: u64) -> usize {
        let ahead = self.existing(id.saturating_sub((BYTES_AHEAD / size_of::<T>()) as u64));
        ahead.map_or(0, |ahead| ahead.as_ptr().addr().wrapping_sub(self.at(id).as_ptr().addr()))
    }

    /// The slot of `id`, unless its block is yet to be made.
    #[inline(always)]
    pub fn existing(self, id: u64) -> Option<&'a Cell<T>> {
        Some(&self.0.get((id / BLOCK as u64) as usize)?.get()?[id as usize % BLOCK])
    }

    #[inline(always)]
    pub fn at(self, id: u64) -> &'a Cell<T> {
        &self.block(id)[id as usize % BLOCK]
    }

    /// The slot of `id`, for a backward walk, whose next uses tend to lie a little below.
    #[inline(always)]
    pub fn at_and_below(self, id: u64) -> &'a Cell<T> {
        let slot = self.at(id);
        prefetch(slot.as_ptr().wrapping_byte_sub(1024));
        slot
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

    pub fn clear(self, first: u64, len: u64) {
        self.pieces(first, len as usize, |slots, _| slots.iter().for_each(|slot| slot.set(T::zeroed())));
    }

    pub fn clear_results(self, frame: &Frame<'_>) {
        // A gap may be vast, and nothing refers to it.
        if frame.kind != FrameKind::Gap {
            self.clear(frame.id, frame.results);
        }
    }
}
