//! The workloads as time loops.

use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Error, Explanation, Moment, Result, State, TimeLoop, TimeStep};

use crate::measure::Settings;
use crate::workloads::{Gas, Model, Shock, Stepper, Workload};

/// Evaluates `$body` with `$model` bound to the workload's [`Stepper`].
macro_rules! with_stepper {
    ($workload:expr, |$model:ident| $body:expr) => {
        match &$workload.model {
            Model::Burgers($model) => $body,
            Model::Euler($model) => $body,
            Model::Nbody($model) => $body,
            _ => Err(Error::other("this workload is not a time loop, so it has no mode steps")),
        }
    };
}

/// The step of the workloads whose state is a slice.
struct Simulation {
    world: Comm,
    workload: Rc<Workload>,
}

impl<T: Real> TimeStep<T> for Simulation {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        let old = state.to_vec();
        match &self.workload.model {
            Model::React(react) => react.step(&self.world, moment.parameters, &old, state),
            _ => with_stepper!(self.workload, |model| model.step(&self.world, &old, state)),
        }?;
        Ok(T::zero())
    }
}

struct ShockStep {
    world: Comm,
    shock: Shock,
}

impl<T: Real> TimeStep<T, Gas<T>> for ShockStep {
    type Error = Error;

    fn step(&self, gas: &mut Gas<T>, moment: &Moment<T>) -> Result<T> {
        self.shock.step(&self.world, gas, moment.phase(2) == 0)?;
        Ok(T::zero())
    }
}

enum Loop {
    Counted(TimeLoop),
    Shock(Shock, TimeLoop<Gas<f64>>),
}

/// A workload whose steps are those of a [`TimeLoop`].
pub struct Marcher {
    world: Comm,
    workload: Rc<Workload>,
    time_loop: Loop,
}

fn configured<S: ?Sized + State>(time_loop: TimeLoop<S>, settings: &Settings) -> TimeLoop<S> {
    let time_loop = time_loop.options(settings.options.clone());
    if settings.always { time_loop.always() } else { time_loop }
}

impl Marcher {
    /// Makes the loop, which then serves every gradient.
    pub fn new(world: &Comm, workload: &Rc<Workload>, settings: &Settings) -> Self {
        let time_loop = if let Model::Shock(shock) = &workload.model {
            let (step, rule) = (ShockStep { world: world.clone(), shock: shock.clone() }, shock.clone());
            let time_loop = world.time_loop(step, usize::MAX, settings.checkpoints);
            Loop::Shock(
                shock.clone(),
                configured(time_loop.until(move |gas, _| rule.has_ended(gas)), settings),
            )
        } else {
            let step = Simulation { world: world.clone(), workload: workload.clone() };
            Loop::Counted(configured(world.time_loop(step, workload.steps, settings.checkpoints), settings))
        };
        Self { world: world.clone(), workload: workload.clone(), time_loop }
    }

    /// How the steps were served.
    pub fn explain(&self) -> Explanation {
        match &self.time_loop {
            Loop::Counted(time_loop) => time_loop.explain(),
            Loop::Shock(_, time_loop) => time_loop.explain(),
        }
    }

    /// The same as [`Workload::objective`].
    ///
    /// # Errors
    /// Those of the time loop, and if the workload is not one.
    pub fn objective<T: Real>(&self, inputs: &[T]) -> Result<T> {
        let world = &self.world;
        match (&self.time_loop, &self.workload.model) {
            (Loop::Shock(shock, time_loop), _) => {
                shock.finish(world, &time_loop.run(&shock.start(inputs), &[])?.state)
            }
            (Loop::Counted(time_loop), Model::React(react)) => {
                let (first, table) = react.start(world, inputs)?;
                react.finish(world, &time_loop.run(&first, &table)?.state)
            }
            (Loop::Counted(time_loop), _) => with_stepper!(self.workload, |model| {
                model.finish(world, &time_loop.run(&model.start(world, inputs)?, &[])?.state)
            }),
        }
    }
}
