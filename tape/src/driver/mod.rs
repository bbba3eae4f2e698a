//! Gradients of a closure, written once for any [`Team`] of cooperating tapes.

mod agreement;
mod compiled;
mod jacobian;
pub(crate) mod likeness;
pub(crate) mod opaque;
pub(crate) mod reuse;
mod sameness;
pub(crate) mod team;
mod time_loop;

use agreement::Task;
pub use compiled::Compiled;
pub use reuse::{Explanation, Reason, Usage};
pub use team::{Claims, Objective, Solo, Team};
pub use time_loop::{Moment, Outcome, Progress, TimeLoop, TimeStep};

use crate::{Options, Recording, Tape, Var};

/// Records `function` at `x`.
///
/// # Errors
/// As for [`record_many`].
pub fn record<E: From<crate::Error>>(
    options: &Options,
    x: &[f64],
    function: impl FnOnce(&[Var]) -> Result<Var, E>,
) -> Result<Tape, E> {
    record_many(options, x, |inputs| Ok(vec![function(&inputs)?]))
}

/// Records a function with any number of outputs.
///
/// # Errors
/// Those of `function` and of [`Recording::finish`]. But arithmetic on a value of a finished recording is left for the
/// sweep to report, so that all members of a team hear of it.
pub fn record_many<E: From<crate::Error>>(
    options: &Options,
    x: &[f64],
    function: impl FnOnce(Vec<Var>) -> Result<Vec<Var>, E>,
) -> Result<Tape, E> {
    let recording = Recording::with(options);
    let outputs = function(recording.inputs(x))?;
    Ok(recording.finish_for_team(&outputs)?)
}

/// The team's objective and its gradient, from this member's tape, which has one output.
///
/// # Errors
/// Those of the team and of [`Tape::reverse`]; on all members, if they make different calls or their [`Claims`] are false.
pub fn gradient<T: Team>(team: &T, tape: &Tape) -> Result<(f64, Vec<f64>), T::Error> {
    let Objective { value, seed } = agreed_objective(team, Task::Gradient, tape, None)?;
    Ok((value, sameness::checked_gradient(team, tape, seed, |seed| shared_gradient(team, tape, seed))?))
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
/// As for `gradient`, and those of [`Tape::hessian_vector`].
pub fn hessian_vector<T: Team>(team: &T, tape: &Tape, direction: &[f64]) -> Result<HessianVector, T::Error> {
    let Objective { value, seed } = agreed_objective(team, Task::HessianVector, tape, Some(direction))?;
    let (mut gradient, mut product) = tape.hessian_vector(&[seed], direction)?;
    sameness::check(team, tape, seed, &mut |seed| shared_gradient(team, tape, seed))?;
    team.share(&mut gradient)?;
    team.share(&mut product)?;
    Ok(HessianVector { value, gradient, product })
}

fn agreed_objective<T: Team>(
    team: &T,
    task: Task,
    tape: &Tape,
    direction: Option<&[f64]>,
) -> Result<Objective, T::Error> {
    agreement::on_sweep(team, task, tape, direction)?;
    crate::Error::check_length("output", 1, tape.values().len())?;
    team.objective(tape.values()[0])
}

fn shared_gradient<T: Team>(team: &T, tape: &Tape, seed: f64) -> Result<Vec<f64>, T::Error> {
    let mut gradient = tape.reverse(&[seed])?;
    team.share(&mut gradient).map(|()| gradient)
}
