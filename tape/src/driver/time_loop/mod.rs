//! A time loop as one record, whose memory does not grow with the number of steps.
//!
//! Going forwards, and again from a checkpoint, the step runs on `f64`. Only to be reversed does it run on
//! `Var`, and then mostly as a compiled replay.

mod checkpoints;
mod march;
mod online;
mod passes;
mod repeat;
mod run;
mod schedule;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use run::{Forms, Loop, Run};

use super::opaque::Caller;
use super::{Explanation, Team, Usage, team};
use crate::state::{self, Form, Of, On, State};
use crate::{Error, Options, Real, Var};

/// How many forms a loop knows again, and so can replay a compiled step for.
const RECENT_FORMS: usize = 4;

/// One step of a simulation. Implement it for every `T: Real`. The state `S` and the parameters `P` are
/// slices, or structs that derive [`State`].
///
/// Steps are repeated, out of order. So from a run to the end of its sweep, what one does must depend only on the
/// state and the [`Moment`], and the messages that it starts must end within it.
pub trait TimeStep<T, S: ?Sized = [T], P: ?Sized = [T]> {
    /// What it fails with.
    type Error;

    /// Advances `state`, and returns this step's term of the objective, or zero.
    ///
    /// # Errors
    /// Any error ends the loop.
    fn step(&self, state: &mut S, moment: &Moment<'_, T, P>) -> Result<T, Self::Error>;
}

/// What a step knows beside the state. None of it goes stale in a compiled step.
#[derive(Debug)]
pub struct Moment<'a, T, P: ?Sized = [T]> {
    /// The same at every step, and differentiated.
    pub parameters: &'a P,
    /// What [`TimeLoop::data`] gives for this step.
    pub data: &'a [T],
    /// The step's number, from 0. A branch on it is one on an active value.
    pub number: T,
    index: usize,
    /// That of all that the step has read of its index. It is no `Cell`, so that a moment is `Sync`.
    period: &'a AtomicUsize,
}

impl<T: Real, P: ?Sized> Moment<'_, T, P> {
    /// The step's number as an integer. Nothing shows what a step does with that, so each step is recorded in
    /// the first gradient. In later ones, steps that took the same path replay one compiled step, even if their
    /// constants differ or they read other parameters.
    pub fn index(&self) -> usize {
        self.period.store(usize::MAX, Relaxed);
        self.index
    }

    /// The step's number modulo `period`. Unlike with [`index`](Self::index), only one step of each phase has
    /// to be recorded.
    ///
    /// # Panics
    /// If `period` is zero.
    pub fn phase(&self, period: usize) -> usize {
        assert!(period > 0, "the period of a phase cannot be zero");
        let widen = |known: usize| known.saturating_mul(period / num_integer::gcd(known, period));
        self.period.update(Relaxed, Relaxed, widen);
        self.index % period
    }
}

/// What a time loop ends with.
#[derive(Clone, Debug)]
pub struct Outcome<T, S = Vec<T>> {
    /// The state after the last step. Its work arrays hold NaN.
    pub state: S,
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
    /// The steps in a pass; until a stopping rule has held, the most that there may be.
    pub steps: usize,
}

/// A loop of equal steps, differentiated from checkpoints. It fails with `E`. `S` and `P` are its
/// state and parameters on `f64`.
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
pub struct TimeLoop<E = Error, S: ?Sized + State = [f64], P: ?Sized + State = [f64]> {
    shared: Rc<Loop<S, P>>,
    recent: RefCell<Recent<S, P>>,
    error: PhantomData<fn() -> E>,
}

/// The runs of the latest forms, the newest last.
struct Recent<S: ?Sized + State, P: ?Sized + State> {
    runs: Vec<Rc<Caller<Run<S, P>>>>,
    latest_id: usize,
}

impl<E: From<Error> + Into<Error>, S: ?Sized + State, P: ?Sized + State> TimeLoop<E, S, P> {
    /// A loop of `steps` steps, whose checkpoints take at most `memory` bytes on this member. One step's
    /// tape or compiled form, and a few working copies of the state, come on top.
    pub fn new<F>(team: impl Team<Error = E> + 'static, step: F, steps: usize, memory: usize) -> Self
    where
        F: TimeStep<f64, S, P, Error = E> + TimeStep<Var, Of<S, Var>, Of<P, Var>, Error = E> + 'static,
    {
        let step = Rc::new(step);
        let same = step.clone();
        let shared = Loop::<S, P> {
            team: team::erase(team),
            plain: Box::new(move |state, moment| step.step(state, moment).map_err(Into::into)),
            active: Box::new(move |state, moment| same.step(state, moment).map_err(Into::into)),
            steps,
            until: None,
            memory,
            data: Box::new(|_| Vec::new()),
            progress: Box::new(|_| {}),
            repeater: Default::default(),
            kept: Default::default(),
        };
        let recent = RefCell::new(Recent { runs: Vec::new(), latest_id: 0 });
        TimeLoop { shared: Rc::new(shared), recent, error: PhantomData }
    }

    /// Ends the loop as soon as `stops` holds for the state and the parameters. It is asked before each step,
    /// and must give the same on all members. The loop's count becomes a limit, and may be `usize::MAX`.
    #[must_use]
    pub fn until(mut self, stops: impl Fn(&S, &P) -> bool + 'static) -> Self {
        self.settings().until = Some(Box::new(stops));
        self
    }

    /// Gives each step numbers of its own, such as a source or measurements. `data` gets the step's number,
    /// and gives the same for it from a run to the end of its sweep.
    #[must_use]
    pub fn data(mut self, data: impl Fn(usize) -> Vec<f64> + 'static) -> Self {
        self.settings().data = Box::new(data);
        self
    }

    /// Has `report` called after each step of each pass.
    #[must_use]
    pub fn progress(mut self, report: impl Fn(Progress) + 'static) -> Self {
        self.settings().progress = Box::new(report);
        self
    }

    /// Sets how one step's tape is stored.
    #[must_use]
    pub fn options(mut self, options: Options) -> Self {
        self.settings().repeater.get_mut().reuse.options = options;
        self
    }

    /// Compiles every recording of the step, as [`Compiled::always`](super::Compiled::always) does.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.settings().repeater.get_mut().reuse.always = true;
        self
    }

    /// How the steps reversed so far were served.
    pub fn usage(&self) -> Usage {
        self.shared.repeater.borrow().reuse.usage
    }

    /// Why steps were recorded and not replayed, as far as this member knows.
    pub fn explain(&self) -> Explanation {
        self.shared.repeater.borrow().reuse.explain(self.shared.team.place().0)
    }

    /// Takes all the steps from `state`. On `f64` this is a plain loop. On `Var` it leaves one record, and all
    /// members call it together.
    ///
    /// # Errors
    /// Those of the step; if the memory is too little for two checkpoints; if the members differ in their
    /// number of steps; if a step changes a length, or a plain field that is no scalar. A sweep fails if it
    /// finds that a step, taken again, gives another state or term.
    pub fn run<T: Real>(
        &self,
        state: &Of<S, T>,
        parameters: &Of<P, T>,
    ) -> Result<Outcome<T, <S as On<T>>::Owned>, E>
    where
        S: On<T>,
        P: On<T>,
    {
        let (state_form, form) = (Form::of::<T>(state), Form::of::<T>(parameters));
        let first = state::pack::<S, T>(&state_form, state)?;
        let parameters = state::pack::<P, T>(&form, parameters)?;
        let (parameters, words) = parameters.split_at(form.numbers);
        let parameter_words = words.iter().map(|word| word.value()).collect();
        let caller = self.caller(Forms { state: state_form, parameters: form, parameter_words });
        let mut results = caller.call(&first, parameters)?;
        let sum = results[first.len()];
        results.truncate(first.len());
        Ok(Outcome { state: state::unpack::<S, T>(&caller.rule.forms.state, results), sum })
    }

    fn caller(&self, forms: Forms) -> Rc<Caller<Run<S, P>>> {
        let Recent { runs, latest_id } = &mut *self.recent.borrow_mut();
        let caller = match runs.iter().position(|caller| caller.rule.forms == forms) {
            Some(known) => runs.remove(known),
            None => {
                *latest_id += 1;
                Rc::new(Caller::new(Run { shared: self.shared.clone(), forms, id: *latest_id }))
            }
        };
        if runs.len() == RECENT_FORMS {
            runs.remove(0);
        }
        runs.push(caller.clone());
        caller
    }

    #[track_caller]
    fn settings(&mut self) -> &mut Loop<S, P> {
        self.recent.get_mut().runs.clear();
        Rc::get_mut(&mut self.shared).expect("settings cannot change while a tape holds a run")
    }
}
