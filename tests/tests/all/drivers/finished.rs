//! Values of a finished recording, in a new one.

use std::cell::OnceCell;

use ampi::prelude::*;
use ampi::{Error, ErrorKind, Function, Iteration, Result, Table};

use super::assert_refused;

const CURE: [&str; 2] = ["finished recording", "stop_gradient"];

/// The value 2.
fn left_over() -> Result<Var> {
    let recording = Recording::start();
    let value = recording.input(1.0) * 2.0;
    recording.finish(&[value])?;
    Ok(value)
}

struct Heron;

impl<T: Real> Iteration<T> for Heron {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x[0] = (x[0] + p[0] / x[0]) * 0.5;
        Ok(())
    }
}

#[ampi::branches]
fn overwrite(x: Var, mut kept: Var, unused: Var) -> Var {
    if x > 0.0 {
        kept = x * x;
    }
    if x < -5.0 { unused * x } else { kept }
}

tests::cases! {
    fn a_cached_value_is_refused_on_all_ranks(world: 2) {
        for is_compiled in [false, true] {
            let cache = OnceCell::new();
            let objective = |x: &[Var]| {
                let factor = if world.rank() == 1 { *cache.get_or_init(|| x[0].exp()) } else { x[0].exp() };
                world.allreduce_one(factor * x[1], Sum)
            };
            let mut compiled = world.compile(objective).always();
            let mut gradient = |x| if is_compiled { compiled.gradient(x) } else { world.gradient(x, objective) };
            assert_eq!(gradient(&[0.0, 3.0])?.1, [3.0, 1.0]);
            assert_refused(gradient(&[0.0, 4.0]), ErrorKind::Tape, &CURE);
        }
        Ok(())
    }

    fn every_use_with_a_derivative_is_refused(world: 2) {
        let (old, heron) = (left_over()?, world.fixed_point(Heron));
        let double = Function::new("double", |x| Ok(vec![2.0 * x[0]]), |_, _, seeds| Ok(vec![2.0 * seeds[0]]));
        let uses: [&dyn Fn(Var) -> Result<Var>; 10] = [
            &|x| Ok(old.sin() + x),
            &|x| Ok(2.0 * old * x),
            &|_| Ok(old),
            &|x| Ok(x.select(old, x)),
            &|x| Ok(Table::new(&[old, old]).at(x)),
            &|x| Ok(world.allreduce_one(old, Sum)? + x),
            &|x| Ok(world.allgather_one(if world.rank() == 0 { old } else { x })?[0] * x),
            &|x| {
                let mut copy = [x, if world.rank() == 0 { x } else { old }];
                world.sendrecv_replace(&mut copy, 1 - world.rank(), 0, 1 - world.rank(), 0)?;
                Ok(copy[1] * x)
            },
            &|x| Ok(double.call(&[old])?[0] + x),
            &|x| Ok(heron.solve(&[x], &[old])?[0]),
        ];
        for objective in uses {
            assert_refused(world.driver().summed().gradient(&[1.0], |x| objective(x[0])), ErrorKind::Tape, &CURE);
        }
        let recording = Recording::start();
        let product = recording.input(1.0) * old;
        assert_refused(recording.finish(&[product]).map_err(Error::from), ErrorKind::Tape, &["`mul`", "value is 2"]);
        Ok(())
    }

    fn guesses_copies_and_constants_are_fine(world: 2) {
        let (old, heron, other) = (left_over()?, world.fixed_point(Heron), 1 - world.rank());
        let objective = |x: &[Var]| {
            let mut halo = [old, x[0]];
            world.sendrecv_replace(&mut halo, other, 0, other, 0)?;
            let constants = old.stop_gradient() + Var::constant(old.value()) + ampi::tape::pause(|| old * 0.0);
            let sign = if old > 1.0 && old.is_finite() { 1.0 } else { -1.0 };
            Ok(heron.solve(&[old], x)?[0] + sign * constants * halo[1] + overwrite(x[0], old, old))
        };
        let driver = world.driver().summed();
        let mut compiled = driver.clone().compile(objective).always();
        for (x, slope) in [(4.0, 12.25), (16.0, 36.125)] {
            assert_eq!([driver.gradient(&[x], objective)?.1, compiled.gradient(&[x])?.1], [[slope]; 2]);
        }
        assert_eq!((compiled.usage().replays, (old * 3.0).value()), (1, 6.0));
        Ok(())
    }
}
