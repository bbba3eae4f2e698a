//! Runs one workload and prints its answer, times and memory as JSON.

use std::path::PathBuf;

use ampi::{Options, Threads};
use benches::case::Run;
use benches::measure::{Settings, measure};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

/// Runs one workload, on threads or under mpirun, and prints its answer, times and memory as JSON.
#[derive(Parser)]
#[command(name = "workload")]
struct Arguments {
    #[command(flatten)]
    run: Run,
    /// Promise that the function depends on nothing but its inputs, so that mode compiled does not check its
    /// replays against a plain run
    #[arg(long)]
    pure: bool,
    /// Compile even where the scalar tape would be faster, as at the smallest sizes
    #[arg(long)]
    always: bool,
    /// Say on standard error why calls or steps were recorded and not replayed
    #[arg(long)]
    explain: bool,
    /// Threads to run on, when not under mpirun
    #[arg(long, value_name = "R", default_value_t = 1)]
    ranks: usize,
    /// The size of a chunk of tape
    #[arg(long, value_name = "BYTES")]
    chunk: Option<usize>,
    /// Memory for each rank's checkpoints, in mode steps
    #[arg(long, value_name = "MIB", default_value_t = 192)]
    checkpoints: usize,
    /// Keep at most this much of each rank's tape in memory, and the rest on disk
    #[arg(long, value_name = "MIB")]
    spill: Option<usize>,
    /// Save all ranks' tapes in this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    let Arguments { run, pure, always, explain, ranks, chunk, checkpoints, spill, save } = Arguments::parse();
    if let Err(complaint) = run.case.check() {
        Arguments::command().error(ErrorKind::ValueValidation, complaint).exit();
    }
    let options = chunk.into_iter().fold(Options::default(), Options::chunk_bytes);
    let bytes = |mib: usize| mib.saturating_mul(1 << 20);
    let options = spill.map(bytes).into_iter().fold(options, Options::memory_limit);
    let settings = Settings { options, checkpoints: bytes(checkpoints), always, pure, explain };
    let (rank, report) = ampi::run_with(Threads::new(ranks), |world| {
        Ok((world.rank(), measure(world, run, &settings, save.as_deref())?))
    })?;
    if rank == 0 {
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}
