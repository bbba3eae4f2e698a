//! Checks, in one small collective, that all members are making the same call.

use xxhash_rust::xxh3::Xxh3;

use super::team::{Team, halves, ranges};
use crate::record::conduct::{Conduct, STALE_CURE};
use crate::{Error, Tape};

#[derive(Clone, Copy)]
pub(super) enum Task {
    Gradient,
    HessianVector,
    Jacobian,
    Compiled,
}

/// In the order of [`Task`].
const TASKS: [&str; 4] = ["`gradient`", "`hessian_vector`", "`jacobian`", "a compiled function's `gradient`"];

/// One member's call.
pub(super) struct Agenda<'a> {
    pub task: Task,
    /// For a compiled function: a hash of its settings and its calls so far.
    pub history: u32,
    /// At least those that are shared, if there are so many.
    pub inputs: &'a [f64],
    pub direction: Option<&'a [f64]>,
    pub tape: Option<&'a Tape>,
}

pub(super) fn on_sweep<T: Team>(
    team: &T,
    task: Task,
    tape: &Tape,
    direction: Option<&[f64]>,
) -> Result<(), T::Error> {
    let inputs = &tape.first_inputs(team.claims().shared)?;
    agree(team, &Agenda { task, history: 0, inputs, direction, tape: Some(tape) })
}

/// Fails on all members or on none.
pub(super) fn agree<T: Team>(team: &T, agenda: &Agenda<'_>) -> Result<(), T::Error> {
    let Agenda { task, history, inputs, direction, tape } = *agenda;
    let claims = team.claims();
    let lists = [("input", inputs), ("entry of the direction", direction.unwrap_or(inputs))];
    let lists = lists.map(|(what, list)| (what, &list[..claims.shared.min(list.len())]));
    let lists = &lists[..1 + usize::from(direction.is_some())];
    let mut hash = Xxh3::new();
    lists.iter().for_each(|(_, list)| hash.update(bytemuck::cast_slice(list)));
    let [high, low] = halves(hash.digest());
    let [tasks, history, same_function, shared, present, stale, high, low] = ranges(
        team,
        [
            task as u8 as f64,
            history.into(),
            claims.same_function.into(),
            claims.shared as f64,
            lists.iter().map(|(_, list)| list.len() as f64).fold(f64::INFINITY, f64::min),
            tape.map_or(0.0, freshness),
            high,
            low,
        ],
    )?;
    let differs = |[least, most]: [f64; 2]| least != most;
    let complaint = if differs(tasks) {
        let [one, other] = tasks.map(|task| TASKS.get(task as usize).unwrap_or(&"something else"));
        format!("some ranks call {one}, and others {other}; all must make the same call")
    } else if differs(same_function) {
        "the driver is `summed()` on some ranks and not on others; all must have the same settings".into()
    } else if differs(shared) {
        format!(
            "the ranks share from {} to {} inputs; give `shared` the same count on all",
            shared[0], shared[1]
        )
    } else if differs(history) {
        "the ranks are calling different compiled functions, or one with different settings or after different \
         calls; all must make the same calls, in the same order"
            .into()
    } else if present[0] < shared[0] {
        format!("{} inputs are shared, but there are only {}", shared[0], present[0])
    } else {
        tape.filter(|_| stale[1] > 0.0).map_or(Ok(()), |tape| find_stale(team, tape, stale[1]))?;
        let unequal = differs(high) || differs(low);
        return lists.iter().filter(|_| unequal).try_for_each(|(what, list)| check_equal(team, what, list));
    };
    Err(Error::Mismatch(complaint).into())
}

/// Fails on all members if any has computed with a value of a finished recording.
pub(crate) fn check_fresh<T: Team + ?Sized>(team: &T, tape: &Tape) -> Result<(), T::Error> {
    let [[_, worst]] = ranges(team, [freshness(tape)])?;
    if worst > 0.0 { find_stale(team, tape, worst) } else { Ok(()) }
}

const HAS_COPIES: f64 = 1.0;
const HAS_COMPUTED: f64 = 2.0;

/// What a tape has done with values of finished recordings; zero if nothing.
fn freshness(tape: &Tape) -> f64 {
    let Conduct { stale, stale_copies, .. } = &tape.conduct;
    if stale.is_some() { HAS_COMPUTED } else { f64::from(!stale_copies.is_empty()) * HAS_COPIES }
}

/// Whether a receiver has computed with a copy, only a sweep can tell.
fn find_stale<T: Team + ?Sized>(team: &T, tape: &Tape, worst: f64) -> Result<(), T::Error> {
    let own = match worst {
        HAS_COMPUTED => tape.conduct.check_fresh(),
        _ => tape.reverse_many(&vec![[1.0]; tape.values().len()]).map(drop),
    };
    if own.as_ref().is_err_and(|error| !matches!(error, Error::Stale(_))) {
        return Ok(own?);
    }
    let [[_, rank]] = ranges(team, [if own.is_err() { team.place().0 as f64 } else { -1.0 }])?;
    own?;
    if rank < 0.0 {
        return Ok(());
    }
    Err(Error::Stale(format!("rank {rank} has used a `Var` of a finished recording. {STALE_CURE}")).into())
}

/// Allows for rounding, since MPI lets the ranks of an allreduce round differently.
fn check_equal<T: Team>(team: &T, what: &str, list: &[f64]) -> Result<(), T::Error> {
    // A NaN counts as above every number, and so differs from all but another.
    let ordered = list.iter().map(|&x| if x.is_nan() { f64::INFINITY } else { x.min(f64::MAX) });
    let mut bounds: Vec<_> = ordered.map(|x| [-x, x]).collect();
    team.max(bounds.as_flattened_mut())?;
    let is_equal = |low: f64, high: f64| low == high || (high - low) / high.abs().max(low.abs()) <= 1e-12;
    match bounds.iter().map(|&[low, high]| (-low, high)).enumerate().find(|&(_, (a, b))| !is_equal(a, b)) {
        None => Ok(()),
        Some((index, (low, high))) => Err(Error::Mismatch(format!(
            "shared {what} {index} differs between ranks, from {low} to {}; give all ranks the same, for example by \
             `bcast`",
            if high == f64::INFINITY { f64::NAN } else { high }
        ))
        .into()),
    }
}
