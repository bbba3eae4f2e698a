//! Under `mpirun -n 2`: what recording and reversing a call costs, next to one call straight to MPI.
//!
//! Each call passes on what the one before received, so calls cannot overlap and every adjoint is needed.

mod checks;
mod plain;

use ampi::prelude::*;
use ampi::{Error, Result, Threads};
use benches::report::MessageReport;
use benches::timing::timed;
use clap::Parser;

/// Doubles a rank contributes, and calls in a chain. An odd chain ends on the other rank.
const SIZES: [(usize, usize); 3] = [(1, 501), (1024, 201), (262_144, 41)];

/// Under `mpirun -n 2`, times calls when plain, recorded and reversed, and prints JSON.
#[derive(Parser)]
struct Options {
    /// Times to run each chain of calls; the fastest counts
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Instead, print a table of calls on `f64` through ampi, over the same calls straight to MPI
    #[arg(long)]
    checks: bool,
}

#[derive(Clone, Copy, Debug)]
enum Op {
    Exchange,
    Allreduce,
    Allgatherv,
    Bcast,
    Reduce,
    Scan,
    Irecv,
    Iallreduce,
}

impl Op {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// How many blocks a rank receives.
    fn blocks(self) -> usize {
        if matches!(self, Self::Allgatherv) { 2 } else { 1 }
    }

    /// Makes a blocking call through ampi.
    #[inline]
    fn call<T: Real>(self, world: &Comm, root: usize, send: &mut [T], receive: &mut [T]) -> Result<()> {
        let other = 1 - world.rank();
        match self {
            Self::Exchange => world.sendrecv(&*send, other, 0, receive, other, 0).map(drop),
            Self::Allreduce => world.allreduce(&*send, receive, Sum),
            Self::Allgatherv => world.allgatherv(&*send, receive, &[send.len(); 2]),
            Self::Bcast => world.bcast(send, root),
            Self::Reduce => world.reduce(&*send, receive, Sum, root),
            Self::Scan => world.scan(&*send, receive, Sum),
            Self::Irecv | Self::Iallreduce => unreachable!("{self:?} does not block"),
        }
    }

    /// The gradient on `rank` when rank r seeds the end of the chain with r + 1.
    fn gradient(self, rank: usize, calls: usize) -> f64 {
        match self {
            Self::Exchange | Self::Allgatherv => [2.0, 1.0][rank],
            Self::Allreduce => 3.0 * 2f64.powi(calls as i32 - 1),
            Self::Bcast => [3.0, 0.0][rank],
            _ => unreachable!("{self:?} is not recorded"),
        }
    }
}

/// Two buffers of two blocks each. What is passed on is the other rank's block of `current`.
struct Chain<T> {
    current: Vec<T>,
    spare: Vec<T>,
    block: std::ops::Range<usize>,
}

impl<T: Copy> Chain<T> {
    fn new(start: &[T], other: usize) -> Self {
        let n = start.len();
        Self { current: start.repeat(2), spare: start.repeat(2), block: other * n..(other + 1) * n }
    }

    /// Makes the calls, and gives the microseconds that one takes. `call` gets the number of the call, the
    /// block to send, and the buffer to receive into.
    fn time(
        &mut self,
        op: Op,
        calls: usize,
        mut call: impl FnMut(usize, &mut [T], &mut [T]) -> Result<()>,
    ) -> Result<f64> {
        let ((), ms) = timed(|| {
            (0..calls).try_for_each(|k| {
                let into =
                    if matches!(op, Op::Allgatherv) { 0..self.spare.len() } else { self.block.clone() };
                call(k, &mut self.current[self.block.clone()], &mut self.spare[into])?;
                if !matches!(op, Op::Bcast) {
                    std::mem::swap(&mut self.current, &mut self.spare);
                }
                Ok::<_, Error>(())
            })
        })?;
        Ok(ms * 1e3 / calls as f64)
    }
}

/// Microseconds a call: plain, recording and reversing.
fn round(world: &Comm, op: Op, n: usize, calls: usize) -> Result<[f64; 3]> {
    let (rank, other, ones) = (world.rank(), 1 - world.rank(), vec![1.0; n]);
    let mut chain = Chain::new(&ones, other);
    world.barrier()?;
    let plain_us = chain.time(op, calls, |k, send, receive| {
        plain::call(op, other, k % 2, send, receive);
        Ok(())
    })?;

    let recording = Recording::start();
    let mut chain = Chain::new(&recording.inputs(&ones), other);
    world.barrier()?;
    let record_us = chain.time(op, calls, |k, send, receive| op.call(world, k % 2, send, receive))?;
    let tape = recording.finish(&chain.current[chain.block])?;

    let seeds = vec![rank as f64 + 1.0; n];
    world.barrier()?;
    let (gradient, reverse_ms) = timed(|| tape.reverse(&seeds))?;
    if gradient != vec![op.gradient(rank, calls); n] {
        return Err(Error::other(format!("{op:?} of {n} doubles gave a wrong gradient")));
    }
    world.allreduce_one([plain_us, record_us, reverse_ms * 1e3 / calls as f64], Max)
}

fn main() -> Result<()> {
    let Options { rounds, checks } = Options::parse();
    ampi::run_with(Threads::new(1), |world| {
        if world.size() != 2 {
            return Err(Error::other("run this under `mpirun -n 2`"));
        }
        if checks {
            return checks::report(world, rounds);
        }
        for (n, calls) in SIZES {
            for op in [Op::Exchange, Op::Allreduce, Op::Allgatherv, Op::Bcast] {
                let mut best = [f64::INFINITY; 3];
                for _ in 0..rounds {
                    let times = round(world, op, n, calls)?;
                    best = std::array::from_fn(|k| best[k].min(times[k]));
                }
                let [plain_us, record_us, reverse_us] = best;
                let report = MessageReport { op: op.name(), n, plain_us, record_us, reverse_us };
                if world.rank() == 0 {
                    println!("{}", serde_json::to_string(&report).map_err(Error::other)?);
                }
            }
        }
        Ok(())
    })
}
