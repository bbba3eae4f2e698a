//! A time loop keeps to its budget, however small its state.

use std::cell::Cell;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Moment, Result, Threads, TimeStep};
use tests::launch::{is_launched, relaunch};

const BUDGET: usize = 16 << 20;
const STEPS: usize = 400_000;

struct Count;

impl<T: Real> TimeStep<T> for Count {
    type Error = ampi::Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        state[0] += moment.parameters[0];
        Ok(T::zero())
    }
}

fn resident_bytes() -> usize {
    memory_stats::memory_stats().expect("the system reports memory").physical_mem
}

/// It runs alone in a process, so that the memory is all its own.
fn keeps_to_its_budget(has_rule: bool) {
    if !is_launched() {
        let launch = relaunch(&[]);
        return assert!(launch.succeeded && launch.output.contains("1 passed"), "{}", launch.output);
    }
    let growth = Threads::new(1).run(|world| {
        let (before, most) = (resident_bytes(), Rc::new(Cell::new(0)));
        let noted = most.clone();
        let mut time_loop =
            world.time_loop(Count, if has_rule { usize::MAX } else { STEPS }, BUDGET).progress(move |at| {
                if at.done % 10_000 == 0 {
                    noted.set(resident_bytes().max(noted.get()));
                }
            });
        if has_rule {
            time_loop = time_loop.until(|state, _| state[0] >= STEPS as f64);
        }
        let (_, gradient) = world.gradient(&[0.0, 1.0], |x| Ok(time_loop.run(&x[..1], &x[1..])?.state[0]))?;
        assert_eq!(gradient, [1.0, STEPS as f64]);
        Result::<_>::Ok(most.get() - before)
    });
    let growth = growth.unwrap()[0];
    assert!((BUDGET / 2..BUDGET * 5 / 4).contains(&growth), "{} KiB", growth >> 10);
}

#[test]
fn with_a_count() {
    keeps_to_its_budget(false);
}

#[test]
fn with_a_stopping_rule() {
    keeps_to_its_budget(true);
}
