//! Compiled functions whose solvers fail at some inputs.

use ampi::prelude::*;
use ampi::tape::Error as TapeError;
use ampi::{Error, ErrorKind, Function, Iteration, Moment, Result, TimeStep};

use super::{assert_refused, assert_slopes, point, total};

fn root() -> Function {
    let value =
        |x: &[f64]| if x[0] < 0.0 { Err(TapeError::external("no root")) } else { Ok(vec![x[0].sqrt()]) };
    Function::new("root", value, |_, y, seeds| Ok(vec![0.5 * seeds[0] / y[0]]))
}

/// Tends to `1 / (1 - p)`, or to nothing.
struct Series;

impl<T: Real> Iteration<T> for Series {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x[0] = p[0] * x[0] + 1.0;
        Ok(())
    }
}

/// Fails before its message, so that the other rank is left waiting.
struct Fragile(Comm);

impl<T: Real> TimeStep<T> for Fragile {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        if state[0] < 0.0 {
            return Err(Error::other("a negative density"));
        }
        let other = 1 - self.0.rank();
        self.0.sendrecv_replace(&mut *state, other, 0, other, 0)?;
        Ok(state[0])
    }
}

/// The inputs, of which the first is given.
fn with_first(first: f64, call: usize) -> Vec<f64> {
    [vec![first], point(call)].concat()
}

/// Good and bad points in both orders, each long enough to be compiled.
const ORDERS: [[bool; 12]; 2] = [
    [true, true, true, true, false, false, false, true, false, true, true, true],
    [false, false, false, false, true, true, true, false, true, true, true, true],
];

tests::cases! {
    fn a_penalty_takes_the_place_of_a_function_that_fails_on_one_rank(world: 2) {
        let root = root();
        for (order, is_pure) in ORDERS.into_iter().flat_map(|order| [(order, false), (order, true)]) {
            let compiled = ampi::compile!(world, |x| {
                let own = root.call(&x[..1]).map_or_else(|_| 100.0 * x[0] * x[0], |root| root[0]);
                Ok(world.allreduce_one(own, Sum)? + total(world, &x[1..], |x| x * x)?)
            });
            let mut compiled = if is_pure { compiled.assume_pure() } else { compiled };
            for (call, is_good) in order.into_iter().enumerate() {
                let (first, slope) = if is_good || world.rank() == 0 { (4.0, 0.25) } else { (-1.0, -200.0) };
                let gradient = compiled.gradient(&with_first(first, call))?.1;
                assert_eq!(gradient[0], slope);
                assert_slopes(&gradient[1..], &point(call), |x| 2.0 * x);
            }
            assert!(compiled.usage().replays >= 4, "{}", compiled.explain());
            assert!(compiled.explain().to_string().contains("failed in it"));
        }
        Ok(())
    }

    fn a_penalty_takes_the_place_of_a_solve_that_does_not_converge(world: 2) {
        let series = world.fixed_point(Series).max_iterations(100);
        for (order, is_pure) in ORDERS.into_iter().zip([false, true]) {
            let compiled = ampi::compile!(world, |x| {
                let own = series.solve(&x[1..2], &x[..1]).map_or_else(|_| 7.0 * x[0], |sum| sum[0]);
                Ok(world.allreduce_one(own, Sum)? + total(world, &x[1..], |x| x * x)?)
            });
            let mut compiled = if is_pure { compiled.assume_pure() } else { compiled };
            for (call, is_good) in order.into_iter().enumerate() {
                let first = if is_good || world.rank() == 0 { 0.5 } else { 2.0 };
                let slope = compiled.gradient(&with_first(first, call))?.1[0];
                assert!((slope - if is_good { 4.0 } else { 7.0 }).abs() < 1e-9, "{slope} in call {call}");
            }
            assert!(compiled.usage().replays >= 4, "{}", compiled.explain());
        }
        Ok(())
    }

    fn ranks_agree_on_an_error_and_go_on(world: 2) {
        let root = root();
        for is_pure in [false, true] {
            let compiled = world.compile(|x| {
                let own = root.call(&x[..1]);
                if world.allreduce_one(u8::from(own.is_err()), Max)? > 0 {
                    return Err(Error::other("some rank has no root"));
                }
                Ok(world.allreduce_one(own?[0], Sum)? + total(world, &x[1..], |x| x * x)?)
            });
            let mut compiled = if is_pure { compiled.assume_pure() } else { compiled };
            for (call, is_good) in ORDERS[0].into_iter().enumerate() {
                let outcome = compiled.gradient(&with_first(if is_good || world.rank() == 0 { 4.0 } else { -1.0 }, call));
                match is_good {
                    true => assert_eq!(outcome?.1[0], 0.25),
                    false => assert_refused(outcome, ErrorKind::Other, &["no root"]),
                }
            }
            assert_eq!(compiled.usage().replays, 6 + u64::from(is_pure));
        }
        Ok(())
    }
}

tests::failures! {
    fn a_step_that_leaves_a_rank_waiting_ends_the_job(world: 2) -> ["a negative density"] {
        let fragile = world.time_loop(Fragile(world.clone()), 3, 1 << 10);
        let compiled = world.compile(|x| world.allreduce_one(fragile.run(x, &[])?.sum, Sum));
        let mut compiled = compiled.always().assume_pure();
        for x in [1.1, 1.2, 1.3] {
            compiled.gradient(&[x])?;
        }
        assert_eq!(compiled.usage().replays, 2);
        compiled.gradient(&[0.3 - world.rank() as f64]).map(drop)
    }
}
