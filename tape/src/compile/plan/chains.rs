//! Finds accumulations.
//!
//! `total += term` or `most = most.max(term)` ties each turn of a loop to the one before. Lifting those
//! *links* out, as one *fold* over stored terms, leaves the turns independent.

use super::NEAR;
use crate::op::Op;
use crate::record::FrameKind;
use crate::record::bits::Bits;
use crate::record::block::BLOCK;
use crate::record::store::Store;
use crate::{Result, Tape};

pub(super) struct Chains {
    /// Links whose only use is in another of their kind, with no external record between.
    pub links: Bits,
    /// The final links of chains that span more than `NEAR` ids.
    pub ends: Bits,
}

/// The kind of fold that an operation can be a link of.
#[inline(always)]
pub(super) fn fold_of(op: Op) -> Option<Op> {
    match op {
        Op::Add | Op::Sub => Some(Op::Add),
        Op::Max | Op::Min => Some(op),
        _ => None,
    }
}

/// An id's state is `UNUSED`, `USED`, or, if its only use is a link, the id that ends that chain.
const UNUSED: u32 = 0;
const USED: u32 = u32::MAX;

pub(super) fn find(tape: &Tape) -> Result<Chains> {
    let mut chains = Chains { links: Bits::new(tape.end_id), ends: Bits::new(tape.end_id) };
    let (mut extrema, mut maxima) = (Bits::new(tape.end_id), Bits::new(tape.end_id));
    let mut next_external = USED;
    Store::<u32>::new(tape.end_id).walk_back(tape, true, |records, states| {
        if let Some(frame) = records.frame_back() {
            frame.operand_ids().for_each(|id| states.at(id).set(USED));
            states.clear_results(&frame);
            if frame.kind == FrameKind::External {
                next_external = frame.id as u32;
            }
            return Ok(());
        }
        let last = records.end_id() - 1;
        let block = states.block(last);
        records.steps_back(
            last - last % BLOCK as u64,
            #[inline(always)]
            |step| {
                let (id, state) = (step.id as u32, block[step.id as usize % BLOCK].take());
                if state == UNUSED && step.op() != Op::Guard {
                    return;
                }
                let mut end = USED;
                if let Some(fold) = fold_of(step.op()) {
                    end = id;
                    if fold != Op::Add {
                        extrema.insert(id);
                    }
                    if fold == Op::Max {
                        maxima.insert(id);
                    }
                    if state < next_external
                        && extrema.contains(state) == (fold != Op::Add)
                        && (fold == Op::Add || maxima.contains(state) == (fold == Op::Max))
                    {
                        end = state;
                        chains.links.insert(id);
                        if end - id > NEAR {
                            chains.ends.insert(end);
                        }
                    }
                }
                for side in [0, 1] {
                    if step.is_active(side) {
                        let state = states.at(step.ids[side]);
                        state.set(if state.get() == UNUSED { end } else { USED });
                    }
                }
            },
        );
        Ok(())
    })?;
    Ok(chains)
}
