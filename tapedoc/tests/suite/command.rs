//! Seeds, exit codes, pipes and colour.

use std::process::Stdio;

use ampi::Threads;
use ampi::prelude::*;

use crate::programs;
use crate::support::{Folder, TAPEDOC, assert_has, numbers};

#[test]
fn grad_equals_the_live_gradient_bit_for_bit() {
    let folder = Folder::new();
    let run = |world: &Comm| {
        let driver = world.driver().shared(1);
        let mut x = programs::inputs(world.rank());
        x[0] = 0.5;
        let tape = driver.record(&x, |x| programs::calls(world, x))?;
        let (_, gradient) = driver.sweep(&tape)?;
        let path = folder.path(&format!("{}.bin", world.rank()));
        if world.rank() == 1 {
            tape.save(path)?
        } else {
            world.save_alone(&tape, path)?
        }
        Ok(gradient)
    };
    let live = Threads::new(3).run(run).unwrap();
    let printed = folder.ok("grad 2.bin 0.bin 1.bin --shared 1");
    let saved: Vec<f64> =
        printed.lines().skip(1).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert_eq!(saved, live.concat());
    assert_has(&folder.tapedoc("grad 0.bin").err, &["0.bin", "all 3 ranks"]);
}

#[test]
fn seeds_can_be_chosen() {
    let folder = Folder::recording(2, |world, x| world.allreduce_one(x[0] * x[1], Sum));
    let gradient =
        |options: &str| numbers(&folder.json(&format!("grad tape.bin {options}"))[0][1]["gradient"]);
    assert_eq!(gradient(""), [3.0, 2.0, 0.0]);
    assert_eq!(gradient("--seed 0:0=1 --seed 1:0=9"), [30.0, 20.0, 0.0]);
    assert_has(&folder.tapedoc("grad tape.bin").err, &["saved before any sweep"]);
    assert_has(&folder.tapedoc("grad tape.bin --memory 0").err, &["tape.bin", "0 MiB"]);
}

#[test]
fn wrong_usage_exits_with_2_and_harms_no_file() {
    let folder = Folder::with("tour.bin");
    std::fs::write(folder.path("old"), "old").unwrap();
    for arguments in [
        "",
        "dump",
        "dump tape.bin --latex --json",
        "dump tape.bin --rows 9..3",
        "dump tape.bin --rank 2 -o old",
        "dump tape.bin --section none --csv -o old",
        "dump tape.bin -o ./tape.bin",
        "diff tape.bin",
        "diff tape.bin tape.bin tape.bin",
        "diff old tape.bin -o tape.bin",
        "grad tape.bin --seed 0:1=1",
        "grad tape.bin --shared 4",
    ] {
        let ran = folder.tapedoc(arguments);
        assert_eq!((ran.status, ran.out.as_str()), (2, ""), "{arguments}");
    }
    assert_eq!(std::fs::read(folder.path("old")).unwrap(), b"old");
    assert_eq!(folder.ok("dump tape.bin -o old"), "");
    assert_eq!(std::fs::read_to_string(folder.path("old")).unwrap(), folder.ok("dump tape.bin"));
    let ran = folder.tapedoc("check tape.bin -o no/folder");
    assert!(ran.status == 1 && ran.err.contains("no/folder"));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = Folder::with("calls.bin");
    for arguments in [
        "dump",
        "dump --json",
        "dump --csv",
        "dump --latex",
        "graph",
        "stats",
        "check",
        "grad",
        "report",
        "diff tape.bin",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command(TAPEDOC, &format!("{arguments} tape.bin"));
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn colour_help_and_completions() {
    let folder = Folder::with("tour.bin");
    assert!(!folder.ok("dump tape.bin").contains('\u{1b}'));
    assert!(
        folder
            .command(TAPEDOC, "dump tape.bin")
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    );
    assert_has(&folder.ok("--help"), &["Examples:", "Exit status"]);
    assert_has(&folder.ok("completions bash"), &["--latex"]);
}
