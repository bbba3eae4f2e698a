//! Reductions. Those that MPI cannot do, or that are not linear, move the elements and combine them
//! with ordinary arithmetic, in rank order, so the tape differentiates them like any other code.

use super::collective::Transfer;
use super::edges::{Edge, Edges};
use super::{Call, Operation};
use crate::Result;
use crate::comm::{Request, Status};
use crate::data::{Element, Reduction, View, ViewMut};
use crate::pattern::{Blocks, Collective, Pattern};
use crate::transport::memory::Loan;
use crate::transport::{Builtin, Number};

pub(crate) struct Fold<'s, 'r, 'p, T: Element, R> {
    pub transfer: Transfer<'s, 'r, 'p, T>,
    pub reduction: R,
}

impl<T: Element, R: Reduction<T>> Fold<'_, '_, '_, T, R> {
    /// The transport's reduction, if it has this one, the tape can transpose it, and `f64` then rounds as `Var` does.
    #[inline]
    fn builtin() -> Option<Builtin> {
        R::BUILTIN.filter(|builtin| match builtin {
            Builtin::Sum => true,
            Builtin::Product => !matches!(T::NUMBER, Number::F32 | Number::F64),
            Builtin::Min | Builtin::Max => T::VARS == 0,
        })
    }

    fn own_elements(&self, call: &Call) -> Result<Vec<T>> {
        self.transfer.check_counts(call)?;
        Ok(self.transfer.send.to_vec(self.transfer.pattern.send.stretches(call.group.size)))
    }
}

/// Sends `own` to one rank and receives as many elements from another; either may be absent.
fn pass<T: Element>(call: Call, own: &[T], to: Option<usize>, from: Option<usize>) -> Result<Vec<T>> {
    let mut received = own.to_vec();
    let edge = |peer| Edge { peer, tag: 0, range: 0..own.len() };
    let (outgoing, incoming) = (to.into_iter().map(edge).collect(), from.into_iter().map(edge).collect());
    Edges { send: own.into(), outgoing, receive: (&mut received).into(), incoming }.run(call)?;
    Ok(received)
}

/// Reduces along a binomial tree. The result is rank 0's.
fn to_first_rank<T: Element>(call: Call, reduction: &impl Reduction<T>, own: Vec<T>) -> Result<Vec<T>> {
    let (rank, size) = (call.group.rank, call.group.size);
    let (len, mut own) = (own.len(), reduction.partial(own));
    for distance in doublings(size) {
        if rank & distance != 0 {
            pass(call, &own, Some(rank - distance), None)?;
            break;
        } else if rank + distance < size {
            own = reduction.combine_partial(&own, &pass(call, &own, None, Some(rank + distance))?);
        }
    }
    own.truncate(len);
    Ok(own)
}

/// Scans by recursive doubling. An exclusive scan gives rank 0 nothing.
fn scan<T: Element>(
    call: Call,
    reduction: &impl Reduction<T>,
    own: Vec<T>,
    exclusive: bool,
) -> Result<Vec<T>> {
    let (rank, size) = (call.group.rank, call.group.size);
    let (len, mut own) = (own.len(), reduction.partial(own));
    for distance in doublings(size) {
        let from = rank.checked_sub(distance);
        let earlier = pass(call, &own, Some(rank + distance).filter(|&to| to < size), from)?;
        if from.is_some() {
            own = reduction.combine_partial(&earlier, &own);
        }
    }
    own.truncate(len);
    if exclusive {
        pass(call, &own, Some(rank + 1).filter(|&to| to < size), rank.checked_sub(1))
    } else {
        Ok(own)
    }
}

fn doublings(below: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1usize), |distance| distance.checked_mul(2)).take_while(move |&it| it < below)
}

impl<'s, 'r, T: Element, R: Reduction<T> + 'r> Operation<'s, 'r> for Fold<'s, 'r, '_, T, R> {
    type Value = ();

    fn run(self, call: Call) -> Result<()> {
        if let Some(reduction) = Self::builtin() {
            return Transfer { reduction, ..self.transfer }.run(call);
        }
        let (own, rank) = (self.own_elements(&call)?, call.group.rank);
        let Transfer { pattern, mut receive, .. } = self.transfer;
        if let Collective::Scan { exclusive, .. } = pattern.collective {
            receive.assign(&scan(call, &self.reduction, own, exclusive)?);
            return Ok(());
        }
        let mut total = to_first_rank(call, &self.reduction, own)?;
        match pattern.collective {
            Collective::Reduce(0) => {}
            Collective::Reduce(root) => {
                total = pass(call, &total, (rank == 0).then_some(root), (rank == root).then_some(0))?;
            }
            Collective::Allreduce if rank > 0 => {
                let pattern = Pattern::uniform(Collective::Bcast(0), Blocks::Unused, pattern.receive);
                return Transfer::new(pattern, View::empty(), receive).run(call);
            }
            Collective::Allreduce => {
                let pattern = Pattern::uniform(Collective::Bcast(0), pattern.send, Blocks::Unused);
                Transfer::new(pattern, (&total).into(), ViewMut::from(&mut [])).run(call)?;
            }
            _ => {
                let send = if rank == 0 { pattern.send } else { Blocks::Unused };
                let pattern = Pattern { collective: Collective::Scatter(0), send, ..pattern };
                return Transfer::new(pattern, total.into(), receive).run(call);
            }
        }
        receive.assign(&total);
        Ok(())
    }

    /// A tree would need each rank to take part between start and wait, so all blocks are collected.
    fn start(self, call: Call, loan: Option<&Loan<'s, 'r>>) -> Result<Request<'r>> {
        if let Some(reduction) = Self::builtin() {
            return Transfer { reduction, ..self.transfer }.start(call, loan);
        }
        let (own, info) = (self.own_elements(&call)?, self.transfer.info(&call));
        let (rank, size) = (call.group.rank, call.group.size);
        let Transfer { pattern, mut receive, .. } = self.transfer;
        let (asked, count) = (pattern.collective, pattern.receive.count(rank));
        let collective = match asked {
            Collective::Reduce(root) => Collective::Gather(root),
            Collective::ReduceScatter => Collective::Alltoall,
            _ => Collective::Allgather,
        };
        let blocks = match pattern.receive {
            Blocks::Unused => Blocks::Unused,
            _ if pattern.varying => Blocks::Varying { counts: vec![count; size].into(), displacements: None },
            _ => Blocks::Each(count),
        };
        let filler = own.first().copied();
        let collecting = Pattern { collective, receive: blocks, ..pattern };
        let (started, _) = Transfer::new(collecting, own.into(), crate::InPlace.into()).begin(&call, None)?;
        let reduction = self.reduction;
        call.request::<T>(info, [started.ticket], move |call| {
            let mut all = filler.map_or(Vec::new(), |filler| vec![filler; count * size]);
            call.finish_collective(started, &mut (&mut all).into())?;
            let blocks = all.chunks(count.max(1)).enumerate().filter(|(from, _)| asked.connects(*from, rank));
            let total = blocks
                .map(|(_, block)| reduction.partial(block.to_vec()))
                .reduce(|left, right| reduction.combine_partial(&left, &right));
            receive.assign(total.as_ref().map_or(&[], |total| &total[..count]));
            Ok(Status::default())
        })
    }
}
