//! Runs one piece of test code on threads and, with the feature `mpi`, under a real launcher.
//!
//! A test that needs MPI launches its own executable, filtered to itself. In the launched processes
//! the same test runs again and takes the other branch. `scripts/mpirun` is the launcher.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use ampi::{Comm, Result, Threads};
use wait_timeout::ChildExt;

const TIME_OUT: Duration = Duration::from_secs(240);
const LAUNCHED: &str = "AMPI_TEST_LAUNCHED";
const PASSED: &str = "a rank passed every case";

/// Test code for a fixed number of ranks.
#[derive(Clone, Copy)]
pub struct Case {
    /// What to call it when it fails.
    pub name: &'static str,
    /// How many ranks it needs.
    pub ranks: usize,
    /// What each rank runs.
    pub body: fn(&Comm) -> Result<()>,
}

impl Case {
    /// Runs it with buffered sends, and then with synchronous ones under perturbed schedules.
    pub fn passes_on_threads(self) {
        let threads = Threads::new(self.ranks);
        let perturbed = (0..3).map(|seed| threads.synchronous(true).perturbed(seed));
        for threads in [threads].into_iter().chain(perturbed) {
            if let Err(error) = threads.run(self.body) {
                panic!("on {threads:?}: {error}");
            }
        }
    }
}

/// How a launch ended.
pub struct Launch {
    /// Whether every process exited with 0.
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub output: String,
}

/// Whether this process was started by [`relaunch`] or [`mpirun`].
pub fn is_launched() -> bool {
    std::env::var_os(LAUNCHED).is_some()
}

/// Runs the calling test again on `ranks` MPI processes, with `environment` added.
///
/// # Panics
/// If the launcher cannot be started, or takes too long.
pub fn mpirun(ranks: usize, environment: &[(&str, &str)]) -> Launch {
    mpirun_with(&[], ranks, environment)
}

/// Like [`mpirun`], with `options` for the launcher.
pub fn mpirun_with(options: &[&str], ranks: usize, environment: &[(&str, &str)]) -> Launch {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mpirun"));
    // Tests run side by side, and so must share the cores.
    command.args(options).arg("-n").arg(ranks.to_string()).arg(std::env::current_exe().unwrap()).envs([
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ]);
    // Launchers that start together race to create a shared session folder.
    let folder = tempfile::tempdir().unwrap();
    command.env("TMPDIR", folder.path());
    finish(command, environment)
}

/// Runs the calling test again in a process of its own, with `environment` added.
///
/// # Panics
/// If that takes too long.
pub fn relaunch(environment: &[(&str, &str)]) -> Launch {
    finish(Command::new(std::env::current_exe().unwrap()), environment)
}

fn finish(mut command: Command, environment: &[(&str, &str)]) -> Launch {
    let thread = std::thread::current();
    let test = thread.name().expect("the test runner names each thread after its test");
    let mut log = tempfile::tempfile().unwrap();
    command.args([test, "--exact", "--nocapture"]).env(LAUNCHED, "1").envs(environment.iter().copied());
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let status = child.wait_timeout(TIME_OUT).unwrap();
    if status.is_none() {
        // A launcher that is asked to stop takes its ranks with it; one that is killed may not.
        Command::new("kill").arg(child.id().to_string()).status().unwrap();
        child.wait().unwrap();
    }
    let mut output = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut output)).unwrap();
    let output = String::from_utf8_lossy(&output).into_owned();
    let status = status.unwrap_or_else(|| panic!("{command:?} took more than {TIME_OUT:?}:\n{output}"));
    Launch { succeeded: status.success(), output }
}

/// Runs `program` on `ranks` MPI processes, and checks that each of them reaches its end.
pub fn passes_under_mpirun(ranks: usize, program: impl Fn(&Comm) -> Result<()> + Sync) {
    if is_launched() {
        ampi::run(program).unwrap();
        return println!("{PASSED}");
    }
    let Launch { succeeded, output } = mpirun(ranks, &[]);
    assert!(succeeded && output.matches(PASSED).count() == ranks, "{output}");
}

/// Runs all cases in one launch, each on a communicator of as many ranks as it needs.
pub fn all_pass_under_mpirun(cases: &[Case]) {
    passes_under_mpirun(cases.iter().map(|case| case.ranks).max().expect("there are cases"), |world| {
        cases.iter().try_for_each(|case| {
            let takes_part = world.rank() < case.ranks;
            let part = world.split(usize::from(takes_part), 0)?;
            if world.rank() == 0 {
                eprintln!("case {}", case.name);
            }
            if takes_part { (case.body)(&part) } else { Ok(()) }
        })
    });
}

/// Checks that the job ends on threads with an error that says all of `expected`.
pub fn fails_on_threads(case: Case, expected: &[&str]) {
    let message = Threads::new(case.ranks).run(case.body).expect_err("the job succeeded").to_string();
    assert!(expected.iter().all(|part| message.contains(part)), "expected {expected:?} in: {message}");
}

/// Checks that the job is aborted under MPI with a message that says all of `expected`.
pub fn fails_under_mpirun(case: Case, expected: &[&str]) {
    if is_launched() {
        return ampi::run(case.body).unwrap();
    }
    let Launch { succeeded, output } = mpirun(case.ranks, &[]);
    let said = output.contains("ampi: ") && expected.iter().all(|part| output.contains(part));
    assert!(!succeeded && said, "expected a failure with {expected:?} in:\n{output}");
}

/// Declares cases as `fn name(world: RANKS) { .. }`. Each becomes a test on threads, and together they
/// make one test under `mpirun`.
#[macro_export]
macro_rules! cases {
    ($(fn $name:ident($world:ident: $ranks:literal) $body:block)*) => {
        $(fn $name($world: &ampi::Comm) -> ampi::Result<()> $body)*

        mod on_threads {
            $(#[test]
            fn $name() {
                $crate::launch::Case { name: stringify!($name), ranks: $ranks, body: super::$name }.passes_on_threads();
            })*
        }

        #[cfg(feature = "mpi")]
        #[test]
        fn under_mpirun() {
            let cases = [$($crate::launch::Case { name: stringify!($name), ranks: $ranks, body: $name }),*];
            $crate::launch::all_pass_under_mpirun(&cases);
        }
    };
}

/// Declares jobs that must fail, as `fn name(world: RANKS) -> ["words", "of the message"] { .. }`. Each
/// becomes a test on threads and one under `mpirun`.
#[macro_export]
macro_rules! failures {
    ($(fn $name:ident($world:ident: $ranks:literal) -> $expected:tt $body:block)*) => {$(
        mod $name {
            use super::*;

            fn body($world: &ampi::Comm) -> ampi::Result<()> $body

            const CASE: $crate::launch::Case = $crate::launch::Case { name: stringify!($name), ranks: $ranks, body };

            #[test]
            fn on_threads() {
                $crate::launch::fails_on_threads(CASE, &$expected);
            }

            #[cfg(feature = "mpi")]
            #[test]
            fn under_mpirun() {
                $crate::launch::fails_under_mpirun(CASE, &$expected);
            }
        }
    )*};
}
