//! Collects groups of one kernel and one height into a batch.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Plan;
use super::kernel::{Entry, Kernel, Node};
use super::list::List;
use crate::op::Op;

/// A longer fold is a loop over its terms, and a shorter one a kernel like any other.
const LONGEST_KERNEL_FOLD: usize = 24;
/// The kernels kept for each hash.
const LIKELY_KERNELS: usize = 8;

/// One constant for each lane, stored once while they are all the same.
#[derive(Default)]
pub(crate) struct Constants {
    pub first: f64,
    /// Empty while all equal the first.
    pub all: List<f64>,
}

impl Constants {
    #[inline(always)]
    fn push(&mut self, lane: usize, value: f64) {
        if !self.all.is_empty() {
            self.all.push(value);
        } else if lane == 0 {
            self.first = value;
        } else if value.to_bits() != self.first.to_bits() {
            self.all.grow(lane).fill(self.first);
            self.all.push(value);
        }
    }
}

/// Independent instances of one kernel, each a *lane*.
pub(crate) struct Batch {
    pub height: u32,
    pub kernel: usize,
    pub lanes: usize,
    /// For each lane, the ids of its inputs and then of its outputs.
    pub rows: List<u32>,
    pub constants: Vec<Constants>,
}

impl Batch {
    /// Adds `count` lanes, and returns their rows of `width` ids for the caller to set. `constant` gives that
    /// of a new lane and a column.
    #[inline(always)]
    pub(super) fn add_lanes(
        &mut self,
        count: usize,
        width: usize,
        constant: impl Fn(usize, usize) -> f64,
    ) -> &mut [u32] {
        for (index, column) in self.constants.iter_mut().enumerate() {
            (0..count).for_each(|lane| column.push(self.lanes + lane, constant(lane, index)));
        }
        self.lanes += count;
        self.rows.grow(count * width)
    }
}

/// A long fold.
pub(crate) struct Fold {
    pub id: u32,
    pub terms: usize,
    /// Without one, the first term is the start.
    pub start: Option<f64>,
}

/// The long folds of one height and operation.
pub(crate) struct Folds {
    pub height: u32,
    pub op: Op,
    pub folds: Vec<Fold>,
    pub terms: List<u32>,
    /// -1 for a term that a sum subtracts, or that is the left operand of a maximum or minimum; else 1.
    pub signs: Constants,
}

impl Folds {
    fn add(&mut self, entries: &[Entry]) {
        let before = self.terms.len();
        let mut start = None;
        for (index, entry) in entries.iter().enumerate() {
            let link = entries.get(index + 1).map(|next| next.id);
            let is_term = |id: u32| id != 0 && Some(id) != link;
            for side in [1, 0] {
                let negative = match entry.op {
                    Op::Add => false,
                    Op::Sub => side == 1,
                    _ => entry.operands.map(is_term) == [true, false, false] && side == 0,
                };
                let sign = if negative { -1.0 } else { 1.0 };
                if entry.operands[side] == 0 {
                    start = Some(if negative { -entry.constant } else { entry.constant });
                } else if is_term(entry.operands[side]) {
                    self.signs.push(self.terms.len(), sign);
                    self.terms.push(entry.operands[side]);
                }
            }
        }
        self.folds.push(Fold { id: entries[0].id, terms: self.terms.len() - before, start });
    }
}

pub(super) struct Batcher {
    pub plan: Plan,
    /// The batches' overheads so far.
    pub overhead: f64,
    /// A few recent kernels for each hash of a group's operations.
    likely: FxHashMap<u64, SmallVec<u32, 4>>,
    kernels: FxHashMap<Vec<Node>, u32>,
    batches: FxHashMap<(u32, u32), usize>,
    /// For each kernel, the height and batch of its latest instance.
    latest: Vec<(u32, usize)>,
    folds: FxHashMap<(u32, Op), Folds>,
    ids: Vec<u32>,
}

impl Batcher {
    pub fn new(plan: Plan) -> Self {
        let (likely, kernels, batches, folds) = Default::default();
        Batcher { plan, overhead: 0.0, likely, kernels, batches, latest: Vec::new(), folds, ids: Vec::new() }
    }

    pub fn finish(mut self) -> Plan {
        self.plan.folds = self.folds.into_values().collect();
        self.plan
    }

    /// Returns the group's kernel, unless it is a long fold.
    #[inline]
    pub fn add(&mut self, entries: &[Entry], height: u32, is_fold: bool) -> Option<usize> {
        if let Some(op) = entries[0].op.fold().filter(|_| is_fold && entries.len() > LONGEST_KERNEL_FOLD) {
            let (folds, terms, signs) = Default::default();
            self.folds.entry((height, op)).or_insert(Folds { height, op, folds, terms, signs }).add(entries);
            return None;
        }
        let index = self.kernel_of(entries) as usize;
        let batch = self.batch_of(index, height);
        let (kernel, inputs) = (&self.plan.kernels[index], &self.ids[1 + entries.len()..]);
        let entry = |&node: &u16| &entries[usize::from(node)];
        let constant = |_, column| entry(&kernel.constants[column]).constant;
        let row = self.plan.batches[batch].add_lanes(1, inputs.len() + kernel.outputs.len(), constant);
        let (input_row, output_row) = row.split_at_mut(inputs.len());
        input_row.copy_from_slice(inputs);
        output_row.iter_mut().zip(&kernel.outputs).for_each(|(id, node)| *id = entry(node).id);
        Some(index)
    }

    #[inline(always)]
    pub fn batch_of(&mut self, kernel: usize, height: u32) -> usize {
        let (latest, batch) = self.latest[kernel];
        if latest == height { batch } else { self.find_batch(kernel, height) }
    }

    fn find_batch(&mut self, kernel: usize, height: u32) -> usize {
        let batch = *self.batches.entry((kernel as u32, height)).or_insert_with(|| {
            let constants =
                self.plan.kernels[kernel].constants.iter().map(|_| Constants::default()).collect();
            self.overhead += self.plan.kernels[kernel].overhead();
            // The steps of a time loop give batches of one size.
            let (latest_height, latest) = self.latest[kernel];
            let rows =
                List::with_capacity(if latest_height > 0 { self.plan.batches[latest].rows.len() } else { 0 });
            self.plan.batches.push(Batch { height, kernel, lanes: 0, rows, constants });
            self.plan.batches.len() - 1
        });
        self.latest[kernel] = (height, batch);
        batch
    }

    /// Also leaves the ids of the group's inputs at the end of `self.ids`.
    #[inline]
    fn kernel_of(&mut self, entries: &[Entry]) -> u32 {
        let mut hash = 0u64;
        self.ids.clear();
        self.ids.push(0);
        self.ids.extend(entries.iter().map(|entry| {
            hash = hash.rotate_left(7).wrapping_add(entry.op as u64 + 64 * entry.role as u64 + 1);
            entry.id
        }));
        let Plan { kernels, stored, .. } = &mut self.plan;
        let likely = self.likely.entry(hash).or_default();
        if let Some(&index) =
            likely.iter().find(|&&index| kernels[index as usize].matches(entries, &mut self.ids, stored))
        {
            return index;
        }
        // So many shapes suggest inputs that coincide in ever new ways, as in a matrix times itself.
        let kernel = Kernel::of(entries, likely.len() < LIKELY_KERNELS);
        assert!(kernel.matches(entries, &mut self.ids, stored), "a group is an instance of its own kernel");
        let index = *self.kernels.entry(kernel.nodes.clone()).or_insert_with(|| {
            kernels.push(kernel);
            self.latest.push((0, 0));
            kernels.len() as u32 - 1
        });
        likely.truncate(LIKELY_KERNELS - 1);
        likely.insert(0, index);
        index
    }
}
