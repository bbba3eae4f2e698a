//! Runs a batch of kernels, a block of lanes at a time.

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

pub(super) fn blocks(lanes: Range<usize>, block: usize) -> impl Iterator<Item = Range<usize>> {
    lanes.clone().step_by(block).map(move |start| start..lanes.end.min(start + block))
}

impl Kernels {
    pub(super) fn forward(&self, memory: &Memory<'_>) {
        execute(self, &self.code.forward, &[], memory);
    }

    pub(super) fn reverse(&self, memory: &Memory<'_>) {
        execute(self, &self.code.reverse, &self.columns[..self.columns.len() - self.code.saved], memory);
    }
}

/// Zeroes the adjoints of the `spent` columns as it goes.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2+fma"))]
fn execute<'a>(batch: &'a Kernels, code: &Code, spent: &[usize], memory: &Memory<'a>) {
    let block = block_of(code);
    let (registers, uniforms) =
        memory.scratch.as_chunks::<WIDTH>().0.split_at(code.registers * block / WIDTH);
    let column =
        |of: &'a [Cell<f64>], start: usize| of[start..][..batch.lanes.next_multiple_of(WIDTH)].as_chunks().0;
    // The places that move on with each block.
    let mut streams: SmallVec<(usize, Lanes<'a>), 16> = SmallVec::new();
    let mut places: SmallVec<Lanes<'a>, 64> = SmallVec::with_capacity(code.places.len());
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
    let mut inputs: SmallVec<_, 16> = batch.inputs.iter().map(Column::reader).collect();
    let (places, inputs) = (&mut places[..], &mut inputs[..]);
    for lanes in blocks(0..batch.lanes, block) {
        let vectors = lanes.start / WIDTH..lanes.end.div_ceil(WIDTH);
        for &(index, all) in &streams {
            places[index] = &all[vectors.clone()];
        }
        for instruction in &code.instructions {
            instruction.run(places, inputs, lanes.clone(), memory);
        }
        for &start in spent {
            vector::fill(column(memory.adjoints, start)[vectors.clone()].as_flattened(), 0.0);
        }
    }
}
