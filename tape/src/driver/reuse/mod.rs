//! When to replay a function, when to record it, and when to compile a recording.
//!
//! A call tries the [`shapes`] that have programs. Its [`subject`] judges each replay, or asks for an [`audit`].
//! If none holds, it is recorded, and [`survey`] looks for its way
//! through the function among the known [`paths`]. One that keeps coming is recorded with its branches merged, and
//! [`promote`] compiles it. All members of a team decide alike.

mod audit;
mod call;
mod compile;
mod explain;
mod paths;
mod promote;
mod repeated;
mod shapes;
mod subject;
mod survey;
mod variants;

use std::sync::atomic::Ordering;

pub(crate) use call::Call;
use call::Context;
use explain::{Cause, Causes};
pub use explain::{Explanation, Reason, Usage};
use paths::Paths;
pub(crate) use repeated::Repeater;
use shapes::{PAYBACK_CALLS, Ready, Shapes};
pub(crate) use subject::{Replay, Signs, Subject, Suspicion, Verdict, are_round};
use survey::Failure;

use super::Team;
use super::likeness::{Likeness, are_same};
use crate::record::recording::Merging;
use crate::{Options, Tape};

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
    /// Compile no path that has come only once.
    pub is_wary: bool,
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

    pub fn has_programs(&self) -> bool {
        self.shapes.has_programs()
    }

    /// Whether the next recording may be compiled.
    pub fn is_hopeful(&self) -> bool {
        self.always || self.hope != Merging::Off
    }

    /// Those of a recording that may be compiled.
    pub fn options_for_recording(&self) -> Options {
        let mut options = self.options.clone();
        if self.always || self.is_about_to_compile() {
            options.merging = Merging::On;
        } else if self.hope != Merging::Off {
            options.merging = self.hope;
        }
        options
    }

    /// Evaluates `subject`, and gives `sweep` the outputs, the means to reverse it, and its tape if it was recorded.
    pub fn evaluate<T: Team + ?Sized, R>(
        &mut self,
        team: &T,
        call: Call<'_>,
        subject: &mut impl Subject<T>,
        sweep: impl FnOnce(&[f64], Reverse<'_>, Option<&Tape>) -> Result<R, T::Error>,
    ) -> Result<R, T::Error> {
        if let Some((why, calls @ 1..)) = &mut self.respite {
            *calls -= 1;
            self.causes.note(Cause::Refused(why));
            return self.sweep_tape(&subject.record(team, &self.options)?, sweep);
        }
        let (mut known, mut failures, mut cause) = (None, Vec::new(), None);
        if self.has_programs() {
            let context = &*known.insert(Context::of(team, &call)?);
            for index in self.shapes.candidates(context) {
                let (Ready { program, outputs, steers, fingerprint, .. }, moves) =
                    self.shapes.prepare(index, context);
                let moved = moves.moved(call.inputs);
                let inputs = moved.as_deref().unwrap_or(call.inputs);
                let verdict = subject.judge(team, &mut |outputs| program.replay(inputs, outputs), outputs)?;
                if verdict == Verdict::Changed {
                    self.forget();
                    (failures, cause) = (Vec::new(), Some(Cause::Changed));
                    break;
                } else if verdict == Verdict::Diverged {
                    let failed =
                        program.take_failures().into_iter().filter_map(|place| steers.get(place).cloned());
                    failures.push((index, failed.collect()));
                    continue;
                }
                let reverse: Reverse<'_> = &mut |seeds, gradient| {
                    program.reverse(seeds, gradient).map(|()| moves.move_back(gradient))
                };
                if verdict == Verdict::Holds {
                    let result = sweep(outputs, reverse, None);
                    self.note_replay(index, context);
                    return result;
                }
                let is_merging = self.always || self.is_eager || call.step.is_some();
                let tape = subject.record(team, &self.options.clone().merge_branches(is_merging))?;
                let (result, likeness) =
                    audit::sweep(team, (&*subject, &tape), (outputs, reverse, *fingerprint), sweep)?;
                if likeness == Likeness::Unlike {
                    self.forget();
                    self.count(&tape);
                    self.learn(team, tape, &call, context, (&[], Some(Cause::Changed)))?;
                } else {
                    subject.confirm(likeness);
                    self.usage.audits += 1;
                    self.causes.note(Cause::Audited);
                    self.note_replay(index, context);
                    drop(tape);
                    self.release_if_idle();
                }
                return Ok(result);
            }
        }
        let tape = subject.record(team, &self.options_for_recording())?;
        let result = self.sweep_tape(&tape, sweep)?;
        let context = known.map_or_else(|| Context::of(team, &call), Ok)?;
        self.learn(team, tape, &call, &context, (&failures, cause)).map(|()| result)
    }

    /// Whether the latest program gives these outputs at these inputs, on all members.
    pub fn latest_gives<T: Team>(
        &mut self,
        team: &T,
        call: Call<'_>,
        expected: &[f64],
    ) -> Result<bool, T::Error> {
        let (context, latest) = (Context::of(team, &call)?, self.shapes.list.len() - 1);
        if !self.shapes.candidates(&context).contains(&latest) {
            return Ok(false);
        }
        let (Ready { program, outputs, .. }, _) = self.shapes.prepare(latest, &context);
        team.all(program.replay(call.inputs, outputs)? && are_same(outputs, expected))
    }

    /// Drops all compiled code, since the function has changed. Code that never served counts double against more.
    pub fn forget(&mut self) {
        let is_unused =
            self.shapes.list.iter().flat_map(|shape| &shape.ready).all(|ready| ready.replays == 0);
        self.paths.doubt += self.shapes.write_off().min(1) << u32::from(is_unused);
        self.paths.list.iter_mut().for_each(|path| path.sightings = 0);
        self.shapes.clear();
    }

    /// An audit's tape would stay warm for a recording that may never come, unless audits are the rule.
    fn release_if_idle(&self) {
        if self.usage.audits == 1 || 4 * self.usage.audits < self.usage.replays {
            crate::release_memory();
        }
    }

    fn count(&mut self, tape: &Tape) {
        self.usage.recordings += 1;
        self.usage.ops = tape.op_count();
    }

    fn sweep_tape<E, R>(
        &mut self,
        tape: &Tape,
        sweep: impl FnOnce(&[f64], Reverse<'_>, Option<&Tape>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.count(tape);
        let reverse: Reverse<'_> =
            &mut |seeds, gradient| tape.reverse(seeds).map(|found| gradient.copy_from_slice(&found));
        sweep(tape.values(), reverse, Some(tape))
    }

    /// Takes in a recording that no program served, given the replays that failed or another cause.
    fn learn<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: Tape,
        call: &Call<'_>,
        context: &Context,
        (failures, known_cause): (&[Failure], Option<Cause>),
    ) -> Result<(), T::Error> {
        let period = call.step.map_or(1, |(_, period)| period.load(Ordering::Relaxed));
        let survey = self.survey(team, &tape, context, period, failures)?;
        let (shape, cause) = self.promote(team, tape, context, &survey)?;
        let usual = survey.cause.map(|usual| cause.filter(|_| usual == Cause::Unconfirmed).unwrap_or(usual));
        known_cause.or(usual).into_iter().for_each(|cause| self.causes.note(cause));
        self.shapes.note_call(context, shape);
        Ok(())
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
