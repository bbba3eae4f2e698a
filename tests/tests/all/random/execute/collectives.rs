//! Makes a collective step's call, in any mode.

use ampi::prelude::*;
use ampi::{Blocking, Mode, Nonblocking, Request, Result, Scoped};

use super::Memory;
use super::elements::{Carried, view, view_mut};
use crate::random::program::{Blocks, Call, Collective};

/// The request that a call leaves, if it leaves one.
pub type Issued<'b> = Result<Option<Request<'b>>>;

pub trait Issuer<'b>: Mode<'b, 'b> {
    fn request<V>(output: Self::Output<V>) -> Option<Request<'b>>;
}

impl<'b> Issuer<'b> for Blocking {
    fn request<V>(_: V) -> Option<Request<'b>> {
        None
    }
}

impl<'b> Issuer<'b> for Nonblocking {
    fn request<V>(request: Request<'b>) -> Option<Request<'b>> {
        Some(request)
    }
}

impl<'b> Issuer<'b> for Scoped<'b> {
    fn request<V>(request: Request<'b>) -> Option<Request<'b>> {
        Some(request)
    }
}

fn layout(blocks: &Blocks) -> Layout<'_> {
    blocks.displacements.as_ref().map_or((&blocks.counts).into(), |at| Layout::new(&blocks.counts, at))
}

pub fn issue<'b, M: Issuer<'b>, E: Carried>(
    comm: &Comm<M>,
    step: &'b Collective,
    memory: &'b mut Memory<E>,
) -> Issued<'b> {
    let (rank, size) = (comm.rank(), comm.size());
    let part = &step.parts[rank];
    let mut send = view(&part.send.buffer, &memory.send);
    let mut receive = view_mut(&part.receive.buffer, &mut memory.receive);
    match step.call {
        Call::Scatter(_) if part.in_place => receive = InPlace.into(),
        _ if part.in_place => send = InPlace.into(),
        _ => {}
    }
    let (sent, received) = (layout(&part.send), layout(&part.receive));
    let output = match (step.call, step.varying) {
        (Call::Barrier, _) => comm.barrier(),
        (Call::Bcast(root), _) => comm.bcast(receive, root),
        (Call::Gather(root), false) => comm.gather(send, receive, root),
        (Call::Gather(root), true) => comm.gatherv(send, receive, received, root),
        (Call::Scatter(root), false) => comm.scatter(send, receive, root),
        (Call::Scatter(root), true) => comm.scatterv(send, sent, receive, root),
        (Call::Allgather, false) => comm.allgather(send, receive),
        (Call::Allgather, true) => comm.allgatherv(send, receive, received),
        (Call::Alltoall, false) => comm.alltoall(send, receive),
        (Call::Alltoall, true) => comm.alltoallv(send, sent, receive, received),
        (Call::NeighborAllgather, false) => comm.neighbor_allgather(send, receive),
        (Call::NeighborAllgather, true) => comm.neighbor_allgatherv(send, receive, received),
        (Call::NeighborAlltoall, false) => comm.neighbor_alltoall(send, receive),
        (Call::NeighborAlltoall, true) => comm.neighbor_alltoallv(send, sent, receive, received),
        (Call::Sendrecv { distance, periodic }, _) => {
            let to = (periodic || rank + distance < size).then_some((rank + distance) % size);
            let from = (periodic || rank >= distance).then_some((rank + size - distance) % size);
            let output = match part.in_place {
                true => comm.sendrecv_replace(receive, to, 0, from, 0),
                false => comm.sendrecv(send, to, 0, receive, from, 0),
            };
            return output.map(M::request);
        }
        (Call::Reduce(how, _) | Call::Allreduce(how) | Call::ReduceScatter(how), _)
        | (Call::Scan(how) | Call::Exscan(how), _) => {
            return E::reduce(Reducing { comm, step, send, receive }, how);
        }
    };
    output.map(M::request)
}

/// A reducing call that lacks only its reduction.
pub struct Reducing<'b, 'c, M, E: Clone> {
    comm: &'c Comm<M>,
    step: &'b Collective,
    send: View<'b, E>,
    receive: ViewMut<'b, E>,
}

impl<'b, M: Issuer<'b>, E: Carried> Reducing<'b, '_, M, E> {
    pub fn with(self, how: impl ampi::Reduction<E> + 'b) -> Issued<'b> {
        let Self { comm, step, send, receive } = self;
        let output = match step.call {
            Call::Reduce(_, root) => comm.reduce(send, receive, how, root),
            Call::Allreduce(_) => comm.allreduce(send, receive, how),
            Call::Scan(_) => comm.scan(send, receive, how),
            Call::Exscan(_) => comm.exscan(send, receive, how),
            _ if step.varying => comm.reduce_scatter(send, receive, &step.parts[0].send.counts, how),
            _ => comm.reduce_scatter_block(send, receive, how),
        };
        output.map(M::request)
    }
}
