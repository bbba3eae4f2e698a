//! Memory for chunks. Fresh pages cost several times a warm gradient, so buffers are reused.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// The default size of a chunk: two huge pages.
pub(crate) const LARGE: usize = 4 << 20;
/// The most that a tape's first chunk takes, so that small tapes stay small.
pub(crate) const SMALL: usize = 64 << 10;

enum Memory {
    /// Words, for their alignment, and the length in bytes.
    Heap(Vec<u64>, usize),
    Mapped(MmapMut),
}

/// Bytes of arbitrary content that stay at one address, a multiple of 8.
pub(crate) struct Buffer(Memory);

thread_local! {
    /// Idle buffers of the sizes `SMALL` and `LARGE`.
    static POOL: RefCell<[Vec<Memory>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

fn pool_of(len: usize) -> Option<usize> {
    [SMALL, LARGE].iter().position(|&size| size == len)
}

impl Buffer {
    pub fn with_len(len: usize) -> Self {
        let warm = pool_of(len).and_then(|pool| POOL.try_with(|all| all.borrow_mut()[pool].pop()).ok()?);
        warm.map_or_else(|| Self::zeroed(len), Buffer)
    }

    pub fn zeroed(len: usize) -> Self {
        // Unlike the heap's, mapped memory surely goes back to the system when freed.
        if len <= SMALL {
            return Buffer(Memory::Heap(vec![0; len.div_ceil(8)], len));
        }
        let map =
            MmapMut::map_anon(len).unwrap_or_else(|error| panic!("cannot allocate {len} bytes: {error}"));
        // Only a hint: small pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Buffer(Memory::Mapped(map))
    }

    /// Gives the memory back, where dropping would keep it for reuse.
    pub fn free(mut self) {
        self.0 = Memory::Heap(Vec::new(), 0);
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Buffer(Memory::Heap(Vec::new(), 0))
    }
}

impl Deref for Buffer {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Memory::Heap(words, len) => &bytemuck::cast_slice(words)[..*len],
            Memory::Mapped(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Heap(words, len) => &mut bytemuck::cast_slice_mut(words)[..*len],
            Memory::Mapped(bytes) => bytes,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = pool_of(self.len()) {
            let memory = std::mem::replace(&mut self.0, Memory::Heap(Vec::new(), 0));
            // While the thread exits there is no pool, and the memory is simply freed.
            let _ = POOL.try_with(|all| all.borrow_mut()[pool].push(memory));
        }
    }
}

pub(crate) fn release() {
    POOL.take();
}
