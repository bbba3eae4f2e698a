//! Something for each id of a tape, allocated in blocks on first touch.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use bytemuck::Pod;

use super::{Frame, FrameKind, Records};
use crate::{Result, Tape};

const BLOCK_SHIFT: u32 = 13;
pub(crate) const BLOCK: usize = 1 << BLOCK_SHIFT;

type Block<T> = Box<[Cell<T>; BLOCK]>;

thread_local! {
    /// Zeroed blocks left by earlier walks: one `Vec<Block<T>>` for each `T`.
    static SPARE: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

fn with_spare<T: Pod, R>(work: impl FnOnce(&mut Vec<Block<T>>) -> R) -> R {
    SPARE.with_borrow_mut(|types| {
        if let Some(blocks) = types.iter_mut().find_map(|blocks| blocks.downcast_mut()) {
            return work(blocks);
        }
        let mut blocks = Vec::new();
        let result = work(&mut blocks);
        types.push(Box::new(blocks));
        result
    })
}

pub(crate) fn release() {
    SPARE.take();
}

#[cold]
fn zeroed_block<T: Pod>() -> Block<T> {
    with_spare(Vec::pop).unwrap_or_else(|| {
        vec![Cell::new(T::zeroed()); BLOCK].try_into().unwrap_or_else(|_| unreachable!("the length is BLOCK"))
    })
}

/// A `T` for each id, zero until set.
pub(crate) struct Store<T> {
    blocks: Vec<OnceCell<Block<T>>>,
}

/// A store's table of blocks, which loops keep in registers.
#[derive(Clone, Copy)]
pub(crate) struct Slots<'a, T>(&'a [OnceCell<Block<T>>]);

impl<T: Pod> Store<T> {
    pub fn new(end_id: u64) -> Self {
        Store { blocks: (0..=end_id >> BLOCK_SHIFT).map(|_| OnceCell::new()).collect() }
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

    #[inline]
    fn recycle_from(&mut self, id: u64) {
        let keep = id.div_ceil(BLOCK as u64) as usize;
        if keep < self.blocks.len() {
            with_spare(|spare| {
                spare.extend(self.blocks.drain(keep..).rev().filter_map(OnceCell::into_inner))
            });
        }
    }
}

impl<'a, T: Pod> Slots<'a, T> {
    /// The block that holds `id`.
    #[inline(always)]
    pub fn block(self, id: u64) -> &'a [Cell<T>; BLOCK] {
        self.0[(id >> BLOCK_SHIFT) as usize].get_or_init(zeroed_block)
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
