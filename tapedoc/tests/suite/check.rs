//! What `check` finds, and what it must not.

use ampi::Threads;
use ampi::prelude::*;
use tape::section;

use crate::support::{Folder, assert_has};

/// Saves each rank of a run in `{run}{rank}.bin`, so that ranks of different runs can be mixed.
fn save_run(folder: &Folder, run: &str, program: impl Fn(&Comm, &[Var]) -> ampi::Result<Var> + Sync) {
    let save = |world: &Comm| {
        let tape = world.driver().record(&[1.0, 2.0], |x| program(world, x))?;
        world.save_alone(&tape, folder.path(&format!("{run}{}.bin", world.rank())))
    };
    Threads::new(2).run(save).unwrap();
}

#[track_caller]
fn assert_fault(folder: &Folder, files: &str, parts: &[&str]) {
    let ran = folder.tapedoc(&format!("check {files}"));
    assert_eq!(ran.status, 1, "{}", ran.out);
    assert_has(&ran.out, parts);
}

#[test]
fn messages_that_do_not_pair_up_are_located() {
    let folder = Folder::new();
    let line = line!() + 4;
    for (run, count) in [("a", 1), ("b", 2)] {
        save_run(&folder, run, |world, x| {
            let (mut got, other) = (x.to_vec(), 1 - world.rank());
            world.sendrecv(&x[..count], other, 5, &mut got, other, 5)?;
            Ok(got[0] * got[1])
        });
    }
    save_run(&folder, "silent", |_, x| Ok(x[0] * x[1]));
    assert_has(&folder.ok("check a1.bin a0.bin"), &["paired 2 messages"]);
    assert_has(&folder.ok("check a1.bin"), &["only 1 of 2 ranks"]);
    let place = format!("rank 0, row 3 ({}:{line})", file!());
    assert_fault(
        &folder,
        "a0.bin b1.bin",
        &[&place, "count 1", "does not match", "count 2", "rank 1, row 4"],
    );
    assert_fault(
        &folder,
        "a0.bin silent1.bin",
        &[&place, "no matching receive on rank 1", "no matching send"],
    );
    assert_eq!(folder.tapedoc("grad a0.bin silent1.bin").status, 1);
    assert_has(&folder.tapedoc("check a0.bin b0.bin").err, &["b0.bin", "also in a0.bin"]);
}

#[test]
fn collectives_that_do_not_pair_up_are_located() {
    let folder = Folder::new();
    for (run, counts, root) in [("a", [1, 1], 0), ("b", [1, 2], 0), ("c", [1, 1], 1)] {
        save_run(&folder, run, |world, x| {
            let mut all = [x[0]; 3];
            world.gatherv(&x[..counts[world.rank()]], &mut all, &counts, root)?;
            Ok(all[1])
        });
    }
    assert_has(&folder.ok("check a0.bin a1.bin"), &["1 collective"]);
    assert_fault(&folder, "a0.bin b1.bin", &["rank 1, row 3", "send 2", "recv counts [1, 1]"]);
    assert_fault(&folder, "a0.bin c1.bin", &["root 0", "root 1"]);

    let paused_late = Folder::new();
    let run = |world: &Comm| {
        let recording = Recording::start();
        let mut y = world.allreduce_one(recording.input(1.0), Sum)?;
        let tape = if world.rank() == 0 {
            y = world.allreduce_one(y, Sum)?;
            recording.finish(&[y])?
        } else {
            let tape = recording.finish(&[y])?;
            world.allreduce_one(y, Sum)?;
            tape
        };
        world.save(&tape, paused_late.path("tape.bin"))
    };
    Threads::new(2).run(run).unwrap();
    assert_fault(&paused_late, "tape.bin", &["rank 0, row 4", "allreduce", "no partner on rank 1"]);
}

#[test]
fn the_first_nan_is_found_where_it_arose() {
    let folder = Folder::recording(3, |world, x| {
        let own = section("closure", || (x[2] * -1.0 + 4.5).sqrt() + x[0] + x[1]);
        world.allreduce_one(own * 2.0, Sum)
    });
    assert_fault(
        &folder,
        "tape.bin",
        &["rank 2, row 6", "NaN comes from `sqrt(v6 = -0.5)` in section `closure`", file!()],
    );
    assert_eq!(folder.tapedoc("check tape.bin").out.lines().count(), 2);

    let unused = Folder::recording(1, |_, x| Ok([(x[0] - 1.0).ln(), x[0] + x[1] + x[2]][1]));
    assert_has(&unused.ok("check tape.bin"), &["warning", "-inf comes from `ln("]);
    let steep = Folder::recording(1, |_, x| Ok((x[0] - 1.0).sqrt() + x[1] + x[2]));
    assert_fault(&steep, "tape.bin", &["row 3", "the gradient is not finite"]);
}

#[test]
fn a_nan_is_found_on_a_tape_too_large_to_run_again() {
    let (folder, recording) = (Folder::new(), Recording::start());
    recording.skip_ids(1 << 23);
    let x = recording.input(1e308);
    let y = (x + x).min(x * 0.5).sin();
    recording.finish(&[y]).unwrap().save(folder.path("tape.bin")).unwrap();
    assert_has(&folder.ok("check tape.bin"), &["row 4", "inf comes from `add("]);
}

#[test]
fn inputs_are_traced_through_messages_and_collectives() {
    let folder = Folder::recording(3, |world, x| {
        let (rank, mut got, mut all) = (world.rank(), [Var::zero(); 2], [Var::zero(); 3]);
        world.sendrecv(&x[..2], (rank + 1) % 3, 0, &mut got, (rank + 2) % 3, 0)?;
        world.nonblocking().alltoall(&[x[2], got[1], got[0]], &mut all)?.wait()?;
        // Rank 0 uses x[2] of rank 2; rank 1 uses got[1] of rank 1, which is x[1] of rank 0.
        Ok([all[2], all[1], Var::one()][rank])
    });
    let report = folder.ok("check tape.bin");
    let expected = [
        "rank 0, row 2: inputs 0, 2 reach",
        "rank 1, row 2: inputs 0, 1, 2 reach",
        "rank 2, row 2: inputs 0, 1 reach",
    ];
    assert_has(&report, &expected);
}

#[test]
fn an_objective_seeded_on_every_rank_is_pointed_out() {
    let folder = Folder::new();
    let run = |world: &Comm| {
        let tape = world.driver().record(&[1.0], |x| world.allreduce_one(x[0], Sum))?;
        tape.reverse(&[1.0])?;
        world.save(&tape, folder.path("tape.bin"))
    };
    Threads::new(4).run(run).unwrap();
    assert_has(&folder.ok("check tape.bin"), &["counted 4 times"]);
}

#[test]
fn unusual_programs_that_are_right_get_no_finding() {
    let folder = Folder::recording(3, |world, x| {
        let (rank, mut got) = (world.rank(), [[Var::zero(); 3]; 5]);
        let [a, b, c, d, e] = &mut got;
        let calls = world.nonblocking();
        let mut requests = [calls.allreduce(x, &mut a[..], Sum)?, calls.allgather(&x[..1], &mut b[..])?];
        requests.rotate_left(rank % 2);
        wait_all(requests)?;
        world.bsend(x, rank, 1)?;
        world.recv(&mut c[..], ANY_SOURCE, 1)?;
        tape::pause(|| world.allreduce(x, &mut d[..], Sum))?;
        world.allreduce(x, &mut e[..], Max)?;
        let mut window = world.window(x.to_vec())?;
        window.accumulate(&x[..2], (rank + 1) % 3, 1, Sum)?;
        window.fence()?;
        Ok(got.as_flattened().iter().chain(&window.into_inner()).sum())
    });
    let report = folder.ok("check tape.bin");
    assert!(report.starts_with("ok"), "{report}");
}
