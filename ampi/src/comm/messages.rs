//! Point-to-point calls.

use std::marker::PhantomData;

use super::{Comm, Mode, Request};
use crate::Result;
use crate::call::message::{Exchange, Incoming, Outgoing, count_in};
use crate::call::{Call, Operation};
use crate::data::{Element, View, ViewMut};
use crate::error::ensure;
use crate::job::requests::{Party, RequestInfo};
use crate::transport::memory::Loan;
use crate::transport::{Address, Claim, Envelope, Filter};

/// Whom a receive listens to. A `usize` converts to it, and so does an `Option<usize>`, whose `None`
/// is no neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank.
    Rank(usize),
    /// Nobody (`MPI_PROC_NULL`): the receive completes at once and leaves its buffer alone.
    Nobody,
    /// Any rank.
    Any,
}

/// Which tags a receive accepts. An `i32` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// This tag.
    Only(i32),
    /// Any tag.
    Any,
}

/// Receives from any rank.
pub const ANY_SOURCE: Source = Source::Any;
/// Receives a message with any tag.
pub const ANY_TAG: Tag = Tag::Any;

impl From<usize> for Source {
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl From<Option<usize>> for Source {
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Nobody, Self::Rank)
    }
}

impl From<i32> for Tag {
    fn from(tag: i32) -> Self {
        Self::Only(tag)
    }
}

/// What was received. The default stands for nothing: a send, a collective, or no neighbour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The rank that sent the message.
    pub source: Option<usize>,
    /// Its tag.
    pub tag: i32,
    /// The elements in it, which may be fewer than there was room for.
    pub count: usize,
}

/// A message that only [`Comm::mrecv`] can receive. Until then it counts as an open request.
#[must_use = "the message must be received with `mrecv`"]
#[derive(Debug)]
pub struct Matched<T> {
    status: Status,
    /// The message, and its entry among the open requests. Absent for no neighbour.
    claim: Option<(Claim, usize)>,
    comm: Comm,
    element: PhantomData<T>,
}

impl<T> Matched<T> {
    /// Its source, tag and count.
    pub fn status(&self) -> Status {
        self.status
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Standard,
    Synchronous,
    Buffered,
}

impl Call<'_> {
    #[inline]
    fn check_tag(&self, tag: i32) -> Result<()> {
        let largest = self.group.job.largest_tag;
        ensure!((0..=largest).contains(&tag), Argument, "the tag is {tag}, but tags run from 0 to {largest}");
        Ok(())
    }

    pub(super) fn outgoing<'s, T: Element>(
        &self,
        view: View<'s, T>,
        (to, tag): (Option<usize>, i32),
        style: Style,
    ) -> Result<Option<Outgoing<'s, T>>> {
        let count = view.checked_len()?;
        Call::check_count::<T>(count)?;
        self.check_tag(tag)?;
        let Some(to) = to else { return Ok(None) };
        self.check_rank("destination", to)?;
        let address = Address { to, tag, synchronous: style == Style::Synchronous };
        Ok(Some(Outgoing { view, count, address, buffered: style == Style::Buffered }))
    }

    fn filter(&self, from: Source, tag: Tag) -> Result<Option<Filter>> {
        let tag = match tag {
            Tag::Only(tag) => self.check_tag(tag).map(|()| Some(tag))?,
            Tag::Any => None,
        };
        let from = match from {
            Source::Rank(rank) => self.check_rank("source", rank).map(|()| Some(rank))?,
            Source::Nobody => return Ok(None),
            Source::Any => {
                self.group.job.racy.set(true);
                None
            }
        };
        Ok(Some(Filter { from, tag }))
    }

    pub(super) fn incoming<'r, T: Element>(
        &self,
        view: ViewMut<'r, T>,
        from: Source,
        tag: Tag,
    ) -> Result<Option<Incoming<'r, T>>> {
        let room = view.checked_len()?;
        Call::check_count::<T>(room)?;
        Ok(self.filter(from, tag)?.map(|filter| Incoming { view, room, filter, claim: None }))
    }
}

/// An exchange whose blocking form has nothing to report.
struct OnlySend<O>(O);

impl<'s, 'r, O: Operation<'s, 'r>> Operation<'s, 'r> for OnlySend<O> {
    type Value = ();

    fn run(self, call: Call) -> Result<()> {
        self.0.run(call).map(drop)
    }

    fn start(self, call: Call, loan: Option<&Loan<'s, 'r>>) -> Result<Request<'r>> {
        self.0.start(call, loan)
    }
}

macro_rules! sends {
    ($($(#[$doc:meta])* $name:ident: $style:ident),*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<'s, 'r, T: Element>(
            &self,
            data: impl Into<View<'s, T>>,
            to: impl Into<Option<usize>>,
            tag: i32,
        ) -> Result<M::Output<()>>
        where
            M: Mode<'s, 'r>,
        {
            self.perform(stringify!($name), |call| {
                let send = call.outgoing(data.into(), (to.into(), tag), Style::$style)?;
                Ok(OnlySend(Exchange { send, receive: None }))
            })
        }
    )*};
}

impl<M> Comm<M> {
    sends!(
        /// Sends `data` to rank `to`, or to nobody if that is `None`. May wait for the receiver.
        send: Standard,
        /// Sends, and completes only once the receive has been posted.
        ssend: Synchronous,
        /// Sends a copy without waiting for the receiver. No buffer needs to be attached.
        bsend: Buffered,
        /// Sends to a receive that has been posted already. Done as a standard send, as MPI allows.
        rsend: Standard
    );

    /// Receives a message into the front of `buffer`. A longer message is an error.
    #[track_caller]
    pub fn recv<'s, 'r, T: Element>(
        &self,
        buffer: impl Into<ViewMut<'r, T>>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<M::Output<Status>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("recv", |call| {
            Ok(Exchange { send: None, receive: call.incoming(buffer.into(), from.into(), tag.into())? })
        })
    }

    /// Sends and receives at once, so that a ring of ranks does not deadlock.
    #[track_caller]
    pub fn sendrecv<'s, 'r, T: Element>(
        &self,
        data: impl Into<View<'s, T>>,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        buffer: impl Into<ViewMut<'r, T>>,
        from: impl Into<Source>,
        receive_tag: impl Into<Tag>,
    ) -> Result<M::Output<Status>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("sendrecv", |call| {
            let send = call.outgoing(data.into(), (to.into(), send_tag), Style::Standard)?;
            Ok(Exchange { send, receive: call.incoming(buffer.into(), from.into(), receive_tag.into())? })
        })
    }

    /// Sends `buffer`, and receives into it.
    #[track_caller]
    pub fn sendrecv_replace<'s, 'r, T: Element>(
        &self,
        buffer: impl Into<ViewMut<'r, T>>,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        from: impl Into<Source>,
        receive_tag: impl Into<Tag>,
    ) -> Result<M::Output<Status>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("sendrecv_replace", |call| {
            let buffer = buffer.into();
            let data = buffer.as_view().to_vec(Some(0..buffer.checked_len()?));
            let send = call.outgoing(data.into(), (to.into(), send_tag), Style::Standard)?;
            Ok(Exchange { send, receive: call.incoming(buffer, from.into(), receive_tag.into())? })
        })
    }

    /// Receives the message that [`mprobe`](Comm::mprobe) or [`improbe`](Comm::improbe) matched.
    #[track_caller]
    pub fn mrecv<'s, 'r, T: Element>(
        &self,
        buffer: impl Into<ViewMut<'r, T>>,
        message: Matched<T>,
    ) -> Result<M::Output<Status>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("mrecv", |call| {
            let Status { source, tag, count } = message.status;
            let same = std::rc::Rc::ptr_eq(&message.comm.group, call.group);
            ensure!(same, Argument, "the message was matched on another communicator");
            let mut receive = call.incoming(buffer.into(), source.into(), tag.into())?;
            if let (Some(receive), Some((claim, entry))) = (&mut receive, message.claim) {
                ensure!(
                    count <= receive.room,
                    Argument,
                    "the message has {count} elements, the buffer {}",
                    receive.room
                );
                call.group.job.requests.0.borrow_mut().remove(entry);
                receive.claim = Some(claim);
            }
            Ok(Exchange { send: None, receive })
        })
    }
}

impl Comm {
    /// Starts a send: short for `self.nonblocking().send(..)`. The data is copied, so it is free at once.
    #[track_caller]
    pub fn isend<'s, T: Element>(
        &self,
        data: impl Into<View<'s, T>>,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<'static>> {
        self.nonblocking().send(data, to, tag)
    }

    /// Starts a receive: short for `self.nonblocking().recv(..)`.
    #[track_caller]
    pub fn irecv<'r, T: Element>(
        &self,
        buffer: impl Into<ViewMut<'r, T>>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<'r>> {
        self.nonblocking().recv(buffer, from, tag)
    }

    /// Waits for a message of `T`s, and describes it without receiving it.
    #[track_caller]
    pub fn probe<T: Element>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        self.call("probe", |call| Ok(peek::<T>(call, from.into(), tag.into(), true)?.unwrap_or_default()))
    }

    /// Describes a message of `T`s, if one is waiting.
    #[track_caller]
    pub fn iprobe<T: Element>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        self.call("iprobe", |call| peek::<T>(call, from.into(), tag.into(), false))
    }

    /// Waits for a message of `T`s, and reserves it for [`mrecv`](Self::mrecv).
    #[track_caller]
    pub fn mprobe<T: Element>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Matched<T>> {
        let matched = self.call("mprobe", |call| reserve(call, from.into(), tag.into(), true))?;
        Ok(matched.expect("a probe that waits finds a message"))
    }

    /// Reserves a message of `T`s for [`mrecv`](Self::mrecv), if one is waiting.
    #[track_caller]
    pub fn improbe<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Matched<T>>> {
        self.call("improbe", |call| reserve(call, from.into(), tag.into(), false))
    }
}

fn status_of<T: Element>(envelope: Envelope) -> Result<Status> {
    Ok(Status { source: Some(envelope.from), tag: envelope.tag, count: count_in::<T>(envelope)? })
}

fn peek<T: Element>(call: Call, from: Source, tag: Tag, wait: bool) -> Result<Option<Status>> {
    let Some(filter) = call.filter(from, tag)? else { return Ok(Some(Status::default())) };
    if !wait {
        call.group.job.racy.set(true);
    }
    call.transport()?.probe(call.message_route::<T>(), filter, wait)?.map(status_of::<T>).transpose()
}

fn reserve<T: Element>(call: Call, from: Source, tag: Tag, wait: bool) -> Result<Option<Matched<T>>> {
    let matched = |status, claim| {
        Some(Matched { status, claim, comm: Comm::new(call.group.clone()), element: PhantomData })
    };
    let Some(filter) = call.filter(from, tag)? else { return Ok(matched(Status::default(), None)) };
    if !wait {
        call.group.job.racy.set(true);
    }
    let Some((envelope, claim)) = call.transport()?.claim(call.message_route::<T>(), filter, wait)? else {
        return Ok(None);
    };
    let status = status_of::<T>(envelope)?;
    let receive = Some(Party { peer: status.source, tag: Some(status.tag), count: status.count });
    let entry = call.group.job.requests.0.borrow_mut().insert(RequestInfo { receive, ..call.info::<T>() });
    Ok(matched(status, Some((claim, entry))))
}
