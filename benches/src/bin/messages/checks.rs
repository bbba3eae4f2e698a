//! What ampi's checks cost: each call on `f64`, over the same call straight to MPI.
//!
//! A sender writes its numbers before each call, as a program would have. Roots stay the same, so they can run ahead.

use ampi::Result;
use ampi::prelude::*;
use benches::markdown::{figure, heading, row};
use benches::timing::timed;

use crate::{Op, plain};

/// Doubles a rank contributes, and calls in a row.
const SIZES: [(usize, usize); 5] = [(1, 500), (64, 200), (1024, 100), (8192, 20), (262_144, 4)];

fn call(world: &Comm, op: Op, send: &mut [f64], receive: &mut [f64]) -> Result<()> {
    let other = 1 - world.rank();
    match op {
        Op::Irecv => world.scope(|scope| {
            let request = scope.recv(receive, other, 0)?;
            world.send(&*send, other, 0).and_then(|()| request.wait()).map(drop)
        }),
        Op::Iallreduce => world.scope(|scope| scope.allreduce(&*send, receive, Sum)?.wait()).map(drop),
        _ => op.call(world, 0, send, receive),
    }
}

/// The least microseconds that a call takes: straight to MPI, and through ampi.
fn best(world: &Comm, op: Op, (n, calls): (usize, usize), rounds: u32) -> Result<[f64; 2]> {
    let (mut send, mut receive, mut best) = (vec![0.0; n], vec![0.0; op.blocks() * n], [f64::INFINITY; 2]);
    for way in (0..rounds).flat_map(|_| [0, 1]) {
        world.barrier()?;
        let ((), ms) = timed(|| {
            (0..calls).try_for_each(|k| {
                send.fill(k as f64);
                if way == 1 {
                    return call(world, op, &mut send, &mut receive);
                }
                plain::call(op, 1 - world.rank(), 0, &mut send, &mut receive);
                Ok(())
            })
        })?;
        best[way] = best[way].min(world.allreduce_one(ms, Max)? * 1e3 / calls as f64);
    }
    Ok(best)
}

pub fn report(world: &Comm, rounds: u32) -> Result<()> {
    use Op::*;
    if world.rank() == 0 {
        heading(["ampi on `f64` / plain call (its µs), by doubles"], SIZES.map(|(n, _)| n));
    }
    for op in [Exchange, Irecv, Bcast, Reduce, Allreduce, Iallreduce, Allgatherv, Scan] {
        let cell = |size| {
            let [plain, ours] = best(world, op, size, rounds)?;
            Ok(format!("{} ({})", figure(ours / plain), figure(plain)))
        };
        let cells = SIZES.into_iter().map(cell).collect::<Result<Vec<_>>>()?;
        if world.rank() == 0 {
            row([op.name()], cells);
        }
    }
    Ok(())
}
