//! The values of a rank's ids. A tape keeps only those that derivatives need; the rest are recomputed.

use tape::record::{Chunk, FrameKind, Operand, Record, Step};

use crate::sweep::Trace;

/// The most ids whose values are remembered at once. More than a page holds.
const WINDOW: u64 = 1 << 20;

/// Knows the values that recent pages keep, those that follow from them, and those of a replay if there is one.
pub(crate) struct Values<'a> {
    replay: Option<&'a Trace>,
    /// Ids and the bits of their values, each at its id modulo the length.
    window: Vec<[u64; 2]>,
    outputs: &'a [f64],
    /// The lowest id that was seen to be NaN or infinite, and its value.
    pub first_not_finite: Option<(u64, f64)>,
    /// The ids that do not count for that.
    pub may_be_anything: &'a dyn Fn(u64) -> bool,
}

impl<'a> Values<'a> {
    pub fn new(description: &'a tape::file::Description, replay: Option<&'a Trace>) -> Self {
        let window = vec![[0; 2]; description.end.id.next_power_of_two().min(WINDOW) as usize];
        Values {
            replay,
            window,
            outputs: &description.values,
            first_not_finite: None,
            may_be_anything: &|_| false,
        }
    }

    pub fn get(&self, operand: Operand) -> Option<f64> {
        match operand {
            Operand::Constant(value) => Some(value),
            Operand::Active(id) => match self.window[self.slot(id)] {
                [held, bits] if held == id => Some(f64::from_bits(bits)),
                _ => self.replay?.get(id),
            },
        }
    }

    /// The values of a step's three operands and of its result.
    pub fn of_step(&self, step: &Step) -> [Option<f64>; 4] {
        let mut values = step.values();
        for (value, operand) in values.iter_mut().zip(step.operands()) {
            *value = value.or_else(|| self.get(operand));
        }
        let [a, b, c, result] = values;
        let operand = |side: usize| if side < step.op().arity() { values[side] } else { Some(0.0) };
        let computed = || Some(step.op().value_of([a?, operand(1)?, operand(2)?]));
        [a, b, c, result.or_else(computed).or_else(|| self.get(Operand::Active(step.id())))]
    }

    /// Takes in what a page tells of its own values and of earlier ones.
    pub fn learn(&mut self, chunk: Chunk<'_>) {
        for record in chunk.records() {
            match record {
                Record::Step(step) => {
                    let values = self.of_step(&step);
                    step.operands().zip(values).for_each(|(operand, value)| self.set(operand, value));
                    self.set(Operand::Active(step.id()), values[3]);
                }
                Record::Frame(frame) => {
                    let results = (frame.id..frame.id + frame.results).map(Operand::Active);
                    let operands = frame.runs().flat_map(|run| run.operands());
                    match (frame.kind, self.replay) {
                        (FrameKind::Inputs, _) => results
                            .zip(frame.input_values())
                            .for_each(|(id, value)| self.set(id, Some(value))),
                        (FrameKind::Outputs, _) => {
                            operands.zip(self.outputs).for_each(|(id, &value)| self.set(id, Some(value)))
                        }
                        (FrameKind::Copy | FrameKind::Table, _) => results
                            .zip(operands)
                            .take(self.window.len())
                            .for_each(|(id, own)| self.set(id, self.get(own))),
                        (FrameKind::External, Some(_)) => results.for_each(|id| self.set(id, self.get(id))),
                        _ => {}
                    }
                }
            }
        }
    }

    fn slot(&self, id: u64) -> usize {
        id as usize & (self.window.len() - 1)
    }

    fn set(&mut self, operand: Operand, value: Option<f64>) {
        let (Operand::Active(id), Some(value)) = (operand, value) else { return };
        let slot = self.slot(id);
        self.window[slot] = [id, value.to_bits()];
        if !value.is_finite()
            && self.first_not_finite.is_none_or(|(first, _)| id < first)
            && !(self.may_be_anything)(id)
        {
            self.first_not_finite = Some((id, value));
        }
    }
}
