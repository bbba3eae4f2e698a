//! A linear solve as one record.

use std::marker::PhantomData;

use super::residual::Checked;
use super::solution::{Code, Solution};
use crate::driver::Team;
use crate::driver::opaque::{Caller, Point, Rule};
use crate::driver::record_many;
use crate::driver::team::{self, AnyTeam};
use crate::{Error, Options, Real, Result, Tape, Var};

type Operator<T> = Box<dyn Fn(&[T], &[T]) -> Result<Vec<T>>>;

/// Solves `A(p) x = b` with the user's solver, and differentiates `x` by `p` and `b`. It fails with `E`.
///
/// The solver's iterations are not recorded: the adjoint is one solve with the transpose, and one sweep over
/// the product `A(p) x`. Every solution is checked against that product, row by row. If only rows far below the
/// solution's largest entry fail, the solver is called once more, for a correction.
///
/// ```
/// use tape::driver::Solo;
/// use tape::implicit::LinearSolve;
///
/// let divide = |p: &[f64], b: &[f64]| Ok(vec![b[0] / p[0]]);
/// let system = LinearSolve::new(Solo, |p, x| Ok(vec![p[0] * x[0]]), divide, divide);
///
/// let recording = tape::Recording::start();
/// let x = system.solve(&[recording.input(2.0)], &[recording.input(8.0)])?;
/// assert_eq!(recording.finish(&x)?.reverse(&[1.0])?, [-2.0, 0.5]);
/// # Ok::<(), tape::Error>(())
/// ```
pub struct LinearSolve<E = Error>(Caller<System>, PhantomData<fn() -> E>);

struct System {
    team: AnyTeam,
    multiply: Operator<Var>,
    solve: Operator<f64>,
    solve_transposed: Operator<f64>,
    tolerance: f64,
}

impl<E: From<Error> + Into<Error>> LinearSolve<E> {
    /// Each closure takes `p` and this member's part of a vector, and returns its part of another.
    pub fn new(
        team: impl Team<Error = E> + 'static,
        multiply: impl Fn(&[Var], &[Var]) -> Result<Vec<Var>, E> + 'static,
        solve: impl Fn(&[f64], &[f64]) -> Result<Vec<f64>, E> + 'static,
        solve_transposed: impl Fn(&[f64], &[f64]) -> Result<Vec<f64>, E> + 'static,
    ) -> Self {
        let system = System {
            team: team::erase(team),
            multiply: Box::new(move |p, x| multiply(p, x).map_err(Into::into)),
            solve: Box::new(move |p, b| solve(p, b).map_err(Into::into)),
            solve_transposed: Box::new(move |p, b| solve_transposed(p, b).map_err(Into::into)),
            tolerance: 1e-6,
        };
        LinearSolve(Caller::new(system), PhantomData)
    }

    /// Sets the largest residual that is accepted in a row, relative to that row's terms and, beyond their
    /// rounding, to the right-hand side's largest entry. The default is 1e-6.
    ///
    /// # Panics
    /// If a tape holds a solve.
    #[must_use]
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.0.settings().tolerance = tolerance;
        self
    }

    /// This member's part of `x`. All members call this together.
    ///
    /// # Errors
    /// Those of the closures, and [`NotConverged`](Error::NotConverged) if the residual is too large. A sweep
    /// fails in the same way, also when the second solver does not solve the transpose, or `x` no longer solves
    /// the system.
    pub fn solve<T: Real>(&self, parameters: &[T], right_side: &[T]) -> Result<Vec<T>, E> {
        Ok(Solution::trim(self.0.call(parameters, right_side)?))
    }
}

impl System {
    /// Gives `work` the solver and the product, for these parameters.
    fn with_matrix<R>(&self, parameters: &[f64], work: impl FnOnce(Checked<'_>) -> R) -> R {
        work(Checked {
            team: &self.team,
            what: "a linear solve",
            tolerance: self.tolerance,
            multiply: &|x| self.apply(x, parameters),
            solve: &|b| (self.solve)(parameters, b),
        })
    }

    /// The tape of `A(p) x`, with the inputs `p` and `x`, which must still give the right-hand side.
    fn record(&self, at: Point<'_>) -> Result<Tape> {
        let ([parameters, right_side], solution) = (at.operands, Solution::of(at.results));
        let tape = record_many(&Options::default(), &[parameters, solution.x].concat(), |inputs| {
            let (parameters, x) = inputs.split_at(parameters.len());
            (self.multiply)(parameters, x)
        })?;
        let fits =
            self.with_matrix(parameters, |matrix| matrix.still_fits(solution, tape.values(), right_side))?;
        solution.ensure_unchanged(self, parameters, fits).map(|()| tape)
    }
}

impl Code for System {
    const NAMES: [&str; 2] = ["linear_solve", "product"];

    fn members(&self) -> &AnyTeam {
        &self.team
    }

    fn apply(&self, x: &[f64], parameters: &[f64]) -> Result<Vec<f64>> {
        // On constants this records next to nothing, and keeps the product's messages off the caller's tape.
        let constants = |values: &[f64]| values.iter().copied().map(Var::constant).collect::<Vec<_>>();
        let product = |_| (self.multiply)(&constants(parameters), &constants(x));
        Ok(record_many(&Options::default(), &[], product)?.values().to_vec())
    }
}

impl Rule for System {
    fn name(&self) -> &str {
        Self::NAMES[0]
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.team)
    }

    fn value(&self, [parameters, right_side]: [&[f64]; 2]) -> Result<Vec<f64>> {
        let (x, leeway) = self.with_matrix(parameters, |matrix| matrix.solution(right_side))?;
        Solution::results(self, x, parameters, leeway)
    }

    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let parameters = at.operands[0];
        let tape = self.record(at)?;
        let checked = Checked {
            team: &self.team,
            what: "the solve with the transposed matrix",
            tolerance: self.tolerance,
            multiply: &|x| Ok(tape.reverse(x)?.split_off(parameters.len())),
            solve: &|b| (self.solve_transposed)(parameters, b),
        };
        let adjoint = |seeds: Vec<f64>| {
            let mut by_right_side = (checked.solve)(&seeds)?;
            let mut gradient = tape.reverse(&by_right_side)?;
            if let Some(better) = checked.verify([&by_right_side, &gradient[parameters.len()..], &seeds])? {
                (gradient, by_right_side) = (tape.reverse(&better)?, better);
            }
            Ok(gradient[..parameters.len()].iter().map(|entry| -entry).chain(by_right_side).collect())
        };
        seeds.into_iter().map(Solution::trim).map(adjoint).collect()
    }

    fn tangents(&self, at: Point<'_>, directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let parameters = at.operands[0];
        let tape = self.record(at)?;
        let tangent = |mut direction: Vec<f64>| {
            let mut right_side = direction.split_off(parameters.len());
            direction.resize(tape.input_count(), 0.0);
            right_side.iter_mut().zip(tape.tangent(&direction)?).for_each(|(entry, change)| *entry -= change);
            Ok(Solution::tangents(self.with_matrix(parameters, |matrix| matrix.solution(&right_side))?.0))
        };
        directions.into_iter().map(tangent).collect()
    }
}
