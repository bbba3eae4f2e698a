//! A program that has its own MPI code, here through the `mpi` crate.
#![allow(unsafe_code)]

use ampi::prelude::*;
use mpi::collective::SystemOperation;
use mpi::topology::Color;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives};
use tests::launch::{is_launched, mpirun};

#[test]
fn a_communicator_of_the_mpi_crate_can_be_handed_over() {
    if !is_launched() {
        let launch = mpirun(3, &[]);
        return assert!(
            launch.succeeded && launch.output.matches("outlived").count() == 3,
            "{}",
            launch.output
        );
    }
    let universe = mpi::initialize().unwrap();
    let theirs = universe.world().split_by_color(Color::with_value(universe.world().rank() / 2)).unwrap();
    let program = |ours: &Comm| {
        let tape = ours.driver().record(&[3.0], |x| {
            let mut ranks = 0;
            theirs.all_reduce_into(&1, &mut ranks, SystemOperation::sum());
            Ok(ours.allreduce_one(x[0] * x[0], Sum)? * f64::from(ranks))
        })?;
        assert_eq!(ours.driver().sweep(&tape)?.1, [6.0 * ours.size() as f64]);
        Ok((tape, ours.dup()?))
    };
    // SAFETY: `theirs` and `universe` outlive the call, on the thread that initialised MPI.
    let (tape, kept) = unsafe { ampi::run_on(theirs.as_raw(), program) }.unwrap();

    // `run` uses the MPI that is running, and leaves it so.
    assert_eq!(ampi::run(|world| world.allreduce_one(1, Sum)).unwrap(), 3);
    theirs.barrier();
    drop((theirs, universe));

    assert!(tape.reverse(&[1.0]).unwrap_err().to_string().contains("the job has ended"));
    assert_eq!(kept.barrier().unwrap_err().kind(), ampi::ErrorKind::Ended);
    assert!(ampi::run(|_| Ok(())).unwrap_err().to_string().contains("finalised"));
    drop((tape, kept));
    println!("the tape outlived MPI");
}

#[test]
fn finalising_inside_run_is_an_error_under_mpirun() {
    if !is_launched() {
        let launch = mpirun(2, &[]);
        let said = launch.output.contains("ampi: rank 1: MPI was finalised inside `run`");
        return assert!(!launch.succeeded && said, "{}", launch.output);
    }
    let universe = std::sync::Mutex::new(mpi::initialize());
    let program = |world: &Comm| {
        drop(universe.lock().unwrap().take_if(|_| world.rank() == 1));
        world.barrier()
    };
    ampi::run(program).unwrap();
}

/// The `mpi` crate leaves errors on the world fatal.
#[test]
fn a_guest_hears_of_a_long_message_under_mpirun() {
    let _universe = is_launched().then(mpi::initialize);
    tests::launch::passes_under_mpirun(2, |world| {
        if world.rank() == 0 {
            return world.send(&[1.0; 9], 1, 0);
        }
        let error = world.irecv(&mut [0.0; 2], 0, 0)?.wait().unwrap_err();
        assert!(error.to_string().contains("longer than the 16 bytes"), "{error}");
        Ok(())
    });
}

/// Rank 0 blocks in the other code's call, which rank 1 makes only once the collectives are complete.
#[test]
fn a_guests_collectives_move_on_during_other_mpi_calls_under_mpirun() {
    let _universe = is_launched().then(mpi::initialize);
    tests::launch::passes_under_mpirun(2, |world| {
        super::bounds::move_the_right_numbers(world, &[0, 1, 25, 1 << 14])?;
        let (own, theirs) = (vec![1.0; 1 << 14], mpi::topology::SimpleCommunicator::world());
        let (mut sums, mut sum) = (own.clone(), [0.0]);
        let mut requests = [
            world.nonblocking().allreduce(&own, &mut sums, Sum)?,
            world.nonblocking().allreduce(&[3.0], &mut sum, Sum)?,
        ];
        if world.rank() == 1 {
            wait_all(&mut requests)?;
        }
        theirs.barrier();
        wait_all(requests)?;
        assert!(sums.iter().all(|&it| it == 2.0) && sum == [6.0]);

        let n = own.len() >> world.rank();
        let error = world.scope(|scope| scope.bcast(&mut sums[..n], 0)?.wait()).unwrap_err();
        assert!(error.to_string().contains("the ranks disagree"), "{error}");
        assert!(sums.iter().all(|&it| it == 2.0));
        Ok(())
    });
}
