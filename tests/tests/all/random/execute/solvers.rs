//! Hand-written functions, fixed points and linear solves, which may fail.

use std::time::Duration;

use ampi::prelude::*;
use ampi::tape::Error as TapeError;
use ampi::{Error, Function, Iteration, Result};

use super::Rank;
use crate::random::arithmetic::{COUPLING, FRAGILE_ABOVE, RATE, penalty};
use crate::random::program::{Recovery, Solve, Solver};

/// What a program's error says.
pub const REFUSAL: &str = "a solver failed on some rank";
/// No other step has it.
const TAG: i32 = 3;

pub fn nap_if(lags: bool) {
    if lags {
        std::thread::sleep(Duration::from_micros(300));
    }
}

/// One member's part in a solve.
#[derive(Clone)]
struct Member {
    comm: Comm,
    scale: f64,
    is_fragile: bool,
    lags: bool,
}

impl Rank<'_> {
    pub(super) fn solve(&mut self, step: &Solve) -> Result<()> {
        let (world, mut has_failed) = (self.comms[0].clone(), false);
        if let Some(comm) = self.comm(step.group) {
            let is_fragile = step.fragile.is_some_and(|(member, _)| member == comm.rank());
            let lags = self.program.settings.laggard == Some(world.rank());
            let (member, operands) =
                (Member { comm, scale: step.scale, is_fragile, lags }, self.registers.operands(step));
            let outcome = match step.solver {
                Solver::Function => member.product(operands, false),
                Solver::SharedFunction => member.product(operands, true),
                Solver::FixedPoint => member.fixed_point(operands),
                Solver::Linear => member.linear(operands),
            };
            // An error that the program does not provide for ends the job.
            let outcome = if step.fragile.is_some() { outcome } else { Ok(outcome?) };
            has_failed = outcome.is_err();
            self.registers.take_result(step, outcome.unwrap_or_else(|_| penalty(operands)));
        }
        if matches!(step.fragile, Some((_, Recovery::Refusal)))
            && world.allreduce_one(u8::from(has_failed), Max)? > 0
        {
            return Err(Error::other(REFUSAL));
        }
        Ok(())
    }
}

impl Member {
    fn fails_at<T: Real>(&self, p: T) -> bool {
        self.is_fragile && p > FRAGILE_ABOVE
    }

    /// `p q`, or if `shared` the sum of the members'.
    fn product(self, operands: [Var; 2], shared: bool) -> Result<Var> {
        let (comm, lags) = (self.comm.clone(), self.lags);
        let join = move |own: [f64; 2]| {
            nap_if(lags);
            Ok::<_, TapeError>(if shared { comm.allreduce_one(own, Sum)? } else { own })
        };
        let (join_seeds, join_tangents) = (join.clone(), join.clone());
        let value = move |x: &[f64]| match join([x[0] * x[1], self.fails_at(x[0]).into()])? {
            [product, 0.0] => Ok(vec![product]),
            _ => Err(TapeError::external("out of range")),
        };
        let function = Function::new("product", value, move |x, _, seeds| {
            join_seeds([seeds[0], 0.0]).map(|[seed, _]| vec![seed * x[1], seed * x[0]])
        });
        let function = function.tangent(move |x, _, along| {
            join_tangents([along[0] * x[1] + x[0] * along[1], 0.0]).map(|[tangent, _]| vec![tangent])
        });
        Ok(function.call(&operands)?[0])
    }

    fn unscaled(&self, x: &[Var]) -> Var {
        x[0] / self.scale + x[1] * self.scale
    }

    fn fixed_point(self, operands: [Var; 2]) -> Result<Var> {
        let solver = self.comm.fixed_point(self.clone()).max_iterations(20);
        Ok(self.unscaled(&solver.solve(&[Var::zero(); 2], &operands)?))
    }

    /// Each of two unknowns has `(2 + p) x = COUPLING x_below + b`. A solver that fails leaves out the small one.
    fn linear(self, [p, q]: [Var; 2]) -> Result<Var> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let (below, above) = (rank.checked_sub(1), Some(rank + 1).filter(|&above| above < size));
        let substitute = |from: Option<usize>, to: Option<usize>| {
            let member = self.clone();
            move |comm: &Comm, p: &[f64], b: &[f64]| {
                let mut x = [0.0; 2];
                comm.recv(&mut x, from, TAG)?;
                x = [0, 1].map(|k| (b[k] + COUPLING * x[k]) / (2.0 + p[0]));
                x[1] = if member.fails_at(p[0]) { 0.0 } else { x[1] };
                comm.send(&x, to, TAG).map(|()| x.to_vec())
            }
        };
        let multiply = move |comm: &Comm, p: &[Var], x: &[Var]| {
            let mut lower = [Var::zero(); 2];
            comm.sendrecv(x, above, TAG, &mut lower, below, TAG)?;
            Ok([0, 1].map(|k| (2.0 + p[0]) * x[k] - COUPLING * lower[k]).to_vec())
        };
        let system = self.comm.linear_solve(multiply, substitute(below, above), substitute(above, below));
        Ok(self.unscaled(&system.solve(&[p], &[q * self.scale, q / self.scale])?))
    }
}

/// The large unknown is found at once, and the small one by and by, or never.
impl<T: Real> Iteration<T> for Member {
    type Error = Error;

    fn iterate(&self, x: &mut [T], operands: &[T]) -> Result<()> {
        let (p, q) = (operands[0], operands[1]);
        let kept = if self.fails_at(p) { x[1] } else { x[1] * p * RATE };
        x[0] = q * (p + 2.0) * self.scale;
        x[1] = kept + self.comm.allreduce_one(q, Sum)? / self.scale;
        Ok(())
    }
}
