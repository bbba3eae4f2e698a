//! What `AMPI_PROFILE=1` adds to a saved tape, for tools that read it.
//!
//! A profile lists the time that one rank spent in communication, from the start of the job to the save:
//! on plain numbers and on `Var`s, forwards and in sweeps. It is encoded with postcard.

use serde::{Deserialize, Serialize};

use crate::record::CallSite;
use crate::{Error, ErrorKind, Result};

/// The name of the attachment that holds a [`Profile`].
pub const ATTACHMENT: &str = "ampi.profile";

/// One rank's events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// When the rank joined the job, in nanoseconds since 1970 by its own machine's clock.
    pub epoch: u64,
    /// What events stand for.
    pub activities: Vec<Activity>,
    /// In order of time.
    pub events: Vec<Event>,
    /// How many later events were left out to bound the memory.
    pub dropped: u64,
}

/// A call of the user's, in one direction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// The call. Where a request is awaited, the call that started it.
    pub site: CallSite,
    /// `forward` for the program itself, or the sweep that repeats the call: `reverse`, `replay` or `tangent`.
    pub direction: String,
    /// Whether this is the wait for something started earlier.
    pub waits: bool,
}

/// A stretch of time in the MPI library, or in the transport between threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its place in [`Profile::activities`].
    pub activity: u32,
    /// Nanoseconds since the epoch.
    pub start: u64,
    /// Nanoseconds.
    pub duration: u64,
    /// The send or meeting that began here.
    pub begins: Option<Tie>,
    /// The receive or meeting that was completed here.
    pub ends: Option<Tie>,
}

/// What orders the events of different ranks: none ends before it has begun on the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tie {
    /// One end of a message. Among those with the same channel, ranks and tag, MPI matches sends and
    /// receives in the order in which they were posted.
    Message {
        /// Names the MPI communicator throughout the job.
        channel: u64,
        /// The other end's rank in the job.
        peer: usize,
        /// The tag.
        tag: i32,
        /// Grows with each operation that the rank posts.
        posted: u64,
    },
    /// A barrier or an allreduce.
    Meeting {
        /// Names the MPI communicator throughout the job.
        channel: u64,
        /// How many meetings came before it there.
        index: u64,
    },
}

impl Profile {
    /// Reads the attachment. Its indices and ranks are not checked.
    ///
    /// # Errors
    /// If the bytes are not a profile.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes)
            .map_err(|error| Error::new(ErrorKind::Tape, format!("bad profile: {error}")))
    }

    /// The attachment that holds it.
    pub fn to_attachment(&self) -> tape::file::Attachment {
        let bytes = postcard::to_stdvec(self).expect("a profile is plain data");
        tape::file::Attachment { name: ATTACHMENT.into(), bytes }
    }
}
