//! Jobs that must end with a clear message, and leave no rank hanging.

use ampi::prelude::*;
use ampi::{Error, Result, Tape};

const ZERO: Var = Var::constant(0.0);

/// Waits for a message that never comes.
fn hang(world: &Comm) -> Result<()> {
    world.recv(&mut [0.0], 1 - world.rank(), 99).map(drop)
}

fn recorded(body: impl FnOnce(Var) -> Result<Var>) -> Result<Tape> {
    let recording = Recording::start();
    let output = body(recording.input(1.0))?;
    Ok(recording.finish(&[output])?)
}

/// Rank 0 sends `count` active values to rank 1, and sweeps.
fn active_sender(world: &Comm, count: usize) -> Result<()> {
    recorded(|x| world.send(vec![x; count], 1, 0).map(|()| x))?.reverse(&[1.0])?;
    Ok(())
}

tests::failures! {
    fn an_error_on_one_rank(world: 2) -> ["rank 1: the mesh is inside out"] {
        if world.rank() == 1 { Err(Error::other("the mesh is inside out")) } else { hang(world) }
    }

    fn a_panic_on_one_rank(world: 2) -> ["rank 0: panicked: negative density"] {
        assert!(world.rank() == 1, "negative density");
        world.barrier()
    }

    fn a_message_that_is_too_long(world: 2) -> ["rank 1: irecv at", "failures.rs", "longer than the 16 bytes"] {
        if world.rank() == 0 { world.send(&[1.0; 3], 1, 0) } else { world.irecv(&mut [0.0; 2], 0, 0)?.wait().map(drop) }
    }

    fn vars_received_as_plain_numbers(world: 2) -> ["rank 1: recv at", "rank 0 sent `Var`s"] {
        if world.rank() == 0 { active_sender(world, 1) } else { world.recv(&mut [0.0; 8], 0, 0).map(drop) }
    }

    fn vars_received_as_just_as_many_plain_numbers(world: 2) -> ["rank 1: recv at", "holds `Var`s"] {
        if world.rank() == 0 { active_sender(world, 1) } else { world.recv(&mut [0.0], 0, 0).map(drop) }
    }

    fn plain_numbers_received_as_vars(world: 2) -> ["rank 1: recv at", "rank 0 sent plain numbers"] {
        if world.rank() == 0 { world.send(&[1.0; 3], 1, 0) } else { world.recv(&mut [ZERO; 3], 0, 0).map(drop) }
    }

    fn a_receiver_that_is_not_recording(world: 2) -> ["rank 1: recv at", "not recording"] {
        if world.rank() == 0 { active_sender(world, 1) } else { world.recv(&mut [ZERO], 0, 0).map(drop) }
    }

    fn a_receiver_that_does_not_sweep(world: 2) -> ["rank 0: reverse of send at", "rank 1 has left `run` without sweeping"] {
        if world.rank() == 0 { active_sender(world, 1) } else { recorded(|x| world.recv(&mut [x], 0, 0).map(|_| x)).map(drop) }
    }

    fn a_member_that_is_not_recording(world: 2) -> ["rank 0: reverse of the tape", "without sweeping"] {
        let part = world.dup()?;
        if world.rank() == 1 {
            return part.allreduce_one(ZERO, Sum).map(drop);
        }
        recorded(|x| part.allreduce_one(x, Sum))?.reverse(&[1.0])?;
        Ok(())
    }

    fn tapes_with_different_collectives(world: 2) -> ["between 1 and 2 collectives"] {
        let tape = recorded(|x| {
            if world.rank() == 0 { _ = world.allreduce_one(x, Sum)? } else { _ = world.allreduce_one(1.0, Sum)? }
            world.allreduce_one(x, Sum)
        })?;
        tape.reverse(&[1.0])?;
        Ok(())
    }

    fn a_driver_with_plain_numbers_on_one_rank(world: 2) -> ["different numbers of collectives"] {
        let objective = |x: &[Var]| match world.rank() {
            0 => world.allreduce_one(x[0], Sum),
            _ => world.allreduce_one(1.0, Sum).map(Var::constant),
        };
        world.gradient(&[1.0], objective).map(drop)
    }

    fn a_recording_that_finishes_with_a_request_open(world: 2) -> ["the recording finished", "irecv at", "failures.rs", "with tag 5"] {
        let mut buffer = [ZERO];
        recorded(|x| world.irecv(&mut buffer, 1 - world.rank(), 5).map(|_dropped| x)).map(drop)
    }

    fn a_forgotten_request(world: 2) -> ["`run` ended with requests open", "iallreduce at"] {
        std::mem::forget(world.nonblocking().allreduce(&[1.0; 1000], &mut vec![0.0; 1000], Sum)?);
        world.barrier()
    }

    fn a_request_forgotten_in_a_scope(world: 2) -> ["a scope was left with requests open", "irecv at"] {
        let mut buffer = vec![0.0; 1000];
        world.scope(|scope| scope.recv(&mut buffer, 1 - world.rank(), 0).map(std::mem::forget))?;
        drop(buffer);
        world.send(&[1.0; 1000], 1 - world.rank(), 0)
    }

    fn a_put_without_its_fence(world: 2) -> ["requests open", "put at"] {
        world.window(vec![0.0])?.put(&[1.0], 0, 0)
    }
}

/// Rank 1 sweeps, and its large adjoint goes to a rank that has left.
fn lone_sweeper(world: &Comm) -> Result<()> {
    let tape = recorded(|x| {
        let mut values = vec![x; 100_000];
        match world.rank() {
            0 => world.send(&values, 1, 0).map(|()| x),
            _ => world.recv(&mut values, 0, 0).map(|_| x + values[0]),
        }
    })?;
    if world.rank() == 1 {
        assert_eq!(tape.reverse(&[1.0])?, [1.0]);
    }
    Ok(())
}

#[test]
fn a_lone_sweeper_that_needs_nothing_finishes_on_threads() {
    ampi::Threads::new(2).synchronous(true).run(lone_sweeper).unwrap();
}

#[cfg(feature = "mpi")]
#[test]
fn a_lone_sweeper_that_needs_nothing_finishes_under_mpirun() {
    tests::launch::passes_under_mpirun(2, lone_sweeper);
}
