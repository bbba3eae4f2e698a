//! Four distributed simulations, written as a user would: plain loops, generic over the scalar.
//!
//! `plain-mpi` and the echidna peer compile these same files against their own stand-ins for `ampi`, so
//! use nothing here that the stand-ins lack. `peers/workloads.hpp` has the same statements in C++.

mod burgers;
mod cg;
mod euler;
mod grid;
mod nbody;

use ampi::Result;
use ampi::prelude::*;
pub use burgers::Burgers;
pub use cg::Cg;
pub use euler::Euler;
pub use nbody::Nbody;

use crate::case::{Case, Name};

/// A simulation that advances a state in equal steps.
pub trait Stepper {
    /// This rank's first state, from its inputs.
    ///
    /// # Errors
    /// Those of the communication, as for the other methods.
    fn start<T: Real>(&self, _world: &Comm, inputs: &[T]) -> Result<Vec<T>> {
        Ok(inputs.to_vec())
    }

    /// Overwrites `new` with the state that follows `old`.
    fn step<T: Real>(&self, world: &Comm, old: &[T], new: &mut [T]) -> Result<()>;

    /// The objective of the last state, the same on every rank.
    fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T>;

    /// The objective after `steps` steps.
    fn march<T: Real>(&self, world: &Comm, inputs: &[T], steps: usize) -> Result<T> {
        let mut old = self.start(world, inputs)?;
        let mut new = vec![T::zero(); old.len()];
        for _ in 0..steps {
            self.step(world, &old, &mut new)?;
            std::mem::swap(&mut old, &mut new);
        }
        self.finish(world, &old)
    }
}

/// One rank's part of a simulation, without the numbers.
#[allow(missing_docs)]
pub enum Model {
    Burgers(Burgers),
    Euler(Euler),
    Nbody(Nbody),
    Cg(Cg),
}

/// One rank's part of a [`Case`].
pub struct Workload {
    /// The simulation.
    pub model: Model,
    /// Its steps or iterations.
    pub steps: usize,
    /// This rank's inputs.
    pub inputs: Vec<f64>,
    /// The place of each among the inputs of all ranks.
    pub places: Vec<usize>,
}

impl Workload {
    /// Sets up this rank's part of a case that passes [`Case::check`].
    pub fn new(world: &Comm, Case { name, n, steps }: Case) -> Self {
        let model = match name {
            Name::Burgers => Model::Burgers(Burgers::new(world, n)),
            Name::Euler => Model::Euler(Euler::new(world, n)),
            Name::Nbody => Model::Nbody(Nbody::new(world, n)),
            Name::Cg => Model::Cg(Cg::new(world, n)),
        };
        let (places, inputs) = match &model {
            Model::Burgers(model) => model.inputs().unzip(),
            Model::Euler(model) => model.inputs().unzip(),
            Model::Nbody(model) => model.inputs().unzip(),
            Model::Cg(model) => model.inputs().unzip(),
        };
        Self { model, steps, inputs, places }
    }

    /// The objective, the same on every rank.
    ///
    /// # Errors
    /// Those of the communication.
    pub fn objective<T: Real>(&self, world: &Comm, inputs: &[T]) -> Result<T> {
        match &self.model {
            Model::Burgers(model) => model.march(world, inputs, self.steps),
            Model::Euler(model) => model.march(world, inputs, self.steps),
            Model::Nbody(model) => model.march(world, inputs, self.steps),
            Model::Cg(model) => model.solve(world, inputs, self.steps),
        }
    }
}
