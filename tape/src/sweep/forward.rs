//! Forward sweeps: tangents, and values.

use super::numbers::{Numbers, Swept};
use super::rule::Push;
use crate::external::{Flow, Pass, Port, within_pass};
use crate::record::code::Source;
use crate::record::store::Store;
use crate::record::{Frame, FrameKind, Records};
use crate::{Error, Result, Tape};

/// Carries `W` numbers a value from the inputs to the outputs. With `keep`, the returned store holds those
/// of every id; without, memory is reused as soon as nothing more reads it.
pub(super) fn sweep<const W: usize, P: Push<W>>(
    tape: &Tape,
    inputs: &[[f64; W]],
    keep: bool,
) -> Result<Swept<W>> {
    Error::check_length("entries, one for each input", tape.inputs, inputs.len())?;
    let mut store = Store::new(tape.end_id);
    let mut outputs = vec![[0.0; W]; tape.values.len()];
    let mut unseen = inputs;
    within_pass(&tape.externals, P::PASS, W, || {
        store.walk(tape, !keep, |records, slots| match records.frame() {
            Some(frame) => push_frame::<W, P>(tape, &frame, slots, &mut unseen, &mut outputs),
            None => {
                push_steps::<W, P>(records, slots);
                Ok(())
            }
        })
    })?;
    Ok((outputs, store))
}

#[inline(never)]
fn push_steps<const W: usize, P: Push<W>>(records: &mut Records<'_>, slots: Numbers<'_, W>) {
    let mut previous = slots.at(records.first_id() - 1).get();
    records.steps(
        #[inline(always)]
        |step| {
            let operand = |side: usize| match step.layout.sources[side] {
                Source::Previous => previous,
                Source::Offset => slots.at(step.ids[side]).get(),
                Source::Constant | Source::Absent => P::constant(step.values[side]),
            };
            previous = P::push(&step, [operand(0), operand(1)]);
            slots.at(step.id).set(previous);
        },
    );
}

/// `unseen` holds the numbers of the inputs that the sweep has not reached.
fn push_frame<const W: usize, P: Push<W>>(
    tape: &Tape,
    frame: &Frame<'_>,
    slots: Numbers<'_, W>,
    unseen: &mut &[[f64; W]],
    outputs: &mut [[f64; W]],
) -> Result<()> {
    match frame.kind {
        FrameKind::Inputs => {
            let own = unseen.split_off(..frame.results as usize);
            slots.set_all(frame.id, own.expect("the tape counts its inputs"));
        }
        FrameKind::Outputs => slots.gather(frame, outputs, P::constant),
        FrameKind::Copy => {
            let mut numbers = [[0.0; W]];
            slots.gather(frame, &mut numbers, P::constant);
            slots.set_all(frame.id, &numbers);
        }
        FrameKind::External => {
            let counts = [frame.operand_count(), frame.results as usize];
            let mut port = Forward { frame, slots, constant: P::constant };
            let flow = &mut Flow::new(frame.payload, W, counts, &mut port);
            let external = &tape.externals[frame.tag as usize];
            if P::PASS == Pass::Replay { external.replay(flow) } else { external.tangent(flow) }?;
            if !flow.written {
                slots.clear_results(frame);
            }
        }
        FrameKind::Enter | FrameKind::Leave | FrameKind::Gap => {}
    }
    Ok(())
}

struct Forward<'a, const W: usize> {
    frame: &'a Frame<'a>,
    slots: Numbers<'a, W>,
    constant: fn(f64) -> [f64; W],
}

impl<const W: usize> Port for Forward<'_, W> {
    fn read(&self, numbers: &mut [f64]) {
        self.slots.gather(self.frame, numbers.as_chunks_mut().0, self.constant);
    }

    fn write(&mut self, numbers: &[f64]) {
        self.slots.set_all(self.frame.id, numbers.as_chunks().0);
    }
}
