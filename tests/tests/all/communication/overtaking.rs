//! Correct programs in which MPI would let a message overtake a collective. A sweep of that order of calls hangs if it
//! waits in the collective for all members.

use std::array::from_fn;
use std::time::{Duration, Instant};

use ampi::prelude::*;
use ampi::tape::file::{self, DEFAULT_LOAD_LIMIT};
use ampi::{Result, Tape, record};
use tests::gradient::assert_close;
use tests::launch::{Case, is_launched};

/// Few enough for MPI to send at once, but not in eight directions.
const LENGTH: usize = 300;
const RACING: i32 = 1;
const HINT: i32 = 2;

/// Sends a racing message once the other has won, or has had its chance.
fn send_second(world: &Comm, x: Var, to: usize) -> Result<()> {
    let end = Instant::now() + Duration::from_millis(if is_launched() { 100 } else { 5 });
    while world.iprobe::<u8>(to, HINT)?.is_none() && Instant::now() < end {
        std::thread::yield_now();
    }
    world.send(&[x], to, RACING)?;
    world.recv(&mut [0u8], to, HINT).map(drop)
}

/// Receives both racing messages, and runs `between` on the first. Gives the sum of all three.
fn receive_both(world: &Comm, second: usize, between: impl FnOnce(Var) -> Result<Var>) -> Result<Var> {
    let mut got = [Var::zero(); 2];
    world.recv(&mut got[..1], ANY_SOURCE, RACING)?;
    world.bsend(&[0u8], second, HINT)?;
    let result = between(got[0])?;
    world.recv(&mut got[1..], ANY_SOURCE, RACING)?;
    Ok(got[0] + got[1] + result)
}

/// Checks wide sweeps and a replay of `objective`, which is linear with these `slopes` by each rank's input.
fn sweeps_finish(world: &Comm, objective: impl FnOnce(Var) -> Result<Var>, slopes: &[f64]) -> Result<()> {
    let recording = Recording::start();
    let output = objective(recording.input(1.0))?;
    let tape: Tape = recording.finish(&[output])?;
    let (total, directions) = (slopes.iter().sum::<f64>(), from_fn::<_, 8, _>(|k| k as f64));
    assert_close(
        "gradients",
        &tape.reverse_many(&[directions])?[0],
        &directions.map(|it| it * slopes[world.rank()]),
    );
    let tangents = world.allreduce_one(tape.tangent_many(&[directions])?[0], Sum)?;
    assert_close("tangents", &tangents, &directions.map(|it| it * total));
    let (mut program, mut value, mut gradient) = (tape.compile()?, [0.0], [0.0]);
    assert!(program.replay(&[2.0], &mut value)?);
    program.reverse(&[1.0], &mut gradient)?;
    assert_close(
        "replay",
        &[world.allreduce_one(value[0], Sum)?, gradient[0]],
        &[2.0 * total, slopes[world.rank()]],
    );
    Ok(())
}

/// Rank 0 leaves `collective`, which it shares with rank 1, and a message that follows from that lets rank 1 in.
/// Only rank 2, outside their communicator, has a wildcard.
fn through_an_outsider(
    world: &Comm,
    collective: impl Fn(&Comm, Var) -> Result<Var>,
    slopes: [f64; 2],
) -> Result<()> {
    let pair = world.split(world.rank() / 2, 0)?;
    let objective = |x| match world.rank() {
        0 => collective(&pair, x).and_then(|y| world.send(&[x], 2, RACING).map(|()| y)),
        1 => world.recv(&mut [x], 2, 0).and_then(|_| collective(&pair, x)),
        2 => receive_both(world, 3, |first| world.send(&[first], 1, 0).map(|()| Var::zero())),
        _ => send_second(world, x, 2).map(|()| Var::zero()),
    };
    sweeps_finish(world, objective, &[slopes[0] + 1.0, slopes[1], 0.0, 1.0])
}

fn mean(values: &[Var]) -> Var {
    values.iter().copied().sum::<Var>() / values.len() as f64
}

fn scan(comm: &Comm, x: Var) -> Result<Var> {
    let mut values = [x; LENGTH];
    comm.scan(InPlace, &mut values, Sum).map(|()| mean(&values))
}

/// The file was saved under Open MPI before collectives synchronised, and each of its four was overtaken. They are the
/// broadcasts, the reduction and the scan below, with an output for each, and a fourth rank in the scan.
#[test]
fn a_saved_tape_with_overtaken_collectives() {
    const SLOPES: [[f64; 4]; 4] =
        [[3.0, 0.0, 0.0, 1.0], [2.0, 1.0, 0.0, 1.0], [3.0, 0.0, 0.0, 1.0], [5.0, 3.0, 3.0, 1.0]];
    let sweeps = |world: &Comm| {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tapes/overtaken.bin");
        let part = file::open(path)?.whole()?.swap_remove(world.rank());
        let tape = part.load(DEFAULT_LOAD_LIMIT, |saved| Ok(Some(record::attach(world, &saved.table)?)))?;
        let seeds: [[f64; 4]; 4] = from_fn(|output| from_fn(|lane| f64::from(lane == output)));
        assert_close("gradients", &tape.reverse_many(&seeds)?[0], &SLOPES.map(|all| all[world.rank()]));
        let mut tangents = tape.tangent(&[1.0])?;
        world.allreduce(InPlace, &mut tangents, Sum)?;
        assert_close("tangents", &tangents, &SLOPES.map(|all| all.iter().sum()));
        Ok(())
    };
    Case { name: "saved", ranks: 4, body: sweeps }.passes_on_threads();
}

tests::cases! {
    fn a_broadcast(world: 4) {
        let bcast = |pair: &Comm, x| {
            let mut values = [x; LENGTH];
            pair.bcast(&mut values, 0).map(|()| mean(&values))
        };
        through_an_outsider(world, bcast, [2.0, 0.0])
    }

    fn a_reduction(world: 4) {
        let reduce = |pair: &Comm, x| {
            let mut sums = [Var::zero(); LENGTH];
            pair.reduce(&[x; LENGTH], &mut sums, Sum, 1).map(|()| mean(&sums))
        };
        through_an_outsider(world, reduce, [1.0, 1.0])
    }

    fn an_exchange_with_empty_blocks(world: 4) {
        let one_way = |pair: &Comm, x| {
            let (sent, received) = [([0, LENGTH], [0, 0]), ([0, 0], [LENGTH, 0])][pair.rank()];
            let mut got = [Var::zero(); LENGTH];
            pair.alltoallv(&[x; LENGTH][..sent[1]], &sent, &mut got[..received[0]], &received).map(|()| mean(&got))
        };
        through_an_outsider(world, one_way, [1.0, 0.0])
    }

    fn a_nonblocking_broadcast(world: 4) {
        let ibcast = |pair: &Comm, x| {
            let mut values = [x; LENGTH];
            pair.nonblocking().bcast(&mut values, 0)?.wait()?;
            Ok(mean(&values))
        };
        through_an_outsider(world, ibcast, [2.0, 0.0])
    }

    fn a_broadcast_while_an_allreduce_is_open(world: 4) {
        let pair = world.split(world.rank() / 2, 0)?;
        let both = |x, between: &dyn Fn() -> Result<()>| {
            let (own, mut sum) = ([x], [x]);
            let request = pair.nonblocking().allreduce(&own, &mut sum, Sum)?;
            let shared = pair.bcast_one(x, 0)?;
            between()?;
            request.wait().map(|_| shared + sum[0])
        };
        let objective = |x| match world.rank() {
            0 => both(x, &|| world.send(&[x], 2, RACING)),
            1 => world.recv(&mut [x], 2, 0).and_then(|_| both(x, &|| Ok(()))),
            2 => receive_both(world, 3, |first| world.send(&[first], 1, 0).map(|()| Var::zero())),
            _ => send_second(world, x, 2).map(|()| Var::zero()),
        };
        sweeps_finish(world, objective, &[5.0, 2.0, 0.0, 1.0])
    }

    fn a_scan(world: 3) {
        let objective = |x| match world.rank() {
            0 => scan(world, x).and_then(|y| world.send(&[x], 1, RACING).map(|()| y)),
            1 => receive_both(world, 2, |_| scan(world, x)),
            _ => send_second(world, x, 1).and_then(|()| scan(world, x)),
        };
        sweeps_finish(world, objective, &[4.0, 2.0, 2.0])
    }
}
