//! Consecutive turns of a loop, which have the same codes.

use std::cell::Cell;

use super::group::Grouper;
use crate::record::Records;
use crate::record::block::prefetch;
use crate::record::code::Layout;
use crate::record::store::Slots;

/// How much tape lies between two points.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Extent {
    pub steps: usize,
    pub bytes: usize,
}

/// An operation, and how far from the back of its turn it is.
pub(super) type Placed = (Extent, Layout);

/// The turns at the back of some records, counted from the last. Without `MANY` there is one, which lets
/// every loop over them vanish.
///
/// A *position* counts bytes into a turn's data, and a *depth* counts ids back from its last.
#[derive(Clone, Copy)]
pub(super) struct Turns<'a, const MANY: bool> {
    count: usize,
    each: Extent,
    data: &'a [u8],
    /// Those of the block that the turns lie in, up to the last id.
    states: &'a [Cell<u32>],
    last: u32,
    floor: u32,
}

impl<'a, const MANY: bool> Turns<'a, MANY> {
    /// Up to `most` turns that have these `codes` and `bytes` of data, if there is one.
    #[inline(always)]
    pub fn new(
        records: &Records<'a>,
        states: Slots<'a, u32>,
        codes: &[u8],
        bytes: usize,
        most: usize,
    ) -> Option<Self> {
        let (chunk, steps) = (records.rest(), codes.len());
        let last = chunk.end_id as u32 - 1;
        let states = states.up_to(last.into());
        let own = &chunk.codes[chunk.codes.len().saturating_sub(states.len())..];
        // All further turns are compared at once, each with the one after it.
        let repeated = || {
            let own = &own[own.len().saturating_sub(most * steps)..];
            1 + equal_ends(&own[..own.len() - steps], own) / steps
        };
        (equal_ends(codes, own) == steps).then(|| Turns {
            count: if MANY { repeated() } else { 1 },
            each: Extent { steps, bytes },
            data: chunk.data,
            states,
            last,
            floor: chunk.floor as u32,
        })
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        if MANY { self.count } else { 1 }
    }

    /// Gives up the turns from the first that fails `test` on, and says if any is left.
    #[inline(always)]
    pub fn keep_while(&mut self, mut test: impl FnMut(&Self, usize) -> bool) -> Option<()> {
        for turn in 0..self.count() {
            if !test(self, turn) {
                self.count = turn;
                return (turn > 0).then_some(());
            }
        }
        Some(())
    }

    #[inline(always)]
    pub fn id(&self, turn: usize, depth: usize) -> u32 {
        self.last - (turn * self.each.steps + depth) as u32
    }

    /// Whether `id` is in this turn or before all of them, so that the turns need not be taken in order.
    #[inline(always)]
    pub fn is_in_no_other(&self, turn: usize, id: u32) -> bool {
        !MANY || id > self.id(turn + 1, 0) || id <= self.id(self.count, 0)
    }

    /// The states of `steps` ids of the last turn, the last of which is at `depth`.
    #[inline(always)]
    pub fn last_states(&self, depth: usize, steps: usize) -> &'a [Cell<u32>] {
        let end = self.states.len() - depth;
        &self.states[end - steps..end]
    }

    /// Gives up the turns from the first whose states are not those of the last turn.
    #[inline(always)]
    pub fn keep_equal_states(&mut self) {
        if MANY {
            let all = self.last_states(0, self.count * self.each.steps);
            self.count = 1 + equal_ends(&all[..all.len() - self.each.steps], all) / self.each.steps;
        }
    }

    #[inline(always)]
    pub fn state(&self, turn: usize, depth: usize) -> &'a Cell<u32> {
        &self.states[self.states.len() - 1 - (turn * self.each.steps + depth)]
    }

    /// `N` bytes of a turn's data. The sum wraps at 32 bits, which leaves one test of bounds.
    #[inline(always)]
    fn read<const N: usize>(&self, turn: usize, position: usize) -> [u8; N] {
        let at = (turn as u32).wrapping_mul(self.each.bytes as u32).wrapping_add(position as u32) as usize;
        self.data
            .get(at..at + N)
            .and_then(|bytes| bytes.try_into().ok())
            .expect("a turn lies within its chunk")
    }

    #[inline(always)]
    pub fn operand(&self, turn: usize, position: usize) -> u32 {
        self.floor.wrapping_add(u32::from_le_bytes(self.read(turn, position)))
    }

    /// The operand at `position` of each turn.
    #[inline(always)]
    pub fn operands(&self, position: usize) -> impl Iterator<Item = u32> + use<'a, MANY> {
        let turns = *self;
        (0..self.count()).map(move |turn| turns.operand(turn, position))
    }

    #[inline(always)]
    pub fn constant(&self, turn: usize, position: usize) -> f64 {
        f64::from_le_bytes(self.read(turn, position))
    }

    /// Asks for the `index`-th piece of the data that comes after these turns.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        prefetch(self.data.as_ptr().wrapping_add(self.count * self.each.bytes + 32 * index));
    }

    /// Takes operations that belong to no group: links of folds, and in a single turn dead ones too. Nothing
    /// else reads them, so they may go first, and stay done if the groups then fail.
    #[inline(always)]
    pub fn take_others(
        &mut self,
        others: &[Placed],
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) -> Option<()> {
        if others.is_empty() {
            return Some(());
        }
        self.keep_while(
            #[inline(always)]
            |turns, turn| {
                others.iter().all(|&(at, layout)| {
                    let (slot, id) = (turns.state(turn, at.steps), turns.id(turn, at.steps));
                    if !grouper.is_link(slot.get()) {
                        return !MANY && slot.get() == 0;
                    }
                    let step = layout.read(
                        &turns.data[turn * turns.each.bytes + at.bytes..],
                        id.into(),
                        turns.floor.into(),
                    );
                    grouper.link(&step, slot.take(), states);
                    true
                })
            },
        )
    }

    /// Passes over the turns, which are done.
    #[inline(always)]
    pub fn skip(self, records: &mut Records<'_>) {
        records.skip_back(self.count() * self.each.steps, self.count() * self.each.bytes);
    }
}

/// How many of the last items are equal.
#[inline(always)]
fn equal_ends<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    let groups = a.as_rchunks::<16>().1.iter().rev().zip(b.as_rchunks::<16>().1.iter().rev());
    let done = 16 * groups.take_while(|(a, b)| (0..16).fold(true, |all, k| all & (a[k] == b[k]))).count();
    let rest = a[..a.len() - done].iter().rev().zip(b[..b.len() - done].iter().rev());
    done + rest.take_while(|(a, b)| a == b).count()
}
