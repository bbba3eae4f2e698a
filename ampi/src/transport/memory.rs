//! The memory that operations in flight use: staging buffers, and users' buffers on loan.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::rc::Rc;

use super::Transport;
use crate::Error;

/// Bytes aligned for any number.
#[derive(Default)]
pub(crate) struct Buffer {
    words: Box<[f64]>,
    bytes: usize,
}

impl Buffer {
    pub fn copy_of(bytes: &[u8]) -> Self {
        Self { words: bytemuck::pod_collect_to_vec(bytes).into(), bytes: bytes.len() }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.bytes]
    }

    #[inline]
    pub fn doubles(&self) -> &[f64] {
        &self.words[..self.bytes / 8]
    }

    #[inline]
    pub fn doubles_mut(&mut self) -> &mut [f64] {
        &mut self.words[..self.bytes / 8]
    }
}

/// Spare buffers, by the logarithm of their size, so that staging neither allocates nor clears.
pub(crate) struct Pool(RefCell<[Vec<Box<[f64]>>; usize::BITS as usize]>);

impl Pool {
    /// Each size keeps this many words, or [`Self::FEWEST`] buffers if that is more.
    const WORDS: usize = 1 << 14;
    const FEWEST: usize = 4;

    pub fn new() -> Self {
        Self(RefCell::new(std::array::from_fn(|_| Vec::new())))
    }

    /// A buffer with arbitrary contents.
    #[inline]
    pub fn take(&self, bytes: usize) -> Buffer {
        if bytes == 0 {
            return Buffer::default();
        }
        let words = bytes.div_ceil(8).next_power_of_two();
        let spare = self.0.borrow_mut()[words.ilog2() as usize].pop();
        Buffer { words: spare.unwrap_or_else(|| vec![0.0; words].into()), bytes }
    }

    #[inline]
    pub fn give(&self, buffer: Buffer) {
        if buffer.words.len().is_power_of_two() {
            let size = buffer.words.len().ilog2();
            let spares = &mut self.0.borrow_mut()[size as usize];
            if spares.len() < Self::FEWEST.max(Self::WORDS >> size) {
                spares.push(buffer.words);
            }
        }
    }

    #[inline]
    pub fn reclaim(&self, memory: Memory) {
        if let Held::Owned(buffer) = memory.0 {
            self.give(buffer);
        }
    }
}

/// A buffer that stays where it is while a nonblocking operation uses it.
pub(crate) struct Memory(Held);

enum Held {
    Owned(Buffer),
    Lent { bytes: NonNull<[u8]>, writable: bool, lasts: Rc<Cell<bool>> },
}

impl Default for Memory {
    #[inline]
    fn default() -> Self {
        Buffer::default().into()
    }
}

impl From<Buffer> for Memory {
    #[inline]
    fn from(buffer: Buffer) -> Self {
        Self(Held::Owned(buffer))
    }
}

impl Memory {
    /// The contents of a staging buffer.
    pub fn doubles(&self) -> &[f64] {
        bytemuck::cast_slice(self.bytes())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Held::Owned(buffer) => buffer.bytes(),
            Held::Lent { bytes, lasts, .. } => {
                assert!(lasts.get(), "a buffer was used after its scope");
                // SAFETY: the scope is still running, and the bytes are borrowed for longer than it.
                unsafe { bytes.as_ref() }
            }
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Held::Owned(buffer) => buffer.bytes_mut(),
            Held::Lent { bytes, writable, lasts } => {
                assert!(*writable && lasts.get(), "a buffer was used after its scope");
                // SAFETY: the scope is still running, and the bytes are borrowed uniquely for longer than it.
                unsafe { bytes.as_mut() }
            }
        }
    }
}

/// Lets operations use buffers borrowed for `'s` (sent) and `'r` (received) without copying them.
pub struct Loan<'s, 'r> {
    /// Whether the scope is running. Every lent [`Memory`] holds a clone.
    lasts: Rc<Cell<bool>>,
    /// Invariant, so that neither lifetime can be shortened to end inside the scope.
    borrows: PhantomData<(Cell<&'s ()>, Cell<&'r ()>)>,
}

impl<'s, 'r> Loan<'s, 'r> {
    /// Runs `body` with a loan. If memory is still lent when it returns or unwinds, MPI could go on
    /// using that memory, so the job is aborted with the error that `complaint` makes of the result.
    pub(crate) fn scope<R>(
        transport: &dyn Transport,
        body: impl FnOnce(Self) -> R,
        complaint: impl Fn(Option<&R>) -> Error,
    ) -> R {
        struct Guard<'a, R, F: Fn(Option<&R>) -> Error> {
            lasts: Rc<Cell<bool>>,
            transport: &'a dyn Transport,
            complaint: F,
            result: PhantomData<fn(&R)>,
        }
        impl<R, F: Fn(Option<&R>) -> Error> Guard<'_, R, F> {
            fn end(&self, result: Option<&R>) {
                if self.lasts.replace(false) && Rc::strong_count(&self.lasts) > 1 {
                    self.transport.abort((self.complaint)(result));
                }
            }
        }
        impl<R, F: Fn(Option<&R>) -> Error> Drop for Guard<'_, R, F> {
            fn drop(&mut self) {
                self.end(None);
            }
        }

        let guard = Guard { lasts: Rc::new(Cell::new(true)), transport, complaint, result: PhantomData };
        let result = body(Self { lasts: guard.lasts.clone(), borrows: PhantomData });
        guard.end(Some(&result));
        result
    }

    pub(crate) fn lend(&self, bytes: &'s [u8]) -> Memory {
        Memory(Held::Lent { bytes: bytes.into(), writable: false, lasts: self.lasts.clone() })
    }

    pub(crate) fn lend_mut(&self, bytes: &'r mut [u8]) -> Memory {
        Memory(Held::Lent { bytes: bytes.into(), writable: true, lasts: self.lasts.clone() })
    }
}
