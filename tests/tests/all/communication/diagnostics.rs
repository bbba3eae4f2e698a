//! What the library says when a job is stuck, mismatched or launched wrongly.

use ampi::prelude::*;
use ampi::{ErrorKind, Result, Threads};
use tests::launch::{Launch, is_launched, relaunch};

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

#[test]
fn a_deadlock_says_who_waits_for_whom() {
    let job = Threads::new(4).synchronous(true).run(|world| match world.rank() {
        0 => world.recv(&mut [0.0], 1, 3).map(drop),
        1 => world.send(&[0.0], 2, 4),
        2 => world.barrier(),
        _ => Ok(()),
    });
    let error = job.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    let expected = [
        "rank 0 waits in recv at tests/tests/all/communication/diagnostics.rs:",
        "for a message from rank 1 with tag 3",
        "for rank 2 to receive its message with tag 4",
        "for ranks [0, 1, 3]",
        "rank 3 waits in the end of `run`",
    ];
    assert_says(&error.to_string(), &expected);
}

#[test]
fn mismatched_collectives_are_found_on_threads() {
    let message = |program: fn(&Comm) -> Result<()>| Threads::new(2).run(program).unwrap_err().to_string();
    assert_says(&message(|world| world.bcast(&mut [0.0], world.rank())), &["root 0", "root 1"]);
    assert_says(&message(|world| world.bcast(&mut [0.0; 2][world.rank()..], 0)), &["16 bytes", "8 bytes"]);
    let different = |world: &Comm| if world.rank() == 0 { world.barrier() } else { world.bcast(&mut [0], 0) };
    assert_says(&message(different), &["barrier", "bcast"]);
}

/// Rank 1 keeps rank 0 waiting, with a request open.
fn slow_job(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    let objective = |x: &[Var]| {
        let mut ghost = [x[0]];
        let pending = world.irecv(&mut ghost, other, 8)?;
        std::thread::sleep(std::time::Duration::from_millis(500 * world.rank() as u64));
        let all = world.allgather_one(x[0])?;
        world.send(x, other, 8)?;
        pending.wait().map(|_| all[0])
    };
    world.gradient(&[1.0], objective).map(drop)
}

fn logs_and_reports_long_waits(launch: impl Fn(&[(&str, &str)]) -> Launch) {
    if is_launched() {
        return ampi::run(slow_job).unwrap();
    }
    let stuck = launch(&[("AMPI_RANKS", "2"), ("AMPI_STUCK", "0.05")]);
    assert_says(
        &stuck.output,
        &["[rank 0] has waited 50ms in allgather at", "open: irecv at", "from rank 1 with tag 8"],
    );
    let log = launch(&[("AMPI_RANKS", "2"), ("AMPI_LOG", "1")]);
    let expected = [
        "[rank 1] send at",
        "send to rank 0 with tag 8",
        "[rank 0] reverse of allgather at",
        "reduce_scatter_block",
    ];
    assert_says(&log.output, &expected);
    assert!(stuck.succeeded && log.succeeded && !stuck.output.contains("[rank 1] send at"));
}

#[test]
fn the_log_and_the_watchdog_on_threads() {
    logs_and_reports_long_waits(relaunch);
}

#[cfg(feature = "mpi")]
#[test]
fn the_log_and_the_watchdog_under_mpirun() {
    logs_and_reports_long_waits(|environment| tests::launch::mpirun(2, environment));
}

#[test]
fn bad_settings_are_refused() {
    if is_launched() {
        return ampi::run(|_| Ok(())).unwrap();
    }
    let mut settings = vec![
        (("AMPI_RANKS", "many"), "AMPI_RANKS=\"many\" is not a number"),
        (("AMPI_RANKS", "0"), "1 to 4096 ranks"),
        (("AMPI_STUCK", "-1"), "not a number of seconds"),
    ];
    if cfg!(not(feature = "mpi")) {
        settings.push((("PMI_RANK", "0"), "built without ampi's feature `mpi`"));
    }
    for (setting, message) in settings {
        let launch = relaunch(&[setting]);
        assert!(!launch.succeeded);
        assert_says(&launch.output, &[message]);
    }
}
