//! Timing repeated evaluations.

use std::hint::black_box;
use std::time::Instant;

use crate::report::Report;

/// What `work` gives, and the milliseconds it took.
///
/// # Errors
/// Those of `work`.
pub fn timed<R, E>(work: impl FnOnce() -> Result<R, E>) -> Result<(R, f64), E> {
    let start = Instant::now();
    let result = black_box(work()?);
    Ok((result, start.elapsed().as_secs_f64() * 1e3))
}

/// The inputs of an evaluation that `left` more will follow: for the last the listed ones, and otherwise each
/// moved by up to 0.1%, as an optimiser might. `places` are their places among the inputs of all ranks.
pub fn moved(inputs: &[f64], places: &[usize], left: u32) -> Vec<f64> {
    let (size, left) = (if left == 0 { 0.0 } else { 1e-3 }, f64::from(left));
    let factor = |k: f64| 1.0 + size * (k + left * (k + 2.0).sqrt()).cos();
    inputs.iter().zip(places).map(|(x, &k)| x * factor(k as f64)).collect()
}

/// Evaluates once and then `repeat` more times. `prepare` is not timed, and gets the number of evaluations
/// that will follow. Gives the times, and what the last evaluation returned.
///
/// # Errors
/// Those of the closures.
pub fn repeated<X, R, E>(
    repeat: u32,
    prepare: impl Fn(u32) -> Result<X, E>,
    mut evaluate: impl FnMut(&X) -> Result<(f64, R), E>,
) -> Result<(Report, R), E> {
    let mut once = |left| prepare(left).and_then(|x| timed(|| evaluate(&x)));
    let (mut last, first_ms) = once(repeat)?;
    let mut later = Vec::new();
    for left in (0..repeat).rev() {
        let (result, ms) = once(left)?;
        last = result;
        later.push(ms);
    }
    let best_ms = later.iter().copied().reduce(f64::min).unwrap_or(first_ms);
    let mean_ms = Some((first_ms + later.iter().sum::<f64>()) / (f64::from(repeat) + 1.0));
    Ok((Report { value: last.0, first_ms, best_ms, mean_ms, ..Report::default() }, last.1))
}
