//! Times several directions at once, implicit steps and other crates' types, and prints Markdown tables.

mod directions;
#[cfg(feature = "ecosystem")]
mod ecosystem;
mod implicit;

use ampi::{Error, Result, Threads};
use benches::timing::repeated;
use clap::Parser;

/// Times several directions at once, implicit steps and, with the feature `ecosystem`, other crates' types.
#[derive(Parser)]
struct Options {
    /// Use tiny sizes, to see that everything works
    #[arg(long)]
    quick: bool,
}

/// The milliseconds of the fastest warm run, and what it gave.
fn best<R>(mut work: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
    repeated(4, Ok, |_| work().map(|result| (0.0, result))).map(|(report, result)| (report.best_ms, result))
}

fn ensure_close(what: &str, found: &[f64], expected: &[f64]) -> Result<()> {
    let size = expected.iter().fold(0.0, |size, entry| entry.abs().max(size));
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-7 * size);
    if close && found.len() == expected.len() {
        Ok(())
    } else {
        Err(Error::other(format!("{what}: the answers differ")))
    }
}

fn main() -> Result<()> {
    let Options { quick } = Options::parse();
    let tables = Threads::new(1).run(|world| {
        directions::table(world, quick)?;
        implicit::table(world, if quick { 100 } else { 20_000 })?;
        #[cfg(feature = "ecosystem")]
        ecosystem::table(world, if quick { 5 } else { 120 })?;
        Ok(())
    });
    tables.map(drop)
}
