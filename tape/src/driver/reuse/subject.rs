//! What is asked of a function that is replayed: to be recorded, and to say whether a replay stands for it.

use xxhash_rust::xxh3::xxh3_64;

use crate::driver::Team;
use crate::driver::likeness::Likeness;
use crate::{Options, Tape};

/// What the team makes of a replay.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// A guard or a solver failed.
    Diverged,
    Holds,
    /// The function is no longer what was compiled.
    Changed,
    /// Only a recording can tell.
    Unsure,
}

/// Replays into its argument, and gives whether the guards held.
pub(crate) type Replay<'a> = &'a mut dyn FnMut(&mut [f64]) -> crate::Result<bool>;

pub(crate) trait Subject<T: Team + ?Sized> {
    /// Called at most once.
    fn record(&mut self, team: &T, options: &Options) -> Result<Tape, T::Error>;

    fn judge(&mut self, team: &T, replay: Replay<'_>, outputs: &mut [f64]) -> Result<Verdict, T::Error>;

    /// Whether the latest verdict was unsure because equal outputs would prove little.
    fn is_suspect(&self) -> bool;

    /// Whether an audit must sweep the compiled code too.
    fn needs_gradient(&self) -> bool {
        true
    }

    /// Whether a run without recording gave just these outputs.
    fn gave(&self, outputs: &[f64]) -> bool;

    /// A recording has confirmed the replay. `likeness` is that of their outputs.
    fn confirm(&mut self, likeness: Likeness);
}

/// Finds the calls at which equal outputs would prove little, since a change in the function could hide in them.
#[derive(Default)]
pub(crate) struct Suspicion {
    latest_hash: Option<u64>,
    /// A bit for each of the latest inputs.
    zeros: Vec<u64>,
}

/// What one member finds of a call's inputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signs {
    /// Whoever asks again at the same inputs has mostly changed something.
    pub is_repeated: bool,
    /// `w * x` shows nothing of `w` once `x` is zero.
    pub has_new_zero: bool,
}

impl Suspicion {
    pub fn inspect(&mut self, inputs: &[&[f64]]) -> Signs {
        let hash =
            inputs.iter().fold(0u64, |hash, list| hash.rotate_left(1) ^ xxh3_64(bytemuck::cast_slice(list)));
        let is_repeated = self.latest_hash.replace(hash) == Some(hash);
        let bits =
            |group: &[f64]| group.iter().enumerate().fold(0, |bits, (k, &x)| bits | u64::from(x == 0.0) << k);
        let zeros: Vec<u64> = inputs.iter().flat_map(|list| list.chunks(64)).map(bits).collect();
        let has_new_zero = zeros.iter().zip(&self.zeros).any(|(now, before)| now & !before != 0);
        self.zeros = zeros;
        Signs { is_repeated, has_new_zero }
    }
}

/// Whether all have so few digits that they were not rounded. Then other sums give the same: `(3 - t)^2` is 4 at two `t`.
pub(crate) fn are_round(numbers: &[f64]) -> bool {
    numbers.iter().all(|x| x.to_bits().trailing_zeros() >= 24)
}
