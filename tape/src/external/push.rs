//! Putting an external record on the tape.

use std::any::Any;
use std::rc::Rc;

use smallvec::SmallVec;

use super::External;
use crate::Var;
use crate::record::recorder::{self, Recorder};
use crate::record::{FrameKind, Operand, Run, ids};

/// Whether this thread has a recording, paused or not.
pub fn is_recording() -> bool {
    recorder::current().is_some()
}

/// An [`External`] that the current recording holds, and keeps alive as long as its tape.
#[derive(Clone, Copy, Debug)]
pub struct Handle {
    /// The recording's first id, or 0 if there was none.
    recording: u64,
    index: u32,
}

impl Handle {
    /// Adds `external` to the current recording. With no recording, pushes through the handle do nothing.
    pub fn register(external: Rc<dyn External>) -> Self {
        let Some(recorder) = recorder::current() else { return Handle { recording: 0, index: 0 } };
        let externals = &mut recorder.tape.borrow_mut().externals;
        externals.push(external);
        Handle { recording: recorder.start, index: externals.len() as u32 - 1 }
    }

    /// The current recording's one instance of `E`, made by `create` on first use; `None` with no recording.
    pub fn shared<E: External>(create: impl FnOnce() -> E) -> Option<(Self, Rc<E>)> {
        let recorder = recorder::current()?;
        let found = {
            let tape = &mut *recorder.tape.borrow_mut();
            tape.shared.iter().find_map(|&index| {
                let external: Rc<dyn Any> = tape.externals[index as usize].clone();
                Some((Handle { recording: recorder.start, index }, external.downcast().ok()?))
            })
        };
        found.or_else(|| {
            let external = Rc::new(create());
            let handle = Handle::register(external.clone());
            recorder.tape.borrow_mut().shared.push(handle.index);
            Some((handle, external))
        })
    }
}

/// The operands of an external record, gathered while their values are read.
///
/// Reading records no guard: it is the external's job to recompute its results in a replay. Ids in
/// arithmetic progression, which is what loops produce, take constant space.
pub struct Operands {
    recorder: Option<Rc<Recorder>>,
    runs: SmallVec<Run, 2>,
    any_active: bool,
    len: usize,
    /// The position and value of each that is of a finished recording.
    stale: Vec<(usize, f64)>,
    are_copied: bool,
}

impl Default for Operands {
    fn default() -> Self {
        Self::new()
    }
}

impl Operands {
    /// No operands yet, for the current recording.
    #[inline]
    pub fn new() -> Self {
        crate::trial::refuse("makes an external record");
        Self::of(recorder::current())
    }

    #[inline]
    pub(crate) fn of(recorder: Option<Rc<Recorder>>) -> Self {
        Operands {
            recorder,
            runs: SmallVec::new(),
            any_active: false,
            len: 0,
            stale: Vec::new(),
            are_copied: false,
        }
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Whether any operand depends on an input, of this recording or a finished one. None does while the recording is
    /// paused.
    pub fn any_active(&self) -> bool {
        self.any_active || !self.stale.is_empty()
    }

    /// Says that the record only copies. A value of a finished recording then fails a sweep in which a derivative comes
    /// back to it, and not the recording.
    #[inline]
    pub fn only_copy(&mut self) {
        self.are_copied = true;
    }

    /// Says that the operands so far have no derivative.
    pub(crate) fn forget_stale(&mut self) {
        self.stale.clear();
    }

    #[inline]
    pub(crate) fn refuse_stale(&self, user: &str) {
        self.stale.first().inspect(|&&(_, value)| recorder::note_stale(value, &user));
    }

    /// Adds one operand, and returns its value.
    #[inline]
    pub fn read_one(&mut self, var: Var) -> f64 {
        let operand = match self.local(var) {
            Some(id) => Operand::Active(id),
            // A paused record is never replayed, so its constants need not take space.
            None if self.recorder.as_ref().is_some_and(|recorder| !recorder.is_paused()) => {
                if !var.is_constant() {
                    self.stale.push((self.len, var.unguarded()));
                }
                Operand::Constant(var.unguarded())
            }
            None => Operand::Constant(0.0),
        };
        if !self.runs.last_mut().is_some_and(|run| extend(run, operand)) {
            self.runs.push(Run::single(operand));
        }
        self.len += 1;
        var.unguarded()
    }

    /// Adds operands, and copies their values.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn read(&mut self, mut vars: &[Var], mut values: &mut [f64]) {
        assert_eq!(vars.len(), values.len(), "one value for each operand");
        while !vars.is_empty() {
            let (len, stride) = copy_progression(vars, values);
            let (head, rest) = vars.split_at(len);
            match (self.local(head[0]), self.local(head[len - 1]), u32::try_from(len)) {
                (Some(first), Some(_), Ok(len @ 3..)) => {
                    self.runs.push(Run { first: Operand::Active(first), len, stride });
                    self.len += head.len();
                }
                _ => head.iter().for_each(|&var| _ = self.read_one(var)),
            }
            (vars, values) = (rest, &mut values[len..]);
        }
    }

    #[inline]
    fn local(&mut self, var: Var) -> Option<u64> {
        let id = ids::local(var.id(), self.recorder.as_ref().map(|recorder| recorder.start))?;
        let admitted = self.recorder.as_ref()?.admits_active();
        self.any_active |= admitted;
        admitted.then_some(id)
    }

    /// Writes the record, with `results` results. The record is written while the recording is paused too,
    /// so that its callbacks run, but its results are then constants.
    ///
    /// # Panics
    /// If the handle or the operands are from another recording than the current one.
    pub fn push(self, external: Handle, payload: &[u8], results: usize) -> Results {
        let mut first = 0;
        if let Some(recorder) = &self.recorder {
            assert!(
                external.recording == recorder.start
                    && recorder::current().is_some_and(|now| Rc::ptr_eq(&now, recorder)),
                "an external record is pushed on the recording that its operands and handle were made for"
            );
            if !self.are_copied {
                self.refuse_stale("a reduction, solver or hand-written function");
            }
            let id = recorder.frame(FrameKind::External, external.index, &self.runs, results as u64, payload);
            if self.are_copied && !self.stale.is_empty() {
                recorder.tape.borrow_mut().conduct.stale_copies.insert(id - recorder.start, self.stale);
            }
            if recorder.admits_active() {
                first = id;
            }
        }
        Results { first, len: results }
    }
}

fn extend(run: &mut Run, operand: Operand) -> bool {
    let continues = match (run.first, operand) {
        _ if run.len == u32::MAX => false,
        (Operand::Constant(a), Operand::Constant(b)) => a.to_bits() == b.to_bits(),
        (Operand::Active(first), Operand::Active(id)) if run.len == 1 => {
            stride_between(first, id).inspect(|&stride| run.stride = stride).is_some()
        }
        (Operand::Active(first), Operand::Active(id)) => {
            first.wrapping_add_signed(i64::from(run.len) * i64::from(run.stride)) == id
        }
        _ => false,
    };
    run.len += u32::from(continues);
    continues
}

fn stride_between(from: u64, to: u64) -> Option<i32> {
    i32::try_from(to.wrapping_sub(from) as i64).ok().filter(|&stride| stride != i32::MIN)
}

/// Copies at least the values of the leading ids in arithmetic progression; returns their number and stride.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn copy_progression(vars: &[Var], values: &mut [f64]) -> (usize, i32) {
    const GROUP: usize = 16;
    values[0] = vars[0].unguarded();
    let Some(stride) = vars.get(1).and_then(|second| stride_between(vars[0].id(), second.id())) else {
        return (1, 0);
    };
    let step = i64::from(stride) as u64;
    let mut len = 0;
    let mut expected: [u64; GROUP] =
        std::array::from_fn(|k| vars[0].id().wrapping_add(step.wrapping_mul(k as u64)));
    for (vars, values) in vars.as_chunks::<GROUP>().0.iter().zip(values.as_chunks_mut::<GROUP>().0) {
        let mut differences = 0;
        for k in 0..GROUP {
            values[k] = vars[k].unguarded();
            differences |= vars[k].id() ^ expected[k];
            expected[k] = expected[k].wrapping_add(step.wrapping_mul(GROUP as u64));
        }
        if differences != 0 {
            break;
        }
        len += GROUP;
    }
    while len < vars.len() && vars[len].id() == vars[0].id().wrapping_add(step.wrapping_mul(len as u64)) {
        values[len] = vars[len].unguarded();
        len += 1;
    }
    (len, stride)
}

/// The fresh ids of an external record's results, to be paired with their values.
#[derive(Clone, Copy, Debug)]
pub struct Results {
    /// 0 if they are constants.
    first: u64,
    len: usize,
}

impl Results {
    /// Results that are constants, for a computation that needs no record.
    pub fn constants(len: usize) -> Self {
        Results { first: 0, len }
    }

    /// The result at `index`.
    ///
    /// # Panics
    /// If there is no such result.
    #[inline]
    pub fn var(&self, index: usize, value: f64) -> Var {
        assert!(index < self.len, "result {index} of an external record with {} results", self.len);
        Var::new(value, if self.first == 0 { 0 } else { self.first + index as u64 })
    }

    /// Sets `vars` to the results from `index` on.
    ///
    /// # Panics
    /// If the lengths differ, or there are too few results.
    pub fn fill(&self, index: usize, values: &[f64], vars: &mut [Var]) {
        assert!(
            values.len() == vars.len() && index <= self.len && vars.len() <= self.len - index,
            "too few results"
        );
        let step = u64::from(self.first != 0);
        pair(values, self.first + step * index as u64, step, vars);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn pair(values: &[f64], mut id: u64, step: u64, vars: &mut [Var]) {
    for (var, &value) in vars.iter_mut().zip(values) {
        *var = Var::new(value, id);
        id += step;
    }
}
