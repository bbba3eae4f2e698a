//! Checks that steps, taken again, give what they gave before.
//!
//! A step's *landing* is the next state's numbers, and then its term.

use crate::driver::likeness::{Tolerance, are_same, largest};
use crate::driver::team::AnyTeam;
use crate::{Error, Result};

/// A step on `Var` can round differently from the same on `f64`.
const ROUNDING: Tolerance = Tolerance { own: 1e-6, largest: 0.0 };
/// Entries that are the difference of larger ones may then have no digit in common.
const CANCELLING: Tolerance = Tolerance { own: 1e-6, largest: 1e-6 };
/// A step that differs from run to run may only add in another order.
const REORDERED: Tolerance = Tolerance { own: 1e-6, largest: 16.0 * f64::EPSILON };

const ADVICE: &str = "a step may depend only on the state and the `Moment`, which must not change between a run and \
                      its sweep, and must write its work arrays before it reads them";

/// `again` takes the step on `f64` once more.
pub(super) fn check_landing(
    team: &AnyTeam,
    number: usize,
    [recorded, expected]: [&[f64]; 2],
    again: impl FnOnce() -> Result<Vec<f64>>,
) -> Result<()> {
    if team.all(ROUNDING.first_beyond(recorded, expected).is_none())? {
        return Ok(());
    }
    let term = expected.len() - 1;
    let mut most = [f64::from(!are_same(&again()?, expected)), largest(&expected[..term])];
    team.max(&mut most)?;
    let ([has_changed, size], (state, expected_state)) = (most, (&recorded[..term], &expected[..term]));
    // A misfit at its minimum is nothing but the state's rounding.
    let (for_state, for_term) =
        if has_changed > 0.0 { (REORDERED, ROUNDING) } else { (CANCELLING, REORDERED) };
    let wrong = for_state
        .first_beyond_given(size, state, expected_state)
        .or_else(|| for_term.first_beyond_given(size, &recorded[term..], &expected[term..]).map(|_| term));
    if team.all(wrong.is_none())? {
        return Ok(());
    }
    let finding = match wrong {
        None => "another state or term on another rank".to_owned(),
        Some(at) if at == term => {
            format!("another term: {:e}, where it gave {:e}", recorded[at], expected[at])
        }
        Some(at) => format!(
            "a state that differs at number {at}: {:e}, where it gave {:e}",
            recorded[at], expected[at]
        ),
    };
    Err(Error::Driver(format!("step {number} of a time loop, taken again, gave {finding}; {ADVICE}")))
}

/// The terms of steps repeated on `f64`. Of the run's own, only the sum and the last are kept.
#[derive(Default)]
pub(super) struct Terms {
    sum: f64,
    magnitude: f64,
}

impl Terms {
    pub fn add(&mut self, term: f64) {
        self.sum += term;
        self.magnitude += if term.is_finite() { term.abs() } else { 0.0 };
    }

    pub fn check(&self, team: &AnyTeam, expected: f64) -> Result<()> {
        let is_near = (self.sum - expected).abs() <= ROUNDING.own * self.magnitude;
        if team.all(is_near || are_same(&[self.sum], &[expected]))? {
            return Ok(());
        }
        Err(Error::Driver(format!(
            "the steps of a time loop, taken again, gave other terms on some rank (here their sum is {:e}, and \
             was {expected:e}); {ADVICE}",
            self.sum
        )))
    }
}
