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

/// Invariant: while `last < limit`, `codes + last` and the `MAX_STEP_BYTES - 1` bytes below `data` are
/// distinct free bytes of the open chunk.
struct Cursor {
    /// The id of the latest record.
    last: Cell<u64>,
    limit: Cell<u64>,
    floor: Cell<u64>,
    /// Plus `last`, the place of the next code.
    codes: Cell<*mut u8>,
    /// The start of the latest record's data.
    data: Cell<*mut u8>,
}

impl Cursor {
    const fn closed(last: u64) -> Self {
        let (codes, data) = (Cell::new(ptr::null_mut()), Cell::new(ptr::null_mut()));
        Cursor { last: Cell::new(last), limit: Cell::new(0), floor: Cell::new(last), codes, data }
    }

    /// # Safety
    /// `last` is `self.last`, and the open chunk has room for the step.
    #[inline(always)]
    unsafe fn put(
        &self,
        last: u64,
        op: Op,
        sources: [Source; 2],
        offsets: [u64; 2],
        values: [f64; 3],
    ) -> u64 {
        let layout = Layout::new(op, sources);
        let size = usize::from(layout.size);
        let code = self.codes.get().wrapping_add(last as usize);
        // SAFETY: the caller vouches that these bytes are free and in the open chunk, to which no
        // reference exists while it is open.
        unsafe {
            if size > 0 {
                let data = self.data.get().sub(size);
                layout.write(std::slice::from_raw_parts_mut(data, size), offsets.map(|at| at as u32), values);
                self.data.set(data);
            }
            code.write(encode(op, sources));
        }
        self.last.set(last + 1);
        last + 1
    }
}

struct Idle(Cursor);
// SAFETY: its limit is 0 and no `Writer` owns it, so it is only ever read.
unsafe impl Sync for Idle {}
static IDLE: Idle = Idle(Cursor::closed(0));

thread_local! {
    // A pointer, since a cursor inside the thread-local records half as fast: loads through the segment
    // register wait for the previous store.
    static CURRENT: Cell<*const Cursor> = const { Cell::new(&raw const IDLE.0) };
}

/// Runs `write`, which calls no other code, if the current chunk has room for one more step.
#[inline(always)]
fn with_room(write: impl FnOnce(&Cursor, u64) -> Option<u64>) -> Option<u64> {
    // SAFETY: it points to `IDLE` or into a `Writer` of this thread, which resets it when dropped.
    let cursor = unsafe { &*CURRENT.get() };
    let last = cursor.last.get();
    if last < cursor.limit.get() { write(cursor, last) } else { None }
}

/// Records an operation on two values of the current recording, and returns its id. `None` leaves all
/// other cases, and the change of chunk, to the caller.
#[inline(always)]
pub(crate) fn binary(op: Op, [a, b]: [u64; 2], values: [f64; 3]) -> Option<u64> {
    with_room(
        #[inline(always)]
        |cursor, last| {
            let offsets = [a.wrapping_sub(cursor.floor.get()), b.wrapping_sub(cursor.floor.get())];
            // SAFETY: `with_room` checked the limit.
            unsafe {
                if b == last {
                    (offsets[0] < REACH).then(|| cursor.put(last, op, [Offset, Previous], offsets, values))
                } else if a == last {
                    (offsets[1] < REACH).then(|| cursor.put(last, op, [Previous, Offset], offsets, values))
                } else {
                    (offsets[0] | offsets[1] < REACH)
                        .then(|| cursor.put(last, op, [Offset, Offset], offsets, values))
                }
            }
        },
    )
}

/// Like [`binary`], where only the operand at `SIDE` is active.
#[inline(always)]
pub(crate) fn single<const SIDE: usize>(op: Op, id: u64, values: [f64; 3]) -> Option<u64> {
    let sources = |source| match (SIDE, op.arity()) {
        (0, 1) => [source, Absent],
        (0, _) => [source, Constant],
        _ => [Constant, source],
    };
    with_room(
        #[inline(always)]
        |cursor, last| {
            let offset = id.wrapping_sub(cursor.floor.get());
            // SAFETY: `with_room` checked the limit.
            unsafe {
                if id == last {
                    Some(cursor.put(last, op, sources(Previous), [0; 2], values))
                } else {
                    (offset < REACH).then(|| cursor.put(last, op, sources(Offset), [offset; 2], values))
                }
            }
        },
    )
}

/// Owns a cursor and the chunk that it writes to. All ids here are those that `Var`s carry.
pub(crate) struct Writer {
    cursor: std::rc::Rc<Cursor>,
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
        let writer = Writer { cursor: Cursor::closed(start).into(), open: RefCell::new(open) };
        writer.set_next_code(ptr::null_mut());
        writer
    }

    /// Sends this thread's arithmetic to `writer`.
    pub fn make_current(writer: Option<&Writer>) {
        CURRENT.set(writer.map_or(&raw const IDLE.0, |writer| &raw const *writer.cursor));
    }

    pub fn last(&self) -> u64 {
        self.cursor.last.get()
    }

    pub fn floor(&self) -> u64 {
        self.cursor.floor.get()
    }

    fn next_code(&self) -> *mut u8 {
        self.cursor.codes.get().wrapping_add(self.last() as usize)
    }

    fn set_next_code(&self, place: *mut u8) {
        self.cursor.codes.set(place.wrapping_sub(self.last() as usize));
    }

    /// Free bytes in the open chunk.
    pub fn room(&self) -> usize {
        self.cursor.data.get().addr() - self.next_code().addr()
    }

    /// Lets inlined arithmetic write as many steps as surely fit, or none.
    pub fn allow_inline(&self, allow: bool) {
        self.cursor.limit.set(if allow { self.last() + (self.room() / MAX_STEP_BYTES) as u64 } else { 0 });
    }

    /// Goes on in `buffer`, and returns the chunk written so far, its ids counted from `start`.
    pub fn switch(&self, mut buffer: Buffer, floor: u64, start: u64) -> StoredChunk {
        let std::ops::Range { start: base, end } = buffer.as_mut_ptr_range();
        let first_id = self.last() + 1;
        let full = self.open.replace(OpenChunk { buffer, base, first_id });
        let chunk = StoredChunk {
            buffer: full.buffer,
            records: self.next_code().addr() - full.base.addr(),
            data_start: self.cursor.data.get().addr() - full.base.addr(),
            ids: full.first_id - start..first_id - start,
            floor: self.floor() - start,
        };
        self.allow_inline(false);
        self.set_next_code(base);
        self.cursor.data.set(end);
        self.cursor.floor.set(floor);
        chunk
    }

    /// Appends a record that takes `ids` ids, and returns the first. `fill` writes its `size` data bytes.
    #[inline]
    pub fn append(&self, code: u8, size: usize, ids: u64, fill: impl FnOnce(&mut [u8])) -> u64 {
        assert!(size < self.room(), "room was reserved");
        // The borrow keeps `fill` from switching the buffer away.
        let _open = self.open.borrow();
        self.allow_inline(false);
        let (id, place, data) =
            (self.last() + 1, self.next_code(), self.cursor.data.get().wrapping_sub(size));
        self.cursor.data.set(data);
        self.cursor.last.set(id + ids - 1);
        self.set_next_code(place.wrapping_add(1));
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
        if ptr::eq(CURRENT.get(), &*self.cursor) {
            Writer::make_current(None);
        }
    }
}
