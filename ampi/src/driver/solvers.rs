//! Time loops and implicit steps that all ranks of a communicator take together.

use tape::Var;
use tape::state::{Of, State};

use crate::{Comm, Error, Iteration, Result, TimeStep};

/// A loop of equal steps, differentiated from checkpoints. `S` and `P` are its state and parameters on `f64`.
pub type TimeLoop<S = [f64], P = [f64]> = tape::driver::TimeLoop<Error, S, P>;
/// A linear solve as one record.
pub type LinearSolve = tape::implicit::LinearSolve<Error>;
/// A fixed point, differentiated through its last iteration alone.
pub type FixedPoint = tape::implicit::FixedPoint<Error>;

impl Comm {
    /// A loop of `steps` steps, whose checkpoints take at most `memory` bytes on this rank. The step may
    /// communicate among these ranks. See [`tape::driver::TimeLoop`].
    pub fn time_loop<F, S, P>(&self, step: F, steps: usize, memory: usize) -> TimeLoop<S, P>
    where
        F: TimeStep<f64, S, P, Error = Error>
            + TimeStep<Var, Of<S, Var>, Of<P, Var>, Error = Error>
            + 'static,
        S: ?Sized + State,
        P: ?Sized + State,
    {
        TimeLoop::new(self.driver(), step, steps, memory)
    }

    /// The system `A(p) x = b`, distributed over these ranks. Each closure takes `p` and this rank's part of
    /// a vector. See [`tape::implicit::LinearSolve`].
    pub fn linear_solve(
        &self,
        multiply: impl Fn(&Comm, &[Var], &[Var]) -> Result<Vec<Var>> + 'static,
        solve: impl Fn(&Comm, &[f64], &[f64]) -> Result<Vec<f64>> + 'static,
        solve_transposed: impl Fn(&Comm, &[f64], &[f64]) -> Result<Vec<f64>> + 'static,
    ) -> LinearSolve {
        let [first, second, third] = std::array::from_fn(|_| self.clone());
        LinearSolve::new(
            self.driver(),
            move |p, x| multiply(&first, p, x),
            move |p, b| solve(&second, p, b),
            move |p, b| solve_transposed(&third, p, b),
        )
    }

    /// The fixed point of an iteration that may communicate among these ranks. See
    /// [`tape::implicit::FixedPoint`].
    pub fn fixed_point<I>(&self, iteration: I) -> FixedPoint
    where
        I: Iteration<f64, Error = Error> + Iteration<Var, Error = Error> + 'static,
    {
        FixedPoint::new(self.driver(), iteration)
    }
}
