//! Operations under way, and waiting for them.
#![allow(unsafe_code)]

use std::cell::RefMut;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use mpi_sys::*;

use super::Endpoint;
use super::calls::{blank_status, check, received};
use super::queue::Pending;
use crate::Result;
use crate::transport::memory::Memory;
use crate::transport::{Envelope, Finished, Ticket};

pub(super) struct Flight {
    pub request: MPI_Request,
    /// The room for a message, if one is being received.
    pub room: Option<usize>,
    /// Whether it is a collective that has not left its channel's queue.
    pub queued: bool,
    pub outcome: Option<Result<Envelope>>,
    /// Leaked if the flight is dropped unfinished, since MPI may still use them.
    pub buffers: ManuallyDrop<Buffers>,
}

pub(super) struct Buffers {
    pub send: Memory,
    pub receive: Memory,
    pub collective: Option<Box<Pending>>,
}

#[inline]
pub(super) fn no_request() -> MPI_Request {
    // SAFETY: a constant of the C shim.
    unsafe { RSMPI_REQUEST_NULL }
}

impl Flight {
    #[inline]
    pub fn new(request: MPI_Request, room: Option<usize>, send: Memory, receive: Memory) -> Self {
        let buffers = ManuallyDrop::new(Buffers { send, receive, collective: None });
        Self { request, room, queued: false, outcome: None, buffers }
    }
}

impl Endpoint {
    /// The outcome of a request, if it has one. `room` is that of a receive.
    #[inline]
    pub(super) fn ask(
        &self,
        request: &mut MPI_Request,
        room: Option<usize>,
        block: bool,
    ) -> Option<Result<Envelope>> {
        let (mut status, mut done) = (blank_status(), c_int::from(block));
        // SAFETY: the request is live or null, and the pointers are to live values.
        let mut call = || unsafe {
            match block {
                true => MPI_Wait(request, &mut status),
                false => MPI_Test(request, &mut done, &mut status),
            }
        };
        let code = if room.is_some() { self.world_handler.set_aside(call) } else { call() };
        (done != 0 || code != MPI_SUCCESS as c_int).then(|| match room {
            Some(room) => received(code, &status, room),
            None => check(code).map(|()| Envelope::default()),
        })
    }

    /// Repeats `look` until it finds something, or once if not to `wait`. It may block if told so.
    #[inline]
    pub(super) fn persist<V>(&self, wait: bool, mut look: impl FnMut(bool) -> Option<V>) -> Option<V> {
        loop {
            let found = look(self.advance() && wait);
            if found.is_some() || !wait {
                return found;
            }
        }
    }

    #[inline]
    pub(super) fn wait(&self, request: &mut MPI_Request, room: Option<usize>) -> Result<Envelope> {
        self.persist(true, |block| self.ask(request, room, block)).expect("waiting gives an outcome")
    }

    /// Whether a flight has its outcome.
    #[inline]
    pub(super) fn poll(&self, ticket: Ticket, wait: bool) -> bool {
        self.poll_request(ticket, wait) && (!self.is_guest || self.poll_messages(ticket, wait))
    }

    /// Whether a collective that is made of messages has them all.
    fn poll_messages(&self, ticket: Ticket, wait: bool) -> bool {
        let messages = || {
            let flights = self.flights.borrow_mut();
            RefMut::filter_map(flights, |all| all[ticket.0].buffers.collective.as_mut()?.messages()).ok()
        };
        loop {
            let Some(message) = messages().and_then(|all| all.awaited()) else { return true };
            if !self.poll_request(message, wait) {
                return false;
            }
            messages().expect("it had them just now").tick_off();
        }
    }

    #[inline]
    fn poll_request(&self, ticket: Ticket, wait: bool) -> bool {
        let look = |block| {
            let flight = &mut self.flights.borrow_mut()[ticket.0];
            if flight.outcome.is_none() && !flight.queued {
                flight.outcome = self.ask(&mut flight.request, flight.room, block);
            }
            flight.outcome.as_ref().map(drop)
        };
        self.persist(wait, look).is_some()
    }

    #[inline]
    pub(super) fn land(&self, ticket: Ticket) -> Result<Finished> {
        self.poll(ticket, true);
        let flight = self.flights.borrow_mut().remove(ticket.0);
        match flight.outcome.expect("waiting gives an outcome") {
            // A failed request that MPI still holds may still use its buffers.
            Err(error) if flight.request != no_request() => Err(error),
            outcome => {
                let Buffers { send, mut receive, collective } = ManuallyDrop::into_inner(flight.buffers);
                let envelope = outcome?;
                collective.map(|collective| collective.conclude(self, receive.bytes_mut())).transpose()?;
                Ok(Finished { envelope, sent: send, received: receive })
            }
        }
    }
}
