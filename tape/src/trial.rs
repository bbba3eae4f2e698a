//! Running an arm of an `if` on trial, whether or not the program would have.
//!
//! A trial may only compute. Whatever would do more calls [`refuse`], which unwinds to the trial's start.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Once;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Why an `if` stays a guard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Obstacle {
    /// What the arm does, as a phrase that starts with a verb.
    pub(crate) why: &'static str,
    pub(crate) at: Option<&'static Location<'static>>,
}

impl Obstacle {
    /// One that is where this is called.
    #[track_caller]
    #[inline]
    pub(crate) const fn new(why: &'static str) -> Self {
        Obstacle { why, at: Some(Location::caller()) }
    }

    /// Ends the innermost trial.
    #[cold]
    pub(crate) fn raise(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.why)?;
        self.at.map_or(Ok(()), |at| write!(f, " ({}:{})", at.file(), at.line()))
    }
}

/// How many trials are under way, one within another.
#[inline(always)]
pub(crate) fn depth() -> usize {
    DEPTH.get()
}

/// Call this before anything that cannot be taken back, such as sending a message. Under
/// [`branches`](crate::branches), an `if` whose arm gets here then stays a guard. `why` completes "an arm ...".
#[inline(always)]
#[track_caller]
pub fn refuse(why: &'static str) {
    if depth() > 0 {
        Obstacle::new(why).raise();
    }
}

/// Runs `work` on trial. A panic ends it too, and prints nothing: if it is real, the arm will repeat it.
pub(crate) fn attempt(work: &mut dyn FnMut()) -> Result<(), Obstacle> {
    static HUSH: Once = Once::new();
    HUSH.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if depth() == 0 {
                report(panic);
            }
        }));
    });
    DEPTH.set(depth() + 1);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    DEPTH.set(depth() - 1);
    outcome.map_err(|cause: Box<dyn Any + Send>| {
        let why = "panics where it is not taken, as an index out of range does";
        cause.downcast_ref().copied().unwrap_or(Obstacle { why, at: None })
    })
}
