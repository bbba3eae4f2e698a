//! A receive that holds its buffer, so that one can be read while others are pending.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Comm, Request, Source, Status, Tag};
use crate::call::message::Incoming;
use crate::data::Element;
use crate::{Error, ErrorKind, RequestInfo, Result};

/// A nonblocking receive that hands its buffer back. It works with [`wait_any`](crate::wait_any) and its family.
///
/// Dropping or forgetting it is as harmless as for a [`Request`].
#[must_use = "a request must be completed by a wait or test"]
#[derive(Debug)]
pub struct OwnedReceive<'r, B> {
    request: Request<'r>,
    /// Filled by the request's completion, which holds the buffer until then.
    arrived: Rc<OnceCell<(Status, B)>>,
}

impl Comm {
    /// Like [`irecv`](Self::irecv), but takes `buffer` and gives it back at the wait. It can be a `Vec`, an array,
    /// or a mutable reference to one of those or to a slice.
    ///
    /// ```
    /// # use ampi::prelude::*;
    /// # ampi::Threads::new(3).run(|world| {
    /// let mut ghosts = [0.0; 6];
    /// let post = |(from, part)| world.irecv_owned(part, from, 0);
    /// let receives = ghosts.chunks_mut(2).enumerate().map(post).collect::<ampi::Result<Vec<_>>>()?;
    /// (0..3).try_for_each(|to| world.send(&[1.0, 2.0], to, 0))?;
    /// for receive in receives {
    ///     let (_status, part) = receive.wait()?;
    ///     assert_eq!(part, [1.0, 2.0]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn irecv_owned<'r, T: Element, B: AsMut<[T]> + 'r>(
        &self,
        mut buffer: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<OwnedReceive<'r, B>> {
        self.call("irecv", |call| {
            let receive = call.incoming(buffer.as_mut().into(), from.into(), tag.into())?;
            let info = RequestInfo { receive: receive.as_ref().map(Incoming::party), ..call.info::<T>() };
            let ticket = receive.map(|receive| receive.post(&call, None)).transpose()?;
            let arrived = Rc::new(OnceCell::new());
            let slot = arrived.clone();
            let request = call.request::<T>(info, ticket, move |call| {
                let status = ticket.map(|ticket| call.finish_receive(ticket, &mut buffer.as_mut().into(), 0));
                let status = status.transpose()?.unwrap_or_default();
                slot.get_or_init(|| (status, buffer));
                Ok(status)
            })?;
            Ok(OwnedReceive { request, arrived })
        })
    }
}

impl<B> OwnedReceive<'_, B> {
    /// Waits for the message, unless the receive is complete already, and gives the whole buffer back.
    ///
    /// # Errors
    /// As for [`Request::wait`], and if an earlier wait or test for it failed.
    #[track_caller]
    pub fn wait(self) -> Result<(Status, B)> {
        let comm = self.request.comm();
        self.request.wait()?;
        let lost = || Error::new(ErrorKind::Argument, "the receive failed at an earlier wait or test");
        comm.call("wait", |_| Rc::into_inner(self.arrived).and_then(OnceCell::into_inner).ok_or_else(lost))
    }

    /// Completes the receive if that takes no waiting.
    ///
    /// # Errors
    /// As for [`Request::wait`].
    #[track_caller]
    pub fn test(&mut self) -> Result<Option<Status>> {
        self.request.test()
    }

    /// The elements of the message, once any wait or test has completed the receive.
    pub fn received<T>(&self) -> Option<&[T]>
    where
        B: AsRef<[T]>,
    {
        self.arrived.get().map(|(status, buffer)| &buffer.as_ref()[..status.count])
    }

    /// What the request is, and where it stands.
    pub fn info(&self) -> RequestInfo {
        self.request.info()
    }
}

impl<'r, B> AsMut<Request<'r>> for OwnedReceive<'r, B> {
    fn as_mut(&mut self) -> &mut Request<'r> {
        &mut self.request
    }
}
