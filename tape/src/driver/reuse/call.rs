//! What a call depends on, for one member and for the team.

use std::sync::atomic::AtomicUsize;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::driver::team::{Team, sum_words};

/// All that a function depends on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    pub inputs: &'a [f64],
    /// With the number of inputs, this says which function it is.
    pub frame: [usize; 2],
    /// Plain data that it reads, which varies from call to call.
    pub words: &'a [f64],
    /// For a step: its number, and the period of all that the function has read of that as an integer.
    pub step: Option<(usize, &'a AtomicUsize)>,
}

/// What all members' calls depend on beside their inputs. Plain messages can take one member's to the others.
pub(super) struct Context {
    pub frame: u64,
    pub words: u64,
    pub number: Option<usize>,
}

impl Context {
    pub fn of<T: Team + ?Sized>(team: &T, call: &Call<'_>) -> Result<Self, T::Error> {
        let hash = |bytes| xxh3_64_with_seed(bytes, team.place().0 as u64);
        let frame = [call.frame[0], call.frame[1], call.inputs.len()];
        let words = if call.words.is_empty() { 0 } else { hash(bytemuck::cast_slice(call.words)) };
        let [frame, words] = sum_words(team, [hash(bytemuck::cast_slice(&frame)), words])?;
        Ok(Context { frame, words, number: call.step.map(|(number, _)| number) })
    }

    pub fn key(&self, period: usize) -> Key {
        (self.words, period, self.number.unwrap_or(0) % period)
    }
}

/// A context's plain data: a hash, the period of what was read of the step's number, and the number within that.
pub(super) type Key = (u64, usize, usize);
