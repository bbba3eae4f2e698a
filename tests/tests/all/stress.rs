//! Long runs, and runs that are cut short.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Mutex;

use ampi::prelude::*;
use ampi::tape::external::{External, Flow, Handle, Operands};
use ampi::{Result, Threads, tape};
use tests::launch::{is_launched, relaunch};

/// Uses a fresh communicator, a message and a collective.
fn exchange(world: &Comm, x: &[Var]) -> Result<Var> {
    let (own, other, mut ghost) = (world.dup()?, 1 - world.rank(), [x[0]]);
    wait_all([own.irecv(&mut ghost, other, 0)?, own.isend(x, other, 0)?])?;
    own.allreduce_one(x[0] * ghost[0], Sum)
}

fn resident_bytes() -> usize {
    // While one thread's first call sets the crate up, another's would report 0.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    memory_stats::memory_stats().expect("the system reports memory").physical_mem
}

/// Alone in its process, so that the memory is all its own.
fn ten_thousand_gradients_take_no_memory(world: &Comm) -> Result<()> {
    let gradients = |count| {
        (0..count).try_for_each(|index| {
            let mut compiled = world.compile(|x| exchange(world, x)).always();
            for _ in 0..1 + usize::from(index % 10 == 0) {
                assert_eq!(compiled.gradient(&[3.0])?, (18.0, vec![6.0]));
            }
            Result::<()>::Ok(())
        })
    };
    gradients(500)?;
    let before = resident_bytes();
    gradients(10_000)?;
    let growth = resident_bytes().saturating_sub(before);
    assert!(growth < 10_000 * 48, "{growth} bytes more are resident");
    Ok(())
}

#[test]
fn nothing_leaks_on_threads() {
    if is_launched() {
        Threads::new(2).run(ten_thousand_gradients_take_no_memory).unwrap();
    } else {
        let launch = relaunch(&[]);
        assert!(launch.succeeded && launch.output.contains("1 passed"), "{}", launch.output);
    }
}

#[cfg(feature = "mpi")]
#[test]
fn nothing_leaks_under_mpirun() {
    tests::launch::passes_under_mpirun(2, ten_thousand_gradients_take_no_memory);
}

/// Calls `fault` when it is swept or saved.
struct Trap(fn() -> !);

impl External for Trap {
    fn name(&self) -> &str {
        "trap"
    }

    fn pop(&self, _: &mut Flow) -> tape::Result<()> {
        self.0()
    }

    fn describe(&self, _: &[u8]) -> Option<String> {
        self.0()
    }
}

fn trapped(x: Var, fault: fn() -> !) -> Var {
    let mut operands = Operands::new();
    let value = operands.read_one(x);
    operands.push(Handle::register(Rc::new(Trap(fault))), &[], 1).var(0, value)
}

#[test]
fn a_panic_in_a_recording_or_a_callback_leaves_the_rank_usable() {
    let job = Threads::new(1).run(|world| {
        let in_recording = || world.gradient(&[2.0], |x| panic!("at {}", x[0] * x[0]));
        let in_callback = || world.gradient(&[2.0], |x| Ok(trapped(x[0], || panic!("on purpose")) * x[0]));
        assert!(catch_unwind(AssertUnwindSafe(in_recording)).is_err());
        assert!(catch_unwind(AssertUnwindSafe(in_callback)).is_err());
        world.gradient(&[2.0], |x| world.allreduce_one(x[0] * x[0], Sum))
    });
    assert_eq!(job.unwrap(), [(4.0, vec![4.0])]);
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_that_dies_while_saving_leaves_the_old_file_under_mpirun() {
    const PATH: &str = "AMPI_TEST_TAPE";
    if is_launched() {
        let path = std::env::var(PATH).unwrap();
        return ampi::run(|world| {
            let tape = world.driver().record(&[1.0], |x| {
                // Some megabytes go out before the trap is reached.
                let y = (0..600_000).fold(x[0], |y, _| y * x[0]);
                Ok(if world.rank() == 1 { trapped(y, std::process::abort) } else { y })
            })?;
            eprintln!("saving");
            world.save(&tape, &path)
        })
        .unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    std::fs::write(&path, "old").unwrap();
    let launch = tests::launch::mpirun(2, &[(PATH, path.to_str().unwrap())]);
    assert!(!launch.succeeded && launch.output.contains("saving"), "{}", launch.output);
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
}
