//! What communication leaves on a tape, for tools that read saved ones.
//!
//! Each call is one or more external records of the external named [`NAME`]. A record's payload is a
//! [`Record`], whose indices point into the rank's [`Table`]. Both are encoded with postcard.
//!
//! To pair records across ranks: a message is identified by its sender's rank in the job and its
//! [`sequence`](Message::sequence); a collective by its communicator's [`id`](Communicator::id) and its
//! `index`. Ranks in records are those of the communicator.

mod agree;
mod by_mail;
mod ledger;
mod line;
mod survey;

use serde::{Deserialize, Serialize};

pub use crate::pattern::{Blocks, Collective, Members, Pattern};
use crate::site::Site;
use crate::{Error, ErrorKind, Result};
pub use ledger::attach;
pub(crate) use ledger::{barrier, current, note, push, push_collective};

/// The name of the external that communication records belong to.
pub const NAME: &str = "ampi";

/// The payload of one record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<'a> {
    /// The user's call, in [`Table::sites`]. Where a request completes, that is the wait or test.
    pub site: u32,
    /// Its communicator, in [`Table::communicators`].
    pub communicator: u32,
    /// The bytes of one element in a forward message.
    pub element_bytes: usize,
    /// The `Var`s in one element. Sweeps move 8 bytes for each.
    pub element_vars: usize,
    /// What happened.
    pub action: Action<'a>,
}

/// What a record stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action<'a> {
    /// The record's operands were sent. Recorded where the send starts.
    Send(Message),
    /// The record's results were received. Recorded where the receive completes.
    Receive(Message),
    /// A collective that moves or sums the operands into the results.
    Collective {
        /// This rank's part in it.
        pattern: Pattern<'a>,
        /// Which end of it the record is.
        phase: Phase,
        /// How many collectives the recording started on the communicator before it.
        index: u64,
    },
    /// A nonblocking receive started; `None` is a wildcard. Sweeps pass over this.
    Posted {
        /// The source asked for.
        peer: Option<usize>,
        /// The tag asked for.
        tag: Option<i32>,
    },
    /// A nonblocking send completed. Sweeps pass over this.
    Sent {
        /// Its destination.
        peer: usize,
        /// Its tag.
        tag: i32,
    },
    /// A barrier. Sweeps pass over this.
    Barrier,
}

/// One end of a message that holds active values. Messages of constants are not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The actual rank at the other end.
    pub peer: usize,
    /// The actual tag.
    pub tag: i32,
    /// The actual number of elements.
    pub count: usize,
    /// The sender's number for it, which it uses once in the job.
    pub sequence: u64,
    /// Whether it is part of a reduction, a neighbourhood collective or a fence, not the user's own message.
    pub internal: bool,
}

/// Which part of a collective a record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// All of a blocking one.
    Whole,
    /// The start of a nonblocking one, with its operands.
    Start,
    /// Its completion, with its results.
    Wait,
}

/// What all of one rank's records share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// The rank in the job.
    pub rank: usize,
    /// The number of ranks in the job.
    pub size: usize,
    /// Whether timing may have decided the order of calls: the rank used wildcards, tests or `wait_any`.
    pub racy: bool,
    /// The communicators that records use.
    pub communicators: Vec<Communicator>,
    /// The calls that made records.
    pub sites: Vec<CallSite>,
}

/// A communicator that a tape uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    /// The same on all members, and unique in the job.
    pub id: u64,
    /// Its ranks.
    pub members: Members,
    /// The collectives recorded on it.
    pub collectives: Tally,
}

/// A summary of a communicator's recorded collectives, the same on all members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many there are.
    pub count: u64,
    /// A hash of their kinds, roots and sizes.
    pub digest: u64,
    /// Whether any is a scan.
    pub scans: bool,
}

/// A call in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSite {
    /// Its lower-case MPI name, such as `gatherv`, `isend` or `waitall`.
    pub call: String,
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
}

impl From<&Site> for CallSite {
    fn from(site: &Site) -> Self {
        let (file, line) = site.location.map_or(("", 0), |location| (location.file(), location.line()));
        Self { call: site.call(), file: file.into(), line }
    }
}

fn decode<T: serde::de::DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|error| Error::new(ErrorKind::Tape, format!("bad communication {what}: {error}")))
}

impl Record<'static> {
    /// Reads a record's payload. Its indices, ranks and counts are not checked.
    ///
    /// # Errors
    /// If the bytes are not a record.
    #[inline]
    pub fn decode(payload: &[u8]) -> Result<Self> {
        decode("record", payload)
    }
}

impl Table {
    /// Reads the external's table.
    ///
    /// # Errors
    /// If the bytes are not a table.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        decode("table", bytes)
    }
}
