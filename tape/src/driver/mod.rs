//! Gradients of a closure, written once for any [`Team`] of cooperating tapes.

mod compiled;
mod jacobian;
pub(crate) mod opaque;
pub(crate) mod reuse;
pub(crate) mod team;
mod time_loop;

pub use compiled::Compiled;
pub use reuse::{Explanation, Reason, Usage};
pub use team::{Objective, Solo, Team};
pub use time_loop::{Moment, Outcome, Progress, TimeLoop, TimeStep};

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

/// The team's objective, its gradient, and its Hessian times a direction.
#[derive(Clone, Debug, PartialEq)]
pub struct HessianVector {
    /// The objective.
    pub value: f64,
    /// This member's part of the gradient.
    pub gradient: Vec<f64>,
    /// This member's part of the product.
    pub product: Vec<f64>,
}

/// Like [`gradient`], and multiplies the Hessian by the vector of which `direction` is this member's part.
///
/// # Errors
/// Those of the team and of [`Tape::hessian_vector`].
pub fn hessian_vector<T: Team>(team: &T, tape: &Tape, direction: &[f64]) -> Result<HessianVector, T::Error> {
    crate::Error::check_length("output", 1, tape.values().len())?;
    let Objective { value, seed } = team.objective(tape.values()[0])?;
    let (mut gradient, mut product) = tape.hessian_vector(&[seed], direction)?;
    team.share(&mut gradient)?;
    team.share(&mut product)?;
    Ok(HessianVector { value, gradient, product })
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
