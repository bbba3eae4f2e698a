//! Gradients through nalgebra, ndarray and num-complex.

use ampi::prelude::*;
use ampi::{Error, Result};
use benches::markdown::{figure, heading, row};
use nalgebra::{DMatrix, DVector, RealField};
use ndarray::ArrayView2;
use num_complex::Complex;

use crate::{best, ensure_close};

fn lu<T: RealField + Copy>(x: &[T]) -> Result<T> {
    let n = x.len().isqrt();
    let solution = DMatrix::from_column_slice(n, n, x).lu().solve(&DVector::repeat(n, T::one()));
    Ok(solution.ok_or_else(|| Error::other("the matrix is singular"))?.sum())
}

fn product<T: Real>(x: &[T]) -> Result<T> {
    let matrix = ArrayView2::from_shape([x.len().isqrt(); 2], x).map_err(Error::other)?;
    Ok(matrix.dot(&matrix).sum())
}

fn polynomial<T: Real>(x: &[T]) -> Result<T> {
    let at = |z: Complex<T>| (0..32).fold(z, |sum, k| sum * z + T::constant(k.into())).norm_sqr();
    Ok(x.windows(2).map(|pair| at(Complex::new(pair[0], pair[1]) * T::constant(0.2))).sum())
}

pub fn table(world: &Comm, n: usize) -> Result<()> {
    let x: Vec<f64> = (0..n * n).map(|k| (k as f64).sin() / n as f64 + f64::from(k % (n + 1) == 0)).collect();
    let moved: Vec<f64> = x.iter().map(|x| 1.001 * x).collect();
    heading([&format!("ms, {n} x {n} inputs")], ["plain", "scalar tape", "compiled"]);
    let measure = |name: &str, plain: fn(&[f64]) -> Result<f64>, active: fn(&[Var]) -> Result<Var>| {
        let mut compiled = world.compile(active).on_f64(|x, _| plain(x));
        // The same inputs twice would be audited.
        let mut points = [&moved, &x].into_iter().cycle();
        let (replay, _) = best(|| compiled.gradient(points.next().expect("it cycles")))?;
        let ((plain_ms, value), (tape, taped)) = (best(|| plain(&x))?, best(|| world.gradient(&x, active))?);
        let replayed = compiled.gradient(&moved).and_then(|_| compiled.gradient(&x))?;
        row([name], [plain_ms, tape, replay].map(figure));
        ensure_close(name, &[taped.0, replayed.0], &[value; 2])?;
        ensure_close(name, &replayed.1, &taped.1)
    };
    measure("nalgebra: LU solve", lu, lu)?;
    measure("ndarray: matrix product", product, product)?;
    measure("num-complex: polynomial", polynomial, polynomial)
}
