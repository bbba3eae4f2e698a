//! A step or an iteration, whose outputs are known from a run on `f64`.

use super::subject::{Replay, Signs, Subject, Suspicion, Verdict, are_round};
use super::{Call, Reuse, Reverse};
use crate::driver::agreement::check_fresh;
use crate::driver::likeness::{Likeness, are_same};
use crate::driver::record_many;
use crate::driver::team::AnyTeam;
use crate::{Error, Options, Result, Tape, Var};

/// The compiled forms of such a function, and how far they are trusted.
#[derive(Default)]
pub(crate) struct Repeater {
    pub reuse: Reuse,
    suspicion: Suspicion,
    /// Whether the next replay is compared with a recording, whatever it gives.
    is_suspect: bool,
    /// Whether recordings have been seen to round differently from `f64`.
    is_tolerant: bool,
}

impl Repeater {
    /// Starts the sweep of a solver that had these operands and results.
    pub fn begin(&mut self, team: &AnyTeam, operands: [&[f64]; 2], results: &[f64]) -> Result<()> {
        let Signs { is_repeated, has_new_zero } = self.suspicion.inspect(&operands);
        let mut any = [!is_repeated, !are_round(results), has_new_zero].map(f64::from);
        team.max(&mut any)?;
        self.is_suspect = any != [1.0, 1.0, 0.0] && self.reuse.has_programs();
        Ok(())
    }

    /// Whether the next replay is compared with a recording, whose tape then does the sweep.
    pub fn is_suspect(&self) -> bool {
        self.is_suspect
    }

    /// Gives `sweep` the means to reverse the function, and its outputs if they are those of a recording. Those of
    /// a replay are as `expected`.
    pub fn evaluate<R>(
        &mut self,
        team: &AnyTeam,
        call: Call<'_>,
        expected: &[f64],
        function: &dyn Fn(Vec<Var>) -> Result<Vec<Var>>,
        sweep: impl FnOnce(Option<&[f64]>, Reverse<'_>) -> Result<R>,
    ) -> Result<R> {
        let (is_suspect, is_tolerant) = (self.is_suspect, &mut self.is_tolerant);
        let (inputs, likeness) = (call.inputs, None);
        let mut subject = Known { inputs, expected, function, is_suspect, is_tolerant, likeness };
        let result = self
            .reuse
            .evaluate(&**team, call, &mut subject, |_, reverse, tape| sweep(tape.map(Tape::values), reverse));
        self.is_suspect &= subject.likeness.is_none();
        result
    }
}

struct Known<'a> {
    inputs: &'a [f64],
    expected: &'a [f64],
    function: &'a dyn Fn(Vec<Var>) -> Result<Vec<Var>>,
    is_suspect: bool,
    is_tolerant: &'a mut bool,
    /// Of the outputs of a replay whose guards held.
    likeness: Option<Likeness>,
}

type Members = dyn crate::driver::Team<Error = Error>;

impl Subject<Members> for Known<'_> {
    fn record(&mut self, team: &Members, options: &Options) -> Result<Tape> {
        let tape = record_many(options, self.inputs, self.function)?;
        check_fresh(team, &tape).map(|()| tape)
    }

    fn judge(&mut self, team: &Members, replay: Replay<'_>, outputs: &mut [f64]) -> Result<Verdict> {
        let held = replay(outputs)?;
        let mut worst =
            [f64::from(!held), if held { Likeness::of(outputs, self.expected).rank() } else { 0.0 }];
        team.max(&mut worst)?;
        if worst[0] > 0.0 {
            return Ok(Verdict::Diverged);
        }
        let likeness = *self.likeness.insert(Likeness::from_rank(worst[1]));
        let most = if *self.is_tolerant { Likeness::Rounded } else { Likeness::Same };
        Ok(if self.is_suspect || likeness > most { Verdict::Unsure } else { Verdict::Holds })
    }

    fn is_suspect(&self) -> bool {
        self.is_suspect
    }

    fn gave(&self, outputs: &[f64]) -> bool {
        are_same(outputs, self.expected)
    }

    fn confirm(&mut self, _: Likeness) {
        *self.is_tolerant |= self.likeness != Some(Likeness::Same);
    }
}
