//! Six distributed simulations, written as a user would: plain loops, generic over the scalar.
//!
//! `plain-mpi` and the echidna peer compile these same files against their own stand-ins for `ampi`, so use
//! nothing here that the stand-ins lack. `peers` has the same statements in C++.

mod burgers;
mod cg;
mod euler;
mod grid;
mod nbody;
mod react;
mod shock;
mod stepper;

use ampi::Result;
use ampi::prelude::*;
pub use burgers::Burgers;
pub use cg::Cg;
pub use euler::Euler;
pub use nbody::Nbody;
pub use react::React;
pub use shock::{Gas, Shock};
pub use stepper::Stepper;

use crate::case::{Case, Name};

/// One rank's part of a simulation, without the numbers.
#[allow(missing_docs)]
pub enum Model {
    Burgers(Burgers),
    Euler(Euler),
    Nbody(Nbody),
    Cg(Cg),
    Shock(Shock),
    React(React),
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
            Name::Shock => Model::Shock(Shock::new(world, n, steps)),
            Name::React => Model::React(React::new(world, n)),
        };
        let (places, inputs) = match &model {
            Model::Burgers(model) => model.inputs().unzip(),
            Model::Euler(model) => model.inputs().unzip(),
            Model::Nbody(model) => model.inputs().unzip(),
            Model::Cg(model) => model.inputs().unzip(),
            Model::Shock(model) => model.inputs().unzip(),
            Model::React(model) => model.inputs().unzip(),
        };
        Self { model, steps, inputs, places }
    }

    /// The objective, the same on every rank.
    ///
    /// # Errors
    /// Those of the communication, and if shock meets a density that is not positive.
    pub fn objective<T: Real>(&self, world: &Comm, inputs: &[T]) -> Result<T> {
        match &self.model {
            Model::Burgers(model) => model.march(world, inputs, self.steps),
            Model::Euler(model) => model.march(world, inputs, self.steps),
            Model::Nbody(model) => model.march(world, inputs, self.steps),
            Model::Cg(model) => model.solve(world, inputs, self.steps),
            Model::Shock(model) => model.march(world, inputs),
            Model::React(model) => model.march(world, inputs, self.steps),
        }
    }
}
