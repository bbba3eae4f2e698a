//! External records: the tape's one extension point.
//!
//! An external record stands for a computation that the tape does not see. To *push* one, read its
//! [`Operands`], compute on their values, and call [`Operands::push`] with a payload. A sweep *pops* it:
//! the [`External`] gets the payload back, and carries derivatives between results and operands.
//!
//! ```
//! use std::rc::Rc;
//! use tape::external::{External, Flow, Handle, Operands};
//! use tape::{Recording, Var};
//!
//! struct Cube;
//!
//! impl External for Cube {
//!     fn name(&self) -> &str {
//!         "cube"
//!     }
//!
//!     fn pop(&self, flow: &mut Flow<'_>) -> tape::Result<()> {
//!         let x = f64::from_le_bytes(flow.payload().try_into().unwrap());
//!         let adjoints: Vec<f64> = flow.to_vec().iter().map(|bar| 3.0 * x * x * bar).collect();
//!         flow.write(&adjoints);
//!         Ok(())
//!     }
//! }
//!
//! fn cube(x: Var) -> Var {
//!     let mut operands = Operands::new();
//!     let x = operands.read_one(x);
//!     operands.push(Handle::register(Rc::new(Cube)), &x.to_le_bytes(), 1).var(0, x * x * x)
//! }
//!
//! let recording = Recording::start();
//! let y = cube(recording.input(2.0));
//! assert_eq!(recording.finish(&[y])?.reverse(&[1.0])?, [12.0]);
//! # Ok::<(), tape::Error>(())
//! ```

mod flow;
mod push;

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

pub use flow::Flow;
pub(crate) use flow::Port;
pub use push::{Handle, Operands, Results, is_recording};

pub use crate::record::conduct::note_traffic;
pub use crate::scalar::extrema::greatest;
pub use crate::trial::refuse as refuse_trial;
use crate::{Error, Result};

/// A walk over a tape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Values, forwards, at new inputs.
    Replay,
    /// Tangents, forwards.
    Tangent,
    /// Adjoints, backwards.
    Reverse,
}

/// Which values of a record other members of a team hold too. Each number is a name that is the same on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// None.
    Own,
    /// Its results are the same function of the inputs on all who have this name.
    Results(u64),
    /// Its operands are what those have as results.
    Operands(u64),
    /// That is not known, but is the same in all records of this name, which is this member's own.
    Solver(u64),
}

/// The callbacks of a kind of external record. One instance serves any number of records.
pub trait External: Any {
    /// A short name, for `tapedoc` and errors.
    fn name(&self) -> &str;

    /// Reads the results' adjoints, and writes the operands'.
    ///
    /// # Errors
    /// Any error ends the sweep; so it is with every callback.
    fn pop(&self, flow: &mut Flow<'_>) -> Result<()>;

    /// Reads the operands' tangents, and writes the results'.
    ///
    /// # Errors
    /// By default, always.
    fn tangent(&self, _flow: &mut Flow<'_>) -> Result<()> {
        Err(no_rule(self.name(), "tangents"))
    }

    /// Whether [`replay`](Self::replay) is implemented. If not, the function stays on the scalar tape.
    fn can_replay(&self) -> bool {
        false
    }

    /// Reads new values of the operands, and writes the results'. If the payload holds values, this also
    /// calls [`Flow::set_payload`].
    ///
    /// # Errors
    /// By default, always.
    fn replay(&self, _flow: &mut Flow<'_>) -> Result<()> {
        Err(no_rule(self.name(), "replay"))
    }

    /// Bytes that are equal for two tapes only if the replays of one's records can stand for the other's. It gets
    /// the payloads of all its records. Without this, steps that differ in plain data share no compiled code.
    fn outline(&self, _payloads: &[&[u8]]) -> Option<Vec<u8>> {
        None
    }

    /// Whether the results are linear in the operands. Second derivatives pass only through those that are.
    fn is_linear(&self) -> bool {
        false
    }

    /// Lets a driver see that the members return one function, which otherwise takes a second sweep.
    fn origin(&self, _payload: &[u8]) -> Origin {
        Origin::Own
    }

    /// Called when the recording finishes.
    ///
    /// # Errors
    /// If the records pushed so far do not make a whole.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// Called before a pass that carries `width` numbers for each value. An earlier pass may have been cut
    /// short.
    ///
    /// # Errors
    /// If the pass cannot run.
    fn begin(&self, _pass: Pass, _width: usize) -> Result<()> {
        Ok(())
    }

    /// Called after a pass that succeeded.
    ///
    /// # Errors
    /// If work that the pass started cannot be completed.
    fn end(&self, _pass: Pass) -> Result<()> {
        Ok(())
    }

    /// One line about a record, which a saved tape keeps for `tapedoc`; by default none.
    fn describe(&self, _payload: &[u8]) -> Option<String> {
        None
    }

    /// Data that all its records share, which a saved tape keeps.
    fn table(&self) -> Vec<u8> {
        Vec::new()
    }
}

pub(crate) fn no_rule(external: &str, missing: &'static str) -> Error {
    Error::NoRule { external: external.to_owned(), missing }
}

type Work = Box<dyn Fn() -> Result<()>>;

thread_local! {
    static AFTER_RULES: RefCell<Option<Work>> = const { RefCell::new(None) };
}

/// Sets what this thread does whenever a sweep comes back from a solver or a hand-written rule. An external cannot
/// otherwise tell when the calls that those make of it are over.
pub fn after_rules(work: impl Fn() -> Result<()> + 'static) {
    AFTER_RULES.set(Some(Box::new(work)));
}

pub(crate) fn leave_rule() -> Result<()> {
    AFTER_RULES.with_borrow(|work| work.as_ref().map_or(Ok(()), |work| work()))
}

/// Runs `sweep` between the externals' `begin` and `end`.
pub(crate) fn within_pass<R>(
    externals: &[Rc<dyn External>],
    pass: Pass,
    width: usize,
    sweep: impl FnOnce() -> Result<R>,
) -> Result<R> {
    externals.iter().try_for_each(|external| external.begin(pass, width))?;
    let result = sweep()?;
    externals.iter().try_for_each(|external| external.end(pass))?;
    Ok(result)
}
