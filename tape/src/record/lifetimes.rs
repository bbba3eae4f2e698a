//! Where a forward sweep keeps each value's numbers, and for how long.

use std::ops::Range;

use super::bits::Bits;
use super::block::BLOCK;
use super::{Chunk, FrameKind};
use crate::{Result, Tape};

/// How many results a wide sweep keeps at hand. Most are used only so soon, and then never reach memory.
pub(crate) const RECENT: usize = 64;

/// Whether `operand` is among the recent results at the step `user`, in a run of steps that began with `first`.
#[inline(always)]
pub(crate) fn is_recent(operand: u64, user: u64, first: u64) -> bool {
    operand >= first && user - operand <= RECENT as u64
}

/// By default every value is kept to the end, and its place is its id.
#[derive(Default)]
pub(crate) struct Lifetimes {
    /// If only some values have a place: those, which lie side by side.
    lasting: Option<Bits>,
    /// For each block of places, how many chunks a walk passes until it needs the block no more, and the
    /// block's index; soonest first.
    pub expiries: Vec<(usize, usize)>,
}

impl Lifetimes {
    /// Those that a tape's sweeps share: wide ones, or the others.
    pub fn of(tape: &Tape, wide: bool) -> Result<&Self> {
        let known = &tape.lifetimes[usize::from(wide)];
        if let Some(places) = known.get() {
            return Ok(places);
        }
        let mut places = Lifetimes { lasting: wide.then(|| lasting(tape)).transpose()?, ..Self::default() };
        places.expiries = places.find_expiries(tape)?;
        Ok(known.get_or_init(|| places))
    }

    /// The place of `id`; if it has none, the next place.
    #[inline(always)]
    pub fn at(&self, id: u64) -> u64 {
        self.lasting.as_ref().map_or(id, |lasting| lasting.rank(id) as u64)
    }

    #[inline(always)]
    pub fn has(&self, id: u64) -> bool {
        self.lasting.as_ref().is_none_or(|lasting| lasting.contains(id))
    }

    /// The blocks of a chunk's own values, and of the one before them, with which a sweep enters it.
    pub fn blocks_of(&self, chunk: &Chunk<'_>) -> Range<usize> {
        self.at(chunk.first_id - 1) as usize / BLOCK..self.at(chunk.end_id) as usize / BLOCK + 1
    }

    fn find_expiries(&self, tape: &Tape) -> Result<Vec<(usize, usize)>> {
        let mut expiries: Vec<_> =
            (0..=self.at(tape.end_id) as usize / BLOCK).map(|block| (0, block)).collect();
        let mut chunks = 0;
        tape.for_each_chunk(|chunk| {
            chunks += 1;
            self.blocks_of(&chunk).for_each(|block| expiries[block].0 = chunks);
            for_each_use(chunk, |operand, _| expiries[self.at(operand) as usize / BLOCK].0 = chunks);
            Ok(())
        })?;
        expiries.sort_unstable();
        Ok(expiries)
    }
}

/// The results of frames, and the values that some use does not find among the recent ones.
fn lasting(tape: &Tape) -> Result<Bits> {
    let mut lasting = Bits::new(tape.end_id);
    tape.for_each_chunk(|chunk| {
        for_each_use(chunk, |operand, is_recent| {
            if !is_recent {
                lasting.insert(operand);
            }
        });
        Ok(())
    })?;
    lasting.count();
    Ok(lasting)
}

/// Visits each operand that has a derivative, where 0 may stand for a constant, and says whether it is recent. A frame's results
/// count as its operands.
#[inline(always)]
fn for_each_use(chunk: Chunk<'_>, mut visit: impl FnMut(u64, bool)) {
    let mut records = chunk.records();
    while !records.is_empty() {
        let first = records.first_id();
        records.steps(
            #[inline(always)]
            |step| step.ids[..2].iter().for_each(|&id| visit(id, is_recent(id, step.id, first))),
        );
        if let Some(frame) = records.frame().filter(|frame| frame.kind != FrameKind::Gap) {
            frame.operand_ids().chain(frame.id..frame.id + frame.results).for_each(|id| visit(id, false));
        }
    }
}
