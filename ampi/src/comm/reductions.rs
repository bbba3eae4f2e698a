//! The collectives that combine elements.

use super::collectives::{check_own_block, send_blocks};
use super::{Comm, Mode};
use crate::Result;
use crate::call::Call;
use crate::call::collective::Transfer;
use crate::call::fold::Fold;
use crate::data::{Element, InPlace, Layout, Reduction, View, ViewMut};
use crate::pattern::{Blocks, Collective, Pattern};

/// A reduction whose result is as long as each rank's part.
fn reducing<'s, 'r, T: Element, R>(
    call: &Call,
    collective: Collective,
    mut send: View<'s, T>,
    mut receive: ViewMut<'r, T>,
    reduction: R,
) -> Result<Fold<'s, 'r, 'static, T, R>> {
    collective.root().map(|root| call.check_rank("root", root)).transpose()?;
    let has_buffer = collective.root().is_none_or(|root| root == call.group.rank);
    if send.is_in_place() && has_buffer {
        send = receive.as_view().to_vec(Some(0..receive.checked_len()?)).into();
    }
    let count = send.checked_len()?;
    if collective.connects(0, call.group.rank) {
        check_own_block(count, receive.checked_len()?)?;
    } else {
        receive = InPlace.into();
    }
    let result = if has_buffer { Blocks::One(count) } else { Blocks::Unused };
    let transfer = Transfer::new(Pattern::uniform(collective, Blocks::One(count), result), send, receive);
    Ok(Fold { transfer, reduction })
}

fn reducing_blocks<'s, 'r, 'p, T: Element, R>(
    call: &Call,
    mut send: View<'s, T>,
    receive: ViewMut<'r, T>,
    counts: Option<&'p [usize]>,
    reduction: R,
) -> Result<Fold<'s, 'r, 'p, T, R>> {
    let (in_place, room) = (send.is_in_place(), receive.checked_len()?);
    if in_place {
        send = receive.as_view().to_vec(Some(0..room)).into();
    }
    let blocks = send_blocks(counts.map(Layout::from), call.group.size, send.checked_len()?)?;
    let own = blocks.count(call.group.rank);
    if !in_place {
        check_own_block(own, room)?;
    }
    let (collective, varying) = (Collective::ReduceScatter, counts.is_some());
    let pattern = Pattern { collective, varying, send: blocks, receive: Blocks::One(own) };
    Ok(Fold { transfer: Transfer::new(pattern, send, receive), reduction })
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($($root:ident)?): $collective:expr),*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<'s, 'r, T: Element>(
            &self,
            send: impl Into<View<'s, T>>,
            receive: impl Into<ViewMut<'r, T>>,
            reduction: impl Reduction<T> + 'r,
            $($root: usize)?
        ) -> Result<M::Output<()>>
        where
            M: Mode<'s, 'r>,
        {
            self.perform(stringify!($name), |call| reducing(call, $collective, send.into(), receive.into(), reduction))
        }
    )*};
}

/// Reductions combine element by element, in rank order.
impl<M> Comm<M> {
    reductions!(
        /// Combines all ranks' `send` into the root's `receive`. Other ranks' `receive` is left alone.
        reduce(root): Collective::Reduce(root),
        /// Combines all ranks' `send` into every rank's `receive`.
        allreduce(): Collective::Allreduce,
        /// Combines the `send` of the ranks up to and including this one.
        scan(): Collective::Scan { exclusive: false, backward: false },
        /// Combines the `send` of the ranks before this one. Rank 0's `receive` is left alone.
        exscan(): Collective::Scan { exclusive: true, backward: false }
    );

    /// Combines all ranks' `send`, and gives rank `i` the next `counts[i]` elements of the result.
    /// In place, the input fills `receive` and the result replaces its front.
    #[track_caller]
    pub fn reduce_scatter<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        counts: &[usize],
        reduction: impl Reduction<T> + 'r,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("reduce_scatter", |call| {
            reducing_blocks(call, send.into(), receive.into(), Some(counts), reduction)
        })
    }

    /// Like [`reduce_scatter`](Self::reduce_scatter), with equal blocks.
    #[track_caller]
    pub fn reduce_scatter_block<'s, 'r, T: Element>(
        &self,
        send: impl Into<View<'s, T>>,
        receive: impl Into<ViewMut<'r, T>>,
        reduction: impl Reduction<T> + 'r,
    ) -> Result<M::Output<()>>
    where
        M: Mode<'s, 'r>,
    {
        self.perform("reduce_scatter_block", |call| {
            reducing_blocks(call, send.into(), receive.into(), None, reduction)
        })
    }
}

impl Comm {
    /// All ranks' `value`s combined, on every rank.
    #[track_caller]
    pub fn allreduce_one<T: Element>(&self, value: T, reduction: impl Reduction<T>) -> Result<T> {
        let mut result = [value];
        self.allreduce(&[value], &mut result, reduction)?;
        Ok(result[0])
    }
}
