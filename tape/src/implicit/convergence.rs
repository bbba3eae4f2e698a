//! When an iteration has converged.
//!
//! Entries may be in any units, so each is judged alone: it has *settled* once its change is within the tolerance of
//! its own size. An entry whose limit is zero has no such size, and is allowed a change of its own instead, its *floor*.

use std::ops::RangeInclusive;

use multiversion::multiversion;

use super::scatter::Scatter;
use crate::driver::team::AnyTeam;
use crate::{Error, Result};

/// An entry that stays zero for so many iterations lies far from every source, and decay has made it small.
const FAR: usize = 16;
/// How much of the largest entry rounding may leave in another.
const ROUNDING: f64 = 256.0 * f64::EPSILON;
/// From this iteration on, swings of any size are followed, since rounding may be what holds up the end.
const LONG: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub tolerance: f64,
    pub max_iterations: usize,
}

impl Goal {
    /// Iterates until every entry of every member has settled.
    pub fn reach(
        self,
        team: &AnyTeam,
        what: &str,
        mut x: Vec<f64>,
        mut iterate: impl FnMut(&mut [f64]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let (mut entries, mut scatter) = (Entries::new(&x, self.tolerance), Scatter::new(team));
        let (mut nudged, mut next_nudge) = (None::<Vec<f64>>, 2);
        let (mut rounded, mut swings) = (None::<Vec<f64>>, Swings::default());
        let (mut largest, mut least_source) = (0.0, 0.0);
        let failure = |count, error| {
            let what = format!("{what}, in {count} iterations,");
            Err(Error::NotConverged { what, error, tolerance: self.tolerance })
        };
        for count in 1..=self.max_iterations {
            entries.before.copy_from_slice(&x);
            iterate(&mut x)?;
            nudged.take().inspect(|nudged| entries.allow_response(&x, nudged));
            rounded.take().inspect(|rounded| swings.note_rounding(&x, rounded));
            if count == 1 {
                least_source = least_size(team, &x)?;
            } else if count == FAR {
                entries.peaks.iter_mut().filter(|peak| **peak == 0.0).for_each(|peak| *peak = least_source);
            }
            if count == self.max_iterations {
                entries.allow_the_vanishing(&x, largest);
            }
            let faint = self.tolerance.min(ROUNDING) * largest;
            let survey = survey(&mut entries, &x, faint);
            if survey.has_faint || count >= LONG {
                swings.follow(&mut entries, &x, count, faint);
            }
            let mut found = [survey.largest, survey.has_unsettled.into(), survey.has_creeping.into()];
            team.max(&mut found)?;
            largest = found[0];
            if largest.is_infinite() {
                return failure(count, f64::NAN);
            } else if found[1] == 0.0 {
                return Ok(x);
            } else if count >= LONG && count.is_power_of_two() {
                // Away from zero, so that a whole number keeps its whole part.
                let moved =
                    x.iter().map(|x| x * (1.0 + self.tolerance.min(ROUNDING) * (2.0 + scatter.weight())));
                iterate(rounded.insert(moved.collect()))?;
            } else if found[2] > 0.0 && (next_nudge..self.max_iterations).contains(&count) {
                next_nudge = count + 1 + count / 16;
                iterate(nudged.insert(entries.nudge(&x, &mut scatter)))?;
            }
        }
        let mut error = [if self.max_iterations == 0 { f64::INFINITY } else { entries.error(&x) }];
        team.max(&mut error)?;
        failure(self.max_iterations, error[0])
    }
}

/// Of the entries that are not zero.
fn least_size(team: &AnyTeam, x: &[f64]) -> Result<f64> {
    let sizes = x.iter().map(|x| x.abs()).filter(|&size| size > 0.0);
    let mut negated = [-sizes.fold(f64::INFINITY, f64::min)];
    team.max(&mut negated)?;
    Ok(if negated[0].is_finite() { -negated[0] } else { 0.0 })
}

struct Entries {
    tolerance: f64,
    before: Vec<f64>,
    /// The greatest size so far.
    peaks: Vec<f64>,
    floors: Vec<f64>,
}

/// What one member's entries did in an iteration.
struct Survey {
    /// Infinite if one is NaN.
    largest: f64,
    has_unsettled: bool,
    /// Whether one has settled, and yet changed.
    has_creeping: bool,
    /// Whether one has not settled, though its change may be a mere rounding error.
    has_faint: bool,
}

/// The change that an entry may make. One that tends to zero ends far below its peak.
#[inline(always)]
fn allowance(tolerance: f64, x: f64, peak: f64, floor: f64) -> f64 {
    greater(tolerance * greater(x.abs(), f64::EPSILON * peak), floor)
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Also updates the peaks.
#[multiversion(targets("x86_64+avx2"))]
fn survey(entries: &mut Entries, x: &[f64], faint: f64) -> Survey {
    // Magnitudes order as their bits do, with NaN on top; and integers vectorise.
    let (mut largest, mut unsettled, mut creeping, mut faints) = (0i64, 0u64, 0u64, 0u64);
    for (((&x, before), peak), &floor) in
        x.iter().zip(&entries.before).zip(&mut entries.peaks).zip(&entries.floors)
    {
        *peak = greater(x.abs(), *peak);
        let change = (x - before).abs();
        let is_settled = change <= allowance(entries.tolerance, x, *peak, floor);
        largest = largest.max(x.abs().to_bits().cast_signed());
        unsettled += u64::from(!is_settled);
        creeping += u64::from(is_settled & (change > 0.0));
        faints += u64::from(!is_settled & (change <= faint));
    }
    let largest = f64::from_bits(largest.cast_unsigned().min(f64::INFINITY.to_bits()));
    Survey { largest, has_unsettled: unsettled > 0, has_creeping: creeping > 0, has_faint: faints > 0 }
}

impl Entries {
    fn new(x: &[f64], tolerance: f64) -> Self {
        // Subnormal numbers have no relative precision.
        let (peaks, floors) = (vec![0.0; x.len()], vec![f64::MIN_POSITIVE; x.len()]);
        Entries { tolerance, before: x.to_vec(), peaks, floors }
    }

    /// The change of entry `i` on its way to `x`, and its allowance.
    #[inline]
    fn step(&self, i: usize, x: f64) -> (f64, f64) {
        ((x - self.before[i]).abs(), allowance(self.tolerance, x, self.peaks[i], self.floors[i]))
    }

    /// `x`, with each entry that has settled but not stopped moved at random by up to its allowance.
    fn nudge(&self, x: &[f64], scatter: &mut Scatter) -> Vec<f64> {
        let nudge = |(i, &x): (usize, &f64)| match self.step(i, x) {
            (change, allowed) if change > 0.0 && change <= allowed => x + 0.5 * allowed * scatter.weight(),
            _ => x,
        };
        x.iter().enumerate().map(nudge).collect()
    }

    /// A difference of entries that have settled is no better known than they are. `x` and `nudged` are one
    /// iteration on from the argument and the result of [`nudge`](Self::nudge).
    fn allow_response(&mut self, x: &[f64], nudged: &[f64]) {
        for (i, (&x, nudged)) in x.iter().zip(nudged).enumerate() {
            let ((change, allowed), response) = (self.step(i, x), (nudged - x).abs());
            if change > allowed && response.is_finite() {
                self.floors[i] = self.floors[i].max(response);
            }
        }
    }

    /// An entry on its way to zero need not fail the iteration, just because it has further to go than others.
    fn allow_the_vanishing(&mut self, x: &[f64], largest: f64) {
        for ((x, &peak), floor) in x.iter().zip(&self.peaks).zip(&mut self.floors) {
            if x.abs() <= self.tolerance.sqrt() * peak {
                *floor = floor.max(self.tolerance * peak.min(largest));
            }
        }
    }

    /// The greatest relative change among those that have not settled.
    fn error(&self, x: &[f64]) -> f64 {
        let steps = x.iter().enumerate().map(|(i, &x)| (self.step(i, x), x.abs().max(self.before[i].abs())));
        steps
            .filter(|((change, allowed), _)| change > allowed)
            .map(|((change, _), size)| change / size)
            .fold(0.0, f64::max)
    }
}

/// Finds the entries that rounding keeps swinging back and forth, by watching them for stretches of iterations.
#[derive(Default)]
struct Swings {
    all: Vec<Swing>,
    /// How much each entry responds to the rounding of all, once that has been measured.
    responses: Vec<f64>,
    /// The iteration that ends this stretch.
    end: usize,
}

struct Swing {
    range: RangeInclusive<f64>,
    travelled: f64,
    /// That of the range in the stretch before.
    earlier_width: f64,
}

impl Swings {
    fn note_rounding(&mut self, x: &[f64], rounded: &[f64]) {
        self.responses = x.iter().zip(rounded).map(|(x, rounded)| (rounded - x).abs()).collect();
    }

    fn follow(&mut self, entries: &mut Entries, x: &[f64], count: usize, faint: f64) {
        for ((swing, &x), before) in self.all.iter_mut().zip(x).zip(&entries.before) {
            swing.range = swing.range.start().min(x)..=swing.range.end().max(x);
            swing.travelled += (x - before).abs();
        }
        if count < self.end {
            return;
        }
        self.end = count + 64 + count / 8;
        self.all.resize_with(x.len(), || Swing { range: 0.0..=0.0, travelled: 0.0, earlier_width: 0.0 });
        for (i, ((swing, &x), floor)) in self.all.iter_mut().zip(x).zip(&mut entries.floors).enumerate() {
            let width = swing.range.end() - swing.range.start();
            let is_steady = (0.9 * swing.earlier_width..=1.1 * swing.earlier_width).contains(&width);
            if is_steady && swing.travelled >= 4.0 * width {
                let response = self.responses.get(i).copied().filter(|response| response.is_finite());
                *floor = floor.max((2.0 * width).min(faint.max(response.unwrap_or(0.0))));
            }
            *swing = Swing { range: x..=x, travelled: 0.0, earlier_width: width };
        }
    }
}
