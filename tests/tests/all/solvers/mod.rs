//! Time loops, spilling, implicit steps and higher derivatives, each against the plain tape.

mod budget;
mod derivatives;
#[cfg(feature = "ecosystem")]
mod ecosystem;
mod implicit;
mod planted;
mod scales;
mod shapes;
mod shots;
mod spilling;
mod time_loops;
mod time_loops_state;

use ampi::prelude::*;
use ampi::{Result, Var};
use tests::gradient::{assert_close, expect_with};

/// This rank's `x` between the nearest entries of its two neighbours on a ring.
fn with_ghosts<T: Real>(world: &Comm, x: &[T]) -> Result<Vec<T>> {
    let (rank, size, len) = (world.rank(), world.size(), x.len());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut padded = [&[T::zero()], x, &[T::zero()]].concat();
    world.sendrecv(&x[..1], left, 0, &mut padded[len + 1..], right, 0)?;
    world.sendrecv(&x[len - 1..], right, 1, &mut padded[..1], left, 1)?;
    Ok(padded)
}

/// Numbers between 0.5 and 1.5, more of them on higher ranks.
fn inputs(world: &Comm, least: usize) -> Vec<f64> {
    (0..least + world.rank()).map(|k| 1.0 + 0.5 * ((k + 7 * world.rank()) as f64).sin()).collect()
}

/// Checks `objective`, in every mode, against the plain tape of `reference`.
#[track_caller]
fn expect_same(
    world: &Comm,
    x: &[f64],
    objective: impl Fn(&[Var]) -> Result<Var>,
    reference: impl Fn(&[Var]) -> Result<Var>,
) -> Result<()> {
    let driver = world.driver().summed();
    let (value, gradient) = driver.gradient(x, reference)?;
    assert!(gradient.iter().any(|slope| slope.abs() > 1e-4), "{gradient:?}");
    assert_close("value", &[driver.gradient(x, &objective)?.0], &[value]);
    expect_with(&driver, x, objective, &gradient)
}
