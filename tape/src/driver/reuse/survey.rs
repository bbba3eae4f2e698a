//! Finds a recording's path among the known ones, and what made it another.

use super::Reuse;
use super::call::Context;
use super::explain::Cause;
use super::paths::Steer;
use crate::Tape;
use crate::driver::Team;
use crate::record::guards::{Steering, Tally};

/// The index of a shape whose replay failed, and the guards that did.
pub(super) type Failure = (usize, Vec<Steer>);

/// What the team has found of a recording.
pub(super) struct Survey {
    /// Whether merging has been done, or would have changed no member's tape.
    pub is_merged: bool,
    pub has_guards: bool,
    /// Whether every guard looks like a check for errors, and so may well hold again.
    pub looks_steady: bool,
    pub has_failed_solver: bool,
    /// That of what the members have read of a step's number.
    pub period: usize,
    /// Unless it is a branch of this member.
    pub cause: Option<Cause>,
}

impl Reuse {
    /// Makes the recording's path the latest.
    pub(super) fn survey<T: Team + ?Sized>(
        &mut self,
        team: &T,
        tape: &Tape,
        context: &Context,
        period: usize,
        failures: &[Failure],
    ) -> Result<Survey, T::Error> {
        let steers = Steer::all(tape);
        self.paths.learn(&steers);
        self.causes.learn(&steers);
        let guards: Vec<_> = steers.iter().filter(|steer| self.paths.is_guard(&steer.tally)).collect();
        let could_merge = |tally: &Tally| tally.steering == Steering::Condition && tally.obstacle.is_none();
        let is_check = |tally: &Tally| tally.is_uniform() && tally.steering != Steering::Value;
        let own = [
            !tape.is_merged && tape.tallies.iter().any(could_merge),
            !guards.is_empty(),
            !guards.iter().all(|steer| is_check(&steer.tally)),
            tape.conduct.has_failed_solver,
        ];
        let differs = self
            .paths
            .list
            .iter()
            .map(|path| path.frame != context.frame || path.flips(&guards).next().is_some());
        let periods = [period as f64, -(period as f64)];
        let mut any: Vec<_> =
            periods.into_iter().chain(own.into_iter().chain(differs).map(f64::from)).collect();
        team.max(&mut any)?;
        let (&[most, fewest, unmerged, has_guards, varied, failed], differs) =
            any.split_first_chunk().expect("it has six");

        // A path whose own program has just failed only looks like this one.
        let failure_of = |index: usize| {
            failures.iter().find(|failure| self.shapes.list[failure.0].path == self.paths.list[index].id)
        };
        let alike = || (0..differs.len()).rev().filter(|&index| differs[index] == 0.0);
        let known = alike().find(|&index| failure_of(index).is_none());
        let cause = match (known, alike().find_map(failure_of)) {
            _ if failed > 0.0 => Some(Cause::Failed),
            (Some(_), _) => Some(Cause::Unconfirmed),
            (None, Some((_, failed))) => {
                failed.iter().for_each(|steer| self.paths.blame(steer));
                self.causes.flipped(failed.iter())
            }
            (None, None) => match self.paths.list.iter().rfind(|path| path.frame == context.frame) {
                Some(latest) => self.causes.flipped(latest.flips(&guards)),
                None => Some(if differs.is_empty() { Cause::First } else { Cause::Frame }),
            },
        };

        let has_failed_solver = failed > 0.0;
        let path = self.paths.sight(known, context.frame, steers);
        self.shapes.wake(path.id);
        if (known.is_none() || path.refusal.is_some()) && !has_failed_solver {
            failures.iter().for_each(|&(index, _)| self.shapes.missed(index));
        }
        if known.is_none() && !has_failed_solver {
            self.paths.doubt += self.shapes.write_off();
        }
        Ok(Survey {
            is_merged: unmerged == 0.0,
            has_guards: has_guards > 0.0,
            looks_steady: varied == 0.0,
            has_failed_solver,
            // Members that read different phases agree on the whole number.
            period: if most == -fewest { period } else { usize::MAX },
            cause,
        })
    }
}
