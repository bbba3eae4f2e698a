//! What the drivers assume of the ranks' objectives, inputs and calls.

use std::cell::Cell;
use std::rc::Rc;

use ampi::ErrorKind::Mismatch;
use ampi::prelude::*;
use ampi::{Function, Result};
use tests::gradient::expect_with;

use super::assert_refused;

fn misfit(world: &Comm, x: Var) -> Result<Var> {
    world.allreduce_one((x - world.rank() as f64).powi(2), Sum)
}

/// The identity, which counts the sweeps through it.
fn turnstile() -> (Function, Rc<Cell<usize>>) {
    let sweeps = Rc::new(Cell::new(0));
    let count = sweeps.clone();
    let adjoint = move |_: &[f64], _: &[f64], seeds: &[f64]| {
        count.update(|count| count + 1);
        Ok(seeds.to_vec())
    };
    (Function::new("turnstile", |x| Ok(x.to_vec()), adjoint), sweeps)
}

tests::cases! {
    fn an_objective_that_differs_between_ranks_is_refused(world: 2) {
        for values in [[1.0, 2.0], [f64::NAN, 0.0], [f64::INFINITY, 1.0]] {
            let error = world.gradient(&[values[world.rank()]], |x| Ok(x[0])).unwrap_err();
            assert!(error.to_string().contains("summed()"), "{error}");
        }
        assert!(world.gradient(&[f64::NAN], |x| world.allreduce_one(x[0], Sum))?.0.is_nan());
        Ok(())
    }

    fn equal_values_of_different_functions_are_refused(world: 3) {
        let words = ["different functions", "summed()"];
        let objective = |x: &[Var]| Ok(misfit(world, x[0])? + 10.0 * x[0] * x[0]);
        assert_refused(world.gradient(&[1.0], objective), Mismatch, &words);
        assert_refused(world.compile(objective).gradient(&[1.0]), Mismatch, &words);
        assert_refused(world.driver().hessian_vector(&[1.0], &[1.0], objective), Mismatch, &words);
        assert_refused(world.gradient(&[1.0], |x| Ok(x[0])), Mismatch, &words);
        // One rank's term is zero here, and small beside the others.
        let own = |x: Var| if world.rank() == 2 { 1e-6 * x } else { Var::zero() };
        assert_refused(world.gradient(&[1e5, 0.0], |x| Ok(misfit(world, x[0])? + own(x[1]))), Mismatch, &words);
        // A shared input is not weighted alike.
        let weighted = |x: &[Var]| Ok(misfit(world, x[1])? + world.rank() as f64 * x[0]);
        assert_refused(world.driver().shared(1).gradient(&[0.0, 1.0], weighted), Mismatch, &words);
        Ok(())
    }

    fn one_function_is_seen_without_a_second_sweep(world: 3) {
        let (gate, sweeps) = turnstile();
        let rank = world.rank() as f64;
        type Tail<'a> = &'a dyn Fn(Var, Var) -> Result<Var>;
        let tails: [(Tail, [f64; 2]); 4] = [
            (&|p, x| Ok(misfit(world, x)? + 10.0 * p * p), [40.0, 2.0]),
            (&|p, x| world.bcast_one(p * x * x, 1), [4.0, if rank == 1.0 { 8.0 } else { 0.0 }]),
            (&|p, x| Ok(world.allgather_one(x)?.iter().product::<Var>() * p), [6.0, 12.0 / (rank + 1.0)]),
            (&|p, x| Ok(world.allreduce_one(x, Product)? + p), [1.0, 6.0 / (rank + 1.0)]),
        ];
        for (tail, expected) in tails {
            let gradient = world.driver().shared(1).gradient(&[2.0, rank + 1.0], |x| tail(x[0], gate.call(&x[1..])?[0]))?.1;
            assert_eq!((&gradient[..], sweeps.take()), (&expected[..], 1));
        }
        Ok(())
    }

    fn one_function_that_travels_by_messages_is_accepted(world: 3) {
        let rank = world.rank();
        let passed_on = |x: &[Var]| {
            let mut total = [Var::zero()];
            world.reduce(&[(x[0] / 3.0).powi(2)], &mut total, Sum, 0)?;
            world.recv(&mut total, rank.checked_sub(1), 0)?;
            world.send(&total, Some(rank + 1).filter(|&next| next < 3), 0)?;
            Ok(total[0] * 0.9)
        };
        expect_with(&world.driver(), &[rank as f64], passed_on, &[0.2 * rank as f64])
    }

    fn a_solver_that_gives_one_function_is_swept_twice_only_once(world: 2) {
        let (gate, sweeps) = turnstile();
        for expected in [2, 1, 1] {
            let gradient = world.gradient(&[3.0], |x| Ok(gate.call(&[misfit(world, x[0])?])?[0]))?.1;
            assert_eq!((gradient[0], sweeps.take()), (6.0 - 2.0 * world.rank() as f64, expected));
        }
        let (gate, _) = turnstile();
        assert_refused(world.gradient(&[3.0], |x| Ok(gate.call(x)?[0])), Mismatch, &["different functions"]);
        Ok(())
    }

    fn shared_inputs_are_equal(world: 3) {
        let (rank, part) = (world.rank(), |x: &[Var]| Ok(x[0] * x[1]));
        let driver = world.driver().summed().shared(2);
        for other in [2.5, f64::NAN, f64::INFINITY] {
            let x = [1.0, if rank == 2 { other } else { 2.0 }];
            assert_refused(driver.gradient(&x, part), Mismatch, &["shared input 1", "from 2 to"]);
            assert_refused(driver.jacobian(&x, |x| Ok(x.to_vec())), Mismatch, &["shared input 1"]);
        }
        assert_refused(driver.hessian_vector(&[1.0, 2.0], &[rank as f64, 0.0], part), Mismatch, &["direction 0"]);
        assert_eq!(driver.gradient(&[if rank == 0 { -0.0 } else { 0.0 }, 2.0], part)?.1, [6.0, 0.0]);

        let mut compiled = driver.clone().compile(part).always().assume_pure();
        compiled.gradient(&[1.0, 2.0])?;
        assert_refused(compiled.gradient(&[rank as f64, 2.0]), Mismatch, &["shared input 0"]);
        assert_eq!((compiled.gradient(&[3.0, 2.0])?.1, compiled.usage().replays), (vec![6.0, 9.0], 1));
        Ok(())
    }

    fn all_ranks_make_the_same_call(world: 2) {
        let (is_first, objective) = (world.rank() == 0, |x: &[Var]| world.allreduce_one(x[0], Sum));
        let refused = |outcome: Result<()>, words: &[&str]| assert_refused(outcome, Mismatch, words);
        let driver = if is_first { world.driver().summed() } else { world.driver() };
        refused(driver.gradient(&[1.0], objective).map(drop), &["summed()", "some ranks"]);
        refused(world.driver().shared(world.rank()).gradient(&[1.0], objective).map(drop), &["from 0 to 1"]);
        refused(world.driver().shared(2).gradient(&[1.0; 2][world.rank()..], objective).map(drop), &["only 1"]);
        let gradient = || world.gradient(&[1.0], objective).map(drop);
        let hessian = || world.driver().hessian_vector(&[1.0], &[1.0], objective).map(drop);
        refused(if is_first { gradient() } else { hessian() }, &["`gradient`", "`hessian_vector`"]);
        let jacobian = || world.driver().jacobian(&[1.0], |x| Ok(vec![objective(x)?])).map(drop);
        refused(if is_first { gradient() } else { jacobian() }, &["`jacobian`"]);
        refused(if is_first { gradient() } else { world.compile(objective).gradient(&[1.0]).map(drop) }, &["compiled"]);
        let mut compiled = if is_first { world.compile(objective).assume_pure() } else { world.compile(objective) };
        refused(compiled.gradient(&[1.0]).map(drop), &["different settings"]);
        assert_eq!(world.gradient(&[1.0], objective)?, (2.0, vec![1.0]));
        Ok(())
    }

    fn a_branch_on_one_rank_makes_all_record_again(world: 2) {
        let mut f = world.compile(|x| world.allreduce_one(if x[0] > 0.0 { x[0] * x[0] } else { -x[0] }, Sum)).always();
        for (x, value, expected) in [([1.0, 2.0], 5.0, [2.0, 4.0]), ([3.0, -1.0], 10.0, [6.0, -1.0]), ([2.0, -2.0], 6.0, [4.0, -1.0])] {
            assert_eq!(f.gradient(&[x[world.rank()]])?, (value, vec![expected[world.rank()]]));
        }
        assert_eq!(f.usage().recordings, 2);
        Ok(())
    }

    fn data_reaches_a_compiled_function(world: 2) {
        let mut f = world.driver().compile_with_data(|x, data| world.allreduce_one(x[0] * data[0], Sum)).always();
        for data in [2.0, 3.0, 4.0] {
            assert_eq!(f.gradient_with(&[1.0], &[data])?, (2.0 * data, vec![data]));
        }
        Ok(())
    }
}
