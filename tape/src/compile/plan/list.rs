//! A growing list for the plan's bulk.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::record::buffer::Buffer;

/// Like a `Vec`, but on huge pages, and its memory leaves the process when it is dropped. From the heap,
/// the plan's many lists would stay resident long after compiling.
#[derive(Default)]
pub(crate) struct List<T> {
    buffer: Buffer,
    bytes: usize,
    items: PhantomData<T>,
}

impl<T: Pod> List<T> {
    pub fn with_capacity(count: usize) -> Self {
        List { buffer: Buffer::zeroed(count * size_of::<T>()), bytes: 0, items: PhantomData }
    }

    /// Appends `count` items, for the caller to set.
    #[inline(always)]
    pub fn grow(&mut self, count: usize) -> &mut [T] {
        let (start, end) = (self.bytes, self.bytes + count * size_of::<T>());
        if end > self.buffer.len() {
            self.reallocate(end);
        }
        self.bytes = end;
        bytemuck::cast_slice_mut(&mut self.buffer[start..end])
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.grow(1)[0] = item;
    }

    #[cold]
    fn reallocate(&mut self, bytes: usize) {
        // Mapped pages cost nothing until they are touched, so large lists can grow in few steps.
        let mut larger = Buffer::zeroed(bytes * if bytes < 16 << 10 { 2 } else { 8 });
        larger[..self.bytes].copy_from_slice(&self.buffer[..self.bytes]);
        self.buffer = larger;
    }
}

impl<T: Pod> Deref for List<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.buffer[..self.bytes])
    }
}

impl<T: Pod> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.buffer[..self.bytes])
    }
}
