//! Finds accumulations.
//!
//! `total += term` or `most = most.max(term)` ties each turn of a loop to the one before. Lifting those
//! *links* out, as one *fold* over stored terms, leaves the turns independent.

use super::NEAR;
use crate::op::Op;
use crate::record::FrameKind;
use crate::record::bits::Bits;
use crate::record::code::Source;
use crate::record::store::Store;
use crate::{Result, Tape};

pub(super) struct Chains {
    /// Links whose only use is in another of their kind, with no external record between.
    pub links: Bits,
    /// The final links of chains that span more than `NEAR` ids.
    pub ends: Bits,
}

/// An id's state is `UNUSED`, `USED`, or, if its only use is a link, the id that ends that chain.
const UNUSED: u32 = 0;
const USED: u32 = u32::MAX;

#[inline(always)]
fn used_by(state: u32, end: u32) -> u32 {
    if state == UNUSED { end } else { USED }
}

/// The kind of each chain, by the id that ends it.
struct Kinds {
    /// For each kind but sums that the tape has, the ends of its chains.
    extrema: Vec<(Op, Bits)>,
    end_id: u64,
}

impl Kinds {
    #[inline(always)]
    fn note(&mut self, end: u32, fold: Op) {
        if fold != Op::Add {
            if self.extrema.iter().all(|known| known.0 != fold) {
                self.extrema.push((fold, Bits::new(self.end_id)));
            }
            self.extrema.iter_mut().filter(|known| known.0 == fold).for_each(|known| known.1.insert(end));
        }
    }

    #[inline(always)]
    fn fold_at(&self, end: u32) -> Op {
        self.extrema.iter().find(|known| known.1.contains(end)).map_or(Op::Add, |known| known.0)
    }
}

pub(super) fn find(tape: &Tape) -> Result<Chains> {
    let mut chains = Chains { links: Bits::new(tape.end_id), ends: Bits::new(tape.end_id) };
    let mut kinds = Kinds { extrema: Vec::new(), end_id: tape.end_id };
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
        let own = states.up_to(records.end_id() - 1);
        // The state that the latest step gives the one before it.
        let mut carry = UNUSED;
        records.zip_back::<true, _>(
            own,
            #[inline(always)]
            |step, slot| {
                let (id, stored, carried) = (step.id as u32, slot.take(), std::mem::take(&mut carry));
                let state = if stored == UNUSED { carried } else { used_by(carried, stored) };
                if state == UNUSED && !step.op().is_guard() {
                    return true;
                }
                let mut end = USED;
                if let Some(fold) = step.op().fold() {
                    end = id;
                    if state < next_external && kinds.fold_at(state) == fold {
                        end = state;
                        chains.links.insert(id);
                        if end - id > NEAR {
                            chains.ends.insert(end);
                        }
                    } else {
                        kinds.note(id, fold);
                    }
                }
                for side in [0, 1, 2] {
                    match step.layout.sources[side] {
                        Source::Previous => carry = used_by(carry, end),
                        Source::Offset => {
                            states.at_and_below(step.ids[side]).update(|state| used_by(state, end))
                        }
                        Source::Constant | Source::Absent => {}
                    }
                }
                true
            },
        );
        if carry != UNUSED {
            states.at(records.end_id() - 1).update(|state| used_by(state, carry));
        }
        Ok(())
    })?;
    Ok(chains)
}
