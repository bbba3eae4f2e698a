//! Saving all ranks' tapes, and sweeping them again from the file.

use std::path::{Path, PathBuf};

use ampi::prelude::*;
use ampi::record::{self, Table};
use ampi::tape::file::{self, DEFAULT_LOAD_LIMIT, Part};
use ampi::{Result, Threads};
use tests::gradient::assert_close;

/// Large enough on rank 1 to be saved in several pieces.
fn simulate(world: &Comm, x: &[Var]) -> Result<Var> {
    let pair = world.split(world.rank() / 2, 0)?;
    let (mut ghost, mut prefix) = ([x[0]], [x[0]]);
    world.sendrecv(x, (world.rank() + 1) % 3, 4, &mut ghost, ANY_SOURCE, 4)?;
    pair.nonblocking().scan(&ghost, &mut prefix, Sum)?.wait()?;
    let steps = if world.rank() == 1 { 100_000 } else { 1 };
    world.allreduce_one((0..steps).fold(prefix[0], |y, _| y + 1e-6 * y.sin()), Product)
}

/// A folder that all ranks know of. It lasts as long as the guard does on rank 0.
pub fn shared_folder(world: &Comm) -> Result<(tempfile::TempDir, PathBuf)> {
    let own = tempfile::tempdir()?;
    let mut name = own.path().to_str().unwrap().as_bytes().to_vec();
    world.bcast(&mut name, 0)?;
    Ok((own, String::from_utf8(name).unwrap().into()))
}

fn part_of(path: &Path, index: usize) -> Result<Part> {
    Ok(file::open(path)?.whole()?.swap_remove(index))
}

tests::cases! {
    fn a_saved_job_gives_the_same_gradient_on_threads(world: 3) {
        let (_guard, folder) = shared_folder(world)?;
        let path = folder.join("tape.bin");
        let tape = world.driver().record(&[1.0 + world.rank() as f64], |x| simulate(world, x))?;
        let live = world.allgather_one(world.driver().sweep(&tape)?.1[0])?;
        world.save(&tape, &path)?;
        world.save_alone(&tape, folder.join(world.rank().to_string()))?;

        let (own, alone) = (part_of(&path, world.rank())?, part_of(&folder.join(world.rank().to_string()), 0)?);
        assert_eq!(own.description(), alone.description());
        let table = Table::decode(&own.description().externals[0].table)?;
        let calls: Vec<_> = table.sites.iter().map(|site| site.call.as_str()).collect();
        assert_eq!((table.rank, calls), (world.rank(), vec!["sendrecv", "iscan", "wait", "allreduce"]));
        assert!(table.sites.iter().all(|site| site.file == file!()));

        if world.rank() == 0 {
            let loaded = Threads::new(3).run(|threads| {
                let part = part_of(&path, threads.rank())?;
                let tape = part.load(DEFAULT_LOAD_LIMIT, |saved| Ok(Some(record::attach(threads, &saved.table)?)))?;
                Ok(tape.reverse(part.description().seeds.as_ref().unwrap())?[0])
            })?;
            assert_close("loaded", &loaded, &live);
            assert!(live.iter().all(|slope| slope.abs() > 1e-3), "{live:?}");
        }
        world.barrier()
    }

    fn no_rank_saves_over_another(world: 3) {
        let (_guard, folder) = shared_folder(world)?;
        let (rank, tape) = (world.rank(), world.driver().record(&[1.0], |x| Ok(x[0]))?);
        let (at_once, in_turn) = (folder.join("at once"), folder.join("in turn"));
        let outcome = world.save_alone(&tape, &at_once);
        let saved = world.allgather_one(outcome.is_ok())?;
        assert_eq!(saved.iter().filter(|&&saved| saved).count(), 1);
        assert!(saved[part_of(&at_once, 0)?.description().owner.rank as usize]);
        assert!(outcome.err().is_none_or(|error| error.to_string().contains("put the rank in the name")));

        // An earlier job's file is replaced, and so is a rank's own.
        if rank == 0 {
            let earlier = |world: &Comm| match world.rank() {
                1 => world.save_alone(&world.driver().record(&[1.0], |x| Ok(x[0]))?, &in_turn),
                _ => Ok(()),
            };
            Threads::new(3).run(earlier)?;
            (0..2).try_for_each(|_| world.save_alone(&tape, &in_turn))?;
        }
        let part = world.split(rank.min(1), 0)?;
        if rank > 0 {
            let error = part.save(&tape, &in_turn).unwrap_err().to_string();
            assert!(error.contains(["rank 0 has taken", "could not write"][rank - 1]), "{error}");
        }
        world.barrier()?;
        assert_eq!(std::fs::read_dir(&folder)?.count(), 2, "a lock was left behind");
        world.barrier()
    }

    fn a_failed_save_is_an_error_on_every_rank(world: 2) {
        let (_guard, folder) = shared_folder(world)?;
        let tape = world.driver().record(&[1.0], |x| Ok(x[0]))?;
        let error = world.save(&tape, folder.join("missing/tape.bin")).unwrap_err();
        assert!(error.to_string().contains("missing/tape.bin"), "{error}");
        world.save(&tape, folder.join("tape.bin"))
    }
}
