//! A set of messages that together make one collective call: along a topology, a tree, or at a fence.
//!
//! All members make such calls in the same order and post their receives as they start, so the
//! messages of different calls cannot be confused.

use std::ops::Range;

use super::{Call, Operation};
use crate::Result;
use crate::comm::{Request, Status};
use crate::data::{Element, View, ViewMut};
use crate::error::ensure;
use crate::transport::memory::{Loan, Memory};
use crate::transport::{Address, Filter, Op, Ticket};

/// One message, and the elements of the view that it holds.
pub(crate) struct Edge {
    pub peer: usize,
    pub tag: i32,
    pub range: Range<usize>,
}

pub(crate) struct Edges<'s, 'r, T: Element> {
    pub send: View<'s, T>,
    pub outgoing: Vec<Edge>,
    pub receive: ViewMut<'r, T>,
    pub incoming: Vec<Edge>,
}

impl<'r, T: Element> Edges<'_, 'r, T> {
    /// Starts all messages. Gives their tickets, and the function that completes them.
    fn begin(self, call: Call) -> Result<(Vec<Ticket>, impl FnOnce(Call) -> Result<()> + use<'r, T>)> {
        let Self { send, outgoing, mut receive, incoming } = self;
        incoming.iter().chain(&outgoing).try_for_each(|edge| Call::check_count::<T>(edge.range.len()))?;
        let call = call.internally();
        let (transport, route) = (call.transport()?, call.message_route::<T>());
        let mut tickets = Vec::with_capacity(incoming.len() + outgoing.len());
        for Edge { peer, tag, range } in &incoming {
            let op = Op::Receive(Filter { from: Some(*peer), tag: Some(*tag) });
            tickets.push(transport.start(
                route,
                op,
                Memory::default(),
                call.room_for::<T>(range.len()).into(),
            )?);
        }
        for Edge { peer, tag, range } in outgoing {
            let to = Address { to: peer, tag, synchronous: false };
            call.note_send(to);
            tickets.push(transport.start(
                route,
                Op::Send(to),
                call.stage(&send, range, to)?.into(),
                Memory::default(),
            )?);
        }
        Ok((tickets.clone(), move |call: Call| {
            let call = call.internally();
            let (receives, sends) = tickets.split_at(incoming.len());
            for (&ticket, Edge { peer, range, .. }) in receives.iter().zip(incoming) {
                let (sent, expected) =
                    (call.finish_receive(ticket, &mut receive, range.start)?.count, range.len());
                ensure!(
                    sent == expected,
                    Mismatch,
                    "rank {peer} sent {sent} elements where {expected} are expected"
                );
            }
            sends.iter().try_for_each(|&ticket| call.finish_send(ticket))
        }))
    }
}

impl<'s, 'r, T: Element> Operation<'s, 'r> for Edges<'s, 'r, T> {
    type Value = ();

    fn run(self, call: Call) -> Result<()> {
        self.begin(call)?.1(call)
    }

    fn start(self, call: Call, _: Option<&Loan<'s, 'r>>) -> Result<Request<'r>> {
        let (tickets, complete) = self.begin(call)?;
        call.request::<T>(call.info::<T>(), tickets, |call| complete(call).map(|()| Status::default()))
    }
}
