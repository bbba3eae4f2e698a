//! The counts and displacements of the v-collectives.

use std::borrow::Cow;

use crate::Result;
use crate::error::ensure;
use crate::pattern::Blocks;

/// A block for each rank (or neighbour) within a buffer, in elements.
///
/// A slice, array or `Vec` of counts converts to the layout whose blocks lie side by side.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    counts: &'a [usize],
    displacements: Option<&'a [usize]>,
}

impl<'a> Layout<'a> {
    /// Block `i` has `counts[i]` elements and begins at `displacements[i]`.
    pub fn new(counts: &'a [usize], displacements: &'a [usize]) -> Self {
        Self { counts, displacements: Some(displacements) }
    }

    /// The blocks for `peers` peers, if they lie within a buffer of `length` elements.
    pub(crate) fn sending(self, peers: usize, length: usize) -> Result<Blocks<'a>> {
        for (what, given) in
            [("counts", self.counts), ("displacements", self.displacements.unwrap_or(self.counts))]
        {
            ensure!(given.len() == peers, Argument, "there are {} {what} for {peers} ranks", given.len());
        }
        let displacements = self.displacements.map(Cow::Borrowed);
        let blocks = Blocks::Varying { counts: self.counts.into(), displacements };
        for (peer, range) in blocks.ranges(peers).enumerate() {
            let count = self.counts[peer];
            ensure!(
                range.end <= length && range.len() == count,
                Argument,
                "block {peer}, of {count} elements, leaves the buffer of {length}"
            );
        }
        Ok(blocks)
    }

    /// Like [`sending`](Self::sending), and the blocks must not overlap.
    pub(crate) fn receiving(self, peers: usize, length: usize) -> Result<Blocks<'a>> {
        let blocks = self.sending(peers, length)?;
        let filled = || blocks.stretches(peers).filter(|range| !range.is_empty());
        if blocks.is_displaced() && !filled().is_sorted_by(|a, b| a.end <= b.start) {
            let mut sorted: Vec<_> = filled().collect();
            sorted.sort_by_key(|range| range.start);
            for pair in sorted.windows(2) {
                ensure!(
                    pair[0].end <= pair[1].start,
                    Argument,
                    "receive blocks {:?} and {:?} overlap",
                    pair[0],
                    pair[1]
                );
            }
        }
        Ok(blocks)
    }
}

impl<'a, C: AsRef<[usize]> + ?Sized> From<&'a C> for Layout<'a> {
    fn from(counts: &'a C) -> Self {
        Self { counts: counts.as_ref(), displacements: None }
    }
}
