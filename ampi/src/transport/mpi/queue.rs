//! Nonblocking collectives. The library adds up the ranks' [`Slip`]s, and so compares their [`Terms`].
//!
//! A collective whose numbers neither ride nor go [`Direct`] waits in its channel's queue until that is done, and so
//! do later ones, because all ranks must start the library's collectives in one order. Every wait of the endpoint
//! keeps the queues moving.
#![allow(unsafe_code)]

use super::Endpoint;
use super::calls::{self, Counts};
use super::context::Context;
use super::direct::Direct;
use super::flight::Flight;
use super::slip::Slip;
use super::terms::Terms;
use crate::Result;
use crate::pattern::Pattern;
use crate::transport::{Builtin, Channel, Route, Ticket, Unit};

/// A nonblocking collective, with all that MPI may use until it completes.
pub(super) struct Pending {
    pattern: Pattern<'static>,
    reduction: Builtin,
    unit: Unit,
    place: (usize, usize),
    own: Slip,
    all: Slip,
    way: Way,
}

/// How its numbers travel.
enum Way {
    Riding,
    Direct(Direct),
    Library(Counts),
}

impl Pending {
    fn terms(&self) -> Terms<'_> {
        let Self { ref pattern, reduction, unit, place: (rank, size), .. } = *self;
        Terms { pattern, reduction, unit, rank, size }
    }

    fn agreed(&self) -> Result<()> {
        if self.all.checksum == 0 { Ok(()) } else { Err(self.terms().disagreement()) }
    }

    /// Once the slips are in, the messages to wait for. If the ranks disagree, some may never come.
    pub fn messages(&mut self) -> Option<&mut Direct> {
        match &mut self.way {
            Way::Direct(direct) if self.all.checksum == 0 => Some(direct),
            _ => None,
        }
    }

    /// Puts the result in its place, unless the library has.
    pub fn conclude(&self, endpoint: &Endpoint, receive: &mut [u8]) -> Result<()> {
        self.agreed()?;
        match &self.way {
            Way::Riding => self.terms().unload(&self.all.numbers, receive),
            Way::Direct(direct) => direct.conclude(endpoint, self.terms(), receive)?,
            Way::Library(_) => {}
        }
        Ok(())
    }
}

impl Endpoint {
    /// Puts a collective at the end of its channel's queue.
    pub(super) fn start_collective(
        &self,
        route: Route,
        (pattern, reduction): (&Pattern, Builtin),
        mut flight: Flight,
    ) -> Result<Ticket> {
        let context = &self.contexts.borrow()[route.channel.0];
        let (terms, send) = (context.terms(pattern, reduction, route.unit), flight.buffers.send.bytes());
        let mut own = Slip::new(terms.rule(), terms.checksum(context.history.get()));
        context.started.update(|count| count + 1);
        let way = if let Some(words) = terms.riding(size_of_val(&own.numbers)) {
            terms.load(send, &mut own.numbers[..words]);
            Way::Riding
        } else if self.is_guest && Direct::suits(terms) {
            Way::Direct(Direct::start(self, context, terms, send, route.site)?)
        } else {
            Way::Library(Counts::default())
        };
        let (pattern, unit, place) = (pattern.to_static(), route.unit, (terms.rank, terms.size));
        flight.buffers.collective =
            Some(Box::new(Pending { pattern, reduction, unit, place, own, all: own, way }));
        let mut queues = self.queues.borrow_mut();
        flight.queued = queues.contains_key(&route.channel) || !self.vote(context, &mut flight);
        let (queued, ticket) = (flight.queued, Ticket(self.flights.borrow_mut().insert(flight)));
        if queued {
            queues.entry(route.channel).or_default().push_back(ticket);
        }
        Ok(ticket)
    }

    /// Hands a slip to the library. Tells whether that is all that the collective needs of the queue.
    fn vote(&self, context: &Context, flight: &mut Flight) -> bool {
        let Pending { own, all, way, .. } = &mut **flight.buffers.collective.as_mut().expect("a collective");
        // SAFETY: the slips are boxed, and the flight keeps them untouched until the request completes.
        let started = unsafe { self.tally.start(context.comm, own, all, &mut flight.request) };
        flight.outcome = started.err().map(Err);
        !matches!(way, Way::Library(_)) || flight.outcome.is_some()
    }

    /// Empties a channel's queue. Once all members have been heard in a later call, that depends on nothing else.
    #[inline]
    pub(super) fn drain(&self, channel: Channel) {
        while !self.advance() && self.queues.borrow().contains_key(&channel) {}
    }

    /// Whether no collective needs this rank to start it, so that the rank may block in the library.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.queues.borrow().is_empty()
    }

    /// Starts the collectives whose slips are in. Tells whether the rank is then idle.
    #[inline]
    pub(super) fn advance(&self) -> bool {
        self.is_idle() || self.advance_queues()
    }

    fn advance_queues(&self) -> bool {
        let (contexts, mut flights) = (self.contexts.borrow(), self.flights.borrow_mut());
        let mut queues = self.queues.borrow_mut();
        queues.retain(|channel, queue| {
            let context = &contexts[channel.0];
            // The first in a queue has voted, and no other has.
            while self.pass(context, &mut flights[queue[0].0]) {
                loop {
                    flights[queue.pop_front().expect("empty queues are removed").0].queued = false;
                    let Some(next) = queue.front() else { return false };
                    if !self.vote(context, &mut flights[next.0]) {
                        break;
                    }
                }
            }
            true
        });
        queues.is_empty()
    }

    /// Tells whether a collective's slips are in. If so, it is started, or has failed on all ranks.
    fn pass(&self, context: &Context, flight: &mut Flight) -> bool {
        let Some(voted) = self.ask(&mut flight.request, None, false) else { return false };
        let buffers = &mut *flight.buffers;
        let pending = buffers.collective.as_mut().expect("a collective");
        let started = voted.and_then(|_| pending.agreed()).and_then(|()| {
            let Pending { ref pattern, reduction, unit, way: Way::Library(ref mut counts), .. } = **pending
            else {
                unreachable!("no other stays at the front of a queue");
            };
            let (terms, data) = (
                context.terms(pattern, reduction, unit),
                (buffers.send.bytes(), buffers.receive.bytes_mut()),
            );
            // SAFETY: all ranks start it on the same terms. The bytes of a `Memory` and the boxed counts do not
            // move with their owners, and the flight keeps all three untouched until the request completes.
            unsafe { calls::collective(context.comm, terms, data, counts, Some(&mut flight.request)) }
        });
        flight.outcome = started.err().map(Err);
        true
    }
}
