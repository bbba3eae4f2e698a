//! When to replay a function, when to record it, and when to compile a recording.
//!
//! A call tries the [`shapes`] that have programs. If none holds, it is recorded, and [`survey`] looks for its way
//! through the function among the known [`paths`]. One that keeps coming is recorded with its branches merged, and
//! [`promote`] compiles it. All members of a team decide alike.

mod call;
mod compile;
mod explain;
mod paths;
mod promote;
mod shapes;
mod survey;
mod variants;

use std::sync::atomic::Ordering;

pub(crate) use call::Call;
use call::Context;
use explain::{Cause, Causes};
pub use explain::{Explanation, Reason, Usage};
use paths::Paths;
use shapes::{PAYBACK_CALLS, Ready, Shapes};

use super::Team;
use crate::record::recording::Merging;
use crate::{Error, Options, Recording, Tape, Var};

/// Sets its second argument to the gradient for the seeds in its first.
pub(crate) type Reverse<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> crate::Result<()>;

/// The compiled forms of one function, kept from call to call.
#[derive(Default)]
pub(crate) struct Reuse {
    pub options: Options,
    /// Compile every recording, even where the scalar tape would be faster.
    pub always: bool,
    /// Each call sweeps many times, so one sighting of a path is enough.
    pub is_eager: bool,
    pub usage: Usage,
    paths: Paths,
    shapes: Shapes,
    causes: Causes,
    /// The next recording merges its branches only if it may well be compiled, as that is slow.
    hope: Merging,
    /// How many outlines in a row have matched no other.
    strays: u32,
    /// Why compiling keeps being refused, and how many calls to serve without another look. Small functions feel a look.
    respite: Option<(&'static str, u64)>,
}

impl Reuse {
    pub fn explain(&self, rank: usize) -> Explanation {
        self.causes.explain(self.usage, rank)
    }

    /// Whether the next call will record, and then try to compile.
    pub fn is_about_to_compile(&self) -> bool {
        self.is_eager && self.usage.recordings == 0
    }

    /// Evaluates `function`, and gives `sweep` the outputs and the means to reverse it.
    pub fn evaluate<T: Team + ?Sized, R>(
        &mut self,
        team: &T,
        call: Call<'_>,
        function: impl FnOnce(Vec<Var>) -> Result<Vec<Var>, T::Error>,
        sweep: impl FnOnce(&[f64], Reverse<'_>) -> Result<R, T::Error>,
    ) -> Result<R, T::Error> {
        if let Some((why, calls @ 1..)) = &mut self.respite {
            *calls -= 1;
            self.causes.note(Cause::Refused(why));
            return Ok(self.record(&self.options.clone(), call, function, sweep)?.1);
        }
        let (context, mut failures) = (Context::of(team, &call)?, Vec::new());
        for index in self.shapes.candidates(&context) {
            let (Ready { program, outputs, steers, .. }, moves) = self.shapes.prepare(index, &context);
            let moved = moves.moved(call.inputs);
            if !team.all(program.replay(moved.as_deref().unwrap_or(call.inputs), outputs)?)? {
                let failed =
                    program.take_failures().into_iter().filter_map(|place| steers.get(place).cloned());
                failures.push((index, failed.collect()));
                continue;
            }
            let result = sweep(outputs, &mut |seeds, gradient| {
                program.reverse(seeds, gradient).map(|()| moves.move_back(gradient))
            });
            self.note_replay(index, &context);
            return result;
        }
        let mut options = self.options.clone();
        if self.always || self.is_about_to_compile() {
            options.merging = Merging::On;
        } else if self.hope != Merging::Off {
            options.merging = self.hope;
        }
        let (tape, result) = self.record(&options, call, function, sweep)?;
        let period = call.step.map_or(1, |(_, period)| period.load(Ordering::Relaxed));
        let survey = self.survey(team, &tape, &context, period, &failures)?;
        let (shape, cause) = self.promote(team, tape, &context, &survey)?;
        if let Some(usual) = survey.cause {
            self.causes.note(cause.filter(|_| usual == Cause::Unconfirmed).unwrap_or(usual));
        }
        self.shapes.note_call(&context, shape);
        Ok(result)
    }

    fn record<E: From<Error>, R>(
        &mut self,
        options: &Options,
        call: Call<'_>,
        function: impl FnOnce(Vec<Var>) -> Result<Vec<Var>, E>,
        sweep: impl FnOnce(&[f64], Reverse<'_>) -> Result<R, E>,
    ) -> Result<(Tape, R), E> {
        let tape = record_many(options, call.inputs, function)?;
        self.usage.recordings += 1;
        self.usage.ops = tape.op_count();
        let result = sweep(tape.values(), &mut |seeds, gradient| {
            tape.reverse(seeds).map(|found| gradient.copy_from_slice(&found))
        })?;
        Ok((tape, result))
    }

    fn note_replay(&mut self, index: usize, context: &Context) {
        let shape = self.shapes.touch(index);
        let ready = shape.ready.as_mut().expect("it was replayed");
        (ready.replays, ready.misses) = (ready.replays + 1, 0);
        if ready.replays.is_multiple_of(PAYBACK_CALLS) {
            self.paths.doubt = self.paths.doubt.saturating_sub(1);
        }
        self.paths.touch(shape.path);
        let id = shape.id;
        self.shapes.note_call(context, Some(id));
        self.usage.replays += 1;
        self.hope = Merging::Tentative;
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
