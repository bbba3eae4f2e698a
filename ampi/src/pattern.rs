//! Collectives as data: who sends which elements to whom. The adjoint of each is its transpose.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Which collective. Roots are ranks of its communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collective {
    /// Nothing moves.
    Barrier,
    /// The root's block goes to every other rank.
    Bcast(usize),
    /// The root gets the sum of all ranks' blocks.
    Reduce(usize),
    /// The root gets each rank's block.
    Gather(usize),
    /// Each rank gets its block from the root.
    Scatter(usize),
    /// Every rank gets each rank's block.
    Allgather,
    /// Each rank gets the sum of the blocks meant for it.
    ReduceScatter,
    /// Each rank sends a block of its own to each rank.
    Alltoall,
    /// Every rank gets the sum of all ranks' blocks.
    Allreduce,
    /// Each rank gets the sum of the blocks of the ranks before it.
    Scan {
        /// Its own block is left out.
        exclusive: bool,
        /// Ranks are taken from the highest down.
        backward: bool,
    },
}

impl Collective {
    /// The collective that carries this one's adjoints.
    pub fn transpose(self) -> Self {
        match self {
            Self::Bcast(root) => Self::Reduce(root),
            Self::Reduce(root) => Self::Bcast(root),
            Self::Gather(root) => Self::Scatter(root),
            Self::Scatter(root) => Self::Gather(root),
            Self::Allgather => Self::ReduceScatter,
            Self::ReduceScatter => Self::Allgather,
            Self::Scan { exclusive, backward } => Self::Scan { exclusive, backward: !backward },
            Self::Barrier | Self::Alltoall | Self::Allreduce => self,
        }
    }

    /// The root, if it has one.
    pub fn root(self) -> Option<usize> {
        match self {
            Self::Bcast(root) | Self::Reduce(root) | Self::Gather(root) | Self::Scatter(root) => Some(root),
            _ => None,
        }
    }

    /// Whether a block goes from rank `from` to rank `to`.
    pub fn connects(self, from: usize, to: usize) -> bool {
        match self {
            Self::Barrier => false,
            Self::Bcast(root) => from == root && to != root,
            Self::Scatter(root) => from == root,
            Self::Reduce(root) | Self::Gather(root) => to == root,
            Self::Scan { exclusive, .. } if from == to => !exclusive,
            Self::Scan { backward, .. } => (from > to) == backward,
            Self::Allgather | Self::ReduceScatter | Self::Alltoall | Self::Allreduce => true,
        }
    }

    /// The ranks that get a block from rank `from`, among `ranks` ranks, as a few rising runs.
    pub fn receivers(self, from: usize, ranks: usize) -> impl Iterator<Item = Range<usize>> {
        self.runs_of_like_peers(from, ranks).filter(move |run| self.connects(from, run.start))
    }

    /// Likewise, those that send a block to rank `to`.
    pub(crate) fn senders(self, to: usize, ranks: usize) -> impl Iterator<Item = Range<usize>> {
        self.runs_of_like_peers(to, ranks).filter(move |run| self.connects(run.start, to))
    }

    fn runs_of_like_peers(self, rank: usize, ranks: usize) -> impl Iterator<Item = Range<usize>> {
        let root = self.root().unwrap_or(rank);
        let [low, high] = [rank.min(root), rank.max(root)];
        let runs = [0..low, low..low + 1, low + 1..high, high.max(low + 1)..high + 1, high + 1..ranks];
        runs.into_iter().filter(|run| !run.is_empty())
    }

    /// Whether the blocks that reach a rank are combined into one.
    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce(_) | Self::ReduceScatter | Self::Allreduce | Self::Scan { .. })
    }
}

/// How one rank's send or receive buffer divides into blocks. All numbers count elements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blocks<'a> {
    /// The buffer is not used on this rank.
    Unused,
    /// One block, the same for every peer.
    One(usize),
    /// A block of this size for each rank, side by side.
    Each(usize),
    /// A block for each rank.
    Varying {
        /// The size of each block.
        counts: Cow<'a, [usize]>,
        /// Where each begins; side by side if absent.
        displacements: Option<Cow<'a, [usize]>>,
    },
}

impl Blocks<'_> {
    /// The size of the block that goes to, or comes from, `peer`.
    #[inline]
    pub fn count(&self, peer: usize) -> usize {
        match self {
            Self::Unused => 0,
            Self::One(count) | Self::Each(count) => *count,
            Self::Varying { counts, .. } => counts.get(peer).copied().unwrap_or(0),
        }
    }

    /// The size of all blocks together, among `ranks` ranks. Saturates.
    #[inline]
    pub fn total(&self, ranks: usize) -> usize {
        match self {
            Self::Unused => 0,
            Self::One(count) => *count,
            Self::Each(count) => count.saturating_mul(ranks),
            Self::Varying { counts, .. } => counts.iter().fold(0, |sum, &count| sum.saturating_add(count)),
        }
    }

    /// Where the block of each of `ranks` peers lies.
    #[inline]
    pub(crate) fn ranges(&self, ranks: usize) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0usize;
        (0..ranks).map(move |peer| {
            let start = match self {
                Self::Unused | Self::One(_) => 0,
                Self::Varying { displacements: Some(displacements), .. } => displacements[peer],
                _ => end,
            };
            end = start.saturating_add(self.count(peer));
            // An empty block's displacement may be anything.
            if start < end { start..end } else { 0..0 }
        })
    }

    /// One of the [`ranges`](Self::ranges).
    pub(crate) fn range(&self, peer: usize) -> Range<usize> {
        match *self {
            Self::Unused => 0..0,
            Self::One(count) => 0..count,
            Self::Each(count) => count * peer..count * (peer + 1),
            Self::Varying { .. } => self.ranges(peer + 1).last().unwrap_or_default(),
        }
    }

    /// The stretches of the buffer that hold the blocks, in rank order. Some may be empty.
    #[inline]
    pub(crate) fn stretches(&self, ranks: usize) -> impl Iterator<Item = Range<usize>> {
        let (counts, displacements, whole): (&[usize], &[usize], _) = match self {
            Self::Varying { counts, displacements: Some(displacements) } => (counts, displacements, None),
            _ => (&[], &[], Some(0..self.total(ranks))),
        };
        let stretch = move |i: usize| {
            whole.clone().unwrap_or_else(|| displacements[i]..displacements[i].saturating_add(counts[i]))
        };
        (0..if self.is_displaced() { counts.len() } else { 1 }).map(stretch)
    }

    #[inline]
    pub(crate) fn is_displaced(&self) -> bool {
        matches!(self, Self::Varying { displacements: Some(_), .. })
    }

    /// The same blocks, without copying their counts.
    #[inline]
    pub(crate) fn borrowed(&self) -> Blocks<'_> {
        match self {
            Self::Varying { counts, displacements } => Blocks::Varying {
                counts: Cow::Borrowed(counts),
                displacements: displacements.as_deref().map(Cow::Borrowed),
            },
            Self::Unused => Blocks::Unused,
            Self::One(count) => Blocks::One(*count),
            Self::Each(count) => Blocks::Each(*count),
        }
    }

    /// The same blocks, side by side.
    #[inline]
    pub(crate) fn dense(&self) -> Blocks<'_> {
        let mut blocks = self.borrowed();
        blocks.close_up();
        blocks
    }

    /// Moves the blocks side by side.
    pub(crate) fn close_up(&mut self) {
        if let Self::Varying { displacements, .. } = self {
            *displacements = None;
        }
    }

    pub(crate) fn to_static(&self) -> Blocks<'static> {
        match self {
            Self::Unused => Blocks::Unused,
            Self::One(count) => Blocks::One(*count),
            Self::Each(count) => Blocks::Each(*count),
            Self::Varying { counts, displacements } => Blocks::Varying {
                counts: counts.to_vec().into(),
                displacements: displacements.as_ref().map(|all| all.to_vec().into()),
            },
        }
    }
}

/// One rank's part in a collective.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern<'a> {
    /// Which collective.
    pub collective: Collective,
    /// Whether it is the form whose counts vary by rank (`gatherv`, not `gather`).
    pub varying: bool,
    /// What this rank sends.
    pub send: Blocks<'a>,
    /// What this rank receives.
    pub receive: Blocks<'a>,
}

impl<'a> Pattern<'a> {
    pub(crate) const BARRIER: Self = Self::uniform(Collective::Barrier, Blocks::Unused, Blocks::Unused);

    pub(crate) const fn uniform(collective: Collective, send: Blocks<'a>, receive: Blocks<'a>) -> Self {
        Self { collective, varying: false, send, receive }
    }

    /// This rank's part in the collective that carries the adjoints.
    pub fn transpose(mut self) -> Self {
        self.transpose_in_place();
        self
    }

    #[inline]
    pub(crate) fn transpose_in_place(&mut self) {
        self.collective = self.collective.transpose();
        std::mem::swap(&mut self.send, &mut self.receive);
    }

    /// Whether a member may leave the blocking call before another has entered it. Under MPI, small ones do.
    #[inline]
    pub(crate) fn is_one_way(&self) -> bool {
        self.collective.root().is_some() && !self.varying
    }

    /// The lower-case MPI name of the blocking call.
    pub fn name(&self) -> &'static str {
        let (uniform, varying) = match self.collective {
            Collective::Barrier => return "barrier",
            Collective::Bcast(_) => return "bcast",
            Collective::Reduce(_) => return "reduce",
            Collective::Allreduce => return "allreduce",
            Collective::Scan { exclusive, .. } => return if exclusive { "exscan" } else { "scan" },
            Collective::Gather(_) => ("gather", "gatherv"),
            Collective::Scatter(_) => ("scatter", "scatterv"),
            Collective::Allgather => ("allgather", "allgatherv"),
            Collective::ReduceScatter => ("reduce_scatter_block", "reduce_scatter"),
            Collective::Alltoall => ("alltoall", "alltoallv"),
        };
        if self.varying { varying } else { uniform }
    }

    #[inline]
    pub(crate) fn borrowed(&self) -> Pattern<'_> {
        Pattern { send: self.send.borrowed(), receive: self.receive.borrowed(), ..*self }
    }

    /// Whether its root and its numbers of counts and displacements suit `ranks` ranks.
    #[inline]
    pub fn fits(&self, ranks: usize) -> bool {
        let fits = |blocks: &Blocks| match blocks {
            Blocks::Varying { counts, displacements } => {
                counts.len() == ranks && displacements.as_ref().is_none_or(|all| all.len() == ranks)
            }
            _ => true,
        };
        self.collective.root().is_none_or(|root| root < ranks) && fits(&self.send) && fits(&self.receive)
    }

    pub(crate) fn to_static(&self) -> Pattern<'static> {
        Pattern { send: self.send.to_static(), receive: self.receive.to_static(), ..*self }
    }
}

impl fmt::Display for Pattern<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        if let Some(root) = self.collective.root() {
            write!(f, ", root {root}")?;
        }
        for (verb, blocks) in [("sends", &self.send), ("receives", &self.receive)] {
            match blocks {
                Blocks::Unused => {}
                Blocks::One(count) => write!(f, ", {verb} {count}")?,
                Blocks::Each(count) => write!(f, ", {verb} {count} a rank")?,
                Blocks::Varying { counts, displacements: None } => write!(f, ", {verb} {counts:?}")?,
                Blocks::Varying { counts, displacements: Some(at) } => {
                    write!(f, ", {verb} {counts:?} at {at:?}")?
                }
            }
        }
        Ok(())
    }
}

/// The ranks of the whole job that make up a communicator, in its order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Members {
    /// Ranks 0 up to this number.
    First(usize),
    /// These ranks.
    Listed(Vec<usize>),
}

impl Members {
    /// How many there are.
    pub fn size(&self) -> usize {
        match self {
            Self::First(size) => *size,
            Self::Listed(ranks) => ranks.len(),
        }
    }

    /// The job's rank for the communicator's `rank`, if it has such a rank.
    pub fn get(&self, rank: usize) -> Option<usize> {
        match self {
            Self::First(size) => (rank < *size).then_some(rank),
            Self::Listed(ranks) => ranks.get(rank).copied(),
        }
    }

    /// The communicator's rank for the job's rank `member`, if it is a member.
    pub fn position(&self, member: usize) -> Option<usize> {
        match self {
            Self::First(_) => self.get(member),
            Self::Listed(ranks) => ranks.iter().position(|&rank| rank == member),
        }
    }

    /// The job's rank of each member.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.size()).map(|rank| self.at(rank))
    }

    pub(crate) fn at(&self, rank: usize) -> usize {
        self.get(rank).expect("ranks are checked before use")
    }
}
