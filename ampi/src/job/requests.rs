//! What is known about requests, and the table of those that are open.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;

use slab::Slab;

use crate::Result;
use crate::error::ensure;
use crate::pattern::Pattern;
use crate::site::Site;

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// A persistent request that has never been started.
    Inactive,
    /// Started, and not yet completed by a wait or test.
    Active,
    /// Completed by a wait or test.
    Complete,
}

/// The other end of a message, as the call named it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party {
    /// Its rank in the communicator, or `None` for any.
    pub peer: Option<usize>,
    /// The tag, or `None` for any.
    pub tag: Option<i32>,
    /// The elements sent, or the room for them.
    pub count: usize,
}

/// What a request is. Its `Display` says all of it in one line.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    /// Where it stands.
    pub state: RequestState,
    /// Whether it can be started again.
    pub persistent: bool,
    /// The message that it sends, if any.
    pub send: Option<Party>,
    /// The message that it receives, if any.
    pub receive: Option<Party>,
    /// Its root, counts and displacements, if it is a collective.
    pub collective: Option<Pattern<'static>>,
    /// The name of the element type.
    pub element: &'static str,
    /// The [id](crate::Comm::id) of its communicator.
    pub communicator: u64,
    pub(crate) site: Site,
    /// The recording that it must be completed in.
    pub(crate) recording: Option<u64>,
}

impl RequestInfo {
    /// The lower-case MPI name of the call that made it.
    pub fn call(&self) -> String {
        self.site.call()
    }

    /// Where in the source it was made.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.site.location
    }
}

impl fmt::Display for RequestInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.site)?;
        let or_any = |number: Option<String>| number.unwrap_or_else(|| "any".into());
        for (verb, way, party) in [("sends", "to", self.send), ("receives", "from", self.receive)] {
            if let Some(Party { peer, tag, count }) = party {
                let (peer, tag) =
                    (or_any(peer.map(|it| it.to_string())), or_any(tag.map(|it| it.to_string())));
                write!(f, "{verb} {count} {way} rank {peer} with tag {tag}; ")?;
            }
        }
        if let Some(pattern) = &self.collective {
            write!(f, "{pattern}; ")?;
        }
        let state = format!("{:?}", self.state).to_lowercase();
        let persistent = if self.persistent { ", persistent" } else { "" };
        write!(f, "elements {}; communicator {}; {state}{persistent})", self.element, self.communicator)
    }
}

#[derive(Default)]
pub(crate) struct OpenRequests(pub RefCell<Slab<RequestInfo>>);

impl OpenRequests {
    /// A line for each request that passes `filter`.
    pub fn describe(&self, filter: impl Fn(&RequestInfo) -> bool) -> String {
        let all = self.0.borrow();
        all.iter().filter(|(_, info)| filter(info)).map(|(_, info)| format!("\n  open: {info}")).collect()
    }

    pub fn ensure_none(&self, event: &str, filter: impl Fn(&RequestInfo) -> bool) -> Result<()> {
        let open = self.describe(filter);
        ensure!(open.is_empty(), OpenRequest, "{event} with requests open; wait for each of them:{open}");
        Ok(())
    }
}
