//! The reverse sweep.

use super::numbers::{Numbers, Swept, add};
use super::rule::Pull;
use crate::external::{Flow, Pass, Port, within_pass};
use crate::record::block::{BLOCK, prefetch};
use crate::record::code::Source;
use crate::record::store::Store;
use crate::record::{Frame, FrameKind, Records};
use crate::{Error, Result, Tape};

/// Carries `W` numbers a value from the outputs back to the inputs. With `KEEP`, the returned store holds
/// every adjoint; without, memory is reused as soon as the sweep has passed it.
pub(super) fn sweep<const W: usize, const KEEP: bool>(
    tape: &Tape,
    rule: impl Pull<W>,
    seeds: &[[f64; W]],
) -> Result<Swept<W>> {
    Error::check_length("seeds, one for each output", tape.values.len(), seeds.len())?;
    let mut store = Store::new(tape.end_id);
    let mut gradient = vec![[0.0; W]; tape.inputs];
    let mut unseen = &mut gradient[..];
    within_pass(&tape.externals, Pass::Reverse, W, || {
        store.walk_back(tape, !KEEP, |records, slots| match records.frame_back() {
            Some(frame) => {
                pull_frame(tape, &frame, slots, seeds, &mut unseen)?;
                if !KEEP {
                    slots.clear_results(&frame);
                }
                Ok(())
            }
            None => {
                pull_steps::<W, KEEP>(records, slots, rule);
                Ok(())
            }
        })
    })?;
    Ok((gradient, store))
}

/// Sweeps operations until a frame or the start of a block.
#[inline(never)]
fn pull_steps<const W: usize, const KEEP: bool>(
    records: &mut Records<'_>,
    slots: Numbers<'_, W>,
    rule: impl Pull<W>,
) {
    let last = records.end_id() - 1;
    let (block, ahead) = (slots.block(last), slots.block_ahead(last));
    // What the latest step owes the one before it stays in a register.
    let zero: [f64; W] = std::array::from_fn(|_| 0.0);
    let mut carry = zero;
    records.steps_back(
        last - last % BLOCK as u64,
        #[inline(always)]
        |step| {
            let slot = &block[step.id as usize % BLOCK];
            prefetch(&ahead[step.id as usize % BLOCK]);
            let adjoint = add(slot.get(), carry);
            slot.set(if KEEP { adjoint } else { [0.0; W] });
            let [to_a, to_b] = rule.pull(&step, adjoint);
            let [a, b] = step.layout.sources;
            carry = match (a, b) {
                (Source::Previous, Source::Previous) => add(to_a, to_b),
                (Source::Previous, _) => to_a,
                (_, Source::Previous) => to_b,
                _ => zero,
            };
            if a == Source::Offset {
                slots.add(step.ids[0], to_a);
            }
            if b == Source::Offset {
                slots.add(step.ids[1], to_b);
            }
        },
    );
    slots.add(records.end_id() - 1, carry);
}

/// `unseen` is the part of the gradient whose inputs the sweep has not reached.
fn pull_frame<const W: usize>(
    tape: &Tape,
    frame: &Frame<'_>,
    slots: Numbers<'_, W>,
    seeds: &[[f64; W]],
    unseen: &mut &mut [[f64; W]],
) -> Result<()> {
    match frame.kind {
        FrameKind::Outputs => slots.scatter_add(frame, seeds),
        FrameKind::Copy => slots.scatter_add(frame, &[slots.at(frame.id).get()]),
        FrameKind::Inputs => {
            let own = unseen.split_off_mut(unseen.len() - frame.results as usize..);
            slots.get_all(frame.id, own.expect("the tape counts its inputs"));
        }
        FrameKind::External => {
            let counts = [frame.results as usize, frame.operand_count()];
            let mut port = Adjoints { frame, slots };
            tape.externals[frame.tag as usize].pop(&mut Flow::new(frame.payload, W, counts, &mut port))?;
        }
        FrameKind::Enter | FrameKind::Leave | FrameKind::Gap => {}
    }
    Ok(())
}

struct Adjoints<'a, const W: usize> {
    frame: &'a Frame<'a>,
    slots: Numbers<'a, W>,
}

impl<const W: usize> Port for Adjoints<'_, W> {
    fn read(&self, numbers: &mut [f64]) {
        self.slots.get_all(self.frame.id, numbers.as_chunks_mut().0);
    }

    fn write(&mut self, numbers: &[f64]) {
        self.slots.scatter_add(self.frame, numbers.as_chunks().0);
    }
}
