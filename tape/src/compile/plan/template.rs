//! Recognises another turn of a loop from its bytes, at a fraction of the cost of grouping it afresh.

use smallvec::SmallVec;

use super::NEAR;
use super::group::Grouper;
use super::kernel::{Entry, Kernel, Ref, Role};
use super::state::{GROUP, both_demands, demand, supply};
use crate::op::Op;
use crate::record::block::BLOCK;
use crate::record::code::{Layout, take};
use crate::record::store::Slots;
use crate::record::{Record, Records};

/// A stretch of tape that held one group, and between its operations only dead ones and links of folds.
///
/// A *position* counts bytes into the stretch's data, and a *depth* counts ids back from its last.
pub(super) struct Template {
    codes: Vec<u8>,
    bytes: usize,
    kernel: usize,
    /// The position of each operand that is within the group, and its depth.
    inner: Vec<(u32, u32)>,
    /// The position of each input's first use.
    inputs: Vec<u32>,
    /// The position of each further use, and of the first.
    repeats: Vec<(u32, u32)>,
    constants: Vec<u32>,
    outputs: Vec<(u32, Role)>,
    /// The position, depth and layout of each operation that is not in the group.
    others: Vec<(u32, u32, Layout)>,
    /// The template for the same code that matched after this one.
    pub successor: usize,
}

impl Template {
    /// The template of a group that starts at the back of `records`, if it can have one.
    pub fn new(records: &Records<'_>, entries: &[Entry], index: usize, kernel: &Kernel) -> Option<Self> {
        let (last, first) = (records.end_id() as u32 - 1, entries.last()?.id);
        let codes = records.rest().codes;
        let span = (last - first) as usize + 1;
        let mut nodes = vec![None; span];
        for (node, entry) in entries.iter().enumerate() {
            *nodes.get_mut(last.checked_sub(entry.id)? as usize)? = Some(node);
        }
        nodes[0]?;
        let mut template = Template {
            codes: codes[codes.len().checked_sub(span)?..].to_vec(),
            bytes: 0,
            kernel: index,
            inner: Vec::new(),
            inputs: vec![u32::MAX; kernel.inputs()],
            repeats: Vec::new(),
            constants: vec![0; kernel.constants.len()],
            outputs: kernel
                .outputs
                .iter()
                .map(|&node| &entries[usize::from(node)])
                .map(|e| (last - e.id, e.role))
                .collect(),
            others: Vec::new(),
            successor: 0,
        };
        for ((depth, node), record) in (0..).zip(nodes).zip(records.clone().rev()) {
            let Record::Step(step) = record else { return None };
            let (layout, start) = (step.layout, template.bytes as u32);
            template.bytes += usize::from(layout.size);
            let Some(node) = node else {
                template.others.push((start, depth, layout));
                if layout.op == Op::Guard {
                    return None;
                }
                continue;
            };
            for side in 0..layout.op.arity() {
                match (kernel.operand(node, side), layout.offset_position(side).map(|at| start + at as u32)) {
                    (Ref::Constant, _) => {
                        let column = kernel.constants.binary_search(&(node as u16)).ok()?;
                        template.constants[column] = start + layout.constant_position()? as u32;
                    }
                    (Ref::Node(other), at) => {
                        template.inner.extend(at.map(|at| (at, last - entries[other].id)))
                    }
                    (Ref::Input(input), at) if template.inputs[input] == u32::MAX => {
                        template.inputs[input] = at?
                    }
                    (Ref::Input(input), at) => template.repeats.push((at?, template.inputs[input])),
                }
            }
        }
        Some(template)
    }

    pub fn last_code(&self) -> u8 {
        self.codes[self.codes.len() - 1]
    }

    /// If the back of `records` would be grouped as this template was, does so and passes over it.
    #[inline(always)]
    pub fn apply(
        &self,
        records: &mut Records<'_>,
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) -> bool {
        let (chunk, span) = (*records.rest(), self.codes.len());
        let (last, floor) = (chunk.end_id as u32 - 1, chunk.floor as u32);
        let Some(own_states) = states
            .block(last.into())
            .get((last as usize % BLOCK + 1).wrapping_sub(span)..=last as usize % BLOCK)
        else {
            return false;
        };
        if !ends_with(chunk.codes, &self.codes) {
            return false;
        }
        let data = &chunk.data[..self.bytes];
        let id_at = |at: u32| floor.wrapping_add(u32::from_le_bytes(take(&mut &data[at as usize..])));
        let state_at = |depth: u32| &own_states[span - 1 - depth as usize];
        if !(self.repeats.iter().all(|&(again, first)| id_at(again) == id_at(first))
            && self.inner.iter().all(|&(at, depth)| id_at(at) == last - depth)
            && self.inputs.iter().all(|&at| id_at(at) <= last - span as u32))
        {
            return false;
        }

        // No operation of the group reads the others, so they may go first, and stay done if it fails.
        for &(at, depth, layout) in &self.others {
            let slot = state_at(depth);
            if slot.get() != 0 && !grouper.is_link(slot.get()) {
                return false;
            }
            grouper.visit(
                &layout.read(&data[at as usize..], (last - depth).into(), chunk.floor),
                slot.take(),
                states,
            );
        }

        let height = self
            .outputs
            .first()
            .map_or(grouper.floor, |&(depth, _)| supply(state_at(depth).get(), grouper.floor).0);
        let is_output = |&(depth, role): &(u32, Role)| {
            let state = state_at(depth).get();
            (1..GROUP).contains(&state)
                && supply(state, grouper.floor) == (height, role)
                && !grouper.chains.ends.contains(last - depth)
        };
        let used = own_states.iter().map(|state| u32::from(state.get() != 0)).sum::<u32>();
        if used as usize != self.outputs.len() || !self.outputs.iter().all(is_output) {
            return false;
        }
        let mut slots: SmallVec<[_; 32]> = SmallVec::new();
        for &at in &self.inputs {
            let (id, slot) = (id_at(at), states.at(id_at(at).into()));
            // A near value with no other user belongs in the group.
            if slot.get() & GROUP != 0 || (slot.get() == 0 && last - id < NEAR + span as u32) {
                return false;
            }
            slots.push((id, slot));
        }

        grouper.highest = grouper.highest.max(height);
        let batch = grouper.batcher.batch_of(self.kernel, height);
        let plan = &mut grouper.batcher.plan;
        let constants = self.constants.iter().map(|&at| f64::from_le_bytes(take(&mut &data[at as usize..])));
        let row = plan.batches[batch].add_lane(slots.len() + self.outputs.len(), constants);
        let (input_row, output_row) = row.split_at_mut(slots.len());
        for (entry, &(id, slot)) in input_row.iter_mut().zip(&slots) {
            *entry = id;
            slot.set(both_demands(slot.get(), demand(height, false)));
        }
        for (entry, &(depth, _)) in output_row.iter_mut().zip(&self.outputs) {
            *entry = last - depth;
            plan.stored.insert(last - depth);
            state_at(depth).set(0);
        }
        records.skip_back(span, self.bytes);
        true
    }
}

/// Most templates are too short to be worth a call to `memcmp`.
#[inline(always)]
fn ends_with(codes: &[u8], end: &[u8]) -> bool {
    if end.len() > 4 {
        codes.ends_with(end)
    } else {
        codes.len() >= end.len() && codes.iter().rev().zip(end.iter().rev()).all(|(a, b)| a == b)
    }
}
