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
