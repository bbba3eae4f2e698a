//! Times the kinds of code that the workloads do not cover, and prints Markdown tables.

mod functions;
mod ranks;
mod serial;

use ampi::Threads;
use clap::Parser;
use functions::{
    Branches, Least, MergedBranches, MostlyPassive, Recurrence, Sparse, Tiny, Transcendental, Tridiagonal,
};
use serial::Table;

/// Times the kinds of code that the workloads do not cover, with answers checked.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose name contains this, such as `tiny`, `growth` or `ranks`
    #[arg(default_value = "")]
    filter: String,
    /// Use a hundredth of the sizes and repeats, to see that everything works
    #[arg(long)]
    quick: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let scale = if options.quick { 1 } else { 100 };
    Threads::new(1).run(|world| {
        let table = Table::start(world, &options);
        for ops in [10, 100, 1000] {
            table.row(&format!("tiny, {ops} ops"), ops / 2, 200 * scale, &Tiny)?;
        }
        table.row("exp, ln, pow and sin", 5000 * scale, 8, &Transcendental)?;
        table.row("serial recurrence", 100, 8, &Recurrence { length: 10_000 * scale })?;
        for inputs in [50, 5000].map(|inputs| inputs * scale) {
            table.restless_row(&format!("branches that change, {inputs} inputs"), inputs, &Branches)?;
        }
        table.row("branches, merged", 5000 * scale, 24, &MergedBranches)?;
        table.row("running minimum by `min`", 5000 * scale, 24, &Least { by_if: false })?;
        table.row("running minimum by `if`", 5000 * scale, 24, &Least { by_if: true })?;
        table.row("random sparse matrix", 2000 * scale, 8, &Sparse::random(2000 * scale))?;
        table.row("tridiagonal solves", 900 * scale, 8, &Tridiagonal)?;
        table.row("mostly passive", 100, 8, &MostlyPassive { points: 1000 * scale })
    })?;
    if "growth".contains(&options.filter) {
        serial::growth(options.quick)?;
    }
    if "ranks".contains(&options.filter) {
        ranks::table()?;
    }
    Ok(())
}
