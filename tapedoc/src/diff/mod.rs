//! Where the tapes of two runs part.

mod parting;
mod text;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::guard::{Outcomes, Site, Tally};
use crate::job::Rank;
use crate::row::{Row, Source, rows_between};
use crate::sweep::Trace;
use crate::{Job, Result};

/// The rows of context before a difference, and after it.
const CONTEXT: (u64, u64) = (3, 2);

/// How two jobs differ. Each pair holds what is true of the first, then of the second.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The names of their files.
    pub files: [String; 2],
    /// The versions of those files' format.
    pub versions: [u32; 2],
    /// How many ranks the jobs had. If that differs, nothing else is compared.
    pub sizes: [usize; 2],
    /// The ranks whose tapes only one of them holds.
    pub unmatched: [Vec<usize>; 2],
    /// How many pairs of tapes were compared.
    pub compared: usize,
    /// One for each pair that differs.
    pub partings: Vec<Parting>,
}

/// Where two tapes first differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Parting {
    /// Whose tapes. These are equal, unless each file holds a single rank.
    pub ranks: [usize; 2],
    /// The forward counts of the rows. Chunk ends are rows, so these need not be equal.
    pub rows: [u64; 2],
    /// What differs there.
    pub cause: Cause,
    /// The lines on which the innermost sections there begin.
    pub section_lines: [Option<Source>; 2],
    /// Those rows, and a few around them.
    pub context: [Vec<Row>; 2],
    /// The places whose guards went differently, anywhere on the tapes.
    pub places: Vec<Flips>,
    #[serde(skip)]
    row_counts: [u64; 2],
}

/// What differs between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A guard's condition is true on one tape and false on the other.
    Outcome,
    /// A guard is on another exact value.
    GuardedValue,
    /// The operation, kind of record, section or external.
    Operation,
    /// The values that it reads, or the number that it makes.
    Operands,
    /// A constant operand.
    Constant,
    /// An MPI call or its arguments.
    Communication,
}

/// A place whose guards went differently.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Flips {
    /// Where it is.
    #[serde(flatten)]
    pub site: Site,
    /// How they went on each tape. If these counts are equal, the order or the exact values differ.
    pub outcomes: [Outcomes; 2],
}

impl Diff {
    /// Whether the jobs recorded the same.
    pub fn is_same(&self) -> bool {
        self.sizes[0] == self.sizes[1] && self.unmatched.iter().all(Vec::is_empty) && self.partings.is_empty()
    }
}

/// Compares the tapes rank by rank, a page at a time. The values of inputs and the ends of chunks do not count.
///
/// # Errors
/// If a file is damaged.
pub fn run(first: &Job, second: &Job) -> Result<Diff> {
    let jobs = [first, second];
    jobs.iter().try_for_each(|job| job.ensure_undamaged())?;
    let mut diff = Diff {
        files: jobs.map(Job::title),
        versions: jobs.map(|job| job.ranks[0].part.version()),
        sizes: jobs.map(|job| job.size),
        unmatched: Default::default(),
        compared: 0,
        partings: Vec::new(),
    };
    if first.size != second.size {
        return Ok(diff);
    }
    let mut pairs = vec![[0, 0]];
    if jobs.iter().any(|job| job.ranks.len() > 1) {
        let pair = |(index, rank): (usize, &Rank)| Some([index, second.position(rank.number)?]);
        pairs = first.ranks.iter().enumerate().filter_map(pair).collect();
        diff.unmatched = [(first, second), (second, first)].map(|(own, other)| {
            own.ranks.iter().map(|rank| rank.number).filter(|&rank| other.position(rank).is_none()).collect()
        });
    }
    diff.compared = pairs.len();
    let mut replays = None;
    for pair in pairs {
        let ranks = [0, 1].map(|side| &jobs[side].ranks[pair[side]]);
        if let Some((rows, cause)) = parting::find(ranks)? {
            let replays = replays.get_or_insert_with(|| jobs.map(Job::replayed_values));
            let values = [0, 1].map(|side| replays[side].as_ref().map(|all| &all[pair[side]]));
            diff.partings.push(describe(ranks, values, rows, cause)?);
        }
    }
    Ok(diff)
}

fn describe(ranks: [&Rank; 2], values: [Option<&Trace>; 2], rows: [u64; 2], cause: Cause) -> Result<Parting> {
    let context = |side: usize| {
        rows_between(ranks[side], rows[side].saturating_sub(CONTEXT.0)..=rows[side] + CONTEXT.1, values[side])
    };
    let by_line = ranks.iter().all(|rank| rank.part.version() > 1);
    let tallies = [Tally::of(ranks[0], by_line)?, Tally::of(ranks[1], by_line)?];
    let sites: BTreeSet<_> = tallies.iter().flat_map(|tally| tally.keys()).collect();
    let flips = |site: &Site| {
        let outcomes = tallies.each_ref().map(|tally| tally.get(site).copied().unwrap_or_default());
        (outcomes[0] != outcomes[1]).then(|| Flips { site: site.clone(), outcomes })
    };
    let context = [context(0)?, context(1)?];
    let section_line = |side: usize| {
        ranks[side].section_source(context[side].iter().find(|row| row.forward == rows[side])?.section_tag)
    };
    Ok(Parting {
        ranks: ranks.map(|rank| rank.number),
        rows,
        cause,
        section_lines: [0, 1].map(section_line),
        context,
        places: sites.into_iter().filter_map(flips).collect(),
        row_counts: ranks.map(Rank::row_count),
    })
}
