//! The driver that records once and replays.

use super::reuse::{Call, Reuse};
use super::{Explanation, Team, Usage};
use crate::{Options, Var};

/// A function that is recorded at its first calls and replayed, vectorised, at later ones.
///
/// Each path through it that keeps coming gets compiled code of its own. When none of those holds on every
/// member of the team, all record again. A function that never settles, or that offers too little to vectorise,
/// runs on the scalar tape; [`explain`](Self::explain) says why.
pub struct Compiled<T, F> {
    team: T,
    function: F,
    reuse: Reuse,
}

impl<T: Team, F: Fn(&[Var], &[Var]) -> Result<Var, T::Error>> Compiled<T, F> {
    /// `function` takes the inputs, and data that may change between calls but gets no gradient. Whatever
    /// it captures must stay the same.
    pub fn new(team: T, options: Options, function: F) -> Self {
        let mut reuse = Reuse::default();
        reuse.options = options;
        Compiled { team, function, reuse }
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
        let function = |all: Vec<Var>| Ok(vec![(self.function)(&all[..x.len()], &all[x.len()..])?]);
        let (value, mut gradient) = self.reuse.evaluate(
            &self.team,
            Call { inputs, frame: [x.len(), data.len()], ..Call::default() },
            function,
            |outputs, reverse| {
                super::seeded_gradient(&self.team, outputs[0], |seed| {
                    let mut gradient = vec![0.0; inputs.len()];
                    reverse(&[seed], &mut gradient).map(|()| gradient)
                })
            },
        )?;
        gradient.truncate(x.len());
        Ok((value, gradient))
    }
}
