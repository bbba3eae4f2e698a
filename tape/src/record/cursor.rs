//! The write position of the current recording: the code that is inlined into users' arithmetic.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::hint::cold_path;
use std::ptr;

use super::buffer::Buffer;
use super::chunk::{Chunk, StoredChunk};
use super::code::Source::{self, Absent, Constant, Offset, Previous};
use super::code::{Layout, MAX_STEP_BYTES, encode};
use crate::op::Op;

/// Inlined arithmetic stops once the latest id is this far above the floor, so offsets fit 32 bits.
pub(crate) const REACH: u64 = 1 << 31;
/// How many codes can wait for their move into the chunk.
const WAITING: u64 = 2048;

/// What every record moves.
#[derive(Clone, Copy)]
struct Position {
    /// The id of the latest record.
    last: u64,
    /// The start of the latest record's data.
    data: *mut u8,
}

/// Invariant: while `last < limit`, the `MAX_STEP_BYTES - 1` bytes below `data` are free bytes of the open
/// chunk of the writer that `owner` names, and the chunk has room for all codes too.
#[repr(C)]
struct Cursor {
    last: Cell<u64>,
    limit: Cell<u64>,
    // Kept apart from `last`, lest the two be moved as one vector.
    data: Cell<*mut u8>,
    /// Negated, so that an offset takes one instruction.
    minus_floor: Cell<u64>,
    /// The id from which the writer counts, or 0.
    owner: Cell<u64>,
}

#[repr(C, align(64))]
struct Current {
    cursor: Cursor,
    /// The latest codes, each at the id before its own. They wait here as words, because single bytes stored
    /// between the other stores are slow: on Zen 3, 0.6 ns more an operation.
    codes: [Cell<u32>; WAITING as usize],
}

thread_local! {
    static CURRENT: Current = const {
        Current { cursor: Cursor::closed(0), codes: [const { Cell::new(0) }; WAITING as usize] }
    };
}

impl Cursor {
    const fn closed(start: u64) -> Self {
        Cursor {
            last: Cell::new(start),
            limit: Cell::new(0),
            data: Cell::new(ptr::null_mut()),
            minus_floor: Cell::new(start.wrapping_neg()),
            owner: Cell::new(start),
        }
    }

    #[inline(always)]
    fn position(&self) -> Position {
        Position { last: self.last.get(), data: self.data.get() }
    }

    #[inline(always)]
    fn offset(&self, id: u64) -> u64 {
        id.wrapping_add(self.minus_floor.get())
    }

    /// Moves on to `written`; or else calls `declined`, unless all operands are `constant`. Returns the id of
    /// the operation's result.
    ///
    /// Every path ends by storing the position, so the compiler knows it at the next operation and keeps it
    /// in registers. Reloading it would make each operation wait for the stores of the one before.
    #[inline(always)]
    fn advance(
        &self,
        from: Position,
        written: Option<Position>,
        constant: bool,
        declined: impl FnOnce() -> u64,
    ) -> u64 {
        let (id, at) = match written {
            Some(at) => (at.last, at),
            None if constant => (0, from),
            None => {
                let (id, last, data) = (declined(), self.last.as_ptr(), self.data.as_ptr());
                // SAFETY: the cells are live. Volatile reads keep the stores below on this path too.
                (id, unsafe { Position { last: last.read_volatile(), data: data.read_volatile() } })
            }
        };
        self.last.set(at.last);
        self.data.set(at.data);
        id
    }

    fn swap(&self, other: &Cursor) {
        self.last.swap(&other.last);
        self.limit.swap(&other.limit);
        self.data.swap(&other.data);
        self.minus_floor.swap(&other.minus_floor);
        self.owner.swap(&other.owner);
    }
}

impl Current {
    /// Lends out the thread's own.
    ///
    /// # Safety
    /// The reference does not outlive the thread.
    #[inline(always)]
    unsafe fn get<'a>() -> &'a Current {
        // SAFETY: the thread-local has no destructor, so it lives as long as the thread.
        unsafe { &*CURRENT.with(ptr::from_ref) }
    }

    /// # Safety
    /// `at` is the cursor's position, and is below the limit.
    #[inline(always)]
    unsafe fn put(
        &self,
        at: Position,
        op: Op,
        sources: [Source; 2],
        offsets: [u64; 2],
        [a, b, result]: [f64; 3],
    ) -> Option<Position> {
        // SAFETY: the caller's promise is the one needed.
        unsafe {
            self.put_any(
                at,
                op,
                [sources[0], sources[1], Absent],
                [offsets[0], offsets[1], 0],
                [a, b, 0.0, result],
            )
        }
    }

    /// # Safety
    /// As for [`put`](Self::put).
    #[inline(always)]
    unsafe fn put_any(
        &self,
        at: Position,
        op: Op,
        sources: [Source; 3],
        offsets: [u64; 3],
        values: [f64; 4],
    ) -> Option<Position> {
        let layout = Layout::new(op, sources);
        let size = usize::from(layout.size);
        // SAFETY: by the invariant these bytes are free and in the open chunk, to which no reference
        // exists while it is open.
        let data = unsafe { std::slice::from_raw_parts_mut(at.data.sub(size), size) };
        layout.write(data, offsets.map(|at| at as u32), values);
        self.codes[(at.last % WAITING) as usize].set(encode(op, sources).into());
        Some(Position { last: at.last + 1, data: at.data.wrapping_sub(size) })
    }
}

/// No position, on a path that is laid out away from the others.
#[inline(always)]
fn unwritten() -> Option<Position> {
    cold_path();
    None
}

/// Records an operation on two values of the current recording, and returns its id. Constants get the id 0.
/// All other cases, and the change of chunk, are left to `declined`.
#[inline(always)]
pub(crate) fn binary(op: Op, [a, b]: [u64; 2], values: [f64; 3], declined: impl FnOnce() -> u64) -> u64 {
    // SAFETY: the reference stays in this call.
    let current @ Current { cursor, .. } = unsafe { Current::get() };
    let at = cursor.position();
    let (offsets, previous) = ([cursor.offset(a), cursor.offset(b)], cursor.offset(at.last));
    let is_square = op == Op::Mul && a == b;
    // SAFETY: the first test checks the limit.
    let written = unsafe {
        if at.last >= cursor.limit.get() {
            unwritten()
        } else if offsets[0] < previous {
            if b == at.last {
                current.put(at, op, [Offset, Previous], offsets, values)
            } else if is_square {
                current.put(at, Op::Square, [Offset, Absent], offsets, values)
            } else if offsets[1] < previous {
                current.put(at, op, [Offset, Offset], offsets, values)
            } else {
                unwritten()
            }
        } else if a != at.last {
            unwritten()
        } else if is_square {
            current.put(at, Op::Square, [Previous, Absent], offsets, values)
        } else if offsets[1] <= previous {
            current.put(at, op, [Previous, Offset], offsets, values)
        } else {
            unwritten()
        }
    };
    cursor.advance(at, written, a | b == 0, declined)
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
    let current @ Current { cursor, .. } = unsafe { Current::get() };
    let (at, offset) = (cursor.position(), cursor.offset(id));
    let mut sources = [if op.arity() == 2 { Constant } else { Absent }; 2];
    // SAFETY: the first test checks the limit.
    let written = unsafe {
        if at.last >= cursor.limit.get() {
            unwritten()
        } else if id == at.last {
            sources[SIDE] = Previous;
            current.put(at, op, sources, [0; 2], values)
        } else if offset < cursor.offset(at.last) {
            sources[SIDE] = Offset;
            current.put(at, op, sources, [offset; 2], values)
        } else {
            unwritten()
        }
    };
    cursor.advance(at, written, id == 0, declined)
}

/// Whether this is surely the id of a value that the current recording would take as an operand.
#[inline(always)]
pub(crate) fn is_at_hand(id: u64) -> bool {
    CURRENT.with(|Current { cursor, .. }| {
        cursor.limit.get() != 0 && cursor.offset(id) <= cursor.offset(cursor.last.get())
    })
}

/// Like [`binary`], for an operation whose active operands are all offsets: those that `sources` says.
#[inline(always)]
pub(crate) fn by_offsets(
    op: Op,
    sources: [Source; 3],
    ids: [u64; 3],
    values: [f64; 4],
    declined: impl FnOnce() -> u64,
) -> u64 {
    // SAFETY: the reference stays in this call.
    let current @ Current { cursor, .. } = unsafe { Current::get() };
    let (at, offsets) = (cursor.position(), ids.map(|id| cursor.offset(id)));
    let is_own = |side: usize| sources[side] != Offset || offsets[side] <= cursor.offset(at.last);
    let written = if at.last < cursor.limit.get() && is_own(0) && is_own(1) && is_own(2) {
        // SAFETY: the limit is checked.
        unsafe { current.put_any(at, op, sources, offsets, values) }
    } else {
        unwritten()
    };
    cursor.advance(at, written, false, declined)
}

/// Owns a cursor and the chunk that it writes to. All ids here are those that `Var`s carry.
pub(crate) struct Writer {
    start: u64,
    /// Its cursor; or, while that is the thread's, a closed one with no owner.
    parked: Cursor,
    /// The latest id whose code is in the chunk, and the place of the next code.
    coded: Cell<(u64, *mut u8)>,
    open: RefCell<OpenChunk>,
}

struct OpenChunk {
    buffer: Buffer,
    /// The buffer's address, taken once so that all writes derive from one borrow.
    base: *mut u8,
    end: usize,
    first_id: u64,
}

impl Writer {
    /// A writer with no room, whose first record will have the id `start + 1`.
    pub fn new(start: u64) -> Self {
        let open =
            OpenChunk { buffer: Buffer::default(), base: ptr::null_mut(), end: 0, first_id: start + 1 };
        let coded = Cell::new((start, open.base));
        Writer { start, parked: Cursor::closed(start), coded, open: RefCell::new(open) }
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.parked.owner.get() != self.start
    }

    /// Sends this thread's arithmetic here, or stops doing so. Only one writer is current at a time.
    pub fn set_current(&self, current: bool) {
        if current != self.is_current() {
            self.next_code();
            CURRENT.with(|Current { cursor, .. }| {
                assert!(!current || cursor.owner.get() == 0, "another writer is current");
                cursor.swap(&self.parked);
            });
        }
    }

    #[inline]
    fn cursor(&self) -> &Cursor {
        // SAFETY: a writer holds pointers, so neither it nor a borrow of it leaves its thread.
        if self.is_current() { unsafe { &Current::get().cursor } } else { &self.parked }
    }

    #[inline]
    pub fn last(&self) -> u64 {
        self.cursor().last.get()
    }

    #[inline]
    pub fn floor(&self) -> u64 {
        self.cursor().minus_floor.get().wrapping_neg()
    }

    /// Moves the waiting codes into the chunk, and returns the place after them.
    #[inline]
    fn next_code(&self) -> *mut u8 {
        let (coded, place) = self.coded.get();
        let count = (self.last() - coded) as usize;
        if count > 0 {
            // SAFETY: by the cursor's invariant these bytes are free and in the open chunk.
            let bytes = unsafe { std::slice::from_raw_parts_mut(place, count) };
            CURRENT.with(|current| narrow(&current.codes[(coded % WAITING) as usize..][..count], bytes));
            self.coded.set((self.last(), place.wrapping_add(count)));
        }
        place.wrapping_add(count)
    }

    /// Free bytes in the open chunk.
    #[inline]
    pub fn room(&self) -> usize {
        self.cursor().data.get().addr() - self.next_code().addr()
    }

    /// Lets inlined arithmetic write as many steps as surely fit, or none.
    #[inline]
    pub fn allow_inline(&self, allow: bool) {
        let (cursor, last) = (self.cursor(), self.last());
        cursor.limit.set(if allow && cursor.offset(last) < REACH {
            last + (WAITING - last % WAITING).min((self.room() / MAX_STEP_BYTES) as u64)
        } else {
            0
        });
    }

    /// Goes on in `buffer`, and returns the chunk written so far, with ids counted within its tape.
    pub fn switch(&self, mut buffer: Buffer, floor: u64) -> StoredChunk {
        let std::ops::Range { start: base, end } = buffer.as_mut_ptr_range();
        let (cursor, first_id, end_of_codes) = (self.cursor(), self.last() + 1, self.next_code());
        let full = self.open.replace(OpenChunk { buffer, base, end: end.addr(), first_id });
        let chunk = StoredChunk {
            buffer: full.buffer,
            records: end_of_codes.addr() - full.base.addr(),
            data_start: cursor.data.get().addr() - full.base.addr(),
            ids: full.first_id - self.start..first_id - self.start,
            floor: self.floor() - self.start,
        };
        self.allow_inline(false);
        self.coded.set((self.last(), base));
        cursor.data.set(end);
        cursor.minus_floor.set(floor.wrapping_neg());
        chunk
    }

    /// Shows the records of the open chunk.
    pub fn inspect<R>(&self, look: impl FnOnce(Chunk<'_>) -> R) -> R {
        // The borrow keeps `look` from switching the buffer away. What it appends goes to other bytes.
        let (open, end_of_codes, data) = (self.open.borrow(), self.next_code(), self.cursor().data.get());
        let span = |start: *mut u8, end: usize| match end - start.addr() {
            0 => &[][..],
            // SAFETY: these bytes of the open chunk are written, and are not written again.
            len => unsafe { std::slice::from_raw_parts(start, len) },
        };
        look(Chunk {
            codes: span(open.base, end_of_codes.addr()),
            data: span(data, open.end),
            first_id: open.first_id - self.start,
            end_id: self.last() + 1 - self.start,
            floor: self.floor() - self.start,
        })
    }

    /// Appends a record that takes `ids` ids, and returns the first. `fill` writes its `size` data bytes.
    #[inline]
    pub fn append(&self, code: u8, size: usize, ids: u64, fill: impl FnOnce(&mut [u8])) -> u64 {
        assert!(size < self.room(), "room was reserved");
        // The borrow keeps `fill` from switching the buffer away.
        let (_open, cursor) = (self.open.borrow(), self.cursor());
        self.allow_inline(false);
        let (id, place, data) = (self.last() + 1, self.next_code(), cursor.data.get().wrapping_sub(size));
        cursor.data.set(data);
        cursor.last.set(id + ids - 1);
        self.coded.set((id + ids - 1, place.wrapping_add(1)));
        // SAFETY: these bytes were free bytes of the open chunk, and the cursor has now passed them.
        unsafe {
            place.write(code);
            fill(std::slice::from_raw_parts_mut(data, size));
        }
        id
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn narrow(words: &[Cell<u32>], bytes: &mut [u8]) {
    bytes.iter_mut().zip(words).for_each(|(byte, word)| *byte = word.get() as u8);
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.set_current(false);
    }
}
