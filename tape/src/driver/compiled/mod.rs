//! The driver that records once and replays.

mod blind;
mod witness;

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use witness::{OnF64, Trust, Witness};

use super::agreement::{Agenda, Task, agree};
use super::reuse::{Call, Reuse, Suspicion};
use super::{Explanation, Team, Usage, sameness};
use crate::record::conduct::Conduct;
use crate::{Options, Var};

/// A function that is recorded at its first calls and replayed, vectorised, at later ones.
///
/// It gives what a gradient on the scalar tape would, whatever the function captures: each call also runs the
/// function, and a replay counts only if all members get the very same value. That run is cheap [on
/// `f64`](Self::on_f64), and [`assume_pure`](Self::assume_pure) skips it.
///
/// Each path through it that keeps coming gets compiled code of its own. When none of those holds on every
/// member of the team, all record again. A function that never settles, or that offers too little to vectorise,
/// runs on the scalar tape; [`explain`](Self::explain) says why.
pub struct Compiled<T: Team, F, P = fn(&[f64], &[f64]) -> Result<f64, <T as Team>::Error>> {
    team: T,
    function: F,
    on_f64: Option<P>,
    reuse: Reuse,
    trust: Trust,
    suspicion: Suspicion,
}

impl<T: Team, F: FnMut(&[Var], &[Var]) -> Result<Var, T::Error>> Compiled<T, F> {
    /// `function` takes the inputs, and data that may change between calls but gets no gradient.
    pub fn new(team: T, options: Options, function: F) -> Self {
        let mut reuse = Reuse::default();
        reuse.options = options;
        Compiled {
            team,
            function,
            on_f64: None,
            reuse,
            trust: Trust::default(),
            suspicion: Suspicion::default(),
        }
    }

    /// Gives the same function on `f64`, which checks replays several times faster than it does on `Var`.
    pub fn on_f64<P: FnMut(&[f64], &[f64]) -> Result<f64, T::Error>>(self, on_f64: P) -> Compiled<T, F, P> {
        let Compiled { team, function, reuse, trust, suspicion, .. } = self;
        Compiled { team, function, on_f64: Some(on_f64), reuse, trust, suspicion }
    }
}

impl<T, F, P> Compiled<T, F, P>
where
    T: Team,
    F: FnMut(&[Var], &[Var]) -> Result<Var, T::Error>,
    P: FnMut(&[f64], &[f64]) -> Result<f64, T::Error>,
{
    /// Promises that the function depends on nothing but its inputs and data, so that a replay need not run it.
    /// What it captures is then frozen, also behind a `Cell`, a file or a random generator. One with a solver that
    /// communicates is run even so.
    #[must_use]
    pub fn assume_pure(mut self) -> Self {
        self.trust.is_promised = true;
        self
    }

    /// Compiles every recording, even where the scalar tape would be faster. Tests of small functions
    /// need this to reach compiled code.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.reuse.always = true;
        self
    }

    /// How the calls so far were served.
    pub fn usage(&self) -> Usage {
        self.reuse.usage
    }

    /// Why calls were recorded and not replayed, as far as this member knows.
    pub fn explain(&self) -> Explanation {
        self.reuse.explain(self.team.place().0)
    }

    /// The objective and its gradient at `x`.
    ///
    /// # Errors
    /// As for [`gradient`](super::gradient), and those of the function.
    pub fn gradient(&mut self, x: &[f64]) -> Result<(f64, Vec<f64>), T::Error> {
        self.gradient_with(x, &[])
    }

    /// The objective and its gradient by `x`, given `data`.
    ///
    /// # Errors
    /// As for [`gradient`](super::gradient), and those of the function.
    pub fn gradient_with(&mut self, x: &[f64], data: &[f64]) -> Result<(f64, Vec<f64>), T::Error> {
        let inputs = if data.is_empty() { Cow::Borrowed(x) } else { Cow::Owned([x, data].concat()) };
        let (before, earlier) =
            (self.usage(), self.trust.latest_inputs.take().zip(self.trust.latest_objective));
        let result = self.serve(&inputs, x.len())?;

        let Compiled { team, reuse, trust, .. } = self;
        if reuse.usage.compilations > before.compilations {
            // New code that gives what the call before did has no counter in it. Solvers must not run for that.
            trust.is_confirmed = match earlier.filter(|_| !trust.has_solver && !reuse.always) {
                Some(((inputs, active), objective)) => {
                    reuse.latest_gives(team, call(&inputs, active), &[objective])?
                }
                None => false,
            };
        }
        if reuse.usage.recordings > before.recordings && trust.is_checked() {
            trust.latest_inputs = Some((inputs.into_owned(), x.len()));
        }
        Ok(result)
    }

    /// The first `active` of the `inputs` get a gradient, and the rest are data.
    fn serve(&mut self, inputs: &[f64], active: usize) -> Result<(f64, Vec<f64>), T::Error> {
        let Compiled { team, function, on_f64, reuse, trust, suspicion } = self;
        let (team, (x, data)) = (&*team, inputs.split_at(active));
        let settings = (reuse.always, trust.is_promised, on_f64.is_some());
        let history = FxBuildHasher.hash_one((reuse.usage.recordings, reuse.usage.replays, settings)) as u32;
        let agenda = Agenda { task: Task::Compiled, history, inputs: x, direction: None, tape: None };

        reuse.is_wary = trust.is_checked();
        let (has_programs, may_replay) = (reuse.has_programs(), reuse.has_programs() || reuse.is_hopeful());
        let signs = trust.is_checked().then(|| suspicion.inspect(&[x, data]));
        let on_f64 = on_f64.as_mut().map(|on_f64| on_f64 as OnF64<'_, T::Error>);
        let mut witness = Witness::new((function, on_f64), (inputs, active), trust);
        // Until the function is known to communicate only within itself, another member may be waiting in a call
        // that it has yet to match. So members meet only after it has run.
        if has_programs {
            agree(team, &agenda)?;
            signs.map_or(Ok(()), |signs| witness.prepare(team, signs, &reuse.options_for_recording()))?;
        }
        let (mut own, mut findings) = (None, None);
        let outcome = reuse.evaluate(team, call(inputs, active), &mut witness, |outputs, reverse, tape| {
            let mut reverse = |seed| {
                let mut gradient = vec![0.0; inputs.len()];
                reverse(&[seed], &mut gradient)?;
                gradient.truncate(active);
                team.share(&mut gradient).map(|()| gradient)
            };
            own = Some(outputs[0]);
            let Some(tape) = tape else {
                let objective = team.objective(outputs[0])?;
                return Ok((objective.value, reverse(objective.seed)?));
            };
            agree(team, &Agenda { tape: Some(tape), ..agenda })?;
            // A function that never settles is spared the search, and the doubt costs it an audit if it does.
            let is_blind =
                signs.is_some() && x.contains(&0.0) && (!may_replay || blind::has_weighted_zero(tape, x)?);
            let Conduct { has_solver, has_communicating_solver, .. } = tape.conduct;
            team.max(findings.insert([is_blind, has_solver, has_communicating_solver].map(f64::from)))?;
            let objective = team.objective(outputs[0])?;
            Ok((objective.value, sameness::checked_gradient(team, tape, objective.seed, reverse)?))
        });
        if witness.has_reached_outside {
            reuse.forget();
        }
        trust.latest_objective = own;
        if let Some([is_blind, has_solver, communicates]) = findings.map(|any| any.map(|any| any > 0.0)) {
            trust.is_blind = is_blind;
            trust.has_solver |= has_solver;
            trust.has_communicating_solver |= communicates;
        }
        outcome
    }
}

fn call(inputs: &[f64], active: usize) -> Call<'_> {
    Call { inputs, frame: [active, inputs.len() - active], ..Call::default() }
}
