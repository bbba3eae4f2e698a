//! A compiled tape, and how it runs.

mod batch;
mod column;
mod fold;
mod instruction;
mod vector;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

pub(super) use batch::{Constants, Kernels, scratch_for};
pub(super) use column::{Column, Stretch};
pub(super) use fold::{FOLD_BLOCK, Fold, Folds};
pub(super) use instruction::{Instruction, can_fuse, is_vectorised};
pub(super) use vector::{Vector, WIDTH};

use crate::external::{External, Flow, Pass, Port, within_pass};
use crate::record::buffer::Buffer;
use crate::record::code::place_of;
use crate::{Error, Result};

/// The places of a record's operands.
pub(super) struct Operands {
    pub column: Column,
    pub len: usize,
}

pub(super) struct Call {
    pub external: usize,
    pub operands: Operands,
    pub results: Range<usize>,
    pub payload: Vec<u8>,
}

/// A table, whose entries lie in a row from `start` on.
pub(super) struct Table {
    pub operands: Operands,
    pub start: usize,
}

pub(super) enum Stage {
    Kernels(Kernels),
    Folds(Folds),
    Table(Table),
    Call(Call),
}

/// The memory that a program runs in. Programs that take turns can pass one around.
#[derive(Default)]
pub(crate) struct Arena {
    /// Scratch registers, then values, then adjoints at the values' places.
    buffer: Buffer,
    scratch: usize,
    places: usize,
    /// A reverse sweep leaves the adjoints zero, unless it is cut short.
    has_stale_adjoints: bool,
}

/// The places at which guards have failed.
#[derive(Default)]
pub(super) struct Failures(RefCell<BTreeSet<usize>>);

impl Failures {
    #[cold]
    #[inline(never)]
    fn note(&self, flags: &[Cell<f64>]) {
        let failed = flags.chunk_by(|a, b| a == b).map(|equal| equal[0].get()).filter(|&flag| flag != 0.0);
        self.0.borrow_mut().extend(failed.map(place_of));
    }
}

struct Memory<'a> {
    scratch: &'a [Cell<f64>],
    values: &'a [Cell<f64>],
    adjoints: &'a [Cell<f64>],
    failures: &'a Failures,
}

impl Arena {
    const ALIGNMENT: usize = 64;

    /// Both lengths are multiples of `WIDTH`. A loop may read one vector past the last place.
    pub(super) fn new(scratch: usize, places: usize) -> Self {
        let places = places + WIDTH;
        let buffer = Buffer::zeroed((scratch + 2 * places) * 8 + Self::ALIGNMENT);
        Arena { buffer, scratch, places, has_stale_adjoints: false }
    }

    pub fn is_empty(&self) -> bool {
        self.places == 0
    }

    /// One that serves the programs of both.
    pub fn join(self, other: Arena) -> Arena {
        let (scratch, places) = (self.scratch.max(other.scratch), self.places.max(other.places));
        let fitting =
            [self, other].into_iter().find(|arena| (arena.scratch, arena.places) == (scratch, places));
        fitting.unwrap_or_else(|| Arena::new(scratch, places))
    }

    fn memory<'a>(&'a mut self, failures: &'a Failures) -> Memory<'a> {
        let skip = self.buffer.as_ptr().align_offset(Self::ALIGNMENT);
        let bytes = &mut self.buffer[skip..][..(self.scratch + 2 * self.places) * 8];
        let (scratch, rest) = cells(bytemuck::cast_slice_mut(bytes)).split_at(self.scratch);
        let (values, adjoints) = rest.split_at(self.places);
        Memory { scratch, values, adjoints, failures }
    }
}

fn cells(numbers: &mut [f64]) -> &[Cell<f64>] {
    Cell::from_mut(numbers).as_slice_of_cells()
}

/// A compiled [`Tape`](crate::Tape): [`replay`](Self::replay) it at new inputs, then
/// [`reverse`](Self::reverse) it. [`Compiled`](crate::driver::Compiled) does both, and records again when
/// a guard fails.
pub struct Program {
    pub(super) stages: Vec<Stage>,
    pub(super) externals: Vec<Rc<dyn External>>,
    /// The inputs have the first places.
    pub(super) inputs: usize,
    pub(super) outputs: Operands,
    /// The places and values of records' constant operands.
    pub(super) constants: Vec<(usize, f64)>,
    pub(crate) arena: Arena,
    pub(super) failures: Failures,
    pub(super) has_values: bool,
}

impl Program {
    /// Computes the outputs at `inputs`, and returns whether every guard held. If one failed, the recorded
    /// function would have taken another path there, and the outputs mean nothing. A replay runs to its
    /// end even so, for the sake of other ranks.
    ///
    /// # Errors
    /// If a slice has the wrong length, or an external record fails before any guard has.
    pub fn replay(&mut self, inputs: &[f64], outputs: &mut [f64]) -> Result<bool> {
        Error::check_length("inputs", self.inputs, inputs.len())?;
        Error::check_length("outputs", self.outputs.len, outputs.len())?;
        self.has_values = false;
        self.failures.0.get_mut().clear();
        let memory = self.arena.memory(&self.failures);
        memory.values.iter().zip(inputs).for_each(|(cell, &input)| cell.set(input));
        self.constants.iter().for_each(|&(place, value)| memory.values[place].set(value));
        let mut held = true;
        within_pass(&self.externals, Pass::Replay, 1, || {
            for stage in &mut self.stages {
                match stage {
                    Stage::Kernels(batch) => {
                        batch.forward(&memory);
                        held &= memory.failures.0.borrow().is_empty();
                    }
                    Stage::Folds(batch) => fold::forward(batch, &memory),
                    Stage::Table(Table { operands, start }) => {
                        operands.column.reader().gather(
                            0..operands.len,
                            memory.values,
                            &memory.values[*start..],
                        );
                    }
                    Stage::Call(call) => {
                        let mut port = Values { call, values: memory.values };
                        let mut flow =
                            Flow::new(&call.payload, 1, [call.operands.len, call.results.len()], &mut port);
                        flow.held = held;
                        let outcome = self.externals[call.external].replay(&mut flow);
                        held = flow.held;
                        if held {
                            outcome?;
                        }
                        if !flow.written {
                            vector::fill(&memory.values[call.results.clone()], 0.0);
                        }
                        if let Some(payload) = flow.new_payload {
                            call.payload = payload;
                        }
                    }
                }
            }
            Ok(())
        })?;
        self.outputs.gather(memory.values, outputs);
        self.has_values = held;
        Ok(held)
    }

    /// Sets `gradient` to that of the sum of `seeds[k]` times output `k`, at the latest replay's inputs.
    ///
    /// # Errors
    /// If a slice has the wrong length, an external record fails, or the latest replay did not succeed.
    pub fn reverse(&mut self, seeds: &[f64], gradient: &mut [f64]) -> Result<()> {
        Error::check_length("seeds, one for each output", self.outputs.len, seeds.len())?;
        Error::check_length("entries in the gradient", self.inputs, gradient.len())?;
        if !self.has_values {
            return Err(Error::NotReplayed);
        }
        let is_stale = std::mem::replace(&mut self.arena.has_stale_adjoints, true);
        let memory = self.arena.memory(&self.failures);
        if is_stale {
            vector::fill(memory.adjoints, 0.0);
        }
        self.outputs.scatter_add(&memory, seeds);
        within_pass(&self.externals, Pass::Reverse, 1, || {
            for stage in self.stages.iter().rev() {
                match stage {
                    Stage::Kernels(batch) => batch.reverse(&memory),
                    Stage::Folds(batch) => fold::reverse(batch, &memory),
                    Stage::Table(Table { operands, start }) => {
                        let entries = &memory.adjoints[*start..][..operands.len];
                        operands.column.reader().scatter_add(0..operands.len, memory.adjoints, entries, 1.0);
                        vector::fill(entries, 0.0);
                    }
                    Stage::Call(call) => {
                        let mut port = Adjoints { call, memory: &memory };
                        let counts = [call.results.len(), call.operands.len];
                        self.externals[call.external].pop(&mut Flow::new(
                            &call.payload,
                            1,
                            counts,
                            &mut port,
                        ))?;
                        vector::fill(&memory.adjoints[call.results.clone()], 0.0);
                    }
                }
            }
            Ok(())
        })?;
        gradient.iter_mut().zip(memory.adjoints).for_each(|(entry, cell)| *entry = cell.take());
        // Another program may have other values in these places.
        self.constants.iter().for_each(|&(place, _)| memory.adjoints[place].set(0.0));
        debug_assert!(memory.adjoints.iter().all(|cell| cell.get() == 0.0), "a sweep left an adjoint");
        self.arena.has_stale_adjoints = false;
        Ok(())
    }

    /// The index of each place at which guards failed in the latest replay.
    pub(crate) fn take_failures(&mut self) -> BTreeSet<usize> {
        self.failures.0.take()
    }

    /// Visits the constants that it has from its tape, always in the same order.
    pub(crate) fn visit_constants(&mut self, mut visit: impl FnMut(&mut f64)) {
        for stage in &mut self.stages {
            match stage {
                Stage::Kernels(batch) => batch.constants.iter_mut().for_each(|column| match column {
                    Constants::Uniform(constant) => visit(constant),
                    Constants::Varying(all) => all.as_flattened().iter().for_each(|cell| {
                        let mut constant = cell.get();
                        visit(&mut constant);
                        cell.set(constant);
                    }),
                }),
                Stage::Folds(batch) => {
                    batch.folds.iter_mut().flat_map(|fold| &mut fold.start).for_each(&mut visit)
                }
                Stage::Table(_) | Stage::Call(_) => {}
            }
        }
        self.constants.iter_mut().for_each(|(_, constant)| visit(constant));
    }

    /// Roughly the bytes that its values and adjoints take.
    pub fn bytes(&self) -> usize {
        self.arena.buffer.len()
    }
}

impl Operands {
    fn gather(&self, values: &[Cell<f64>], numbers: &mut [f64]) {
        self.column.reader().gather(0..self.len, values, cells(numbers));
    }

    fn scatter_add(&self, memory: &Memory<'_>, numbers: &[f64]) {
        let mut reader = self.column.reader();
        for (block, numbers) in numbers.chunks(FOLD_BLOCK).enumerate() {
            memory.scratch.iter().zip(numbers).for_each(|(cell, &number)| cell.set(number));
            let first = block * FOLD_BLOCK;
            reader.scatter_add(first..first + numbers.len(), memory.adjoints, memory.scratch, 1.0);
        }
    }
}

struct Values<'a> {
    call: &'a Call,
    values: &'a [Cell<f64>],
}

impl Port for Values<'_> {
    fn read(&self, numbers: &mut [f64]) {
        self.call.operands.gather(self.values, numbers);
    }

    fn write(&mut self, numbers: &[f64]) {
        self.values[self.call.results.clone()]
            .iter()
            .zip(numbers)
            .for_each(|(cell, &number)| cell.set(number));
    }
}

struct Adjoints<'a> {
    call: &'a Call,
    memory: &'a Memory<'a>,
}

impl Port for Adjoints<'_> {
    fn read(&self, numbers: &mut [f64]) {
        let results = &self.memory.adjoints[self.call.results.clone()];
        numbers.iter_mut().zip(results).for_each(|(number, cell)| *number = cell.get());
    }

    fn write(&mut self, numbers: &[f64]) {
        self.call.operands.scatter_add(self.memory, numbers);
    }
}
