//! What stands behind each channel, and its making and ending.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;

use mpi_sys::*;

use super::Endpoint;
use super::calls::{check, int};
use super::terms::{Terms, share};
use crate::error::ensure;
use crate::pattern::{Blocks, Collective, Members, Pattern};
use crate::transport::{Builtin, Channel, Number, Unit};
use crate::{Error, ErrorKind, Result};

pub(super) const WORLD: Channel = Channel(0);
/// Carries the messages that collectives are made of, for all channels.
pub(super) const POST: Channel = Channel(1);

/// A channel's communicator, and this process's place in it.
pub(super) struct Context {
    pub comm: MPI_Comm,
    pub members: Members,
    pub rank: usize,
    /// Its messages on [`POST`] have this tag or the next. No other channel of any member has them.
    pub tag: c_int,
    /// A hash of its blocking collectives that went one way, or to the library. Ranks that differ in it are out of step.
    pub history: Cell<u64>,
    /// How many nonblocking collectives have been started.
    pub started: Cell<u64>,
}

impl Context {
    pub fn new(comm: MPI_Comm, id: u64, members: Members, rank: usize, tag: c_int) -> Self {
        Self { comm, members, rank, tag, history: id.into(), started: 0.into() }
    }

    #[inline]
    pub fn terms<'a>(&self, pattern: &'a Pattern, reduction: Builtin, unit: Unit) -> Terms<'a> {
        Terms { pattern, reduction, unit, rank: self.rank, size: self.members.size() }
    }
}

impl Endpoint {
    pub(super) fn split(&self, parent: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel> {
        // This also keeps each rank out of the library's blocking call until no other needs its queues to move.
        let tag = self.agree_on_tag(parent)?;
        self.drain(parent);
        let (mut comm, mut size) = (self.comm(parent), 0);
        // SAFETY: the parent is live, and the pointers are to live values. The error handler is inherited.
        unsafe {
            check(MPI_Comm_split(comm, int(members.at(0))?, int(rank)?, &mut comm))?;
            check(MPI_Comm_size(comm, &mut size))?;
        }
        ensure!(size as usize == members.size(), Mismatch, "the ranks disagree about the new communicator");
        self.tags.borrow_mut().insert(tag);
        Ok(Channel(self.contexts.borrow_mut().insert(Context::new(comm, id, members.clone(), rank, tag))))
    }

    /// Finds a pair of tags that no member of `parent` uses. Pairs are taken in turn, round and round.
    fn agree_on_tag(&self, parent: Channel) -> Result<c_int> {
        let pairs = i64::from(self.largest_tag / 2);
        let tag = |turn: i64| 2 * (turn % pairs) as c_int;
        for _ in 0..pairs {
            let mut turns = self.tag_turn.get()..self.tag_turn.get() + pairs;
            let Some(own) = turns.find(|&turn| !self.tags.borrow().contains(&tag(turn))) else { break };
            let [latest, not_earliest] = self.allreduce(parent, Builtin::Max, [own, !own])?;
            self.tag_turn.set(latest);
            if latest == !not_earliest {
                self.tag_turn.set(latest + 1);
                return Ok(tag(latest));
            }
        }
        Err(Error::new(ErrorKind::Mpi, "there are too many communicators for the library's tags; drop some"))
    }

    fn allreduce<const N: usize>(
        &self,
        channel: Channel,
        reduction: Builtin,
        own: [i64; N],
    ) -> Result<[i64; N]> {
        let pattern = Pattern::uniform(Collective::Allreduce, Blocks::One(N), Blocks::One(N));
        let (unit, mut all) = (Unit { number: Number::I64, bytes: 8 }, own);
        let (send, receive) = (bytemuck::cast_slice(&own), bytemuck::cast_slice_mut(&mut all));
        self.run_collective((channel, unit), (&pattern, reduction), send, receive).map(|()| all)
    }

    pub(super) fn release(&self, channel: Channel) {
        // A collective whose request was dropped may still need it. The job then ends in an error.
        if self.queues.borrow().contains_key(&channel) {
            return;
        }
        let Context { mut comm, members, rank, tag, history, .. } =
            self.contexts.borrow_mut().remove(channel.0);
        self.tags.borrow_mut().remove(&tag);
        self.histories.update(|sum| sum.wrapping_add(share(history.get(), rank, members.size())));
        // SAFETY: the handle is ours and is not used again. Operations in flight complete as usual.
        unsafe { MPI_Comm_free(&mut comm) };
    }

    /// Ranks that each took themselves to be only sending have had no other chance to find that out.
    pub(super) fn settle(&self) -> Result<()> {
        let [imbalance] = self.allreduce(POST, Builtin::Sum, [self.histories.get() as i64])?;
        self.release(POST);
        if let Some(bounds) = &self.bounds {
            bounds.clear();
        }
        // SAFETY: the job has ended, so no collective follows.
        unsafe { self.tally.free() };
        ensure!(
            imbalance == 0,
            Mismatch,
            "the ranks have not made the same calls of bcast, reduce, gather and scatter; \
             all members of a communicator must make each of them, with the same root"
        );
        Ok(())
    }
}
