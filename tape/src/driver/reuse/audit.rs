//! Compares a replay with a recording at the same inputs, value and gradient.

use super::{Reverse, Subject};
use crate::Tape;
use crate::driver::Team;
use crate::driver::likeness::{Likeness, Tolerance};

/// Sweeps add in different orders, and an ill-conditioned function magnifies that.
const GRADIENTS: Tolerance = Tolerance { own: 1e-7, largest: 1e-12 };

/// Has `sweep` reverse the tape. Gives its result, and how like the tape's the replay's `outputs` are on the team;
/// unlike, if the gradients differ.
pub(super) fn sweep<T: Team + ?Sized, R>(
    team: &T,
    (subject, tape): (&impl Subject<T>, &Tape),
    (outputs, compiled, fingerprint): (&[f64], Reverse<'_>, Option<u128>),
    sweep: impl FnOnce(&[f64], Reverse<'_>, Option<&Tape>) -> Result<R, T::Error>,
) -> Result<(R, Likeness), T::Error> {
    let is_other = subject.is_suspect() && fingerprint.is_some() && fingerprint != tape.fingerprint();
    let own = if is_other { Likeness::Unlike } else { Likeness::of(outputs, tape.values()) };
    let mut worst = [own.rank(), f64::from(!subject.gave(tape.values()))];
    team.max(&mut worst)?;
    // Where two runs agree to the last bit and the replay does not, that is no rounding.
    let mut likeness = match Likeness::from_rank(worst[0]) {
        Likeness::Rounded if worst[1] == 0.0 => [Likeness::Unlike.rank()],
        found => [found.rank()],
    };
    let mut is_due = likeness != [Likeness::Unlike.rank()] && subject.needs_gradient();
    let mut reverse = |seeds: &[f64], gradient: &mut [f64]| {
        let right = tape.reverse(seeds)?;
        if std::mem::take(&mut is_due) {
            compiled(seeds, gradient)?;
            if GRADIENTS.first_beyond(gradient, &right).is_some() {
                likeness = [Likeness::Unlike.rank()];
            }
        }
        gradient.copy_from_slice(&right);
        Ok(())
    };
    let result = sweep(tape.values(), &mut reverse, Some(tape))?;
    team.max(&mut likeness)?;
    Ok((result, Likeness::from_rank(likeness[0])))
}
