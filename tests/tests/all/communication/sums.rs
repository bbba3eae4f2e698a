//! MPI chooses the order of a sum by the call and its size, so a replay must make the very call that was recorded.

use ampi::prelude::*;
use ampi::{Mode, Result};

#[derive(Clone, Copy, Debug)]
enum Summing {
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatterBlock,
    ReduceScatter,
}

impl Summing {
    const ALL: [Self; 6] = [
        Self::Reduce,
        Self::Allreduce,
        Self::Scan,
        Self::Exscan,
        Self::ReduceScatterBlock,
        Self::ReduceScatter,
    ];

    fn issue<'b, T: Real, M: Mode<'b, 'b>>(
        self,
        comm: &Comm<M>,
        own: &'b [T],
        sums: &'b mut [T],
    ) -> Result<M::Output<()>> {
        let block = own.len() / comm.size();
        let counts: Vec<_> = (0..comm.size()).map(|rank| [0, 2 * block, block][rank.min(2)]).collect();
        match self {
            Self::Reduce => comm.reduce(own, sums, Sum, 1),
            Self::Allreduce => comm.allreduce(own, sums, Sum),
            Self::Scan => comm.scan(own, sums, Sum),
            Self::Exscan => comm.exscan(own, sums, Sum),
            Self::ReduceScatterBlock => comm.reduce_scatter_block(own, &mut sums[..block], Sum),
            Self::ReduceScatter => comm.reduce_scatter(own, &mut sums[..counts[comm.rank()]], &counts, Sum),
        }
    }

    /// Messages on both sides of the call make it one that might have been overtaken.
    fn between_messages<T: Real>(self, world: &Comm, x: &[T], blocking: bool) -> Result<Vec<T>> {
        let (to, from) =
            ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
        let (mut own, mut sums) = (x.to_vec(), x.to_vec());
        world.sendrecv_replace(&mut own[..1], to, 0, from, ANY_TAG)?;
        if blocking {
            self.issue(world, &own, &mut sums)?;
        } else {
            self.issue(&world.nonblocking(), &own, &mut sums)?.wait()?;
        }
        world.sendrecv_replace(&mut sums[..1], to, 0, from, 0)?;
        Ok(sums)
    }
}

fn round_alike(world: &Comm, count: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(world.rank() as u64);
    let mut point = || (0..count).map(|_| random.f64() - 0.5).collect::<Vec<_>>();
    // After a wildcard, sweeps allow for collectives that were overtaken.
    world.sendrecv(&[0u8], world.rank(), 7, &mut [0u8], ANY_SOURCE, 7)?;
    for (call, blocking) in Summing::ALL.into_iter().flat_map(|call| [(call, true), (call, false)]) {
        let record = |x: &[f64]| {
            let recording = Recording::start();
            let sums = call.between_messages(world, &recording.inputs(x), blocking)?;
            Result::<_>::Ok(recording.finish(&sums)?)
        };
        let (mut program, x, mut replayed) = (record(&point())?.compile()?, point(), vec![0.0; count]);
        assert!(program.replay(&x, &mut replayed)?);
        let what = format!("{call:?} of {count}, blocking: {blocking}");
        assert!(replayed == record(&x)?.values(), "replay and recording differ in {what}");
        assert!(replayed == call.between_messages(world, &x, blocking)?, "replay and f64 differ in {what}");
    }
    Ok(())
}

tests::cases! {
    fn replay_var_and_f64_round_alike(world: 5) {
        round_alike(world, 1000)
    }
}
