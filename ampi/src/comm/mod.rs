//! The calls that users make. Each checks its arguments and describes itself as an operation.

mod collectives;
mod messages;
mod mode;
mod neighbours;
mod owned;
mod persistent;
mod reductions;
mod request;
mod topology;
mod window;

use std::fmt;
use std::panic::RefUnwindSafe;
use std::rc::Rc;

pub use messages::{ANY_SOURCE, ANY_TAG, Matched, Source, Status, Tag};
pub use mode::{Blocking, Mode, Nonblocking, Scoped};
pub use owned::OwnedReceive;
pub use persistent::Persistent;
pub use request::{Request, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use topology::Cartesian;
pub use window::{Fetch, Window};

use crate::Result;
use crate::call::{Call, Operation};
use crate::job::group::Group;
use crate::job::requests::RequestInfo;
use crate::site::Site;

/// A communicator. Its calls carry plain numbers as MPI does, and record those that carry [`Var`](crate::Var)s.
///
/// Each call exists once: it blocks here, and returns a [`Request`] on [`nonblocking`](Self::nonblocking)
/// or in a [`scope`](Self::scope). A clone is another handle to the same communicator.
///
/// # Errors
/// Every call refuses bad counts, ranks, tags and layouts before anything is sent, and reports what
/// MPI or the other ranks object to. Errors name the rank, the call and its line.
#[derive(Clone)]
pub struct Comm<M = Blocking> {
    pub(crate) group: Rc<Group>,
    mode: M,
}

// A panic on a rank ends its job, and a request that it leaves open is reported.
impl<M> RefUnwindSafe for Comm<M> {}

impl Comm {
    pub(crate) fn new(group: Rc<Group>) -> Self {
        Self { group, mode: Blocking }
    }
}

impl<M> Comm<M> {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.group.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.group.size
    }

    /// A number that names the communicator throughout the job, and on tapes. The whole job's is 0.
    /// Once all members have dropped it, a new communicator of the same members may take it over.
    pub fn id(&self) -> u64 {
        self.group.id
    }

    /// The requests that this rank has started and not completed, on any communicator.
    pub fn open_requests(&self) -> Vec<RequestInfo> {
        self.group.job.requests.0.borrow().iter().map(|(_, info)| info.clone()).collect()
    }

    /// Runs `body` as the call `name`, made where the user's code called in.
    #[inline]
    #[track_caller]
    pub(crate) fn call<V>(&self, name: &'static str, body: impl FnOnce(Call) -> Result<V>) -> Result<V> {
        tape::external::refuse_trial("communicates");
        let call = Call::new(&self.group, Site::here(name));
        body(call).map_err(|error| call.blame(error))
    }

    /// Runs or starts the operation that `describe` gives.
    #[inline]
    #[track_caller]
    fn perform<'s, 'r, O: Operation<'s, 'r>>(
        &self,
        name: &'static str,
        describe: impl FnOnce(&Call) -> Result<O>,
    ) -> Result<M::Output<O::Value>>
    where
        M: Mode<'s, 'r>,
    {
        tape::external::refuse_trial("communicates");
        let call = Call::new(&self.group, Site { nonblocking: M::NONBLOCKING, ..Site::here(name) });
        describe(&call)
            .and_then(|operation| self.mode.perform(operation, call))
            .map_err(|error| call.blame(error))
    }
}

impl<M> fmt::Debug for Comm<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm")
            .field("id", &self.id())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish()
    }
}
