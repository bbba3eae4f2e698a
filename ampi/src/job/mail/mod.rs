//! The messages of sweeps. Each names the recorded message that it belongs to, so order is irrelevant.
//!
//! A receiver says how much it has used, and a sender that is a window ahead of that waits. [`stalls`] sees to it
//! that this wait is never part of a deadlock.

mod link;
mod stalls;

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Detached, Rank};
use crate::error::ensure;
use crate::site::Site;
use crate::transport::memory::{Buffer, Memory};
use crate::transport::{Address, Channel, Claim, Envelope, Filter, Number, Op, Route, Ticket, Unit};
use crate::{Error, ErrorKind, Result};
pub(crate) use link::windows;
use link::{Link, Signal, WINDOW, Wait, weight};
pub(crate) use stalls::Audience;
use stalls::Stalls;

/// What a message belongs to. It travels at the message's end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key([u64; 2]);
const KEY: usize = size_of::<Key>();

impl Key {
    pub fn message(number: u64) -> Self {
        Self([0, number])
    }

    pub fn meeting(communicator: u64) -> Self {
        Self([1, communicator])
    }

    pub fn collective(communicator: u64, index: u64) -> Self {
        Self([2 + communicator, index])
    }
}

/// The tags of the two kinds of mail.
const NUMBERS: i32 = 0;
const SIGNAL: i32 = 1;
const SIGNAL_BYTES: usize = 48;

/// One end of a message. Ranks here are those of the whole job.
#[derive(Clone, Copy)]
pub(crate) struct Parcel<'a> {
    pub peer: usize,
    pub key: Key,
    /// How many numbers it holds.
    pub count: usize,
    pub site: &'a Site,
}

pub(crate) struct Mail {
    pub(super) channel: Channel,
    sequence: Cell<u64>,
    /// Whether some rank counts on this one to read its mail whenever it waits.
    is_listening: Cell<bool>,
    /// Whether an eager audience may be waiting to hear that it is back.
    may_return: Cell<bool>,
    state: RefCell<State>,
    pub under_way: Detached,
    /// No sweep waits for these: their receivers may have finished it.
    signals: Detached,
}

#[derive(Default)]
struct State {
    links: FxHashMap<usize, Link>,
    /// Messages that came before they were needed, by sender and key.
    early: FxHashMap<(usize, Key), SmallVec<Buffer, 1>>,
    stalls: Stalls,
}

/// A rank at work on its mail.
struct Desk<'a> {
    rank: &'a Rank,
    site: &'a Site,
    state: &'a mut State,
}

impl Mail {
    pub(super) fn new(channel: Channel) -> Self {
        Self {
            channel,
            sequence: Cell::new(0),
            is_listening: Cell::new(false),
            may_return: Cell::new(false),
            state: RefCell::default(),
            under_way: Detached::default(),
            signals: Detached::default(),
        }
    }

    /// Numbers a recorded message, from 1.
    #[inline]
    pub fn next_sequence(&self) -> u64 {
        self.sequence.set(self.sequence.get() + 1);
        self.sequence.get()
    }

    /// Notes that `peer` may wait for mail from this rank.
    pub fn correspond_with(&self, peer: usize) {
        self.state.borrow_mut().links.entry(peer).or_default();
    }

    #[inline]
    fn at_desk<V>(&self, rank: &Rank, site: &Site, work: impl FnOnce(&mut Desk) -> V) -> V {
        work(&mut Desk { rank, site, state: &mut self.state.borrow_mut() })
    }

    /// Sends the numbers that `fill` writes. If the parcel is `paced`, this first waits for room.
    #[inline]
    pub fn post(
        &self,
        rank: &Rank,
        parcel: Parcel,
        paced: bool,
        fill: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        let Parcel { peer, key, count, site, .. } = parcel;
        self.at_desk(rank, site, |desk| {
            if paced && peer != rank.index {
                desk.wait_for_room(peer)?;
            } else if desk.link(peer).owes_answers() {
                desk.catch_up()?;
            }
            let mut message = rank.pool.take(8 * count + KEY);
            fill(&mut message.doubles_mut()[..count]);
            message.bytes_mut()[8 * count..].copy_from_slice(bytemuck::bytes_of(&key.0));
            let op = Op::Send(Address { to: peer, tag: NUMBERS, synchronous: false });
            self.under_way.start(rank, desk.route(NUMBERS), op, message.into(), Memory::default())?;
            desk.link(peer).sent += weight(8 * count + KEY);
            Ok(())
        })
    }

    /// Waits for a message, and gives its numbers to `read`.
    #[inline]
    pub fn fetch(&self, rank: &Rank, parcel: Parcel, read: impl FnOnce(&[f64])) -> Result<()> {
        let Parcel { peer, count, site, .. } = parcel;
        let message = self.at_desk(rank, site, |desk| {
            let message = desk.find(parcel)?;
            desk.acknowledge(peer, message.bytes().len()).map(|()| message)
        })?;
        let sent = message.doubles().len() - KEY / 8;
        ensure!(
            sent == count,
            Mismatch,
            "rank {peer} sent {sent} numbers where {count} were recorded: the element types or sweep widths differ"
        );
        read(&message.doubles()[..count]);
        rank.pool.give(message);
        Ok(())
    }

    /// Whether earlier sweeps have left the window to `peer` full.
    pub fn is_ahead_of(&self, rank: &Rank, peer: usize, site: &Site) -> Result<bool> {
        self.at_desk(rank, site, |desk| {
            if desk.link(peer).is_full() {
                desk.catch_up()?;
            }
            Ok(desk.link(peer).is_full())
        })
    }

    /// Tells every rank that might wait for a message from this one that none will come.
    pub(super) fn say_goodbye(&self, rank: &Rank, site: &Site) -> Result<()> {
        let goodbyes: Vec<_> = self.at_desk(rank, site, |desk| {
            let peers: Vec<_> = desk.state.links.keys().copied().collect();
            peers.into_iter().map(|peer| desk.start_signal(peer, Signal::Goodbye)).collect::<Result<_>>()
        })?;
        goodbyes.into_iter().try_for_each(|goodbye| self.discard_until(rank, goodbye, site))?;
        self.signals.finish(rank)?;
        self.under_way.finish(rank)
    }

    /// Finishes `ticket`, receiving and dropping what comes meanwhile so that its senders can go on.
    pub(super) fn discard_until(&self, rank: &Rank, ticket: Ticket, site: &Site) -> Result<()> {
        let transport = rank.mail_transport()?;
        self.at_desk(rank, site, |desk| {
            loop {
                desk.catch_up()?;
                let links = desk.state.links.values_mut();
                for (claim, bytes) in links.flat_map(|link| link.claimed.drain(..)).collect::<Vec<_>>() {
                    rank.pool.give(desk.receive(claim, bytes)?);
                }
                if transport.test(ticket)? {
                    return transport.finish(ticket).map(drop);
                }
                transport.wait_any(&[ticket], Some(self.channel))?;
            }
        })
    }
}

impl<'a> Desk<'a> {
    #[inline]
    fn link(&mut self, peer: usize) -> &mut Link {
        self.state.links.entry(peer).or_default()
    }

    #[inline]
    fn route(&self, tag: i32) -> Route<'a> {
        let unit = if tag == NUMBERS { Unit::doubles(1) } else { Unit { number: Number::U8, bytes: 1 } };
        Route { channel: self.rank.mail.channel, unit, site: self.site }
    }

    #[inline]
    fn find(&mut self, Parcel { peer, key, .. }: Parcel) -> Result<Buffer> {
        if !self.state.early.is_empty()
            && let Some(mut queue) = self.state.early.remove(&(peer, key))
        {
            let message = queue.remove(0);
            self.state.early.extend((!queue.is_empty()).then_some(((peer, key), queue)));
            return Ok(message);
        }
        loop {
            let link = self.link(peer);
            if let Some((claim, bytes)) = link.claimed.pop_front() {
                let message = self.receive(claim, bytes)?;
                let found = Key(bytemuck::pod_read_unaligned(&message.bytes()[bytes - KEY..]));
                if found == key {
                    return Ok(message);
                }
                self.state.early.entry((peer, found)).or_default().push(message);
                continue;
            }
            ensure!(
                !link.has_left,
                Mismatch,
                "rank {peer} has left `run` without sweeping the other end of this message"
            );
            // Asking for one sender is the quicker way in a large job. On threads, asking in vain costs a turn.
            let wait = Wait::Message { arrived: link.arrived };
            if !self.rank.mail.is_listening.get() {
                self.listen(Some(peer), true)?;
            } else if self.rank.is_on_threads() || !self.listen(Some(peer), false)? {
                self.wait_on(peer, wait, None)?;
            }
        }
    }

    #[inline]
    fn acknowledge(&mut self, peer: usize, bytes: usize) -> Result<()> {
        let link = self.link(peer);
        link.used += weight(bytes);
        if link.used - link.reported < WINDOW / 2 {
            return Ok(());
        }
        link.reported = link.used;
        let used = Signal::Used(link.used);
        self.signal(peer, used)
    }

    #[inline]
    fn receive(&self, claim: Claim, bytes: usize) -> Result<Buffer> {
        let mut message = self.rank.pool.take(bytes);
        self.rank.mail_transport()?.run(self.route(NUMBERS), Op::Claimed(claim), &[], message.bytes_mut())?;
        Ok(message)
    }

    /// Takes note of one piece of mail, and tells whether there was one. Numbers stay with the transport until
    /// their sender is asked for, so large ones take no memory here.
    #[inline]
    fn listen(&mut self, from: Option<usize>, wait: bool) -> Result<bool> {
        let transport = self.rank.mail_transport()?;
        let Some((envelope, claim)) =
            transport.claim(self.route(NUMBERS), Filter { from, tag: None }, wait)?
        else {
            return Ok(false);
        };
        let Envelope { from, tag, bytes } = envelope;
        let link = self.link(from);
        link.unanswered = 0;
        if tag == NUMBERS {
            link.arrived += weight(bytes);
            link.claimed.push_back((claim, bytes));
        } else {
            self.read_signal(from, claim, bytes)?;
        }
        Ok(true)
    }

    fn catch_up(&mut self) -> Result<()> {
        while self.listen(None, false)? {}
        Ok(())
    }

    fn read_signal(&mut self, from: usize, claim: Claim, bytes: usize) -> Result<()> {
        let room = &mut [0; SIGNAL_BYTES][..bytes];
        self.rank.mail_transport()?.run(self.route(SIGNAL), Op::Claimed(claim), &[], room)?;
        match postcard::from_bytes(room).map_err(|error| Error::new(ErrorKind::Mismatch, error))? {
            Signal::Used(total) => self.link(from).acknowledged = total,
            Signal::Waiting(stall, wait) => self.state.stalls.note(from, stall, wait),
            Signal::GoOn(stall) => self.state.stalls.end(stall),
            Signal::Away => self.link(from).is_away = true,
            Signal::Back => self.link(from).is_away = false,
            Signal::Goodbye => (self.link(from).is_away, self.link(from).has_left) = (true, true),
        }
        Ok(())
    }

    fn start_signal(&mut self, to: usize, signal: Signal) -> Result<Ticket> {
        // A goodbye goes along every link, and once it is matched, so is all that went before it.
        self.link(to);
        let op = Op::Send(Address { to, tag: SIGNAL, synchronous: matches!(signal, Signal::Goodbye) });
        let mut room = [0; SIGNAL_BYTES];
        let bytes = postcard::to_slice(&signal, &mut room).expect("a signal is at most four numbers");
        let transport = self.rank.mail_transport()?;
        transport.start(self.route(SIGNAL), op, Buffer::copy_of(bytes).into(), Memory::default())
    }

    fn signal(&mut self, to: usize, signal: Signal) -> Result<()> {
        self.rank.mail.signals.adopt(self.rank, self.start_signal(to, signal)?)
    }
}
