//! Implicit steps against the tape of their iterations.

use ampi::prelude::*;
use ampi::{Error, Function, Iteration, Result};
use benches::markdown::{figure, heading, row};

use crate::{best, ensure_close};

/// About as many as Jacobi needs here to reach 1e-12.
const ITERATIONS: usize = 200;

/// Solves `(2.2 + p) x - left - right = b` on a ring.
struct Jacobi;

fn beside<T: Real>(x: &[T], i: usize) -> T {
    x[i.checked_sub(1).unwrap_or(x.len() - 1)] + x[if i + 1 < x.len() { i + 1 } else { 0 }]
}

fn relax<T: Real>(x: &[T], p: &[T], b: &[T]) -> Vec<T> {
    (0..x.len()).map(|i| (b[i] + beside(x, i)) / (p[i] + 2.2)).collect()
}

fn solve<T: Real>(p: &[T], b: &[T]) -> Vec<T> {
    (0..ITERATIONS).fold(b.to_vec(), |x, _| relax(&x, p, b))
}

impl<T: Real> Iteration<T> for Jacobi {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x.copy_from_slice(&relax(x, p, p));
        Ok(())
    }
}

pub fn table(world: &Comm, size: usize) -> Result<()> {
    let p: Vec<f64> = (0..size).map(|i| 0.1 + 0.05 * (i as f64).sin()).collect();
    let system = world.linear_solve(
        |_, p, x| Ok((0..x.len()).map(|i| (p[i] + 2.2) * x[i] - beside(x, i)).collect()),
        |_, p, b| Ok(solve(p, b)),
        |_, p, b| Ok(solve(p, b)),
    );
    let fixed_point = world.fixed_point(Jacobi);
    let by_hand = Function::new(
        "solve",
        |p| Ok(solve(p, p)),
        |p, x, seeds| Ok(solve(p, seeds).iter().zip(x).map(|(adjoint, x)| adjoint * (1.0 - x)).collect()),
    );

    heading(["Jacobi's method"], ["ms a gradient", "times the plain solve", "MiB of tape"]);
    let (plain, _) = best(|| Ok(solve(&p, &p)))?;
    let mut expected = None;
    let mut measure = |name: &str, solve: &dyn Fn(&[Var]) -> Result<Vec<Var>>| {
        let (ms, (bytes, gradient)) = best(|| {
            let tape = world.driver().record(&p, |p| Ok(solve(p)?.iter().map(|x| x * x).sum()))?;
            Ok((tape.bytes(), world.driver().sweep(&tape)?.1))
        })?;
        row([name], [ms, ms / plain, bytes as f64 / f64::from(1 << 20)].map(figure));
        ensure_close(name, &gradient, expected.get_or_insert_with(|| gradient.clone()))
    };
    measure("every iteration taped", &|p| Ok(solve(p, p)))?;
    measure("hand-written adjoint", &|p| Ok(by_hand.call(p)?))?;
    measure("linear solve", &|p| system.solve(p, p))?;
    measure("fixed point", &|p| fixed_point.solve(p, p))
}
