//! A walk back from a tape's outputs that visits only what they are computed from.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::tape::Backwards;
use super::{Chunk, Frame, FrameKind, Operand, Record, Run, Step};
use crate::{Error, Result, Tape};

/// The values that are yet to be visited, each with a number that its users have left for it.
pub(crate) type Pending = BTreeMap<u64, u64>;

/// Says how the numbers pass from results to operands. A break ends the walk.
pub(crate) trait Heir {
    /// Passes `number` to an operand. An input is not left pending, so that the walk can end early.
    fn leave(&mut self, operand: Operand, number: u64, pending: &mut Pending) -> ControlFlow<()>;

    fn step(&mut self, step: &Step, number: u64, pending: &mut Pending) -> ControlFlow<()>;

    /// Sees every external record, with those of its results that were pending, by their position.
    fn external(&mut self, frame: &Frame<'_>, results: Pending, pending: &mut Pending) -> ControlFlow<()>;
}

impl Tape {
    /// Starts each output with `number`. Gives whether the walk came to its end.
    pub(crate) fn walk_ancestry(&self, number: u64, heir: &mut impl Heir) -> Result<bool> {
        let mut pending = Pending::new();
        let mut visit = |record: Record<'_>, pending: &mut Pending| match record {
            Record::Step(step) => match pending.remove(&step.id) {
                Some(number) => heir.step(&step, number, pending),
                None => ControlFlow::Continue(()),
            },
            Record::Frame(frame) => {
                let own = pending.split_off(&frame.id).into_iter();
                let results: Pending = own.map(|(id, number)| (id - frame.id, number)).collect();
                let mut operands = (0..).zip(frame.runs().flat_map(Run::operands));
                match frame.kind {
                    FrameKind::Outputs => operands.try_for_each(|(_, own)| heir.leave(own, number, pending)),
                    FrameKind::External => heir.external(&frame, results, pending),
                    _ if results.is_empty() => ControlFlow::Continue(()),
                    FrameKind::Copy | FrameKind::Table => operands
                        .filter_map(|(position, operand)| Some((operand, *results.get(&position)?)))
                        .try_for_each(|(operand, number)| heir.leave(operand, number, pending)),
                    _ => ControlFlow::Break(()),
                }
            }
        };
        let ending = until(
            |each| self.for_each_chunk_back(each),
            |chunk| {
                let mut records = chunk.records();
                loop {
                    records.skip_back_to(pending.last_key_value().map_or(u64::MAX, |(&id, _)| id));
                    let Some(record) = records.next_back() else { return ControlFlow::Continue(()) };
                    visit(record, &mut pending).map_break(|()| false)?;
                    if pending.is_empty() {
                        return ControlFlow::Break(true);
                    }
                }
            },
        )?;
        Ok(ending.unwrap_or(true))
    }

    /// How many inputs were registered before all else. Their ids count from 1.
    pub(crate) fn leading_inputs(&self) -> Result<u64> {
        let count = |chunk: Chunk<'_>| {
            let first = chunk.records().frame().filter(|frame| frame.kind == FrameKind::Inputs);
            ControlFlow::Break(first.map_or(0, |frame| frame.results))
        };
        Ok(until(|each| self.for_each_chunk(each), count)?.unwrap_or(0))
    }

    /// The values of the first `count` inputs, or of all if there are fewer.
    pub(crate) fn first_inputs(&self, count: usize) -> Result<Vec<f64>> {
        let (count, mut values) = (count.min(self.inputs), Vec::new());
        let gather = |chunk: Chunk<'_>| {
            chunk.records().try_for_each(|record| {
                if let Record::Frame(frame) = record
                    && frame.kind == FrameKind::Inputs
                {
                    values.extend(frame.input_values().take(count - values.len()));
                }
                if values.len() == count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        };
        if count > 0 {
            until(|each| self.for_each_chunk(each), gather)?;
        }
        Ok(values)
    }
}

/// Ends a walk over chunks at a break, and gives its value.
fn until<B>(
    walk: impl FnOnce(&mut dyn FnMut(Chunk<'_>) -> Result<()>) -> Result<()>,
    mut visit: impl FnMut(Chunk<'_>) -> ControlFlow<B>,
) -> Result<Option<B>> {
    let mut ending = None;
    let outcome = walk(&mut |chunk| {
        ending = visit(chunk).break_value();
        // Only an error stops a walk.
        if ending.is_some() { Err(Error::NotReplayed) } else { Ok(()) }
    });
    if ending.is_some() { Ok(ending) } else { outcome.map(|()| None) }
}
