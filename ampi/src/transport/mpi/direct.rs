//! A nonblocking collective as messages, straight from each rank that has a block to each that needs it.
//!
//! All of them are posted at the start, so they move on while a rank is blocked in other code's MPI call. A collective
//! in a queue does not.

use std::ops::Range;

use super::Endpoint;
use super::context::{Context, POST};
use super::terms::Terms;
use crate::Result;
use crate::pattern::Collective;
use crate::site::Site;
use crate::transport::memory::Memory;
use crate::transport::reduce::reduce;
use crate::transport::{Address, Filter, Op, Route, Ticket, Transport, Unit};

/// The most bytes that a rank spends on holding one block for each member.
const MOST: usize = 64 << 20;
const STAMP: usize = 8;

pub(super) struct Direct {
    /// Ends each message, so that none is mistaken for a later one after a collective has failed.
    stamp: [u8; STAMP],
    /// The receives in rank order, each with the bytes that it is for, and then the sends.
    parts: Vec<(Ticket, Option<Range<usize>>)>,
    /// How many at the front are known to be complete.
    complete: usize,
}

impl Direct {
    /// Whether that takes little enough memory. All ranks whose terms agree say the same.
    pub fn suits(Terms { pattern, unit, size, .. }: Terms) -> bool {
        let block = |peer| pattern.send.count(peer).max(pattern.receive.count(peer)) * unit.bytes;
        matches!(pattern.collective, Collective::Gather(_) | Collective::Scatter(_) | Collective::Alltoall)
            || (0..size).all(|peer| block(peer) <= MOST / size)
    }

    pub fn start(
        endpoint: &Endpoint,
        context: &Context,
        terms: Terms,
        send: &[u8],
        site: &Site,
    ) -> Result<Self> {
        let Terms { pattern, unit, rank, size, .. } = terms;
        let (route, tag) = (Route { channel: POST, unit: Unit::doubles(1), site }, context.tag + 1);
        let (stamp, mut parts) = (context.started.get().to_ne_bytes(), Vec::new());
        let in_bytes = |range: Range<usize>| range.start * unit.bytes..range.end * unit.bytes;
        let room = |block: &Range<usize>| endpoint.pool.take(block.len().next_multiple_of(8) + STAMP);
        for (from, block) in pattern.receive.ranges(size).map(in_bytes).enumerate() {
            if !block.is_empty() && pattern.collective.connects(from, rank) {
                let op = Op::Receive(Filter { from: Some(context.members.at(from)), tag: Some(tag) });
                parts.push((endpoint.start(route, op, Memory::default(), room(&block).into())?, Some(block)));
            }
        }
        for (to, block) in pattern.send.ranges(size).map(in_bytes).enumerate() {
            if !block.is_empty() && pattern.collective.connects(rank, to) {
                let mut message = room(&block);
                let (body, end) = message.bytes_mut().split_last_chunk_mut().expect("there is room for it");
                *end = stamp;
                body[..block.len()].copy_from_slice(&send[block]);
                let op = Op::Send(Address { to: context.members.at(to), tag, synchronous: false });
                parts.push((endpoint.start(route, op, message.into(), Memory::default())?, None));
            }
        }
        Ok(Self { stamp, parts, complete: 0 })
    }

    /// The first message that may still be under way.
    pub fn awaited(&self) -> Option<Ticket> {
        self.parts.get(self.complete).map(|&(ticket, _)| ticket)
    }

    pub fn tick_off(&mut self) {
        self.complete += 1;
    }

    /// Puts the blocks in their places, or reduces them in rank order.
    pub fn conclude(&self, endpoint: &Endpoint, terms: Terms, receive: &mut [u8]) -> Result<()> {
        for (index, (ticket, block)) in self.parts.iter().enumerate() {
            let finished = endpoint.land(*ticket)?;
            if let Some(block) = block {
                let (message, target) = (finished.received.bytes(), &mut receive[block.clone()]);
                if finished.envelope.bytes != message.len() || !message.ends_with(&self.stamp) {
                    return Err(terms.disagreement());
                } else if index > 0 && terms.pattern.collective.reduces() {
                    reduce(terms.reduction, terms.unit.number, target, &message[..block.len()]);
                } else {
                    target.copy_from_slice(&message[..block.len()]);
                }
            }
            endpoint.pool.reclaim(finished.sent);
            endpoint.pool.reclaim(finished.received);
        }
        Ok(())
    }
}
