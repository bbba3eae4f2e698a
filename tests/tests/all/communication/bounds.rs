//! Ranks that disagree about a count get an error, and no memory outside a buffer changes.

use ampi::prelude::*;
use ampi::{ErrorKind, Result};
use tests::launch::is_launched;

const DISAGREE: &str = "the ranks disagree about this collective or an earlier one: this rank is in (";
const MINE: f64 = -1.0;
const THEIRS: f64 = 7.0;
/// Pairs of a room and a longer message: just too long, and past each library's eager limit.
const TOO_LONG: [(usize, usize); 8] = [
    (0, 1),
    (2, 3),
    (2, 4),
    (2, 5),
    (0, 1 << 14),
    (3, 1 << 14),
    (1 << 14, (1 << 14) + 1),
    (1 << 17, 1 << 18),
];

fn assert_refused<V>(outcome: Result<V>, words: &str, what: impl std::fmt::Debug) {
    let Err(error) = outcome else { panic!("{what:?} succeeded") };
    assert!(error.kind() == ErrorKind::Mismatch && error.to_string().contains(words), "{what:?}: {error}");
}

/// Each way to receive from `peer`. It calls `ready` once the sender may go on.
type Receive = fn(&Comm, &mut [f64], usize, &dyn Fn() -> Result<()>) -> Result<()>;
const RECEIVES: [(&str, Receive); 7] = [
    ("recv", |world, room, peer, ready| ready().and_then(|()| world.recv(room, peer, 0)).map(drop)),
    ("sendrecv", |world, room, peer, ready| {
        let echo = world.irecv_owned([0.0], world.rank(), 1)?;
        let outcome = ready().and_then(|()| world.sendrecv(&[0.0], world.rank(), 1, room, peer, 0));
        echo.wait().and(outcome).map(drop)
    }),
    ("irecv", |world, room, peer, ready| {
        let request = world.irecv(room, peer, 0)?;
        ready().and_then(|()| request.wait()).map(drop)
    }),
    ("a scope", |world, room, peer, ready| {
        world.scope(|scope| {
            let request = scope.recv(room, peer, 0)?;
            ready().and_then(|()| request.wait()).map(drop)
        })
    }),
    ("irecv_owned", |world, room, peer, ready| {
        let request = world.irecv_owned(room, peer, 0)?;
        ready().and_then(|()| request.wait()).map(drop)
    }),
    ("recv_init", |world, room, peer, ready| {
        let mut request = world.recv_init(room.to_vec(), peer, 0)?;
        request.start()?;
        ready().and_then(|()| request.wait()).map(drop)
    }),
    ("a view", |world, room, peer, ready| {
        let places: Vec<_> = (0..room.len()).rev().collect();
        ready().and_then(|()| world.recv(ViewMut::indexed(room, &places), peer, 0)).map(drop)
    }),
];

/// Each collective, with blocks of `n` from `send` and into the front of `receive`.
macro_rules! collective {
    ($comm:expr, $which:expr, $n:expr, $send:expr, $receive:expr) => {{
        let (comm, n, send, receive): (_, usize, &[f64], &mut [f64]) = ($comm, $n, $send, $receive);
        let (all, counts) = (n * comm.size(), vec![n; comm.size()]);
        match $which {
            "bcast" => comm.bcast(&mut receive[..n], 0),
            "reduce" => comm.reduce(&send[..n], &mut receive[..n], Sum, 0),
            "allreduce" => comm.allreduce(&send[..n], &mut receive[..n], Sum),
            "scan" => comm.scan(&send[..n], &mut receive[..n], Sum),
            "gather" => comm.gather(&send[..n], &mut receive[..all], 0),
            "gatherv" => comm.gatherv(&send[..n], &mut receive[..all], &counts, 0),
            "scatter" => comm.scatter(&send[..all], &mut receive[..n], 0),
            "scatterv" => comm.scatterv(&send[..all], &counts, &mut receive[..n], 0),
            "allgather" => comm.allgather(&send[..n], &mut receive[..all]),
            "allgatherv" => comm.allgatherv(&send[..n], &mut receive[..all], &counts),
            "alltoall" => comm.alltoall(&send[..all], &mut receive[..all]),
            "alltoallv" => comm.alltoallv(&send[..all], &counts, &mut receive[..all], &counts),
            "reduce_scatter" => comm.reduce_scatter(&send[..all], &mut receive[..n], &counts, Sum),
            other => panic!("no collective is called {other}"),
        }
    }};
}

const COLLECTIVES: &str = "bcast reduce allreduce scan gather gatherv scatter scatterv allgather allgatherv \
    alltoall alltoallv reduce_scatter";

/// A rank that only sends need not hear of it.
fn assert_noticed(world: &Comm, outcome: Result<()>, what: impl std::fmt::Debug) -> Result<()> {
    let noticed = world.allreduce_one(u32::from(outcome.is_err()), Sum)?;
    assert!(noticed > 0, "{what:?} succeeded");
    if outcome.is_err() && is_launched() {
        assert_refused(outcome, DISAGREE, what);
    }
    Ok(())
}

/// Whether blocks ride or go to the library, and whichever rank is the odd one, all ranks get through.
fn refuse_counts(world: &Comm, pairs: &[[usize; 2]]) -> Result<()> {
    let most = pairs.as_flattened().iter().max().unwrap() * world.size();
    let send = vec![THEIRS; most];
    for (which, odd) in COLLECTIVES.split(' ').flat_map(|it| (0..world.size()).map(move |odd| (it, odd))) {
        for counts in pairs {
            let (n, mut memory) = (counts[usize::from(world.rank() == odd)], vec![MINE; most]);
            assert_noticed(world, collective!(world, which, n, &send, &mut memory), (which, odd, counts))?;
            let started = world.scope(|scope| collective!(scope, which, n, &send, &mut memory)?.wait());
            assert_noticed(world, started.map(drop), (which, odd, counts, "nonblocking"))?;
            let room =
                if which.contains("gather") || which.contains("alltoall") { n * world.size() } else { n };
            assert!(memory[room..].iter().all(|&it| it == MINE), "{which} of {counts:?} overran");
        }
    }
    Ok(())
}

/// Each collective gives the same, blocking or not, as is worked out here.
pub fn move_the_right_numbers(world: &Comm, lengths: &[usize]) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for (which, &n) in COLLECTIVES.split(' ').flat_map(|it| lengths.iter().map(move |n| (it, n))) {
        let number = |rank: usize, at: usize| (1 + rank + size * at) as f64;
        let send: Vec<_> = (0..n * size).map(|at| number(rank, at)).collect();
        let sum = |ranks, at| (0..ranks).map(|from| number(from, at)).sum();
        let expected = |at: usize| match which.trim_end_matches('v') {
            "gather" | "reduce" if rank > 0 => send[at],
            "gather" | "allgather" => number(at / n, at % n),
            "alltoall" => number(at / n, rank * n + at % n),
            _ if at >= n => send[at],
            "bcast" => number(0, at),
            "scatter" => number(0, rank * n + at),
            "scan" => sum(rank + 1, at),
            "reduce_scatter" => sum(size, rank * n + at),
            _ => sum(size, at),
        };
        let (mut blocking, mut scoped) = (send.clone(), send.clone());
        collective!(world, which, n, &send, &mut blocking)?;
        world.scope(|scope| collective!(scope, which, n, &send, &mut scoped)?.wait())?;
        assert!((0..n * size).map(expected).eq(blocking.iter().copied()), "{which} of {n}");
        assert!(scoped == blocking, "nonblocking {which} of {n}");
    }
    Ok(())
}

tests::cases! {
    fn a_long_message_leaves_the_memory_after_its_buffer_alone(world: 2) {
        for (peer, (room, length)) in [1 - world.rank(), world.rank()].into_iter().flat_map(|it| TOO_LONG.map(|pair| (it, pair))) {
            let message = vec![THEIRS; length];
            for ((name, receive), sent_first) in RECEIVES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
                let mut memory = vec![MINE; length];
                let send = || world.bsend(&message, peer, 0);
                let ready = || if sent_first { Ok(()) } else { world.barrier().and_then(|()| send()) };
                if sent_first {
                    send()?;
                    world.probe::<f64>(peer, 0)?;
                }
                let what = (name, room, length, peer, sent_first);
                assert_refused(receive(world, &mut memory[..room], peer, &ready), "longer than the", what);
                assert!(memory[room..].iter().all(|&it| it == MINE), "{what:?} overran");
            }
        }
        Ok(())
    }

    fn collectives_whose_counts_disagree_are_refused(world: 2) {
        refuse_counts(world, &[[3, 4], [0, 1], [1, 1 << 14], [1024, 1025], [1 << 17, 1 << 16]])
    }

    fn collectives_are_right_on_both_sides_of_each_size_limit(world: 2) {
        move_the_right_numbers(world, &[0, 1, 12, 13, 24, 25, 512, 513, 1024, 1025])
    }

    fn collectives_that_disagree_otherwise_are_refused(world: 3) {
        let (rank, odd) = (world.rank(), world.rank() == 1);
        let types = if odd { world.allreduce_one(1u64, Sum).map(drop) } else { world.allreduce_one(1.0, Sum).map(drop) };
        assert_noticed(world, types, "types")?;
        let calls = if odd { world.barrier() } else { world.allreduce_one(1.0, Sum).map(drop) };
        assert_noticed(world, calls, "calls")?;
        let reductions = if odd { world.reduce(&[1], &mut [0], Max, 2) } else { world.reduce(&[1], &mut [0], Sum, 2) };
        assert_noticed(world, reductions, "reductions")?;
        // One count is as much too high as another is too low.
        let n = [1000, 1001, 999][rank];
        assert_noticed(world, world.allreduce(vec![0.0; n], &mut vec![0.0; n], Sum), "counts that cancel")?;
        let n = [2, 3, 1][rank];
        assert_noticed(world, world.gatherv(vec![0.0; n], &mut [0.0; 6], &[2, 1, 3], 0), "swapped counts")
    }

    // Rank 0 blocks in each kind of call, which rank 1 answers only once the collectives are complete.
    fn large_nonblocking_collectives_move_on_during_any_call(world: 2) {
        let (other, large) = (world.dup()?, vec![1.0; 1 << 14]);
        let calls: [&dyn Fn(bool) -> Result<()>; 7] = [
            &|first| if first { world.recv(&mut [0.0], 1, 0).map(drop) } else { world.send(&[0.0], 0, 0) },
            &|first| if first { world.recv(&mut large.clone(), 1, 0).map(drop) } else { world.send(&large, 0, 0) },
            &|first| if first { world.ssend(&[0.0], 1, 0) } else { world.irecv(&mut [0.0], 0, 0)?.wait().map(drop) },
            &|first| world.sendrecv(&[0.0], usize::from(first), 0, &mut [0.0], usize::from(first), 0).map(drop),
            &|first| if first { world.mrecv(&mut [0.0], world.mprobe(1, 0)?).map(drop) } else { world.send(&[0.0], 0, 0) },
            &|_| world.allreduce(&large, &mut large.clone(), Sum),
            &|_| world.dup().map(drop),
        ];
        for call in calls {
            let (mut sums, mut sum, mut all) = (large.clone(), [0.0], large.repeat(2));
            let mut requests = vec![
                other.nonblocking().allreduce(&large, &mut sums, Sum)?,
                other.nonblocking().allreduce(&[3.0], &mut sum, Sum)?,
                other.nonblocking().allgather(vec![5.0; large.len()], &mut all)?,
            ];
            if world.rank() == 1 {
                wait_all(requests.iter_mut().rev())?;
            }
            call(world.rank() == 0)?;
            assert_eq!(other.allreduce_one([1.0; 300], Sum)?, [2.0; 300]);
            wait_all(requests)?;
            assert!(sums.iter().all(|&it| it == 2.0) && sum == [6.0] && all.iter().all(|&it| it == 5.0));
        }
        Ok(())
    }
}

/// Trees with inner ranks, and ranks beyond a power of two.
#[cfg(feature = "mpi")]
#[test]
fn collectives_of_six_processes_are_checked_and_right() {
    tests::launch::passes_under_mpirun(6, |world| {
        refuse_counts(world, &[[3, 4], [3, 2000], [2000, 3], [2000, 2001]])?;
        move_the_right_numbers(world, &[1, 50, 2000])
    });
}

/// The root's message is received before the other rank enters the broadcast.
#[cfg(feature = "mpi")]
#[test]
fn a_rank_that_only_sends_a_few_numbers_does_not_wait_under_mpirun() {
    tests::launch::passes_under_mpirun(2, |world| {
        let mut sum = [0];
        if world.rank() == 1 {
            world.recv(&mut [0], 0, 0)?;
        }
        assert_eq!(world.bcast_one(world.rank() + 5, 0)?, 5);
        world.reduce(&[2], &mut sum, Sum, 1)?;
        assert_eq!(sum, [4 * world.rank()]);
        if world.rank() == 0 { world.send(&[0], 1, 0) } else { Ok(()) }
    });
}

tests::failures! {
    fn two_roots(world: 2) -> ["roots and reductions must agree"] {
        world.bcast(&mut [0.0], world.rank())?;
        world.barrier()
    }

    fn two_roots_in_the_last_call(world: 2) -> ["bcast", "root"] {
        world.bcast(&mut [0.0], world.rank())
    }

    fn a_long_broadcast_that_meets_a_barrier(world: 2) -> ["roots and reductions must agree"] {
        if world.rank() == 0 { world.bcast(&mut vec![0.0; 1 << 14], 0) } else { world.barrier() }
    }
}
