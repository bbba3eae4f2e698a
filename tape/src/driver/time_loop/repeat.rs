//! Checks that steps, taken again on `Var`, give what they gave on `f64`.

use crate::driver::team::{AnyTeam, distance};
use crate::{Error, Result};

/// How far, relatively, a step on `Var` may land from the same on `f64`: they can round differently.
const DRIFT: f64 = 1e-6;

const ADVICE: &str = "a step may depend only on the state and the `Moment`, and must write its work arrays \
                      before it reads them";

pub(super) fn same_bits(a: &[f64], b: &[f64]) -> bool {
    bytemuck::cast_slice::<f64, u64>(a) == bytemuck::cast_slice::<f64, u64>(b)
}

pub(super) fn check_state(team: &AnyTeam, number: usize, repeated: &[f64], expected: &[f64]) -> Result<()> {
    if team.all(same_bits(repeated, expected))? {
        return Ok(());
    }
    let [difference, size] = distance(team, repeated, expected)?;
    if difference > DRIFT * size {
        return Err(Error::Driver(format!(
            "step {number} of a time loop, taken again, gave a state that differs by {difference:.1e}; {ADVICE}"
        )));
    }
    Ok(())
}

/// The terms of repeated steps. Only their sum is checked, since to keep each would outgrow any budget.
#[derive(Default)]
pub(super) struct Terms {
    sum: f64,
    magnitude: f64,
    count: f64,
}

impl Terms {
    pub fn add(&mut self, term: f64) {
        self.sum += term;
        self.magnitude += if term.is_finite() { term.abs() } else { 0.0 };
        self.count += 1.0;
    }

    pub fn check(&self, team: &AnyTeam, expected: f64, last_state: &[f64]) -> Result<()> {
        let difference = (self.sum - expected).abs();
        let is_same = self.sum == expected || self.sum.is_nan() && expected.is_nan();
        // A misfit at its minimum is nothing but the state's rounding.
        let rounding = || {
            let size = last_state.iter().filter(|x| x.is_finite()).fold(0.0, |size, x| x.abs().max(size));
            self.count * f64::EPSILON * size
        };
        if team.all(is_same || difference <= DRIFT * self.magnitude || difference <= rounding())? {
            return Ok(());
        }
        Err(Error::Driver(format!(
            "the steps of a time loop, taken again, gave other terms on some rank (here their sum is {:e}, and \
             was {expected:e}); {ADVICE}",
            self.sum
        )))
    }
}
