//! Blocks of zeroed cells, cut from huge pages and reused. On small pages, a sweep spends more time on
//! address translation than on arithmetic.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use bytemuck::Pod;

use super::buffer::{Buffer, LARGE};

/// The cells in a block.
pub(crate) const BLOCK: usize = 1 << 13;

pub(crate) struct Block<T> {
    cells: NonNull<[Cell<T>; BLOCK]>,
    /// Keeps the memory alive; never read.
    _slab: Rc<Buffer>,
}

impl<T> std::ops::Deref for Block<T> {
    type Target = [Cell<T>; BLOCK];
    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        // SAFETY: `cut` made this from an aligned, initialised part of the slab that no other block has,
        // and the slab's bytes neither move nor are reached in any other way.
        unsafe { self.cells.as_ref() }
    }
}

thread_local! {
    /// Idle blocks: one `Vec<Block<T>>` for each `T`.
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

impl<T: Pod> Block<T> {
    /// `is_one_of_many` says that more will be wanted.
    #[cold]
    pub fn zeroed(is_one_of_many: bool) -> Self {
        with_spare(|spare| {
            if spare.is_empty() {
                spare.extend(Self::cut(if is_one_of_many {
                    LARGE.div_ceil(BLOCK * size_of::<T>())
                } else {
                    1
                }));
            }
            spare.pop().expect("a slab has a block")
        })
    }

    fn cut(count: usize) -> Vec<Self> {
        let mut slab = Buffer::zeroed(count * BLOCK * size_of::<T>());
        let parts = bytemuck::cast_slice_mut::<u8, T>(&mut slab).as_chunks_mut::<BLOCK>().0;
        let parts: Vec<_> = parts.iter_mut().map(|part| NonNull::from(part).cast()).collect();
        let slab = Rc::new(slab);
        parts.into_iter().map(|cells| Block { cells, _slab: slab.clone() }).collect()
    }

    /// Takes back blocks that are all zero again.
    pub fn recycle(blocks: impl Iterator<Item = Self>) {
        with_spare(|spare| spare.extend(blocks));
    }
}

pub(crate) fn release() {
    SPARE.take();
}

/// Asks for a cell's cache line ahead of its use.
#[inline(always)]
pub(crate) fn prefetch<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect but on speed.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_place.cast());
    }
}
