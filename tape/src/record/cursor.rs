//! The write position of the current recording: the code that is inlined into users' arithmetic.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr;

use super::buffer::Buffer;
use super::chunk::StoredChunk;
use super::code::Source::{self, Absent, Constant, Offset, Previous};
use super::code::{Layout, MAX_STEP_BYTES, encode};
use crate::op::Op;

/// Operand offsets stay below this.
pub(crate) const REACH: u64 = 1 << 31;

/// What every record moves.
#[derive(Clone, Copy)]
struct Position {
    /// The id of the latest record.
    last: u64,
    /// The start of the latest record's data.
    data: *mut u8,
}

/// Invariant: while `last < limit`, `codes + last` and the `MAX_STEP_BYTES - 1` bytes below `data` are
/// distinct free bytes of the open chunk of the writer that `owner` names.
#[repr(C)]
struct Cursor {
    last: Cell<u64>,
    limit: Cell<u64>,
    // Kept apart from `last`, lest the two be moved as one vector.
    data: Cell<*mut u8>,
    floor: Cell<u64>,
    /// Plus `last`, the place of the next code.
    codes: Cell<*mut u8>,
    /// The id from which the writer counts, or 0.
    owner: Cell<u64>,
}

thread_local! {
    static CURRENT: Cursor = const { Cursor::closed(0) };
}

impl Cursor {
    const fn closed(start: u64) -> Self {
        let (codes, data) = (
            Cell::new(ptr::without_provenance_mut(start.wrapping_neg() as usize)),
            Cell::new(ptr::null_mut()),
        );
        Cursor {
            last: Cell::new(start),
            limit: Cell::new(0),
            floor: Cell::new(start),
            codes,
            data,
            owner: Cell::new(start),
        }
    }

    /// Lends out the thread's cursor.
    ///
    /// # Safety
    /// The reference does not outlive the thread.
    #[inline(always)]
    unsafe fn current<'a>() -> &'a Cursor {
        // SAFETY: the thread-local has no destructor, so it lives as long as the thread.
        unsafe { &*CURRENT.with(ptr::from_ref) }
    }

    #[inline(always)]
    fn position(&self) -> Position {
        Position { last: self.last.get(), data: self.data.get() }
    }

    /// # Safety
    /// `at` is this cursor's position, and is below the limit.
    #[inline(always)]
    unsafe fn put(
        &self,
        at: Position,
        op: Op,
        sources: [Source; 2],
        offsets: [u64; 2],
        values: [f64; 3],
    ) -> Position {
        let layout = Layout::new(op, sources);
        let size = usize::from(layout.size);
        let code = self.codes.get().wrapping_add(at.last as usize);
        // SAFETY: by the invariant these bytes are free and in the open chunk, to which no reference
        // exists while it is open.
        unsafe {
            let data = at.data.sub(size);
            layout.write(std::slice::from_raw_parts_mut(data, size), offsets.map(|at| at as u32), values);
            code.write(encode(op, sources));
            Position { last: at.last + 1, data }
        }
    }

    /// Moves on to `written`, or else calls `declined`. Returns the id of the operation's result.
    ///
    /// Every path ends by storing the position, so the compiler knows it at the next operation and keeps it
    /// in registers. Reloading it would make each operation wait for the stores of the one before.
    #[inline(always)]
    fn advance(&self, written: Option<Position>, declined: impl FnOnce() -> u64) -> u64 {
        let (id, at) = match written {
            Some(at) => (at.last, at),
            None => (declined(), self.position()),
        };
        self.last.set(at.last);
        self.data.set(at.data);
        id
    }

    fn next_code(&self) -> *mut u8 {
        self.codes.get().wrapping_add(self.last.get() as usize)
    }

    fn set_next_code(&self, place: *mut u8) {
        self.codes.set(place.wrapping_sub(self.last.get() as usize));
    }

    fn swap(&self, other: &Cursor) {
        self.last.swap(&other.last);
        self.limit.swap(&other.limit);
        self.data.swap(&other.data);
        self.floor.swap(&other.floor);
        self.codes.swap(&other.codes);
        self.owner.swap(&other.owner);
    }
}

/// Records an operation on two values of the current recording, and returns its id. All other cases, and
/// the change of chunk, are left to `declined`.
#[inline(always)]
pub(crate) fn binary(op: Op, [a, b]: [u64; 2], values: [f64; 3], declined: impl FnOnce() -> u64) -> u64 {
    // SAFETY: the reference stays in this call.
    let cursor = unsafe { Cursor::current() };
    let (at, floor) = (cursor.position(), cursor.floor.get());
    let offsets = [a.wrapping_sub(floor), b.wrapping_sub(floor)];
    // SAFETY: the first test checks the limit.
    let written = unsafe {
        if at.last >= cursor.limit.get() {
            None
        } else if b == at.last && offsets[0] < REACH {
            Some(cursor.put(at, op, [Offset, Previous], offsets, values))
        } else if a == at.last && offsets[1] < REACH {
            Some(cursor.put(at, op, [Previous, Offset], offsets, values))
        } else if offsets[0] | offsets[1] < REACH {
            Some(cursor.put(at, op, [Offset, Offset], offsets, values))
        } else {
            None
        }
    };
    cursor.advance(written, declined)
}

/// Like [`binary`], where only the operand at `SIDE` is active.
#[inline(always)]
pub(crate) fn single<const SIDE: usize>(
    op: Op,
    id: u64,
    values: [f64; 3],
    declined: impl FnOnce() -> u64,
) -> u64 {
    // SAFETY: the reference stays in this call.
    let cursor = unsafe { Cursor::current() };
    let (at, offset) = (cursor.position(), id.wrapping_sub(cursor.floor.get()));
    let mut sources = [if op.arity() == 2 { Constant } else { Absent }; 2];
    // SAFETY: the first test checks the limit.
    let written = unsafe {
        if at.last >= cursor.limit.get() {
            None
        } else if id == at.last {
            sources[SIDE] = Previous;
            Some(cursor.put(at, op, sources, [0; 2], values))
        } else if offset < REACH {
            sources[SIDE] = Offset;
            Some(cursor.put(at, op, sources, [offset; 2], values))
        } else {
            None
        }
    };
    cursor.advance(written, declined)
}

/// Owns a cursor and the chunk that it writes to. All ids here are those that `Var`s carry.
pub(crate) struct Writer {
    start: u64,
    /// Its cursor; or, while that is the thread's, a closed one with no owner.
    parked: Cursor,
    open: RefCell<OpenChunk>,
}

struct OpenChunk {
    buffer: Buffer,
    /// The buffer's address, taken once so that all writes derive from one borrow.
    base: *mut u8,
    first_id: u64,
}

impl Writer {
    /// A writer with no room, whose first record will have the id `start + 1`.
    pub fn new(start: u64) -> Self {
        let open = OpenChunk { buffer: Buffer::default(), base: ptr::null_mut(), first_id: start + 1 };
        Writer { start, parked: Cursor::closed(start), open: RefCell::new(open) }
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.parked.owner.get() != self.start
    }

    /// Sends this thread's arithmetic here, or stops doing so. Only one writer is current at a time.
    pub fn set_current(&self, current: bool) {
        if current != self.is_current() {
            CURRENT.with(|thread| {
                assert!(!current || thread.owner.get() == 0, "another writer is current");
                thread.swap(&self.parked);
            });
        }
    }

    #[inline]
    fn cursor(&self) -> &Cursor {
        // SAFETY: a writer holds pointers, so neither it nor a borrow of it leaves its thread.
        if self.is_current() { unsafe { Cursor::current() } } else { &self.parked }
    }

    #[inline]
    pub fn last(&self) -> u64 {
        self.cursor().last.get()
    }

    #[inline]
    pub fn floor(&self) -> u64 {
        self.cursor().floor.get()
    }

    /// Free bytes in the open chunk.
    #[inline]
    pub fn room(&self) -> usize {
        self.cursor().data.get().addr() - self.cursor().next_code().addr()
    }

    /// Lets inlined arithmetic write as many steps as surely fit, or none.
    #[inline]
    pub fn allow_inline(&self, allow: bool) {
        self.cursor().limit.set(if allow { self.last() + (self.room() / MAX_STEP_BYTES) as u64 } else { 0 });
    }

    /// Goes on in `buffer`, and returns the chunk written so far, with ids counted within its tape.
    pub fn switch(&self, mut buffer: Buffer, floor: u64) -> StoredChunk {
        let std::ops::Range { start: base, end } = buffer.as_mut_ptr_range();
        let (cursor, first_id) = (self.cursor(), self.last() + 1);
        let full = self.open.replace(OpenChunk { buffer, base, first_id });
        let chunk = StoredChunk {
            buffer: full.buffer,
            records: cursor.next_code().addr() - full.base.addr(),
            data_start: cursor.data.get().addr() - full.base.addr(),
            ids: full.first_id - self.start..first_id - self.start,
            floor: self.floor() - self.start,
        };
        self.allow_inline(false);
        cursor.set_next_code(base);
        cursor.data.set(end);
        cursor.floor.set(floor);
        chunk
    }

    /// Appends a record that takes `ids` ids, and returns the first. `fill` writes its `size` data bytes.
    #[inline]
    pub fn append(&self, code: u8, size: usize, ids: u64, fill: impl FnOnce(&mut [u8])) -> u64 {
        assert!(size < self.room(), "room was reserved");
        // The borrow keeps `fill` from switching the buffer away.
        let (_open, cursor) = (self.open.borrow(), self.cursor());
        self.allow_inline(false);
        let (id, place, data) = (self.last() + 1, cursor.next_code(), cursor.data.get().wrapping_sub(size));
        cursor.data.set(data);
        cursor.last.set(id + ids - 1);
        cursor.set_next_code(place.wrapping_add(1));
        // SAFETY: these bytes were free bytes of the open chunk, and the cursor has now passed them.
        unsafe {
            place.write(code);
            fill(std::slice::from_raw_parts_mut(data, size));
        }
        id
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.set_current(false);
    }
}
