//! One-line tests of a distributed gradient.

use tape::Var;
use tape::driver::Team;

use crate::error::ensure;
use crate::{Driver, Result, Sum};

/// The derivative along a direction, as the gradient gives it.
struct Slope {
    direction: Vec<f64>,
    value: f64,
    /// The sum of its terms' magnitudes, which errors are measured against.
    scale: f64,
}

impl Slope {
    fn compare(&self, method: &str, other: f64, allowed: f64) -> Result<f64> {
        let (value, error) = (self.value, (self.value - other).abs());
        ensure!(
            error <= allowed,
            Mismatch,
            "along a random direction the gradient gives {value:e}, but {method} {other:e}"
        );
        Ok(if error == 0.0 { 0.0 } else { error / self.scale.max(other.abs()) })
    }
}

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
        let slope = self.slope(&self.sweep(&tape)?.1, |_| 1.0)?;
        let seed = self.objective(tape.values()[0])?.seed;
        let own = tape.tangent(&slope.direction)?[0];
        let tangent = self.comm.allreduce_one(if seed == 0.0 { 0.0 } else { seed * own }, Sum)?;
        slope.compare("the tangent is", tangent, 1e-10 * slope.scale)
    }

    /// Compares the gradient with a central difference, along a fixed random direction. Gives the relative error.
    ///
    /// Each input moves by about 1e-6 of its size, or of 1 if it is zero. If that disagrees, 1e-4 and 1e-8 are
    /// tried, since a step may drown in a long sum's rounding, or cross a kink.
    ///
    /// # Errors
    /// On every rank, if the error is above 1e-6 and more than rounding explains; and as for
    /// [`gradient`](Self::gradient).
    pub fn check_finite_differences(
        &self,
        x: &[f64],
        objective: impl Fn(&[Var]) -> Result<Var>,
    ) -> Result<f64> {
        let (value, gradient) = self.gradient(x, &objective)?;
        let slope = self.slope(&gradient, |index| if x[index] == 0.0 { 1.0 } else { x[index].abs() })?;
        let at = |step: f64| -> Result<f64> {
            let moved: Vec<_> =
                x.iter().zip(&slope.direction).map(|(x, d)| Var::constant(x + step * d)).collect();
            Ok(self.objective(objective(&moved)?.value())?.value)
        };
        let mut first_error = None;
        for step in [1e-6, 1e-4, 1e-8] {
            let difference = (at(step)? - at(-step)?) / (2.0 * step);
            // The smallest step gets no extra allowance, or it would pass what the others refused.
            let rounding = 16.0 * f64::EPSILON * value.abs() / step.max(1e-6);
            match slope.compare("finite differences give", difference, 1e-6 * slope.scale + rounding) {
                Ok(error) => return Ok(error),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.expect("a step was tried"))
    }

    /// `size` gives the rough length of each of the direction's components.
    fn slope(&self, gradient: &[f64], size: impl Fn(usize) -> f64) -> Result<Slope> {
        let rank = self.comm.rank();
        let (mut common, mut own) = (fastrand::Rng::with_seed(0), fastrand::Rng::with_seed(rank as u64 + 1));
        let component = |index| {
            let random = if index < self.shared { &mut common } else { &mut own };
            (0.5 + random.f64()).copysign(random.f64() - 0.5) * size(index)
        };
        let direction: Vec<_> = (0..gradient.len()).map(component).collect();
        let terms =
            gradient.iter().zip(&direction).map(|(g, d)| g * d).skip(if rank == 0 { 0 } else { self.shared });
        let [value, scale] =
            self.comm.allreduce_one([terms.clone().sum(), terms.map(f64::abs).sum::<f64>()], Sum)?;
        Ok(Slope { direction, value, scale })
    }
}
