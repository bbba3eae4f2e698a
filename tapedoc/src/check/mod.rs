//! Whether a job's tapes are sound, fit each other, and can give a useful gradient.

mod backward;
mod end;
mod finite;
mod meeting;
mod pairs;
mod reach;
mod ties;
mod uses;
mod walks;

use std::fmt;

use serde::Serialize;

use crate::row::Source;
use crate::text::plural;
use crate::{Job, Number, Result, printable};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The gradient cannot be computed, or is not finite.
    Fault,
    /// It can, but may not be the one intended.
    Warning,
    /// The gradient is one of several that could be meant, or something was not checked.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A row, and the line that made it if that is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// Whose tape.
    pub rank: usize,
    /// The forward count.
    pub row: u64,
    /// The line of its MPI call or guard, or of the section that it is in.
    #[serde(flatten)]
    pub source: Option<Source>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}, row {}", self.rank, self.row)?;
        self.source.iter().try_for_each(|source| write!(f, " ({source})"))
    }
}

/// One thing that the check found. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// Where it is, unless it concerns the whole job.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// What it is.
    pub message: String,
}

impl Finding {
    fn new(severity: Severity, place: impl Into<Option<Place>>, message: impl Into<String>) -> Self {
        Finding { severity, place: place.into(), message: message.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        write!(f, "{}: {}", self.severity, printable(&(place + &self.message)))
    }
}

/// What the check did and found. It prints as a summary on one line.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The ranks that were walked.
    pub ranks: usize,
    /// The rows that were walked from each end.
    pub rows: u64,
    /// The messages whose two ends were compared.
    pub messages: u64,
    /// The collectives whose members were compared.
    pub collectives: u64,
    /// The most severe first.
    pub findings: Vec<Finding>,
}

impl Outcome {
    /// Whether no finding is a fault.
    pub fn is_fine(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity != Severity::Fault)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: walked {} of {} from both ends; paired {} and {}",
            if self.is_fine() { "ok" } else { "FAILED" },
            plural(self.rows, "row"),
            plural(self.ranks, "rank"),
            plural(self.messages, "message"),
            plural(self.collectives, "collective"),
        )
    }
}

/// Walks every tape forwards and, on a second thread, backwards.
///
/// # Errors
/// If a file is damaged.
pub fn run(job: &Job) -> Result<Outcome> {
    job.ensure_undamaged()?;
    let replay = job.replayed_values();
    let (forward, backward) = std::thread::scope(|scope| {
        let forward = scope.spawn(|| job.ranks.iter().map(walks::forward).collect::<Result<Vec<_>>>());
        let backward = backward::walk(job, replay.as_deref());
        (forward.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), backward)
    });
    let (forward, (backward, mut outcome)) = (forward?, backward?);
    let (backward, uses): (Vec<_>, Vec<_>) = backward.into_iter().unzip();
    for ((rank, forward), backward) in job.ranks.iter().zip(&forward).zip(&backward) {
        outcome.ranks += 1;
        outcome.rows += forward.rows;
        outcome.findings.extend(walks::compare(rank, forward, backward));
        rank.part.attachment_names().try_for_each(|name| rank.part.attachment(name).map(drop))?;
    }
    let is_paired = outcome.is_fine();
    outcome.findings.extend(finite::search(job, &forward, &uses, is_paired, replay.as_deref())?);
    outcome.findings.extend(seeded_everywhere(job));
    if !job.has_all_ranks() {
        let (here, size) = (job.ranks.len(), job.size);
        let message =
            format!("only {here} of {size} ranks' tapes are here; calls with the others were not paired");
        outcome.findings.push(Finding::new(Severity::Note, None, message));
    }
    outcome.findings.sort_by_key(|finding| finding.severity);
    Ok(outcome)
}

/// The commonest cause of a wrong gradient.
fn seeded_everywhere(job: &Job) -> Option<Finding> {
    let first = job.ranks[0].description();
    let is_seeded_alike = |output: usize| {
        job.ranks.iter().map(|rank| rank.description()).all(|own| {
            let seed = own.seeds.as_ref().and_then(|seeds| seeds.get(output));
            seed.is_some_and(|&seed| seed != 0.0) && own.values[output] == first.values[output]
        })
    };
    let output = (0..first.values.len()).find(|&output| job.ranks.len() > 1 && is_seeded_alike(output))?;
    let message = format!(
        "every rank seeds output {output}, and it is {:.6} on all; if it is one allreduced objective, it is \
         counted {} times: seed it on one rank",
        Number(Some(first.values[output])),
        job.size
    );
    Some(Finding::new(Severity::Warning, None, message))
}
