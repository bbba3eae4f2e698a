//! Forward sweeps: tangents, and values.

use std::cell::Cell;

use multiversion::multiversion;

use super::numbers::{Numbers, Swept, WIDE};
use super::rule::Push;
use crate::external::{Flow, Pass, Port, within_pass};
use crate::record::block::{BLOCK, Block};
use crate::record::code::Source;
use crate::record::lifetimes::{Lifetimes, RECENT, is_recent};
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
    tape.conduct.check_fresh()?;
    let places = if keep { &Lifetimes::default() } else { Lifetimes::of(tape, W >= WIDE)? };
    let end = places.at(tape.end_id);
    let mut store = Store::new(end);
    let mut outputs = vec![[0.0; W]; tape.values.len()];
    let (mut unseen, mut expiries, mut free, mut chunks) = (inputs, &places.expiries[..], Vec::new(), 0);
    within_pass(&tape.externals, P::PASS, W, || {
        tape.for_each_chunk(|chunk| {
            store.refill(places.blocks_of(&chunk), &mut free);
            let (mut records, slots) = (chunk.records(), store.slots());
            while !records.is_empty() {
                match records.frame() {
                    Some(frame) => {
                        Forward { frame: &frame, slots, places, constant: P::constant }.push(
                            tape,
                            P::PASS,
                            &mut unseen,
                            &mut outputs,
                        )?;
                    }
                    None => push_steps::<W, P>(&mut records, slots, places),
                }
            }
            chunks += 1;
            let expired = expiries.split_off(..expiries.partition_point(|&(after, _)| after <= chunks));
            free.extend(expired.into_iter().flatten().filter_map(|&(_, block)| store.remove(block)));
            Ok(())
        })
    })?;
    free.iter()
        .flat_map(|block| &block[..end.min(BLOCK as u64) as usize])
        .for_each(|cell| cell.set([0.0; W]));
    Block::recycle(free.into_iter());
    Ok((outputs, store))
}

#[multiversion(targets("x86_64+avx2+popcnt+bmi2"))]
fn push_steps<const W: usize, P: Push<W>>(
    records: &mut Records<'_>,
    slots: Numbers<'_, W>,
    places: &Lifetimes,
) {
    let first = records.first_id();
    let (mut previous, mut recent) = (slot(slots, places, first - 1).get(), [[0.0; W]; RECENT]);
    records.steps(
        #[inline(always)]
        |step| {
            let mut operands = [previous; 2];
            for side in [0, 1] {
                let id = step.ids[side];
                operands[side] = match step.layout.sources[side] {
                    Source::Previous => previous,
                    Source::Offset if W >= WIDE && is_recent(id, step.id, first) => {
                        recent[id as usize % RECENT]
                    }
                    Source::Offset => slot(slots, places, id).get(),
                    Source::Constant | Source::Absent => P::constant(step.values[side]),
                };
            }
            previous = P::push(&step, operands);
            if W >= WIDE {
                recent[step.id as usize % RECENT] = previous;
            }
            if W < WIDE || places.has(step.id) {
                slot(slots, places, step.id).set(previous);
            }
        },
    );
}

#[inline(always)]
fn slot<'a, const W: usize>(slots: Numbers<'a, W>, places: &Lifetimes, id: u64) -> &'a Cell<[f64; W]> {
    slots.at(if W >= WIDE { places.at(id) } else { id })
}

/// A sweep at one frame.
struct Forward<'a, const W: usize> {
    frame: &'a Frame<'a>,
    slots: Numbers<'a, W>,
    places: &'a Lifetimes,
    constant: fn(f64) -> [f64; W],
}

impl<const W: usize> Forward<'_, W> {
    /// `unseen` holds the numbers of the inputs that the sweep has not reached.
    fn push(
        mut self,
        tape: &Tape,
        pass: Pass,
        unseen: &mut &[[f64; W]],
        outputs: &mut [[f64; W]],
    ) -> Result<()> {
        let frame = self.frame;
        match frame.kind {
            FrameKind::Inputs => {
                let own = unseen.split_off(..frame.results as usize);
                self.write(own.expect("the tape counts its inputs").as_flattened());
            }
            FrameKind::Outputs => self.read(outputs.as_flattened_mut()),
            FrameKind::Copy | FrameKind::Table => {
                let mut numbers = vec![0.0; W * frame.results as usize];
                self.read(&mut numbers);
                self.write(&numbers);
            }
            FrameKind::External => {
                let counts = [frame.operand_count(), frame.results as usize];
                let flow = &mut Flow::new(frame.payload, W, counts, &mut self);
                let external = &tape.externals[frame.tag as usize];
                if pass == Pass::Replay { external.replay(flow) } else { external.tangent(flow) }?;
                if !flow.written {
                    self.slots.clear(self.places.at(frame.id), frame.results);
                }
            }
            FrameKind::Enter | FrameKind::Leave | FrameKind::Gap => {}
        }
        Ok(())
    }
}

impl<const W: usize> Port for Forward<'_, W> {
    fn read(&self, numbers: &mut [f64]) {
        self.slots.gather(self.frame, self.places, numbers.as_chunks_mut().0, self.constant);
    }

    fn write(&mut self, numbers: &[f64]) {
        self.slots.set_all(self.places.at(self.frame.id), numbers.as_chunks().0);
    }
}
