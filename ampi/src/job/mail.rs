//! The messages of sweeps. Each names the recorded message that it belongs to, so order is irrelevant.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Detached, Rank};
use crate::Result;
use crate::error::ensure;
use crate::site::Site;
use crate::transport::memory::{Buffer, Memory};
use crate::transport::{Address, Channel, Filter, Op, Route, Ticket, Unit};

/// The bytes that end a sweep's message and hold its key.
const KEY: usize = 8;
/// The key of the last message from a rank.
const GOODBYE: u64 = u64::MAX;

/// Ranks here are those of the whole job.
pub(crate) struct Mail {
    pub(super) channel: Channel,
    sequence: Cell<u64>,
    /// The ranks that this one has exchanged recorded messages with.
    correspondents: RefCell<FxHashSet<usize>>,
    /// Messages that came before they were needed, by sender and key.
    early: RefCell<FxHashMap<(usize, u64), VecDeque<Buffer>>>,
    pub under_way: Detached,
}

impl Mail {
    pub(super) fn new(channel: Channel) -> Self {
        let (sequence, correspondents, early, under_way) = Default::default();
        Self { channel, sequence, correspondents, early, under_way }
    }

    /// Numbers a recorded message, from 1.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.sequence.set(self.sequence.get() + 1);
        self.sequence.get()
    }

    #[inline]
    pub fn correspond_with(&self, peer: usize) {
        self.correspondents.borrow_mut().insert(peer);
    }

    fn route<'a>(&self, site: &'a Site) -> Route<'a> {
        Route { channel: self.channel, unit: Unit::doubles(1), site }
    }

    /// Sends the `count` numbers that `fill` writes, without blocking.
    #[inline]
    pub fn post(
        &self,
        rank: &Rank,
        (to, key): (usize, u64),
        count: usize,
        site: &Site,
        fill: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        let mut message = rank.pool.take(8 * count + KEY);
        fill(&mut message.doubles_mut()[..count]);
        message.bytes_mut()[8 * count..].copy_from_slice(&key.to_ne_bytes());
        let op = Op::Send(Address { to, tag: 0, synchronous: false });
        self.under_way.start(rank, self.route(site), op, message.into(), Memory::default())
    }

    /// Waits for the message with this key, and gives its `count` numbers to `read`.
    #[inline]
    pub fn fetch(
        &self,
        rank: &Rank,
        (from, key): (usize, u64),
        count: usize,
        site: &Site,
        read: impl FnOnce(&[f64]),
    ) -> Result<()> {
        let message = self.find(rank, from, key, site)?;
        let sent = message.doubles().len() - 1;
        ensure!(
            sent == count,
            Mismatch,
            "rank {from} sent {sent} numbers where {count} were recorded: the element types or sweep widths differ"
        );
        read(&message.doubles()[..count]);
        rank.pool.give(message);
        Ok(())
    }

    fn find(&self, rank: &Rank, from: usize, key: u64, site: &Site) -> Result<Buffer> {
        let mut early = self.early.borrow_mut();
        if let Some(mut queue) = early.remove(&(from, key)) {
            let message = queue.pop_front().expect("empty queues are removed");
            early.extend((!queue.is_empty()).then_some(((from, key), queue)));
            return Ok(message);
        }
        loop {
            ensure!(
                !early.contains_key(&(from, GOODBYE)),
                Mismatch,
                "rank {from} has left `run` without sweeping the other end of this message"
            );
            let message = self.receive(rank, Some(from), true, site)?.expect("a probe that waits finds one");
            let found = bytemuck::pod_read_unaligned(&message.bytes()[message.bytes().len() - KEY..]);
            if found == key {
                return Ok(message);
            }
            early.entry((from, found)).or_default().push_back(message);
        }
    }

    fn receive(&self, rank: &Rank, from: Option<usize>, wait: bool, site: &Site) -> Result<Option<Buffer>> {
        let (transport, route) = (rank.transport()?, self.route(site));
        let Some((envelope, claim)) = transport.claim(route, Filter { from, tag: Some(0) }, wait)? else {
            return Ok(None);
        };
        let mut message = rank.pool.take(envelope.bytes);
        transport.run(route, Op::Claimed(claim), &[], message.bytes_mut())?;
        Ok(Some(message))
    }

    /// Tells every rank that might wait for a message from this one that none will come.
    pub(super) fn say_goodbye(&self, rank: &Rank, site: &Site) -> Result<()> {
        let start = |to| {
            let op = Op::Send(Address { to, tag: 0, synchronous: true });
            rank.transport()?.start(
                self.route(site),
                op,
                Buffer::copy_of(&GOODBYE.to_ne_bytes()).into(),
                Memory::default(),
            )
        };
        let goodbyes = self.correspondents.take().into_iter().map(start).collect::<Result<Vec<_>>>()?;
        goodbyes.into_iter().try_for_each(|goodbye| self.discard_until(rank, goodbye, site))?;
        self.under_way.finish(rank)
    }

    /// Finishes `ticket`, receiving and dropping what comes meanwhile so that its senders can go on.
    pub(super) fn discard_until(&self, rank: &Rank, ticket: Ticket, site: &Site) -> Result<()> {
        let transport = rank.transport()?;
        while !transport.test(ticket)? {
            transport.wait_any(&[ticket], Some(self.channel))?;
            while self.receive(rank, None, false, site)?.is_some() {}
        }
        transport.finish(ticket).map(drop)
    }
}
