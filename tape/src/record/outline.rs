//! What a tape does, apart from its constants and from which inputs it reads.

use xxhash_rust::xxh3::Xxh3;

use super::frame::{FrameKind, HEADER_BYTES, RUN_BYTES};
use super::tape::Tape;
use super::{Chunk, Frame, Operand, Record, Run, Step};
use crate::op::Op;

/// Tapes with one digest are the same computation, but for the other two fields.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    pub digest: u128,
    pub constants: Vec<f64>,
    /// The positions of the inputs that it reads, in the order of their first use.
    pub inputs: Vec<u32>,
}

/// Whether the compiler reads the operation's constant, or guards rely on it.
fn is_structural(op: Op) -> bool {
    op.is_guard() || matches!(op, Op::Same | Op::Within | Op::LookUp)
}

/// Gives `visit` each record, and where its data starts in the chunk's.
#[inline(always)]
fn walk<'a>(chunk: Chunk<'a>, mut visit: impl FnMut(Record<'a>, usize)) {
    let mut records = chunk.records();
    while !records.is_empty() {
        let mut start = records.rest().data.len();
        records.steps(
            #[inline(always)]
            |step| {
                start -= usize::from(step.layout.size);
                visit(Record::Step(step), start);
            },
        );
        if let Some(frame) = records.frame() {
            visit(Record::Frame(frame), records.rest().data.len());
        }
    }
}

/// Gives `visit` each of the record's constants that may differ, and where it is in the record's data.
#[inline(always)]
fn constants(record: &Record<'_>, mut visit: impl FnMut(f64, usize)) {
    match record {
        Record::Step(step) if is_structural(step.op()) => {}
        Record::Step(step) => {
            step.layout.constant_position().into_iter().for_each(|at| visit(step.constant(), at))
        }
        Record::Frame(frame) => frame.runs().enumerate().for_each(|(index, run)| {
            if let Operand::Constant(value) = run.first {
                visit(value, HEADER_BYTES + index * RUN_BYTES);
            }
        }),
    }
}

/// Hashes numbers a buffer at a time, with inputs known by when they are first used.
struct Digest {
    hasher: Xxh3,
    buffer: Vec<u64>,
    ranks: Vec<u32>,
    inputs: Vec<u32>,
}

impl Digest {
    #[inline(always)]
    fn push(&mut self, number: u64) {
        if self.buffer.len() == 1024 {
            self.flush();
        }
        self.buffer.push(number);
    }

    fn flush(&mut self) {
        self.hasher.update(bytemuck::cast_slice(&self.buffer));
        self.buffer.clear();
    }

    #[inline(always)]
    fn step(&mut self, step: Step) {
        let [a, b, c] = [self.name(step.ids[0]), self.name(step.ids[1]), self.name(step.ids[2])];
        self.push(a << 32 | b);
        self.push(c << 32 | step.op() as u64);
        if is_structural(step.op()) {
            self.push(step.constant().to_bits());
        }
    }

    fn frame(&mut self, frame: Frame<'_>) {
        self.push(u64::from(frame.tag) << 32 | u64::from(frame.kind.code()));
        self.push(frame.results);
        for operand in frame.runs().flat_map(Run::operands) {
            let name = if let Operand::Active(id) = operand { self.name(id) } else { 0 };
            self.push(name);
        }
        // Equal constants share a run, and so a place among the constants.
        frame
            .runs()
            .filter(|run| matches!(run.first, Operand::Constant(_)))
            .for_each(|run| self.push(run.len.into()));
        self.push(u64::MAX);
    }

    /// The inputs have the first ids.
    #[inline(always)]
    fn name(&mut self, id: u64) -> u64 {
        let position = id.wrapping_sub(1) as usize;
        let Some(rank) = self.ranks.get_mut(position) else { return id };
        if *rank == 0 {
            self.inputs.push(position as u32);
            *rank = self.inputs.len() as u32;
        }
        u64::from(*rank)
    }
}

impl Tape {
    /// `None` if part of it is on disk, or an external cannot tell. All inputs were registered first.
    pub(crate) fn outline(&self) -> Option<Outline> {
        (self.spilled_bytes() == 0 && self.end_id <= u64::from(u32::MAX)).then_some(())?;
        let ranks = vec![0; self.inputs];
        let mut digest = Digest { hasher: Xxh3::new(), buffer: Vec::new(), ranks, inputs: Vec::new() };
        let (mut found, mut payloads) = (Vec::new(), vec![Vec::new(); self.externals.len()]);
        for chunk in self.resident_chunks() {
            walk(
                chunk,
                #[inline(always)]
                |record, _| {
                    constants(&record, |value, _| found.push(value));
                    match record {
                        Record::Step(step) => digest.step(step),
                        Record::Frame(frame) => {
                            digest.frame(frame);
                            if frame.kind == FrameKind::External {
                                payloads[frame.tag as usize].push(frame.payload);
                            }
                        }
                    }
                },
            );
        }
        digest.flush();
        for (external, payloads) in self.externals.iter().zip(&payloads) {
            digest.hasher.update(&external.outline(payloads)?);
        }
        Some(Outline { digest: digest.hasher.digest128(), constants: found, inputs: digest.inputs })
    }

    /// Replaces those constants of its outline for which `replacement`, given their index, has a number. Only
    /// compiling makes sense of the tape afterwards.
    pub(crate) fn replace_constants(&mut self, replacement: impl Fn(usize) -> Option<f64>) {
        let mut index = 0;
        for chunk in self.resident_chunks_mut() {
            let mut changes = Vec::new();
            walk(chunk.view(), |record, start| {
                constants(&record, |_, at| {
                    changes.extend(replacement(index).map(|value| (chunk.data_start + start + at, value)));
                    index += 1;
                });
            });
            for (at, value) in changes {
                chunk.buffer[at..at + 8].copy_from_slice(&value.to_le_bytes());
            }
        }
    }
}
