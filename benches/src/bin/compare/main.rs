//! Times ampi and its peers side by side and prints Markdown tables. `scripts/compare` builds them all first.

mod plot;
mod runs;
mod tables;

use std::path::PathBuf;

use benches::case::{LARGE, MEDIUM, Name};
use clap::Parser;

/// Times ampi and its peers side by side, checks every answer, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// A program with the interface of `workload`, timed in mode `tape`. It exits with 3 for a workload that
    /// it lacks. Memory is compared with `adept`'s
    #[arg(long, value_name = "NAME=PATH", value_parser = named)]
    peer: Vec<(String, PathBuf)>,
    /// The same, timed in mode `compiled`. The scalar tape is compared with `adolc-replay`
    #[arg(long, value_name = "NAME=PATH", value_parser = named)]
    replay_peer: Vec<(String, PathBuf)>,
    /// A program with the interface of `messages`
    #[arg(long, value_name = "NAME=PATH", value_parser = named)]
    messages_peer: Vec<(String, PathBuf)>,
    /// Peers to leave out
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without: Vec<String>,
    /// Run only these workloads
    #[arg(long, value_delimiter = ',')]
    only: Vec<Name>,
    /// Use small sizes, to see that everything works
    #[arg(long)]
    quick: bool,
    /// Times to go through all programs in turn; each keeps its fastest round
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Gradients after the first in each run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Where to write the plot
    #[arg(long, value_name = "FILE", default_value = "comparison.svg")]
    plot: PathBuf,
}

fn named(argument: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = argument.split_once('=').ok_or("expected NAME=PATH")?;
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-+.".contains(c)) {
        return Err("a name is made of letters, digits, '-', '+' and '.'");
    }
    Ok((name.to_owned(), path.into()))
}

fn main() -> anyhow::Result<()> {
    let mut options = Options::parse();
    for peers in [&mut options.peer, &mut options.replay_peer, &mut options.messages_peer] {
        peers.retain(|(name, _)| !options.without.contains(name));
    }
    let mut references = Vec::from(if options.quick { MEDIUM } else { LARGE });
    references.retain(|r| options.only.is_empty() || options.only.contains(&r.case.name));

    let results = references.iter().map(|r| runs::workload(&options, r)).collect::<Result<Vec<_>, _>>()?;
    tables::measurements(&runs::entrants(&options), &results);
    tables::targets(&results);
    plot::draw(&results, &options.plot)?;
    tables::messages(&runs::messages(&options)?);
    Ok(())
}
