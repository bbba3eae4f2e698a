//! Compiled functions whose captures change, or that receive from outside.

use std::any::TypeId;
use std::cell::Cell;

use ampi::prelude::*;
use ampi::{ErrorKind, Function, Result, Usage};

use super::{LEN, assert_refused, assert_slopes, point, total};

type Gradient<'a> = &'a mut dyn FnMut(&[f64]) -> Result<(Vec<f64>, Usage)>;

/// Has `$test` call the objective in both its checked forms.
macro_rules! in_both_forms {
    ($world:ident, |$x:ident| $body:expr, $test:expr) => {{
        let test: &dyn Fn(Gradient) -> Result<()> = &$test;
        let (mut closure, mut generic) = ($world.compile(|$x| $body), ampi::compile!($world, |$x| $body));
        test(&mut |x| Ok((closure.gradient(x)?.1, closure.usage())))?;
        test(&mut |x| Ok((generic.gradient(x)?.1, generic.usage())))
    }};
}

/// Calls at changing inputs, until replays are checked by their value alone.
fn settle(gradient: Gradient, point: impl Fn(usize) -> Vec<f64>) -> Result<Usage> {
    (0..11).try_for_each(|call| gradient(&point(call)).map(drop))?;
    let usage = gradient(&point(11))?.1;
    assert_eq!((usage.recordings, usage.replays), (2, 10));
    Ok(usage)
}

fn lopsided<T: Real>(x: T) -> T {
    if TypeId::of::<T>() == TypeId::of::<f64>() { x * x / 3.0 } else { x * (x / 3.0) }
}

tests::cases! {
    fn a_change_on_one_rank_is_followed_and_compiled_again(world: 2) {
        let t = Cell::new(1.0);
        in_both_forms!(world, |x| total(world, x, |x| (x - t.get()).powi(2)), |gradient| {
            t.set(1.0);
            assert_eq!(settle(gradient, point)?.audits, 0);
            t.set(1.0 + world.rank() as f64);
            for call in 12..20 {
                assert_slopes(&gradient(&point(call))?.0, &point(call), |x| 2.0 * (x - t.get()));
            }
            assert!(gradient(&point(20))?.1.replays >= 17);
            Ok(())
        })
    }

    fn a_change_that_leaves_the_value_alone_is_followed(world: 2) {
        let t = Cell::new(1.0);
        in_both_forms!(world, |x| total(world, x, |x| (x - t.get()).powi(2)), |gradient| {
            t.set(1.0);
            settle(gradient, point)?;
            for (target, slope) in [(5.0, -4.0), (1.0, 4.0), (2.0, 2.0)] {
                t.set(target);
                assert_eq!(gradient(&[3.0; LEN])?.0, [slope; LEN]);
            }
            Ok(())
        })
    }

    fn a_weight_does_not_hide_behind_a_zero(world: 2) {
        let w = Cell::new(1.0);
        in_both_forms!(world, |x| total(world, x, |x| w.get() * x + x * x), |gradient| {
            w.set(1.0);
            settle(gradient, point)?;
            w.set(7.0);
            assert_eq!(gradient(&[0.0; LEN])?.0, [7.0; LEN]);
            Ok(())
        })?;
        let zeroed = |call| [vec![0.0], point(call)].concat();
        // The zero is new, and stays; then it has always been there.
        in_both_forms!(world, |x| Ok(total(world, x, |x| x * x)? + total(world, &x[..1], |x| w.get() * x.sin())?), |gradient| {
            w.set(1.0);
            settle(gradient, |call| [vec![0.5], point(call)].concat())?;
            w.set(7.0);
            (12..16).try_for_each(|call| gradient(&zeroed(call)).map(|found| assert_eq!(found.0[0], 7.0)))
        })?;
        in_both_forms!(world, |x| Ok(total(world, x, |x| x * x)? + total(world, &x[..1], |x| w.get() * x)?), |gradient| {
            w.set(1.0);
            settle(gradient, zeroed)?;
            w.set(7.0);
            gradient(&zeroed(12)).map(|found| assert_eq!(found.0[0], 7.0))
        })?;
        // A zero that hides nothing costs nothing.
        in_both_forms!(world, |x| total(world, x, |x| (0.5 * x - 1.0).powi(2)), |gradient| {
            settle(gradient, zeroed).map(|usage| assert_eq!(usage.audits, 0))
        })
    }

    fn a_weight_does_not_hide_in_rounding(world: 1) {
        let w = Cell::new(1.0);
        in_both_forms!(world, |x| Ok(total(world, x, |x| w.get() * x)? + 1.234e30), |gradient| {
            w.set(1.0);
            settle(gradient, point)?;
            w.set(7.0);
            gradient(&point(12)).map(|found| assert_eq!(found.0, [7.0; LEN]))
        })
    }

    fn a_counter_runs_once_in_each_call(world: 2) {
        let double = Function::new("double", |x| Ok(vec![2.0 * x[0]]), |_, _, seeds| Ok(vec![2.0 * seeds[0]]));
        for (always, has_solver) in [(false, false), (true, false), (false, true), (true, true)] {
            let mut calls = 0.0;
            let compiled = world.compile(|x| {
                calls += 1.0;
                let own = total(world, x, |x| (x - calls).powi(2))?;
                Ok(if has_solver { 0.5 * double.call(&[own])?[0] } else { own })
            });
            let mut compiled = if always { compiled.always() } else { compiled };
            for call in 1..=20 {
                assert_slopes(&compiled.gradient(&point(call))?.1, &point(call), |x| 2.0 * (x - call as f64));
            }
            assert!(compiled.usage().replays == 0 && (always || compiled.usage().compilations == 1));
            assert!(compiled.explain().to_string().contains("what it captures has changed"));
        }
        Ok(())
    }

    fn a_promise_skips_the_run(world: 2) {
        let runs = Cell::new(0);
        let mut compiled = ampi::compile!(world, |x| {
            runs.set(runs.get() + 1);
            total(world, x, |x| x * x)
        })
        .assume_pure();
        for call in 0..5 {
            assert_slopes(&compiled.gradient(&point(call))?.1, &point(call), |x| 2.0 * x);
        }
        assert_eq!((runs.get(), compiled.usage().replays, compiled.usage().audits), (1, 4, 0));
        Ok(())
    }

    fn code_that_rounds_differently_on_f64_is_still_replayed(world: 1) {
        let mut compiled = ampi::compile!(world, |x, data| total(world, x, |x| data[0] * (lopsided(x) - x * x / 3.0) + x));
        for call in 0..12 {
            let gradient = compiled.gradient_with(&point(call), &[1e8])?.1;
            assert!(gradient.iter().all(|slope| (slope - 1.0).abs() < 1e-6));
        }
        assert_eq!((compiled.usage().replays, compiled.usage().audits), (10, 1));
        Ok(())
    }

    fn a_function_that_receives_from_outside_is_recorded_each_time(world: 2) {
        for len in [1, 100_000] {
            let mut compiled = ampi::compile!(world, |x| {
                let mut t = vec![0.0; len];
                if world.rank() == 1 {
                    world.recv(&mut t, 0, 0)?;
                }
                total(world, x, |x| (x - t[0]).powi(2))
            });
            for (call, t) in [1.0, 1.0, 1.0, 1.0, 2.0, 2.0].into_iter().enumerate() {
                if world.rank() == 0 {
                    world.send(vec![t; len], 1, 0)?;
                }
                let t = t * world.rank() as f64;
                assert_slopes(&compiled.gradient(&point(call))?.1, &point(call), |x| 2.0 * (x - t));
            }
            assert!(compiled.explain().to_string().contains("outside itself"));
        }
        Ok(())
    }

    fn a_broadcast_from_outside_the_team_is_not_frozen(world: 3) {
        let team = world.split(usize::from(world.rank() == 0), 0)?;
        let mut compiled = team.compile(|x| {
            let t = world.bcast_one(0.0, 0)?;
            total(&team, x, |x| (x - t).powi(2))
        });
        for (call, t) in [1.0, 1.0, 1.0, 2.0].into_iter().enumerate() {
            match world.rank() {
                0 => _ = world.bcast_one(t, 0)?,
                _ => assert_slopes(&compiled.gradient(&point(call))?.1, &point(call), |x| 2.0 * (x - t)),
            }
        }
        Ok(())
    }

    fn a_function_that_begins_to_receive_is_not_run_twice(world: 2) {
        let receives = Cell::new(false);
        let mut compiled = world.compile(|x| {
            let mut t = [0.0];
            if receives.get() && world.rank() == 1 {
                world.recv(&mut t, 0, 0)?;
            }
            total(world, x, |x| (x - t[0]).powi(2))
        });
        settle(&mut |x| Ok((compiled.gradient(x)?.1, compiled.usage())), point)?;
        receives.set(true);
        let mut call = |number| {
            if world.rank() == 0 {
                world.bsend(&[1.0], 1, 0)?;
            }
            compiled.gradient(&point(number))
        };
        assert_refused(call(12), ErrorKind::Tape, &["outside", "as data"]);
        assert_slopes(&call(13)?.1, &point(13), |x| 2.0 * (x - world.rank() as f64));
        Ok(())
    }

    fn a_solver_runs_once_in_each_call_and_may_be_made_in_it(world: 1) {
        let (solves, factor) = (std::rc::Rc::new(Cell::new(0)), Cell::new(2.0));
        let mut compiled = ampi::compile!(world, |x| {
            let (solves, factor) = (solves.clone(), factor.get());
            let value = move |x: &[f64]| {
                solves.update(|count| count + 1);
                Ok(vec![factor * x[0]])
            };
            let scale = Function::new("scale", value, move |_, _, seeds| Ok(vec![factor * seeds[0]]));
            Ok(scale.call(&[total(world, x, |x| x * x)?])?[0])
        });
        for call in 0..8 {
            factor.set(if call < 4 { 2.0 } else { call as f64 });
            assert_slopes(&compiled.gradient(&point(call))?.1, &point(call), |x| 2.0 * factor.get() * x);
        }
        assert_eq!((solves.get(), compiled.usage().replays), (8, 6));
        Ok(())
    }
}
