//! Collectives along the edges of a topology.

use super::collectives::{receive_blocks, send_blocks};
use super::{Comm, Mode};
use crate::call::Call;
use crate::call::edges::{Edge, Edges};
use crate::data::{Element, Layout, View, ViewMut};
use crate::job::group::Neighbour;
use crate::pattern::Blocks;
use crate::{Error, ErrorKind, Result};

/// How a send buffer is shared among the destinations.
enum Sharing<'p> {
    Whole,
    Blocks(Option<Layout<'p>>),
}

fn along_edges<'s, 'r, T: Element>(
    call: &Call,
    (send, sharing): (View<'s, T>, Sharing),
    (receive, layout): (ViewMut<'r, T>, Option<Layout>),
) -> Result<Edges<'s, 'r, T>> {
    let missing = || {
        Error::new(
            ErrorKind::Argument,
            "the communicator has no topology; make one with `cartesian` or `graph`",
        )
    };
    let topology = call.group.topology.as_ref().ok_or_else(missing)?;
    let sent = match sharing {
        Sharing::Whole => Blocks::One(send.checked_len()?),
        Sharing::Blocks(layout) => send_blocks(layout, topology.destinations.len(), send.checked_len()?)?,
    };
    let received = receive_blocks(layout, topology.sources.len(), receive.checked_len()?)?;
    let edges = |neighbours: &[Neighbour], blocks: Blocks| {
        let all = neighbours.iter().zip(blocks.ranges(neighbours.len()));
        all.filter_map(|(neighbour, range)| Some(Edge { peer: neighbour.rank?, tag: neighbour.tag, range }))
            .collect()
    };
    Ok(Edges {
        send,
        outgoing: edges(&topology.destinations, sent),
        receive,
        incoming: edges(&topology.sources, received),
    })
}

/// A send buffer has a block for each destination and a receive buffer one for each source, in the
/// topology's order. The block of a missing neighbour is left alone.
impl<M> Comm<M> {
    /// Sends all of `send` to each destination.
    #[track_caller]
    pub fn neighbor_allgather<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("neighbor_allgather", |call| {
            along_edges(call, (send.into(), Sharing::Whole), (receive.into(), None))
        })
    }

    /// Like [`neighbor_allgather`](Self::neighbor_allgather), receiving blocks of any size.
    #[track_caller]
    pub fn neighbor_allgatherv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        layout: impl Into<Layout<'p>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        let receive = (receive.into(), Some(layout.into()));
        self.perform("neighbor_allgatherv", |call| along_edges(call, (send.into(), Sharing::Whole), receive))
    }

    /// Sends each destination its block of `send`.
    #[track_caller]
    pub fn neighbor_alltoall<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        let send = (send.into(), Sharing::Blocks(None));
        self.perform("neighbor_alltoall", |call| along_edges(call, send, (receive.into(), None)))
    }

    /// Like [`neighbor_alltoall`](Self::neighbor_alltoall), with blocks of any size.
    #[track_caller]
    pub fn neighbor_alltoallv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        send_layout: impl Into<Layout<'p>>,
        receive: impl Into<ViewMut<'r, T>>,
        receive_layout: impl Into<Layout<'p>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        let send = (send.into(), Sharing::Blocks(Some(send_layout.into())));
        let receive = (receive.into(), Some(receive_layout.into()));
        self.perform("neighbor_alltoallv", |call| along_edges(call, send, receive))
    }
}
