//! Sends and receives that are set up once and started many times.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::messages::Style;
use super::{Comm, Request, Source, Status, Tag};
use crate::Result;
use crate::call::message::Exchange;
use crate::call::{Call, Operation};
use crate::data::Element;
use crate::error::ensure;
use crate::site::Site;

#[derive(Clone, Copy, Debug)]
enum Plan {
    Send(Option<usize>, i32, Style),
    Receive(Source, Tag),
}

impl Plan {
    fn over<'a, T: Element>(self, call: &Call, buffer: &'a mut [T]) -> Result<Exchange<'a, 'a, T>> {
        Ok(match self {
            Self::Send(to, tag, style) => {
                Exchange { send: call.outgoing((&*buffer).into(), (to, tag), style)?, receive: None }
            }
            Self::Receive(from, tag) => {
                Exchange { send: None, receive: call.incoming(buffer.into(), from, tag)? }
            }
        })
    }
}

/// A persistent request, which owns its buffer. It works with [`wait_all`](crate::wait_all) and its family.
#[derive(Debug)]
pub struct Persistent<T> {
    comm: Comm,
    plan: Plan,
    /// Shared with the completion of a receive.
    buffer: Rc<RefCell<Vec<T>>>,
    request: Request<'static>,
}

impl Comm {
    /// Sets up a [`send`](Self::send) of `buffer`.
    #[track_caller]
    pub fn send_init<T: Element>(
        &self,
        buffer: Vec<T>,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Persistent<T>> {
        self.persistent("send_init", buffer, Plan::Send(to.into(), tag, Style::Standard))
    }

    /// Sets up an [`ssend`](Self::ssend) of `buffer`.
    #[track_caller]
    pub fn ssend_init<T: Element>(
        &self,
        buffer: Vec<T>,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Persistent<T>> {
        self.persistent("ssend_init", buffer, Plan::Send(to.into(), tag, Style::Synchronous))
    }

    /// Sets up a [`bsend`](Self::bsend) of `buffer`.
    #[track_caller]
    pub fn bsend_init<T: Element>(
        &self,
        buffer: Vec<T>,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Persistent<T>> {
        self.persistent("bsend_init", buffer, Plan::Send(to.into(), tag, Style::Buffered))
    }

    /// Sets up a [`recv`](Self::recv) into `buffer`.
    #[track_caller]
    pub fn recv_init<T: Element>(
        &self,
        buffer: Vec<T>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Persistent<T>> {
        self.persistent("recv_init", buffer, Plan::Receive(from.into(), tag.into()))
    }

    #[track_caller]
    fn persistent<T: Element>(
        &self,
        name: &'static str,
        mut buffer: Vec<T>,
        plan: Plan,
    ) -> Result<Persistent<T>> {
        self.call(name, |call| {
            let mut info = call.info::<T>();
            (info.send, info.receive) = plan.over(&call, &mut buffer)?.parties();
            info.persistent = true;
            let request = Request::inactive(&call, info);
            Ok(Persistent { comm: self.clone(), plan, buffer: Rc::new(buffer.into()), request })
        })
    }
}

impl<T: Element> Persistent<T> {
    /// Starts the operation. A send takes the buffer's contents as they are now.
    ///
    /// # Errors
    /// If it is active already.
    #[track_caller]
    pub fn start(&mut self) -> Result<()> {
        self.request = self.comm.call("start", |call| {
            ensure!(!self.request.is_open(), Argument, "the request is active already: {:?}", self.request);
            let mut elements = self.buffer.borrow_mut();
            let exchange = self.plan.over(&call, &mut elements)?;
            let mut info = call.info::<T>();
            (_, info.receive) = exchange.parties();
            let Some(receive) = exchange.receive else {
                return Exchange::<T> { send: exchange.send, receive: None }.start(call, None);
            };
            let ticket = receive.post(&call, None)?;
            let buffer = self.buffer.clone();
            call.request::<T>(info, [ticket], move |call| {
                call.finish_receive(ticket, &mut (&mut *buffer.borrow_mut()).into(), 0)
            })
        })?;
        self.request.mark_persistent();
        Ok(())
    }

    /// Waits for the operation, after which it can be started again.
    ///
    /// # Errors
    /// As for [`Request::wait`].
    #[track_caller]
    pub fn wait(&mut self) -> Result<Status> {
        self.request.complete(Site::here("wait"))
    }

    /// Completes the operation if that takes no waiting.
    ///
    /// # Errors
    /// As for [`Request::wait`].
    #[track_caller]
    pub fn test(&mut self) -> Result<Option<Status>> {
        self.request.test()
    }

    /// What the request is, and where it stands.
    pub fn info(&self) -> crate::RequestInfo {
        self.request.info()
    }

    /// The buffer. A receive changes it when it is completed.
    pub fn buffer(&self) -> impl Deref<Target = [T]> {
        std::cell::Ref::map(self.buffer.borrow(), Vec::as_slice)
    }

    /// The buffer, to be filled before a send starts.
    pub fn buffer_mut(&mut self) -> impl DerefMut<Target = [T]> {
        std::cell::RefMut::map(self.buffer.borrow_mut(), Vec::as_mut_slice)
    }
}

impl<T> AsMut<Request<'static>> for Persistent<T> {
    fn as_mut(&mut self) -> &mut Request<'static> {
        &mut self.request
    }
}
