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

/// Evaluates once and then `repeat` more times. Gives the value and times, and the rest of what the fastest
/// later evaluation returned. The first stands in for it if there is none.
///
/// # Errors
/// Those of `evaluate`.
pub fn repeated<R, E>(
    repeat: u32,
    mut evaluate: impl FnMut() -> Result<(f64, R), E>,
) -> Result<(Report, R), E> {
    let (mut best, first_ms) = timed(&mut evaluate)?;
    let mut best_ms = first_ms;
    for k in 0..repeat {
        let (result, ms) = timed(&mut evaluate)?;
        if k == 0 || ms < best_ms {
            (best, best_ms) = (result, ms);
        }
    }
    Ok((Report { value: best.0, first_ms, best_ms, ..Report::default() }, best.1))
}
