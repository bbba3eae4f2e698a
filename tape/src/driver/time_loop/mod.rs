//! A time loop as one record, whose memory does not grow with the number of steps.
//!
//! Going forwards, and again from a checkpoint, the step runs on `f64`. Only to be reversed does it run on
//! `Var`, and then mostly as a compiled replay.

mod checkpoints;
mod passes;
mod schedule;

use std::marker::PhantomData;
use std::rc::Rc;

use passes::Loop;

use super::opaque::Caller;
use super::{Team, Usage, team};
use crate::{Error, Options, Real, Var};

/// One step of a simulation. Implement it for every `T: Real`.
///
/// Steps are repeated, out of order, and replayed without being called. So what one does must depend only on
/// the state and the [`Moment`], and the messages that it starts must end within it.
pub trait TimeStep<T> {
    /// What it fails with.
    type Error;

    /// Advances `state`, and returns this step's term of the objective, or zero.
    ///
    /// # Errors
    /// Any error ends the loop.
    fn step(&self, state: &mut [T], moment: &Moment<'_, T>) -> Result<T, Self::Error>;
}

/// What a step knows beside the state. All of it is input to the compiled step, so none goes stale.
#[derive(Debug)]
#[non_exhaustive]
pub struct Moment<'a, T> {
    /// The same at every step, and differentiated.
    pub parameters: &'a [T],
    /// What [`TimeLoop::data`] gives for this step.
    pub data: &'a [T],
    /// The step's number, from 0. A branch on it records the step again when it goes the other way.
    pub number: T,
}

impl<T: Real> Moment<'_, T> {
    /// The step's number as an integer. A step that calls this is recorded every time and cannot be
    /// replayed, so look tables up in [`TimeLoop::data`] instead.
    pub fn index(&self) -> usize {
        self.number.value() as usize
    }
}

/// What a time loop ends with.
#[derive(Clone, Debug)]
pub struct Outcome<T> {
    /// The state after the last step.
    pub state: Vec<T>,
    /// The sum of the terms that this member's steps returned.
    pub sum: T,
}

/// How far a pass through a time loop has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Whether this is the reverse sweep.
    pub reverse: bool,
    /// The steps done in this pass, not counting those repeated from checkpoints.
    pub done: usize,
    /// The steps in a pass.
    pub steps: usize,
}

/// A loop of equal steps, differentiated from checkpoints. It fails with `E`.
///
/// Make it once and [`run`](Self::run) it in each gradient: it keeps its compiled step.
///
/// ```
/// use tape::driver::{self, Moment, Solo, TimeLoop, TimeStep};
/// use tape::{Options, Real};
///
/// struct Growth;
///
/// impl<T: Real> TimeStep<T> for Growth {
///     type Error = tape::Error;
///
///     fn step(&self, state: &mut [T], moment: &Moment<T>) -> tape::Result<T> {
///         state[0] *= moment.parameters[0];
///         Ok(T::zero())
///     }
/// }
///
/// let growth = TimeLoop::new(Solo, Growth, 1000, 1 << 10);
/// let tape = driver::record(&Options::default(), &[3.0, 1.0], |x| {
///     growth.run(&x[..1], &x[1..]).map(|end| end.state[0])
/// })?;
/// assert_eq!(tape.reverse(&[1.0])?, [1.0, 3000.0]);
/// # Ok::<(), tape::Error>(())
/// ```
///
/// # Panics
/// Settings panic if a tape holds a run of the loop.
pub struct TimeLoop<E = Error>(Caller<Loop>, PhantomData<fn() -> E>);

impl<E: From<Error> + Into<Error>> TimeLoop<E> {
    /// A loop of `steps` steps, whose checkpoints take at most `memory` bytes on this member. One step's
    /// tape or compiled form, and a few working copies of the state, come on top.
    pub fn new<S>(team: impl Team<Error = E> + 'static, step: S, steps: usize, memory: usize) -> Self
    where
        S: TimeStep<f64, Error = E> + TimeStep<Var, Error = E> + 'static,
    {
        let step = Rc::new(step);
        let same = step.clone();
        let rule = Loop {
            team: team::erase(team),
            plain: Box::new(move |state, moment| step.step(state, moment).map_err(Into::into)),
            active: Box::new(move |state, moment| same.step(state, moment).map_err(Into::into)),
            steps,
            memory,
            data: Box::new(|_| Vec::new()),
            progress: Box::new(|_| {}),
            reuse: Default::default(),
            kept: Default::default(),
        };
        TimeLoop(Caller::new(rule), PhantomData)
    }

    /// Gives each step numbers of its own, such as a source or measurements. `data` gets the step's number,
    /// and always gives the same for it.
    #[must_use]
    pub fn data(mut self, data: impl Fn(usize) -> Vec<f64> + 'static) -> Self {
        self.0.settings().data = Box::new(data);
        self
    }

    /// Has `report` called after each step of each pass.
    #[must_use]
    pub fn progress(mut self, report: impl Fn(Progress) + 'static) -> Self {
        self.0.settings().progress = Box::new(report);
        self
    }

    /// Sets how one step's tape is stored.
    #[must_use]
    pub fn options(mut self, options: Options) -> Self {
        self.0.settings().reuse.get_mut().options = options;
        self
    }

    /// Compiles every recording of the step, as [`Compiled::always`](super::Compiled::always) does.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.0.settings().reuse.get_mut().always = true;
        self
    }

    /// How the steps reversed so far were served.
    pub fn usage(&self) -> Usage {
        self.0.rule.reuse.borrow().usage
    }

    /// Takes all the steps from `state`. On `f64` this is a plain loop. On `Var` it leaves one record, and all
    /// members call it together.
    ///
    /// # Errors
    /// Those of the step; if the memory is too little for two checkpoints; if the members differ in their
    /// number of steps. A sweep fails if it finds that a step, taken again, gives another state.
    pub fn run<T: Real>(&self, state: &[T], parameters: &[T]) -> Result<Outcome<T>, E> {
        let mut state = self.0.call(state, parameters)?;
        let sum = state.pop().expect("the sum follows the state");
        Ok(Outcome { state, sum })
    }
}
