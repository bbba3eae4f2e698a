//! Random sparse systems with a known solution, whose entries are in units far apart, and some of them zero.

use ampi::prelude::*;
use ampi::tape::driver::Solo;
use ampi::tape::implicit::{FixedPoint, LinearSolve};
use ampi::{Iteration, Recording, tape};
use fastrand::Rng;

const SYSTEMS: u64 = 1000;

/// `x = M x + p`, where `M` contracts once the units are taken out.
#[derive(Clone)]
struct System {
    units: Vec<f64>,
    rows: Vec<Vec<(usize, f64)>>,
    in_place: bool,
}

impl System {
    fn new(rng: &mut Rng) -> Self {
        let (size, decades, rate) =
            (rng.usize(2..30), [0.0, 12.0, 40.0][rng.usize(..3)], 0.3 + 0.68 * rng.f64());
        let units: Vec<_> = (0..size).map(|_| 10f64.powf(decades * (rng.f64() - 0.5))).collect();
        let row = |unit: &f64| {
            let count = rng.usize(1..4);
            let columns = rng.choose_multiple(0..size, count);
            let entry = |column: usize| {
                let sign = if rng.bool() { 1.0 } else { -1.0 };
                (column, sign * rate / count as f64 * unit / units[column])
            };
            columns.into_iter().map(entry).collect()
        };
        System { rows: units.iter().map(row).collect(), units, in_place: rng.bool() }
    }

    fn row<T: Real>(&self, row: usize, x: &[T]) -> T {
        self.rows[row].iter().map(|&(column, factor)| x[column] * factor).sum()
    }

    /// `x - M x`.
    fn multiply<T: Real>(&self, x: &[T]) -> Vec<T> {
        (0..x.len()).map(|row| x[row] - self.row(row, x)).collect()
    }

    fn transposed(&self) -> Self {
        let mut rows = vec![Vec::new(); self.rows.len()];
        for (row, entries) in self.rows.iter().enumerate() {
            entries.iter().for_each(|&(column, factor)| rows[column].push((row, factor)));
        }
        System { units: self.units.iter().map(|unit| unit.recip()).collect(), rows, in_place: self.in_place }
    }

    /// Gaussian elimination, which needs no pivoting here.
    fn solve(&self, b: &[f64]) -> Vec<f64> {
        let size = b.len();
        let mut rows: Vec<_> = b.iter().map(|&b| [vec![0.0; size], vec![b]].concat()).collect();
        for (at, (row, entries)) in rows.iter_mut().zip(&self.rows).enumerate() {
            row[at] = 1.0;
            entries.iter().for_each(|&(column, factor)| row[column] -= factor);
        }
        for at in 0..size {
            let pivot: Vec<_> = rows[at].iter().map(|entry| entry / rows[at][at]).collect();
            for row in &mut rows {
                let factor = row[at];
                row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
            }
            rows[at] = pivot;
        }
        rows.iter().map(|row| row[size]).collect()
    }

    /// A solution and its right-hand side.
    fn plant(&self, rng: &mut Rng) -> [Vec<f64>; 2] {
        let x: Vec<_> = self
            .units
            .iter()
            .map(|unit| if rng.u8(..3) == 0 { 0.0 } else { unit * (0.5 + rng.f64()) })
            .collect();
        let b = self.multiply(&x);
        [x, b]
    }

    fn is_near(&self, actual: &[f64], expected: &[f64]) -> bool {
        actual.iter().zip(expected).zip(&self.units).all(|((a, b), unit)| (a - b).abs() <= 1e-8 * unit)
    }
}

impl<T: Real> Iteration<T> for System {
    type Error = tape::Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> tape::Result<()> {
        let before = x.to_vec();
        (0..x.len()).for_each(|row| x[row] = self.row(row, if self.in_place { x } else { &before }) + p[row]);
        Ok(())
    }
}

/// Checks the solution, its tangent and its adjoint.
fn finds_what_was_planted(solve: impl Fn(&System, &[Var]) -> tape::Result<Vec<Var>>) {
    let failure = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let system = System::new(rng);
        let transposed = system.transposed();
        let ([x, b], [adjoint, seeds]) = (system.plant(rng), transposed.plant(rng));
        let are_near = || {
            let recording = Recording::start();
            let solution = solve(&system, &recording.inputs(&b))?;
            let tape = recording.finish(&solution)?;
            let forwards = [tape.values(), &tape.tangent(&b)?].map(|found| system.is_near(found, &x));
            Ok::<_, tape::Error>([
                forwards[0],
                forwards[1],
                transposed.is_near(&tape.reverse(&seeds)?, &adjoint),
            ])
        };
        Some(are_near())
            .filter(|near| !matches!(near, Ok([true, true, true])))
            .map(|near| format!("{seed}: {near:?}"))
    };
    let failures: Vec<_> = (0..SYSTEMS).filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn by_a_fixed_point() {
    finds_what_was_planted(|system, p| {
        FixedPoint::new(Solo, system.clone()).solve(&vec![Var::zero(); p.len()], p)
    });
}

#[test]
fn by_a_linear_solve() {
    finds_what_was_planted(|system, b| {
        let (matrix, same, transposed) = (system.clone(), system.clone(), system.transposed());
        let multiply = move |_: &[Var], x: &[Var]| Ok(matrix.multiply(x));
        LinearSolve::new(Solo, multiply, move |_, b| Ok(same.solve(b)), move |_, b| Ok(transposed.solve(b)))
            .solve(&[], b)
    });
}
