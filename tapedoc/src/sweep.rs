//! Sweeping a saved job, with a thread for each rank.

use std::str::FromStr;

use ampi::Threads;
use ampi::record::{self, Action, Phase};
use tape::Tape;
use tape::record::{FrameKind, Record};

use crate::job::Rank;
use crate::{Error, Job, Result};

/// A job with at most this many ids, on at most `SMALL_RANKS` ranks, is swept without being asked.
const SMALL_IDS: u64 = 1 << 22;
const SMALL_RANKS: usize = 256;
/// The most ids of a job that is swept on request.
const RERUN_IDS: u64 = 1 << 28;

/// The weight of one output in the objective. As text, `RANK:OUTPUT=WEIGHT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seed {
    /// Whose output.
    pub rank: usize,
    /// Which output, from 0.
    pub output: usize,
    /// Its weight.
    pub weight: f64,
}

impl FromStr for Seed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (rank, rest) = text.split_once(':')?;
            let (output, weight) = rest.split_once('=')?;
            Some(Seed {
                rank: rank.parse().ok()?,
                output: output.parse().ok()?,
                weight: weight.parse().ok()?,
            })
        };
        parse().ok_or("expected RANK:OUTPUT=WEIGHT, such as 0:0=1")
    }
}

/// A number for each id of a tape. Unlike a [`tape::Trace`], it can leave its rank's thread.
pub(crate) struct Trace {
    /// The first id of each stretch between gaps, and its numbers.
    stretches: Vec<(u64, Vec<f64>)>,
}

impl Trace {
    fn adjoints(tape: &Tape, seeds: &[f64]) -> tape::Result<Self> {
        Self::copy(tape, &tape.trace_adjoints(seeds)?)
    }

    fn copy(tape: &Tape, trace: &tape::Trace) -> tape::Result<Self> {
        let (mut stretches, mut start) = (Vec::new(), 1);
        tape.for_each_chunk(|chunk| {
            for record in chunk.records() {
                if let Record::Frame(frame) = record
                    && matches!(frame.kind, FrameKind::Gap | FrameKind::Outputs)
                {
                    stretches.push((start, (start..frame.id).filter_map(|id| trace.get(id)).collect()));
                    start = frame.id + frame.ids();
                }
            }
            Ok(())
        })?;
        Ok(Trace { stretches })
    }

    pub fn get(&self, id: u64) -> Option<f64> {
        let (start, numbers) = self.stretches[..self.stretches.partition_point(|own| own.0 <= id)].last()?;
        numbers.get((id - start) as usize).copied()
    }
}

/// How to run a reverse sweep.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// If there are none, the saved seeds are used; failing those, rank 0's first output has weight 1.
    pub seeds: Vec<Seed>,
    /// The most bytes that one rank may take, and that the communication of all ranks together may.
    pub memory: u64,
}

impl Default for Sweep {
    fn default() -> Self {
        Sweep { seeds: Vec::new(), memory: tape::file::DEFAULT_LOAD_LIMIT }
    }
}

impl Sweep {
    /// Runs `sweep` on each rank's tape and seeds.
    pub(crate) fn run<R: Send>(
        &self,
        job: &Job,
        sweep: impl Fn(&Tape, &[f64]) -> tape::Result<R> + Sync,
    ) -> Result<Vec<R>> {
        job.ensure_undamaged()?;
        if !job.has_all_ranks() {
            let (size, here) = (job.size, job.ranks.len());
            return Err(
                job.fault(None, format_args!("a sweep needs all {size} ranks' tapes, and has {here}"))
            );
        }
        let seeds = self.seeds_by_rank(job)?;
        self.ensure_room_for_calls(job)?;
        let swept = Threads::new(job.size).run(|world| {
            let tape = job.ranks[world.rank()].part.load(self.memory, |external| {
                let is_ours = external.name == record::NAME;
                Ok(is_ours.then(|| record::attach(world, &external.table)).transpose()?)
            })?;
            Ok(sweep(&tape, &seeds[world.rank()])?)
        });
        swept.map_err(|error| match error.cause().downcast_ref() {
            Some(tape::Error::File { fault, .. }) => job.fault(error.rank(), fault),
            _ => job.fault(error.rank(), error),
        })
    }

    /// A few bytes can declare calls of any size, on any number of ranks.
    fn ensure_room_for_calls(&self, job: &Job) -> Result<()> {
        job.ranks.iter().try_fold(0u64, |others, rank| {
            let need = others.saturating_add(declared_bytes(rank)?);
            if need <= self.memory {
                return Ok(need);
            }
            Err(rank.fault(format_args!(
                "the job's calls need at least {} MiB, which is more than the {} MiB of memory allowed; see --memory",
                need.div_ceil(1 << 20),
                self.memory >> 20
            )))
        })?;
        Ok(())
    }

    pub(crate) fn adjoints(&self, job: &Job) -> Result<Vec<Trace>> {
        self.run(job, Trace::adjoints)
    }

    fn seeds_by_rank(&self, job: &Job) -> Result<Vec<Vec<f64>>> {
        let saved = |rank: &Rank| rank.description().seeds.clone().filter(|_| self.seeds.is_empty());
        let mut all: Vec<_> = (job.ranks.iter())
            .map(|rank| saved(rank).unwrap_or_else(|| vec![0.0; rank.description().values.len()]))
            .collect();
        if self.seeds.is_empty() && !job.has_seeds() {
            all[0].iter_mut().take(1).for_each(|seed| *seed = 1.0);
        }
        for &Seed { rank, output, weight } in &self.seeds {
            let missing = || Error::Usage(format!("the job has no output {output} on rank {rank}"));
            *all.get_mut(rank).and_then(|seeds| seeds.get_mut(output)).ok_or_else(missing)? += weight;
        }
        Ok(all)
    }
}

/// What a sweep takes for a rank's values that no bytes of the file stand for, and for its calls' buffers.
fn declared_bytes(rank: &Rank) -> Result<u64> {
    // A buffer is rounded up to a power of two, and the transport keeps a copy.
    const IN_TRANSIT: u128 = 24;
    let (mut results, mut widest) = (0, 0);
    // The numbers of the nonblocking collectives that are open. A sweep opens them from either end.
    let (mut open, mut least_open, mut most_open) = (0i128, 0, 0);
    rank.for_each_stretch(
        &mut (),
        |(), records, _| records.steps(|_| {}),
        |(), frame, _| {
            results += if frame.kind == FrameKind::Gap { 0 } else { u128::from(frame.results) };
            let Some(call) = rank.call(frame)? else { return Ok(()) };
            match (&call.record.action, call.numbers_in_transit()) {
                (Action::Collective { phase: Phase::Start, .. }, numbers) => open += i128::from(numbers),
                (Action::Collective { phase: Phase::Wait, .. }, numbers) => open -= i128::from(numbers),
                (_, numbers) => widest = widest.max(numbers),
            }
            (least_open, most_open) = (least_open.min(open), most_open.max(open));
            Ok(())
        },
    )?;
    let buffers = IN_TRANSIT * (most_open.abs_diff(least_open) + u128::from(widest));
    // The sweeps' table of blocks spans gaps too.
    let table = u128::from(rank.description().end.id / 1024);
    Ok((8 * results + buffers + table).try_into().unwrap_or(u64::MAX))
}

impl Job {
    /// Whether it was swept before it was saved, and so holds its seeds.
    pub fn has_seeds(&self) -> bool {
        self.ranks.iter().any(|rank| rank.description().seeds.is_some())
    }

    /// Lets it be run again, for all its values, if it has up to 2^28 of them and not just 2^22.
    pub fn allow_rerun(&mut self) {
        self.may_rerun = true;
    }

    fn most_small_ids(&self) -> u64 {
        if self.may_rerun { RERUN_IDS } else { SMALL_IDS }
    }

    pub(crate) fn is_small(&self) -> bool {
        self.size <= SMALL_RANKS
            && self.ranks.iter().map(|rank| rank.description().end.id).sum::<u64>() <= self.most_small_ids()
    }

    fn small_sweep(&self) -> Sweep {
        Sweep { seeds: Vec::new(), memory: 16 * 8 * self.most_small_ids() }
    }

    /// Every value on each rank, if the job is small and can be run again.
    pub(crate) fn replayed_values(&self) -> Option<Vec<Trace>> {
        let is_replayable = self.is_small() && self.ranks.iter().all(|rank| rank.description().replayable);
        is_replayable
            .then(|| self.small_sweep().run(self, |tape, _| Trace::copy(tape, &tape.trace_values()?)).ok())?
    }

    /// Every adjoint and the gradient on each rank, if the job is small and can be swept.
    pub(crate) fn swept(&self) -> Option<Vec<(Trace, Vec<f64>)>> {
        let both = |tape: &Tape, seeds: &[f64]| Ok((Trace::adjoints(tape, seeds)?, tape.reverse(seeds)?));
        self.is_small().then(|| self.small_sweep().run(self, both).ok())?
    }
}
