//! What a rank's tape holds as ranks are added and each keeps the same work.

use ampi::prelude::*;
use ampi::record::{Action, Record};
use ampi::{Error, Result, Tape, Threads};
use benches::markdown::{heading, row};
use tape::record::{self, FrameKind};

const CELLS: usize = 100;
const STEPS: usize = 10;

/// Shifts cells round a ring and averages. Each step is one send and two collectives on every rank.
/// The objective is linear, and as the total is conserved its gradient is all ones.
fn ring<T: Real>(world: &Comm, x: &[T]) -> Result<T> {
    let (rank, size) = (world.rank(), world.size());
    let (mut cells, mut total) = (x.to_vec(), T::zero());
    for _ in 0..STEPS {
        world.sendrecv_replace(&mut cells, (rank + 1) % size, 0, (rank + size - 1) % size, 0)?;
        total = world.bcast_one(world.allreduce_one(cells.iter().sum::<T>(), Sum)?, 0)?;
        let mean = total / (size * CELLS) as f64;
        cells.iter_mut().for_each(|cell| *cell = (*cell + mean) * 0.5);
    }
    Ok(total)
}

/// Bytes, then the point-to-point messages and the collectives that the reverse sweep mirrors.
fn contents(tape: &Tape) -> Result<[u64; 3]> {
    let (mut messages, mut collectives) = (0, 0);
    tape.for_each_chunk(|chunk| {
        for item in chunk.records() {
            if let record::Record::Frame(frame) = item
                && frame.kind == FrameKind::External
            {
                match Record::decode(frame.payload)?.action {
                    Action::Receive(_) => messages += 1,
                    Action::Collective { .. } => collectives += 1,
                    _ => {}
                }
            }
        }
        Ok(())
    })?;
    Ok([tape.bytes(), messages, collectives])
}

pub fn table() -> Result<()> {
    heading(["most on any rank"], ["tape bytes", "messages to reverse", "collectives to reverse"]);
    row(["the forward program"], [String::new(), STEPS.to_string(), (2 * STEPS).to_string()]);
    for ranks in [2, 4, 8, 16, 32, 64] {
        let most = Threads::new(ranks).run(|world| {
            let tape = world.driver().record(&[world.rank() as f64; CELLS], |x| ring(world, x))?;
            if !world.driver().sweep(&tape)?.1.iter().all(|g| (g - 1.0).abs() < 1e-12) {
                return Err(Error::other("the ring's gradient is wrong"));
            }
            world.allreduce_one(contents(&tape)?, Max)
        })?;
        row([format!("{ranks} ranks")], most[0]);
    }
    Ok(())
}
