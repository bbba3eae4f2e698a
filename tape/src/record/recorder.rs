//! A recording in progress: everything that the inlined cursor leaves undone.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::buffer::{self, Buffer};
use super::code::{Layout, MAX_STEP_BYTES, Operand, Source, Step, encode, takes_previous};
use super::conduct::Traffic;
use super::cursor::{REACH, Writer};
use super::frame::{self, FrameKind, Run};
use super::guards::Guards;
use super::ids;
use super::recording::{Merging, Options};
use super::tape::Tape;
use crate::op::Op;

/// A new chunk's floor lies this far back.
const LOOK_BACK: u64 = REACH / 2;

pub(crate) struct Recorder {
    writer: Writer,
    /// A `Var`'s id minus this is its id within the tape.
    pub start: u64,
    pub options: Options,
    pub merging: Cell<Merging>,
    paused: Cell<bool>,
    traffic: Traffic,
    pub tape: RefCell<Tape>,
    pub guards: RefCell<Guards>,
    /// The `Var` id of each table's first entry, by the table's serial number.
    pub tables: RefCell<FxHashMap<u64, u64>>,
}

thread_local! {
    /// The thread's live recordings; the last is current.
    static LIVE: RefCell<Vec<Rc<Recorder>>> = const { RefCell::new(Vec::new()) };
    /// How many of them started out merging branches.
    static MERGING: Cell<usize> = const { Cell::new(0) };
}

/// Whether the current recording merges branches.
#[inline(always)]
pub(crate) fn is_merging() -> bool {
    #[inline(never)]
    fn ask() -> bool {
        with_current(|recorder| recorder.merging.get() != Merging::Off && !recorder.is_paused()) == Some(true)
    }
    MERGING.get() > 0 && ask()
}

/// The current recording.
#[inline]
pub(crate) fn current() -> Option<Rc<Recorder>> {
    LIVE.try_with(|live| live.borrow().last().cloned()).ok()?
}

/// Like [`current`], but quicker. `work` neither starts nor ends a recording.
#[inline(always)]
pub(crate) fn with_current<R>(work: impl FnOnce(&Recorder) -> R) -> Option<R> {
    LIVE.try_with(|live| live.borrow().last().map(|recorder| work(recorder))).ok()?
}

/// Whether a use of the value with this id is recorded.
#[cold]
pub(crate) fn admits(id: u64) -> bool {
    let recorder = current();
    ids::local(id, recorder.as_ref().map(|recorder| recorder.start)).is_some()
        && recorder.is_some_and(|recorder| recorder.admits_active())
}

/// Records any operation that the cursor declined. Returns the result's id, or 0 for a constant.
#[cold]
#[inline(never)]
pub(crate) fn record(op: Op, operands: [u64; 3], values: [f64; 4]) -> u64 {
    let recorder = current();
    let ids = operands;
    let operands = ids.map(|id| ids::local(id, recorder.as_ref().map(|recorder| recorder.start)));
    if let Some(side) = (0..2).find(|&side| ids[side] != 0 && operands[side].is_none())
        && has_slope(op)
    {
        note_stale(values[side], &format_args!("`{}`", op.name()));
    }
    match recorder {
        Some(recorder) if operands != [None; 3] && recorder.admits_active() => {
            recorder.step(op, operands, values)
        }
        _ => 0,
    }
}

/// Whether a derivative would pass through it, other than as through an assignment.
fn has_slope(op: Op) -> bool {
    use Op::*;
    let is_flat =
        matches!(op, Lt | Le | Eq | Same | Within | Branch | Floor | Ceil | Round | Trunc | Signum | Sign);
    !is_flat && !matches!(op, StopGradient | When | Unless)
}

/// Has the current recording fail, as `user` has taken a value of a finished one.
#[cold]
pub(crate) fn note_stale(value: f64, user: &dyn Display) {
    if let Some(recorder) = current().filter(|recorder| !recorder.is_paused()) {
        // The program may never take this arm.
        crate::trial::refuse("computes with a value of a finished recording");
        recorder.tape.borrow_mut().conduct.note_stale(value, user);
    }
}

impl Recorder {
    pub fn begin(options: &Options) -> Rc<Self> {
        crate::trial::refuse("starts a recording");
        let start = ids::claim();
        let recorder = Rc::new(Recorder {
            writer: Writer::new(start),
            start,
            options: options.clone(),
            merging: Cell::new(options.merging),
            paused: Cell::new(false),
            traffic: Traffic::now(),
            tape: RefCell::new(Tape::empty()),
            guards: RefCell::default(),
            tables: RefCell::default(),
        });
        LIVE.with_borrow_mut(|live| {
            live.last().inspect(|outer| outer.writer.set_current(false));
            live.push(recorder.clone());
        });
        recorder.writer.set_current(true);
        MERGING.set(MERGING.get() + usize::from(options.merging != Merging::Off));
        recorder
    }

    /// Hands the thread back to the enclosing recording, if any.
    pub fn end(self: &Rc<Self>) {
        let _ = LIVE.try_with(|live| {
            let mut live = live.borrow_mut();
            if let Some(position) = live.iter().rposition(|other| Rc::ptr_eq(other, self)) {
                live.remove(position);
                MERGING.set(MERGING.get() - usize::from(self.options.merging != Merging::Off));
                ids::release(self.writer.last());
                self.writer.set_current(false);
                live.last().inspect(|outer| outer.writer.set_current(true));
            }
        });
    }

    pub fn is_paused(&self) -> bool {
        self.paused.get()
    }

    /// Returns the previous state.
    pub fn set_paused(&self, paused: bool) -> bool {
        self.writer.allow_inline(!paused);
        self.paused.replace(paused)
    }

    /// Whether a use of an active value is recorded. One that is not would go stale in a replay.
    pub fn admits_active(&self) -> bool {
        if self.is_paused() {
            self.tape.borrow_mut().replayable = false;
        }
        !self.is_paused()
    }

    fn step(&self, op: Op, operands: [Option<u64>; 3], values: [f64; 4]) -> u64 {
        // The forms are those that the cursor would choose, so that chunk ends change no rounding.
        let is_square = op == Op::Mul && operands[0] == operands[1];
        let (op, operands) = if is_square { (Op::Square, [operands[0], None, None]) } else { (op, operands) };
        let operands = operands.map(|id| id.map(|id| self.within_reach(id)));
        self.reserve(MAX_STEP_BYTES);
        let sources = std::array::from_fn(|side| match operands[side] {
            Some(id)
                if takes_previous(op)
                    && id == self.writer.last()
                    && !operands[..side].contains(&Some(id)) =>
            {
                Source::Previous
            }
            Some(_) => Source::Offset,
            None if side < op.arity() => Source::Constant,
            None => Source::Absent,
        });
        let offsets = operands.map(|id| id.map_or(0, |id| (id - self.writer.floor()) as u32));
        let layout = Layout::new(op, sources);
        self.append(encode(op, sources), layout.size.into(), 1, |data| layout.write(data, offsets, values))
    }

    /// Whether the `Var` id is so recent that an offset could reach `margin` times as far back.
    pub fn reaches(&self, id: u64, margin: u64) -> bool {
        self.writer.last() - id < LOOK_BACK / margin
    }

    /// The `Var` id of the latest record.
    pub fn last(&self) -> u64 {
        self.writer.last()
    }

    /// The operation with this id within the tape, if it is at hand. This takes as long as it lies far back.
    pub fn look_back(&self, id: u64) -> Option<Step> {
        let mut found = None;
        self.writer.inspect(|open| {
            let tape = self.tape.borrow();
            let mut chunks = std::iter::once(open).chain(tape.resident_chunks().rev());
            found =
                chunks.find(|chunk| chunk.first_id <= id).and_then(|chunk| chunk.records().step_back_at(id));
        });
        found
    }

    /// The `Var` id of this value, or of a copy, that an offset reaches from the next few chunks' floors.
    fn within_reach(&self, local: u64) -> u64 {
        if self.reaches(self.start + local, 2) {
            return self.start + local;
        }
        self.frame(FrameKind::Copy, 0, &[Run::single(Operand::Active(local))], 1, &[])
    }

    /// Appends a frame, and returns the `Var` id of its first result.
    pub fn frame(&self, kind: FrameKind, tag: u32, runs: &[Run], results: u64, payload: &[u8]) -> u64 {
        let used = self.writer.last() - self.start;
        assert!(results < ids::MAX_IDS / 2 - used, "a recording holds at most 2^46 values");
        self.tape.borrow_mut().frames += 1;
        let size = frame::data_len(runs.len(), payload.len());
        self.reserve(size + 1);
        self.append(kind.code(), size, results.max(1), |data| {
            frame::write(data, results, tag, runs).copy_from_slice(payload);
        })
    }

    fn append(&self, code: u8, size: usize, ids: u64, fill: impl FnOnce(&mut [u8])) -> u64 {
        let id = self.writer.append(code, size, ids, fill);
        self.writer.allow_inline(!self.is_paused());
        id
    }

    /// Makes sure that a record of `bytes` fits whole, and that offsets reach the latest id.
    fn reserve(&self, bytes: usize) {
        if self.writer.room() >= bytes && self.writer.last() - self.writer.floor() < REACH {
            return;
        }
        let is_first = self.writer.last() == self.start;
        let usual =
            if is_first { self.options.chunk_bytes.min(buffer::SMALL) } else { self.options.chunk_bytes };
        self.switch(Buffer::with_len(usual.max(bytes)));
    }

    fn switch(&self, buffer: Buffer) {
        let floor = self.writer.last().saturating_sub(LOOK_BACK).max(self.start);
        let chunk = self.writer.switch(buffer, floor);
        if chunk.records > 0 {
            let tape = &mut *self.tape.borrow_mut();
            tape.push_chunk(chunk);
            tape.spill_excess(&self.options);
        }
    }

    pub fn take_tape(&self) -> Tape {
        self.switch(Buffer::default());
        let mut tape = self.tape.replace(Tape::empty());
        tape.conduct.balance = self.traffic.elapsed().balance;
        tape.is_merged = self.merging.get() != Merging::Off;
        (tape.places, tape.tallies) = self.guards.take().finish();
        tape
    }
}
