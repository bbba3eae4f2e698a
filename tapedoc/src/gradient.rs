//! The gradient of a saved job.

use std::io::{self, Write};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::{Error, Job, Number, Result, Sweep};

/// One rank's share of the gradient.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gradient {
    /// Whose share.
    pub rank: usize,
    /// The values of its outputs.
    pub outputs: Vec<Number>,
    /// Their weights in the objective.
    pub seeds: Vec<Number>,
    /// The derivative of the objective by each of its inputs.
    pub gradient: Vec<Number>,
}

/// Sweeps the job on threads. The first `shared` inputs are parameters that all ranks share: each rank gets
/// their summed gradient.
///
/// # Errors
/// If a rank is missing, damaged or over the memory limit, or holds a user's external record.
pub fn run(job: &Job, sweep: &Sweep, shared: usize) -> Result<Vec<Gradient>> {
    if let Some(rank) = job.ranks.iter().find(|rank| rank.description().end.inputs < shared as u64) {
        return Err(Error::Usage(format!("rank {} has fewer than {shared} inputs to share", rank.number)));
    }
    let swept = sweep.run(job, |tape, seeds| Ok((seeds.to_vec(), tape.reverse(seeds)?)))?;
    let sums: Vec<f64> = (0..shared).map(|input| swept.iter().map(|(_, own)| own[input]).sum()).collect();
    let numbers = |values: &[f64]| values.iter().map(|&value| Number(Some(value))).collect();
    let shares = job.ranks.iter().zip(swept).map(|(rank, (seeds, mut gradient))| {
        gradient[..shared].copy_from_slice(&sums);
        let outputs = numbers(&rank.description().values);
        Gradient { rank: rank.number, outputs, seeds: numbers(&seeds), gradient: numbers(&gradient) }
    });
    Ok(shares.collect())
}

/// Writes a line for each input.
///
/// # Errors
/// Those of `out`.
pub fn write_text(shares: &[Gradient], out: impl Write) -> io::Result<()> {
    let mut out = TabWriter::new(out);
    writeln!(out, "rank\tinput\tgradient")?;
    for share in shares {
        for (input, derivative) in share.gradient.iter().enumerate() {
            writeln!(out, "{}\t{input}\t{derivative}", share.rank)?;
        }
    }
    out.flush()
}
