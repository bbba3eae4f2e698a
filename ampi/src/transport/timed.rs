//! A transport wrapped for profiling. Without `AMPI_PROFILE` it is not there, and so costs nothing.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::{Address, Channel, Claim, Envelope, Filter, Finished, Op, Route, Ticket, Transport};
use crate::pattern::{Collective, Members};
use crate::profile::{Activity, Event, Profile, Tie};
use crate::site::Site;
use crate::{Error, Result};

/// About 100 MB.
const MOST_EVENTS: usize = 1 << 20;
/// The id of the whole job's own channel, which no `create` makes.
const WORLD: u64 = u64::MAX;

pub(crate) type Log = Rc<RefCell<Profile>>;

/// Wraps `inner` if the environment asks for it, and then also gives the profile that it keeps.
pub(crate) fn from_environment(inner: Box<dyn Transport>, ranks: usize) -> (Box<dyn Transport>, Option<Log>) {
    if !super::watch::is_set("AMPI_PROFILE") {
        return (inner, None);
    }
    let (origin, now) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let log = Log::new(Profile { epoch: now.as_nanos() as u64, ..Profile::default() }.into());
    let world = Known { id: WORLD, members: Members::First(ranks), meetings: 0 };
    let channels = RefCell::new([(inner.world(), world)].into_iter().collect());
    let (activities, flights, posted) = Default::default();
    (Box::new(Timed { inner, origin, log: log.clone(), channels, activities, flights, posted }), Some(log))
}

struct Timed {
    inner: Box<dyn Transport>,
    origin: Instant,
    log: Log,
    channels: RefCell<FxHashMap<Channel, Known>>,
    activities: RefCell<FxHashMap<ActivityKey, u32>>,
    flights: RefCell<FxHashMap<Ticket, (Site, Ending)>>,
    posted: Cell<u64>,
}

type ActivityKey = (&'static str, bool, Option<&'static Location<'static>>, Option<&'static str>, bool);

struct Known {
    id: u64,
    members: Members,
    meetings: u64,
}

/// What the completion of an operation ends.
#[derive(Clone, Copy)]
enum Ending {
    Nothing,
    Receive { channel: Channel, posted: u64 },
    Meeting(Tie),
}

impl Timed {
    fn message(&self, channel: Channel, peer: usize, tag: i32, posted: u64) -> Option<Tie> {
        let channels = self.channels.borrow();
        let known = channels.get(&channel)?;
        Some(Tie::Message { channel: known.id, peer: known.members.get(peer)?, tag, posted })
    }

    /// What an operation begins, and what it will end.
    fn post(&self, channel: Channel, op: Op) -> (Option<Tie>, Ending) {
        let posted = self.posted.replace(self.posted.get() + 1);
        match op {
            Op::Send(Address { to, tag, .. }) => (self.message(channel, to, tag, posted), Ending::Nothing),
            Op::Receive(_) | Op::Claimed(_) => (None, Ending::Receive { channel, posted }),
            Op::Collective(pattern, _) => {
                // An allreduce of nothing need not wait for anyone.
                let meets = pattern.collective == Collective::Barrier
                    || pattern.collective == Collective::Allreduce && pattern.send.count(0) > 0;
                let tie = self.channels.borrow_mut().get_mut(&channel).filter(|_| meets).map(|known| {
                    known.meetings += 1;
                    Tie::Meeting { channel: known.id, index: known.meetings - 1 }
                });
                (tie, tie.map_or(Ending::Nothing, Ending::Meeting))
            }
        }
    }

    fn ended(&self, ending: Ending, envelope: &Envelope) -> Option<Tie> {
        match ending {
            Ending::Nothing => None,
            Ending::Receive { channel, posted } => self.message(channel, envelope.from, envelope.tag, posted),
            Ending::Meeting(tie) => Some(tie),
        }
    }

    /// Runs `work` as one event.
    fn time<V>(
        &self,
        (site, waits): (&Site, bool),
        begins: Option<Tie>,
        work: impl FnOnce() -> Result<V>,
        ends: impl FnOnce(&V) -> Option<Tie>,
    ) -> Result<V> {
        let now = || self.origin.elapsed().as_nanos() as u64;
        let (start, value, end) = (now(), work()?, now());
        let log = &mut *self.log.borrow_mut();
        if log.events.len() == MOST_EVENTS {
            log.dropped += 1;
            return Ok(value);
        }
        let key = (site.name, site.nonblocking, site.location, site.sweep, waits);
        let activity = *self.activities.borrow_mut().entry(key).or_insert_with(|| {
            let direction = site.sweep.unwrap_or("forward").into();
            log.activities.push(Activity { site: site.into(), direction, waits });
            log.activities.len() as u32 - 1
        });
        log.events.push(Event { activity, start, duration: end - start, begins, ends: ends(&value) });
        Ok(value)
    }

    /// Runs `look`, as an event if it `waits`.
    fn look<V>(&self, site: &Site, waits: bool, look: impl FnOnce() -> Result<V>) -> Result<V> {
        if waits { self.time((site, true), None, look, |_| None) } else { look() }
    }
}

impl Transport for Timed {
    fn world(&self) -> Channel {
        self.inner.world()
    }

    fn largest_tag(&self) -> i32 {
        self.inner.largest_tag()
    }

    fn create(&self, parent: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel> {
        let channel = self.inner.create(parent, id, members, rank)?;
        self.channels.borrow_mut().insert(channel, Known { id, members: members.clone(), meetings: 0 });
        Ok(channel)
    }

    fn creates_locally(&self) -> bool {
        self.inner.creates_locally()
    }

    fn free(&self, channel: Channel) {
        self.channels.borrow_mut().remove(&channel);
        self.inner.free(channel);
    }

    fn close(&self) -> Result<()> {
        self.inner.close()
    }

    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope> {
        let (begins, ending) = self.post(route.channel, op);
        let work = || self.inner.run(route, op, send, receive);
        self.time((route.site, false), begins, work, |envelope| self.ended(ending, envelope))
    }

    fn exchange(
        &self,
        route: Route,
        to: Address,
        send: &[u8],
        from: Filter,
        receive: &mut [u8],
    ) -> Result<Envelope> {
        let (begins, _) = self.post(route.channel, Op::Send(to));
        let (_, ending) = self.post(route.channel, Op::Receive(from));
        let work = || self.inner.exchange(route, to, send, from, receive);
        self.time((route.site, false), begins, work, |envelope| self.ended(ending, envelope))
    }

    fn start(&self, route: Route, op: Op, send: Memory, receive: Memory) -> Result<Ticket> {
        let (begins, ending) = self.post(route.channel, op);
        let ticket =
            self.time((route.site, false), begins, || self.inner.start(route, op, send, receive), |_| None)?;
        self.flights.borrow_mut().insert(ticket, (*route.site, ending));
        Ok(ticket)
    }

    fn test(&self, ticket: Ticket) -> Result<bool> {
        self.inner.test(ticket)
    }

    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()> {
        self.look(&Site::internal("waitany"), true, || self.inner.wait_any(tickets, listen))
    }

    fn finish(&self, ticket: Ticket) -> Result<Finished> {
        let (site, ending) = self.flights.borrow_mut().remove(&ticket).expect("a ticket is finished once");
        self.time(
            (&site, true),
            None,
            || self.inner.finish(ticket),
            |done| self.ended(ending, &done.envelope),
        )
    }

    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        self.look(route.site, wait, || self.inner.probe(route, filter, wait))
    }

    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>> {
        self.look(route.site, wait, || self.inner.claim(route, filter, wait))
    }

    fn abort(&self, error: Error) {
        self.inner.abort(error);
    }
}
