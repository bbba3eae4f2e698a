//! Starting, pausing, labelling and finishing a recording.

use std::panic::Location;
use std::path::PathBuf;
use std::rc::Rc;

use super::buffer;
use super::frame::FrameKind;
use super::recorder::{self, Recorder};
use super::tape::{Section, Tape};
use crate::external::Operands;
use crate::{Result, Var};

/// How a recording stores its tape.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) chunk_bytes: usize,
    pub(crate) memory_limit: usize,
    pub(crate) spill_folder: Option<PathBuf>,
    pub(crate) merging: Merging,
}

/// Whether a recording merges the arms of the `if`s that have the attribute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Merging {
    #[default]
    Off,
    /// Until it meets one that cannot be merged and that goes both ways.
    Tentative,
    On,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            chunk_bytes: buffer::LARGE,
            memory_limit: usize::MAX,
            spill_folder: None,
            merging: Merging::Off,
        }
    }
}

impl Options {
    /// Sets the size of a chunk; the default is 4 MiB. Any size works: a larger record gets a chunk of its
    /// own. Sizes above 1 GiB act as 1 GiB.
    #[must_use]
    pub fn chunk_bytes(mut self, bytes: usize) -> Self {
        self.chunk_bytes = bytes.min(1 << 30);
        self
    }

    /// Keeps at most this many bytes of finished chunks in memory, and the older ones on disk. By default
    /// there is no limit.
    #[must_use]
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// Sets the folder for chunks beyond the [limit](Self::memory_limit); the default is the system's
    /// temporary one. A tape's file there has no name, and goes when the tape or the process does.
    #[must_use]
    pub fn spill_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.spill_folder = Some(folder.into());
        self
    }

    /// Records both arms of the `if`s under [`branches`](crate::branches), as the drivers do before they compile.
    /// Set this for a tape that you [compile](Tape::compile) yourself, or to see which guards remain.
    #[must_use]
    pub fn merge_branches(mut self, merges: bool) -> Self {
        self.merging = if merges { Merging::On } else { Merging::Off };
        self
    }
}

/// Records this thread's arithmetic on [`Var`] until it is finished or dropped.
///
/// Recordings nest: the latest one records, and using a value of an enclosing one panics, as does using a
/// value on another thread while its recording is live. A value of a finished recording can be copied, compared
/// and overwritten; to compute with it is an error, unless [`stop_gradient`](crate::Real::stop_gradient) has made it a
/// constant.
pub struct Recording(Rc<Recorder>);

impl Recording {
    /// Starts a recording with the default options.
    pub fn start() -> Self {
        Self::with(&Options::default())
    }

    /// Starts a recording.
    pub fn with(options: &Options) -> Self {
        Recording(Recorder::begin(options))
    }

    /// Registers one input.
    pub fn input(&self, value: f64) -> Var {
        Var::new(value, self.register(&[value]))
    }

    /// Registers inputs. Gradients list the inputs in the order of their registration.
    pub fn inputs(&self, values: &[f64]) -> Vec<Var> {
        let first = self.register(values);
        values.iter().enumerate().map(|(k, &value)| Var::new(value, first + k as u64)).collect()
    }

    fn register(&self, values: &[f64]) -> u64 {
        self.0.tape.borrow_mut().inputs += values.len();
        let push = |payload| self.0.frame(FrameKind::Inputs, 0, &[], values.len() as u64, payload);
        if cfg!(target_endian = "little") {
            push(bytemuck::cast_slice(values))
        } else {
            push(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
        }
    }

    /// Leaves `count` ids unused, so that tests reach large ids without a large tape.
    #[doc(hidden)]
    pub fn skip_ids(&self, count: u64) {
        self.0.frame(FrameKind::Gap, 0, &[], count, &[]);
    }

    /// Ends the recording, with these values as its outputs.
    ///
    /// # Errors
    /// If an external is not ready to finish, such as communication with a request still open; if chunks
    /// beyond the memory limit could not be written; if it has computed with a value of a finished recording.
    pub fn finish(self, outputs: &[Var]) -> Result<Tape> {
        let tape = self.finish_for_team(outputs)?;
        tape.conduct.check_fresh().map(|()| tape)
    }

    /// Leaves a stale value for the sweep to report, which a team does on all members.
    pub(crate) fn finish_for_team(self, outputs: &[Var]) -> Result<Tape> {
        self.0.set_paused(false);
        let mut operands = Operands::of(Some(self.0.clone()));
        let mut values = vec![0.0; outputs.len()];
        operands.read(outputs, &mut values);
        operands.refuse_stale("an output");
        self.0.frame(FrameKind::Outputs, 0, operands.runs(), 0, &[]);
        let mut tape = self.0.take_tape();
        drop(self);
        tape.check_spill()?;
        tape.values = values;
        tape.externals.iter().try_for_each(|external| external.finish())?;
        Ok(tape)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// Calls its closure when dropped, also during a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `work` without recording it: what it computes are constants.
///
/// A replay could not recompute them, so a function that computes with active values while paused stays
/// on the scalar tape. [`Real::stop_gradient`](crate::Real::stop_gradient) has no such cost.
pub fn pause<R>(work: impl FnOnce() -> R) -> R {
    let _resume = recorder::current().map(|recorder| {
        let before = recorder.set_paused(true);
        Finally(move || _ = recorder.set_paused(before))
    });
    work()
}

/// Runs `work` as a named section of the tape, which `tapedoc` shows and filters by. Sections nest.
#[track_caller]
pub fn section<R>(name: &str, work: impl FnOnce() -> R) -> R {
    let place = Location::caller();
    let _leave = recorder::current().filter(|recorder| !recorder.is_paused()).map(|recorder| {
        let section = Section { name: name.to_owned(), file: place.file().to_owned(), line: place.line() };
        let tag = recorder.tape.borrow_mut().sections.insert_full(section).0 as u32;
        recorder.frame(FrameKind::Enter, tag, &[], 0, &[]);
        let outer = recorder.guards.borrow_mut().section.replace(tag);
        Finally(move || {
            recorder.guards.borrow_mut().section = outer;
            recorder.frame(FrameKind::Leave, tag, &[], 0, &[]);
        })
    });
    work()
}
