//! Running a benchmark program and reading what it prints.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

/// A command that runs `program` on `ranks` MPI processes of this machine, and ends them after `seconds`.
///
/// The launcher is `$AMPI_TEST_MPIRUN`, or `mpirun`. Open MPI and MPICH both read `MPIEXEC_TIMEOUT`.
pub fn mpirun(ranks: usize, seconds: u32, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(std::env::var_os("AMPI_TEST_MPIRUN").unwrap_or("mpirun".into()));
    command
        .env("MPIEXEC_TIMEOUT", seconds.to_string())
        .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
        .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
        .env("OMPI_MCA_pml", "ob1")
        .env("OMPI_MCA_btl", "self,vader")
        .env("UCX_TLS", "self,sm")
        .args(["-n", &ranks.to_string()])
        .arg(program.as_ref());
    command
}

/// Runs a command and parses the JSON objects it prints, of which there must be at least one.
///
/// # Errors
/// If it cannot start, fails, or prints anything else.
pub fn reports<T: DeserializeOwned>(command: &mut Command) -> anyhow::Result<Vec<T>> {
    // Launchers that start together would race to create a shared session folder.
    let folder = tempfile::tempdir()?;
    let output =
        command.env("TMPDIR", folder.path()).output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{errors}", output.status);
    let reports: Vec<T> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()
        .with_context(|| format!("{command:?} printed {}", String::from_utf8_lossy(&output.stdout)))?;
    ensure!(!reports.is_empty(), "{command:?} printed nothing");
    Ok(reports)
}
