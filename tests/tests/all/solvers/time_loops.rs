//! The time-loop driver.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Error, Moment, Outcome, Result, TimeLoop, TimeStep};
use tests::gradient::assert_close;

use super::{expect_same, inputs, with_ghosts};

const STEPS: usize = 23;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Smooth,
    /// Rank 1 branches on the step's number.
    Switching,
    /// Reads the step's number as an integer.
    Indexed,
}

#[derive(Clone)]
struct Ring(Comm, Kind);

fn forcing(step: usize) -> f64 {
    (step as f64).cos()
}

impl Ring {
    fn advance<T: Real>(&self, state: &mut [T], rate: T, force: T, number: T) -> Result<T> {
        let Ring(world, kind) = self;
        let mean = world.allreduce_one(state[0], Sum)? * 0.01;
        let gain = if *kind == Kind::Switching && world.rank() == 1 && number < 20.0 { 0.8 } else { 0.9 };
        let padded = with_ghosts(world, state)?;
        for (x, near) in state.iter_mut().zip(padded.windows(3)) {
            *x = *x * gain + rate * 0.1 * (near[0] - near[2]).sin() + mean * force;
        }
        Ok(state[1] * state[0] * number * 0.01)
    }

    /// The loop as a user would write it without the driver.
    fn by_hand<T: Real>(&self, steps: usize, state: &[T], rate: &[T]) -> Result<Outcome<T>> {
        let (mut state, mut sum) = (state.to_vec(), T::zero());
        for k in 0..steps {
            sum += self.advance(&mut state, rate[0], T::constant(forcing(k)), T::constant(k as f64))?;
        }
        Ok(Outcome { state, sum })
    }

    fn time_loop(&self, steps: usize, memory: usize) -> TimeLoop {
        self.0.time_loop(self.clone(), steps, memory).data(|step| vec![forcing(step)]).always()
    }

    /// Recorded code, two runs of the loop, and more recorded code.
    fn objective<T: Real>(&self, x: &[T], run: impl Fn(&[T], &[T]) -> Result<Outcome<T>>) -> Result<T> {
        let start: Vec<T> = with_ghosts(&self.0, &x[1..])?.iter().map(|x| x.sqrt()).collect();
        let first = run(&start, &[x[0] * x[0]])?;
        let second = run(&first.state, &x[..1])?;
        Ok(self.0.allreduce_one(second.state[1] * x[1], Product)? + first.sum.sin() + second.sum)
    }

    fn check(&self, time_loop: &TimeLoop, steps: usize) -> Result<()> {
        expect_same(
            &self.0,
            &inputs(&self.0, 3),
            |x| self.objective(x, |state, rate| time_loop.run(state, rate)),
            |x| self.objective(x, |state, rate| self.by_hand(steps, state, rate)),
        )
    }
}

impl<T: Real> TimeStep<T> for Ring {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        let force =
            if self.1 == Kind::Indexed { T::constant(forcing(moment.index())) } else { moment.data[0] };
        self.advance(state, moment.parameters[0], force, moment.number)
    }
}

/// Counts its calls, and if it is `impure`, adds the count to the state.
struct Counter {
    calls: Rc<Cell<usize>>,
    impure: bool,
}

impl<T: Real> TimeStep<T> for Counter {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        self.calls.set(self.calls.get() + 1);
        state[0] = state[0].sin() + if self.impure { self.calls.get() as f64 } else { 1.0 };
        Ok(T::zero())
    }
}

fn count(world: &Comm, steps: usize, memory: usize, impure: bool) -> Result<usize> {
    let calls = Rc::new(Cell::new(0));
    let time_loop = world.time_loop(Counter { calls: calls.clone(), impure }, steps, memory).always();
    world.driver().summed().gradient(&[1.0], |x| Ok(time_loop.run(x, &[])?.state[0]))?;
    Ok(calls.get())
}

/// Replaces each rank's number by the sum of all.
struct Pool(Comm);

impl<T: Real> TimeStep<T> for Pool {
    type Error = ampi::Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        state[0] = self.0.allreduce_one(state[0], Sum)?;
        Ok(T::zero())
    }
}

tests::cases! {
    fn a_buffered_message_may_pass_a_time_loop(world: 2) {
        let pool = world.time_loop(Pool(world.clone()), 3, 1 << 10);
        let (_, gradient) = world.driver().summed().gradient(&[1.0], |x| {
            let (other, mut message) = (1 - world.rank(), vec![x[0]; 100_000]);
            world.bsend(&message, other, 0)?;
            let end = pool.run(x, &[])?;
            world.recv(&mut message, other, 0)?;
            Ok(end.state[0] + message.iter().sum::<Var>())
        })?;
        assert_eq!(gradient, [100_008.0]);
        Ok(())
    }

    fn one_recording_serves_every_step_on_any_budget(world: 2) {
        let ring = Ring(world.clone(), Kind::Smooth);
        // The ranks' states and budgets differ, so each would choose another schedule.
        for (steps, memory) in [(0, 80), (1, 80), (5, 80), (STEPS, [1000, 120][world.rank()]), (4, usize::MAX)] {
            let time_loop = ring.time_loop(steps, memory);
            ring.check(&time_loop, steps)?;
            assert_eq!(time_loop.usage().recordings, steps.min(1) as u64);
        }
        Ok(())
    }

    fn a_branch_on_one_rank_records_the_step_again(world: 3) {
        let ring = Ring(world.clone(), Kind::Switching);
        let (time_loop, x) = (ring.time_loop(STEPS, 200), inputs(world, 3));
        let gradient = |run: &dyn Fn(&[Var]) -> Result<Outcome<Var>>| world.driver().summed().gradient(&x, |x| Ok(run(x)?.sum));
        let found = gradient(&|x| time_loop.run(&x[1..], &x[..1]))?.1;
        assert_close("gradient", &found, &gradient(&|x| ring.by_hand(STEPS, &x[1..], &x[..1]))?.1);
        assert_eq!((time_loop.usage().recordings, time_loop.usage().replays), (2, STEPS as u64 - 2));
        Ok(())
    }

    fn the_step_number_never_goes_stale(world: 2) {
        let ring = Ring(world.clone(), Kind::Indexed);
        ring.check(&ring.time_loop(4, 120), 4)
    }

    fn several_directions_pass_at_once(world: 2) {
        let ring = Ring(world.clone(), Kind::Smooth);
        let (time_loop, x) = (ring.time_loop(5, 80), inputs(world, 4));
        let found = world.driver().jacobian(&x, |x| Ok(time_loop.run(&x[1..], &x[..1])?.state))?;
        let expected = world.driver().jacobian(&x, |x| Ok(ring.by_hand(5, &x[1..], &x[..1])?.state))?;
        assert_close("Jacobian", &found.1.concat(), &expected.1.concat());
        Ok(())
    }

    fn plain_numbers_take_a_plain_loop(world: 2) {
        let (ring, x) = (Ring(world.clone(), Kind::Smooth), inputs(world, 3));
        let (found, expected) = (ring.time_loop(STEPS, 0).run(&x, &[0.5])?, ring.by_hand(STEPS, &x, &[0.5])?);
        assert_eq!((found.state, found.sum), (expected.state, expected.sum));
        Ok(())
    }

    fn progress_counts_each_step_once_each_way(world: 1) {
        let reports = Rc::new(RefCell::new(Vec::new()));
        let log = reports.clone();
        let time_loop = Ring(world.clone(), Kind::Smooth).time_loop(5, 32);
        let time_loop = time_loop.progress(move |at| log.borrow_mut().push((at.reverse, at.done, at.steps)));
        world.gradient(&[1.0; 3], |x| Ok(time_loop.run(&x[1..], &x[..1])?.sum))?;
        let expected: Vec<_> = [false, true].into_iter().flat_map(|way| (1..=5).map(move |k| (way, k, 5))).collect();
        assert_eq!(*reports.borrow(), expected);
        Ok(())
    }

    fn steps_are_repeated_as_the_binomial_schedule_says(world: 1) {
        // With 4 checkpoints, revolve reverses C(4 + 3, 3) = 35 steps in 3 * 35 - C(4 + 3, 2) = 84. On top come
        // the last step, the recording, and 3 steps from the last checkpoint as the sweep starts.
        assert_eq!(count(world, 35, 4 * 8, false)?, 84 + 1 + 1 + 3);
        Ok(())
    }

    fn a_compiled_function_keeps_the_loop_behind_its_branch(world: 1) {
        let time_loop = Ring(world.clone(), Kind::Smooth).time_loop(3, 80);
        let runs = Rc::new(Cell::new(0));
        let seen = runs.clone();
        let time_loop = time_loop.progress(move |_| seen.set(seen.get() + 1));
        let mut f = world.compile(|x| if x[0] > 0.0 { Ok(time_loop.run(x, x)?.sum) } else { Ok(-x[0]) }).always();
        f.gradient(&[1.0, 1.0])?;
        runs.set(0);
        assert_eq!((f.gradient(&[-1.0, 1.0])?.1, runs.get()), (vec![-1.0, 0.0], 0));
        Ok(())
    }

    fn misuse_is_refused_on_every_rank(world: 2) {
        let says = |result: Result<usize>, words| {
            let error = result.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        };
        says(count(world, 5, [80, 15][world.rank()], false), "memory for two checkpoints");
        says(count(world, 5 + world.rank(), 80, false), "from 5 to 6 steps");
        says(count(world, 5, 80, world.rank() == 1), "taken again");

        let time_loop = Ring(world.clone(), Kind::Smooth).time_loop(2, 80);
        let recording = (world.rank() == 0).then(Recording::start);
        says(time_loop.run(&[Var::one(); 2], &[Var::one()]).map(|_| 0), "on some ranks");
        drop(recording);
        world.driver().summed().gradient(&[1.0; 2], |x| {
            let mut sums = [Var::zero(); 2];
            let request = world.nonblocking().allreduce(x, &mut sums, Sum)?;
            says(time_loop.run(x, x).map(|_| 0), "time_loop started with requests open");
            request.wait().map(|_| x[0])
        })?;
        Ok(())
    }
}
