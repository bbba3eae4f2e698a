//! Steps and functions of several shapes, across ranks.

use ampi::prelude::*;
use ampi::{Error, Explanation, Moment, Result, Table, TimeStep};
use tests::gradient::assert_close;

use super::{inputs, with_ghosts};

const STEPS: usize = 20;
const GRADIENTS: usize = 4;

/// What a step does with its index.
#[derive(Clone, Copy)]
enum Use {
    /// Odd and even steps differ, and so does every tenth.
    Phases,
    /// The same by the whole index, and the first step differs too.
    Index,
    /// Constants come from it, also on other ranks. Some are equal at first.
    Constants,
    /// Each step has a parameter of its own.
    Controls,
    /// Odd and even steps look up in different tables of one length.
    Tables,
}

#[derive(Clone)]
struct Model(Comm, Use);

#[ampi::branches]
impl Model {
    fn advance<T: Real>(
        &self,
        state: &mut [T],
        controls: &[T],
        index: impl Fn(Option<usize>) -> usize,
    ) -> Result<T> {
        let (mut is_odd, mut is_tenth, mut is_first, mut gains, mut control) =
            (false, false, false, [0.9; 2], controls[0]);
        match self.1 {
            Use::Phases => (is_odd, is_tenth) = (index(Some(2)) == 1, index(Some(10)) == 0),
            Use::Index => {
                (is_odd, is_tenth, is_first) =
                    (index(None) % 2 == 1, index(None).is_multiple_of(10), index(None) == 0)
            }
            Use::Constants => {
                let own = if self.0.rank() == 0 { index(None) } else { 0 };
                gains = [0.0, 0.1].map(|fall| 0.9 - fall * f64::from(own < 5) - 0.01 * (own % 3) as f64);
                gains[0] = self.0.bcast_one(gains[0], 0)?;
            }
            Use::Tables => {
                let tables = [Table::new(&controls[..4]), Table::new(&controls[4..8])];
                let entries = tables.each_ref().map(|table| table.at(state[2].abs().at_most(1.0) * 3.5));
                control = tables[index(None) % 2].at(state[0].abs().at_most(1.0) * 3.5)
                    + 0.1 * entries[0] * entries[1];
            }
            Use::Controls => control = controls[index(None)],
        }
        let padded = with_ghosts(&self.0, state)?;
        for (x, near) in state.iter_mut().zip(padded.windows(3)) {
            let mut slope = if is_odd { near[2] - near[1] } else { (near[1] - near[0]).sin() };
            if slope < 0.0 {
                slope *= control;
            }
            *x = *x * gains[0] - gains[1] * 0.1 + slope * 0.3 + if is_first { control } else { T::zero() };
        }
        Ok(if is_tenth { self.0.allreduce_one(state[0] * state[1], Sum)? } else { T::constant(gains[1]) })
    }
}

impl<T: Real> TimeStep<T> for Model {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        self.advance(state, moment.parameters, |period| {
            period.map_or_else(|| moment.index(), |period| moment.phase(period))
        })
    }
}

/// Compares gradients at changing inputs with those of the loop on one tape. The controls are all equal, so the
/// state cannot tell which of them a step read.
fn march(world: &Comm, used: Use) -> Result<Explanation> {
    let model = Model(world.clone(), used);
    let (time_loop, driver) = (world.time_loop(model.clone(), STEPS, 1 << 20), world.driver().summed());
    for gradient in 0..GRADIENTS {
        let state = inputs(world, 600).into_iter().map(|x| (x * (gradient + 2) as f64).sin());
        let x: Vec<_> = [0.5; STEPS].into_iter().chain(state).collect();
        let found = driver.gradient(&x, |x| {
            let end = time_loop.run(&x[STEPS..], &x[..STEPS])?;
            Ok(end.sum + end.state.iter().map(|&x| x * x).sum::<Var>())
        })?;
        let expected = driver.gradient(&x, |x| {
            let (mut state, mut sum) = (x[STEPS..].to_vec(), Var::zero());
            for k in 0..STEPS {
                sum += model.advance(&mut state, &x[..STEPS], |period| k % period.unwrap_or(STEPS))?;
            }
            Ok(sum + state.iter().map(|&x| x * x).sum::<Var>())
        })?;
        assert_eq!(found.0, expected.0);
        assert_close("gradient", &found.1, &expected.1);
    }
    world.explain(&time_loop.explain())
}

#[ampi::branches]
fn checked<T: Real>(world: &Comm, x: &[T]) -> Result<Vec<T>> {
    let mut volumes = x.to_vec();
    for volume in &mut volumes {
        if *volume <= 0.0 {
            return Err(Error::other("a volume is not positive"));
        }
        if *volume > 1.0 {
            *volume = volume.sqrt();
        }
    }
    with_ghosts(world, &volumes)
}

tests::cases! {
    fn steps_of_several_phases_each_keep_their_code(world: 3) {
        let explanation = march(world, Use::Phases)?;
        assert!(explanation.usage.compilations == 3 && explanation.usage.recordings <= 16, "{explanation}");
        Ok(())
    }

    fn steps_that_read_their_index_are_recorded_in_one_gradient(world: 2) {
        for (used, shapes) in [(Use::Index, 4), (Use::Constants, 1), (Use::Controls, 1), (Use::Tables, 2)] {
            let explanation = march(world, used)?;
            assert_eq!(explanation.usage.compilations, shapes, "{explanation}");
            assert!(explanation.usage.recordings <= STEPS as u64 + shapes + 1, "{explanation}");
            assert!(explanation.reasons[0].text.contains("index"), "{explanation}");
        }
        Ok(())
    }

    fn a_guard_before_a_time_loop_does_not_stop_compiling(world: 2) {
        let time_loop = world.time_loop(Model(world.clone(), Use::Phases), 3, 1 << 20);
        let objective = |x: &[Var]| {
            let end = time_loop.run(&checked(world, x)?, &x[..1])?;
            Ok(end.state.iter().map(|&x| x * x).sum())
        };
        let (driver, mut x) = (world.driver().summed(), inputs(world, 600));
        let mut compiled = driver.clone().compile(objective);
        for _ in 0..5 {
            x.rotate_left(1);
            assert_close("gradient", &compiled.gradient(&x)?.1, &driver.gradient(&x, objective)?.1);
        }
        assert_eq!((compiled.usage().recordings, compiled.usage().replays), (2, 3));
        x[7] = -1.0;
        assert!(compiled.gradient(&x).unwrap_err().to_string().contains("not positive"));
        Ok(())
    }

    fn a_call_on_an_arm_that_is_not_taken_is_not_made(world: 2) {
        #[ampi::branches]
        fn pooled<T: Real>(world: &Comm, x: T) -> T {
            if x > 0.0 { world.allreduce_one(x, Sum).unwrap() * x } else { x }
        }
        let mut compiled = world.driver().summed().compile(|x| Ok(pooled(world, x[0]))).always();
        // Only rank 1 compares an active value, so only it tries both arms.
        let mut one_sided = world.driver().summed().compile(|x| {
            Ok(x[0] * pooled(world, if world.rank() == 1 { x[0] } else { Var::constant(-1.0) }))
        }).always();
        for (x, slope) in [(-1.0, 1.0), (2.0, 8.0), (-3.0, 1.0), (1.0, 4.0)] {
            assert_eq!(compiled.gradient(&[x])?.1, [slope]);
        }
        assert_eq!(compiled.usage().replays, 2);
        assert_eq!(one_sided.gradient(&[-2.0])?.1, [[-1.0, -4.0][world.rank()]]);
        Ok(())
    }

    fn the_ranks_on_which_a_branch_flips_are_named(world: 3) {
        let ramp = |x: Var| ampi::tape::section("ramp", || if x > 0.0 { x * x } else { x });
        let line = line!() - 1;
        let mut compiled = world.driver().summed().compile(|x| Ok(x.iter().map(|&x| ramp(x)).sum()));
        for call in 0..6 {
            let flipped = if world.rank() == 0 { 0 } else { call };
            compiled.gradient(&std::array::from_fn::<_, 6, _>(|k| if k == flipped { -1.0 } else { 1.0 }))?;
        }
        let (own, all) = (compiled.explain(), world.explain(&compiled.explain())?);
        assert_eq!(own.reasons[0].text.contains("another rank"), world.rank() == 0, "{own}");
        let reason = &all.reasons[0];
        assert!(reason.place.as_ref().unwrap().starts_with(&format!("{}:{line}:", file!())), "{all}");
        assert_eq!((reason.section.as_deref(), &reason.ranks[..], reason.recordings), (Some("ramp"), &[1, 2][..], 5));
        assert_eq!(all.reasons.len(), 2, "{all}");
        Ok(())
    }
}
