//! Checks that the members return the same function, and not just the same number.
//!
//! Mostly a short walk back from the output shows it: on every member, the same operations lead to results of the
//! same collectives. Otherwise a second sweep does, since one function's gradient is the same whoever seeds it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::ops::ControlFlow;

use rustc_hash::FxBuildHasher;
use xxhash_rust::xxh3::xxh3_64;

use super::team::{Team, halves, ranges};
use crate::external::Origin;
use crate::record::ancestry::{Heir, Pending};
use crate::record::{Frame, Operand, Run, Step};
use crate::{Error, Tape};

const MOST_REMEMBERED: usize = 16;

thread_local! {
    /// Signatures that a second sweep has vouched for. One through a time loop would cost too much each time.
    static VOUCHED: RefCell<VecDeque<u64>> = const { RefCell::new(VecDeque::new()) };
}

/// Gives the gradient for this member's `seed`. `reverse` sweeps the tape, and shares the result.
pub(super) fn checked_gradient<T: Team>(
    team: &T,
    tape: &Tape,
    seed: f64,
    mut reverse: impl FnMut(f64) -> Result<Vec<f64>, T::Error>,
) -> Result<Vec<f64>, T::Error> {
    check(team, tape, seed, &mut reverse)?.map_or_else(|| reverse(seed), Ok)
}

/// Gives the gradient if it had to be computed. The latest sweep is then the one with `seed`.
pub(super) fn check<T: Team>(
    team: &T,
    tape: &Tape,
    seed: f64,
    reverse: &mut dyn FnMut(f64) -> Result<Vec<f64>, T::Error>,
) -> Result<Option<Vec<f64>>, T::Error> {
    let (claims, (member, members)) = (team.claims(), team.place());
    if !claims.same_function || members == 1 {
        return Ok(None);
    }
    let own = Signature::of(tape, claims.shared)?;
    let hash = own.as_ref().map(|own| own.hash);
    let [high, low] = halves(hash.unwrap_or(0));
    let is_vouched = hash.is_some_and(|hash| VOUCHED.with_borrow(|known| known.contains(&hash)));
    let is_plain = own.is_some_and(|own| !own.has_solver);
    let [high, low, plain, vouched] = ranges(team, [high, low, is_plain.into(), is_vouched.into()])?;
    if vouched[0] == 1.0 || (plain[0] == 1.0 && high[0] == high[1] && low[0] == low[1]) {
        return Ok(None);
    }
    let (spread, mut gradient) = (reverse(spread_seed(member, members))?, reverse(seed)?);
    let excess = |gradient: &[f64]| {
        let differences = gradient.iter().zip(&spread).map(|(a, b)| ((a - b).abs(), a.abs().max(b.abs())));
        differences
            .filter(|(difference, size)| *difference > 1e-9 * size)
            .fold(0f64, |most, (d, _)| most.max(d))
    };
    let [[_, difference]] = ranges(team, [excess(&gradient)])?;
    if difference > 0.0 {
        // A seed that rounds differently shows how much is rounding.
        const OTHER: f64 = 0.7;
        let other = reverse(OTHER * seed)?;
        let noise =
            gradient.iter().zip(other).map(|(a, b)| (a - b / OTHER).abs() + 0.01 * f64::EPSILON * a.abs());
        let [[_, noise]] = ranges(team, [noise.fold(0.0, f64::max)])?;
        if difference > 1e3 * noise {
            return Err(Error::Mismatch(format!(
                "the ranks return equal numbers, but different functions of the inputs: the gradient changes by \
                 {difference:.1e} with the rank that is seeded. Put every rank's own terms inside the allreduce, mark \
                 parameters that all ranks hold as `shared`, or use `driver().summed()` for the sum of the ranks' \
                 objectives"
            ))
            .into());
        }
        gradient = reverse(seed)?;
    }
    VOUCHED.with_borrow_mut(|known| {
        known.truncate(MOST_REMEMBERED - 1);
        hash.into_iter().for_each(|hash| known.push_front(hash));
    });
    Ok(Some(gradient))
}

/// Uneven seeds whose sum is exactly 1 in any order, so that copies of one value give the very same gradient.
fn spread_seed(member: usize, members: usize) -> f64 {
    let share =
        |member: usize| (512 + mix(member) % 512) as f64 / (1024 * members.next_power_of_two()) as f64;
    if member > 0 { share(member) } else { 1.0 - (1..members).map(share).sum::<f64>() }
}

fn mix(parts: impl Hash) -> u64 {
    xxh3_64(&FxBuildHasher.hash_one(parts).to_le_bytes())
}

/// A hash of how the output is computed from values that other members may hold too.
struct Signature<'a> {
    tape: &'a Tape,
    /// The ids from 1 to this are shared inputs.
    shared: u64,
    /// How many more operations are worth a visit.
    patience: u64,
    hash: u64,
    has_solver: bool,
}

impl<'a> Signature<'a> {
    /// `None` if it depends on values of this member alone.
    fn of(tape: &'a Tape, shared: usize) -> crate::Result<Option<Self>> {
        let shared = if shared == 0 { 0 } else { tape.leading_inputs()?.min(shared as u64) };
        let patience = 4096 + tape.op_count() / 16;
        let mut signature = Signature { tape, shared, patience, hash: 0, has_solver: false };
        Ok(tape.walk_ancestry(1, &mut signature)?.then_some(signature))
    }

    fn end_at(&mut self, leaf: impl Hash, number: u64) {
        self.hash = self.hash.wrapping_add(mix((leaf, number)));
    }
}

impl Heir for Signature<'_> {
    fn leave(&mut self, operand: Operand, number: u64, pending: &mut Pending) -> ControlFlow<()> {
        match operand {
            Operand::Constant(value) => self.end_at(("constant", value.to_bits()), number),
            Operand::Active(id) if id <= self.shared => self.end_at(("input", id), number),
            Operand::Active(id) => {
                let sum = pending.entry(id).or_default();
                *sum = sum.wrapping_add(number);
            }
        }
        ControlFlow::Continue(())
    }

    fn step(&mut self, step: &Step, number: u64, pending: &mut Pending) -> ControlFlow<()> {
        let Some(patience) = self.patience.checked_sub(1) else { return ControlFlow::Break(()) };
        self.patience = patience;
        let mut operands = step.operands().enumerate();
        operands.try_for_each(|(side, operand)| self.leave(operand, mix((number, step.op(), side)), pending))
    }

    fn external(&mut self, frame: &Frame<'_>, results: Pending, pending: &mut Pending) -> ControlFlow<()> {
        let (name, ends) = match self.tape.externals[frame.tag as usize].origin(frame.payload) {
            Origin::Own if results.is_empty() => return ControlFlow::Continue(()),
            Origin::Own => return ControlFlow::Break(()),
            Origin::Results(name) => (name, results),
            Origin::Solver(name) => {
                self.has_solver |= !results.is_empty();
                (name, results)
            }
            Origin::Operands(name) => {
                let take = |(position, operand)| match operand {
                    Operand::Active(id) => Some((position, pending.remove(&id)?)),
                    Operand::Constant(_) => None,
                };
                (name, (0..).zip(frame.runs().flat_map(Run::operands)).filter_map(take).collect())
            }
        };
        ends.into_iter().for_each(|(position, number)| self.end_at((name, position), number));
        ControlFlow::Continue(())
    }
}
