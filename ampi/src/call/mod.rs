//! How calls are carried out: staged, recorded and handed to the transport.
//!
//! Only [`message`]s and linear [`collective`]s reach the tape. The rest is made of those.

pub(crate) mod collective;
pub(crate) mod edges;
pub(crate) mod fold;
pub(crate) mod message;
mod traffic;

use std::rc::Rc;

use crate::comm::{Request, Status};
use crate::data::{Element, View, ViewMut, unit};
use crate::error::ensure;
use crate::job::group::Group;
use crate::job::requests::{RequestInfo, RequestState};
use crate::site::Site;
use crate::transport::memory::{Loan, Memory};
use crate::transport::{Route, Ticket, Transport};
use crate::{Error, Result, record};

/// A call in progress: its communicator, name and place in the source.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) group: &'a Rc<Group>,
    pub(crate) site: Site,
    /// Whether its messages are parts of a composite call, and so must not meet the user's.
    pub(crate) internal: bool,
}

/// Something that can be run to its end, or started. It sends from `'s` and receives into `'r`.
pub trait Operation<'s, 'r> {
    type Value;

    fn run(self, call: Call) -> Result<Self::Value>;

    /// With a `loan`, plain buffers are used where they are; otherwise all are staged.
    fn start(self, call: Call, loan: Option<&Loan<'s, 'r>>) -> Result<Request<'r>>;
}

impl<'a> Call<'a> {
    pub(crate) fn new(group: &'a Rc<Group>, site: Site) -> Self {
        Self { group, site, internal: false }
    }

    pub(crate) fn internally(self) -> Self {
        Self { internal: true, ..self }
    }

    /// Names this rank and call in an error.
    #[cold]
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.at(&self.site).on(self.group.job.index)
    }

    #[inline]
    pub(crate) fn transport(&self) -> Result<&'a dyn Transport> {
        self.group.job.transport()
    }

    #[inline]
    pub(crate) fn message_route<T: Element>(&self) -> Route<'_> {
        let channel = if self.internal { self.group.private } else { self.group.user.get() };
        Route { channel, unit: unit::<T>(), site: &self.site }
    }

    #[inline]
    pub(crate) fn check_rank(&self, role: &str, rank: usize) -> Result<()> {
        let size = self.group.size;
        ensure!(rank < size, Argument, "the {role} is rank {rank}, but the communicator has {size} ranks");
        Ok(())
    }

    /// Refuses what MPI's 32-bit counts cannot describe, on every transport alike.
    #[inline]
    pub(crate) fn check_count<T: Element>(count: usize) -> Result<()> {
        let most = (i32::MAX as usize - 2) / T::NUMBER.count_in(unit::<T>().bytes);
        ensure!(count <= most, Argument, "{count} elements are more than the {most} that one call can carry");
        Ok(())
    }

    /// The description of a request that this call makes, without its peers.
    pub(crate) fn info<T: Element>(&self) -> RequestInfo {
        RequestInfo {
            state: RequestState::Active,
            persistent: false,
            send: None,
            receive: None,
            collective: None,
            element: std::any::type_name::<T>(),
            communicator: self.group.id,
            site: self.site,
            recording: None,
        }
    }

    /// Opens a request that is done when `tickets` are, and is completed by `complete`.
    pub(crate) fn request<'r, T: Element>(
        &self,
        mut info: RequestInfo,
        tickets: impl IntoIterator<Item = Ticket>,
        complete: impl FnOnce(Call) -> Result<Status> + 'r,
    ) -> Result<Request<'r>> {
        info.recording = if T::VARS > 0 { record::current(self)? } else { None };
        Ok(Request::open(self, info, tickets.into_iter().collect(), Box::new(complete)))
    }
}

/// The view's own memory, if there is a loan and the elements travel as they are.
fn lend<'s, T: Element>(loan: Option<&Loan<'s, '_>>, view: &View<'s, T>) -> Option<Memory> {
    Some(loan?.lend(T::as_wire(view.as_borrowed()?)?))
}

/// Like [`lend`]. The view is then left with nothing to unpack into.
fn lend_mut<'r, T: Element>(loan: Option<&Loan<'_, 'r>>, view: &mut ViewMut<'r, T>) -> Option<Memory> {
    let loan = loan.filter(|_| T::as_wire(&[]).is_some())?;
    Some(loan.lend_mut(T::as_wire_mut(view.take_slice()?)?))
}
