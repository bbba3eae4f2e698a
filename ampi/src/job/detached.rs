//! Operations that are under way and whose results nobody needs.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::Rank;
use crate::Result;
use crate::transport::memory::Memory;
use crate::transport::{Op, Route, Ticket};

#[derive(Default)]
pub(crate) struct Detached {
    /// Each with its number, the oldest first.
    tickets: RefCell<VecDeque<(usize, Ticket)>>,
    count: Cell<usize>,
    /// The fewest that have been open since all were last tested.
    fewest: Cell<usize>,
}

impl Detached {
    #[inline]
    pub fn start(&self, rank: &Rank, route: Route, op: Op, send: Memory, receive: Memory) -> Result<()> {
        let ticket = rank.mail_transport()?.start(route, op, send, receive)?;
        self.adopt(rank, ticket)
    }

    /// Takes an operation over, and recycles the buffers of earlier ones that have finished.
    #[inline]
    pub fn adopt(&self, rank: &Rank, ticket: Ticket) -> Result<()> {
        let transport = rank.mail_transport()?;
        let mut tickets = self.tickets.borrow_mut();
        while let Some(&(_, oldest)) = tickets.front()
            && transport.test(oldest)?
        {
            tickets.pop_front();
            Self::complete(rank, oldest)?;
        }
        // One slow receiver must not keep the buffers of all later messages to the others.
        self.fewest.set(self.fewest.get().min(tickets.len()));
        if tickets.len() >= 2 * self.fewest.get() + 8 {
            for (number, ticket) in std::mem::take(&mut *tickets) {
                match transport.test(ticket)? {
                    true => Self::complete(rank, ticket)?,
                    false => tickets.push_back((number, ticket)),
                }
            }
            self.fewest.set(tickets.len());
        }
        tickets.push_back((self.count.replace(self.count.get() + 1), ticket));
        Ok(())
    }

    /// Separates the operations so far from later ones.
    pub fn mark(&self) -> usize {
        self.count.get()
    }

    /// Waits for the operations that came after `mark`.
    pub fn finish_since(&self, rank: &Rank, mark: usize) -> Result<()> {
        while let Some((_, ticket)) = self.tickets.borrow_mut().pop_back_if(|(number, _)| *number >= mark) {
            Self::complete(rank, ticket)?;
        }
        Ok(())
    }

    pub fn finish(&self, rank: &Rank) -> Result<()> {
        self.finish_since(rank, 0)
    }

    fn complete(rank: &Rank, ticket: Ticket) -> Result<()> {
        let finished = rank.mail_transport()?.finish(ticket)?;
        rank.pool.reclaim(finished.sent);
        rank.pool.reclaim(finished.received);
        Ok(())
    }
}
