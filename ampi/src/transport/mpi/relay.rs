//! Blocking collectives. The ranks pass papers of a bounded size, which hold their [`Terms`] and any numbers that ride.
//!
//! A small collective with a root goes one way along a binomial tree, so a rank that only sends does not wait. Every
//! other one ends only once all ranks have been heard. Ranks whose counts differ still send and expect the same papers.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mpi_sys::*;

use super::Endpoint;
use super::calls::{self, Counts, blank_status, check, datatype};
use super::context::{Context, POST};
use super::terms::{Terms, scramble};
use crate::Result;
use crate::pattern::{Blocks, Collective, Pattern};
use crate::transport::{Builtin, Channel, Number, Unit};

/// The most bytes that ride. Beyond that, libraries have better ways than to pass all of them on at each step.
const ROOM: usize = 8 << 10;
const HEAD: usize = 2;

/// A [`Heading`] or a checksum, and then numbers.
pub(super) type Paper = [u64; HEAD + ROOM / 8];

/// What a paper on a tree says of its collective.
#[derive(Clone, Copy, PartialEq)]
struct Heading {
    /// The channel's history, up to this call and root.
    call: u64,
    contents: u64,
    /// How many words ride; `None` if the collective is for the library.
    riding: Option<usize>,
}

impl Heading {
    #[inline]
    fn write(self, paper: &mut Paper) {
        (paper[0], paper[1]) =
            (self.call, self.contents << 16 | self.riding.map_or(0, |words| words as u64 + 1));
    }

    #[inline]
    fn read(paper: &Paper) -> Self {
        Self { call: paper[0], contents: paper[1] >> 16, riding: usize::from(paper[1] as u16).checked_sub(1) }
    }

    /// One that no rank agrees with, and that needs no answer.
    fn spoilt(self) -> Self {
        Self { contents: u64::MAX >> 16, riding: Some(0), ..self }
    }
}

/// A rank's place in the binomial tree under a root.
struct Tree {
    root: usize,
    size: usize,
    /// Counted from the root.
    position: usize,
}

impl Tree {
    #[inline]
    fn rank_at(&self, position: usize) -> usize {
        let rank = self.root + position;
        if rank < self.size { rank } else { rank - self.size }
    }

    #[inline]
    fn parent(&self) -> Option<usize> {
        Some(self.rank_at(self.position & self.position.checked_sub(1)?))
    }

    /// From the one with the fewest descendants on.
    #[inline]
    fn children(&self) -> impl DoubleEndedIterator<Item = usize> {
        let beyond = (self.size - self.position).next_power_of_two().ilog2();
        (0..beyond.min(self.position.trailing_zeros()))
            .map(|level| self.rank_at(self.position + (1 << level)))
    }
}

/// One rank's part in passing papers. Each way of doing so tells whether the ranks agree, as far as this one knows.
struct Relay<'a> {
    endpoint: &'a Endpoint,
    context: &'a Context,
    terms: Terms<'a>,
    riding: Option<usize>,
    /// In the end, it holds the result.
    own: &'a mut Paper,
    other: &'a mut Paper,
}

impl Endpoint {
    #[inline]
    pub(super) fn run_collective(
        &self,
        (channel, unit): (Channel, Unit),
        (pattern, reduction): (&Pattern, Builtin),
        send: &[u8],
        receive: &mut [u8],
    ) -> Result<()> {
        use Collective::{Bcast, Gather, Reduce, Scatter};
        let context = &self.contexts.borrow()[channel.0];
        let terms = context.terms(pattern, reduction, unit);
        let riding = terms.riding(match pattern.collective {
            Bcast(_) | Reduce(_) => ROOM,
            // These send all their numbers in each round, so the more rounds, the fewer ride.
            _ => ROOM >> terms.size.ilog2().max(1).ilog2().min(3),
        });
        let [own, other] = &mut **self.papers.borrow_mut();
        if let Some(words) = riding.filter(|_| !matches!(pattern.send, Blocks::Unused)) {
            terms.load(send, &mut own[HEAD..][..words]);
        }
        let mut relay = Relay { endpoint: self, context, terms, riding, own, other };
        let agreed = match pattern.collective {
            Bcast(root) | Scatter(root) if !pattern.varying => relay.down(root),
            Reduce(root) | Gather(root) if !pattern.varying => relay.up(root),
            _ => relay.all_round(),
        };
        if !agreed? {
            return Err(terms.disagreement());
        }
        if riding.is_some() {
            terms.unload(&relay.own[HEAD..], receive);
            return Ok(());
        }
        context.history.update(scramble);
        self.drain(channel);
        // SAFETY: the call blocks, and all ranks make it on the same terms.
        unsafe { calls::collective(context.comm, terms, (send, receive), &mut Counts::default(), None) }
    }
}

impl Relay<'_> {
    #[inline]
    fn enter_tree(&self, root: usize) -> (Tree, Heading) {
        let (Terms { rank, size, pattern, .. }, history) = (self.terms, &self.context.history);
        history.set(scramble((history.get(), pattern.collective)));
        let position = if rank < root { rank + size - root } else { rank - root };
        let heading = Heading { call: history.get(), contents: self.terms.contents(), riding: self.riding };
        (Tree { root, size, position }, heading)
    }

    /// Hands the root's paper down the tree. If the root's numbers do not ride, all ranks then answer.
    #[inline]
    fn down(&mut self, root: usize) -> Result<bool> {
        let (tree, expected) = self.enter_tree(root);
        let mut heading = expected;
        if let Some(parent) = tree.parent() {
            self.pass(None, Some(parent))?;
            std::mem::swap(&mut self.own, &mut self.other);
            heading = Heading::read(self.own);
            if heading.call != expected.call {
                heading = expected.spoilt();
            }
        }
        heading.write(self.own);
        tree.children().rev().try_for_each(|child| self.pass(Some((child, heading.riding)), None))?;
        if heading.riding.is_none() { self.all_round() } else { Ok(heading == expected) }
    }

    /// Merges papers up the tree. A rank whose numbers do not ride then waits for the verdict to come down.
    #[inline]
    fn up(&mut self, root: usize) -> Result<bool> {
        let (tree, expected) = self.enter_tree(root);
        let (mut heading, mut waiting) = (expected, Vec::new());
        for child in tree.children() {
            self.pass(None, Some(child))?;
            let theirs = Heading::read(self.other);
            waiting.extend((theirs.call == expected.call && theirs.riding.is_none()).then_some(child));
            if theirs == expected {
                self.merge();
            } else {
                heading = expected.spoilt();
            }
        }
        heading.write(self.own);
        if let Some(parent) = tree.parent() {
            self.pass(Some((parent, heading.riding)), heading.riding.is_none().then_some(parent))?;
            if heading.riding.is_none() && Heading::read(self.other) != expected {
                heading = expected.spoilt();
                heading.write(self.own);
            }
        }
        waiting.into_iter().rev().try_for_each(|child| self.pass(Some((child, None)), None))?;
        Ok(heading == expected)
    }

    /// Gives every rank all papers merged, by recursive doubling in rank order. Ranks beyond a power of two are paired
    /// off first.
    #[inline]
    fn all_round(&mut self) -> Result<bool> {
        let (Terms { rank, size, .. }, riding) = (self.terms, self.riding);
        self.own[0] = self.terms.checksum(self.context.history.get());
        let pairs = size - (1 << size.ilog2());
        let is_paired = rank < 2 * pairs;
        if is_paired && rank % 2 == 1 {
            self.pass(Some((rank - 1, riding)), Some(rank - 1))?;
            std::mem::swap(&mut self.own, &mut self.other);
            return Ok(self.own[0] == 0);
        } else if is_paired {
            self.pass(None, Some(rank + 1))?;
            self.merge_with_checksum();
        }
        let seat = if is_paired { rank / 2 } else { rank - pairs };
        for round in 0..size.ilog2() {
            let opposite = seat ^ 1 << round;
            let peer = if opposite < pairs { 2 * opposite } else { opposite + pairs };
            self.pass(Some((peer, riding)), Some(peer))?;
            if opposite < seat {
                std::mem::swap(&mut self.own, &mut self.other);
            }
            self.merge_with_checksum();
        }
        if is_paired {
            self.pass(Some((rank + 1, riding)), None)?;
        }
        Ok(self.own[0] == 0)
    }

    #[inline]
    fn merge(&mut self) {
        if let Some(words @ 1..) = self.riding {
            self.terms.rule().merge(&mut self.own[HEAD..][..words], &self.other[HEAD..][..words]);
        }
    }

    #[inline]
    fn merge_with_checksum(&mut self) {
        self.own[0] = self.own[0].wrapping_add(self.other[0]);
        self.merge();
    }

    /// Sends the own paper `to` a rank, with so many riding words, and receives the other paper `from` one.
    #[inline]
    fn pass(&mut self, to: Option<(usize, Option<usize>)>, from: Option<usize>) -> Result<()> {
        let (endpoint, Context { members, tag, .. }) = (self.endpoint, self.context);
        let (comm, t, tag, mut status) = (endpoint.comm(POST), datatype(Number::U64), *tag, blank_status());
        let sent = &self.own[..HEAD + to.and_then(|(_, riding)| riding).unwrap_or(0)];
        let (s, sn) = (sent.as_ptr().cast(), sent.len() as c_int);
        let (r, rn) = (self.other.as_mut_ptr().cast(), self.other.len() as c_int);
        // SAFETY: no message with this tag is longer than a `Paper`, and both are complete on return.
        unsafe {
            let nobody = RSMPI_PROC_NULL;
            let [to, from] =
                [to.map(|(to, _)| to), from].map(|peer| peer.map_or(nobody, |it| members.at(it) as c_int));
            if endpoint.is_idle() {
                return check(match (to == nobody, from == nobody) {
                    (_, true) => MPI_Send(s, sn, t, to, tag, comm),
                    (true, _) => MPI_Recv(r, rn, t, from, tag, comm, &mut status),
                    _ => MPI_Sendrecv(s, sn, t, to, tag, r, rn, t, from, tag, comm, &mut status),
                });
            }
            let (mut sending, mut receiving) = (RSMPI_REQUEST_NULL, RSMPI_REQUEST_NULL);
            let started = check(MPI_Isend(s, sn, t, to, tag, comm, &mut sending))
                .and_then(|()| check(MPI_Irecv(r, rn, t, from, tag, comm, &mut receiving)));
            started.and(endpoint.wait(&mut sending, None)).and(endpoint.wait(&mut receiving, None)).map(drop)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Tree;

    #[test]
    fn a_tree_reaches_each_rank_once_from_its_parent() {
        for (size, root) in (1..40).flat_map(|size| (0..size).map(move |root| (size, root))) {
            let tree = |rank| Tree { root, size, position: (rank + size - root) % size };
            let mut parents = vec![None; size];
            for rank in 0..size {
                tree(rank).children().for_each(|child| assert_eq!(parents[child].replace(rank), None));
            }
            assert!((0..size).all(|rank| parents[rank] == tree(rank).parent()));
            assert!((0..size).all(|rank| parents[rank].is_none() == (rank == root)));
        }
    }
}
