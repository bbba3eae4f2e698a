//! When to replay a function, when to record it again, and when to stop compiling it.

use std::time::Instant;

use super::Team;
use crate::compile::Plan;
use crate::{Error, Options, Program, Recording, Tape, Var};

/// A program that has served this many calls has paid for its compiling.
const PAYBACK_CALLS: u64 = 16;

/// How a function that is recorded once and replayed has served its calls.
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

/// Sets its second argument to the gradient for the seeds in its first.
pub(crate) type Reverse<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> crate::Result<()>;

/// The compiled form of one function, kept from call to call. All members of a team take the same path.
#[derive(Default)]
pub(crate) struct Reuse {
    pub options: Options,
    /// Compile even where the scalar tape would be faster.
    pub always: bool,
    pub usage: Usage,
    ready: Option<Ready>,
    /// Calls to serve from the scalar tape before the next attempt to compile.
    wait: u64,
    /// The wait after the next attempt that does not pay.
    back_off: u64,
}

struct Ready {
    program: Program,
    shape: [usize; 3],
    outputs: Vec<f64>,
    calls: u64,
}

impl Reuse {
    /// Whether the next call will record, and then try to compile.
    pub fn is_about_to_compile(&self) -> bool {
        self.ready.is_none() && (self.wait == 0 || self.always)
    }

    /// Evaluates `function` at `inputs`, and gives `sweep` the outputs and the means to reverse it.
    /// `function` may change from call to call only with `split`, the lengths of the first parts of its inputs.
    pub fn evaluate<T: Team + ?Sized, R>(
        &mut self,
        team: &T,
        (inputs, split): (&[f64], [usize; 2]),
        function: impl FnOnce(Vec<Var>) -> Result<Vec<Var>, T::Error>,
        sweep: impl FnOnce(&[f64], Reverse<'_>) -> Result<R, T::Error>,
    ) -> Result<R, T::Error> {
        let shape = [split[0], split[1], inputs.len()];
        if let Some(ready) = &mut self.ready {
            if team.all(ready.shape == shape)?
                && team.all(ready.program.replay(inputs, &mut ready.outputs)?)?
            {
                ready.calls += 1;
                self.usage.replays += 1;
                return sweep(&ready.outputs, &mut |seeds, gradient| ready.program.reverse(seeds, gradient));
            }
            if ready.calls >= PAYBACK_CALLS {
                self.back_off = 0;
            }
            self.ready = None;
            self.postpone();
        }
        let tape = record_many(&self.options, inputs, function)?;
        self.usage.recordings += 1;
        self.usage.ops = tape.op_count();
        let result = sweep(tape.values(), &mut |seeds, gradient| {
            tape.reverse(seeds).map(|found| gradient.copy_from_slice(&found))
        })?;
        if self.is_about_to_compile() {
            self.compile(team, tape, shape)?;
        } else {
            self.wait -= 1;
        }
        Ok(result)
    }

    fn compile<T: Team + ?Sized>(&mut self, team: &T, tape: Tape, shape: [usize; 3]) -> Result<(), T::Error> {
        let (start, outputs) = (Instant::now(), tape.values().to_vec());
        self.ready = compile_if_faster(team, tape, self.always)?.map(|program| Ready {
            program,
            shape,
            outputs,
            calls: 0,
        });
        self.usage.compile_time += start.elapsed();
        if self.ready.is_some() {
            self.usage.compilations += 1;
        } else {
            self.back_off = self.back_off.max(4 * PAYBACK_CALLS);
            self.postpone();
        }
        Ok(())
    }

    fn postpone(&mut self) {
        self.wait = self.back_off;
        self.back_off = self.back_off.saturating_mul(4).max(PAYBACK_CALLS);
    }
}

/// Records a function with any number of outputs.
pub(crate) fn record_many<E: From<Error>>(
    options: &Options,
    x: &[f64],
    function: impl FnOnce(Vec<Var>) -> Result<Vec<Var>, E>,
) -> Result<Tape, E> {
    let recording = Recording::with(options);
    let outputs = function(recording.inputs(x))?;
    Ok(recording.finish(&outputs)?)
}

/// A program on every member or on none, since a replay's messages match only those of other replays.
fn compile_if_faster<T: Team + ?Sized>(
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
    let ops = tape.op_count() as f64;
    // The allowance keeps a member with little work from deciding for the others.
    let budget = if always { f64::INFINITY } else { ops + 1e6 };
    let plan = unless_refused(Plan::new(tape, budget))?;
    let mut costs = [plan.as_ref().map_or(f64::INFINITY, Plan::cost), ops];
    team.sum(&mut costs)?;
    let Some(plan) = plan.filter(|_| costs[0] < if always { f64::INFINITY } else { costs[1] }) else {
        return Ok(None);
    };
    // The tape's memory would otherwise stay warm for a recording that may never come.
    crate::release_memory();
    let program = unless_refused(plan.link())?;
    Ok(if team.all(program.is_some())? { program } else { None })
}
