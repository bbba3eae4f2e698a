//! Lets the drivers see whether all of a function's communication has both its ends within it.

use super::Call;
use crate::transport::{Address, Envelope};

impl Call<'_> {
    /// Any number that is not zero, and differs for different parts.
    #[inline]
    fn weight(&self, [from, to, tag]: [u64; 3]) -> u64 {
        let mix = |hash: u64, part: u64| (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        [self.group.id, from << 32 | to, tag].into_iter().fold(1, mix) | 1
    }

    #[inline]
    pub(crate) fn note_send(&self, Address { to, tag, .. }: Address) {
        tape::external::note_traffic(self.weight([self.group.rank as u64, to as u64, tag as u64]));
    }

    #[inline]
    pub(crate) fn note_receive(&self, Envelope { from, tag, .. }: Envelope) {
        tape::external::note_traffic(
            self.weight([from as u64, self.group.rank as u64, tag as u64]).wrapping_neg(),
        );
    }

    /// Rank 0 takes away what all others add.
    #[inline]
    pub(crate) fn note_collective(&self) {
        let others = self.group.size as u64 - 1;
        if others > 0 {
            let share = if self.group.rank == 0 { others.wrapping_neg() } else { 1 };
            tape::external::note_traffic(self.weight([0, 0, u64::MAX]).wrapping_mul(share));
        }
    }
}
