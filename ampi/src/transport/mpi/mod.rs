//! Ranks as MPI processes, through `mpi-sys`.
//!
//! An [`Endpoint`] is made while MPI is running and on a thread that may call it; it is neither `Send`
//! nor `Sync`, and the job stops using it before MPI is finalised. Every `unsafe` block relies on that.
#![allow(unsafe_code)]

mod calls;
mod operators;

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use mpi_sys::*;
use slab::Slab;

use super::memory::Memory;
use super::{Address, Channel, Claim, Envelope, Filter, Finished, Op, Route, Ticket, Transport};
use crate::error::ensure;
use crate::pattern::Members;
use crate::{Error, Result};
use calls::{Counts, Handle, addresses, blank_status, check, check_receive, datatype, envelope, int, wanted};

struct Flight {
    request: MPI_Request,
    /// The room for a message, if one is being received.
    room: Option<usize>,
    outcome: Option<Result<Envelope>>,
    /// Leaked if the flight is dropped unfinished, since MPI may still use them.
    buffers: ManuallyDrop<(Memory, Memory, Option<Box<Counts>>)>,
}

impl Flight {
    /// Asks MPI about the request, unless it has completed.
    fn poll(&mut self, wait: bool) -> bool {
        if self.outcome.is_none() {
            let (mut status, mut done) = (blank_status(), c_int::from(wait));
            // SAFETY: the request is live, and the pointers are to live values.
            let code = unsafe {
                match wait {
                    true => MPI_Wait(&mut self.request, &mut status),
                    false => MPI_Test(&mut self.request, &mut done, &mut status),
                }
            };
            self.outcome = match check_receive(code, self.room) {
                Ok(()) if done == 0 => None,
                Ok(()) if self.room.is_some() => Some(envelope(&status)),
                result => Some(result.map(|()| Envelope::default())),
            };
        }
        self.outcome.is_some()
    }
}

/// Keeps MPI running, and finalises it if it was not running before.
pub(crate) struct Library {
    ours: bool,
}

/// Whether some thread holds a [`Library`].
static IN_USE: AtomicBool = AtomicBool::new(false);

impl Library {
    pub fn initialised() -> bool {
        let mut flag = 0;
        // SAFETY: this may be called at any time, from any thread.
        unsafe { MPI_Initialized(&mut flag) };
        flag != 0
    }

    pub fn open() -> Result<Self> {
        ensure!(!IN_USE.swap(true, Ordering::AcqRel), Mpi, "`run` is already running in this MPI process");
        let mut library = Self { ours: false };
        let (mut finalised, mut provided, mut main) = (0, 0, 0);
        // SAFETY: MPI_Finalized may be called at any time; MPI is initialised at most once, under `IN_USE`.
        unsafe {
            MPI_Finalized(&mut finalised);
            ensure!(
                finalised == 0,
                Mpi,
                "MPI has been finalised and cannot start again: call `run` only once"
            );
            if !Self::initialised() {
                check(MPI_Init_thread(null_mut(), null_mut(), RSMPI_THREAD_FUNNELED, &mut provided))?;
                library.ours = true;
                // MPICH reports a failed wait to the world's handler, whatever the request's communicator.
                check(MPI_Comm_set_errhandler(RSMPI_COMM_WORLD, RSMPI_ERRORS_RETURN))?;
            }
            check(MPI_Query_thread(&mut provided))?;
            check(MPI_Is_thread_main(&mut main))?;
            let allowed = main != 0 || provided == RSMPI_THREAD_MULTIPLE;
            ensure!(allowed, Mpi, "`run` must be called on the thread that initialised MPI");
        }
        Ok(library)
    }

    pub fn world(&self) -> Result<Endpoint> {
        // SAFETY: MPI is running, and `open` checked that this thread may call it.
        unsafe { Endpoint::new(RSMPI_COMM_WORLD) }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        if self.ours {
            // SAFETY: `open` initialised MPI on this thread, and the job has ended.
            unsafe { MPI_Finalize() };
        }
        IN_USE.store(false, Ordering::Release);
    }
}

/// One process's end of the job.
pub(crate) struct Endpoint {
    largest_tag: i32,
    handles: RefCell<Slab<Handle>>,
    flights: RefCell<Slab<Flight>>,
    claimed: RefCell<Slab<MPI_Message>>,
}

impl Endpoint {
    /// Works on a duplicate of `comm`, so that its owner's messages and error handler are left alone.
    ///
    /// # Safety
    /// `comm` must be a valid communicator, and this thread must be allowed to call MPI until the job ends.
    pub unsafe fn new(comm: MPI_Comm) -> Result<Self> {
        let (mut own, mut rank, mut size, mut inter, mut found) = (comm, 0, 0, 0, 0);
        let mut bound: *mut c_int = null_mut();
        // SAFETY: the caller vouches for `comm`; the attribute MPI_TAG_UB is a pointer to an int.
        let largest_tag = unsafe {
            check(MPI_Comm_test_inter(comm, &mut inter))?;
            ensure!(inter == 0, Argument, "intercommunicators are not supported");
            check(MPI_Comm_dup(comm, &mut own))?;
            check(MPI_Comm_set_errhandler(own, RSMPI_ERRORS_RETURN))?;
            check(MPI_Comm_rank(own, &mut rank))?;
            check(MPI_Comm_size(own, &mut size))?;
            let attribute = (&raw mut bound).cast();
            check(MPI_Comm_get_attr(RSMPI_COMM_WORLD, MPI_TAG_UB as c_int, attribute, &mut found))?;
            if found == 0 { 32767 } else { *bound }
        };
        let mut handles = Slab::new();
        handles.insert(Handle { comm: own, rank: rank as usize, size: size as usize });
        Ok(Self {
            largest_tag,
            handles: handles.into(),
            flights: RefCell::default(),
            claimed: RefCell::default(),
        })
    }

    /// This process's rank, and the number of ranks.
    pub fn place(&self) -> (usize, usize) {
        let Handle { rank, size, .. } = self.handle(self.world());
        (rank, size)
    }

    #[inline]
    fn handle(&self, channel: Channel) -> Handle {
        self.handles.borrow()[channel.0]
    }

    /// Runs a send or receive, or starts it if there is a `request` to fill in.
    ///
    /// # Safety
    /// Until a started operation completes, both buffers must stay where they are, unused.
    #[inline]
    unsafe fn message(
        &self,
        route: Route,
        op: Op,
        (send, receive): (&[u8], &mut [u8]),
        request: Option<&mut MPI_Request>,
    ) -> Result<Envelope> {
        let (comm, number) = (self.handle(route.channel).comm, route.unit.number);
        let (t, room) = (datatype(number), receive.len());
        let n = int(number.count_in(if let Op::Send(_) = op { send.len() } else { room }))?;
        let (s, r) = addresses(send, receive);
        let received = request.is_none() && !matches!(op, Op::Send(_));
        let mut status = blank_status();
        let claimed = |claim: Claim| self.claimed.borrow_mut().remove(claim.0);
        // SAFETY: the count is no more than the buffer holds; the caller vouches for the rest.
        let code = unsafe {
            match (op, request) {
                (Op::Send(Address { to, tag, synchronous }), request) => match (synchronous, request) {
                    (false, None) => MPI_Send(s, n, t, to as c_int, tag, comm),
                    (true, None) => MPI_Ssend(s, n, t, to as c_int, tag, comm),
                    (false, Some(request)) => MPI_Isend(s, n, t, to as c_int, tag, comm, request),
                    (true, Some(request)) => MPI_Issend(s, n, t, to as c_int, tag, comm, request),
                },
                (Op::Receive(filter), request) => match (wanted(filter), request) {
                    ((from, tag), None) => MPI_Recv(r, n, t, from, tag, comm, &mut status),
                    ((from, tag), Some(request)) => MPI_Irecv(r, n, t, from, tag, comm, request),
                },
                (Op::Claimed(claim), None) => MPI_Mrecv(r, n, t, &mut claimed(claim), &mut status),
                (Op::Claimed(claim), Some(request)) => MPI_Imrecv(r, n, t, &mut claimed(claim), request),
                (Op::Collective(..), _) => unreachable!("not a message"),
            }
        };
        check_receive(code, Some(room))?;
        if received { envelope(&status) } else { Ok(Envelope::default()) }
    }

    fn peek(&self, channel: Channel, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        let (comm, (from, tag)) = (self.handle(channel).comm, wanted(filter));
        let (mut status, mut found) = (blank_status(), c_int::from(wait));
        // SAFETY: the pointers are to live values.
        check(unsafe {
            match wait {
                true => MPI_Probe(from, tag, comm, &mut status),
                false => MPI_Iprobe(from, tag, comm, &mut found, &mut status),
            }
        })?;
        (found != 0).then(|| envelope(&status)).transpose()
    }
}

impl Transport for Endpoint {
    fn world(&self) -> Channel {
        Channel(0)
    }

    fn largest_tag(&self) -> i32 {
        self.largest_tag
    }

    fn create(&self, parent: Channel, _: u64, members: &Members, rank: usize) -> Result<Channel> {
        let parent = self.handle(parent).comm;
        let (mut comm, mut size) = (parent, 0);
        // SAFETY: the parent is live, and the pointers are to live values. The error handler is inherited.
        unsafe {
            check(MPI_Comm_split(parent, int(members.at(0))?, int(rank)?, &mut comm))?;
            check(MPI_Comm_size(comm, &mut size))?;
        }
        ensure!(size as usize == members.size(), Mismatch, "the ranks disagree about the new communicator");
        Ok(Channel(self.handles.borrow_mut().insert(Handle { comm, rank, size: members.size() })))
    }

    fn creates_locally(&self) -> bool {
        false
    }

    fn free(&self, channel: Channel) {
        let mut handle = self.handles.borrow_mut().remove(channel.0);
        // SAFETY: the handle is ours and is not used again. Operations in flight complete as usual.
        unsafe { MPI_Comm_free(&mut handle.comm) };
    }

    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope> {
        // SAFETY: a blocking call is done with the buffers when it returns.
        unsafe {
            let Op::Collective(pattern, reduction) = op else {
                return self.message(route, op, (send, receive), None);
            };
            let (handle, what) = (self.handle(route.channel), (pattern, reduction, route.unit));
            calls::collective(handle, what, (send, receive), &mut Counts::default(), None)?;
        }
        Ok(Envelope::default())
    }

    fn exchange(
        &self,
        route: Route,
        to: Address,
        send: &[u8],
        from: Filter,
        receive: &mut [u8],
    ) -> Result<Envelope> {
        let (comm, number, room) = (self.handle(route.channel).comm, route.unit.number, receive.len());
        let (sn, rn, t) = (int(number.count_in(send.len()))?, int(number.count_in(room))?, datatype(number));
        let ((s, r), (from, tag), mut status) = (addresses(send, receive), wanted(from), blank_status());
        // SAFETY: the counts are no more than the buffers hold, and the call blocks.
        let code =
            unsafe { MPI_Sendrecv(s, sn, t, to.to as c_int, to.tag, r, rn, t, from, tag, comm, &mut status) };
        check_receive(code, Some(room))?;
        envelope(&status)
    }

    fn start(&self, route: Route, op: Op, send: Memory, mut receive: Memory) -> Result<Ticket> {
        let buffers = (send.bytes(), receive.bytes_mut());
        let room = matches!(op, Op::Receive(_) | Op::Claimed(_)).then_some(buffers.1.len());
        let mut counts = None;
        // SAFETY: the bytes of a `Memory` and the boxed counts do not move with their owners, and the
        // flight keeps all three untouched until the request completes.
        let request = unsafe {
            let mut request = RSMPI_REQUEST_NULL;
            if let Op::Collective(pattern, reduction) = op {
                let (handle, what) = (self.handle(route.channel), (pattern, reduction, route.unit));
                let counts: &mut Box<Counts> = counts.insert(Box::default());
                calls::collective(handle, what, buffers, counts, Some(&mut request))?;
            } else {
                self.message(route, op, buffers, Some(&mut request))?;
            }
            request
        };
        let flight =
            Flight { request, room, outcome: None, buffers: ManuallyDrop::new((send, receive, counts)) };
        Ok(Ticket(self.flights.borrow_mut().insert(flight)))
    }

    fn test(&self, ticket: Ticket) -> Result<bool> {
        Ok(self.flights.borrow_mut()[ticket.0].poll(false))
    }

    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()> {
        let mut flights = self.flights.borrow_mut();
        while !tickets.iter().any(|ticket| flights[ticket.0].poll(false)) {
            if let Some(channel) = listen
                && self.peek(channel, Filter { from: None, tag: None }, false)?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    fn finish(&self, ticket: Ticket) -> Result<Finished> {
        let mut flight = self.flights.borrow_mut().remove(ticket.0);
        flight.poll(true);
        let outcome = flight.outcome.expect("waiting gives an outcome");
        // SAFETY: a constant of the C shim.
        let released = flight.request == unsafe { RSMPI_REQUEST_NULL };
        match outcome {
            // A failed request that MPI still holds may still use its buffers.
            Err(error) if !released => Err(error),
            outcome => {
                let (sent, received, _) = ManuallyDrop::into_inner(flight.buffers);
                Ok(Finished { envelope: outcome?, sent, received })
            }
        }
    }

    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        self.peek(route.channel, filter, wait)
    }

    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>> {
        let (comm, (from, tag)) = (self.handle(route.channel).comm, wanted(filter));
        let (mut status, mut found) = (blank_status(), c_int::from(wait));
        // SAFETY: the pointers are to live values.
        let message = unsafe {
            let mut message = RSMPI_MESSAGE_NULL;
            check(match wait {
                true => MPI_Mprobe(from, tag, comm, &mut message, &mut status),
                false => MPI_Improbe(from, tag, comm, &mut found, &mut message, &mut status),
            })?;
            message
        };
        (found != 0)
            .then(|| Ok((envelope(&status)?, Claim(self.claimed.borrow_mut().insert(message)))))
            .transpose()
    }

    fn abort(&self, error: Error) {
        super::watch::say(format_args!("ampi: {error}"));
        // MPICH's launcher drops output that it has not yet passed on when the job is aborted.
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: the world communicator is valid while MPI is running.
        unsafe { MPI_Abort(RSMPI_COMM_WORLD, 1) };
        std::process::abort();
    }
}
