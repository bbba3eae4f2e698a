//! The states that a time loop keeps, and how it gets from them to any other.

use super::schedule;
use crate::Result;

#[derive(Default)]
pub(super) struct Checkpoints {
    slots: usize,
    /// Each with the number of the step that it precedes, in rising order.
    saved: Vec<(usize, Vec<f64>)>,
    /// Memory stays warm from one gradient to the next.
    idle: Vec<Vec<f64>>,
}

impl Checkpoints {
    /// Forgets all but the first state of a new run, which counts as one of the `slots`.
    pub fn restart(&mut self, slots: usize, state: &[f64]) {
        self.slots = slots;
        self.discard_from(0);
        self.idle.retain(|buffer| buffer.len() == state.len());
        self.idle.truncate(slots);
        self.save(0, state);
    }

    pub fn first(&self) -> Option<&[f64]> {
        self.saved.first().map(|(_, state)| &state[..])
    }

    /// Sets `state` to what it was before step `target`, and saves on the way what the earlier steps will
    /// need. Targets fall from call to call.
    pub fn seek(
        &mut self,
        target: usize,
        state: &mut [f64],
        mut step: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        self.discard_from(target + 1);
        let (mut at, latest) =
            self.saved.last().map(|(at, state)| (*at, state)).expect("the first state stays");
        state.copy_from_slice(latest);
        while at < target {
            let stop = at + schedule::stride(target + 1 - at, self.slots + 1 - self.saved.len());
            (at..stop).try_for_each(|number| step(number, state))?;
            at = stop;
            if at < target {
                self.save(at, state);
            }
        }
        Ok(())
    }

    fn save(&mut self, number: usize, state: &[f64]) {
        let mut buffer = self.idle.pop().unwrap_or_default();
        state.clone_into(&mut buffer);
        self.saved.push((number, buffer));
    }

    fn discard_from(&mut self, number: usize) {
        let keep = self.saved.partition_point(|&(saved, _)| saved < number);
        self.idle.extend(self.saved.drain(keep..).map(|(_, buffer)| buffer));
    }
}
