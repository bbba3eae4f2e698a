//! Serves the calls of one function. It knows that only behind `dyn`, so that programs compile this once.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::blind;
use super::witness::{Forms, Trust, Witness};
use crate::driver::agreement::{Agenda, Task, agree};
use crate::driver::reuse::{Call, Reuse, Suspicion};
use crate::driver::{Team, sameness};
use crate::record::conduct::Conduct;

#[derive(Default)]
pub(super) struct Server {
    pub reuse: Reuse,
    pub trust: Trust,
    suspicion: Suspicion,
}

impl Server {
    pub fn gradient<T: Team>(
        &mut self,
        team: &T,
        forms: Forms<'_, T::Error>,
        x: &[f64],
        data: &[f64],
    ) -> Result<(f64, Vec<f64>), T::Error> {
        let inputs = if data.is_empty() { Cow::Borrowed(x) } else { Cow::Owned([x, data].concat()) };
        let (before, earlier) =
            (self.reuse.usage, self.trust.latest_inputs.take().zip(self.trust.latest_objective));
        let result = self.serve(team, forms, &inputs, x.len())?;

        let Server { reuse, trust, .. } = self;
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
    fn serve<T: Team>(
        &mut self,
        team: &T,
        forms: Forms<'_, T::Error>,
        inputs: &[f64],
        active: usize,
    ) -> Result<(f64, Vec<f64>), T::Error> {
        let Server { reuse, trust, suspicion } = self;
        let (x, data) = inputs.split_at(active);
        let settings = (reuse.always, trust.is_promised, forms.1.is_some());
        let history = FxBuildHasher.hash_one((reuse.usage.recordings, reuse.usage.replays, settings)) as u32;
        let agenda = Agenda { task: Task::Compiled, history, inputs: x, direction: None, tape: None };

        reuse.is_wary = trust.is_checked();
        let (has_programs, may_replay) = (reuse.has_programs(), reuse.has_programs() || reuse.is_hopeful());
        let signs = trust.is_checked().then(|| suspicion.inspect(&[x, data]));
        let mut witness = Witness::new(forms, (inputs, active), trust);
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
