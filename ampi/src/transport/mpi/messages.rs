//! Sends, receives and probes. No receive writes past its buffer, whatever the library does on truncation.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use mpi_sys::*;

use super::Endpoint;
use super::calls::{addresses, blank_status, check, datatype, envelope, int, received, wanted};
use super::flight::no_request;
use crate::Result;
use crate::transport::{Address, Channel, Claim, Envelope, Filter, Number, Op, Route};

/// From this many bytes of room on, a probe costs little, and knowing that the message fits lets a network
/// deliver it without a copy.
const WORTH_A_PROBE: usize = 32 << 10;

impl Endpoint {
    /// Runs a send or receive.
    #[inline]
    pub(super) fn run_message(
        &self,
        route: Route,
        op: Op,
        send: &[u8],
        receive: &mut [u8],
    ) -> Result<Envelope> {
        let room = (!matches!(op, Op::Send(_))).then_some(receive.len());
        let mut request = no_request();
        // SAFETY: either the call blocks, or its request is waited for.
        unsafe {
            if self.is_idle() {
                return self.message(route, op, (send, receive), None);
            }
            self.message(route, op, (send, receive), Some(&mut request))?;
        }
        self.wait(&mut request, room)
    }

    #[inline]
    pub(super) fn run_exchange(
        &self,
        route: Route,
        (to, send): (Address, &[u8]),
        (from, receive): (Filter, &mut [u8]),
    ) -> Result<Envelope> {
        let (number, room) = (route.unit.number, receive.len());
        if self.probes_first(room) || !self.is_idle() {
            let mut request = no_request();
            // SAFETY: the request is waited for, whatever becomes of the receive.
            unsafe { self.message(route, Op::Send(to), (send, &mut []), Some(&mut request)) }?;
            let envelope = self.run_message(route, Op::Receive(from), &[], receive);
            return self.wait(&mut request, None).and(envelope);
        }
        let (comm, sn, st) = (self.comm(route.channel), int(number.count_in(send.len()))?, datatype(number));
        let ((s, r), (from, tag), mut status) = (addresses(send, receive), wanted(from), blank_status());
        let (rn, rt) = self.describe(r, room, number, false)?;
        // SAFETY: the counts are no more than the buffers hold, and the call blocks.
        let code = unsafe {
            MPI_Sendrecv(s, sn, st, to.to as c_int, to.tag, r, rn, rt, from, tag, comm, &mut status)
        };
        received(code, &status, room)
    }

    #[inline]
    fn probes_first(&self, room: usize) -> bool {
        room >= WORTH_A_PROBE && self.bounds.is_some()
    }

    /// The count and datatype for receiving into `room` bytes at `buffer`.
    #[inline]
    fn describe(
        &self,
        buffer: *mut c_void,
        room: usize,
        number: Number,
        fits: bool,
    ) -> Result<(c_int, MPI_Datatype)> {
        match &self.bounds {
            Some(bounds) if !fits => Ok((1, bounds.of(buffer, number.count_in(room), number)?)),
            _ => Ok((int(number.count_in(room))?, datatype(number))),
        }
    }

    /// Runs a send or receive, or starts it if there is a `request` to fill in.
    ///
    /// # Safety
    /// Until a started operation completes, both buffers must stay where they are, unused.
    #[inline]
    pub(super) unsafe fn message(
        &self,
        route: Route,
        mut op: Op,
        (send, receive): (&[u8], &mut [u8]),
        request: Option<&mut MPI_Request>,
    ) -> Result<Envelope> {
        let (comm, number, room) = (self.comm(route.channel), route.unit.number, receive.len());
        let ((s, r), blocks, mut status) = (addresses(send, receive), request.is_none(), blank_status());
        if let Op::Receive(filter) = op
            && self.probes_first(room)
            && let Some((_, claim)) = self.reserve(route.channel, filter, blocks)?
        {
            op = Op::Claimed(claim);
        }
        // SAFETY: each count is no more than its buffer holds; the caller vouches for the rest.
        let code = unsafe {
            match op {
                Op::Send(Address { to, tag, synchronous }) => {
                    let (n, t, to) = (int(number.count_in(send.len()))?, datatype(number), to as c_int);
                    let code = match (synchronous, request) {
                        (false, None) => MPI_Send(s, n, t, to, tag, comm),
                        (true, None) => MPI_Ssend(s, n, t, to, tag, comm),
                        (false, Some(request)) => MPI_Isend(s, n, t, to, tag, comm, request),
                        (true, Some(request)) => MPI_Issend(s, n, t, to, tag, comm, request),
                    };
                    return check(code).map(|()| Envelope::default());
                }
                Op::Receive(filter) => {
                    let ((from, tag), (n, t)) = (wanted(filter), self.describe(r, room, number, false)?);
                    match request {
                        None => MPI_Recv(r, n, t, from, tag, comm, &mut status),
                        Some(request) => MPI_Irecv(r, n, t, from, tag, comm, request),
                    }
                }
                Op::Claimed(claim) => {
                    let (mut message, bytes) = self.claimed.borrow_mut().remove(claim.0);
                    let (n, t) = self.describe(r, room, number, bytes <= room)?;
                    match request {
                        None => MPI_Mrecv(r, n, t, &mut message, &mut status),
                        Some(request) => MPI_Imrecv(r, n, t, &mut message, request),
                    }
                }
                Op::Collective(..) => unreachable!("not a message"),
            }
        };
        if blocks { received(code, &status, room) } else { check(code).map(|()| Envelope::default()) }
    }

    pub(super) fn peek(&self, channel: Channel, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        let (comm, (from, tag)) = (self.comm(channel), wanted(filter));
        // SAFETY: the pointers are to live values.
        self.search(wait, |block, found, status| unsafe {
            match block {
                true => MPI_Probe(from, tag, comm, status),
                false => MPI_Iprobe(from, tag, comm, found, status),
            }
        })
    }

    #[inline]
    pub(super) fn reserve(
        &self,
        channel: Channel,
        filter: Filter,
        wait: bool,
    ) -> Result<Option<(Envelope, Claim)>> {
        let (comm, (from, tag)) = (self.comm(channel), wanted(filter));
        // SAFETY: a constant of the C shim.
        let mut message = unsafe { RSMPI_MESSAGE_NULL };
        // SAFETY: the pointers are to live values.
        let found = self.search(wait, |block, found, status| unsafe {
            match block {
                true => MPI_Mprobe(from, tag, comm, &mut message, status),
                false => MPI_Improbe(from, tag, comm, found, &mut message, status),
            }
        })?;
        Ok(found
            .map(|envelope| (envelope, Claim(self.claimed.borrow_mut().insert((message, envelope.bytes))))))
    }

    /// Calls `probe` with whether it may block, and the flag and status to fill in.
    #[inline]
    fn search(
        &self,
        wait: bool,
        mut probe: impl FnMut(bool, &mut c_int, &mut MPI_Status) -> c_int,
    ) -> Result<Option<Envelope>> {
        let look = |block| {
            let (mut status, mut found) = (blank_status(), c_int::from(block));
            match check(probe(block, &mut found, &mut status)) {
                Ok(()) => (found != 0).then(|| envelope(&status)),
                Err(error) => Some(Err(error)),
            }
        };
        self.persist(wait, look).transpose()
    }
}
