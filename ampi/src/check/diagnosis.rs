//! Why central differences disagree with a gradient: it is wrong, or the objective is not smooth.
//!
//! With many kinks at once, the gradient need not lie between the one-sided slopes, so those cannot clear it.
//! It is therefore also checked a little way along the line, on each side. The line leaves all kinks through
//! its origin at once, so differences along it cross none of them there, however many there are.

use super::line::{Line, Point, Slope};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The second is for objectives whose rounding drowns the first.
const STEPS: [f64; 2] = [1e-6, 1e-4];
const ADVICE: &str = "The gradient is right just beside this point, on both sides. To check it in the usual way, \
    move each input by about 0.1%, each differently; `tapedoc check` lists the ties on a saved tape";

/// The objective on one side of the origin, from its values one and two steps away.
struct Side {
    slope: f64,
    /// Where those values extrapolate to, less the value at the origin.
    gap: f64,
}

impl Side {
    fn at(line: &Line, origin: &Point, step: f64) -> Result<Side> {
        let (near, far) = (line.value(step)? - origin.value, line.value(2.0 * step)? - origin.value);
        Ok(Side { slope: (4.0 * near - far) / (2.0 * step), gap: 2.0 * near - far })
    }
}

/// Whether two estimates are so much nearer to each other than to `claim` that they refute it.
fn refute(estimates: [f64; 2], claim: f64) -> bool {
    (estimates[0] - estimates[1]).abs() < 0.01 * (estimates[0] - claim).abs()
}

/// Gives the relative error if both one-sided slopes confirm the gradient after all.
pub(super) fn explain(line: &Line, origin: &Point, central: f64) -> Result<f64> {
    let claim = origin.slope.value;
    for step in STEPS {
        let sides = [Side::at(line, origin, -step)?, Side::at(line, origin, step)?];
        let [behind, ahead] = [sides[0].slope, sides[1].slope];
        ensure!(
            behind.is_finite() && ahead.is_finite(),
            NotFinite,
            "the objective is {:e} here, but not finite when the inputs move by {step:e} of their size; check the \
             gradient further from the edge of its domain",
            origin.value
        );
        let slopes = format!(
            "along a random direction the slopes on the two sides are {behind:.6e} and {ahead:.6e}, and the \
             gradient gives {claim:.6e}"
        );
        ensure!(
            !(refute([behind, ahead], claim) && refute([central, ahead], claim)),
            Mismatch,
            "the gradient is wrong: along a random direction it gives {claim:e}, but finite differences give \
             {central:e}, on both sides"
        );
        let beside = [line.point(-2.0 * step)?, line.point(2.0 * step)?];
        if !(is_confirmed(line, &beside[0], step)? & is_confirmed(line, &beside[1], step)?) {
            continue;
        }
        let tolerance =
            beside.iter().map(|point| point.tolerance(step)).fold(origin.tolerance(step), f64::max);
        if (behind - claim).abs().max((ahead - claim).abs()) <= tolerance {
            let scale = origin.slope.scale.max(beside[0].slope.scale).max(beside[1].slope.scale);
            return Ok(Slope { scale, ..origin.slope }.relative_error((behind + ahead) / 2.0));
        }
        ensure!(
            is_within_the_kinks(line, origin, &beside, tolerance)?,
            Mismatch,
            "the gradient is wrong at this very point, though right just beside it: {slopes}. Look at what `if`s, \
             `select`s and special cases give at a tie; `tapedoc check` lists the ties on a saved tape"
        );
        for (side, step) in sides.iter().zip([-step, step]) {
            // A gap that comes from curvature shrinks with the step.
            let gap = Side::at(line, origin, step / 100.0)?.gap;
            ensure!(
                !(gap.abs() > tolerance * step.abs() && (side.gap - gap).abs() < 0.1 * gap.abs()),
                Jump,
                "the objective jumps here, by {gap:.6e} from {:.6e}, so it has no derivative; the gradient is \
                 that of the branch taken. {ADVICE}",
                origin.value
            );
        }
        return Err(Error::new(
            ErrorKind::Kink,
            format!("the objective has a kink here: {slopes}. {ADVICE}"),
        ));
    }
    let message = format!(
        "along a random direction the gradient gives {claim:e}, but finite differences give {central:e}; those \
         change with the step, so the gradient is wrong or the objective is too noisy or rough to check"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// Checks the gradient at a point beside the origin. False if the differences do not settle.
fn is_confirmed(line: &Line, point: &Point, longest: f64) -> Result<bool> {
    let (claim, mut previous) = (point.slope.value, f64::NAN);
    for step in [1.0, 0.1, 0.01, 0.001].map(|share| share * longest) {
        let difference = line.central_difference(point, step)?;
        if point.agrees_with(difference, step) {
            return Ok(true);
        }
        ensure!(
            !refute([previous, difference], claim),
            Mismatch,
            "the gradient is wrong: the objective is not smooth here, but just beside this point, where it is, \
             the gradient gives {claim:e} along a random direction, and finite differences give {previous:e}"
        );
        previous = difference;
    }
    Ok(false)
}

/// Whether the slope at the origin is one that entries between those of the gradients beside it could give.
fn is_within_the_kinks(
    line: &Line,
    origin: &Point,
    [behind, ahead]: &[Point; 2],
    tolerance: f64,
) -> Result<bool> {
    let change: Vec<_> = ahead.gradient.iter().zip(&behind.gradient).map(|(a, b)| a - b).collect();
    let middle = (behind.slope.value + ahead.slope.value) / 2.0;
    // Curvature moves the gradients beside the origin off their limits, but by far less than this margin.
    let reach = 0.51 * line.direction.slope(&change)?.scale + tolerance;
    Ok((origin.slope.value - middle).abs() <= reach)
}
