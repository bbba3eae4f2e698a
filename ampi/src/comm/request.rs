//! Requests, and the wait and test families.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;

use super::{Comm, Status};
use crate::Result;
use crate::call::Call;
use crate::error::ensure;
use crate::job::group::Group;
use crate::job::requests::{RequestInfo, RequestState};
use crate::site::Site;
use crate::transport::Ticket;

type Completion<'r> = Box<dyn FnOnce(Call) -> Result<Status> + 'r>;

/// A nonblocking operation, which borrows the buffer that it receives into.
///
/// Dropping a request does not wait for it. It stays open, and finishing the recording or leaving
/// `run` is then an error that names it.
#[must_use = "a request must be completed by a wait or test"]
pub struct Request<'r> {
    group: Rc<Group>,
    stage: Stage<'r>,
}

enum Stage<'r> {
    Open { entry: usize, tickets: SmallVec<Ticket, 2>, complete: Completion<'r> },
    Closed { info: Box<RequestInfo>, status: Status },
}

impl<'r> Request<'r> {
    pub(crate) fn open(
        call: &Call,
        info: RequestInfo,
        tickets: SmallVec<Ticket, 2>,
        complete: Completion<'r>,
    ) -> Self {
        let entry = call.group.job.requests.0.borrow_mut().insert(info);
        Self { group: call.group.clone(), stage: Stage::Open { entry, tickets, complete } }
    }

    pub(super) fn inactive(call: &Call, info: RequestInfo) -> Self {
        let info = Box::new(RequestInfo { state: RequestState::Inactive, ..info });
        Self { group: call.group.clone(), stage: Stage::Closed { info, status: Status::default() } }
    }

    /// Waits for the operation, and releases its buffer. If it was completed before, gives the same status.
    ///
    /// # Errors
    /// If the message is too long or of the wrong type, or the job has failed.
    #[track_caller]
    pub fn wait(mut self) -> Result<Status> {
        self.complete(Site::here("wait"))
    }

    /// Completes the operation if that takes no waiting.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    #[track_caller]
    pub fn test(&mut self) -> Result<Option<Status>> {
        let site = Site::here("test");
        self.poll(site)?.is_none().then(|| self.complete(site)).transpose()
    }

    /// What the request is, and where it stands.
    pub fn info(&self) -> RequestInfo {
        match &self.stage {
            Stage::Open { entry, .. } => self.group.job.requests.0.borrow()[*entry].clone(),
            Stage::Closed { info, .. } => (**info).clone(),
        }
    }

    pub(super) fn comm(&self) -> Comm {
        Comm::new(self.group.clone())
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open { .. })
    }

    pub(super) fn mark_persistent(&self) {
        if let Stage::Open { entry, .. } = self.stage {
            self.group.job.requests.0.borrow_mut()[entry].persistent = true;
        }
    }

    /// A part of the operation that is still under way, if there is one.
    fn poll(&self, site: Site) -> Result<Option<Ticket>> {
        let Stage::Open { tickets, .. } = &self.stage else { return Ok(None) };
        let call = Call::new(&self.group, site);
        let search = || {
            self.group.job.racy.set(true);
            for &ticket in tickets {
                if !call.transport()?.test(ticket)? {
                    return Ok(Some(ticket));
                }
            }
            Ok(None)
        };
        search().map_err(|error| call.blame(error))
    }

    pub(super) fn complete(&mut self, site: Site) -> Result<Status> {
        let entry = match self.stage {
            Stage::Open { entry, .. } => entry,
            Stage::Closed { status, .. } => return Ok(status),
        };
        let info = self.group.job.requests.0.borrow_mut().remove(entry);
        let started = info.site;
        let closed = Stage::Closed {
            info: Box::new(RequestInfo { state: RequestState::Complete, ..info }),
            status: Status::default(),
        };
        let Stage::Open { complete, .. } = std::mem::replace(&mut self.stage, closed) else { unreachable!() };
        // The call that started the operation says more about what went wrong than the wait does.
        let outcome = complete(Call::new(&self.group, site))
            .map_err(|error| Call::new(&self.group, started).blame(error))?;
        if let Stage::Closed { status, .. } = &mut self.stage {
            *status = outcome;
        }
        Ok(outcome)
    }
}

impl<'r> AsMut<Request<'r>> for Request<'r> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.info())
    }
}

/// Waits for all requests, and gives their statuses in order. Takes [`Request`]s, or mutable
/// references to them, to [`OwnedReceive`](crate::OwnedReceive)s or to [`Persistent`](crate::Persistent) ones.
///
/// # Errors
/// As for [`Request::wait`], as are those of the rest of the family.
#[track_caller]
pub fn wait_all<'r>(requests: impl IntoIterator<Item: AsMut<Request<'r>>>) -> Result<Vec<Status>> {
    let site = Site::here("waitall");
    // An iterator that starts its requests lazily must start them all before any is waited for.
    let requests: SmallVec<_, 8> = requests.into_iter().collect();
    requests.into_iter().map(|mut request| request.as_mut().complete(site)).collect()
}

/// Completes all requests if none needs waiting for, and otherwise none.
#[track_caller]
pub fn test_all<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> Result<Option<Vec<Status>>> {
    let site = Site::here("testall");
    for request in requests.iter_mut() {
        if request.as_mut().poll(site)?.is_some() {
            return Ok(None);
        }
    }
    requests.iter_mut().map(|request| request.as_mut().complete(site).map(Some)).collect()
}

/// Waits for one of the open requests, and gives its index and status; `None` if none is open.
#[track_caller]
pub fn wait_any<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> Result<Option<(usize, Status)>> {
    Ok(complete_ready(requests, Site::here("waitany"), 1, true)?.pop())
}

/// Completes one open request that needs no waiting for, if there is one.
#[track_caller]
pub fn test_any<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> Result<Option<(usize, Status)>> {
    Ok(complete_ready(requests, Site::here("testany"), 1, false)?.pop())
}

/// Waits for at least one of the open requests, and completes all that are ready; empty if none is open.
#[track_caller]
pub fn wait_some<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> Result<Vec<(usize, Status)>> {
    complete_ready(requests, Site::here("waitsome"), usize::MAX, true)
}

/// Completes the open requests that need no waiting for.
#[track_caller]
pub fn test_some<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> Result<Vec<(usize, Status)>> {
    complete_ready(requests, Site::here("testsome"), usize::MAX, false)
}

/// Where to start looking. If the request that was completed last is still in its place, the caller is working through
/// the same list, and the search goes on after it. Draining a list then passes over it once, not once for each request.
fn resume<'r>(requests: &mut [impl AsMut<Request<'r>>]) -> usize {
    let (list, index) = LAST_COMPLETED.get();
    let is_same = list == requests.as_ptr().addr();
    if is_same && requests.get_mut(index).is_some_and(|last| !last.as_mut().is_open()) { index } else { 0 }
}

thread_local! {
    /// The address of a list, and an index in it.
    static LAST_COMPLETED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

fn complete_ready<'r>(
    requests: &mut [impl AsMut<Request<'r>>],
    site: Site,
    most: usize,
    wait: bool,
) -> Result<Vec<(usize, Status)>> {
    let (list, start) = (requests.as_ptr().addr(), if most == 1 { resume(requests) } else { 0 });
    loop {
        let (mut completed, mut pending, mut group) = (Vec::new(), Vec::new(), None);
        let mut unseen = (start..requests.len()).chain(0..start);
        // Requests mostly complete in order, so a long search keeps coming back to the first that was not ready.
        let (mut likeliest, mut again) = (None, None);
        while let Some(index) = again.take().or_else(|| unseen.next()) {
            let request = requests[index].as_mut();
            if !request.is_open() {
                continue;
            } else if let Some(ticket) = request.poll(site)? {
                let first: &mut Rc<Group> = group.get_or_insert_with(|| request.group.clone());
                ensure!(
                    Rc::ptr_eq(&first.job, &request.group.job),
                    Argument,
                    "the requests belong to different jobs"
                );
                pending.push(ticket);
                again = (most == 1 && pending.len() % 16 == 0).then_some(*likeliest.get_or_insert(index));
                continue;
            }
            LAST_COMPLETED.set((list, index));
            completed.push((index, request.complete(site)?));
            if completed.len() == most {
                break;
            }
        }
        let Some(group) = group.filter(|_| wait && completed.is_empty()) else { return Ok(completed) };
        let call = Call::new(&group, site);
        call.transport()
            .and_then(|transport| transport.wait_any(&pending, None))
            .map_err(|error| call.blame(error))?;
    }
}
