//! Running a benchmark program and reading what it prints.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

use crate::case::NOT_OFFERED;

/// A command that runs `program` on `ranks` MPI processes of this machine, and ends them after `seconds`.
pub fn mpirun(ranks: usize, seconds: u32, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mpirun"));
    command
        .env("MPIEXEC_TIMEOUT", seconds.to_string())
        .args(["-n", &ranks.to_string()])
        .arg(program.as_ref());
    command
}

/// Runs a command and parses the JSON objects it prints, of which there must be at least one.
///
/// # Errors
/// If it cannot start, fails, or prints anything else.
pub fn reports<T: DeserializeOwned>(command: &mut Command) -> anyhow::Result<Vec<T>> {
    reports_if_offered(command)?.with_context(|| format!("{command:?} is not offered"))
}

/// Like [`reports`], but gives `None` if the program exits with [`NOT_OFFERED`].
///
/// # Errors
/// As for `reports`.
pub fn reports_if_offered<T: DeserializeOwned>(command: &mut Command) -> anyhow::Result<Option<Vec<T>>> {
    // Launchers that start together would race to create a shared session folder.
    let folder = tempfile::tempdir()?;
    let output =
        command.env("TMPDIR", folder.path()).output().with_context(|| format!("cannot start {command:?}"))?;
    if output.status.code() == Some(NOT_OFFERED) {
        return Ok(None);
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{errors}", output.status);
    let reports: Vec<T> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()
        .with_context(|| format!("{command:?} printed {}", String::from_utf8_lossy(&output.stdout)))?;
    ensure!(!reports.is_empty(), "{command:?} printed nothing");
    Ok(Some(reports))
}
