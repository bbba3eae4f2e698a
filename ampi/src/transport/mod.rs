//! Moves bytes between ranks, through MPI or between threads. Knows nothing of tapes.

pub(crate) mod memory;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
mod reduce;
pub(crate) mod threads;
pub(crate) mod timed;
pub(crate) mod watch;

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use crate::pattern::{Members, Pattern};
use crate::site::Site;
use crate::{Error, ErrorKind, Result};
use memory::Memory;

/// The number types that MPI knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Number {
    #[inline]
    const fn log_size(self) -> u32 {
        match self {
            Self::U8 | Self::I8 => 0,
            Self::U16 | Self::I16 => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::U64 | Self::I64 | Self::F64 => 3,
        }
    }

    /// How many fit in `bytes`.
    #[inline]
    pub(crate) const fn count_in(self, bytes: usize) -> usize {
        bytes >> self.log_size()
    }

    #[cfg(feature = "mpi")]
    #[inline]
    pub(crate) const fn bytes_of(self, count: usize) -> usize {
        count << self.log_size()
    }
}

/// What one element of a buffer consists of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unit {
    pub number: Number,
    pub bytes: usize,
}

impl Unit {
    pub const fn doubles(count: usize) -> Self {
        Self { number: Number::F64, bytes: 8 * count }
    }
}

/// The reductions that MPI knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Sum,
    Product,
    Min,
    Max,
}

/// Which rank of which job a transport serves.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// A random number that all ranks share.
    pub job: u64,
    pub rank: usize,
    pub size: usize,
}

impl Place {
    /// Not from the thread's own generator, which the program may have seeded.
    pub fn new_job() -> u64 {
        RandomState::new().hash_one(())
    }
}

/// One of a transport's communicators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Channel(usize);

/// A nonblocking operation that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(usize);

/// A message that a probe has taken out of matching.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim(usize);

/// Which messages a receive accepts; `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filter {
    pub from: Option<usize>,
    pub tag: Option<i32>,
}

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub to: usize,
    pub tag: i32,
    pub synchronous: bool,
}

/// Where a message came from, and its size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Envelope {
    pub from: usize,
    pub tag: i32,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<'a> {
    Send(Address),
    Receive(Filter),
    Claimed(Claim),
    Collective(&'a Pattern<'a>, Builtin),
}

impl Op<'static> {
    pub const BARRIER: Self = Op::Collective(&Pattern::BARRIER, Builtin::Sum);
}

/// Where, on what and for which of the user's calls an operation runs.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub channel: Channel,
    pub unit: Unit,
    pub site: &'a Site,
}

/// The outcome of a nonblocking operation, and its buffers back.
pub(crate) struct Finished {
    pub envelope: Envelope,
    pub sent: Memory,
    pub received: Memory,
}

/// One rank's connection to the others. Ranks in arguments are those of the channel.
pub(crate) trait Transport {
    /// The channel of the whole job.
    fn world(&self) -> Channel;

    fn largest_tag(&self) -> i32;

    /// Makes a channel of `members`, in which the caller has `rank`. Collective over `parent`;
    /// `id` is the same on all members and is used for no other channel.
    fn create(&self, parent: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel>;

    /// Whether `create` needs nothing from the other ranks.
    fn creates_locally(&self) -> bool;

    fn free(&self, channel: Channel);

    /// Ends this rank's part in a job whose channels have been freed. Collective.
    fn close(&self) -> Result<()>;

    /// Runs an operation to its end.
    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope>;

    /// Sends and receives at once.
    fn exchange(
        &self,
        route: Route,
        to: Address,
        send: &[u8],
        from: Filter,
        receive: &mut [u8],
    ) -> Result<Envelope>;

    /// Starts an operation, and keeps its buffers until [`finish`](Self::finish).
    fn start(&self, route: Route, op: Op, send: Memory, receive: Memory) -> Result<Ticket>;

    /// Whether `finish` would return at once.
    fn test(&self, ticket: Ticket) -> Result<bool>;

    /// Waits until one of `tickets` can finish, or a message is waiting on `listen`.
    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()>;

    fn finish(&self, ticket: Ticket) -> Result<Finished>;

    /// Looks for a message, waiting for one if `wait`.
    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>>;

    /// Like `probe`, and reserves the message for [`Op::Claimed`].
    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>>;

    /// Ends the job on all ranks. If this returns, no other thread or library uses lent memory.
    fn abort(&self, error: Error);
}

fn truncated(room: usize) -> Error {
    let cause = format!(
        "the message is longer than the {room} bytes of room for it (or holds `Var`s where plain numbers are received)"
    );
    Error::new(ErrorKind::Mismatch, cause)
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.from {
            Some(from) => write!(f, "from rank {from}")?,
            None => write!(f, "from any rank")?,
        }
        match self.tag {
            Some(tag) => write!(f, " with tag {tag}"),
            None => write!(f, " with any tag"),
        }
    }
}

impl fmt::Display for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send(Address { to, tag, .. }) => write!(f, "send to rank {to} with tag {tag}"),
            Self::Receive(filter) => write!(f, "receive {filter}"),
            Self::Claimed(_) => write!(f, "receive a matched message"),
            Self::Collective(pattern, _) => write!(f, "{pattern}"),
        }
    }
}
