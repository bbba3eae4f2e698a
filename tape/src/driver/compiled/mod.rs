//! The driver that records once and replays.

mod blind;
mod server;
mod witness;

use server::Server;

use super::{Explanation, Team, Usage};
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
    server: Server,
}

impl<T: Team, F: FnMut(&[Var], &[Var]) -> Result<Var, T::Error>> Compiled<T, F> {
    /// `function` takes the inputs, and data that may change between calls but gets no gradient.
    pub fn new(team: T, options: Options, function: F) -> Self {
        let mut server = Server::default();
        server.reuse.options = options;
        Compiled { team, function, on_f64: None, server }
    }

    /// Gives the same function on `f64`, which checks replays several times faster than it does on `Var`.
    pub fn on_f64<P: FnMut(&[f64], &[f64]) -> Result<f64, T::Error>>(self, on_f64: P) -> Compiled<T, F, P> {
        Compiled { team: self.team, function: self.function, on_f64: Some(on_f64), server: self.server }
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
        self.server.trust.is_promised = true;
        self
    }

    /// Compiles every recording, even where the scalar tape would be faster. Tests of small functions
    /// need this to reach compiled code.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.server.reuse.always = true;
        self
    }

    /// How the calls so far were served.
    pub fn usage(&self) -> Usage {
        self.server.reuse.usage
    }

    /// Why calls were recorded and not replayed, as far as this member knows.
    pub fn explain(&self) -> Explanation {
        self.server.reuse.explain(self.team.place().0)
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
        let on_f64 = self.on_f64.as_mut().map(|on_f64| on_f64 as _);
        self.server.gradient(&self.team, (&mut self.function, on_f64), x, data)
    }
}
