//! A linear solve as one record.

use std::marker::PhantomData;

use crate::driver::Team;
use crate::driver::opaque::{Caller, Point, Rule};
use crate::driver::record_many;
use crate::driver::team::{self, AnyTeam, distance};
use crate::{Error, Options, Real, Result, Tape, Var};

type Operator<T> = Box<dyn Fn(&[T], &[T]) -> Result<Vec<T>>>;

/// Solves `A(p) x = b` with the user's solver, and differentiates `x` by `p` and `b`. It fails with `E`.
///
/// The solver's iterations are not recorded: the adjoint is one solve with the transpose, and one sweep over
/// the product `A(p) x`. Every solution is checked against that product.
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

    /// Sets the largest residual that is accepted, relative to the right-hand side's largest entry. The
    /// default is 1e-6.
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
    /// fails in the same way, also when the second solver does not solve the transpose.
    pub fn solve<T: Real>(&self, parameters: &[T], right_side: &[T]) -> Result<Vec<T>, E> {
        Ok(self.0.call(parameters, right_side)?)
    }
}

impl System {
    /// The tape of `A(p) x`, with the inputs `p` and `x`.
    fn record(&self, parameters: &[f64], x: &[f64]) -> Result<Tape> {
        record_many(&Options::default(), &[parameters, x].concat(), |inputs| {
            let (parameters, x) = inputs.split_at(parameters.len());
            (self.multiply)(parameters, x)
        })
    }

    fn check(&self, what: &str, product: &[f64], right_side: &[f64]) -> Result<()> {
        Error::check_length("entries in a linear system's product", right_side.len(), product.len())?;
        let [residual, size] = distance(&self.team, product, right_side)?;
        if residual <= self.tolerance * size || residual == 0.0 {
            return Ok(());
        }
        Err(Error::NotConverged { what: what.into(), error: residual / size, tolerance: self.tolerance })
    }
}

impl Rule for System {
    fn name(&self) -> &str {
        "linear_solve"
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.team)
    }

    fn value(&self, [parameters, right_side]: [&[f64]; 2]) -> Result<Vec<f64>> {
        let x = (self.solve)(parameters, right_side)?;
        // On constants this records next to nothing, and keeps the product's messages off the caller's tape.
        let constants = |values: &[f64]| values.iter().copied().map(Var::constant).collect::<Vec<_>>();
        let product = record_many(&Options::default(), &[], |_| {
            (self.multiply)(&constants(parameters), &constants(&x))
        })?;
        self.check("a linear solve", product.values(), right_side)?;
        Ok(x)
    }

    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let parameters = at.operands[0];
        let tape = self.record(parameters, at.results)?;
        let adjoint = |seeds: Vec<f64>| {
            let by_right_side = (self.solve_transposed)(parameters, &seeds)?;
            let gradient = tape.reverse(&by_right_side)?;
            let (by_parameters, product) = gradient.split_at(parameters.len());
            self.check("the solve with the transposed matrix", product, &seeds)?;
            Ok(by_parameters.iter().map(|entry| -entry).chain(by_right_side).collect())
        };
        seeds.into_iter().map(adjoint).collect()
    }

    fn tangents(&self, at: Point<'_>, directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let parameters = at.operands[0];
        let tape = self.record(parameters, at.results)?;
        let tangent = |mut direction: Vec<f64>| {
            let mut right_side = direction.split_off(parameters.len());
            direction.resize(tape.input_count(), 0.0);
            right_side.iter_mut().zip(tape.tangent(&direction)?).for_each(|(entry, change)| *entry -= change);
            self.value([parameters, &right_side])
        };
        directions.into_iter().map(tangent).collect()
    }
}
