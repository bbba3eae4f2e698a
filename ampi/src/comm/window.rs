//! One-sided access between fences. Accesses are queued, and travel as messages at the next fence.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};

use super::Comm;
use crate::Result;
use crate::call::edges::{Edge, Edges};
use crate::call::{Call, Operation};
use crate::data::{Element, Numeric, Reduction, Ties, View};
use crate::error::ensure;
use crate::job::requests::{Party, RequestInfo};
use crate::transport::Builtin;

/// An access as its target is told of it: its kind, offset and count.
type Access = [usize; 3];

/// Kinds of access. Those below these are accumulations, by index into [`ACCUMULATIONS`].
const PUT: usize = 4;
const GET: usize = 5;
const ACCUMULATIONS: [Builtin; 4] = [Builtin::Sum, Builtin::Product, Builtin::Min, Builtin::Max];

#[derive(Debug)]
struct Queue<T> {
    accesses: Vec<Access>,
    written: Vec<T>,
    wanted: usize,
}

/// Memory that other ranks can write and read. It dereferences to this rank's part.
///
/// Accesses take effect at the next [`fence`](Self::fence). Gets see the memory as it was before that
/// fence's puts and accumulations, which are applied in the order of their origins' ranks.
#[derive(Debug)]
pub struct Window<T> {
    comm: Comm,
    /// Tells it from the rank's other windows.
    serial: u64,
    memory: Vec<T>,
    sizes: Vec<usize>,
    queues: BTreeMap<usize, Queue<T>>,
    /// The entry among the open requests while accesses are queued.
    entry: Option<usize>,
    fences: u64,
    fetched: BTreeMap<usize, Vec<T>>,
}

/// The elements that a [`Window::get`] asked for. [`Window::fetched`] has them after the next fence.
#[derive(Clone, Debug)]
pub struct Fetch {
    window: u64,
    fence: u64,
    target: usize,
    range: Range<usize>,
}

impl Comm {
    /// Opens `memory` to the other ranks. Collective, and acts as the first fence.
    #[track_caller]
    pub fn window<T: Numeric>(&self, memory: Vec<T>) -> Result<Window<T>> {
        let (comm, sizes) = (self.dup()?, self.allgather_one(memory.len())?);
        let (queues, fetched) = Default::default();
        Ok(Window {
            comm,
            serial: self.group.job.serial(),
            memory,
            sizes,
            queues,
            entry: None,
            fences: 0,
            fetched,
        })
    }
}

impl<T: Numeric> Window<T> {
    /// Writes `data` to `target`'s memory from `offset` on.
    ///
    /// # Errors
    /// If that leaves the target's memory. The same goes for the other accesses.
    #[track_caller]
    pub fn put<'s>(&mut self, data: impl Into<View<'s, T>>, target: usize, offset: usize) -> Result<()> {
        self.write("put", Some(PUT), data.into(), target, offset)
    }

    /// Combines `data` into `target`'s memory from `offset` on, by `Sum`, `Product`, `Min` or `Max`.
    #[track_caller]
    pub fn accumulate<'s, R: Reduction<T>>(
        &mut self,
        data: impl Into<View<'s, T>>,
        target: usize,
        offset: usize,
        _reduction: R,
    ) -> Result<()> {
        let kind = ACCUMULATIONS.iter().position(|&builtin| Some(builtin) == R::BUILTIN);
        self.write("accumulate", kind, data.into(), target, offset)
    }

    /// Asks for `count` elements of `target`'s memory from `offset` on.
    #[track_caller]
    pub fn get(&mut self, target: usize, offset: usize, count: usize) -> Result<Fetch> {
        let comm = self.comm.clone();
        comm.call("get", |call| {
            let (window, fence) = (self.serial, self.fences + 1);
            let queue = self.enqueue(&call, target, [GET, offset, count])?;
            queue.wanted += count;
            Ok(Fetch { window, fence, target, range: queue.wanted - count..queue.wanted })
        })
    }

    /// What a [`get`](Self::get) brought.
    ///
    /// # Errors
    /// Unless exactly one fence of this window has passed since.
    #[track_caller]
    pub fn fetched(&self, fetch: &Fetch) -> Result<&[T]> {
        self.comm.call("get", |_| {
            let current = (fetch.window, fetch.fence) == (self.serial, self.fences);
            ensure!(
                current,
                Argument,
                "the result of a get is there from its window's next fence until the one after"
            );
            Ok(self.fetched.get(&fetch.target).map_or(&[][..], |all| &all[fetch.range.clone()]))
        })
    }

    /// Carries out all ranks' accesses since the last fence. Collective.
    #[track_caller]
    pub fn fence(&mut self) -> Result<()> {
        let comm = self.comm.clone();
        comm.call("win_fence", |call| {
            let queues = std::mem::take(&mut self.queues);
            self.entry.take().map(|entry| call.group.job.requests.0.borrow_mut().remove(entry));
            let mut counts = vec![0; comm.size()];
            queues.iter().for_each(|(&target, queue)| counts[target] = queue.accesses.len());
            comm.alltoall(crate::InPlace, &mut counts)?;

            let announced = queues.iter().map(|(&target, queue)| (target, queue.accesses.clone()));
            let accesses = exchange(call, announced, counts.into_iter().enumerate(), [0; 3])?;

            let gets =
                |list: &[Access]| list.iter().filter(|access| access[0] == GET).copied().collect::<Vec<_>>();
            let read = |list: &[Access]| {
                gets(list).iter().flat_map(|&[_, at, count]| &self.memory[at..at + count]).copied().collect()
            };
            let answers = accesses.iter().map(|(&origin, list)| (origin, read(list)));
            let wanted = queues.iter().map(|(&target, queue)| (target, queue.wanted));
            self.fetched = exchange(call, answers, wanted, T::blank())?;

            let size =
                |list: &[Access]| list.iter().filter(|access| access[0] != GET).map(|access| access[2]).sum();
            let expected = accesses.iter().map(|(&origin, list)| (origin, size(list)));
            let written = queues.into_iter().map(|(target, queue)| (target, queue.written));
            let mut ties = Ties::new();
            for (origin, elements) in exchange(call, written, expected, T::blank())? {
                self.apply(&accesses[&origin], elements, &mut ties);
            }
            self.fences += 1;
            Ok(())
        })
    }

    /// Closes the window, and gives this rank's memory back.
    pub fn into_inner(self) -> Vec<T> {
        self.memory
    }

    fn apply(&mut self, accesses: &[Access], elements: Vec<T>, ties: &mut Ties<T>) {
        let writes = accesses.iter().filter(|access| access[0] != GET);
        let places =
            writes.flat_map(|&[kind, offset, count]| (offset..offset + count).map(move |at| (kind, at)));
        for ((kind, at), element) in places.zip(elements) {
            self.memory[at] = ties.write(at, ACCUMULATIONS.get(kind).copied(), self.memory[at], element);
        }
    }

    #[track_caller]
    fn write(
        &mut self,
        name: &'static str,
        kind: Option<usize>,
        data: View<T>,
        target: usize,
        offset: usize,
    ) -> Result<()> {
        self.comm.clone().call(name, |call| {
            ensure!(kind.is_some(), Argument, "as in MPI, only Sum, Product, Min and Max can accumulate");
            let count = data.checked_len()?;
            let queue = self.enqueue(&call, target, [kind.unwrap_or(PUT), offset, count])?;
            data.pieces(0..count, |piece| queue.written.extend_from_slice(piece));
            Ok(())
        })
    }

    fn enqueue(&mut self, call: &Call, target: usize, access: Access) -> Result<&mut Queue<T>> {
        call.check_rank("target", target)?;
        let ([kind, offset, count], size) = (access, self.sizes[target]);
        let inside = offset.checked_add(count).is_some_and(|end| end <= size);
        ensure!(inside, Argument, "{count} elements from {offset} leave rank {target}'s window of {size}");
        if self.entry.is_none() {
            let party = Some(Party { peer: Some(target), tag: None, count });
            let (send, receive) = if kind == GET { (None, party) } else { (party, None) };
            let recording = if T::VARS > 0 { crate::record::current(call)? } else { None };
            let info = RequestInfo { send, receive, recording, ..call.info::<T>() };
            self.entry = Some(call.group.job.requests.0.borrow_mut().insert(info));
        }
        let queue = self.queues.entry(target).or_insert(Queue {
            accesses: Vec::new(),
            written: Vec::new(),
            wanted: 0,
        });
        queue.accesses.push(access);
        Ok(queue)
    }
}

/// Sends each peer its elements and receives the expected number from each. Empty messages are left out.
fn exchange<T: Element>(
    call: Call,
    outgoing: impl Iterator<Item = (usize, Vec<T>)>,
    expected: impl Iterator<Item = (usize, usize)>,
    filler: T,
) -> Result<BTreeMap<usize, Vec<T>>> {
    let edge = |peer, end: usize, count| Edge { peer, tag: 0, range: end - count..end };
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    let outgoing = outgoing.filter(|(_, elements)| !elements.is_empty()).map(|(peer, elements)| {
        sent.extend_from_slice(&elements);
        edge(peer, sent.len(), elements.len())
    });
    let outgoing = outgoing.collect();
    let incoming = expected.filter(|(_, count)| *count > 0).map(|(peer, count)| {
        received.resize(received.len() + count, filler);
        edge(peer, received.len(), count)
    });
    let incoming: Vec<_> = incoming.collect();
    let places: Vec<_> = incoming.iter().map(|edge| (edge.peer, edge.range.clone())).collect();
    Edges { send: sent.into(), outgoing, receive: (&mut received).into(), incoming }.run(call)?;
    Ok(places.into_iter().map(|(peer, range)| (peer, received[range].to_vec())).collect())
}

impl<T> Deref for Window<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.memory
    }
}

impl<T> DerefMut for Window<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory
    }
}
