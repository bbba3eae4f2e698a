//! The command line.

use std::num::ParseIntError;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tapedoc::row::Selection;
use tapedoc::{Seed, Sweep};

const EXAMPLES: &str = "\
Examples:
  tapedoc dump tape.bin --rank 0 --last 20     the end of rank 0's tape
  tapedoc dump tape.bin --latex -o tape.tex    a document for pdflatex
  tapedoc check rank-*.bin                     do the ranks' tapes fit each other?
  tapedoc stats tape.bin                       where do the memory and the messages go?
  tapedoc diff before.bin after.bin            why was the second call not replayed?
  tapedoc report tape.bin -o report.html       all of it on one page

Exit status: 0 if all is fine, 1 for a fault, a difference or a file that cannot be read, 2 for wrong usage.";

const DUMP_EXAMPLES: &str = "\
Examples:
  tapedoc dump tape.bin --rank 1 --rows 100..120 --adjoints
  tapedoc dump tape.bin --mpi --reverse
  tapedoc dump tape.bin --section flux --csv -o flux.csv";

/// Shows and checks the tapes that ampi records
#[derive(Parser)]
#[command(name = "tapedoc", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Write to this file, not to standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Read(Question),
    /// Show where the tapes of two runs part, and which branches went differently
    #[command(after_help = "Example:\n  tapedoc diff before.bin after.bin")]
    Diff {
        /// The first run's tape file
        a: PathBuf,
        /// The second run's
        b: PathBuf,
        /// Write JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(tapedoc completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum Question {
    /// Print the rows of each rank's tape, numbered from both ends
    #[command(after_help = DUMP_EXAMPLES)]
    Dump(Dump),
    /// Walk the tapes from both ends, pair their calls, and find NaNs, ties and unused inputs
    #[command(after_help = "Example:\n  tapedoc check tape.bin && echo sound")]
    Check {
        #[command(flatten)]
        summary: Summary,
        /// Run a large job again too, in memory, to find all its ties and NaNs
        #[arg(long)]
        rerun: bool,
    },
    /// Count ops, bytes, guards, calls and messages
    #[command(after_help = "Example:\n  tapedoc stats tape.bin --json")]
    Stats(Summary),
    /// Sweep the tapes on threads, and print the gradient
    #[command(after_help = "Example:\n  tapedoc grad tape.bin --seed 0:0=1 --seed 1:0=0.5")]
    Grad {
        #[command(flatten)]
        summary: Summary,
        #[command(flatten)]
        sweep: SweepOptions,
        /// Sum over the ranks the gradient by the first N inputs, which all share
        #[arg(long, value_name = "N", default_value_t = 0)]
        shared: usize,
    },
    /// Write a Graphviz graph, with ranks as clusters and messages as edges
    #[command(after_help = "Example:\n  tapedoc graph tape.bin --mpi | dot -Tsvg -o tape.svg")]
    Graph {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        filter: Filter,
    },
    /// Write a profiled job's calls as a trace for Perfetto or Chrome
    #[command(after_help = "Example:\n  AMPI_PROFILE=1 ./simulation && tapedoc trace tape.bin -o trace.json")]
    Trace(Files),
    /// Write one HTML page with the check, the memory, the messages and the timeline
    #[command(after_help = "Example:\n  tapedoc report tape.bin -o report.html")]
    Report(Files),
}

impl Question {
    pub fn files(&self) -> &[PathBuf] {
        match self {
            Self::Dump(Dump { files, .. })
            | Self::Graph { files, .. }
            | Self::Trace(files)
            | Self::Report(files) => &files.paths,
            Self::Check { summary, .. } | Self::Stats(summary) | Self::Grad { summary, .. } => {
                &summary.files.paths
            }
        }
    }
}

#[derive(Args)]
pub struct Files {
    /// The job's tape file, or one file for each rank
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Summary {
    #[command(flatten)]
    files: Files,
    /// Write JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Dump {
    #[command(flatten)]
    files: Files,
    /// Write a complete LaTeX document
    #[arg(long, group = "format")]
    pub latex: bool,
    /// Write one JSON object a row
    #[arg(long, group = "format")]
    pub json: bool,
    /// Write comma-separated values
    #[arg(long, group = "format")]
    pub csv: bool,
    /// Show the reverse sweep: last row first, and each MPI row's adjoint call
    #[arg(long)]
    reverse: bool,
    /// Sweep the tapes, and add a column of adjoints; --seed implies it
    #[arg(long)]
    adjoints: bool,
    /// The most values to list of a row's operands and results [default: 4; JSON and CSV: 1000]
    #[arg(long, value_name = "N")]
    values: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Dump {
    pub fn selection(&self) -> Selection {
        let all = self.filter.selection();
        Selection {
            reverse: self.reverse,
            adjoints: (self.adjoints || !self.sweep.seed.is_empty()).then(|| self.sweep.sweep()),
            most_values: self.values.unwrap_or(if self.json || self.csv { 1000 } else { all.most_values }),
            ..all
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only these ranks, such as 0,2
    #[arg(long, value_delimiter = ',')]
    rank: Vec<usize>,
    /// Only these forward counts, both ends included: 7, 10..20, 10.. or ..20
    #[arg(long, value_name = "RANGE", value_parser = range, visible_alias = "range")]
    rows: Option<RangeInclusive<u64>>,
    /// Only the last N rows of each rank
    #[arg(long, value_name = "N")]
    last: Option<u64>,
    /// Only rows within sections of this name
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// Only communication
    #[arg(long)]
    mpi: bool,
}

impl Filter {
    pub fn selection(&self) -> Selection {
        let all = Selection::default();
        Selection {
            ranks: self.rank.clone(),
            rows: self.rows.clone().unwrap_or(all.rows.clone()),
            last: self.last.unwrap_or(all.last),
            section: self.section.clone(),
            communication: self.mpi,
            ..all
        }
    }
}

fn range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let bound = |text: &str, open| {
        if text.is_empty() {
            Ok(open)
        } else {
            text.parse().map_err(|error: ParseIntError| error.to_string())
        }
    };
    let range = bound(first, 1)?..=bound(last, u64::MAX)?;
    if range.is_empty() { Err("the range ends before it starts".into()) } else { Ok(range) }
}

#[derive(Args)]
#[command(next_help_heading = "Sweep")]
pub struct SweepOptions {
    /// An output's weight; repeat for more [default: the saved seeds, or else 0:0=1]
    #[arg(long, value_name = "RANK:OUTPUT=WEIGHT")]
    seed: Vec<Seed>,
    /// The most memory that one rank's tape and sweep may take, and all ranks' calls together
    #[arg(long, value_name = "MIB", default_value_t = Sweep::default().memory >> 20)]
    memory: u64,
}

impl SweepOptions {
    pub fn sweep(&self) -> Sweep {
        Sweep { seeds: self.seed.clone(), memory: self.memory.saturating_mul(1 << 20) }
    }
}
