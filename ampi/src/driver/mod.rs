//! Gradients of a closure that all ranks run together.

mod compiled;
mod solvers;

pub use compiled::Compiled;
pub use solvers::{FixedPoint, LinearSolve, TimeLoop};
use tape::driver::{Claims, Explanation, HessianVector, Objective, Team};
use tape::{Options, Tape, Var};

use crate::error::ensure;
use crate::{Comm, Error, ErrorKind, InPlace, Max, Result, Sum};

/// Says what the objective is, which inputs are shared, and how to record. All its calls are collective.
///
/// ```
/// # use ampi::prelude::*;
/// # ampi::Threads::new(3).run(|world| {
/// let weight = world.rank() as f64 + 1.0;
/// let (value, gradient) = world.driver().summed().shared(1).gradient(&[2.0], |p| Ok(weight * p[0]))?;
/// assert_eq!((value, gradient), (12.0, vec![6.0]));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Driver {
    pub(crate) comm: Comm,
    summed: bool,
    pub(crate) shared: usize,
    options: Options,
}

impl Comm {
    /// A driver whose objective is the same on all ranks, and whose inputs are each rank's own.
    pub fn driver(&self) -> Driver {
        Driver { comm: self.clone(), summed: false, shared: 0, options: Options::default() }
    }

    /// The value of `objective`, which must be the same function on all ranks, and its gradient by this rank's `x`.
    ///
    /// # Errors
    /// As for [`Driver::gradient`].
    pub fn gradient(
        &self,
        x: &[f64],
        objective: impl FnOnce(&[Var]) -> Result<Var>,
    ) -> Result<(f64, Vec<f64>)> {
        self.driver().gradient(x, objective)
    }

    /// Joins what every rank's [`Compiled`] or [`TimeLoop`] has to `explain`, so that one rank can print it all.
    ///
    /// # Errors
    /// If the ranks cannot communicate.
    pub fn explain(&self, own: &Explanation) -> Result<Explanation> {
        let damaged = |error| Error::new(ErrorKind::Mismatch, format!("bad explanation: {error}"));
        let own = postcard::to_stdvec(own).map_err(damaged)?;
        let counts = self.allgather_one(own.len())?;
        let mut all = vec![0u8; counts.iter().sum()];
        self.allgatherv(&own, &mut all, &counts)?;
        let (mut whole, mut rest) = postcard::take_from_bytes::<Explanation>(&all).map_err(damaged)?;
        while !rest.is_empty() {
            let other;
            (other, rest) = postcard::take_from_bytes(rest).map_err(damaged)?;
            whole.join(other);
        }
        Ok(whole)
    }
}

impl Driver {
    /// Takes the objective to be the sum of what the ranks return.
    pub fn summed(self) -> Self {
        Self { summed: true, ..self }
    }

    /// Takes the first `count` inputs to be parameters that all ranks share. Each rank gets their whole gradient.
    pub fn shared(self, count: usize) -> Self {
        Self { shared: count, ..self }
    }

    /// Sets how the tape is stored.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// The objective and its gradient by this rank's `x`.
    ///
    /// # Errors
    /// Those of `objective`, and if it leaves a request open. On all ranks: if they make different calls, have
    /// different settings or differ in a shared input; if they return different values or functions and the driver is
    /// not [`summed`](Self::summed); if one computes with a `Var` of a finished recording.
    pub fn gradient(
        &self,
        x: &[f64],
        objective: impl FnOnce(&[Var]) -> Result<Var>,
    ) -> Result<(f64, Vec<f64>)> {
        self.sweep(&self.record(x, objective)?)
    }

    /// The first half of [`gradient`](Self::gradient), for keeping or saving the tape.
    ///
    /// # Errors
    /// Those of `objective`, and if it leaves a request open.
    pub fn record(&self, x: &[f64], objective: impl FnOnce(&[Var]) -> Result<Var>) -> Result<Tape> {
        tape::driver::record(&self.options, x, objective)
    }

    /// The second half of [`gradient`](Self::gradient).
    ///
    /// # Errors
    /// As for `gradient`, and unless the tape has one output.
    pub fn sweep(&self, tape: &Tape) -> Result<(f64, Vec<f64>)> {
        tape::driver::gradient(self, tape)
    }

    /// The objective, its gradient, and its Hessian times the vector of which `direction` is this rank's
    /// part. Entries for [`shared`](Self::shared) inputs must be the same on all ranks.
    ///
    /// For many directions at one `x`, [`record`](Self::record) once and call [`tape::driver::hessian_vector`].
    ///
    /// # Errors
    /// As for [`gradient`](Self::gradient), and if `objective` runs a time loop or an implicit step.
    pub fn hessian_vector(
        &self,
        x: &[f64],
        direction: &[f64],
        objective: impl FnOnce(&[Var]) -> Result<Var>,
    ) -> Result<HessianVector> {
        tape::driver::hessian_vector(self, &self.record(x, objective)?, direction)
    }

    /// This rank's outputs of `function`, and the gradient by this rank's `x` of every rank's outputs, in
    /// rank order. An output that all ranks return appears once for each. See [`Tape::jacobian`].
    ///
    /// # Errors
    /// Those of `function`, and if it leaves a request open.
    pub fn jacobian(
        &self,
        x: &[f64],
        function: impl FnOnce(&[Var]) -> Result<Vec<Var>>,
    ) -> Result<(Vec<f64>, Vec<Vec<f64>>)> {
        let tape = tape::driver::record_many(&self.options, x, |inputs| function(&inputs))?;
        Ok((tape.values().to_vec(), tape.jacobian(self)?))
    }

    /// What the ranks need to know of each other's outputs: their range, and whether any or all are NaN.
    fn survey(&self, output: f64) -> Result<(f64, f64)> {
        let recorded = self.comm.group.recorded.get() as f64;
        let (nan, number) = (f64::from(output.is_nan()), if output.is_nan() { 0.0 } else { output });
        let [most, fewest, high, low, any_nan, all_nan] =
            self.comm.allreduce_one([recorded, -recorded, number, -number, nan, -nan], Max)?;
        ensure!(
            most == -fewest,
            Mismatch,
            "the ranks have recorded different numbers of collectives; all must be recording, and pass `Var`s, in each"
        );
        Ok((if all_nan < 0.0 { f64::NAN } else { -low }, if any_nan > 0.0 { f64::NAN } else { high }))
    }
}

impl Team for Driver {
    type Error = Error;

    fn place(&self) -> (usize, usize) {
        (self.comm.rank(), self.comm.size())
    }

    fn max(&self, numbers: &mut [f64]) -> Result<()> {
        self.comm.allreduce(InPlace, numbers, Max)
    }

    fn check_idle(&self, work: &str) -> Result<()> {
        self.comm.group.job.requests.ensure_none(&format!("{work} started"), |info| info.recording.is_some())
    }

    fn sum(&self, numbers: &mut [f64]) -> Result<()> {
        self.comm.allreduce(InPlace, numbers, Sum)
    }

    fn claims(&self) -> Claims {
        Claims { shared: self.shared, same_function: !self.summed }
    }

    fn objective(&self, output: f64) -> Result<Objective> {
        let (low, high) = self.survey(output)?;
        if self.summed {
            return Ok(Objective { value: self.comm.allreduce_one(output, Sum)?, seed: 1.0 });
        }
        // MPI lets the ranks of an allreduce round differently.
        let close = (high - low).is_finite() && high - low <= 1e-12 * high.abs().max(low.abs());
        ensure!(
            low == high || low.is_nan() || close,
            Mismatch,
            "the objective differs between ranks, from {low} to {high}; allreduce it, or use \
             `driver().summed()` to differentiate the sum of the ranks' objectives"
        );
        Ok(Objective { value: high, seed: f64::from(self.comm.rank() == 0) })
    }

    fn share(&self, gradient: &mut [f64]) -> Result<()> {
        let (shared, inputs) = (self.shared, gradient.len());
        ensure!(shared <= inputs, Argument, "{shared} inputs are shared, but there are only {inputs}");
        if shared > 0 { self.sum(&mut gradient[..shared]) } else { Ok(()) }
    }
}
