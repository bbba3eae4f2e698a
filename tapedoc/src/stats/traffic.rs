//! Who sends how much to whom. A collective joins every pair of its ranks, so sums are kept for runs of ranks.

use std::collections::BTreeMap;
use std::ops::Range;

use ampi::record::Members;
use serde::Serialize;

/// A job of up to this many ranks has an entry for each pair.
const PAIRED_RANKS: usize = 64;

/// What one rank sends to another. Each block of a collective counts as a message.
///
/// In a job of over 64 ranks, one entry stands for a run of senders or of receivers that all have these amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The sender's rank in the job.
    pub from: usize,
    /// How many senders there are, from that one on.
    #[serde(skip_serializing_if = "is_one")]
    pub senders: usize,
    /// The receiver's rank in the job.
    pub to: usize,
    /// How many receivers there are, from that one on.
    #[serde(skip_serializing_if = "is_one")]
    pub receivers: usize,
    /// How many messages, for each pair.
    pub messages: u64,
    /// Their bytes.
    pub bytes: u64,
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

/// Messages, their bytes, and the bytes of their adjoints.
pub(super) type Amount = [u64; 3];

/// What one rank sends.
#[derive(Default)]
pub(super) struct Sent<'a> {
    /// By the digest of a communicator's members, and a run of them: those members, and what each of the run gets.
    runs: BTreeMap<(u64, usize, usize), (&'a Members, Amount)>,
}

impl<'a> Sent<'a> {
    pub fn add(&mut self, (digest, members): (u64, &'a Members), to: Range<usize>, amount: Amount) {
        let (_, total) = self.runs.entry((digest, to.start, to.end)).or_insert((members, [0; 3]));
        *total = std::array::from_fn(|k| total[k].saturating_add(amount[k]));
    }

    /// The forward and the reverse traffic, by rising peer.
    pub fn finish(self, rank: usize, job_size: usize) -> impl Iterator<Item = (Traffic, Traffic)> {
        let runs = self.by_run_of_the_job().into_iter().flat_map(move |(peers, amount)| {
            let len = if job_size <= PAIRED_RANKS { 1 } else { peers.len() };
            peers.step_by(len).map(move |peer| (peer, len, amount))
        });
        runs.map(move |(peer, len, [messages, bytes, reverse_bytes])| {
            (
                Traffic { from: rank, senders: 1, to: peer, receivers: len, messages, bytes },
                Traffic { from: peer, senders: len, to: rank, receivers: 1, messages, bytes: reverse_bytes },
            )
        })
    }

    /// The runs do not overlap.
    fn by_run_of_the_job(self) -> Vec<(Range<usize>, Amount)> {
        // How much more each rank gets than the one before it.
        let mut steps = BTreeMap::<usize, [i128; 3]>::new();
        for ((_, start, end), (members, amount)) in self.runs {
            let mut add = |ranks: Range<usize>| {
                for (rank, sign) in [(ranks.start, 1), (ranks.end, -1)] {
                    let step = steps.entry(rank).or_default();
                    *step = std::array::from_fn(|k| step[k] + sign * i128::from(amount[k]));
                }
            };
            match members {
                Members::First(_) => add(start..end),
                Members::Listed(ranks) => {
                    ranks[start..end]
                        .chunk_by(|a, b| a + 1 == *b)
                        .for_each(|run| add(run[0]..run[0] + run.len()));
                }
            }
        }
        let (mut runs, mut start, mut level) = (Vec::new(), 0, [0; 3]);
        for (rank, step) in steps.into_iter().filter(|(_, step)| *step != [0; 3]) {
            if level[0] > 0 {
                runs.push((start..rank, level.map(|sum| u64::try_from(sum).unwrap_or(u64::MAX))));
            }
            (start, level) = (rank, std::array::from_fn(|k| level[k] + step[k]));
        }
        runs
    }
}
