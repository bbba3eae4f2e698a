//! The reverse sweep.

use std::hint::cold_path;

use multiversion::multiversion;

use super::numbers::{Numbers, Swept, WIDE, add};
use super::rule::Pull;
use crate::external::{Flow, Pass, Port, within_pass};
use crate::record::block::prefetch;
use crate::record::code::Source;
use crate::record::conduct::Conduct;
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
    tape.conduct.check_fresh()?;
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
                let end = records.end_id();
                if W == 1 {
                    pull_steps::<W, KEEP, false, _>(records, slots, rule);
                }
                if records.end_id() == end {
                    pull_steps::<W, KEEP, true, _>(records, slots, rule);
                }
                Ok(())
            }
        })
    })?;
    tape.conduct.check_copies()?;
    Ok((gradient, store))
}

/// Sweeps operations until a frame, the start of a block, or an operand whose block is yet to be made.
///
/// Without `ALL` it also stops at an operation that is not common. Such a loop calls nothing, and so keeps
/// all its state in registers.
#[multiversion(targets("x86_64+avx2"))]
fn pull_steps<const W: usize, const KEEP: bool, const ALL: bool, P: Pull<W>>(
    records: &mut Records<'_>,
    slots: Numbers<'_, W>,
    rule: P,
) {
    let last = records.end_id() - 1;
    let (block, ahead) = (slots.up_to(last), slots.distance_ahead(last));
    // What the latest step owes the one before it stays in a register.
    let (mut carry, mut missing) = ([0.0; W], last);
    records.zip_back::<ALL, _>(
        block,
        #[inline(always)]
        |step, slot| {
            let mut places = [None; 2];
            for side in [0, 1] {
                if step.layout.sources[side] == Source::Offset {
                    places[side] = slots.existing(step.ids[side]);
                    if places[side].is_none() {
                        cold_path();
                        missing = step.ids[side];
                        return false;
                    }
                }
            }
            prefetch(slot.as_ptr().wrapping_byte_add(ahead));
            let adjoint = add(slot.get(), carry);
            // A slot that is left alone need not be written back to memory.
            if KEEP || W < WIDE || slot.get().iter().fold(0, |any, number| any | number.to_bits()) != 0 {
                slot.set(if KEEP { adjoint } else { [0.0; W] });
            }
            let [to_a, to_b] = rule.pull(&step, adjoint);
            // Number by number: a whole array would be moved through integer registers.
            for k in 0..W {
                carry[k] = match step.layout.sources {
                    [Source::Previous, Source::Previous, _] => to_a[k] + to_b[k],
                    [Source::Previous, ..] => to_a[k],
                    [_, Source::Previous, _] => to_b[k],
                    _ => 0.0,
                };
            }
            if let Some(place) = places[0] {
                place.set(add(place.get(), to_a));
            }
            if let Some(place) = places[1] {
                place.set(add(place.get(), to_b));
            }
            true
        },
    );
    slots.block(missing);
    slots.add(records.end_id() - 1, std::array::from_fn(|k| carry[k]));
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
        FrameKind::Copy | FrameKind::Table => {
            let mut adjoints = vec![[0.0; W]; frame.results as usize];
            slots.get_all(frame.id, &mut adjoints);
            slots.scatter_add(frame, &adjoints);
        }
        FrameKind::Inputs => {
            let own = unseen.split_off_mut(unseen.len() - frame.results as usize..);
            slots.get_all(frame.id, own.expect("the tape counts its inputs"));
        }
        FrameKind::External => {
            let counts = [frame.results as usize, frame.operand_count()];
            let mut port = Adjoints { conduct: &tape.conduct, frame, slots };
            tape.externals[frame.tag as usize].pop(&mut Flow::new(frame.payload, W, counts, &mut port))?;
        }
        FrameKind::Enter | FrameKind::Leave | FrameKind::Gap => {}
    }
    Ok(())
}

struct Adjoints<'a, const W: usize> {
    conduct: &'a Conduct,
    frame: &'a Frame<'a>,
    slots: Numbers<'a, W>,
}

impl<const W: usize> Port for Adjoints<'_, W> {
    fn read(&self, numbers: &mut [f64]) {
        self.slots.get_all(self.frame.id, numbers.as_chunks_mut().0);
    }

    fn write(&mut self, numbers: &[f64]) {
        self.conduct.note_adjoints::<W>(self.frame.id, numbers.as_chunks().0);
        self.slots.scatter_add(self.frame, numbers.as_chunks().0);
    }
}
