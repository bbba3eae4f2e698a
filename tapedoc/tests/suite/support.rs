//! Recording jobs, and running the command on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use ampi::{Comm, Options, Recording, Threads, Var};
use serde_json::Value;
use tempfile::TempDir;

/// A folder that commands run in.
pub struct Folder(TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn committed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tapes").join(name)
}

impl Folder {
    pub fn new() -> Self {
        Folder(TempDir::new().unwrap())
    }

    /// With a committed tape as `tape.bin`.
    pub fn with(name: &str) -> Self {
        let folder = Self::new();
        std::fs::copy(committed(name), folder.path("tape.bin")).unwrap();
        folder
    }

    /// With `program`, recorded but not swept, as `tape.bin`. Each rank's inputs are `rank + (1, 2, 3)`.
    pub fn recording(ranks: usize, program: impl Fn(&Comm, &[Var]) -> ampi::Result<Var> + Sync) -> Self {
        let folder = Self::new();
        let save = |world: &Comm| {
            let x = [1.0, 2.0, 3.0].map(|x| x + world.rank() as f64);
            let driver = world.driver().options(Options::default().chunk_bytes(4096));
            world.save(&driver.record(&x, |x| program(world, x))?, folder.path("tape.bin"))
        };
        Threads::new(ranks).run(save).unwrap();
        folder
    }

    /// Saves a serial program's tape.
    pub fn save(&self, name: &str, x: &[f64], program: impl FnOnce(&[Var]) -> Var) {
        let recording = Recording::start();
        let y = program(&recording.inputs(x));
        recording.finish(&[y]).unwrap().save(self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    pub fn run(&self, program: &str, arguments: &str) -> Ran {
        let output = self.command(program, arguments).output();
        let output = output
            .unwrap_or_else(|error| panic!("cannot run {program}, which scripts/test installs: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status.code().unwrap(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    pub fn tapedoc(&self, arguments: &str) -> Ran {
        self.run(TAPEDOC, arguments)
    }

    /// The output of a `tapedoc` that succeeds.
    pub fn ok(&self, arguments: &str) -> String {
        self.tapedoc(arguments).ok()
    }

    /// Its lines, as JSON.
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        self.ok(&format!("{arguments} --json"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub const TAPEDOC: &str = env!("CARGO_BIN_EXE_tapedoc");

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.out, self.err);
        self.out
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}
