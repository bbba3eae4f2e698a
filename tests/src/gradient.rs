//! Checks one gradient in every way that it can be computed.

use ampi::{Comm, Driver, Options, Result, Var};

/// Panics unless the numbers agree to 1e-12, relative to the larger of them and 1.
#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64]) {
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-12 * b.abs().max(1.0);
    let agree = actual.len() == expected.len() && actual.iter().zip(expected).all(close);
    assert!(agree, "{what}: got {actual:?}, expected {expected:?}");
}

/// Checks this rank's gradient on the scalar tape with large and tiny chunks, against a tangent sweep,
/// and compiled at another point and then called at `x`.
///
/// # Errors
/// Those of the calls.
#[track_caller]
pub fn expect_with(
    driver: &Driver,
    x: &[f64],
    objective: impl Fn(&[Var]) -> Result<Var>,
    expected: &[f64],
) -> Result<()> {
    let objective: &dyn Fn(&[Var]) -> Result<Var> = &objective;
    let (value, gradient) = driver.gradient(x, objective)?;
    assert_close("scalar tape", &gradient, expected);
    let tiny = driver.clone().options(Options::default().chunk_bytes(64));
    assert_close("64-byte chunks", &tiny.gradient(x, objective)?.1, expected);
    driver.check_dot_product(x, objective)?;

    // A call that is checked may be answered by the scalar tape, which would hide a fault in compiled code.
    let compiled = || driver.clone().compile(objective).always();
    for mut compiled in [compiled().assume_pure(), compiled()] {
        compiled.gradient(&x.iter().map(|x| 1.25 * x + 0.5).collect::<Vec<_>>())?;
        // If a guard fails in the first call, the second replays what the first recorded.
        for _ in 0..2 {
            let (replayed, gradient) = compiled.gradient(x)?;
            assert_close("compiled value", &[replayed], &[value]);
            assert_close("compiled", &gradient, expected);
        }
        assert!(compiled.usage().replays > 0, "no gradient came from compiled code: {}", compiled.explain());
    }
    Ok(())
}

/// [`expect_with`] for the sum of the ranks' objectives. Rank `r` has inputs `x[r]` and gradient `expected[r]`.
///
/// # Errors
/// Those of the calls.
#[track_caller]
pub fn expect(
    world: &Comm,
    x: &[&[f64]],
    objective: impl Fn(&[Var]) -> Result<Var>,
    expected: &[&[f64]],
) -> Result<()> {
    expect_with(&world.driver().summed(), x[world.rank()], objective, expected[world.rank()])
}

/// The sum of `weights[i]` times `values[i]`.
pub fn weighted(weights: &[f64], values: &[Var]) -> Var {
    weights.iter().zip(values).map(|(&weight, &value)| weight * value).sum()
}
