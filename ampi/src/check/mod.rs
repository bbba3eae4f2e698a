//! One-line tests of a distributed gradient.

mod diagnosis;
mod line;

use tape::Var;
use tape::driver::Team;

use crate::error::ensure;
use crate::{Driver, Result, Sum};
use line::{Direction, Line};

impl Driver {
    /// Compares the gradient with a tangent sweep, along a fixed random direction. Gives the relative error.
    ///
    /// ```
    /// # use ampi::prelude::*;
    /// # ampi::run(|world| {
    /// world.driver().check_dot_product(&[0.5, 2.0], |x| world.allreduce_one(x[0] * x[1].sin(), Product))?;
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// On every rank, if the error is above 1e-10; and as for [`gradient`](Self::gradient).
    pub fn check_dot_product(&self, x: &[f64], objective: impl FnOnce(&[Var]) -> Result<Var>) -> Result<f64> {
        let tape = self.record(x, objective)?;
        let direction = Direction::new(self, x.iter().map(|_| 1.0));
        let slope = direction.slope(&self.sweep(&tape)?.1)?;
        let seed = self.objective(tape.values()[0])?.seed;
        let own = tape.tangent(&direction.components)?[0];
        let tangent = self.comm.allreduce_one(if seed == 0.0 { 0.0 } else { seed * own }, Sum)?;
        ensure!(
            (slope.value - tangent).abs() <= 1e-10 * slope.scale,
            Mismatch,
            "along a random direction the gradient gives {:e}, but the tangent is {tangent:e}",
            slope.value
        );
        Ok(slope.relative_error(tangent))
    }

    /// Compares the gradient with a central difference, along a fixed random direction. Gives the relative error.
    ///
    /// Each input moves by about 1e-6 of its size, or of 1 if it is zero. If that disagrees, 1e-4 and 1e-8 are
    /// tried, since a step may drown in a long sum's rounding, or cross a kink. If all disagree, one-sided slopes
    /// and gradients just beside `x` tell why. A kink at which the gradient is the mean of the slopes passes,
    /// as does a lone tie of `max` or `min`.
    ///
    /// # Errors
    /// On every rank, if the error is above 1e-6 and more than rounding explains; and as for
    /// [`gradient`](Self::gradient). The [kind](crate::ErrorKind) is `Kink` or `Jump` only if the gradient is right
    /// on both sides of `x`, `NotFinite` if there is nothing to compare, and otherwise `Mismatch`.
    #[track_caller]
    pub fn check_finite_differences(
        &self,
        x: &[f64],
        objective: impl Fn(&[Var]) -> Result<Var>,
    ) -> Result<f64> {
        self.comm.call("check_finite_differences", |_| compare(&Line::new(self, x, &objective)))
    }
}

fn compare(line: &Line) -> Result<f64> {
    let origin = line.point(0.0)?;
    ensure!(
        origin.value.is_finite() && origin.slope.value.is_finite(),
        NotFinite,
        "the {} is not finite here; `tapedoc check` finds the first NaN or infinity on a saved tape",
        if origin.value.is_finite() { "gradient" } else { "objective" }
    );
    let mut first = None;
    for step in [1e-6, 1e-4, 1e-8] {
        let difference = line.central_difference(&origin, step)?;
        if origin.agrees_with(difference, step) {
            return Ok(origin.slope.relative_error(difference));
        }
        first.get_or_insert(difference);
    }
    diagnosis::explain(line, &origin, first.expect("a step was tried"))
}
