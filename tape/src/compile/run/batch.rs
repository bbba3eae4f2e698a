//! Runs a batch of kernels, or of long sums, a block of lanes at a time.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use multiversion::multiversion;
use smallvec::SmallVec;

use super::Memory;
use super::column::Column;
use super::vector::{self, Lanes, Vector, WIDTH};
use crate::compile::code::{Code, KernelCode, Place};

/// The most lanes in a block.
const MAX_BLOCK: usize = 256;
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
    let column =
        |of: &'a [Cell<f64>], start: usize| of[start..][..batch.lanes.next_multiple_of(WIDTH)].as_chunks().0;
    // The places that move on with each block.
    let mut streams: SmallVec<[(usize, Lanes<'a>); 16]> = SmallVec::new();
    let mut places: SmallVec<[Lanes<'a>; 64]> = SmallVec::with_capacity(code.places.len());
    for (index, (place, uniform)) in code.places.iter().zip(uniforms).enumerate() {
        places.push(std::slice::from_ref(uniform));
        match *place {
            Place::Register(register) => {
                places[index] = &registers[register * block / WIDTH..][..block / WIDTH]
            }
            Place::Column(output) => streams.push((index, column(memory.values, batch.columns[output]))),
            Place::Seed(output) => streams.push((index, column(memory.adjoints, batch.columns[output]))),
            Place::Constant(constant) => match &batch.constants[constant] {
                Constants::Uniform(value) => vector::fill(uniform, *value),
                Constants::Varying(all) => streams.push((index, all)),
            },
            Place::Literal(bits) => vector::fill(uniform, f64::from_bits(bits)),
            Place::Input(_) => {}
        }
    }
    let mut inputs: SmallVec<[_; 16]> = batch.inputs.iter().map(Column::reader).collect();
    let (places, inputs) = (&mut places[..], &mut inputs[..]);
    let mut held = true;
    for lanes in blocks(batch.lanes, block) {
        let vectors = lanes.start / WIDTH..lanes.end.div_ceil(WIDTH);
        for &(index, all) in &streams {
            places[index] = &all[vectors.clone()];
        }
        for instruction in &code.instructions {
            held &= instruction.run(places, inputs, lanes.clone(), memory);
        }
        for &start in spent {
            vector::fill(column(memory.adjoints, start)[vectors.clone()].as_flattened(), 0.0);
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
    let (spare, mut reader) = (&memory.scratch[..SUM_SCRATCH], batch.terms.reader());
    for (sum, result) in batch.sums.iter().zip(&memory.values[batch.results..]) {
        let mut total = sum.start;
        for lanes in blocks_in(&sum.terms) {
            let mut terms = reader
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
    let (spare, mut reader) = (&memory.scratch[..SUM_SCRATCH], batch.terms.reader());
    for (sum, adjoint) in batch.sums.iter().zip(&memory.adjoints[batch.results..]) {
        let adjoint = adjoint.take();
        for lanes in blocks_in(&sum.terms) {
            vector::fill(&spare[..lanes.len()], adjoint);
            reader.scatter_add(lanes.clone(), memory.adjoints, batch.signed(lanes, spare, spare), 1.0);
        }
    }
}
