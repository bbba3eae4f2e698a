//! The collectives that move elements without combining them.

use super::{Comm, Mode};
use crate::Result;
use crate::call::Call;
use crate::call::collective::Transfer;
use crate::data::{Element, Layout, View, ViewMut};
use crate::error::ensure;
use crate::pattern::{Blocks, Collective, Pattern};

/// Equal blocks for `peers` peers, which must fill a buffer of `length` elements.
pub(super) fn equal_blocks(peers: usize, length: usize) -> Result<Blocks<'static>> {
    let count = length.checked_div(peers).unwrap_or(0);
    ensure!(
        count * peers == length,
        Argument,
        "a buffer of {length} elements does not divide among {peers} ranks"
    );
    Ok(Blocks::Each(count))
}

/// The blocks of a send buffer: by `layout`, or equal.
pub(super) fn send_blocks<'p>(layout: Option<Layout<'p>>, peers: usize, length: usize) -> Result<Blocks<'p>> {
    layout.map_or_else(|| equal_blocks(peers, length), |layout| layout.sending(peers, length))
}

/// The blocks of a receive buffer: by `layout`, or equal.
pub(super) fn receive_blocks<'p>(
    layout: Option<Layout<'p>>,
    peers: usize,
    length: usize,
) -> Result<Blocks<'p>> {
    layout.map_or_else(|| equal_blocks(peers, length), |layout| layout.receiving(peers, length))
}

#[inline]
pub(super) fn check_own_block(sent: usize, received: usize) -> Result<()> {
    ensure!(
        sent == received,
        Argument,
        "this rank's block has {sent} elements as sent and {received} as received"
    );
    Ok(())
}

/// Gather to `root`, or to all ranks.
fn gathering<'s, 'r, 'p, T: Element>(
    call: &Call,
    mut send: View<'s, T>,
    receive: ViewMut<'r, T>,
    layout: Option<Layout<'p>>,
    root: Option<usize>,
) -> Result<Transfer<'s, 'r, 'p, T>> {
    let (rank, size) = (call.group.rank, call.group.size);
    root.map(|root| call.check_rank("root", root)).transpose()?;
    let mut blocks = Blocks::Unused;
    if root.is_none_or(|root| root == rank) {
        blocks = receive_blocks(layout, size, receive.checked_len()?)?;
        if send.is_in_place() {
            send = receive.as_view().to_vec(blocks.ranges(size).nth(rank)).into();
        }
        check_own_block(send.checked_len()?, blocks.count(rank))?;
    }
    let collective = root.map_or(Collective::Allgather, Collective::Gather);
    let own = Blocks::One(send.checked_len()?);
    Ok(Transfer::new(
        Pattern { collective, varying: layout.is_some(), send: own, receive: blocks },
        send,
        receive,
    ))
}

fn scattering<'s, 'r, 'p, T: Element>(
    call: &Call,
    send: View<'s, T>,
    layout: Option<Layout<'p>>,
    receive: ViewMut<'r, T>,
    root: usize,
) -> Result<Transfer<'s, 'r, 'p, T>> {
    call.check_rank("root", root)?;
    let (blocks, own) = if call.group.rank == root {
        let blocks = send_blocks(layout, call.group.size, send.checked_len()?)?;
        let own = blocks.count(root);
        if !receive.is_in_place() {
            check_own_block(own, receive.checked_len()?)?;
        }
        (blocks, own)
    } else {
        (Blocks::Unused, receive.checked_len()?)
    };
    let (collective, varying) = (Collective::Scatter(root), layout.is_some());
    Ok(Transfer::new(Pattern { collective, varying, send: blocks, receive: Blocks::One(own) }, send, receive))
}

fn transposing<'s, 'r, 'p, T: Element>(
    call: &Call,
    mut send: View<'s, T>,
    receive: ViewMut<'r, T>,
    layouts: Option<(Layout<'p>, Layout<'p>)>,
) -> Result<Transfer<'s, 'r, 'p, T>> {
    let (rank, size) = (call.group.rank, call.group.size);
    let (send_layout, receive_layout) = layouts.unzip();
    let received = receive_blocks(receive_layout, size, receive.checked_len()?)?;
    let sent = if send.is_in_place() {
        send = receive.as_view().to_vec(received.stretches(size)).into();
        received.dense().to_static()
    } else {
        send_blocks(send_layout, size, send.checked_len()?)?
    };
    check_own_block(sent.count(rank), received.count(rank))?;
    let pattern = Pattern {
        collective: Collective::Alltoall,
        varying: layouts.is_some(),
        send: sent,
        receive: received,
    };
    Ok(Transfer::new(pattern, send, receive))
}

/// Buffers that matter only at the root are ignored elsewhere, and may be empty there. Without a
/// layout, a buffer holds exactly one equal block for each rank.
impl<M> Comm<M> {
    /// Completes once all ranks have made the call.
    #[track_caller]
    pub fn barrier<'s, 'r>(&self) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("barrier", |_| {
            Ok(Transfer::<u8>::new(Pattern::BARRIER, View::empty(), (&mut []).into()))
        })
    }

    /// Copies the root's `buffer` into that of every other rank.
    #[track_caller]
    pub fn bcast<'r, T: Element>(
        &self,
        buffer: impl Into<ViewMut<'r, T>>,
        root: usize,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'r, 'r>,
    {
        self.perform("bcast", |call| {
            call.check_rank("root", root)?;
            let buffer = buffer.into();
            let (collective, block) = (Collective::Bcast(root), Blocks::One(buffer.checked_len()?));
            Ok(if self.rank() == root {
                Transfer::new(
                    Pattern::uniform(collective, block, Blocks::Unused),
                    buffer.into_view(),
                    (&mut []).into(),
                )
            } else {
                Transfer::new(Pattern::uniform(collective, Blocks::Unused, block), View::empty(), buffer)
            })
        })
    }

    /// Collects each rank's `send` in the root's `receive`, in rank order.
    #[track_caller]
    pub fn gather<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        root: usize,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("gather", |call| gathering(call, send.into(), receive.into(), None, Some(root)))
    }

    /// Collects each rank's `send` in its block of the root's `receive`.
    #[track_caller]
    pub fn gatherv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        layout: impl Into<Layout<'p>>,
        root: usize,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("gatherv", |call| {
            gathering(call, send.into(), receive.into(), Some(layout.into()), Some(root))
        })
    }

    /// Collects each rank's `send` in every rank's `receive`, in rank order.
    #[track_caller]
    pub fn allgather<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("allgather", |call| gathering(call, send.into(), receive.into(), None, None))
    }

    /// Collects each rank's `send` in its block of every rank's `receive`.
    #[track_caller]
    pub fn allgatherv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        layout: impl Into<Layout<'p>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("allgatherv", |call| {
            gathering(call, send.into(), receive.into(), Some(layout.into()), None)
        })
    }

    /// Deals the root's `send` out in equal blocks, in rank order.
    #[track_caller]
    pub fn scatter<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        root: usize,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("scatter", |call| scattering(call, send.into(), None, receive.into(), root))
    }

    /// Gives each rank its block of the root's `send`. Each `receive` is as long as its block.
    #[track_caller]
    pub fn scatterv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        layout: impl Into<Layout<'p>>,
        receive: impl Into<ViewMut<'r, T>>,
        root: usize,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("scatterv", |call| {
            scattering(call, send.into(), Some(layout.into()), receive.into(), root)
        })
    }

    /// Sends block `j` of rank `i`'s `send` to block `i` of rank `j`'s `receive`.
    #[track_caller]
    pub fn alltoall<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("alltoall", |call| transposing(call, send.into(), receive.into(), None))
    }

    /// Like [`alltoall`](Self::alltoall), with blocks of any size. In place, `send_layout` is ignored.
    #[track_caller]
    pub fn alltoallv<'s, 'r, 'p, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        send_layout: impl Into<Layout<'p>>,
        receive: impl Into<ViewMut<'r, T>>,
        receive_layout: impl Into<Layout<'p>>,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        let layouts = Some((send_layout.into(), receive_layout.into()));
        self.perform("alltoallv", |call| transposing(call, send.into(), receive.into(), layouts))
    }
}

impl Comm {
    /// The root's `value`, on every rank.
    #[track_caller]
    pub fn bcast_one<T: Element>(&self, value: T, root: usize) -> Result<T> {
        let mut buffer = [value];
        self.bcast(&mut buffer, root)?;
        Ok(buffer[0])
    }

    /// Each rank's `value`, in rank order, on every rank.
    #[track_caller]
    pub fn allgather_one<T: Element>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![value; self.size()];
        self.allgather(&[value], &mut all)?;
        Ok(all)
    }
}
