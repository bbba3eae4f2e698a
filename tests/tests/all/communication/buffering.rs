//! Programs that need more messages under way than a sweep's window holds. Flow control must give way to them.

use std::path::Path;
use std::time::{Duration, Instant};

use ampi::prelude::*;
use ampi::{Function, Iteration, Result};
use tests::gradient::expect_with;

/// Over two windows.
const COUNT: usize = 600;

fn bsend_all(world: &Comm, x: Var, to: usize) -> Result<()> {
    (0..COUNT).try_for_each(|k| world.bsend(&[x * k as f64], to, k as i32))
}

/// The sum of the messages with these tags.
fn receive_all(world: &Comm, from: usize, tags: impl Iterator<Item = usize>) -> Result<Var> {
    let mut got = [Var::zero()];
    tags.map(|tag| world.recv(&mut got, from, tag as i32).map(|_| got[0])).sum()
}

const SUM: f64 = (COUNT * (COUNT - 1) / 2) as f64;

fn expect(world: &Comm, objective: impl Fn(Var) -> Result<Var>, slope: f64) -> Result<()> {
    expect_with(&world.driver().summed(), &[1.0], |x| objective(x[0]), &[slope])
}

/// Rank 0's messages to rank 1 straddle `between`, which all ranks run and whose slope is `slope`.
fn straddle(world: &Comm, between: impl Fn(Var) -> Result<Var>, slope: f64) -> Result<()> {
    let objective = |x| {
        if world.rank() == 0 {
            bsend_all(world, x, 1)?;
        }
        let y = between(x)?;
        if world.rank() == 1 { Ok(y + receive_all(world, 0, 0..COUNT)?) } else { Ok(y) }
    };
    expect(world, objective, slope + SUM * f64::from(world.rank() == 0))
}

/// Converges to the sum of the ranks' parameters, exchanging with a neighbour on the way.
struct Averaging(Comm);

impl<T: Real> Iteration<T> for Averaging {
    type Error = ampi::Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        let (other, mut theirs) = (1 - self.0.rank(), [p[0]]);
        self.0.sendrecv_replace(&mut theirs, other, 9999, other, 9999)?;
        x[0] = p[0] + theirs[0];
        Ok(())
    }
}

/// A barrier of two ranks, of which `ampi` knows nothing. It works once.
pub fn meet_in_files(folder: &Path, rank: usize) {
    std::fs::write(folder.join(rank.to_string()), "").unwrap();
    let end = Instant::now() + Duration::from_secs(100);
    while !folder.join((1 - rank).to_string()).exists() {
        assert!(Instant::now() < end, "the other rank never came");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// As other MPI code would.
#[cfg(feature = "mpi")]
#[test]
fn they_straddle_a_rule_that_waits_unseen_under_mpirun() {
    tests::launch::passes_under_mpirun(2, |world| {
        let (rank, (_guard, folder)) = (world.rank(), super::saving::shared_folder(world)?);
        let function = Function::new(
            "foreign",
            |x| Ok(x.to_vec()),
            move |_, _, seeds| {
                meet_in_files(&folder, rank);
                Ok(seeds.to_vec())
            },
        );
        let (_, gradient) = world.driver().summed().gradient(&[1.0], |x| {
            (0..300).filter(|_| rank == 0).try_for_each(|tag| world.bsend(x, 1, tag))?;
            let y = function.call(x)?[0];
            Ok(y + receive_all(world, 0, 0..300 * rank)?)
        })?;
        assert_eq!(gradient, [[301.0, 1.0][rank]]);
        world.barrier()
    });
}

tests::cases! {
    fn all_ranks_of_a_ring_send_before_they_receive(world: 3) {
        let (to, from) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        expect(world, |x| bsend_all(world, x, to).and_then(|()| receive_all(world, from, 0..COUNT)), SUM)
    }

    fn the_last_message_is_received_first(world: 2) {
        let objective = |x| match world.rank() {
            0 => bsend_all(world, x, 1).map(|()| Var::zero()),
            _ => receive_all(world, 0, (0..COUNT).rev()),
        };
        expect(world, objective, [SUM, 0.0][world.rank()])
    }

    fn many_requests_are_open(world: 2) {
        let objective = |x: Var| {
            let (other, sent) = (1 - world.rank(), (0..COUNT).map(|k| [x * k as f64]).collect::<Vec<_>>());
            let sends = sent.iter().enumerate().map(|(k, one)| world.isend(one, other, k as i32));
            let (sends, total) = (sends.collect::<Result<Vec<_>>>()?, receive_all(world, other, 0..COUNT)?);
            wait_all(sends).map(|_| total)
        };
        expect(world, objective, SUM)
    }

    fn a_detour_overtakes_them(world: 3) {
        let detour = |x| {
            let ((from, to), mut got) = ([(None, Some(2)), (Some(2), None), (Some(0), Some(1))][world.rank()], [x]);
            world.recv(&mut got, from, 9999)?;
            world.send(&got, to, 9999).map(|()| got[0])
        };
        straddle(world, detour, [3.0, 0.0, 0.0][world.rank()])
    }

    fn they_straddle_collectives(world: 2) {
        straddle(world, |x| world.allreduce_one(x, Sum), 2.0)?;
        straddle(world, |x| world.bcast_one(x, 0), [2.0, 0.0][world.rank()])
    }

    fn they_straddle_collectives_of_other_ranks(world: 3) {
        let [without_1, without_0] = [1, 0].map(|rank| world.split(usize::from(world.rank() == rank), 0));
        let (without_1, without_0) = (without_1?, without_0?);
        straddle(world, |x| without_0.allreduce_one(without_1.allreduce_one(x, Sum)?, Sum), [3.0, 2.0, 3.0][world.rank()])
    }

    fn they_straddle_a_solver(world: 2) {
        let solver = world.fixed_point(Averaging(world.clone()));
        straddle(world, |x| Ok(solver.solve(&[x], &[x])?[0]), 2.0)
    }

    fn they_straddle_a_sweep_that_waits_for_a_rank_outside_it(world: 3) {
        let (rank, without_0) = (world.rank(), world.split(usize::from(world.rank() == 0), 0)?);
        let recording = Recording::start();
        let x = recording.input(1.0);
        let inner = match rank {
            0 => bsend_all(world, x, 1).and_then(|()| world.send(&[x], 2, 0)).map(|()| x),
            _ => receive_all(world, 0, 0..[0, COUNT, 1][rank]),
        };
        let inner = recording.finish(&[inner?])?;
        let function = Function::new("nested", |x| Ok(x.to_vec()), move |_, _, seeds| {
            inner.reverse(&[1.0]).map(|_| seeds.to_vec())
        });
        let (_, gradient) = world.driver().summed().gradient(&[1.0], |x| {
            (rank == 0).then(|| bsend_all(world, x[0], 1)).transpose()?;
            let (y, mut sum) = (function.call(x)?, [x[0]]);
            without_0.nonblocking().allreduce(&y, &mut sum, Sum)?.wait()?;
            Ok(sum[0] + receive_all(world, 0, 0..[0, COUNT, 0][rank])?)
        })?;
        assert_eq!(gradient, [[1.0 + SUM, 2.0, 2.0][rank]]);
        Ok(())
    }

    fn they_straddle_a_function_that_communicates(world: 2) {
        let comm = world.clone();
        let sum = move |x: &[f64]| Ok(vec![comm.allreduce_one(x[0], Sum)?]);
        let (value, adjoint) = (sum.clone(), sum.clone());
        let function = Function::new("sum", value, move |_, _, seeds| adjoint(seeds));
        let function = function.tangent(move |_, _, direction| sum(direction));
        straddle(world, |x| Ok(function.call(&[x])?[0]), 2.0)
    }
}
