//! What a tape does, apart from its constants and from which inputs it reads.

use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3;

use super::code::{Layout, MAX_STEP_BYTES, Source};
use super::frame::{FrameKind, HEADER_BYTES, RUN_BYTES};
use super::tape::Tape;
use super::{Chunk, Frame, Operand, Record, Run};
use crate::op::Op;

/// Operations are taken so many at a time.
const BLOCK: usize = 256;

/// Tapes with one digest are the same computation, but for their constants and inputs.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    pub digest: u128,
    /// One that is quicker to find, and tells the inputs apart too.
    exact: u128,
    pub constants: Vec<f64>,
    /// The positions of the inputs that it reads, in the order of their first use.
    pub inputs: Rc<[u32]>,
}

/// Where an operation's data has what. Reading by this takes no branch on the code, which would be mispredicted.
#[derive(Clone, Copy, Default)]
struct Fields {
    /// The bytes that must agree: the offsets, and a constant that guards or the compiler rely on.
    mask: u128,
    size: u8,
    offsets: u8,
    /// Whether it has another constant, and where.
    has_constant: bool,
    constant_at: u8,
    is_look_up: bool,
}

impl Tape {
    /// A hash of its operations, constants and inputs, if it has an outline.
    pub(crate) fn fingerprint(&self) -> Option<u128> {
        let Outline { digest, constants, inputs, .. } = self.outline(std::iter::empty())?;
        let mut hash = Xxh3::new();
        hash.update(bytemuck::cast_slice(&constants));
        hash.update(bytemuck::cast_slice(&inputs));
        Some(digest ^ hash.digest128())
    }
}

impl Fields {
    fn all() -> [Fields; 256] {
        std::array::from_fn(|code| Layout::of(code as u8).map(Fields::of).unwrap_or_default())
    }

    fn of(layout: Layout) -> Self {
        let offsets = layout.sources.iter().filter(|&&source| source == Source::Offset).count() as u8;
        let is_fixed = layout.op.is_guard() || matches!(layout.op, Op::Same | Op::Within | Op::LookUp);
        // Those have nothing else.
        let bytes = if is_fixed { layout.size } else { 4 * offsets };
        let constant = layout.constant_position().filter(|_| !is_fixed);
        Fields {
            mask: u128::MAX.unbounded_shr(128 - 8 * u32::from(bytes)),
            size: layout.size,
            offsets,
            has_constant: constant.is_some(),
            constant_at: constant.unwrap_or(0) as u8,
            is_look_up: layout.op == Op::LookUp,
        }
    }
}

enum Stretch<'a> {
    /// The codes of some operations, and where the first one's data ends in the chunk's.
    Steps(&'a [u8], usize),
    /// With where its data starts.
    Frame(Frame<'a>, usize),
}

/// `visit` gives where the data of the last of some operations starts.
fn walk<'a>(chunk: Chunk<'a>, mut visit: impl FnMut(Stretch<'a>) -> usize) {
    let mut records = chunk.records();
    while !records.is_empty() {
        let Chunk { codes, data, .. } = *records.rest();
        let codes = &codes[..codes.len().min(BLOCK)];
        let has_frame = Frame::has_code(codes.iter().fold(0, |most, &code| code.max(most)));
        let count = if has_frame {
            codes.iter().take_while(|&&code| !Frame::has_code(code)).count()
        } else {
            codes.len()
        };
        records.skip_front(count, data.len() - visit(Stretch::Steps(&codes[..count], data.len())));
        if let Some(frame) = records.frame() {
            visit(Stretch::Frame(frame, records.rest().data.len()));
        }
    }
}

/// A frame's constants, and where they are in its data.
fn constants_of(frame: &Frame<'_>) -> impl Iterator<Item = (f64, usize)> {
    frame.runs().enumerate().filter_map(|(index, run)| match run.first {
        Operand::Constant(value) => Some((value, HEADER_BYTES + index * RUN_BYTES)),
        Operand::Active(_) => None,
    })
}

/// One walk over a tape.
struct Pass {
    fields: [Fields; 256],
    /// Of the codes, and of the rest. Neither depends on where chunks end.
    hashers: [Xxh3; 2],
    constants: Vec<f64>,
    /// The first id of each table so far.
    tables: Vec<u32>,
    /// If inputs are known by the order of their first use: the place of each in that, from 1, and that order.
    ranks: Vec<u32>,
    inputs: Vec<u32>,
}

impl Pass {
    /// The inputs have the first ids.
    #[inline(always)]
    fn name(&mut self, id: u32) -> u32 {
        let Some(rank) = self.ranks.get_mut(id.wrapping_sub(1) as usize) else { return id };
        if *rank == 0 {
            self.inputs.push(id - 1);
            *rank = self.inputs.len() as u32;
        }
        *rank
    }

    fn steps(&mut self, chunk: &Chunk<'_>, codes: &[u8], mut start: usize) -> usize {
        let (mut words, mut constants, mut count) = ([0u128; BLOCK], [0.0; BLOCK], 0);
        let (mut padded, mut has_look_up) = ([0; MAX_STEP_BYTES + 8], false);
        for (word, &code) in words.iter_mut().zip(codes) {
            let fields = &self.fields[usize::from(code)];
            start -= usize::from(fields.size);
            let data = match chunk.data[start..].first_chunk() {
                Some(data) => data,
                None => {
                    padded[..chunk.data.len() - start].copy_from_slice(&chunk.data[start..]);
                    &padded
                }
            };
            *word = u128::from_le_bytes(*data.first_chunk().expect("it is long enough")) & fields.mask;
            let constant =
                data[usize::from(fields.constant_at % 32)..].first_chunk().expect("it is long enough");
            constants[count % BLOCK] = f64::from_le_bytes(*constant);
            count += usize::from(fields.has_constant);
            has_look_up |= fields.is_look_up;
        }
        if has_look_up || chunk.floor != 0 || !self.ranks.is_empty() {
            words
                .iter_mut()
                .zip(codes)
                .for_each(|(word, &code)| *word = self.rename(*word, code, chunk.floor as u32));
        }
        self.hashers[0].update(codes);
        self.hashers[1].update(bytemuck::cast_slice(&words[..codes.len()]));
        self.constants.extend(&constants[..count]);
        start
    }

    #[inline(always)]
    fn rename(&mut self, word: u128, code: u8, floor: u32) -> u128 {
        let Fields { offsets, is_look_up, .. } = self.fields[usize::from(code)];
        (0..u32::from(offsets)).fold(word, |word, index| {
            let offset = (word >> (32 * index)) as u32;
            let name = match offset + floor {
                // Which entry it was depends on the inputs.
                id if is_look_up && index == 0 => {
                    self.tables[self.tables.partition_point(|&first| first <= id) - 1]
                }
                id => self.name(id),
            };
            word ^ u128::from(offset ^ name) << (32 * index)
        })
    }

    fn frame(&mut self, frame: &Frame<'_>) {
        self.tables.extend((frame.kind == FrameKind::Table).then_some(frame.id as u32));
        let mut words = vec![frame.tag, frame.results as u32, frame.operand_count() as u32];
        for operand in frame.runs().flat_map(Run::operands) {
            words.push(self.name(if let Operand::Active(id) = operand { id as u32 } else { 0 }));
        }
        // Equal constants share a run, and so a place among the constants.
        words.extend(frame.runs().filter(|run| matches!(run.first, Operand::Constant(_))).map(|run| run.len));
        self.hashers[0].update(&[frame.kind.code()]);
        self.hashers[1].update(bytemuck::cast_slice(&words));
        self.constants.extend(constants_of(frame).map(|(value, _)| value));
    }
}

impl Tape {
    /// `None` if part of it is on disk, or an external cannot tell. All inputs were registered first. It is quicker
    /// if one of the `known` reads the very same inputs.
    pub(crate) fn outline<'a>(&self, mut known: impl Iterator<Item = &'a Outline>) -> Option<Outline> {
        (self.spilled_bytes() == 0 && self.end_id <= u64::from(u32::MAX)).then_some(())?;
        let Outline { digest: exact, constants, .. } = self.digest(0)?;
        let (digest, inputs) = match known.find(|other| other.exact == exact) {
            Some(same) => (same.digest, same.inputs.clone()),
            None => self.digest(self.inputs).map(|renamed| (renamed.digest, renamed.inputs))?,
        };
        Some(Outline { digest, exact, constants, inputs })
    }

    /// With so many inputs known by the order of their first use.
    fn digest(&self, renamed: usize) -> Option<Outline> {
        let mut pass = Pass {
            fields: Fields::all(),
            hashers: [Xxh3::new(), Xxh3::new()],
            constants: Vec::new(),
            tables: Vec::new(),
            ranks: vec![0; renamed],
            inputs: Vec::new(),
        };
        // The first operation may read the last input with no offset.
        if let Some(Record::Step(first)) = self.resident_chunks().flat_map(Chunk::records).nth(1)
            && first.layout.sources.contains(&Source::Previous)
        {
            pass.name(renamed as u32);
        }
        let mut payloads = vec![Vec::new(); self.externals.len()];
        for chunk in self.resident_chunks() {
            walk(chunk, |stretch| match stretch {
                Stretch::Steps(codes, end) => pass.steps(&chunk, codes, end),
                Stretch::Frame(frame, start) => {
                    pass.frame(&frame);
                    if frame.kind == FrameKind::External {
                        payloads[frame.tag as usize].push(frame.payload);
                    }
                    start
                }
            });
        }
        let Pass { hashers: [codes, mut rest], constants, inputs, .. } = pass;
        rest.update(&codes.digest128().to_le_bytes());
        for (external, payloads) in self.externals.iter().zip(&payloads) {
            rest.update(&external.outline(payloads)?);
        }
        Some(Outline { digest: rest.digest128(), exact: 0, constants, inputs: inputs.into() })
    }

    /// Replaces those constants of its outline for which `replacement`, given their index, has a number. Only
    /// compiling makes sense of the tape afterwards.
    pub(crate) fn replace_constants(&mut self, replacement: impl Fn(usize) -> Option<f64>) {
        let (fields, mut indices) = (Fields::all(), 0..);
        for chunk in self.resident_chunks_mut() {
            let mut places = Vec::new();
            walk(chunk.view(), |stretch| match stretch {
                Stretch::Steps(codes, end) => codes.iter().fold(end, |end, &code| {
                    let Fields { size, has_constant, constant_at, .. } = fields[usize::from(code)];
                    let start = end - usize::from(size);
                    places.extend(has_constant.then_some(start + usize::from(constant_at)));
                    start
                }),
                Stretch::Frame(frame, start) => {
                    places.extend(constants_of(&frame).map(|(_, at)| start + at));
                    start
                }
            });
            for (at, index) in places.into_iter().zip(&mut indices) {
                if let Some(value) = replacement(index) {
                    chunk.buffer[chunk.data_start + at..][..8].copy_from_slice(&value.to_le_bytes());
                }
            }
        }
    }
}
