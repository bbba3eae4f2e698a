//! The driver that records once and replays.

use std::time::Instant;

use super::Team;
use crate::compile::Plan;
use crate::{Error, Options, Program, Tape, Var};

/// A program that has served this many calls has paid for its compiling.
const PAYBACK_CALLS: u64 = 16;

/// How a [`Compiled`] function has served its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// How often the closure was run and recorded.
    pub recordings: u64,
    /// How often a recording was compiled.
    pub compilations: u64,
    /// How many gradients came from compiled code.
    pub replays: u64,
    /// The operations in the latest recording.
    pub ops: u64,
    /// The time spent compiling.
    pub compile_time: std::time::Duration,
}

/// A function that is recorded at its first call and replayed, vectorised, at later ones.
///
/// When a guard fails on any member of the team, or an input's length changes, all record again. A function
/// whose guards keep failing, or that offers too little to vectorise, runs on the scalar tape, with ever
/// rarer attempts to compile it.
pub struct Compiled<T, F> {
    team: T,
    function: F,
    options: Options,
    always: bool,
    usage: Usage,
    ready: Option<Ready>,
    /// Calls to serve from the scalar tape before the next attempt to compile.
    wait: u64,
    /// The wait after the next attempt that does not pay.
    back_off: u64,
}

struct Ready {
    program: Program,
    /// The lengths of the inputs and the data.
    shape: [usize; 2],
    calls: u64,
}

impl<T: Team, F: Fn(&[Var], &[Var]) -> Result<Var, T::Error>> Compiled<T, F> {
    /// `function` takes the inputs, and data that may change between calls but gets no gradient. Whatever
    /// it captures must stay the same.
    pub fn new(team: T, options: Options, function: F) -> Self {
        Compiled {
            team,
            function,
            options,
            always: false,
            usage: Usage::default(),
            ready: None,
            wait: 0,
            back_off: 0,
        }
    }

    /// Compiles every recording, even where the scalar tape would be faster. Tests of small functions
    /// need this to reach compiled code.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.always = true;
        self
    }

    /// How the calls so far were served.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The objective and its gradient at `x`.
    ///
    /// # Errors
    /// Those of the function, the team and external records.
    pub fn gradient(&mut self, x: &[f64]) -> Result<(f64, Vec<f64>), T::Error> {
        self.gradient_with(x, &[])
    }

    /// The objective and its gradient by `x`, given `data`.
    ///
    /// # Errors
    /// Those of the function, the team and external records.
    pub fn gradient_with(&mut self, x: &[f64], data: &[f64]) -> Result<(f64, Vec<f64>), T::Error> {
        let joined;
        let inputs = if data.is_empty() {
            x
        } else {
            joined = [x, data].concat();
            &joined
        };
        let shape = [x.len(), data.len()];
        let (value, mut gradient) = match self.replay(inputs, shape)? {
            Some(result) => result,
            None => self.record(inputs, shape)?,
        };
        gradient.truncate(x.len());
        Ok((value, gradient))
    }

    /// `None` unless every member has a program that fits.
    fn replay(&mut self, inputs: &[f64], shape: [usize; 2]) -> Result<Option<(f64, Vec<f64>)>, T::Error> {
        let Some(ready) = &mut self.ready else { return Ok(None) };
        let mut output = [0.0];
        if !(self.team.all(ready.shape == shape)?
            && self.team.all(ready.program.replay(inputs, &mut output)?)?)
        {
            let paid = ready.calls >= PAYBACK_CALLS;
            self.ready = None;
            if paid {
                self.back_off = 0;
            }
            self.postpone();
            return Ok(None);
        }
        ready.calls += 1;
        self.usage.replays += 1;
        let reverse = |seed| {
            let mut gradient = vec![0.0; inputs.len()];
            ready.program.reverse(&[seed], &mut gradient).map(|()| gradient)
        };
        super::seeded_gradient(&self.team, output[0], reverse).map(Some)
    }

    fn record(&mut self, inputs: &[f64], shape: [usize; 2]) -> Result<(f64, Vec<f64>), T::Error> {
        let tape =
            super::record(&self.options, inputs, |all| (self.function)(&all[..shape[0]], &all[shape[0]..]))?;
        self.usage.recordings += 1;
        self.usage.ops = tape.op_count();
        let result = super::gradient(&self.team, &tape)?;
        if self.wait > 0 && !self.always {
            self.wait -= 1;
            return Ok(result);
        }
        let start = Instant::now();
        self.ready = compile_if_faster(&self.team, tape, self.always)?.map(|program| Ready {
            program,
            shape,
            calls: 0,
        });
        self.usage.compile_time += start.elapsed();
        if self.ready.is_some() {
            self.usage.compilations += 1;
        } else {
            self.back_off = self.back_off.max(4 * PAYBACK_CALLS);
            self.postpone();
        }
        Ok(result)
    }

    fn postpone(&mut self) {
        self.wait = self.back_off;
        self.back_off = self.back_off.saturating_mul(4).max(PAYBACK_CALLS);
    }
}

/// A program on every member or on none, since a replay's messages match only those of other replays.
pub(crate) fn compile_if_faster<T: Team>(
    team: &T,
    tape: Tape,
    always: bool,
) -> Result<Option<Program>, T::Error> {
    fn unless_refused<R>(result: crate::Result<R>) -> crate::Result<Option<R>> {
        match result {
            Err(Error::NotCompilable(_)) => Ok(None),
            other => other.map(Some),
        }
    }
    // The allowance keeps a member with little work from deciding for the others.
    let budget = if always { f64::INFINITY } else { tape.op_count() as f64 + 1e6 };
    let plan = unless_refused(Plan::new(&tape, budget))?;
    let mut costs = [plan.as_ref().map_or(f64::INFINITY, Plan::cost), tape.op_count() as f64];
    drop(tape);
    team.sum(&mut costs)?;
    let Some(plan) = plan.filter(|_| costs[0] < if always { f64::INFINITY } else { costs[1] }) else {
        return Ok(None);
    };
    // The tape's memory would otherwise stay warm for a recording that may never come.
    crate::release_memory();
    let program = unless_refused(plan.link())?;
    Ok(if team.all(program.is_some())? { program } else { None })
}
