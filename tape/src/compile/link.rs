//! Gives every stored value a place, so that each output of a batch is one row of memory.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::code::KernelCode;
use super::plan::{self, Kernel, List, Plan, Role};
use super::run::{self, Arena, Column, Constants, Failures, Program, Stage, Stretch, Vector, WIDTH};
use crate::op::Op;
use crate::record::bits::Bits;
use crate::record::{Operand, Run};
use crate::{Error, Result};

/// A column whose stretches are shorter than this on average is a list of places.
const SHORTEST_STRETCH: usize = 12;

enum Work {
    Batch(plan::Batch),
    Folds(plan::Folds),
    Table(plan::Table),
    Call(plan::Call),
}

#[derive(Default)]
struct Linker {
    kernels: Vec<Kernel>,
    stored: Bits,
    /// The place of each stored id, by its rank among them.
    places: List<u32>,
    next_place: usize,
    /// Transient values alternate, by height, between two regions: where each starts, and where it is free.
    regions: [(usize, usize); 2],
    constants: Vec<(usize, f64)>,
    codes: FxHashMap<(usize, Vec<bool>), Rc<KernelCode>>,
    shared_offsets: FxHashSet<Rc<[u32]>>,
    shared_constants: FxHashMap<u64, Rc<[Vector]>>,
    /// Where each table so far starts, in rising order.
    tables: Vec<u32>,
    scratch: usize,
    /// The places of the columns being built, one after another.
    columns: List<u32>,
}

pub(super) fn link(plan: Plan) -> Result<Program> {
    let Plan { kernels, batches, folds, tables, calls, inputs, outputs, mut stored, externals } = plan;
    let mut places = List::default();
    places.grow(stored.count());
    let mut linker = Linker { kernels, stored, places, scratch: run::FOLD_BLOCK, ..Linker::default() };
    let input_count = inputs.iter().map(ExactSizeIterator::len).sum();
    linker.place_in_a_row(input_count, inputs.into_iter().rev().flatten());
    linker.reserve_regions(&batches);

    let mut work: Vec<(u32, Work)> =
        batches.into_iter().map(|batch| (batch.height, Work::Batch(batch))).collect();
    work.extend(folds.into_iter().map(|folds| (folds.height, Work::Folds(folds))));
    work.extend(tables.into_iter().map(|table| (table.height, Work::Table(table))));
    work.extend(calls.into_iter().map(|call| (call.height, Work::Call(call))));
    work.sort_by_key(|work| work.0);
    let mut stages = Vec::with_capacity(work.len());
    let mut current = 0;
    for (height, work) in work.into_iter().rev() {
        if std::mem::replace(&mut current, height) != height {
            let region = &mut linker.regions[height as usize % 2];
            region.1 = region.0;
        }
        stages.push(match work {
            Work::Batch(batch) => Stage::Kernels(linker.kernels(batch)),
            Work::Folds(folds) => Stage::Folds(linker.folds(folds)),
            Work::Table(table) => Stage::Table(linker.table(table)),
            Work::Call(call) => Stage::Call(linker.call(call)),
        });
    }
    let outputs = linker.operands(&outputs);
    if linker.next_place > i32::MAX as usize {
        return Err(Error::NotCompilable("it stores more than 2^31 values"));
    }
    let arena = Arena::new(linker.scratch, linker.next_place.next_multiple_of(WIDTH));
    let (constants, failures) = (linker.constants, Failures::default());
    Ok(Program {
        stages,
        externals,
        inputs: input_count,
        outputs,
        constants,
        arena,
        failures,
        has_values: false,
    })
}

impl Linker {
    fn allocate(&mut self, len: usize) -> usize {
        let start = self.next_place.next_multiple_of(WIDTH);
        self.next_place = start + len.next_multiple_of(WIDTH);
        start
    }

    fn place_in_a_row(&mut self, len: usize, ids: impl Iterator<Item = u32>) -> usize {
        let start = self.allocate(len);
        self.place_from(start, ids);
        start
    }

    fn place_from(&mut self, start: usize, ids: impl Iterator<Item = u32>) {
        number(ids, start, &self.stored, &mut self.places);
    }

    fn reserve_regions(&mut self, batches: &[plan::Batch]) {
        let mut needs = FxHashMap::<u32, usize>::default();
        for batch in batches {
            let columns =
                self.kernels[batch.kernel].nodes.iter().filter(|node| node.role == Role::Transient).count();
            *needs.entry(batch.height).or_default() += columns * batch.lanes.next_multiple_of(WIDTH);
        }
        for parity in 0..2 {
            let need = needs
                .iter()
                .filter(|(height, _)| **height as usize % 2 == parity)
                .map(|(_, &need)| need)
                .max();
            let start = self.allocate(need.unwrap_or(0));
            self.regions[parity] = (start, start);
        }
    }

    fn kernels(&mut self, batch: plan::Batch) -> run::Kernels {
        let is_regular = |value: &f64| value.is_finite() && *value != 0.0;
        let regular = batch
            .constants
            .iter()
            .map(|column| is_regular(&column.first) && column.all.iter().all(is_regular));
        let kernel = &self.kernels[batch.kernel];
        let code = self.codes.entry((batch.kernel, regular.collect()));
        let code = code.or_insert_with_key(|(_, regular)| Rc::new(KernelCode::new(kernel, regular))).clone();
        self.scratch = self.scratch.max(run::scratch_for(&code.forward)).max(run::scratch_for(&code.reverse));

        let roles: Vec<Role> =
            kernel.outputs.iter().map(|&node| kernel.nodes[usize::from(node)].role).collect();
        let (input_count, width) = (kernel.inputs(), kernel.inputs() + roles.len());
        let tables: Vec<usize> = kernel.tables().collect();
        let inputs = self.columns_of(&batch.rows, width, input_count, &tables);
        let mut columns = Vec::with_capacity(roles.len() + code.saved);
        for (output, &role) in roles.iter().enumerate() {
            let start = if role == Role::Transient {
                let free = &mut self.regions[batch.height as usize % 2].1;
                std::mem::replace(free, *free + batch.lanes.next_multiple_of(WIDTH))
            } else {
                self.allocate(batch.lanes)
            };
            self.place_from(start, batch.rows.rchunks_exact(width).map(|row| row[input_count + output]));
            columns.push(start);
        }
        columns.extend((0..code.saved).map(|_| self.allocate(batch.lanes)));
        let constants = batch.constants.into_iter().map(|column| self.constants_of(column)).collect();
        run::Kernels { code, lanes: batch.lanes, inputs, constants, columns }
    }

    fn folds(&mut self, batch: plan::Folds) -> run::Folds {
        let mut end = 0;
        let folds = batch.folds.iter().rev().map(|fold| {
            end += fold.terms;
            run::Fold { terms: end - fold.terms..end, start: fold.start }
        });
        run::Folds {
            op: batch.op,
            folds: folds.collect(),
            terms: self.columns_of(&batch.terms, 1, 1, &[]).remove(0),
            signs: self.constants_of(batch.signs),
            results: self.place_in_a_row(batch.folds.len(), batch.folds.iter().rev().map(|fold| fold.id)),
            shares: self.allocate(if batch.op == Op::Add { 0 } else { batch.terms.len() }),
        }
    }

    fn table(&mut self, table: plan::Table) -> run::Table {
        let start = self.place_in_a_row(table.entries.len(), table.entries);
        self.tables.push(start as u32);
        run::Table { operands: self.operands(&table.operands), start }
    }

    fn call(&mut self, call: plan::Call) -> run::Call {
        let len = call.results.len();
        let start = self.place_in_a_row(len, call.results);
        let operands = self.operands(&call.operands);
        run::Call {
            external: call.external as usize,
            operands,
            results: start..start + len,
            payload: call.payload,
        }
    }

    fn operands(&mut self, runs: &[Run]) -> run::Operands {
        let mut places = Vec::new();
        for run in runs {
            if let Operand::Constant(value) = run.first {
                self.constants.push((self.next_place, value));
                self.next_place += 1;
            }
            places.extend(run.operands().map(|operand| match operand {
                Operand::Active(id) => self.places[self.stored.rank(id as u32)],
                Operand::Constant(_) => self.next_place as u32 - 1,
            }));
        }
        run::Operands { column: column(&mut places, &mut self.shared_offsets), len: places.len() }
    }

    /// The first `count` columns of `rows`, which have `width` ids for each lane, last lane first. Those
    /// listed in `tables` hold entries, and are made to point at the starts of their tables.
    fn columns_of(&mut self, rows: &[u32], width: usize, count: usize, tables: &[usize]) -> Vec<Column> {
        let lanes = rows.len() / width;
        self.columns.grow((lanes * count).saturating_sub(self.columns.len()));
        let columns = &mut self.columns[..lanes * count];
        transpose(rows, width, &self.stored, &self.places, columns, lanes);
        for &input in tables {
            for place in &mut columns[input * lanes..][..lanes] {
                let earlier = &self.tables[..self.tables.partition_point(|start| start <= place)];
                *place = earlier.last().copied().unwrap_or(0);
            }
        }
        columns.chunks_mut(lanes).map(|places| column(places, &mut self.shared_offsets)).collect()
    }

    fn constants_of(&mut self, mut column: plan::Constants) -> Constants {
        if column.all.is_empty() {
            return Constants::Uniform(column.first);
        }
        column.all.reverse();
        column.all.grow(column.all.len().next_multiple_of(WIDTH) - column.all.len()).fill(0.0);
        let bits: &[u64] = bytemuck::cast_slice(&column.all);
        let hash = FxBuildHasher.hash_one(bits);
        let is_same = |other: &&Rc<[Vector]>| {
            other.as_flattened().iter().map(|cell| cell.get().to_bits()).eq(bits.iter().copied())
        };
        let shared = self.shared_constants.get(&hash).filter(is_same).cloned();
        Constants::Varying(shared.unwrap_or_else(|| {
            let fresh: Rc<[Vector]> =
                column.all.as_chunks().0.iter().map(|vector| vector.map(Cell::new)).collect();
            self.shared_constants.insert(hash, fresh.clone());
            fresh
        }))
    }
}

#[multiversion::multiversion(targets("x86_64+popcnt+bmi2"))]
fn transpose(rows: &[u32], width: usize, stored: &Bits, places: &[u32], columns: &mut [u32], lanes: usize) {
    const LANES: usize = 256;
    for (block, rows) in rows.rchunks(LANES * width).enumerate() {
        for (index, column) in columns.chunks_mut(lanes).enumerate() {
            let ids = rows.rchunks_exact(width).map(|row| row[index]);
            column[block * LANES..]
                .iter_mut()
                .zip(ids)
                .for_each(|(place, id)| *place = places[stored.rank(id)]);
        }
    }
}

#[multiversion::multiversion(targets("x86_64+popcnt+bmi2"))]
fn number<I: Iterator<Item = u32>>(ids: I, start: usize, stored: &Bits, places: &mut [u32]) {
    for (id, place) in ids.zip(start..) {
        places[stored.rank(id)] = place as u32;
    }
}

/// How many of the first steps from place to place are `stride`.
fn equal_steps(places: &[u32], stride: i32) -> usize {
    let is_step = |(&from, &to): (&u32, &u32)| to.wrapping_sub(from) == stride as u32;
    let groups = places.as_chunks::<16>().0.iter().zip(places[1..].as_chunks::<16>().0);
    let done = 16
        * groups
            .take_while(|(from, to)| from.iter().zip(*to).fold(true, |all, pair| all & is_step(pair)))
            .count();
    done + places[done..].iter().zip(&places[done + 1..]).take_while(|&pair| is_step(pair)).count()
}

fn column(places: &mut [u32], shared: &mut FxHashSet<Rc<[u32]>>) -> Column {
    let mut stretches = Vec::new();
    let mut lane = 0;
    while lane < places.len() && stretches.len() <= places.len() / SHORTEST_STRETCH {
        let stride = places
            .get(lane + 1)
            .and_then(|&next| i32::try_from(i64::from(next) - i64::from(places[lane])).ok());
        let steps = stride.map_or(0, |stride| equal_steps(&places[lane..], stride));
        // A lone step is more likely a jump to the start of the next stretch.
        let (len, stride) = match stride {
            Some(stride) if steps > 1 || lane + 2 == places.len() => (steps + 1, stride),
            _ => (1, 1),
        };
        stretches.push(Stretch {
            first_lane: lane as u32,
            end_lane: (lane + len) as u32,
            place: places[lane],
            stride,
        });
        lane += len;
    }
    if lane == places.len() {
        return Column::Regular(stretches);
    }
    let base = places.iter().copied().min().unwrap_or(0);
    places.iter_mut().for_each(|place| *place -= base);
    let offsets = shared.get(&*places).cloned().unwrap_or_else(|| {
        let fresh: Rc<[u32]> = (&*places).into();
        shared.insert(fresh.clone());
        fresh
    });
    Column::Irregular { base: base as usize, offsets }
}
