//! Recognises another turn of a loop from its bytes, at a fraction of the cost of grouping it afresh.

use super::NEAR;
use super::group::Grouper;
use super::kernel::{Entry, Kernel, Ref, Role};
use super::state::{GROUP, both_demands, demand, supply};
use super::turns::{Extent, Placed, Turns};
use crate::record::store::Slots;
use crate::record::{Record, Records};

/// A stretch of tape that held one group, and between its operations only dead ones and links of folds.
///
/// Positions and depths are those of [`Turns`], counted from the stretch's back.
#[derive(PartialEq)]
pub(super) struct Template {
    pub codes: Vec<u8>,
    pub bytes: usize,
    pub kernel: usize,
    /// The position of each operand that is within the group, and its depth.
    inner: Vec<(usize, usize)>,
    /// The position of each input's first use.
    inputs: Vec<usize>,
    /// The position of each further use, and of the first.
    repeats: Vec<(usize, usize)>,
    constants: Vec<usize>,
    outputs: Vec<(usize, Role)>,
    /// The operations that are not in the group.
    pub others: Vec<Placed>,
    pub has_guard: bool,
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
            inputs: vec![usize::MAX; kernel.inputs()],
            repeats: Vec::new(),
            constants: vec![0; kernel.constants.len()],
            outputs: kernel
                .outputs
                .iter()
                .map(|&node| &entries[usize::from(node)])
                .map(|e| ((last - e.id) as usize, e.role))
                .collect(),
            others: Vec::new(),
            has_guard: entries.iter().any(|entry| entry.op.is_guard()),
        };
        for ((depth, node), record) in (0..).zip(nodes).zip(records.clone().rev()) {
            let Record::Step(step) = record else { return None };
            let (layout, start) = (step.layout, template.bytes);
            template.bytes += usize::from(layout.size);
            let Some(node) = node else {
                template.others.push((Extent { steps: depth, bytes: start }, layout));
                if layout.op.is_guard() {
                    return None;
                }
                continue;
            };
            for side in 0..layout.op.arity() {
                match (kernel.operand(node, side), layout.offset_position(side).map(|at| start + at)) {
                    (Ref::Constant, _) => {
                        let column = kernel.constants.binary_search(&(node as u16)).ok()?;
                        template.constants[column] = start + layout.constant_position()?;
                    }
                    (Ref::Node(other), at) => {
                        template.inner.extend(at.map(|at| (at, (last - entries[other].id) as usize)))
                    }
                    (Ref::Input(input), at) if template.inputs[input] == usize::MAX => {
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
    ) -> Option<()> {
        let mut turn = Turns::<false>::new(records, states, &self.codes, self.bytes, 1)?;
        self.keep_fitting(&mut turn, Extent::default())?;
        turn.take_others(&self.others, states, grouper)?;
        self.take(&mut turn, Extent::default(), states, grouper)?;
        turn.skip(records);
        Some(())
    }

    /// Keeps the turns whose operands, from `at` on, are wired as this template's.
    #[inline(always)]
    pub fn keep_fitting<const MANY: bool>(&self, turns: &mut Turns<'_, MANY>, at: Extent) -> Option<()> {
        let operand = |turns: &Turns<'_, MANY>, turn, position| turns.operand(turn, at.bytes + position);
        for &(again, first) in &self.repeats {
            turns.keep_while(|turns, turn| operand(turns, turn, again) == operand(turns, turn, first))?;
        }
        for &(position, depth) in &self.inner {
            turns.keep_while(|turns, turn| {
                operand(turns, turn, position) == turns.id(turn, at.steps + depth)
            })?;
        }
        for &position in &self.inputs {
            // Most inputs come from before all the turns, which is quicker to see.
            if MANY && turns.operands(at.bytes + position).max() <= Some(turns.id(turns.count(), 0)) {
                continue;
            }
            turns.keep_while(|turns, turn| {
                let id = operand(turns, turn, position);
                id <= turns.id(turn, at.steps + self.codes.len()) && turns.is_in_no_other(turn, id)
            })?;
        }
        Some(())
    }

    /// Makes a lane of the group at `at` in each turn, and keeps the turns for which that succeeded. The group's
    /// users have all been visited.
    #[inline(always)]
    pub fn take<const MANY: bool>(
        &self,
        turns: &mut Turns<'_, MANY>,
        at: Extent,
        states: Slots<'_, u32>,
        grouper: &mut Grouper<'_>,
    ) -> Option<()> {
        let (span, ends) = (self.codes.len(), &grouper.chains.ends);
        let model = turns.last_states(at.steps, span);
        let state_at = |depth: usize| model[span - 1 - depth].get();
        let height = self
            .outputs
            .first()
            .map_or(grouper.floor, |&(depth, _)| supply(state_at(depth), grouper.floor).0);
        let is_output = |&(depth, role): &(usize, Role)| {
            (1..GROUP).contains(&state_at(depth)) && supply(state_at(depth), grouper.floor) == (height, role)
        };
        let used = model.iter().map(|state| u32::from(state.get() != 0)).sum::<u32>();
        if used as usize != self.outputs.len() || !self.outputs.iter().all(is_output) {
            return None;
        }
        turns.keep_equal_states();
        for &(depth, _) in &self.outputs {
            turns.keep_while(|turns, turn| !ends.contains(turns.id(turn, at.steps + depth)))?;
        }
        grouper.highest = grouper.highest.max(height);
        // A demand stays if its turn is given up. That does no harm, since the user is real.
        for (column, &position) in self.inputs.iter().enumerate() {
            turns.keep_while(|turns, turn| {
                let id = turns.operand(turn, at.bytes + position);
                let slot = states.at_and_below(id.into());
                if MANY {
                    turns.prefetch(column * turns.count() + turn);
                }
                if slot.get() == demand(height, false) {
                    return true;
                }
                // A near value with no other user belongs in the group.
                let is_near = turns.id(turn, at.steps) - id < NEAR + span as u32;
                let is_stored = slot.get() & GROUP == 0 && (slot.get() != 0 || !is_near);
                if is_stored {
                    slot.set(both_demands(slot.get(), demand(height, false)));
                }
                is_stored
            })?;
        }

        let batch = grouper.batcher.batch_of(self.kernel, height);
        let (plan, width) = (&mut grouper.batcher.plan, self.inputs.len() + self.outputs.len());
        let rows = plan.batches[batch].add_lanes(turns.count(), width, |turn, column| {
            turns.constant(turn, at.bytes + self.constants[column])
        });
        for (column, &position) in self.inputs.iter().enumerate() {
            for (turn, id) in turns.operands(at.bytes + position).enumerate() {
                rows[turn * width + column] = id;
            }
        }
        for (column, &(depth, _)) in (self.inputs.len()..).zip(&self.outputs) {
            for turn in 0..turns.count() {
                let id = turns.id(turn, at.steps + depth);
                rows[turn * width + column] = id;
                plan.stored.insert(id);
                turns.state(turn, at.steps + depth).set(0);
            }
        }
        Some(())
    }
}
