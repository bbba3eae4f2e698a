//! What a solve leaves for its sweeps, which call the user's code again and must find it unchanged.

use super::scatter::Scatter;
use crate::driver::team::AnyTeam;
use crate::{Error, Result};

/// In a sweep, a solution may be so many times as far off as the solve let it be.
pub(super) const MARGIN: f64 = 16.0;
/// Stands in for zero in an imprint.
const TINY: f64 = 1e-60;

/// The results of a solve's record. Its caller gets only `x`.
#[derive(Clone, Copy)]
pub(super) struct Solution<'a> {
    pub x: &'a [f64],
    /// The greatest error in an entry that was accepted on other grounds than its own size.
    pub leeway: f64,
    /// Zero fits any factor. So if all members' `x` is zero, this sums up what the code gives just beside it. If not, it is 0.
    imprint: f64,
}

/// The user's product or iteration, as a function of `x` and the parameters.
pub(super) trait Code {
    /// The call that solves, and the code.
    const NAMES: [&str; 2];

    fn members(&self) -> &AnyTeam;

    fn apply(&self, x: &[f64], parameters: &[f64]) -> Result<Vec<f64>>;
}

impl<'a> Solution<'a> {
    pub fn of(results: &'a [f64]) -> Self {
        let (x, &[leeway, imprint]) = results.split_last_chunk().expect("a solve made the results");
        Solution { x, leeway, imprint }
    }

    pub fn results(code: &impl Code, x: Vec<f64>, parameters: &[f64], leeway: f64) -> Result<Vec<f64>> {
        let is_zero = code.members().all(x.iter().all(|&x| x == 0.0))?;
        let imprint = if is_zero { imprint(code, &x, parameters) } else { 0.0 };
        Ok(append(x, [leeway, imprint]))
    }

    /// Those of the results, from those of `x`.
    pub fn tangents(of_x: Vec<f64>) -> Vec<f64> {
        append(of_x, [0.0; 2])
    }

    /// The part of the results, or of their seeds, that is for `x`.
    pub fn trim<T>(mut results: Vec<T>) -> Vec<T> {
        results.truncate(results.len() - 2);
        results
    }

    /// Fails on all members, unless on each it `still_fits` and has its imprint.
    pub fn ensure_unchanged<C: Code>(self, code: &C, parameters: &[f64], still_fits: bool) -> Result<()> {
        let is_like = self.imprint == 0.0 || (imprint(code, self.x, parameters) - self.imprint).abs() <= 1e-6;
        let mut unfit = [if still_fits && is_like { -1.0 } else { code.members().place().0 as f64 }];
        code.members().max(&mut unfit)?;
        let ([rank], [call, code]) = (unfit, C::NAMES);
        if rank < 0.0 {
            return Ok(());
        }
        Err(Error::Driver(format!(
            "the {code} of a `{call}` gives other numbers on rank {rank} than it did in the solve: what it captures \
             has changed before the sweep; pass what changes as parameters, or make a `{call}` for each case"
        )))
    }
}

fn append(mut x: Vec<f64>, more: [f64; 2]) -> Vec<f64> {
    x.reserve_exact(more.len());
    x.extend(more);
    x
}

/// At least 1. It adds logarithms, so that entries in any units count alike.
fn imprint(code: &impl Code, x: &[f64], parameters: &[f64]) -> f64 {
    let mut scatter = Scatter::new(code.members());
    let [beside_x, beside_parameters] = [x, parameters].map(|list| {
        list.iter()
            .map(|&own| if own == 0.0 { TINY * scatter.weight().abs() } else { own })
            .collect::<Vec<_>>()
    });
    // The program never asked for these points, so the code may refuse them.
    let outputs = [code.apply(&beside_x, parameters), code.apply(x, &beside_parameters)];
    let outputs = outputs.into_iter().flatten().flatten().filter(|y| y.is_normal());
    1.0 + outputs.map(|y| scatter.weight() * (y.abs().ln() - TINY.ln() + y.signum())).sum::<f64>().abs()
}
