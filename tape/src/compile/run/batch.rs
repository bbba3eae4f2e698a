//! Runs a batch of kernels, or of long sums, a block of lanes at a time.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use multiversion::multiversion;

use super::Memory;
use super::column::Column;
use super::vector::{self, Lanes, Vector, WIDTH};
use crate::compile::code::{Code, Instruction, KernelCode, Place};

/// The most lanes in a block.
const MAX_BLOCK: usize = 512;
/// Blocks shrink, down to this, until their registers fit in `REGISTER_BUDGET` numbers.
const MIN_BLOCK: usize = 128;
const REGISTER_BUDGET: usize = 3072;

/// A constant for each lane.
pub(crate) enum Constants {
    Uniform(f64),
    Varying(Rc<[Vector]>),
}

pub(crate) struct Kernels {
    pub code: Rc<KernelCode>,
    pub lanes: usize,
    pub inputs: Vec<Column>,
    pub constants: Vec<Constants>,
    /// Where each output's column starts, and then each saved result's.
    pub columns: Vec<usize>,
}

fn block_of(code: &Code) -> usize {
    (REGISTER_BUDGET / code.registers.max(1) / WIDTH * WIDTH).clamp(MIN_BLOCK, MAX_BLOCK)
}

/// The scratch numbers that running this code takes.
pub(crate) fn scratch_for(code: &Code) -> usize {
    code.registers * block_of(code) + code.places.len() * WIDTH
}

fn blocks(lanes: usize, block: usize) -> impl Iterator<Item = Range<usize>> {
    (0..lanes).step_by(block).map(move |start| start..lanes.min(start + block))
}

impl Kernels {
    /// Whether all guards held.
    pub(super) fn forward(&self, memory: &Memory<'_>) -> bool {
        execute(self, &self.code.forward, &[], memory)
    }

    pub(super) fn reverse(&self, memory: &Memory<'_>) {
        execute(self, &self.code.reverse, &self.columns[..self.columns.len() - self.code.saved], memory);
    }
}

/// Zeroes the adjoints of the `spent` columns as it goes.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn execute<'a>(batch: &'a Kernels, code: &Code, spent: &[usize], memory: &Memory<'a>) -> bool {
    let block = block_of(code);
    let (registers, uniforms) =
        memory.scratch.as_chunks::<WIDTH>().0.split_at(code.registers * block / WIDTH);
    let mut places: Vec<Lanes<'a>> = Vec::with_capacity(code.places.len());
    for (place, uniform) in code.places.iter().zip(uniforms) {
        match *place {
            Place::Literal(bits) => vector::fill(uniform, f64::from_bits(bits)),
            Place::Constant(column) => {
                if let Constants::Uniform(value) = batch.constants[column] {
                    vector::fill(uniform, value);
                }
            }
            _ => {}
        }
        places.push(std::slice::from_ref(uniform));
    }
    let mut held = true;
    for lanes in blocks(batch.lanes, block) {
        let vectors = lanes.len().div_ceil(WIDTH);
        let column =
            |of: &'a [Cell<f64>], start: usize| of[start + lanes.start..][..vectors * WIDTH].as_chunks().0;
        for (view, place) in places.iter_mut().zip(&code.places) {
            match *place {
                Place::Register(register) => *view = &registers[register * block / WIDTH..][..vectors],
                Place::Column(index) => *view = column(memory.values, batch.columns[index]),
                Place::Seed(index) => *view = column(memory.adjoints, batch.columns[index]),
                Place::Constant(index) => {
                    if let Constants::Varying(all) = &batch.constants[index] {
                        *view = &all[lanes.start / WIDTH..][..vectors];
                    }
                }
                Place::Input(_) | Place::Literal(_) => {}
            }
        }
        for instruction in &code.instructions {
            let at = |index: u16| places[usize::from(index)];
            match *instruction {
                Instruction::Load { input, to, spare } => {
                    places[usize::from(to)] =
                        batch.inputs[usize::from(input)].view(lanes.clone(), memory.values, at(spare));
                }
                Instruction::Apply { op, to, a, b } => vector::apply(op, at(to), at(a), at(b), lanes.len()),
                Instruction::Fused { inner, outer, swapped, to, a, b, c } => {
                    vector::fused(inner, outer, swapped, at(to), [at(a), at(b), at(c)]);
                }
                Instruction::Check { a } => {
                    held &= vector::total(&at(a).as_flattened()[..lanes.len()]) == 0.0
                }
                Instruction::Scatter { input, a, negative } => {
                    let sign = if negative { -1.0 } else { 1.0 };
                    batch.inputs[usize::from(input)].scatter_add(
                        lanes.clone(),
                        memory.adjoints,
                        at(a).as_flattened(),
                        sign,
                    );
                }
            }
        }
        for &start in spent {
            vector::fill(column(memory.adjoints, start).as_flattened(), 0.0);
        }
    }
    held
}

/// A long sum.
pub(crate) struct Sum {
    /// Its lanes among the batch's terms.
    pub terms: Range<usize>,
    pub start: f64,
}

pub(crate) struct Sums {
    pub sums: Vec<Sum>,
    pub terms: Column,
    pub signs: Constants,
    /// Where the results start.
    pub results: usize,
}

/// The scratch numbers that sums take.
pub(crate) const SUM_SCRATCH: usize = MAX_BLOCK;

impl Sums {
    /// Multiplies the numbers of these terms by their signs, into `to`.
    #[inline(always)]
    fn signed<'a>(
        &self,
        lanes: Range<usize>,
        numbers: &'a [Cell<f64>],
        to: &'a [Cell<f64>],
    ) -> &'a [Cell<f64>] {
        let pairs = to[..lanes.len()].iter().zip(numbers);
        match &self.signs {
            Constants::Uniform(1.0) => return &numbers[..lanes.len()],
            Constants::Uniform(sign) => pairs.for_each(|(to, number)| to.set(sign * number.get())),
            Constants::Varying(signs) => {
                pairs
                    .zip(&signs.as_flattened()[lanes.clone()])
                    .for_each(|((to, number), sign)| to.set(sign.get() * number.get()));
            }
        }
        &to[..lanes.len()]
    }
}

fn blocks_in(range: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let offset = range.start;
    blocks(range.len(), MAX_BLOCK).map(move |block| offset + block.start..offset + block.end)
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn add_up(batch: &Sums, memory: &Memory<'_>) {
    let spare = &memory.scratch[..SUM_SCRATCH];
    for (sum, result) in batch.sums.iter().zip(&memory.values[batch.results..]) {
        let mut total = sum.start;
        for lanes in blocks_in(&sum.terms) {
            let mut terms = batch
                .terms
                .view(lanes.clone(), memory.values, &spare.as_chunks().0[..lanes.len().div_ceil(WIDTH)])
                .as_flattened();
            if terms.len() < lanes.len() {
                vector::fill(spare, terms[0].get());
                terms = spare;
            }
            total = batch.signed(lanes, terms, spare).iter().fold(total, |total, term| total + term.get());
        }
        result.set(total);
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn spread(batch: &Sums, memory: &Memory<'_>) {
    let spare = &memory.scratch[..SUM_SCRATCH];
    for (sum, adjoint) in batch.sums.iter().zip(&memory.adjoints[batch.results..]) {
        let adjoint = adjoint.take();
        for lanes in blocks_in(&sum.terms) {
            vector::fill(&spare[..lanes.len()], adjoint);
            batch.terms.scatter_add(lanes.clone(), memory.adjoints, batch.signed(lanes, spare, spare), 1.0);
        }
    }
}
