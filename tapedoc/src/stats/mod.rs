//! Where a job's memory and messages go.

mod text;
mod traffic;

use std::collections::BTreeMap;

use serde::Serialize;
use tape::record::{Frame, Op, Section};

pub(crate) use text::{Table, bytes};
use traffic::Sent;
pub use traffic::Traffic;

use crate::call::Call;
use crate::guard::{self, Outcomes, Site};
use crate::job::Rank;
use crate::row::Source;
use crate::timeline::{self, Time};
use crate::{Job, Result};

/// Sums over the ranks whose tapes are here.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// All records.
    pub total: Size,
    /// By rank.
    pub ranks: Vec<RankStats>,
    /// By operation, MPI call or other kind of record, most bytes first.
    pub kinds: Vec<Share>,
    /// By innermost section, most bytes first. Records outside any have the empty name.
    pub sections: Vec<Share>,
    /// By the place of the guard, most first.
    pub guards: Vec<GuardStats>,
    /// By MPI call and what it did.
    pub calls: Vec<CallStats>,
    /// The pairs of ranks that exchange values, in the recorded run.
    pub forward: Vec<Traffic>,
    /// The same for one reverse sweep.
    pub reverse: Vec<Traffic>,
    /// If the job was profiled, the time in each call, most first.
    pub times: Vec<Time>,
}

/// An amount of tape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Size {
    /// Records of every kind.
    pub records: u64,
    /// Those that are elementary operations.
    pub ops: u64,
    /// The memory that the records take.
    pub bytes: u64,
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Size) {
        *self = Size {
            records: self.records + other.records,
            ops: self.ops + other.ops,
            bytes: self.bytes + other.bytes,
        };
    }
}

/// One rank's tape.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankStats {
    /// The rank.
    pub rank: usize,
    /// Its rows in a dump.
    pub rows: u64,
    /// Its inputs.
    pub inputs: u64,
    /// Its outputs.
    pub outputs: usize,
    /// Its chunks.
    pub chunks: u64,
    /// Its records.
    #[serde(flatten)]
    pub size: Size,
}

/// A named share of the tapes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// The kind or section.
    pub name: String,
    /// Where a section is.
    #[serde(flatten)]
    pub source: Option<Source>,
    /// Its records.
    #[serde(flatten)]
    pub size: Size,
}

/// The guards of one place in the program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GuardStats {
    /// Where they are.
    #[serde(flatten)]
    pub site: Site,
    /// How they went.
    #[serde(flatten)]
    pub outcomes: Outcomes,
}

/// The records that one MPI call made in one role.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CallStats {
    /// The lower-case MPI name.
    pub call: String,
    /// As in [`Mpi::role`](crate::row::Mpi::role).
    pub role: &'static str,
    /// How often, counting each rank's.
    pub calls: u64,
    /// The bytes that they sent, counting a block once for each rank that gets it.
    pub bytes: u64,
    /// The bytes of the adjoints that come back.
    pub reverse_bytes: u64,
}

/// Reads every page once.
///
/// # Errors
/// If a file is damaged.
pub fn gather(job: &Job) -> Result<Stats> {
    job.ensure_undamaged()?;
    let mut tally = Tally::default();
    let ranks: Vec<_> = job.ranks.iter().map(|rank| tally.rank(rank)).collect::<Result<_>>()?;
    let mut total = Size::default();
    ranks.iter().for_each(|rank| total += rank.size);
    let kinds = tally.kinds.into_iter().map(|(name, size)| Share { name: name.into(), source: None, size });
    let sections = tally.sections.into_iter().map(|(section, size)| Share {
        name: section.map(|(name, ..)| name.into()).unwrap_or_default(),
        source: section.map(|(_, file, line)| Source { file: file.into(), line }),
        size,
    });
    let mut guards: Vec<_> =
        tally.guards.into_iter().map(|(site, outcomes)| GuardStats { site, outcomes }).collect();
    guards.sort_by_key(|own| std::cmp::Reverse(own.outcomes.guards));
    tally.reverse.sort_by_key(|own| (own.from, own.to));
    Ok(Stats {
        total,
        ranks,
        kinds: largest_first(kinds),
        sections: largest_first(sections),
        guards,
        calls: tally.calls.into_values().collect(),
        forward: tally.forward,
        reverse: tally.reverse,
        times: timeline::times(job)?,
    })
}

fn largest_first(shares: impl Iterator<Item = Share>) -> Vec<Share> {
    let mut shares: Vec<_> = shares.filter(|share| share.size.records > 0).collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.size.bytes));
    shares
}

#[derive(Default)]
struct Tally<'a> {
    kinds: BTreeMap<&'a str, Size>,
    sections: BTreeMap<Option<(&'a str, &'a str, u32)>, Size>,
    guards: BTreeMap<Site, Outcomes>,
    calls: BTreeMap<(&'a str, &'static str), CallStats>,
    /// By the rank that is being read.
    sent: Sent<'a>,
    forward: Vec<Traffic>,
    reverse: Vec<Traffic>,
}

impl<'a> Tally<'a> {
    fn rank(&mut self, rank: &'a Rank) -> Result<RankStats> {
        let own = rank.description();
        // One for each section, then one for outside.
        let sections = vec![Size::default(); own.sections.len() + 1];
        let index = |section: Option<u32>| section.map_or(own.sections.len(), |tag| tag as usize);
        let mut sums = (vec![Size::default(); Op::ALL.len()], sections, guard::Tally::new(rank, true));
        rank.for_each_stretch(
            &mut sums,
            |(ops, sections, guards), records, section| {
                let mut stretch = Size::default();
                records.steps(
                    #[inline(always)]
                    |step| {
                        let size = Size { records: 1, ops: 1, bytes: step.bytes() as u64 };
                        ops[step.op() as usize] += size;
                        stretch += size;
                        guards.step(&step, section);
                    },
                );
                sections[index(section)] += stretch;
            },
            |(_, sections, _), frame, section| {
                sections[index(section)] += self.frame(rank, frame)?;
                Ok(())
            },
        )?;
        for (forward, reverse) in std::mem::take(&mut self.sent).finish(rank.number, rank.job_size) {
            self.forward.push(forward);
            self.reverse.push(reverse);
        }
        let (ops, sections, guards) = sums;
        for (site, outcomes) in guards.finish() {
            *self.guards.entry(site).or_default() += outcomes;
        }
        for (op, size) in Op::ALL.iter().zip(ops) {
            *self.kinds.entry(op.name()).or_default() += size;
        }
        let mut size = Size::default();
        for (tag, share) in sections.into_iter().enumerate() {
            let key = own.sections.get(tag).map(|Section { name, file, line }| (&name[..], &file[..], *line));
            *self.sections.entry(key).or_default() += share;
            size += share;
        }
        let (rows, inputs, chunks) = (rank.row_count(), own.end.inputs, own.end.chunks);
        Ok(RankStats { rank: rank.number, rows, inputs, outputs: own.values.len(), chunks, size })
    }

    fn frame(&mut self, rank: &'a Rank, frame: &Frame<'_>) -> Result<Size> {
        let call = rank.call(frame)?;
        let size = Size { records: 1, ops: 0, bytes: frame.bytes() as u64 };
        *self.kinds.entry(call.as_ref().map_or(rank.name_of(frame), |call| &call.site.call)).or_default() +=
            size;
        call.inspect(|call| self.call(call));
        Ok(size)
    }

    fn call(&mut self, call: &Call<'a>) {
        let (name, role) = (&call.site.call, call.role());
        let new = || CallStats { call: name.clone(), role, ..CallStats::default() };
        let stats = self.calls.entry((name, role)).or_insert_with(new);
        stats.calls += 1;
        for (peers, count) in call.sends() {
            let elements = [call.record.element_bytes, call.record.element_vars.saturating_mul(8)];
            let [bytes, reverse_bytes] =
                elements.map(|element| (count as u64).saturating_mul(element as u64));
            for (total, each) in [(&mut stats.bytes, bytes), (&mut stats.reverse_bytes, reverse_bytes)] {
                *total = total.saturating_add(each.saturating_mul(peers.len() as u64));
            }
            self.sent.add((call.digest, &call.communicator.members), peers, [1, bytes, reverse_bytes]);
        }
    }
}
