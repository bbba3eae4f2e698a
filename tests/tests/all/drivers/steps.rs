//! Time loops and fixed points whose code reads what changes.

use std::any::TypeId;
use std::cell::Cell;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Error, ErrorKind, Iteration, Moment, Result, TimeStep};
use tests::gradient::assert_close;

use super::assert_refused;

const STEPS: usize = 12;

/// A step that adds up `weight * (x - observed)^2`, where all steps from `since` on observe 1.
#[derive(Clone)]
struct Observer {
    observed: Rc<Cell<f64>>,
    weight: f64,
    since: f64,
}

impl<T: Real> TimeStep<T> for Observer {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        let own = T::constant(moment.data.first().map_or(self.observed.get(), |_| 0.0))
            + moment.data.iter().sum::<T>();
        Ok(self.weight * (state[0] - (self.since - moment.number).select(own, T::one())).powi(2))
    }
}

/// Multiplies the state, or is the iteration `x <- x / 2 + factor * p`.
struct Scale(Rc<Cell<f64>>);

impl<T: Real> TimeStep<T> for Scale {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        state[0] *= self.0.get();
        Ok(T::zero())
    }
}

impl<T: Real> Iteration<T> for Scale {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x.iter_mut().zip(p).for_each(|(x, &p)| *x = 0.5 * *x + self.0.get() * p);
        Ok(())
    }
}

/// Draws into its second entry, of the given size.
struct Noisy(f64);

impl<T: Real> TimeStep<T> for Noisy {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        state[1] = 0.5 * state[1] * (1.0 + 0.1 * fastrand::f64()) + 0.5 * self.0;
        Ok(T::zero())
    }
}

/// Its second entry is nothing but rounding, and that differs on `f64`.
struct Lopsided;

impl<T: Real> TimeStep<T> for Lopsided {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        let x = state[0];
        state[0] = if TypeId::of::<T>() == TypeId::of::<f64>() { x * 0.7 * 1.3 } else { x * (0.7 * 1.3) };
        state[1] = state[0] - x * 0.91;
        Ok(state[1] * state[1])
    }
}

struct Listener(Comm);

impl<T: Real> TimeStep<T> for Listener {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        let mut source = [0.0];
        self.0.recv(&mut source, (self.0.rank() == 1).then_some(0), 0)?;
        Ok(state[0] * source[0])
    }
}

tests::cases! {
    fn terms_follow_observations_that_change_between_gradients(world: 2) {
        for (weight, since) in [(1.0, 99.0), (1e-20, 99.0), (1.0, 3.0)] {
            let observed = Rc::new(Cell::new(0.0));
            let time_loop = world.time_loop(Observer { observed: observed.clone(), weight, since }, STEPS, 64).always();
            for (x, now) in [(0.3, 1.5), (0.7, 1.5), (0.9, 2.5), (0.9, -0.7), (1.3, 0.1)] {
                observed.set(if world.rank() == 1 { now } else { 1.5 });
                let gradient = world.driver().summed().gradient(&[x], |x| Ok(time_loop.run(x, &[])?.sum))?.1;
                let early = since.min(STEPS as f64);
                let expected = 2.0 * (early * (x - observed.get()) + (STEPS as f64 - early) * (x - 1.0));
                assert_close("slope", &[gradient[0] / weight], &[expected]);
            }
            assert!(time_loop.usage().replays >= 5 * (STEPS as u64 - 1));
        }
        Ok(())
    }

    fn data_that_changes_before_the_sweep_is_refused(world: 2) {
        for (weight, since) in [(1.0, 99.0), (1e-20, 99.0), (1e-3, 3.0)] {
            let shot = Rc::new(Cell::new(0.0));
            let (current, step) = (shot.clone(), Observer { observed: shot.clone(), weight, since });
            let time_loop = world.time_loop(step, STEPS, 1 << 10).data(move |_| vec![current.get()]).always();
            let run = |x: &[Var], number: f64| {
                shot.set(number * world.rank() as f64);
                time_loop.run(x, &[]).map(|end| end.sum)
            };
            let both = world.driver().summed().gradient(&[0.3], |x| Ok(run(x, 2.0)? + run(x, 3.0)?));
            assert_refused(both, ErrorKind::Tape, &["taken again", "term", "must not change"]);
        }
        Ok(())
    }

    fn a_factor_does_not_hide_behind_a_state_of_zero(world: 2) {
        let factor = Rc::new(Cell::new(1.0));
        let time_loop = world.time_loop(Scale(factor.clone()), 3, 1 << 10).always();
        let fixed_point = world.fixed_point(Scale(factor.clone()));
        for (x, now) in [(0.3, 1.0), (0.7, 1.0), (0.0, 2.0), (0.0, 3.0), (0.7, 4.0)] {
            factor.set(now);
            let driver = world.driver().summed();
            assert_eq!(driver.gradient(&[x], |x| Ok(time_loop.run(x, &[])?.state[0]))?.1, [now.powi(3)]);
            let gradient = driver.gradient(&[x; 2000], |p| Ok(fixed_point.solve(&[Var::zero(); 2000], p)?[0]))?.1;
            assert!((gradient[0] - 2.0 * now).abs() < 1e-9, "{} at {now}", gradient[0]);
        }
        assert!(time_loop.usage().replays >= 10);
        Ok(())
    }

    fn random_numbers_in_a_small_entry_are_refused(world: 2) {
        for size in [1e-3, 1e-7] {
            let time_loop = world.time_loop(Noisy(size), STEPS, 1 << 10).always();
            let outcome = world.driver().summed().gradient(&[1e5, size], |x| Ok(time_loop.run(x, &[])?.state[1]));
            assert_refused(outcome, ErrorKind::Tape, &["taken again", "state"]);
        }
        Ok(())
    }

    fn a_step_that_rounds_differently_on_f64_is_still_replayed(world: 2) {
        let time_loop = world.time_loop(Lopsided, STEPS, 1 << 10).always();
        for x in [0.3, 0.7, 1.1] {
            let gradient = world.driver().summed().gradient(&[x, 0.0], |x| Ok(time_loop.run(x, &[])?.state[0]))?.1;
            assert_close("slope", &gradient, &[0.91f64.powi(STEPS as i32), 0.0]);
        }
        assert_eq!((time_loop.usage().recordings, time_loop.usage().audits), (1, 1));
        Ok(())
    }

    fn steps_that_receive_from_outside_are_refused(world: 2) {
        let time_loop = world.time_loop(Listener(world.clone()), 2, 1 << 10);
        (0..2).filter(|_| world.rank() == 0).try_for_each(|_| world.bsend(&[1.0], 1, 0))?;
        let outcome = world.driver().summed().gradient(&[1.0], |x| Ok(time_loop.run(x, &[])?.sum));
        assert_refused(outcome, ErrorKind::Tape, &["outside", "`data`"]);
        Ok(())
    }
}
