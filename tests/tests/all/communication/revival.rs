//! Communicators that are dropped while a tape still needs them.

use ampi::prelude::*;

const ZERO: Var = Var::constant(0.0);
/// More than MPICH has communicators.
const STEPS: usize = 2200;

tests::cases! {
    // Rank 1 holds each communicator until the next has been made, and its first to the end.
    fn a_tape_keeps_few_of_many_dropped_communicators(world: 2) {
        let (other, mut ids) = (1 - world.rank(), std::collections::BTreeSet::new());
        let (_, gradient) = world.driver().summed().gradient(&[1.0], |x| {
            let (mut total, mut held) = (ZERO, [None, None]);
            for step in 0..STEPS {
                let part = world.split(0, (world.rank() + step) % 2)?;
                total += part.bcast_one(x[0] * (step % 2 + 1) as f64, 0)?;
                ids.insert(part.id());
                held[step.min(1)] = (world.rank() == 1).then_some(part);
                let mut window = world.window(vec![ZERO])?;
                window.put(x, other, 0)?;
                window.fence()?;
                total += 10.0 * window[0];
            }
            Ok(total)
        })?;
        assert_eq!(gradient, [(STEPS * (11 + world.rank())) as f64]);
        assert!(ids.len() < 20, "{} communicators", ids.len());
        Ok(())
    }

    fn only_a_dropped_communicator_is_taken_over(world: 2) {
        let (other, recording) = (1 - world.rank(), Recording::start());
        let first = world.dup()?;
        let (id, sum) = (first.id(), first.allreduce_one(recording.input(1.0), Sum)?);
        let held = world.dup()?;
        assert_ne!(held.id(), id);
        drop(first);
        let second = world.dup()?;
        assert_eq!(second.id(), id);
        let mut got = [ZERO];
        second.sendrecv(&[sum], other, 0, &mut got, ANY_SOURCE, ANY_TAG)?;
        let tape = recording.finish(&[second.allreduce_one(got[0], Sum)?])?;
        assert_eq!(tape.reverse(&[1.0])?, [4.0]);
        Ok(())
    }
}
