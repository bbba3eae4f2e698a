//! The states that a time loop keeps, and how it gets from them to any other.

use super::online::Online;
use super::schedule;
use crate::Result;

/// The state that steps are taken on.
pub(super) trait Current {
    fn save(&self, packed: &mut Vec<f64>) -> Result<()>;

    fn restore(&mut self, packed: &[f64]);
}

#[derive(Default)]
pub(super) struct Checkpoints {
    slots: usize,
    /// The numbers in each.
    len: usize,
    /// Each with the number of the step that it precedes, in rising order.
    saved: Vec<(usize, Vec<f64>)>,
    /// Memory stays warm from one gradient to the next.
    idle: Vec<Vec<f64>>,
}

/// The bytes that a checkpoint takes beside its state: its term, its entries in the lists, and the allocator's own.
const BOOKKEEPING: usize = 128;
/// So many bytes of that are not charged to the budget, so that one of a few states holds just those.
const UNCHARGED: usize = 1 << 20;

impl Checkpoints {
    /// How many fit in `memory` together with their bookkeeping, if each state has so many `bytes`.
    pub fn most_within(memory: usize, bytes: usize) -> usize {
        let states = memory.checked_div(bytes).unwrap_or(usize::MAX);
        states.min(memory.saturating_add(UNCHARGED) / (bytes + BOOKKEEPING))
    }

    /// Forgets all but the first state of a new run, which counts as one of the `slots`.
    pub fn restart(&mut self, slots: usize, state: &[f64]) {
        (self.slots, self.len) = (slots, state.len());
        self.discard_from(0);
        self.idle.retain(|buffer| buffer.len() == state.len());
        self.idle.truncate(slots);
        let mut buffer = self.buffer();
        state.clone_into(&mut buffer);
        self.saved.push((0, buffer));
    }

    pub fn first(&self) -> Option<&[f64]> {
        self.saved.first().map(|(_, state)| &state[..])
    }

    /// Sets `state` to what it was before step `target`, and saves on the way what the earlier steps will
    /// need. Targets fall from call to call.
    pub fn seek<S: Current>(
        &mut self,
        target: usize,
        state: &mut S,
        mut step: impl FnMut(usize, &mut S) -> Result<()>,
    ) -> Result<()> {
        self.discard_from(target + 1);
        let (mut at, latest) =
            self.saved.last().map(|(at, state)| (*at, state)).expect("the first state stays");
        state.restore(latest);
        while at < target {
            let stop = at + schedule::stride(target + 1 - at, self.slots - self.saved.len() + 1);
            (at..stop).try_for_each(|number| step(number, state))?;
            at = stop;
            if at < target {
                let buffer = self.buffer();
                self.saved.push(checkpoint(at, state, buffer)?);
            }
        }
        Ok(())
    }

    /// After a restart, takes each step that `is_due`, and saves on the way. Gives the number of steps.
    pub fn explore<S: Current>(
        &mut self,
        state: &mut S,
        is_due: impl Fn(usize, &S) -> Result<bool>,
        mut step: impl FnMut(usize, &mut S) -> Result<()>,
    ) -> Result<usize> {
        let mut online = Online::new(self.slots, self.saved.pop().expect("a restart saves the first state"));
        let mut number = 0;
        while is_due(number, state)? {
            if number > 0 {
                online
                    .offer(|old| checkpoint(number, state, old.map_or_else(|| self.buffer(), |old| old.1)))?;
            }
            step(number, state)?;
            number += 1;
        }
        self.saved.extend(online.finish());
        self.saved.sort_unstable_by_key(|&(number, _)| number);
        Ok(number)
    }

    fn buffer(&mut self) -> Vec<f64> {
        self.idle.pop().unwrap_or_else(|| Vec::with_capacity(self.len))
    }

    fn discard_from(&mut self, number: usize) {
        let keep = self.saved.partition_point(|&(saved, _)| saved < number);
        self.idle.extend(self.saved.drain(keep..).map(|(_, buffer)| buffer));
    }
}

fn checkpoint(number: usize, state: &impl Current, mut buffer: Vec<f64>) -> Result<(usize, Vec<f64>)> {
    state.save(&mut buffer)?;
    Ok((number, buffer))
}

#[cfg(test)]
mod tests {
    use super::{Checkpoints, Current, Result};

    /// The number of steps taken.
    impl Current for usize {
        fn save(&self, packed: &mut Vec<f64>) -> Result<()> {
            *packed = vec![*self as f64];
            Ok(())
        }

        fn restore(&mut self, packed: &[f64]) {
            *self = packed[0] as usize;
        }
    }

    /// How many steps are taken to go forwards and then visit every state in reverse.
    fn cost(steps: usize, slots: usize, online: bool) -> Result<usize> {
        let (mut checkpoints, mut state, mut taken) = (Checkpoints::default(), 0, 0);
        let mut step = |number, state: &mut usize| {
            assert_eq!(number, *state);
            (*state, taken) = (number + 1, taken + 1);
            Ok(())
        };
        checkpoints.restart(slots, &[0.0]);
        if online {
            assert_eq!(checkpoints.explore(&mut state, |number, _| Ok(number < steps), &mut step)?, steps);
        }
        for target in (0..steps).rev() {
            checkpoints.seek(target, &mut state, &mut step)?;
            assert_eq!(state, target);
            assert!(checkpoints.saved.len() + checkpoints.idle.len() <= slots);
        }
        Ok(taken + usize::from(!online))
    }

    #[test]
    fn an_unknown_count_costs_less_than_one_more_pass() -> Result<()> {
        for slots in [2, 3, 5, 10, 48] {
            let (mut online, mut fewest) = (0, 0);
            for steps in (1..400).chain((400..3000).step_by(29)) {
                let (found, best) = (cost(steps, slots, true)?, cost(steps, slots, false)?);
                assert!(
                    (best..best + steps).contains(&found),
                    "{steps} steps, {slots} slots: {found}, {best}"
                );
                (online, fewest) = (online + found, fewest + best);
            }
            assert!(online * 5 < fewest * 6, "{slots} slots: {online} steps in all, against {fewest}");
        }
        Ok(())
    }
}
