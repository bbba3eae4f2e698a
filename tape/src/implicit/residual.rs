//! Whether a vector solves a linear system, whatever the units of its rows.
//!
//! A row's residual is measured against the size of its terms, `|A| |x| + |b|`: the backward error of Oettli and
//! Prager. The matrix is known only by its products, so `|A| |x|` is estimated by giving `x` random weights.

use super::scatter::Scatter;
use super::solution::{MARGIN, Solution};
use crate::driver::team::AnyTeam;
use crate::{Error, Result};

/// The most products in an estimate. In a row, all of them cancel to a hundredth about once in 10^9.
const PROBES: usize = 4;
/// The backward error that rounding alone may leave, with room for a low estimate of the terms.
const ROUNDING: f64 = 1024.0 * f64::EPSILON;
/// Subnormal numbers have no relative precision.
const UNDERFLOW: f64 = f64::MIN_POSITIVE / f64::EPSILON;

type Map<'a> = &'a dyn Fn(&[f64]) -> Result<Vec<f64>>;

/// A solver, and the matrix that it is to invert.
pub(super) struct Checked<'a> {
    pub team: &'a AnyTeam,
    pub what: &'a str,
    pub tolerance: f64,
    pub multiply: Map<'a>,
    pub solve: Map<'a>,
}

/// How far a product is from the right-hand side.
struct Residual {
    rows: Vec<f64>,
    /// For each row, at least its right-hand side's size.
    terms: Vec<f64>,
    /// The size of the right-hand side's largest entry.
    largest: f64,
}

impl Checked<'_> {
    /// Solves and checks. Gives the solution and its [leeway](Solution::leeway).
    pub fn solution(&self, b: &[f64]) -> Result<(Vec<f64>, f64)> {
        let x = (self.solve)(b)?;
        let Some(better) = self.verify([&x, &(self.multiply)(&x)?, b])? else {
            return Ok((x, 0.0));
        };
        let rows = self.residual(&(self.multiply)(&better)?, b)?.rows;
        Ok((better, self.largest(rows.into_iter())?))
    }

    /// Whether this member's rows bear out a solution from earlier, whose product with the matrix is now `product`.
    pub fn still_fits(&self, solution: Solution<'_>, product: &[f64], b: &[f64]) -> Result<bool> {
        let (mut residual, tolerance) = (self.residual(product, b)?, MARGIN * self.tolerance);
        residual
            .rows
            .iter_mut()
            .filter(|row| row.abs() <= MARGIN * solution.leeway)
            .for_each(|row| *row = 0.0);
        Ok(self.passes(&mut residual, solution.x, tolerance, &mut Scatter::new(self.team))?
            || self.errors(&residual, |_| 0.0).all(|error| error.abs() <= tolerance))
    }

    /// Checks `x`, whose product with the matrix is `product`. Gives a better solution, if it took one.
    pub fn verify(&self, [x, product, b]: [&[f64]; 3]) -> Result<Option<Vec<f64>>> {
        let (mut residual, scatter) = (self.residual(product, b)?, &mut Scatter::new(self.team));
        if self.passes(&mut residual, x, self.tolerance, scatter)? {
            return Ok(None);
        }

        // An iterative solver leaves errors where the solution is far below its largest entry. So does a wrong one.
        let (mut row_sums, ones) = (vec![0.0; b.len()], vec![1.0; x.len()]);
        (0..PROBES).try_for_each(|_| self.probe(&mut row_sums, &ones, scatter))?;
        // The first stops by the residual's norm, in which rows with small coefficients count for little.
        let loose = self.tolerance.sqrt().max(self.tolerance);
        let has_small_norm =
            self.largest(residual.rows.iter().copied())? <= self.tolerance * residual.largest;
        let error =
            self.overall_error(&residual, &row_sums, x, if has_small_norm { loose } else { self.tolerance })?;

        // Only the first also solves for what it left. That is scaled up, for solvers with an absolute tolerance.
        let factor = error.recip().log2().floor().clamp(0.0, 1000.0).exp2();
        let is_left = |(row, terms): (&f64, &f64)| {
            if row.abs() > 8.0 * f64::EPSILON * terms { factor * row } else { 0.0 }
        };
        let rest: Vec<_> = residual.rows.iter().zip(&residual.terms).map(is_left).collect();
        let correction = (self.solve)(&rest)?;
        let residual = self.residual(&(self.multiply)(&correction)?, &rest)?;
        self.overall_error(&residual, &row_sums, &correction, loose)?;
        Ok(Some(x.iter().zip(correction).map(|(x, correction)| x + correction / factor).collect()))
    }

    /// Whether all members' rows are within `tolerance`. Estimates their terms as far as that takes.
    fn passes(
        &self,
        residual: &mut Residual,
        x: &[f64],
        tolerance: f64,
        scatter: &mut Scatter,
    ) -> Result<bool> {
        for round in 0..=PROBES {
            if round > 0 {
                self.probe(&mut residual.terms, x, scatter)?;
            }
            // A right-hand side that is not finite has no solution to check.
            if residual.largest.is_infinite() || self.largest(self.errors(residual, |_| 0.0))? <= tolerance {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Raises `sizes` towards `|A| |x|`.
    fn probe(&self, sizes: &mut [f64], x: &[f64], scatter: &mut Scatter) -> Result<()> {
        let product = (self.multiply)(&x.iter().map(|x| x * scatter.weight()).collect::<Vec<_>>())?;
        sizes.iter_mut().zip(product).for_each(|(size, sum)| *size = size.max(sum.abs()));
        Ok(())
    }

    fn residual(&self, product: &[f64], b: &[f64]) -> Result<Residual> {
        Error::check_length("entries in a linear system's product", b.len(), product.len())?;
        let rows = b.iter().zip(product).map(|(b, product)| b - product).collect();
        let terms = b.iter().map(|b| b.abs()).collect();
        Ok(Residual { rows, terms, largest: self.largest(b.iter().copied())? })
    }

    /// Each row's backward error, with its sign, if the row's terms are taken to be at least `least(row)`.
    fn errors(&self, residual: &Residual, least: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
        // In an ill-conditioned system, a small backward error is also had by vectors far from the solution. So
        // terms that exceed the whole right-hand side count only for their rounding.
        let rounding = (ROUNDING / self.tolerance).min(1.0);
        residual.rows.iter().zip(&residual.terms).enumerate().map(move |(row, (residual_row, terms))| {
            let terms = terms.max(least(row));
            residual_row / (terms.min(residual.largest).max(rounding * terms) + UNDERFLOW)
        })
    }

    /// The error if all entries of `x` were as large as its largest. Fails if that is above `tolerance`.
    fn overall_error(&self, residual: &Residual, row_sums: &[f64], x: &[f64], tolerance: f64) -> Result<f64> {
        let size = self.largest(x.iter().copied())?;
        let error = self.largest(self.errors(residual, |row| row_sums[row] * size))?;
        if error <= tolerance && size.is_finite() {
            return Ok(error);
        }
        Err(Error::NotConverged { what: self.what.into(), error, tolerance: self.tolerance })
    }

    /// The greatest size on any member; infinite if there is a NaN.
    fn largest(&self, numbers: impl Iterator<Item = f64>) -> Result<f64> {
        // Magnitudes order as their bits do, with NaN on top.
        let bits = numbers.map(|number| number.abs().to_bits()).max().unwrap_or(0);
        let mut largest = [f64::from_bits(bits.min(f64::INFINITY.to_bits()))];
        self.team.max(&mut largest)?;
        Ok(largest[0])
    }
}
