//! A fixed point, differentiated through its last iteration alone.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::driver::Team;
use crate::driver::opaque::{Caller, Point, Rule};
use crate::driver::record_many;
use crate::driver::reuse::{Call, Repeater};
use crate::driver::team::{self, AnyTeam, distance};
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
    tolerance: f64,
    max_iterations: usize,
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
            tolerance: 1e-12,
            max_iterations: 10_000,
            repeater: RefCell::default(),
        };
        FixedPoint(Caller::new(solver), PhantomData)
    }

    /// Stops once no entry changes by more than this, relative to the largest entry. The default is 1e-12.
    #[must_use]
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.0.settings().tolerance = tolerance;
        self
    }

    /// Gives up after this many iterations. The default is 10,000.
    #[must_use]
    pub fn max_iterations(mut self, count: usize) -> Self {
        self.0.settings().max_iterations = count;
        self
    }

    /// This member's part of the fixed point that `guess` leads to. Its derivative by `guess` is zero.
    ///
    /// # Errors
    /// Those of the iteration, and [`NotConverged`](Error::NotConverged) on all members. A sweep fails in the
    /// same way if its own iteration does not converge.
    pub fn solve<T: Real>(&self, guess: &[T], parameters: &[T]) -> Result<Vec<T>, E> {
        Ok(self.0.call(guess, parameters)?)
    }
}

impl Solver {
    fn converge(
        &self,
        what: &str,
        mut x: Vec<f64>,
        mut iterate: impl FnMut(&mut [f64]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let (mut before, mut error, mut floor, mut count) = (x.clone(), f64::INFINITY, 0f64, 0);
        while count < self.max_iterations {
            iterate(&mut x)?;
            count += 1;
            let [change, size] = distance(&self.team, &before, &x)?;
            if size.is_infinite() {
                error = f64::NAN;
                break;
            }
            // An iteration that tends to zero has no size of its own to be measured against.
            floor = floor.max(f64::EPSILON * size);
            error = change / size.max(floor);
            if change == 0.0 || error <= self.tolerance {
                return Ok(x);
            }
            before.copy_from_slice(&x);
        }
        let what = format!("{what}, in {count} iterations,");
        Err(Error::NotConverged { what, error, tolerance: self.tolerance })
    }

    fn record(&self, mut inputs: Vec<Var>, size: usize) -> Result<Vec<Var>> {
        let (x, parameters) = inputs.split_at_mut(size);
        (self.active)(x, parameters)?;
        inputs.truncate(size);
        Ok(inputs)
    }
}

impl Rule for Solver {
    fn name(&self) -> &str {
        "fixed_point"
    }

    fn team(&self) -> Option<&AnyTeam> {
        Some(&self.team)
    }

    fn takes_guess(&self) -> bool {
        true
    }

    fn value(&self, [guess, parameters]: [&[f64]; 2]) -> Result<Vec<f64>> {
        self.converge("a fixed point", guess.to_vec(), |x| (self.plain)(x, parameters))
    }

    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let (size, inputs) = (at.results.len(), [at.results, at.operands[1]].concat());
        let (point, record) =
            (Call { inputs: &inputs, frame: [size, 0], ..Call::default() }, |vars| self.record(vars, size));
        let (repeater, mut next) = (&mut *self.repeater.borrow_mut(), at.results.to_vec());
        (self.plain)(&mut next, at.operands[1])?;
        repeater.begin(&self.team, [&[], at.operands[1]], at.results)?;
        // Many sweeps follow, so compiling comes before them.
        repeater.reuse.is_eager = true;
        if repeater.reuse.is_about_to_compile() {
            repeater.evaluate(&self.team, point, &next, &record, |_, _| Ok(()))?;
        }
        repeater.evaluate(&self.team, point, &next, &record, |_, reverse| {
            let adjoint = |seeds: Vec<f64>| {
                let mut gradient = vec![0.0; inputs.len()];
                let total = self.converge("the adjoint of a fixed point", seeds.clone(), |total| {
                    reverse(total, &mut gradient)?;
                    total.iter_mut().zip(&seeds).zip(&gradient).for_each(|((total, a), b)| *total = a + b);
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
        let (size, inputs) = (at.results.len(), [at.results, at.operands[1]].concat());
        let tape = record_many(&Options::default(), &inputs, |vars| self.record(vars, size))?;
        let tangent = |mut direction: Vec<f64>| {
            self.converge("the tangent of a fixed point", vec![0.0; size], |tangents| {
                direction[..size].copy_from_slice(tangents);
                tape.tangent(&direction).map(|next| tangents.copy_from_slice(&next))
            })
        };
        directions.into_iter().map(tangent).collect()
    }
}
