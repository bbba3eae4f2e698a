//! A random direction from the inputs, and the objective along it.

use tape::Var;
use tape::driver::Team;

use crate::{Driver, Result, Sum};

/// This rank's part of a fixed random direction. Shared inputs move alike on all ranks.
pub(super) struct Direction<'a> {
    driver: &'a Driver,
    pub components: Vec<f64>,
}

/// The derivative along a direction, as a gradient gives it.
#[derive(Clone, Copy)]
pub(super) struct Slope {
    pub value: f64,
    /// The sum of its terms' magnitudes, which errors are measured against.
    pub scale: f64,
}

impl Slope {
    pub fn relative_error(self, other: f64) -> f64 {
        let error = (self.value - other).abs();
        if error == 0.0 { 0.0 } else { error / self.scale.max(other.abs()) }
    }
}

impl<'a> Direction<'a> {
    /// `sizes` are the rough lengths of the components.
    pub fn new(driver: &'a Driver, sizes: impl Iterator<Item = f64>) -> Self {
        let mut common = fastrand::Rng::with_seed(0);
        let mut own = fastrand::Rng::with_seed(driver.comm.rank() as u64 + 1);
        let component = |(index, size): (usize, f64)| {
            let random = if index < driver.shared { &mut common } else { &mut own };
            (0.5 + random.f64()).copysign(random.f64() - 0.5) * size
        };
        Direction { driver, components: sizes.enumerate().map(component).collect() }
    }

    pub fn slope(&self, gradient: &[f64]) -> Result<Slope> {
        let Driver { comm, shared, .. } = self.driver;
        let counted_elsewhere = if comm.rank() == 0 { 0 } else { *shared };
        let terms = gradient.iter().zip(&self.components).map(|(g, d)| g * d).skip(counted_elsewhere);
        let [value, scale] =
            comm.allreduce_one([terms.clone().sum(), terms.map(f64::abs).sum::<f64>()], Sum)?;
        Ok(Slope { value, scale })
    }
}

/// The objective as a function of the distance from `x`, in units of each input's size.
pub(super) struct Line<'a> {
    pub direction: Direction<'a>,
    x: &'a [f64],
    objective: &'a dyn Fn(&[Var]) -> Result<Var>,
}

/// What a reverse sweep gives at a point of the line.
pub(super) struct Point {
    pub distance: f64,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub slope: Slope,
}

impl Point {
    /// How far a difference with this step may be from the slope.
    pub fn tolerance(&self, step: f64) -> f64 {
        // Smaller steps get no extra allowance, or they would pass what the others refused.
        1e-6 * self.slope.scale + 16.0 * f64::EPSILON * self.value.abs() / step.max(1e-6)
    }

    pub fn agrees_with(&self, difference: f64, step: f64) -> bool {
        self.slope.value.is_finite() && (self.slope.value - difference).abs() <= self.tolerance(step)
    }
}

impl<'a> Line<'a> {
    pub fn new(driver: &'a Driver, x: &'a [f64], objective: &'a dyn Fn(&[Var]) -> Result<Var>) -> Self {
        let sizes = x.iter().map(|&x| if x == 0.0 { 1.0 } else { x.abs() });
        Line { direction: Direction::new(driver, sizes), x, objective }
    }

    fn inputs(&self, distance: f64) -> impl Iterator<Item = f64> {
        let moved = move |(&x, d)| if distance == 0.0 { x } else { x + distance * d };
        self.x.iter().zip(&self.direction.components).map(moved)
    }

    pub fn value(&self, distance: f64) -> Result<f64> {
        let inputs: Vec<_> = self.inputs(distance).map(Var::constant).collect();
        Ok(self.direction.driver.objective((self.objective)(&inputs)?.value())?.value)
    }

    pub fn point(&self, distance: f64) -> Result<Point> {
        let inputs: Vec<_> = self.inputs(distance).collect();
        let (value, gradient) = self.direction.driver.gradient(&inputs, self.objective)?;
        Ok(Point { distance, value, slope: self.direction.slope(&gradient)?, gradient })
    }

    pub fn central_difference(&self, at: &Point, step: f64) -> Result<f64> {
        Ok((self.value(at.distance + step)? - self.value(at.distance - step)?) / (2.0 * step))
    }
}
