//! Ranks as MPI processes, through `mpi-sys`.
//!
//! An [`Endpoint`] is made while MPI is running and on a thread that may call it; it is neither `Send`
//! nor `Sync`, and the job stops using it before MPI is finalised. Every `unsafe` block relies on that.
#![allow(unsafe_code)]

mod bounds;
mod calls;
mod context;
mod direct;
mod flight;
mod library;
mod messages;
mod operators;
mod queue;
mod relay;
mod slip;
mod terms;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr::null_mut;

use mpi_sys::*;
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::memory::{Memory, Pool};
use super::{
    Address, Channel, Claim, Envelope, Filter, Finished, Number, Op, Place, Route, Ticket, Transport,
};
use crate::error::ensure;
use crate::pattern::Members;
use crate::{Error, Result};
use bounds::Bounds;
use calls::{check, datatype};
use context::{Context, POST, WORLD};
use flight::{Flight, no_request};
pub(crate) use library::Library;
use library::{Tripwire, WorldHandler};
use relay::Paper;
use slip::Tally;

/// One process's end of the job.
pub(crate) struct Endpoint {
    pub place: Place,
    largest_tag: i32,
    contexts: RefCell<Slab<Context>>,
    flights: RefCell<Slab<Flight>>,
    /// Messages that probes have reserved, with their bytes.
    claimed: RefCell<Slab<(MPI_Message, usize)>>,
    /// Absent if the library truncates properly.
    bounds: Option<Bounds>,
    /// Whether the program started MPI itself, and so has other code that may block in it.
    is_guest: bool,
    /// Those of the channels, and where the search for the next begins.
    tags: RefCell<FxHashSet<c_int>>,
    tag_turn: Cell<i64>,
    /// Over all ranks, this adds up to zero if the members of each channel that is gone agreed on its history.
    histories: Cell<u64>,
    pool: Pool,
    papers: RefCell<Box<[Paper; 2]>>,
    tally: Tally,
    /// The nonblocking collectives that this rank has yet to hand to the library.
    queues: RefCell<FxHashMap<Channel, VecDeque<Ticket>>>,
    world_handler: WorldHandler,
}

impl Endpoint {
    /// Works on a duplicate of `comm`, so that its owner's messages and error handler are left alone.
    ///
    /// # Safety
    /// `comm` must be a valid communicator, and this thread must be allowed to call MPI until the job ends.
    pub unsafe fn new(comm: MPI_Comm, is_guest: bool) -> Result<Self> {
        let (mut own, mut post, mut rank, mut size, mut inter, mut found) = (comm, comm, 0, 0, 0, 0);
        let (mut bound, mut common) = (null_mut::<c_int>(), [Place::new_job(), is_guest.into()]);
        // SAFETY: the caller vouches for `comm` and the thread; the attribute MPI_TAG_UB is a pointer to an int.
        unsafe {
            check(MPI_Comm_test_inter(comm, &mut inter))?;
            ensure!(inter == 0, Argument, "intercommunicators are not supported");
            check(MPI_Comm_dup(comm, &mut own))?;
            check(MPI_Comm_set_errhandler(own, RSMPI_ERRORS_RETURN))?;
            check(MPI_Comm_dup(own, &mut post))?;
            check(MPI_Comm_rank(own, &mut rank))?;
            check(MPI_Comm_size(own, &mut size))?;
            check(MPI_Bcast(common.as_mut_ptr().cast(), 2, datatype(Number::U64), 0, own))?;
            let attribute = (&raw mut bound).cast();
            check(MPI_Comm_get_attr(RSMPI_COMM_WORLD, MPI_TAG_UB as c_int, attribute, &mut found))?;
            let (rank, size, mut contexts) = (rank as usize, size as usize, Slab::new());
            for (Channel(key), comm, tag) in [(WORLD, own, 0), (POST, post, 2)] {
                assert_eq!(contexts.insert(Context::new(comm, 0, Members::First(size), rank, tag)), key);
            }
            Ok(Self {
                place: Place { job: common[0], rank, size },
                largest_tag: if found == 0 { 32767 } else { *bound },
                contexts: contexts.into(),
                flights: RefCell::default(),
                claimed: RefCell::default(),
                bounds: (!library::truncates()).then(Bounds::new),
                is_guest: common[1] != 0,
                tags: FxHashSet::from_iter([0, 2]).into(),
                tag_turn: 0.into(),
                histories: 0.into(),
                pool: Pool::new(),
                papers: Box::new([[0; _]; 2]).into(),
                tally: Tally::new()?,
                queues: RefCell::default(),
                world_handler: WorldHandler::inspect()?,
            })
        }
    }

    /// Keeps other code from finalising MPI unnoticed. To be dropped as the job ends.
    pub fn tripwire(&self) -> Result<Tripwire> {
        // SAFETY: the thread may call MPI until the job ends.
        unsafe { Tripwire::set(self.place.rank) }
    }

    #[inline]
    fn comm(&self, channel: Channel) -> MPI_Comm {
        self.contexts.borrow()[channel.0].comm
    }
}

impl Transport for Endpoint {
    fn world(&self) -> Channel {
        WORLD
    }

    fn largest_tag(&self) -> i32 {
        self.largest_tag
    }

    fn create(&self, parent: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel> {
        self.split(parent, id, members, rank)
    }

    fn creates_locally(&self) -> bool {
        false
    }

    fn free(&self, channel: Channel) {
        self.release(channel);
    }

    fn close(&self) -> Result<()> {
        self.settle()
    }

    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope> {
        let Op::Collective(pattern, reduction) = op else {
            return self.run_message(route, op, send, receive);
        };
        self.run_collective((route.channel, route.unit), (pattern, reduction), send, receive)?;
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
        self.run_exchange(route, (to, send), (from, receive))
    }

    fn start(&self, route: Route, op: Op, send: Memory, mut receive: Memory) -> Result<Ticket> {
        let mut request = no_request();
        if let Op::Collective(pattern, reduction) = op {
            let flight = Flight::new(request, None, send, receive);
            return self.start_collective(route, (pattern, reduction), flight);
        }
        let room = (!matches!(op, Op::Send(_))).then(|| receive.bytes().len());
        // SAFETY: the bytes of a `Memory` do not move with their owner, and the flight keeps both untouched
        // until the request completes.
        unsafe { self.message(route, op, (send.bytes(), receive.bytes_mut()), Some(&mut request)) }?;
        Ok(Ticket(self.flights.borrow_mut().insert(Flight::new(request, room, send, receive))))
    }

    fn test(&self, ticket: Ticket) -> Result<bool> {
        Ok(self.poll(ticket, false))
    }

    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()> {
        while !tickets.iter().any(|&ticket| self.poll(ticket, false)) {
            if let Some(channel) = listen
                && self.peek(channel, Filter { from: None, tag: None }, false)?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    fn finish(&self, ticket: Ticket) -> Result<Finished> {
        self.land(ticket)
    }

    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        self.peek(route.channel, filter, wait)
    }

    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>> {
        self.reserve(route.channel, filter, wait)
    }

    fn abort(&self, error: Error) {
        library::abort(error)
    }
}
