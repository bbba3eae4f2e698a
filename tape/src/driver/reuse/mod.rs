//! When to replay a function, when to record it, and when to compile a recording.
//!
//! A call tries the [`shapes`] that have programs. If none holds, it is recorded, and [`paths`] says whether that
//! way through the function has come before. One that keeps coming is recorded with its branches merged, and
//! compiled. All members of a team decide alike.

mod compile;
mod explain;
mod paths;
mod shapes;
mod variants;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use explain::{Cause, Causes};
pub use explain::{Explanation, Reason};
use paths::{Paths, Steer};
use serde::{Deserialize, Serialize};
use shapes::{Ready, Shape, Shapes};
use variants::Family;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Team;
use crate::record::guards::Steering;
use crate::record::outline::Outline;
use crate::{Error, Options, Recording, Tape, Var};

/// A program that has served this many calls has paid for its compiling.
const PAYBACK_CALLS: u64 = 8;
/// So many outlines in a row that match no other count as compiling that did not pay.
const MOST_STRAYS: u32 = 16;

/// Names a path or a shape.
type Id = u64;

/// How a function that is recorded once and replayed has served its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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

/// All that a function depends on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    pub inputs: &'a [f64],
    /// With the number of inputs, this says which function it is.
    pub frame: [usize; 2],
    /// Plain data that it reads, which varies from call to call.
    pub words: &'a [f64],
    /// For a step: its number, and the period of all that the function has read of that as an integer.
    pub step: Option<(usize, &'a AtomicUsize)>,
}

/// What all members' calls depend on beside their inputs. Plain messages can take one member's to the others.
struct Context {
    frame: u64,
    words: u64,
    number: Option<usize>,
}

impl Context {
    fn of<T: Team + ?Sized>(team: &T, call: &Call<'_>) -> Result<Self, T::Error> {
        let hash = |bytes| xxh3_64_with_seed(bytes, team.place().0 as u64);
        let frame = [call.frame[0], call.frame[1], call.inputs.len()];
        let words = if call.words.is_empty() { 0 } else { hash(bytemuck::cast_slice(call.words)) };
        // Sums of halves are exact.
        let mut halves = [hash(bytemuck::cast_slice(&frame)), words]
            .map(|hash| [hash >> 32, hash & 0xffff_ffff].map(|half| half as f64));
        team.sum(halves.as_flattened_mut())?;
        let [frame, words] = halves.map(|[high, low]| ((high as u64) << 32).wrapping_add(low as u64));
        Ok(Context { frame, words, number: call.step.map(|(number, _)| number) })
    }

    fn key(&self, period: usize) -> (u64, usize, usize) {
        (self.words, period, self.number.unwrap_or(0) % period)
    }
}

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
    /// Whether the next recording may well be compiled, and so merges its branches.
    is_hopeful: bool,
    strays: u32,
}

/// The index of a shape whose replay failed, and the guards that did.
type Failure = (usize, Vec<Steer>);

/// What the team has found of a recording.
struct Survey {
    /// Whether merging would have changed no member's tape, or has been done.
    is_merged: bool,
    has_guards: bool,
    /// Whether every guard always went one way, as a check for errors does.
    is_uniform: bool,
    period: usize,
    cause: Option<Cause>,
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
        let merges = self.always || self.is_hopeful || self.is_about_to_compile() || self.options.merges;
        let tape = record_many(&self.options.clone().merge_branches(merges), call.inputs, function)?;
        self.usage.recordings += 1;
        self.usage.ops = tape.op_count();
        let result = sweep(tape.values(), &mut |seeds, gradient| {
            tape.reverse(seeds).map(|found| gradient.copy_from_slice(&found))
        })?;
        let period = call.step.map_or(1, |(_, period)| period.load(Ordering::Relaxed));
        let survey = self.survey(team, &tape, &context, (merges, period), &failures)?;
        let (shape, cause) = self.consider(team, tape, &context, &survey)?;
        if let Some(usual) = survey.cause {
            self.causes.note(cause.filter(|_| usual == Cause::Unconfirmed).unwrap_or(usual));
        }
        self.shapes.note_call(&context, shape);
        Ok(result)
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
        self.is_hopeful = true;
    }

    /// Finds the recording's path, and makes it the latest.
    fn survey<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: &Tape,
        context: &Context,
        (merges, period): (bool, usize),
        failures: &[Failure],
    ) -> Result<Survey, T::Error> {
        let steers = Steer::all(tape);
        self.paths.learn(&steers);
        self.causes.learn(&steers);
        let flips = self.paths.flips(context.frame, &steers);
        let (tallies, paths) = (|| steers.iter().map(|steer| &steer.tally), &self.paths);
        let could_merge =
            tallies().any(|tally| tally.steering == Steering::Condition && tally.obstacle.is_none());
        let guards = || tallies().filter(|tally| paths.is_guard(tally));
        let own =
            [!merges && could_merge, guards().next().is_some(), !guards().all(|tally| tally.is_uniform())];
        let differs = flips.iter().map(|flips| flips.as_ref().is_none_or(|flips| !flips.is_empty()));
        let periods = [period as f64, -(period as f64)];
        let mut any: Vec<f64> =
            periods.into_iter().chain(own.into_iter().chain(differs).map(f64::from)).collect();
        team.max(&mut any)?;
        let (&[most, fewest, unmerged, has_guards, varied], differs) =
            any.split_first_chunk().expect("it has five");

        // A path whose own program has just failed only looks like this one.
        let failure_of = |path| failures.iter().find(|failure| self.shapes.list[failure.0].path == path);
        let alike = || (0..differs.len()).rev().filter(|&index| differs[index] == 0.0);
        let known = alike().find(|&index| failure_of(self.paths.id_at(index)).is_none());
        let hidden =
            alike().find_map(|index| failure_of(self.paths.id_at(index))).filter(|_| known.is_none());
        let nearest = flips.iter().rev().flatten().min_by_key(|flips| flips.len());
        let cause = match (known, hidden, nearest) {
            (Some(_), ..) => Some(Cause::Unconfirmed),
            (_, Some((_, failed)), _) => {
                for steer in failed {
                    self.paths.blame(steer);
                    self.causes.flipped(steer);
                }
                failed.is_empty().then_some(Cause::Elsewhere)
            }
            (_, _, Some(flips)) => {
                flips.iter().for_each(|steer| self.causes.flipped(steer));
                flips.is_empty().then_some(Cause::Elsewhere)
            }
            _ => Some(if flips.is_empty() { Cause::First } else { Cause::Frame }),
        };
        for ready in self.shapes.list.iter_mut().filter_map(|shape| shape.ready.as_mut()) {
            if known.is_none()
                && ready.replays < PAYBACK_CALLS
                && !std::mem::replace(&mut ready.is_doubted, true)
            {
                self.paths.doubt += 1;
            }
        }
        self.paths.sight(known, context.frame, steers);
        if known.is_none() || self.paths.latest().refusal.is_some() {
            for &(index, _) in failures {
                self.shapes.list[index].ready.iter_mut().for_each(|ready| ready.misses += 1);
            }
        }
        // Members that read different phases agree on the whole number.
        let period = if most == -fewest { period } else { usize::MAX };
        Ok(Survey {
            is_merged: unmerged == 0.0,
            has_guards: has_guards > 0.0,
            is_uniform: varied == 0.0,
            period,
            cause,
        })
    }

    /// Compiles the recording if its time has come. Gives its shape, and any cause that its path does not show.
    fn consider<T: Team + ?Sized>(
        &mut self,
        team: &T,
        mut tape: Tape,
        context: &Context,
        survey: &Survey,
    ) -> Result<(Option<Id>, Option<Cause>), T::Error> {
        let is_easy = self.paths.doubt == 0 && (self.is_eager || !survey.has_guards);
        let needed = if self.always || is_easy { 1 } else { self.paths.sightings_needed() };
        let path = self.paths.latest();
        let (id, is_due) = (path.id, path.sightings >= needed);
        if let Some(why) = path.refusal.filter(|_| !self.always) {
            self.is_hopeful = false;
            return Ok((None, Some(Cause::Refused(why))));
        }
        self.is_hopeful = is_due || (self.usage.recordings == 1 && survey.is_uniform);
        if !(self.is_hopeful && survey.is_merged) {
            return Ok((None, None));
        }
        let (mut outline, mut cause, mut is_due) = (None, None, is_due);
        let index = if context.words == 0 && survey.period == 1 {
            let known = self.shapes.list.iter().position(|shape| shape.path == id && shape.family.is_none());
            known.unwrap_or_else(|| self.shapes.add(id, context.frame, None))
        } else {
            let Some((index, is_repeat, found)) = self.bind(team, &tape, context, survey.period)? else {
                self.is_hopeful = false;
                return Ok((None, Some(Cause::Crowded)));
            };
            // Until a context has come twice, a program would serve nothing.
            is_due &= self.always || (is_repeat && self.shapes.list[index].sightings + 1 >= needed);
            (outline, cause) = (Some(found), (!is_repeat).then_some(Cause::Context));
            index
        };
        let shape = self.shapes.touch(index);
        (shape.path, shape.sightings) = (id, shape.sightings + 1);
        let id = Some(shape.id);
        if let Some(ready) = &mut shape.ready {
            ready.misses = 0;
        } else if is_due {
            let (start, steers, outputs) = (Instant::now(), Steer::all(&tape), tape.values().to_vec());
            shape
                .family
                .iter_mut()
                .zip(outline)
                .for_each(|(family, outline)| family.punch(&mut tape, outline));
            match compile::if_faster(team, tape, self.always)? {
                Ok(mut program) => {
                    shape.family.iter_mut().for_each(|family| family.find_holes(&mut program));
                    self.shapes.install(Ready {
                        program,
                        steers,
                        outputs,
                        replays: 0,
                        misses: 0,
                        is_doubted: false,
                    });
                    self.usage.compilations += 1;
                }
                Err(why) => {
                    (self.paths.latest().refusal, self.is_hopeful) = (Some(why), false);
                    self.paths.doubt += 1;
                }
            }
            self.usage.compile_time += start.elapsed();
        }
        Ok((id, cause))
    }

    /// Enters the context in the shape with the recording's outline. Gives that shape's index, whether the context
    /// was there already, and the outline.
    fn bind<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: &Tape,
        context: &Context,
        period: usize,
    ) -> Result<Option<(usize, bool, Outline)>, T::Error> {
        if !self.shapes.has_room()
            && !self.shapes.list.iter().any(|shape| self.shapes.knows(shape.id, context))
        {
            return Ok(None);
        }
        // A tape that cannot be compared is a family of its own.
        let outline = tape.outline().unwrap_or_default();
        let path = self.paths.latest().id;
        let is_kin = |shape: &Shape| {
            shape.frame == context.frame
                && shape.family.as_ref().is_some_and(|family| family.has(&outline))
                && (outline.digest != 0 || (shape.path == path && self.shapes.knows(shape.id, context)))
        };
        let mut differs: Vec<f64> = self.shapes.list.iter().map(|shape| f64::from(!is_kin(shape))).collect();
        team.max(&mut differs)?;
        let known = differs.iter().position(|&differs| differs == 0.0);
        self.strays = if known.is_some() { 0 } else { self.strays + 1 };
        if self.strays == MOST_STRAYS {
            (self.strays, self.paths.latest().sightings) = (0, 0);
            self.paths.doubt += 1;
        }
        let index = known.unwrap_or_else(|| {
            self.shapes.add(path, context.frame, Some(Family::new(outline.clone(), tape)))
        });
        let shape = &mut self.shapes.list[index];
        let (id, (filling, has_new_holes)) =
            (shape.id, shape.family.as_mut().expect("it has one").admit(&outline));
        let mut most = [filling.len() as f64, f64::from(has_new_holes)];
        team.max(&mut most)?;
        if most[1] > 0.0 {
            self.shapes.retire(index);
        }
        let is_repeat = self.shapes.knows(id, context);
        self.shapes.bind(id, context.key(period), filling, most[0] as usize);
        Ok(Some((index, is_repeat, outline)))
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
