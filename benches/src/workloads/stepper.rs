//! A given number of equal steps.

use ampi::Result;
use ampi::prelude::*;

/// A simulation that advances a state in equal steps.
pub trait Stepper {
    /// This rank's first state, from its inputs.
    ///
    /// # Errors
    /// Those of the communication, as for the other methods.
    fn start<T: Real>(&self, _world: &Comm, inputs: &[T]) -> Result<Vec<T>> {
        Ok(inputs.to_vec())
    }

    /// Overwrites `new` with the state that follows `old`.
    fn step<T: Real>(&self, world: &Comm, old: &[T], new: &mut [T]) -> Result<()>;

    /// The objective of the last state, the same on every rank.
    fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T>;

    /// The objective after `steps` steps.
    fn march<T: Real>(&self, world: &Comm, inputs: &[T], steps: usize) -> Result<T> {
        let first = self.start(world, inputs)?;
        self.finish(world, &take_steps(first, steps, |old, new| self.step(world, old, new))?)
    }
}

/// The state after `steps` calls of `step`, which overwrites its second argument.
pub fn take_steps<T: Real>(
    mut old: Vec<T>,
    steps: usize,
    step: impl Fn(&[T], &mut [T]) -> Result<()>,
) -> Result<Vec<T>> {
    let mut new = vec![T::zero(); old.len()];
    for _ in 0..steps {
        step(&old, &mut new)?;
        std::mem::swap(&mut old, &mut new);
    }
    Ok(old)
}
