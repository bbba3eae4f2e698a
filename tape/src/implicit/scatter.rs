//! Weights for probing a function that is known only by its results.

use crate::driver::team::AnyTeam;

/// The same series in every run, and another on each member.
pub(super) struct Scatter(fastrand::Rng);

impl Scatter {
    pub fn new(team: &AnyTeam) -> Self {
        Scatter(fastrand::Rng::with_seed(team.place().0 as u64))
    }

    /// Of either sign, and from 1 to 2 in size, so that terms seldom cancel.
    #[inline]
    pub fn weight(&mut self) -> f64 {
        let centred = 2.0 * self.0.f64() - 1.0;
        centred + 1f64.copysign(centred)
    }
}
