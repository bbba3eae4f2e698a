//! Our own profile, and profilers that hook into MPI.

use std::time::Duration;

use ampi::Result;
use ampi::prelude::*;
use ampi::profile::{ATTACHMENT, Profile, Tie};
use tests::launch::{Launch, is_launched, relaunch};

const DELAY: Duration = Duration::from_millis(200);

/// Rank 1 keeps rank 0 waiting for a message, and later for an adjoint.
fn late_job(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    let dawdle = || {
        world.barrier()?;
        std::thread::sleep(DELAY * world.rank() as u32);
        Result::<()>::Ok(())
    };
    let tape = world.driver().record(&[1.0], |x| {
        let mut ghost = [x[0]];
        dawdle()?;
        world.sendrecv(x, other, 3, &mut ghost, other, 3).map(|_| ghost[0])
    })?;
    dawdle()?;
    tape.reverse(&[1.0])?;
    world.save(&tape, std::env::var("TAPE").unwrap())
}

fn profiles_both_directions(launch: impl Fn(&[(&str, &str)]) -> Launch) {
    if is_launched() {
        return ampi::run(late_job).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    let profiles = |setting| {
        let launch =
            launch(&[("AMPI_RANKS", "2"), ("AMPI_PROFILE", setting), ("TAPE", path.to_str().unwrap())]);
        assert!(launch.succeeded, "{}", launch.output);
        let parts = tape::file::open(&path).unwrap().whole().unwrap();
        let attached = parts.iter().filter_map(|part| part.attachment(ATTACHMENT).unwrap());
        attached.map(|bytes| Profile::decode(&bytes).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(profiles("0"), []);
    let profiles = profiles("1");
    for direction in ["forward", "reverse"] {
        let events = |rank: usize| {
            let Profile { epoch, activities, events, .. } = &profiles[rank];
            let own = events.iter().filter(move |event| {
                let activity = &activities[event.activity as usize];
                (&*activity.site.call, &*activity.direction, &*activity.site.file)
                    == ("sendrecv", direction, file!())
            });
            own.map(move |event| (epoch + event.start, event))
        };
        let is_with = |tie, rank| matches!(tie, Some(Tie::Message { peer, .. }) if peer == rank);
        let (sent, _) = events(1).find(|(_, event)| is_with(event.begins, 0)).unwrap();
        let (start, received) = events(0).find(|(_, event)| is_with(event.ends, 1)).unwrap();
        // The two epochs were read a moment apart from the monotonic clock.
        assert!(start + received.duration + DELAY.as_nanos() as u64 / 2 > sent, "{direction}");
        assert!(events(0).map(|(_, event)| event.duration).sum::<u64>() > 0, "{direction}");
    }
}

#[test]
fn a_profile_on_threads() {
    profiles_both_directions(relaunch);
}

#[cfg(feature = "mpi")]
#[test]
fn a_profile_under_mpirun() {
    profiles_both_directions(|environment| tests::launch::mpirun(2, environment));
}

/// The adjoint of `gatherv` is `scatterv`, which the program itself never calls.
#[cfg(all(feature = "mpi", target_os = "linux"))]
#[test]
fn a_preloaded_pmpi_profiler_sees_both_directions_under_mpirun() {
    if is_launched() {
        let job = |world: &Comm| {
            let (_, gradient) = world.driver().summed().gradient(&[1.0], |x| {
                let mut all = [Var::zero(); 2];
                (0..3).try_for_each(|_| world.gatherv(x, &mut all, &[1, 1], 0))?;
                Ok(all[0] + 2.0 * all[1])
            })?;
            assert_eq!(gradient, [1.0 + world.rank() as f64]);
            Ok(())
        };
        return ampi::run(job).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcount.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/all/communication/count_calls.c");
    let mut compiler = std::process::Command::new(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
    assert!(compiler.args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success());
    let launch = tests::launch::mpirun(2, &[("LD_PRELOAD", library.to_str().unwrap())]);
    assert!(
        launch.succeeded && launch.output.matches("3 gatherv, 3 scatterv").count() == 2,
        "{}",
        launch.output
    );
}
