//! The collectives that MPI performs itself: those that move elements or sum them, and any
//! reduction of plain numbers that MPI knows.

use tape::external::{Operands, is_recording};

use super::{Call, Operation};
use crate::Result;
use crate::comm::{Request, Status};
use crate::data::{Element, View, ViewMut, pack, unit, unpack};
use crate::job::requests::RequestInfo;
use crate::pattern::{Blocks, Collective, Pattern};
use crate::record::{self, Action, Phase};
use crate::transport::memory::{Buffer, Loan, Memory};
use crate::transport::{Builtin, Op, Route, Ticket};

/// A collective whose blocks are known to lie within its views.
pub(crate) struct Transfer<'s, 'r, 'p, T: Element> {
    pub pattern: Pattern<'p>,
    pub reduction: Builtin,
    pub send: View<'s, T>,
    pub receive: ViewMut<'r, T>,
}

/// A collective under way.
pub(crate) struct Started {
    pub ticket: Ticket,
    pub pattern: Pattern<'static>,
    /// The recording that holds its start, and its number there.
    recorded: Option<(u64, u64)>,
}

impl Call<'_> {
    #[inline]
    fn collective_route<T: Element>(&self) -> Route<'_> {
        Route { channel: self.group.user.get(), unit: unit::<T>(), site: &self.site }
    }

    fn stage_blocks<T: Element>(&self, view: &View<T>, blocks: &Blocks) -> (Buffer, Operands) {
        let mut buffer = self.room_for_blocks::<T>(blocks);
        let operands = pack(view, blocks.stretches(self.group.size), buffer.bytes_mut());
        (buffer, operands)
    }

    #[inline]
    fn room_for_blocks<T: Element>(&self, blocks: &Blocks) -> Buffer {
        self.group.job.pool.take(blocks.total(self.group.size) * T::SIZE)
    }

    /// Completes a collective, and unpacks its result into `view`.
    pub(crate) fn finish_collective<T: Element>(
        &self,
        started: Started,
        view: &mut ViewMut<T>,
    ) -> Result<()> {
        let Started { ticket, pattern, recorded } = started;
        let finished = self.transport()?.finish(ticket)?;
        let mut results = None;
        if let Some((recording, index)) = recorded
            && record::current(self)? == Some(recording)
        {
            let count = pattern.receive.total(self.group.size) * T::VARS;
            let action = Action::Collective { pattern: pattern.borrowed(), phase: Phase::Wait, index };
            results = record::push::<T>(self, Operands::new(), count, action)?;
        }
        unpack(view, pattern.receive.stretches(self.group.size), finished.received.bytes(), results);
        self.group.job.pool.reclaim(finished.sent);
        self.group.job.pool.reclaim(finished.received);
        Ok(())
    }
}

impl<'s, 'r, 'p, T: Element> Transfer<'s, 'r, 'p, T> {
    #[inline]
    pub fn new(pattern: Pattern<'p>, send: View<'s, T>, receive: ViewMut<'r, T>) -> Self {
        Self { pattern, reduction: Builtin::Sum, send, receive }
    }

    #[inline]
    pub fn check_counts(&self, call: &Call) -> Result<()> {
        Call::check_count::<T>(self.pattern.send.total(call.group.size))?;
        Call::check_count::<T>(self.pattern.receive.total(call.group.size))
    }

    /// The pattern that the transport sees: a staged buffer has its blocks side by side.
    #[inline]
    fn on_the_wire(pattern: &'p Pattern, send_direct: bool, receive_direct: bool) -> Pattern<'p> {
        let side = |blocks: &'p Blocks, direct| if direct { blocks.borrowed() } else { blocks.dense() };
        Pattern {
            send: side(&pattern.send, send_direct),
            receive: side(&pattern.receive, receive_direct),
            ..*pattern
        }
    }

    pub fn info(&self, call: &Call) -> RequestInfo {
        RequestInfo { collective: Some(self.pattern.to_static()), ..call.info::<T>() }
    }

    /// Starts the collective. The view is where its result must be unpacked.
    pub fn begin(mut self, call: &Call, loan: Option<&Loan<'s, 'r>>) -> Result<(Started, ViewMut<'r, T>)> {
        self.check_counts(call)?;
        call.note_collective();
        let (transport, pattern) = (call.transport()?, &self.pattern);
        let (send, receive) = (super::lend(loan, &self.send), super::lend_mut(loan, &mut self.receive));
        let wire = Transfer::<T>::on_the_wire(pattern, send.is_some(), receive.is_some());
        let (send, operands): (Memory, _) = match send {
            Some(lent) => (lent, Operands::new()),
            None => {
                let (buffer, operands) = call.stage_blocks(&self.send, &pattern.send);
                (buffer.into(), operands)
            }
        };
        let mut recorded = None;
        if T::VARS > 0 {
            recorded = record::push_collective::<T>(call, operands, pattern, Phase::Start)?.map(|it| it.0);
        } else if pattern.collective == Collective::Barrier {
            record::barrier(call)?;
        }
        let receive = receive.unwrap_or_else(|| call.room_for_blocks::<T>(&pattern.receive).into());
        let op = Op::Collective(&wire, self.reduction);
        let ticket = transport.start(call.collective_route::<T>(), op, send, receive)?;
        Ok((Started { ticket, pattern: pattern.to_static(), recorded }, self.receive))
    }
}

impl<'s, 'r, T: Element> Operation<'s, 'r> for Transfer<'s, 'r, '_, T> {
    type Value = ();

    fn run(mut self, call: Call) -> Result<()> {
        self.check_counts(&call)?;
        call.note_collective();
        let (transport, pattern) = (call.transport()?, &self.pattern);
        let send = self.send.as_slice().and_then(T::as_wire);
        let receive = self.receive.as_slice().and_then(T::as_wire_mut);
        let direct = receive.is_some();
        let displaced = pattern.send.is_displaced() || pattern.receive.is_displaced();
        let wire = displaced.then(|| Transfer::<T>::on_the_wire(pattern, send.is_some(), direct));
        let (mut staged, mut operands) = (Buffer::default(), None);
        if send.is_none() {
            let (buffer, packed) = call.stage_blocks(&self.send, &pattern.send);
            (staged, operands) = (buffer, (T::VARS > 0).then_some(packed));
        }
        let record = |operands: Option<Operands>| match operands {
            Some(operands) => record::push_collective::<T>(&call, operands, pattern, Phase::Whole),
            None => Ok(None),
        };
        // A rank that only sends records afterwards, while its numbers are on their way.
        let only_sends = matches!(pattern.receive, Blocks::Unused);
        let results = record(operands.take_if(|_| !only_sends))?.map(|it| it.1);
        if pattern.collective == Collective::Barrier {
            record::barrier(&call)?;
        }
        let mut room = if direct { Buffer::default() } else { call.room_for_blocks::<T>(&pattern.receive) };
        let (route, op) =
            (call.collective_route::<T>(), Op::Collective(wire.as_ref().unwrap_or(pattern), self.reduction));
        // A message that overtook it could leave an order of calls that no sweep gets through.
        if T::VARS > 0 && pattern.is_one_way() && is_recording() && !call.group.job.is_on_threads() {
            transport.run(route, Op::BARRIER, &[], &mut [])?;
        }
        transport.run(route, op, send.unwrap_or(staged.bytes()), receive.unwrap_or(room.bytes_mut()))?;
        record(operands)?;
        if !direct {
            unpack(&mut self.receive, pattern.receive.stretches(call.group.size), room.bytes(), results);
        }
        call.group.job.pool.give(staged);
        call.group.job.pool.give(room);
        Ok(())
    }

    fn start(self, call: Call, loan: Option<&Loan<'s, 'r>>) -> Result<Request<'r>> {
        let info = self.info(&call);
        let (started, mut view) = self.begin(&call, loan)?;
        call.request::<T>(info, [started.ticket], move |call| {
            call.finish_collective(started, &mut view).map(|()| Status::default())
        })
    }
}
