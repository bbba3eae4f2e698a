//! Gradients of a closure, written once for any [`Team`] of cooperating tapes.

mod compiled;
mod team;

pub use compiled::{Compiled, Usage};
pub use team::{Objective, Solo, Team};

use crate::{Options, Recording, Tape, Var};

/// Records `function` at `x`.
///
/// # Errors
/// Those of `function` and of [`Recording::finish`].
pub fn record<E: From<crate::Error>>(
    options: &Options,
    x: &[f64],
    function: impl FnOnce(&[Var]) -> Result<Var, E>,
) -> Result<Tape, E> {
    let recording = Recording::with(options);
    let output = function(&recording.inputs(x))?;
    Ok(recording.finish(&[output])?)
}

/// The team's objective and its gradient, from this member's tape, which has one output.
///
/// # Errors
/// Those of the team and of [`Tape::reverse`].
pub fn gradient<T: Team>(team: &T, tape: &Tape) -> Result<(f64, Vec<f64>), T::Error> {
    crate::Error::check_length("output", 1, tape.values().len())?;
    seeded_gradient(team, tape.values()[0], |seed| tape.reverse(&[seed]))
}

fn seeded_gradient<T: Team>(
    team: &T,
    output: f64,
    reverse: impl FnOnce(f64) -> crate::Result<Vec<f64>>,
) -> Result<(f64, Vec<f64>), T::Error> {
    let objective = team.objective(output)?;
    let mut gradient = reverse(objective.seed)?;
    team.share(&mut gradient)?;
    Ok((objective.value, gradient))
}
