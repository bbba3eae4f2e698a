//! Sends and receives.
//!
//! A message that holds `Var`s ends in two words: its sequence number (0 if nothing in it is active)
//! and a mark. The number lets sweeps find the very message; the mark exposes a mix-up of types.

use std::ops::Range;

use tape::external::Operands;

use super::{Call, Operation};
use crate::Result;
use crate::comm::{Request, Status};
use crate::data::{Element, View, ViewMut, pack, unpack};
use crate::error::ensure;
use crate::job::requests::Party;
use crate::record::{self, Action, Message};
use crate::transport::memory::{Buffer, Loan, Memory};
use crate::transport::{Address, Claim, Envelope, Filter, Op, Ticket};

/// As a double, a NaN that no arithmetic produces.
const MARK: [u8; 8] = 0x7ff9_a3b1_5c4d_e26f_u64.to_ne_bytes();

const fn trailer<T: Element>() -> usize {
    if T::VARS > 0 { 16 } else { 0 }
}

/// The number of elements in a message, if it can hold `T`s.
#[inline]
pub(crate) fn count_in<T: Element>(envelope: Envelope) -> Result<usize> {
    let Envelope { from, bytes, .. } = envelope;
    let body = bytes.checked_sub(trailer::<T>()).filter(|body| body % T::SIZE == 0);
    let name = std::any::type_name::<T>;
    ensure!(body.is_some(), Mismatch, "the {bytes} bytes from rank {from} are not a message of {}", name());
    Ok(body.unwrap_or(0) / T::SIZE)
}

pub(crate) struct Outgoing<'s, T: Element> {
    pub view: View<'s, T>,
    pub count: usize,
    pub address: Address,
    /// Whether the call returns without waiting for the receiver.
    pub buffered: bool,
}

pub(crate) struct Incoming<'r, T> {
    pub view: ViewMut<'r, T>,
    pub room: usize,
    pub filter: Filter,
    pub claim: Option<Claim>,
}

impl<T: Element> Incoming<'_, T> {
    fn op(&self) -> Op<'static> {
        self.claim.map_or(Op::Receive(self.filter), Op::Claimed)
    }

    pub fn party(&self) -> Party {
        Party { peer: self.filter.from, tag: self.filter.tag, count: self.room }
    }

    /// Starts the receive, into `lent` memory or else into a buffer that the wait unpacks.
    pub fn post(&self, call: &Call, lent: Option<Memory>) -> Result<Ticket> {
        let room = lent.unwrap_or_else(|| call.room_for::<T>(self.room).into());
        let ticket =
            call.transport()?.start(call.message_route::<T>(), self.op(), Memory::default(), room)?;
        record::note::<T>(call, Action::Posted { peer: self.filter.from, tag: self.filter.tag })?;
        Ok(ticket)
    }
}

/// A send, a receive, both at once, or neither.
pub(crate) struct Exchange<'s, 'r, T: Element> {
    pub send: Option<Outgoing<'s, T>>,
    pub receive: Option<Incoming<'r, T>>,
}

impl Call<'_> {
    /// Packs elements for sending, and records the send if any is active.
    pub(crate) fn stage<T: Element>(
        &self,
        view: &View<T>,
        range: Range<usize>,
        to: Address,
    ) -> Result<Buffer> {
        let (job, count) = (&self.group.job, range.len());
        let mut message = job.pool.take(count * T::SIZE + trailer::<T>());
        let (body, trailer) = message.bytes_mut().split_at_mut(count * T::SIZE);
        let operands = pack(view, Some(range), body);
        if T::VARS > 0 {
            let sequence = if operands.any_active() { job.mail.next_sequence() } else { 0 };
            if sequence > 0 {
                let message = Message { peer: to.to, tag: to.tag, count, sequence, internal: self.internal };
                record::push::<T>(self, operands, 0, Action::Send(message))?;
            }
            trailer[..8].copy_from_slice(&sequence.to_ne_bytes());
            trailer[8..].copy_from_slice(&MARK);
        }
        Ok(message)
    }

    /// A buffer for a message of up to `count` elements.
    #[inline]
    pub(crate) fn room_for<T: Element>(&self, count: usize) -> Buffer {
        self.group.job.pool.take(count * T::SIZE + trailer::<T>())
    }

    /// Checks the type of a message that has arrived in `room`.
    #[inline]
    fn inspect<T: Element>(&self, envelope: Envelope, room: &[u8]) -> Result<Status> {
        self.note_receive(envelope);
        let (from, marked) = (envelope.from, room[..envelope.bytes].ends_with(&MARK));
        ensure!(
            marked || T::VARS == 0,
            Mismatch,
            "rank {from} sent plain numbers, which are received as `Var`s"
        );
        ensure!(
            !marked || T::VARS > 0,
            Mismatch,
            "rank {from} sent `Var`s, which are received as plain numbers"
        );
        Ok(Status { source: Some(from), tag: envelope.tag, count: count_in::<T>(envelope)? })
    }

    /// Unpacks a message into `view` from element `start` on, and records it if it is active.
    pub(crate) fn deliver<T: Element>(
        &self,
        envelope: Envelope,
        message: Memory,
        view: &mut ViewMut<T>,
        start: usize,
    ) -> Result<Status> {
        let status = self.inspect::<T>(envelope, message.bytes())?;
        let (body, trailer) = message.bytes().split_at(status.count * T::SIZE);
        let sequence = if T::VARS > 0 { bytemuck::pod_read_unaligned(&trailer[..8]) } else { 0 };
        let mut results = None;
        if sequence > 0 {
            let (peer, count) = (envelope.from, status.count);
            let message = Message { peer, tag: envelope.tag, count, sequence, internal: self.internal };
            results = record::push::<T>(self, Operands::new(), count * T::VARS, Action::Receive(message))?;
            ensure!(
                results.is_some(),
                Mismatch,
                "rank {peer} sent active values, but this rank is not recording; record here too, or send constants"
            );
        }
        unpack(view, Some(start..start + status.count), body, results);
        self.group.job.pool.reclaim(message);
        Ok(status)
    }

    pub(crate) fn finish_send(&self, ticket: Ticket) -> Result<()> {
        self.group.job.pool.reclaim(self.transport()?.finish(ticket)?.sent);
        Ok(())
    }

    pub(crate) fn finish_receive<T: Element>(
        &self,
        ticket: Ticket,
        view: &mut ViewMut<T>,
        start: usize,
    ) -> Result<Status> {
        let finished = self.transport()?.finish(ticket)?;
        self.deliver(finished.envelope, finished.received, view, start)
    }
}

impl<'s, 'r, T: Element> Exchange<'s, 'r, T> {
    /// Hands a buffered send over to the rank, which leaves nothing of it to wait for.
    fn detach_buffered(&mut self, call: &Call) -> Result<()> {
        let Some(send) = self.send.take_if(|send| send.buffered) else { return Ok(()) };
        let message = call.stage(&send.view, 0..send.count, send.address)?;
        call.group.job.send_buffered(call.message_route::<T>(), send.address, message)
    }

    /// What is sent, and what is received.
    pub fn parties(&self) -> (Option<Party>, Option<Party>) {
        let send = self.send.as_ref().map(|Outgoing { address, count, .. }| Party {
            peer: Some(address.to),
            tag: Some(address.tag),
            count: *count,
        });
        (send, self.receive.as_ref().map(Incoming::party))
    }
}

impl<'s, 'r, T: Element> Operation<'s, 'r> for Exchange<'s, 'r, T> {
    type Value = Status;

    fn run(mut self, call: Call) -> Result<Status> {
        let (transport, route) = (call.transport()?, call.message_route::<T>());
        self.send.iter().for_each(|send| call.note_send(send.address));
        self.detach_buffered(&call)?;
        let mut staged = Buffer::default();
        let mut outgoing = None;
        if let Some(send) = &self.send {
            let direct = send.view.as_slice().and_then(T::as_wire);
            if direct.is_none() {
                staged = call.stage(&send.view, 0..send.count, send.address)?;
            }
            outgoing = Some((send.address, direct.unwrap_or(staged.bytes())));
        }
        let status = if let Some(receive) = &mut self.receive {
            let (op, filter) = (receive.op(), receive.filter);
            let transfer = |room: &mut [u8]| match outgoing {
                Some((to, bytes)) => transport.exchange(route, to, bytes, filter, room),
                None => transport.run(route, op, &[], room),
            };
            if let Some(room) = receive.view.as_slice().and_then(T::as_wire_mut) {
                call.inspect::<T>(transfer(room)?, room)?
            } else {
                let mut room = call.room_for::<T>(receive.room);
                call.deliver(transfer(room.bytes_mut())?, room.into(), &mut receive.view, 0)?
            }
        } else {
            outgoing.map(|(to, bytes)| transport.run(route, Op::Send(to), bytes, &mut [])).transpose()?;
            Status::default()
        };
        call.group.job.pool.give(staged);
        Ok(status)
    }

    fn start(mut self, call: Call, loan: Option<&Loan<'s, 'r>>) -> Result<Request<'r>> {
        let (transport, route) = (call.transport()?, call.message_route::<T>());
        let mut info = call.info::<T>();
        (info.send, info.receive) = self.parties();
        self.send.iter().for_each(|send| call.note_send(send.address));
        self.detach_buffered(&call)?;
        let mut sending = None;
        if let Some(send) = self.send {
            let message = match super::lend(loan, &send.view) {
                Some(lent) => lent,
                None => call.stage(&send.view, 0..send.count, send.address)?.into(),
            };
            sending = Some(transport.start(route, Op::Send(send.address), message, Memory::default())?);
        }
        let mut receiving = None;
        if let Some(mut receive) = self.receive {
            let lent = super::lend_mut(loan, &mut receive.view);
            receiving = Some((receive.post(&call, lent)?, receive.view));
        }
        let tickets = sending.into_iter().chain(receiving.as_ref().map(|(ticket, _)| *ticket));
        let destination = info.send.and_then(|party| party.peer.zip(party.tag));
        call.request::<T>(info, tickets, move |call| {
            let status = receiving.map(|(ticket, mut view)| call.finish_receive(ticket, &mut view, 0));
            sending.map(|ticket| call.finish_send(ticket)).transpose()?;
            if let Some((peer, tag)) = destination {
                record::note::<T>(&call, Action::Sent { peer, tag })?;
            }
            status.unwrap_or(Ok(Status::default()))
        })
    }
}
