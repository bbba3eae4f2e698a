//! Checks a replay against a run of the user's function.
//!
//! Mostly that run gives only the objective. Where that would prove little, it is a recording. Either way the function
//! runs once, as it would for a gradient on the scalar tape; twice only when the objective shows that it has changed.

use std::rc::Rc;

use crate::driver::likeness::{Likeness, are_same};
use crate::driver::opaque::Journal;
use crate::driver::reuse::{Replay, Signs, Subject, Verdict, are_round};
use crate::driver::team::is_balanced;
use crate::driver::{Team, record_many};
use crate::external::is_recording;
use crate::record::conduct::Traffic;
use crate::{Error, Options, Real, Recording, Tape, Var};

type OnVar<'a, E> = &'a mut dyn FnMut(&[Var], &[Var]) -> Result<Var, E>;
type OnF64<'a, E> = &'a mut dyn FnMut(&[f64], &[f64]) -> Result<f64, E>;

/// The function on `Var`, and perhaps on `f64`.
pub(super) type Forms<'a, E> = (OnVar<'a, E>, Option<OnF64<'a, E>>);

/// What the team has learnt of the function. All but the latest numbers is alike on its members.
#[derive(Default)]
pub(super) struct Trust {
    pub is_promised: bool,
    /// Whether the latest compiled code has given what two calls did. A counter or a random number fails that.
    pub is_confirmed: bool,
    /// Whether a zero input hides a weight.
    pub is_blind: bool,
    pub has_solver: bool,
    /// Such a solver may fail on one member and leave the others waiting in it. Only the user's code can end that.
    pub has_communicating_solver: bool,
    /// Whether it rounds differently on `f64`, and whether it does so from run to run.
    pub needs_var: bool,
    pub is_tolerant: bool,
    pub latest_objective: Option<f64>,
    /// Those of the latest call if it was recorded, and how many get a gradient.
    pub latest_inputs: Option<(Vec<f64>, usize)>,
}

impl Trust {
    pub fn is_checked(&self) -> bool {
        !self.is_promised || self.has_communicating_solver
    }
}

/// One call.
pub(super) struct Witness<'f, 'a, E> {
    on_var: OnVar<'f, E>,
    on_f64: Option<OnF64<'f, E>>,
    inputs: &'a [f64],
    active: usize,
    trust: &'a mut Trust,
    /// Whether equal objectives would prove little.
    is_suspect: bool,
    /// A recording that was made before the replays.
    tape: Option<Tape>,
    /// What a run without one gave, and the balance of its traffic.
    run: Option<(f64, u64)>,
    journal: Option<Rc<Journal>>,
    /// That of the latest replay to the run.
    likeness: Likeness,
    /// Whether the function must not be run twice again.
    pub has_reached_outside: bool,
}

impl<'f, 'a, E: From<Error>> Witness<'f, 'a, E> {
    /// The first `active` of the `inputs` get a gradient, and the rest are data.
    pub fn new(
        (on_var, on_f64): Forms<'f, E>,
        (inputs, active): (&'a [f64], usize),
        trust: &'a mut Trust,
    ) -> Self {
        let (tape, run, journal, likeness) = (None, None, None, Likeness::Same);
        let (is_suspect, has_reached_outside) = (false, false);
        Witness {
            on_var,
            on_f64,
            inputs,
            active,
            trust,
            is_suspect,
            tape,
            run,
            journal,
            likeness,
            has_reached_outside,
        }
    }

    /// Comes before any replay. A function with solvers runs now, so that the replays can take their results.
    pub fn prepare<T: Team<Error = E>>(
        &mut self,
        team: &T,
        signs: Signs,
        options: &Options,
    ) -> Result<(), E> {
        let mut any = [!signs.is_repeated, signs.has_new_zero].map(f64::from);
        team.max(&mut any)?;
        self.is_suspect = any != [1.0, 0.0] || self.trust.is_blind;
        if self.trust.has_solver {
            let (outcome, journal) = Journal::write(|| match self.is_suspect || !self.trust.is_confirmed {
                true => self.record(team, options).map(|tape| self.tape = Some(tape)),
                false => self.objective().map(drop),
            });
            self.journal = outcome.map(|()| Some(journal))?;
        }
        Ok(())
    }

    fn objective(&mut self) -> Result<f64, E> {
        if let Some((objective, _)) = self.run {
            return Ok(objective);
        }
        // Collectives on constants would go on the tape of an enclosing recording.
        let _shield = is_recording().then(Recording::start);
        let start = Traffic::now();
        let objective = match self.on_f64.as_mut().filter(|_| !self.trust.needs_var) {
            Some(on_f64) => on_f64(&self.inputs[..self.active], &self.inputs[self.active..])?,
            None => {
                let constants: Vec<Var> = self.inputs.iter().copied().map(Real::constant).collect();
                (self.on_var)(&constants[..self.active], &constants[self.active..])?.value()
            }
        };
        self.run = Some((objective, start.elapsed().balance));
        Ok(objective)
    }
}

impl<T: Team> Subject<T> for Witness<'_, '_, T::Error> {
    fn record(&mut self, team: &T, options: &Options) -> Result<Tape, T::Error> {
        if let Some(tape) = self.tape.take() {
            return Ok(tape);
        }
        if let Some((_, balance)) = self.run
            && !is_balanced(team, balance)?
        {
            self.has_reached_outside = true;
            return Err(Error::Driver(
                "a compiled function has begun to communicate with code outside it, and its compiled code no longer \
                 fits. It cannot be run again to be recorded, so this call has no gradient. Receive outside the \
                 function, and pass the numbers in as data"
                    .into(),
            )
            .into());
        }
        let (function, active) = (&mut *self.on_var, self.active);
        record_many(options, self.inputs, |all| Ok(vec![function(&all[..active], &all[active..])?]))
    }

    fn judge(&mut self, team: &T, replay: Replay<'_>, outputs: &mut [f64]) -> Result<Verdict, T::Error> {
        let (held, operands) = match &self.journal {
            Some(journal) => journal.read(|| replay(outputs)),
            None => (replay(outputs), Likeness::Same),
        };
        let is_missing =
            operands == Likeness::Unlike && self.journal.as_ref().is_some_and(|own| !own.has_failure);
        let is_new = self.trust.latest_objective != Some(outputs[0]);
        let mut any = [!held? && !is_missing, is_missing, !are_round(outputs), is_new].map(f64::from);
        team.max(&mut any)?;
        let [has_diverged, is_missing, has_digits, is_new] = any.map(|any| any > 0.0);
        if has_diverged {
            return Ok(Verdict::Diverged);
        } else if is_missing {
            return Ok(Verdict::Changed);
        } else if !self.trust.is_checked() {
            return Ok(Verdict::Holds);
        }
        self.is_suspect |= !has_digits || !is_new;
        if self.is_suspect || !self.trust.is_confirmed {
            return Ok(Verdict::Unsure);
        }
        let mut worst = [Likeness::of(outputs, &[self.objective()?]).max(operands).rank()];
        team.max(&mut worst)?;
        self.likeness = Likeness::from_rank(worst[0]);
        let most = if self.trust.is_tolerant { Likeness::Rounded } else { Likeness::Same };
        Ok(if self.likeness <= most { Verdict::Holds } else { Verdict::Unsure })
    }

    fn is_suspect(&self) -> bool {
        self.is_suspect
    }

    /// A solver's sweep may be most of the work, so a first replay is taken on its value.
    fn needs_gradient(&self) -> bool {
        self.is_suspect || self.trust.is_confirmed || !self.trust.has_solver
    }

    fn gave(&self, outputs: &[f64]) -> bool {
        self.run.is_some_and(|(objective, _)| are_same(outputs, &[objective]))
    }

    fn confirm(&mut self, likeness: Likeness) {
        self.trust.is_confirmed = true;
        if self.likeness != Likeness::Same {
            let was_on_var = self.on_f64.is_none() || self.trust.needs_var;
            self.trust.is_tolerant |= was_on_var || likeness != Likeness::Same;
            self.trust.needs_var |= likeness == Likeness::Same;
        }
    }
}
