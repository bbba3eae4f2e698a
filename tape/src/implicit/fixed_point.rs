//! A fixed point, differentiated through its last iteration alone.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::convergence::Goal;
use super::solution::{Code, MARGIN, Solution};
use crate::driver::Team;
use crate::driver::opaque::{Caller, Point, Rule};
use crate::driver::record_many;
use crate::driver::reuse::{Call, Repeater, Reverse};
use crate::driver::team::{self, AnyTeam};
use crate::{Error, Options, Real, Result, Var};

/// One iteration towards a fixed point. Implement it for every `T: Real`.
pub trait Iteration<T> {
    /// What it fails with.
    type Error;

    /// Improves `x`, in a way that depends only on `x` and `parameters`.
    ///
    /// # Errors
    /// Any error ends the iteration.
    fn iterate(&self, x: &mut [T], parameters: &[T]) -> Result<(), Self::Error>;
}

/// Iterates until `x` stops changing, and differentiates that `x` by the parameters. It fails with `E`.
///
/// Only one iteration, at the solution, is recorded. The adjoint iterates on that until it too stops changing.
///
/// ```
/// use tape::Real;
/// use tape::driver::Solo;
/// use tape::implicit::{FixedPoint, Iteration};
///
/// struct SquareRoot;
///
/// impl<T: Real> Iteration<T> for SquareRoot {
///     type Error = tape::Error;
///
///     fn iterate(&self, x: &mut [T], p: &[T]) -> tape::Result<()> {
///         x[0] = (x[0] + p[0] / x[0]) * 0.5;
///         Ok(())
///     }
/// }
///
/// let recording = tape::Recording::start();
/// let root = FixedPoint::new(Solo, SquareRoot).solve(&[1.0.into()], &[recording.input(4.0)])?;
/// assert_eq!(recording.finish(&root)?.reverse(&[1.0])?, [0.25]);
/// # Ok::<(), tape::Error>(())
/// ```
///
/// # Panics
/// Settings panic if a tape holds a solve.
pub struct FixedPoint<E = Error>(Caller<Solver>, PhantomData<fn() -> E>);

type Iterate<T> = Box<dyn Fn(&mut [T], &[T]) -> Result<()>>;

struct Solver {
    team: AnyTeam,
    plain: Iterate<f64>,
    active: Iterate<Var>,
    goal: Goal,
    repeater: RefCell<Repeater>,
}

impl<E: From<Error> + Into<Error>> FixedPoint<E> {
    /// All members of `team` iterate together, with the same settings, until all have converged.
    pub fn new<I>(team: impl Team<Error = E> + 'static, iteration: I) -> Self
    where
        I: Iteration<f64, Error = E> + Iteration<Var, Error = E> + 'static,
    {
        let iteration = Rc::new(iteration);
        let same = iteration.clone();
        let solver = Solver {
            team: team::erase(team),
            plain: Box::new(move |x, p| iteration.iterate(x, p).map_err(Into::into)),
            active: Box::new(move |x, p| same.iterate(x, p).map_err(Into::into)),
            goal: Goal { tolerance: 1e-12, max_iterations: 10_000 },
            repeater: RefCell::default(),
        };
        FixedPoint(Caller::new(solver), PhantomData)
    }

    /// Stops once no entry changes by more than this, relative to its own size. The default is 1e-12.
    ///
    /// An entry that is a small difference of others, or mere rounding, is held only to what those allow.
    #[must_use]
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.0.settings().goal.tolerance = tolerance;
        self
    }

    /// Gives up after this many iterations. The default is 10,000.
    #[must_use]
    pub fn max_iterations(mut self, count: usize) -> Self {
        self.0.settings().goal.max_iterations = count;
        self
    }

    /// This member's part of the fixed point that `guess` leads to. Its derivative by `guess` is zero.
    ///
    /// # Errors
    /// Those of the iteration, and [`NotConverged`](Error::NotConverged) on all members. A sweep fails in the
    /// same way if its own iteration does not converge, and also if the result is no longer a fixed point.
    pub fn solve<T: Real>(&self, guess: &[T], parameters: &[T]) -> Result<Vec<T>, E> {
        Ok(Solution::trim(self.0.call(guess, parameters)?))
    }
}

impl Solver {
    /// Gives the iterate that follows the solution.
    fn check_unchanged(&self, solution: Solution<'_>, parameters: &[f64]) -> Result<Vec<f64>> {
        let Solution { x, leeway, .. } = solution;
        let next = self.apply(x, parameters)?;
        let still_fits = greatest_change_beyond(MARGIN * self.goal.tolerance, x, &next) <= MARGIN * leeway;
        solution.ensure_unchanged(self, parameters, still_fits).map(|()| next)
    }

    fn record(&self, mut inputs: Vec<Var>, size: usize) -> Result<Vec<Var>> {
        let (x, parameters) = inputs.split_at_mut(size);
        (self.active)(x, parameters)?;
        inputs.truncate(size);
        Ok(inputs)
    }
}

/// Among the entries that change by more than `tolerance` of their size. Infinite if one becomes NaN.
fn greatest_change_beyond(tolerance: f64, x: &[f64], next: &[f64]) -> f64 {
    let excess = |(x, next): (&f64, &f64)| match (next - x).abs() {
        change if change <= tolerance * x.abs() => 0.0,
        change => change.min(f64::INFINITY),
    };
    x.iter().zip(next).map(excess).fold(0.0, f64::max)
}

impl Code for Solver {
    const NAMES: [&str; 2] = ["fixed_point", "iteration"];

    fn members(&self) -> &AnyTeam {
        &self.team
    }

    fn apply(&self, x: &[f64], parameters: &[f64]) -> Result<Vec<f64>> {
        let mut next = x.to_vec();
        (self.plain)(&mut next, parameters).map(|()| next)
    }
}

impl Rule for Solver {
    fn name(&self) -> &str {
        Self::NAMES[0]
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.team)
    }

    fn takes_guess(&self) -> bool {
        true
    }

    fn value(&self, [guess, parameters]: [&[f64]; 2]) -> Result<Vec<f64>> {
        let x =
            self.goal.reach(&self.team, "a fixed point", guess.to_vec(), |x| (self.plain)(x, parameters))?;
        let leeway = greatest_change_beyond(self.goal.tolerance, &x, &self.apply(&x, parameters)?);
        Solution::results(self, x, parameters, leeway)
    }

    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (solution, parameters) = (Solution::of(at.results), at.operands[1]);
        let (size, inputs) = (solution.x.len(), [solution.x, parameters].concat());
        let (point, record) =
            (Call { inputs: &inputs, frame: [size, 0], ..Call::default() }, |vars| self.record(vars, size));
        let next = self.check_unchanged(solution, parameters)?;
        let repeater = &mut *self.repeater.borrow_mut();
        repeater.begin(&self.team, [&[], parameters], solution.x)?;
        let seeds: Vec<_> = seeds.into_iter().map(Solution::trim).collect();
        // Many sweeps follow, so compiling comes before them, and so does a comparison with the tape.
        repeater.reuse.is_eager = true;
        if repeater.reuse.is_about_to_compile() {
            repeater.evaluate(&self.team, point, &next, &record, |_, _| Ok(()))?;
        } else if repeater.is_suspect() {
            let once =
                |_: Option<&[f64]>, reverse: Reverse<'_>| reverse(&seeds[0], &mut vec![0.0; inputs.len()]);
            repeater.evaluate(&self.team, point, &next, &record, once)?;
        }
        repeater.evaluate(&self.team, point, &next, &record, |_, reverse| {
            let adjoint = |seeds: Vec<f64>| {
                let mut gradient = vec![0.0; inputs.len()];
                let total =
                    self.goal.reach(&self.team, "the adjoint of a fixed point", seeds.clone(), |total| {
                        reverse(total, &mut gradient)?;
                        total
                            .iter_mut()
                            .zip(&seeds)
                            .zip(&gradient)
                            .for_each(|((total, a), b)| *total = a + b);
                        Ok(())
                    })?;
                reverse(&total, &mut gradient)?;
                gradient[..size].fill(0.0);
                Ok(gradient)
            };
            seeds.into_iter().map(adjoint).collect()
        })
    }

    fn tangents(&self, at: Point<'_>, directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (solution, parameters) = (Solution::of(at.results), at.operands[1]);
        let (size, inputs) = (solution.x.len(), [solution.x, parameters].concat());
        self.check_unchanged(solution, parameters)?;
        let tape = record_many(&Options::default(), &inputs, |vars| self.record(vars, size))?;
        let tangent = |mut direction: Vec<f64>| {
            self.goal.reach(&self.team, "the tangent of a fixed point", vec![0.0; size], |tangents| {
                direction[..size].copy_from_slice(tangents);
                tape.tangent(&direction).map(|next| tangents.copy_from_slice(&next))
            })
        };
        directions.into_iter().map(|direction| tangent(direction).map(Solution::tangents)).collect()
    }
}
