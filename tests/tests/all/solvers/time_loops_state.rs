//! Time loops on the user's own structs, with stopping rules and phases.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Error, Moment, Outcome, Result, State, TimeLoop, TimeStep};
use tests::gradient::assert_close;

use super::{expect_same, inputs, with_ghosts};

type Count = i64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limiter {
    Sine,
    Tanh,
}

#[derive(Clone, Debug, State)]
struct Probe<T: Real>(Box<[[T; 2]]>, (T, usize), Option<T>);

#[derive(Clone, Debug, State)]
struct Flow<T: Real> {
    u: Vec<T>,
    #[state(work)]
    flux: Vec<T>,
    time: T,
    probes: Vec<Probe<T>>,
    /// Goes up by `tick` in each step.
    cycle: Count,
    tick: Count,
    partners: Vec<usize>,
    limiter: Limiter,
}

#[derive(State)]
struct Material<T, const N: usize> {
    rates: [T; N],
    end: T,
    damping: f64,
}

type Steel<T> = Material<T, 2>;
type Edit = fn(&mut Flow<Var>, &mut Steel<Var>);

fn flow<T: Real>(x: &[T]) -> Flow<T> {
    Flow {
        u: x.to_vec(),
        flux: vec![T::zero(); x.len()],
        time: T::zero(),
        probes: vec![
            Probe(Box::new([[x[0], x[1] * x[0]]]), (x[1], 1), Some(x[0])),
            Probe(Box::new([]), (x[0], 0), None),
        ],
        // An `f64` would round this.
        cycle: -(1 << 60) - 1,
        tick: 0,
        partners: (0..x.len()).rev().collect(),
        limiter: Limiter::Sine,
    }
}

fn steel<T: Real>(x: &[T], end: f64) -> Steel<T> {
    Material { rates: [x[0] * 0.1, x[1].sqrt()], end: T::constant(end), damping: 0.95 }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    ReadsWork,
    TermReadsWork,
    Resizes,
    Rewires,
}

#[derive(Clone)]
struct Sim {
    world: Comm,
    period: usize,
    fault: Option<Fault>,
}

impl Sim {
    fn new(world: &Comm) -> Self {
        Sim { world: world.clone(), period: 1, fault: None }
    }

    fn advance<T: Real>(&self, flow: &mut Flow<T>, steel: &Steel<T>, phase: usize) -> Result<T> {
        let left_over = flow.flux[0];
        let dt = (self.world.allreduce_one(flow.u[0] * flow.u[0], Sum)? + 4.0).recip();
        for (flux, near) in flow.flux.iter_mut().zip(with_ghosts(&self.world, &flow.u)?.windows(3)) {
            let jump = near[0] - near[2];
            *flux = if flow.limiter == Limiter::Sine { jump.sin() } else { jump.tanh() };
        }
        let sign = if flow.cycle % 2 == 0 { 1.0 } else { -1.0 };
        for (u, &partner) in flow.u.iter_mut().zip(&flow.partners) {
            *u = *u * steel.damping + flow.flux[partner] * steel.rates[phase % 2] * dt * sign;
        }
        for Probe(pairs, (total, cell), latest) in &mut flow.probes {
            pairs.iter_mut().for_each(|pair| *pair = [pair[1], pair[0] * flow.u[*cell].cos()]);
            *total += latest.unwrap_or(dt) * steel.rates[1];
            *latest = latest.map(|_| flow.u[*cell]);
        }
        flow.time += dt;
        flow.cycle += flow.tick;
        match self.fault {
            Some(Fault::ReadsWork) => flow.u[0] += left_over,
            Some(Fault::TermReadsWork) => return Ok(left_over),
            Some(Fault::Resizes) => flow.probes[1].2 = Some(dt),
            Some(Fault::Rewires) => flow.partners[0] = 0,
            None => {}
        }
        Ok(flow.u[1] * dt * (phase + 1) as f64)
    }

    /// The loop as a user would write it without the driver.
    fn by_hand<T: Real>(&self, most: usize, flow: &Flow<T>, steel: &Steel<T>) -> Result<Outcome<T, Flow<T>>> {
        let (mut state, mut sum, mut step) = (flow.clone(), T::zero(), 0);
        while step < most && state.time < steel.end {
            sum += self.advance(&mut state, steel, step % self.period)?;
            step += 1;
        }
        Ok(Outcome { state, sum })
    }

    fn counted(&self, steps: usize) -> TimeLoop<Flow<f64>, Steel<f64>> {
        self.world.time_loop(self.clone(), steps, 600).always()
    }

    fn timed(&self, most: usize) -> TimeLoop<Flow<f64>, Steel<f64>> {
        self.counted(most).until(|flow, steel| flow.time >= steel.end)
    }

    /// Checks two runs, the second from where the first ended and with another form if `edit` gives it one.
    fn check(
        &self,
        time_loop: &TimeLoop<Flow<f64>, Steel<f64>>,
        (most, end): (usize, f64),
        edit: Edit,
    ) -> Result<()> {
        type Run<'a> = &'a dyn Fn(&Flow<Var>, &Steel<Var>) -> Result<Outcome<Var, Flow<Var>>>;
        let objective = |x: &[Var], run: Run| {
            let mut first = run(&flow(&x[2..]), &steel(x, end))?;
            let mut later = steel(&x[1..], 1.5 * end);
            edit(&mut first.state, &mut later);
            Ok(first.sum.sin() + score(&run(&first.state, &later)?))
        };
        let (x, driven) =
            (inputs(&self.world, 5), |x: &[Var]| objective(x, &|flow, steel| time_loop.run(flow, steel)));
        let by_hand = |x: &[Var]| objective(x, &|flow, steel| self.by_hand(most, flow, steel));
        let driver = self.world.driver().summed();
        let (found, expected) = (driver.gradient(&x, driven)?, driver.gradient(&x, by_hand)?);
        assert_close("value", &[found.0], &[expected.0]);
        assert_close("gradient", &found.1, &expected.1);
        driver.check_dot_product(&x, driven)?;
        driver.check_finite_differences(&x, driven).map(drop)
    }
}

impl<T: Real> TimeStep<T, Flow<T>, Steel<T>> for Sim {
    type Error = Error;

    fn step(&self, flow: &mut Flow<T>, moment: &Moment<T, Steel<T>>) -> Result<T> {
        self.advance(flow, moment.parameters, moment.phase(self.period))
    }
}

/// Depends on every number that the loop ends with.
fn score<T: Real>(Outcome { state, sum }: &Outcome<T, Flow<T>>) -> T {
    let Probe(pairs, (total, _), latest) = &state.probes[0];
    let probed = pairs[0][0] * pairs[0][1] + *total * latest.unwrap() + state.probes[1].1.0;
    state.u.iter().map(|&u| u * u).sum::<T>() + probed + state.time * *sum
}

/// Counts in its state, and notes where its work array is at each step on `f64`.
struct Clock(Rc<RefCell<Vec<usize>>>);

#[derive(State)]
struct Dial<T> {
    hand: T,
    #[state(work)]
    scratch: Vec<T>,
    scalars: Scalars<T>,
}

#[derive(State)]
struct Scalars<T>([T; 0], u128, i8, bool, f32, f64, Vec<f64>);

impl<T: Real> TimeStep<T, Dial<T>> for Clock {
    type Error = Error;

    fn step(&self, dial: &mut Dial<T>, moment: &Moment<T>) -> Result<T> {
        self.0.borrow_mut().push(dial.scratch.as_ptr().addr());
        let Scalars(_, wide, narrow, switch, single, double, _) = &mut dial.scalars;
        (*wide, *narrow, *switch, *single, *double) =
            (*wide - 1, *narrow - 1, !*switch, *single * 0.1, -*double);
        dial.hand *= moment.parameters[0] * f64::from(*narrow);
        Ok(T::zero())
    }
}

/// Adds one to its state, and counts its calls.
struct Stairs(Rc<Cell<usize>>);

impl<T: Real> TimeStep<T> for Stairs {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        self.0.set(self.0.get() + 1);
        state[0] += 1.0;
        Ok(state[0])
    }
}

#[track_caller]
fn says<R>(result: Result<R>, words: &str) {
    let error = result.err().expect("it succeeded").to_string();
    assert!(error.contains(words), "{error}");
}

const NEVER: f64 = f64::INFINITY;

tests::cases! {
    fn one_recording_serves_a_struct(world: 2) {
        let (sim, x) = (Sim::new(world), inputs(world, 5));
        let time_loop = sim.counted(9);
        sim.check(&time_loop, (9, NEVER), |_, _| {})?;
        expect_same(
            world,
            &x,
            |x| Ok(score(&time_loop.run(&flow(&x[2..]), &steel(x, NEVER))?)),
            |x| Ok(score(&sim.by_hand(9, &flow(&x[2..]), &steel(x, NEVER))?)),
        )?;
        assert_eq!(time_loop.usage().recordings, 1);

        let (first, steel) = (flow(&x[2..]), steel(&x, NEVER));
        let (found, expected) = (time_loop.run(&first, &steel)?, sim.by_hand(9, &first, &steel)?);
        assert_eq!(score(&found), score(&expected));
        assert_eq!((found.state.partners, found.state.cycle), (first.partners, first.cycle));
        assert!(found.state.flux.len() == first.flux.len() && found.state.flux.iter().all(|x| x.is_nan()));
        Ok(())
    }

    fn a_step_compiled_for_one_form_serves_no_other(world: 2) {
        let edits: [Edit; 5] = [
            |flow, _| flow.limiter = Limiter::Tanh,
            |_, steel| steel.damping = 0.5,
            |flow, _| flow.tick = 1,
            // Only rank 1 has four cells.
            |flow, _| if flow.u.len() == 4 { flow.partners.swap(0, 1) },
            |flow, _| {
                flow.probes[1].0 = Box::new([[flow.u.pop().unwrap(); 2]]);
                flow.probes.push(Probe(Box::new([]), (flow.time, 0), None));
                flow.partners.remove(0);
            },
        ];
        let sim = Sim::new(world);
        let time_loop = sim.counted(5);
        edits.into_iter().try_for_each(|edit| sim.check(&time_loop, (5, NEVER), edit))?;
        assert!(time_loop.usage().replays > time_loop.usage().recordings, "{:?}", time_loop.usage());
        Ok(())
    }

    fn old_forms_are_dropped(world: 1) {
        #[derive(State)]
        struct Tagged<T>(T, Rc<usize>);
        struct Scale;
        impl<T: Real> TimeStep<T, Tagged<T>> for Scale {
            type Error = Error;

            fn step(&self, Tagged(x, tag): &mut Tagged<T>, _: &Moment<T>) -> Result<T> {
                *x *= **tag as f64;
                Ok(T::zero())
            }
        }
        let (time_loop, tags) = (world.time_loop(Scale, 2, 80).always(), Vec::from_iter((0..50).map(Rc::new)));
        for tag in &tags {
            let (_, gradient) = world.gradient(&[1.0], |x| Ok(time_loop.run(&Tagged(x[0], tag.clone()), &[])?.state.0))?;
            assert_eq!(gradient, [tag.pow(2) as f64]);
        }
        assert!(tags[..40].iter().all(|tag| Rc::strong_count(tag) == 1));
        Ok(())
    }

    fn scalars_are_kept_exactly_and_work_arrays_stay_put(world: 1) {
        let places = Rc::new(RefCell::new(Vec::new()));
        let time_loop = world.time_loop(Clock(places.clone()), 5, 240);
        let (_, gradient) = world.gradient(&[1.0, 1.0], |x| {
            let scalars = Scalars([], u128::MAX, -1, false, 1.0, 0.0, vec![f64::NAN]);
            let end = time_loop.run(&Dial { hand: x[0], scratch: vec![x[0]; 1000], scalars }, &x[1..])?.state;
            let Scalars(_, wide, narrow, switch, single, double, _) = end.scalars;
            assert_eq!((wide, narrow, switch), (u128::MAX - 5, -6, true));
            assert_eq!((single, double.to_bits()), ((0..5).fold(1.0, |x, _| x * 0.1), (-0.0_f64).to_bits()));
            assert_eq!(*places.borrow(), [places.borrow()[0]; 5]);
            Ok(end.hand)
        })?;
        assert_eq!(gradient, [-720.0, -3600.0]);
        Ok(())
    }

    fn a_faulty_step_is_named(world: 2) {
        let x = inputs(world, 5);
        for (fault, words) in [
            (Fault::ReadsWork, "gave a state that differs"),
            (Fault::ReadsWork, "work arrays"),
            (Fault::TermReadsWork, "gave another term"),
            (Fault::Resizes, "the length of the state's field `probes.2`"),
            (Fault::Rewires, "the value of the state's field `partners`"),
        ] {
            let time_loop = Sim { fault: Some(fault), ..Sim::new(world) }.counted(4);
            let objective = |x: &[Var]| Ok(time_loop.run(&flow(&x[2..]), &steel(x, NEVER))?.sum);
            let driver = world.driver().summed();
            says(driver.gradient(&x, objective), words);
            says(driver.record(&x, objective).and_then(|tape| Ok(tape.tangent(&x)?)), words);
        }
        Ok(())
    }

    fn a_phase_guards_only_the_remainder(world: 2) {
        let sim = Sim { period: 3, ..Sim::new(world) };
        sim.check(&sim.counted(7), (7, NEVER), |_, _| {})
    }

    fn a_stopping_rule_keeps_the_compiled_step(world: 3) {
        let sim = Sim::new(world);
        let time_loop = sim.timed(usize::MAX);
        for end in [0.0, 0.1, 1.0, 4.0] {
            sim.check(&time_loop, (usize::MAX, end), |_, _| {})?;
        }
        assert!(time_loop.usage().recordings == 1 && time_loop.usage().replays > 50, "{:?}", time_loop.usage());
        sim.check(&sim.timed(6), (6, 4.0), |flow, _| flow.tick = 3)
    }

    fn a_compiled_function_follows_a_changing_count(world: 2) {
        let sim = Sim::new(world);
        // A count that the function reads is guarded, so with a tick each call is recorded.
        for tick in [0, 1] {
            let (counts, time_loop) = (Rc::new(RefCell::new(Vec::new())), sim.timed(usize::MAX));
            let log = counts.clone();
            let time_loop = time_loop.progress(move |at| log.borrow_mut().extend((at.reverse && at.done == 1).then_some(at.steps)));
            let start = |x: &[Var]| Flow { tick, cycle: 0, ..flow(&x[2..]) };
            let score = |end: Outcome<Var, Flow<Var>>| score(&end) * (end.state.cycle + 1) as f64;
            let driver = world.driver().summed();
            let mut compiled = driver.clone().compile(|x| time_loop.run(&start(x), &steel(x, 1.0)).map(score)).always();
            for scale in [0.5, 1.5, 3.0, 1.0] {
                let x: Vec<f64> = inputs(world, 5).iter().map(|x| x * scale).collect();
                let expected = driver.gradient(&x, |x| sim.by_hand(usize::MAX, &start(x), &steel(x, 1.0)).map(score))?;
                assert_close("gradient", &compiled.gradient(&x)?.1, &expected.1);
            }
            assert!(counts.borrow().windows(2).all(|pair| pair[0] != pair[1]), "{counts:?}");
            assert_eq!(compiled.usage().replays, [3, 0][tick as usize]);
        }
        Ok(())
    }

    fn an_unknown_count_repeats_few_steps(world: 1) {
        let calls = Rc::new(Cell::new(0));
        let time_loop = world.time_loop(Stairs(calls.clone()), usize::MAX, 10 * 8).always();
        let time_loop = time_loop.until(|state, end| state[0] >= end[0]);
        assert_eq!(world.gradient(&[0.0, 286.0], |x| Ok(time_loop.run(&x[..1], &x[1..])?.sum))?.1, [286.0, 0.0]);
        // With 10 checkpoints, revolve reverses C(13, 3) = 286 steps in 3 * 286 - C(13, 2) = 780.
        assert!((780..800).contains(&calls.get()), "{calls:?}");
        Ok(())
    }

    fn ranks_must_stop_together(world: 2) {
        let stairs = || world.time_loop(Stairs(Rc::default()), 9, 80);
        let (time_loop, x) = (stairs().until(|state, _| state[0] >= 3.0), [world.rank() as f64]);
        let words = "after 2 steps, a time loop's stopping rule holds on some ranks";
        says(time_loop.run(&x, &[]), words);
        says(world.gradient(&x, |x| Ok(time_loop.run(x, &[])?.sum)), words);
        let time_loop = if world.rank() == 0 { time_loop } else { stairs() };
        says(world.gradient(&x, |x| Ok(time_loop.run(x, &[])?.sum)), "has a stopping rule on some ranks");
        Ok(())
    }
}

#[cfg(feature = "ecosystem")]
#[test]
fn other_crates_containers_are_fields() -> Result<()> {
    use nalgebra::{DVector, Vector2};
    use ndarray::{Array2, arr2};
    use num_complex::Complex;

    #[derive(tape::State)]
    struct Mixed<T>(Array2<T>, DVector<T>, Vec<Vector2<T>>, Complex<T>);
    struct Pass;
    impl<T: Real> TimeStep<T, Mixed<T>> for Pass {
        type Error = Error;

        fn step(&self, Mixed(array, vector, points, z): &mut Mixed<T>, _: &Moment<T>) -> Result<T> {
            (z.im, points[0].y, vector[1]) = (points[0].y * 2.0, vector[1] * 3.0, array[[0, 1]] * 5.0);
            Ok(z.im)
        }
    }
    ampi::run_with(ampi::Threads::new(1), |world| {
        let time_loop = world.time_loop(Pass, 3, 1000).always();
        let (_, gradient) = world.gradient(&[1.0; 4], |x| {
            let transposed = arr2(&[[x[0], x[0]], [x[1], x[0]]]).reversed_axes();
            let points = vec![Vector2::new(x[0], x[3])];
            let first =
                Mixed(transposed, DVector::from_vec(vec![x[0], x[2]]), points, Complex::new(x[0], x[0]));
            Ok(time_loop.run(&first, &[])?.sum)
        })?;
        assert_eq!((gradient, time_loop.usage().replays), (vec![0.0, 30.0, 6.0, 2.0], 2));
        Ok(())
    })
}
