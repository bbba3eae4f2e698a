//! The workloads as time loops.

use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Error, Moment, Options, Result, TimeLoop, TimeStep};

use crate::workloads::{Model, Stepper, Workload};

/// Evaluates `$body` with `$model` bound to the workload's [`Stepper`].
macro_rules! with_stepper {
    ($workload:expr, |$model:ident| $body:expr) => {
        match &$workload.model {
            Model::Burgers($model) => $body,
            Model::Euler($model) => $body,
            Model::Nbody($model) => $body,
            Model::Cg(_) => Err(Error::other("cg is not a time loop, so it has no mode steps")),
        }
    };
}

#[derive(Clone)]
struct Simulation {
    world: Comm,
    workload: Rc<Workload>,
}

impl<T: Real> TimeStep<T> for Simulation {
    type Error = Error;

    fn step(&self, state: &mut [T], _: &Moment<T>) -> Result<T> {
        let old = state.to_vec();
        with_stepper!(self.workload, |model| model.step(&self.world, &old, state))?;
        Ok(T::zero())
    }
}

/// A workload whose steps are those of a [`TimeLoop`].
pub struct Marcher {
    simulation: Simulation,
    /// The loop.
    pub time_loop: TimeLoop,
}

impl Marcher {
    /// Allows `checkpoints` bytes of them.
    pub fn new(world: &Comm, workload: &Rc<Workload>, options: &Options, checkpoints: usize) -> Self {
        let simulation = Simulation { world: world.clone(), workload: workload.clone() };
        let time_loop = world.time_loop(simulation.clone(), workload.steps, checkpoints);
        Self { simulation, time_loop: time_loop.options(options.clone()).always() }
    }

    /// The same as [`Workload::objective`].
    ///
    /// # Errors
    /// Those of the time loop, and if the workload is not one.
    pub fn objective<T: Real>(&self, inputs: &[T]) -> Result<T> {
        let Simulation { world, workload } = &self.simulation;
        with_stepper!(workload, |model| {
            model.finish(world, &self.time_loop.run(&model.start(world, inputs)?, &[])?.state)
        })
    }
}
