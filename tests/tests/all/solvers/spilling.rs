//! Tapes beyond their memory limit.

use ampi::prelude::*;
use ampi::tape::file;
use ampi::{Options, Result};
use tests::gradient::expect_with;

use super::{inputs, with_ghosts};

fn simulate(world: &Comm, x: &[Var]) -> Result<Var> {
    let end = (0..5).try_fold(x.to_vec(), |x, _| {
        with_ghosts(world, &x).map(|padded| padded.windows(3).map(|x| (x[0] * x[1]).sin() + x[2]).collect())
    })?;
    world.allreduce_one(end.iter().sum::<Var>(), Sum)
}

tests::cases! {
    fn ranks_spill_into_one_folder_and_leave_nothing(world: 2) {
        let own = tempfile::tempdir()?;
        let mut folder = own.path().to_str().unwrap().as_bytes().to_vec();
        world.bcast(&mut folder, 0)?;
        let folder = String::from_utf8(folder).unwrap();
        let (x, objective) = (inputs(world, 20), |x: &[Var]| simulate(world, x));
        let expected = world.gradient(&x, objective)?.1;
        for limit in [0, 1000] {
            let options = Options::default().chunk_bytes(256).memory_limit(limit).spill_folder(&folder);
            let driver = world.driver().options(options);
            let tape = driver.record(&x, objective)?;
            assert!(tape.spilled_bytes() > 0 && tape.bytes() - tape.spilled_bytes() <= limit as u64);
            // Another tape comes and goes in the folder while this one is there.
            expect_with(&driver, &x, objective, &expected)?;
            assert_eq!(driver.sweep(&tape)?.1, expected);
        }
        world.barrier()?;
        assert_eq!(std::fs::read_dir(&folder)?.count(), 0);
        world.barrier()
    }
}

#[test]
fn a_spilled_tape_is_saved_whole() -> Result<()> {
    let recording = Recording::with(&Options::default().chunk_bytes(64).memory_limit(200));
    let y = (0..50).fold(recording.input(1.0), |y, _| y + y);
    let (tape, folder) = (recording.finish(&[y])?, tempfile::tempdir()?);
    assert!(tape.spilled_bytes() > 0);
    tape.save(folder.path().join("tape.bin"))?;
    let parts = file::open(folder.path().join("tape.bin"))?.whole()?;
    assert_eq!(parts[0].load(file::DEFAULT_LOAD_LIMIT, |_| Ok(None))?.reverse(&[1.0])?, [2f64.powi(50)]);
    Ok(())
}

#[test]
fn a_missing_folder_is_named() {
    let folder = tempfile::tempdir().unwrap().path().join("gone");
    let recording = Recording::with(&Options::default().memory_limit(0).spill_folder(&folder));
    let x = recording.input(1.0);
    let error = recording.finish(&[x * x]).unwrap_err().to_string();
    assert!(error.contains(&format!("on disk in {}", folder.display())), "{error}");
}
