//! What one rank takes a collective to be, and how that is put on paper for the others to check.
//!
//! A library's collectives write wherever disagreeing counts lead them, its own heap included. So none reaches the
//! library until the ranks have compared their terms. The numbers of a small collective *ride* on that comparison,
//! and then there is nothing more to do.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use xxhash_rust::xxh3::xxh3_64;

use crate::pattern::{Blocks, Collective, Pattern};
use crate::transport::reduce::reduce;
use crate::transport::{Builtin, Number, Unit};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub pattern: &'a Pattern<'a>,
    pub reduction: Builtin,
    pub unit: Unit,
    pub rank: usize,
    pub size: usize,
}

/// How two ranks' riding numbers combine.
#[derive(Clone, Copy)]
pub(super) struct Rule(pub Number, pub Builtin);

impl Rule {
    #[inline]
    pub fn merge(self, earlier: &mut [u64], later: &[u64]) {
        reduce(self.1, self.0, bytemuck::cast_slice_mut(earlier), bytemuck::cast_slice(later));
    }
}

/// The first hash is nearly linear, so without the second a count too high would cancel one too low.
#[inline]
pub(super) fn scramble(value: impl Hash) -> u64 {
    xxh3_64(&FxBuildHasher.hash_one(value).to_ne_bytes())
}

/// A rank's part of a sum that is zero if all give the same `hash`: rank 0 takes away what the others add.
#[inline]
pub(super) fn share(hash: u64, rank: usize, size: usize) -> u64 {
    hash.wrapping_mul(if rank == 0 { 1u64.wrapping_sub(size as u64) } else { 1 })
}

impl Terms<'_> {
    /// The words that hold all ranks' blocks side by side, or their sum, if every rank knows that they fit in `room`
    /// bytes.
    #[inline]
    pub fn riding(&self, room: usize) -> Option<usize> {
        let Pattern { collective, varying, send, receive } = self.pattern;
        let elements = match collective {
            Collective::Alltoall | Collective::Scan { .. } => return None,
            Collective::Gather(_) | Collective::Scatter(_) if *varying => return None,
            Collective::Gather(_) | Collective::Scatter(_) => self.block().saturating_mul(self.size),
            _ => send.total(self.size).max(receive.total(self.size)),
        };
        let bytes = elements.saturating_mul(self.unit.bytes);
        (bytes <= room).then(|| bytes.div_ceil(8))
    }

    /// Writes what this rank sends into the riding words, and zeros around it.
    #[inline]
    pub fn load(&self, send: &[u8], words: &mut [u64]) {
        let (numbers, length) = (bytemuck::cast_slice_mut::<_, u8>(words), self.unit.bytes);
        let mut at = length
            * match self.pattern.collective {
                Collective::Gather(_) => self.rank * self.block(),
                Collective::Allgather => self.before_own(&self.pattern.receive),
                _ => 0,
            };
        numbers[..at].fill(0);
        for stretch in self.pattern.send.stretches(self.size).filter(|stretch| !stretch.is_empty()) {
            let stretch = &send[stretch.start * length..stretch.end * length];
            numbers[at..at + stretch.len()].copy_from_slice(stretch);
            at += stretch.len();
        }
        numbers[at..].fill(0);
    }

    /// Where blocks only move, each byte is zero on all ranks but one, so a sum puts them together.
    #[inline]
    pub fn rule(&self) -> Rule {
        match self.pattern.collective.reduces() {
            true => Rule(self.unit.number, self.reduction),
            false => Rule(Number::U64, Builtin::Sum),
        }
    }

    /// Takes this rank's result from the merged words.
    #[inline]
    pub fn unload(&self, words: &[u64], receive: &mut [u8]) {
        let (numbers, length) = (bytemuck::cast_slice::<_, u8>(words), self.unit.bytes);
        let mut at = length
            * match self.pattern.collective {
                Collective::Scatter(_) => self.rank * self.block(),
                Collective::ReduceScatter => self.before_own(&self.pattern.send),
                _ => 0,
            };
        for stretch in self.pattern.receive.stretches(self.size).filter(|stretch| !stretch.is_empty()) {
            let stretch = &mut receive[stretch.start * length..stretch.end * length];
            stretch.copy_from_slice(&numbers[at..at + stretch.len()]);
            at += stretch.len();
        }
    }

    /// The elements in a block, if all are equal.
    #[inline]
    fn block(&self) -> usize {
        self.pattern.send.count(0).max(self.pattern.receive.count(0))
    }

    #[inline]
    fn before_own(&self, blocks: &Blocks) -> usize {
        (0..self.rank).map(|peer| blocks.count(peer)).sum()
    }

    /// The size and type of a block, and the reduction, in under 48 bits. Empty blocks have no type.
    #[inline]
    fn contents_of(&self, count: usize) -> u64 {
        let number = if count > 0 { self.unit.number as u64 } else { 0 };
        ((count * self.unit.bytes) as u64) << 8 | number << 4 | self.reduction as u64
    }

    /// What each block holds, if all are equal.
    #[inline]
    pub fn contents(&self) -> u64 {
        self.contents_of(self.block())
    }

    /// All ranks' checksums add up to zero only if their terms fit together, and they give the same `occasion`. A
    /// block that only its two ends know of, the sender adds and the receiver takes away.
    #[inline]
    pub fn checksum(&self, occasion: u64) -> u64 {
        let Pattern { collective, varying, ref send, ref receive } = *self.pattern;
        let each = |blocks: &Blocks| {
            let contents = (0..self.size).map(|peer| self.contents_of(blocks.count(peer)));
            contents.fold(0, |hash, contents| FxBuildHasher.hash_one((hash, contents)))
        };
        let (mut blocks, mut balance) = (0, 0u64);
        match collective {
            _ if !varying => blocks = self.contents(),
            Collective::Allgather => blocks = each(receive),
            Collective::ReduceScatter => blocks = each(send),
            _ => {
                let edge =
                    |from: usize, to: usize, count: usize| match count > 0 && collective.connects(from, to) {
                        true => scramble((from, to, self.contents_of(count))),
                        false => 0,
                    };
                for peer in 0..self.size {
                    balance = balance.wrapping_add(edge(self.rank, peer, send.count(peer)));
                    balance = balance.wrapping_sub(edge(peer, self.rank, receive.count(peer)));
                }
            }
        }
        share(scramble((occasion, collective, varying, blocks)), self.rank, self.size).wrapping_add(balance)
    }

    #[cold]
    pub fn disagreement(&self) -> Error {
        let Self { pattern, unit: Unit { number, bytes }, .. } = self;
        let cause = format!(
            "the ranks disagree about this collective or an earlier one: this rank is in ({pattern}), with elements of \
             {bytes} bytes of {number:?}; calls, roots and reductions must agree, and each rank must expect the count \
             and type that is sent to it"
        );
        Error::new(ErrorKind::Mismatch, cause)
    }
}
