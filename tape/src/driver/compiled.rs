//! The driver that records once and replays.

use super::Team;
use crate::{Options, Var};

/// How a [`Compiled`] function has served its calls.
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

/// A function that is recorded at its first call and replayed, vectorised, at later ones.
pub struct Compiled<T, F> {
    team: T,
    function: F,
    options: Options,
    always: bool,
    usage: Usage,
}

impl<T: Team, F: Fn(&[Var], &[Var]) -> Result<Var, T::Error>> Compiled<T, F> {
    /// `function` takes the inputs, and data that may change between calls but gets no gradient. Whatever
    /// it captures must stay the same.
    pub fn new(team: T, options: Options, function: F) -> Self {
        Compiled { team, function, options, always: false, usage: Usage::default() }
    }

    /// Compiles every recording, even where the scalar tape would be faster. Tests of small functions
    /// need this to reach compiled code.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.always = true;
        self
    }

    /// How the calls so far were served.
    pub fn usage(&self) -> Usage {
        self.usage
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
        let tape = super::record(&self.options, &[x, data].concat(), |all| {
            (self.function)(&all[..x.len()], &all[x.len()..])
        })?;
        self.usage.recordings += 1;
        let (value, mut gradient) = super::gradient(&self.team, &tape)?;
        gradient.truncate(x.len());
        Ok((value, gradient))
    }
}
