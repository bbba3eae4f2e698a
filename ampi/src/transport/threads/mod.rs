//! Ranks as threads of one process. Every collective synchronises, as MPI allows.

mod combine;
mod hub;

use std::cell::RefCell;
use std::sync::Arc;

use slab::Slab;

use super::memory::{Buffer, Memory};
use super::{Address, Channel, Claim, Envelope, Filter, Finished, Op, Route, Ticket, Transport, truncated};
use crate::pattern::Members;
use crate::site::Site;
use crate::{Error, Result};
use combine::Share;
pub(crate) use hub::Hub;
use hub::{Awaited, Letter, Mailbox, Outcome, State};

struct Context {
    id: u64,
    members: Arc<Members>,
    rank: usize,
    collectives: u64,
}

impl Context {
    fn awaited(&self, filter: Filter) -> Awaited {
        Awaited::Sender(Filter { from: filter.from.map(|from| self.members.at(from)), ..filter })
    }
}

struct Flight {
    site: Site,
    awaited: Awaited,
    /// This rank's number in the channel.
    rank: usize,
    buffers: (Memory, Memory),
}

/// One thread's end of the job.
pub(crate) struct Endpoint {
    hub: Arc<Hub>,
    rank: usize,
    synchronous: bool,
    random: RefCell<Option<fastrand::Rng>>,
    contexts: RefCell<Slab<Context>>,
    flights: RefCell<Slab<Flight>>,
    claimed: RefCell<Slab<Letter>>,
}

impl Endpoint {
    pub fn new(hub: Arc<Hub>, rank: usize, synchronous: bool, seed: Option<u64>) -> Self {
        let mut contexts = Slab::new();
        contexts.insert(Context {
            id: 0,
            members: Arc::new(Members::First(hub.size())),
            rank,
            collectives: 0,
        });
        let random = seed.map(|seed| fastrand::Rng::with_seed(seed ^ (rank as u64).rotate_right(16)));
        let (flights, claimed) = Default::default();
        Self { hub, rank, synchronous, random: random.into(), contexts: contexts.into(), flights, claimed }
    }

    /// Lets other ranks overtake this one, if the schedule is perturbed.
    fn dawdle(&self) {
        match self.random.borrow_mut().as_mut().map(|random| random.u8(..32)) {
            Some(0) => std::thread::sleep(std::time::Duration::from_micros(20)),
            Some(1..12) => std::thread::yield_now(),
            _ => {}
        }
    }

    fn post(&self, route: Route, op: Op, send: &[u8], blocking: bool) -> Result<Ticket> {
        self.dawdle();
        let data = Buffer::copy_of(send);
        let mut contexts = self.contexts.borrow_mut();
        let context = &mut contexts[route.channel.0];
        let ticket = Ticket(self.flights.borrow().vacant_key());
        let mut state = self.hub.lock()?;
        let (awaited, outcome) = match op {
            Op::Send(Address { to, tag, synchronous }) => {
                let to = context.members.at(to);
                let sender = (synchronous || self.synchronous).then_some((self.rank, ticket));
                let envelope = Envelope { from: context.rank, tag, bytes: send.len() };
                self.hub.deliver(&mut state, to, Letter { context: context.id, envelope, data, sender });
                (Awaited::Receiver { to, tag }, sender.is_none().then_some(Outcome::Sent))
            }
            Op::Receive(filter) => {
                let found = self.find(&state.mailboxes[self.rank], context.id, filter);
                if found.is_none() {
                    state.mailboxes[self.rank].expect(context.id, filter, ticket);
                }
                let letter = found.map(|position| self.hub.collect(&mut state, self.rank, position));
                (context.awaited(filter), letter.map(Outcome::Received))
            }
            Op::Claimed(claim) => {
                let letter = self.claimed.borrow_mut().remove(claim.0);
                (Awaited::Sender(Filter { from: None, tag: None }), Some(Outcome::Received(letter)))
            }
            Op::Collective(pattern, reduction) => {
                let id = (context.id, context.collectives);
                context.collectives += 1;
                let (pattern, unit, site) = (pattern.to_static(), route.unit, *route.site);
                let share = Share { pattern, reduction, unit, site, blocking, data };
                self.hub.meet(&mut state, id, (&context.members, context.rank), (share, ticket));
                (Awaited::Meeting(id), None)
            }
        };
        state.mailboxes[self.rank].done.extend(outcome.map(|outcome| (ticket, outcome)));
        let flight = Flight { site: *route.site, awaited, rank: context.rank, buffers: Default::default() };
        self.flights.borrow_mut().insert(flight);
        Ok(ticket)
    }

    fn find(&self, mailbox: &Mailbox, context: u64, filter: Filter) -> Option<usize> {
        mailbox.find(context, filter, self.random.borrow_mut().as_mut())
    }

    /// Sleeps until `ready` gives something.
    fn wait_for<V>(
        &self,
        awaits: impl Iterator<Item = (Site, Awaited)> + Clone,
        mut ready: impl FnMut(&mut State) -> Option<V>,
    ) -> Result<V> {
        let mut state = self.hub.lock()?;
        loop {
            if let Some(value) = ready(&mut state) {
                return Ok(value);
            }
            state = self.hub.sleep(state, self.rank, awaits.clone())?;
        }
    }

    /// Waits for an operation's outcome, and gives the flight that it belongs to.
    fn land(&self, ticket: Ticket) -> Result<(Flight, Outcome)> {
        let flight = self.flights.borrow_mut().remove(ticket.0);
        let awaits = std::iter::once((flight.site, flight.awaited));
        let outcome = self.wait_for(awaits, |state| state.mailboxes[self.rank].done.remove(&ticket))?;
        Ok((flight, outcome))
    }

    fn conclude(&self, ticket: Ticket, receive: &mut [u8]) -> Result<Envelope> {
        let (flight, outcome) = self.land(ticket)?;
        unload(outcome, flight.rank, receive)
    }

    fn look<V>(
        &self,
        route: Route,
        filter: Filter,
        wait: bool,
        mut take: impl FnMut(&mut State, usize) -> V,
    ) -> Result<Option<V>> {
        self.dawdle();
        let context = &self.contexts.borrow()[route.channel.0];
        let found = self.wait_for(std::iter::once((*route.site, context.awaited(filter))), |state| {
            let found = self.find(&state.mailboxes[self.rank], context.id, filter);
            (found.is_some() || !wait).then(|| found.map(|position| take(state, position)))
        })?;
        if found.is_none() {
            std::thread::yield_now();
        }
        Ok(found)
    }
}

fn unload(outcome: Outcome, rank: usize, receive: &mut [u8]) -> Result<Envelope> {
    match outcome {
        Outcome::Sent => Ok(Envelope::default()),
        Outcome::Received(letter) => {
            let room = receive.len();
            let target = receive.get_mut(..letter.envelope.bytes).ok_or_else(|| truncated(room))?;
            target.copy_from_slice(letter.data.bytes());
            Ok(letter.envelope)
        }
        Outcome::Met(shares) => shares.combine(rank, receive).map(|()| Envelope::default()),
    }
}

impl Transport for Endpoint {
    fn world(&self) -> Channel {
        Channel(0)
    }

    fn largest_tag(&self) -> i32 {
        i32::MAX
    }

    fn create(&self, _: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel> {
        let context = Context { id, members: Arc::new(members.clone()), rank, collectives: 0 };
        Ok(Channel(self.contexts.borrow_mut().insert(context)))
    }

    fn creates_locally(&self) -> bool {
        true
    }

    fn free(&self, channel: Channel) {
        self.contexts.borrow_mut().remove(channel.0);
    }

    fn close(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope> {
        self.conclude(self.post(route, op, send, true)?, receive)
    }

    fn exchange(
        &self,
        route: Route,
        to: Address,
        send: &[u8],
        from: Filter,
        receive: &mut [u8],
    ) -> Result<Envelope> {
        let sending = self.post(route, Op::Send(to), send, true)?;
        let envelope = self.run(route, Op::Receive(from), &[], receive);
        self.conclude(sending, &mut []).and(envelope)
    }

    fn start(&self, route: Route, op: Op, send: Memory, receive: Memory) -> Result<Ticket> {
        let ticket = self.post(route, op, send.bytes(), false)?;
        self.flights.borrow_mut()[ticket.0].buffers = (send, receive);
        Ok(ticket)
    }

    fn test(&self, ticket: Ticket) -> Result<bool> {
        self.dawdle();
        let done = self.hub.lock()?.mailboxes[self.rank].done.contains_key(&ticket);
        if !done {
            std::thread::yield_now();
        }
        Ok(done)
    }

    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()> {
        let flights = self.flights.borrow();
        let listen = listen.map(|channel| self.contexts.borrow()[channel.0].id);
        let awaits = tickets.iter().map(|ticket| (flights[ticket.0].site, flights[ticket.0].awaited));
        self.wait_for(awaits, |state| {
            let mailbox = &state.mailboxes[self.rank];
            let heard = listen.and_then(|id| mailbox.find(id, Filter { from: None, tag: None }, None));
            (heard.is_some() || tickets.iter().any(|ticket| mailbox.done.contains_key(ticket))).then_some(())
        })
    }

    fn finish(&self, ticket: Ticket) -> Result<Finished> {
        let (Flight { rank, buffers: (sent, mut received), .. }, outcome) = self.land(ticket)?;
        Ok(Finished { envelope: unload(outcome, rank, received.bytes_mut())?, sent, received })
    }

    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        self.look(route, filter, wait, |state, position| state.mailboxes[self.rank].peek(position))
    }

    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>> {
        let letter = self.look(route, filter, wait, |state, at| self.hub.collect(state, self.rank, at))?;
        Ok(letter.map(|letter| (letter.envelope, Claim(self.claimed.borrow_mut().insert(letter)))))
    }

    fn abort(&self, error: Error) {
        self.hub.fail(error);
    }
}
