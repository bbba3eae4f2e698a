//! Proves of a page from a file everything that walks and sweeps assume of a recorded chunk.

use super::{Description, PageHead};
use crate::record::code::{Layout, Source};
use crate::record::frame::{EMPTY_FRAME_BYTES, RUN_BYTES};
use crate::record::{Chunk, Frame, FrameKind, Op, Operand, Run};

type Verdict<T = ()> = Result<T, &'static str>;

fn require(holds: bool, why: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(why) }
}

const SHORT: &str = "a record leaves its page";
const UNKNOWN: &str = "unknown kind of record; a later release may have written it";
const EARLY: &str = "an operand is used before it is computed";

/// What must be known of a code to check its record without branching on it.
#[derive(Clone, Copy)]
struct Shape {
    /// Keeps those of the first two 32-bit words of the data that are offsets.
    offsets: u64,
    size: usize,
    /// Whether there is more to check: a third operand, or a place.
    is_special: bool,
}

static SHAPES: [Option<Shape>; 256] = {
    let mut shapes = [None; 256];
    let mut code = 0;
    while code < 256 {
        if let Some(layout) = Layout::of(code as u8) {
            let offsets = match layout.sources {
                [Source::Offset, Source::Offset, _] => u64::MAX,
                [Source::Offset, ..] | [_, Source::Offset, _] => u32::MAX as u64,
                _ => 0,
            };
            let is_special = layout.op.arity() == 3 || matches!(layout.op, Op::Branch);
            shapes[code] = Some(Shape { offsets, size: layout.size as usize, is_special });
        }
        code += 1;
    }
    shapes
};

pub(super) fn page(chunk: Chunk<'_>, head: &PageHead, part: &Description) -> Verdict {
    let mut state = State { part, sections: head.sections.clone(), inputs: head.start.inputs };
    let (mut id, mut end) = (chunk.first_id, chunk.data.len());
    let first_code = chunk.codes[0];
    require(id > 1 || Frame::has_code(first_code), EARLY)?;
    for (index, &code) in chunk.codes.iter().enumerate() {
        if let Some(shape) = SHAPES[usize::from(code)] {
            end = end.checked_sub(shape.size).ok_or(SHORT)?;
            let word = first_word(&chunk.data[end..]);
            let ids = |word: u64| [word >> 32, word & u64::from(u32::MAX)].map(|offset| offset + chunk.floor);
            let ([a, b], [c, d]) = (ids(word & shape.offsets), ids(word | !shape.offsets));
            require((a.max(b) < id) & (c.min(d) > 0), EARLY)?;
            if shape.is_special
                && let Some(layout) = Layout::of(code)
            {
                let step = layout.read(&chunk.data[end..], id, chunk.floor);
                require(layout.op.arity() < 3 || (1..id).contains(&step.ids[2]), EARLY)?;
                require(step.branch().is_none_or(|(place, _)| place < part.places.len()), "unknown place")?;
            }
            id += 1;
        } else {
            require(Frame::has_code(code), UNKNOWN)?;
            let mut frame = last_frame(code, &chunk.data[..end])?;
            frame.id = id;
            require(frame.ids() <= chunk.end_id.saturating_sub(id), "a record's results leave its page")?;
            let is_last = head.start.records + index as u64 + 1 == part.end.records;
            require(frame.kind != FrameKind::Outputs || is_last, "records follow the outputs")?;
            state.frame(&frame)?;
            end -= frame.bytes() - 1;
            id += frame.ids();
        }
    }
    let has_outputs = chunk.codes.last() == Some(&FrameKind::Outputs.code());
    require(has_outputs || head.end.records < part.end.records, "the tape has no outputs record")?;
    require(end == 0 && id == chunk.end_id && state.inputs == head.end.inputs, "the page's counts are wrong")
}

/// The first eight bytes, padded with zeros.
#[inline]
fn first_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The frame whose data ends `data`.
fn last_frame(code: u8, data: &[u8]) -> Verdict<Frame<'_>> {
    let len = u64::from_le_bytes(*data.last_chunk().ok_or(SHORT)?);
    require((EMPTY_FRAME_BYTES as u64..=data.len() as u64).contains(&len), SHORT)?;
    let own = &data[data.len() - len as usize..];
    require(first_word(own) == len, "a record's two lengths differ")?;
    let runs = first_word(&own[16..]) >> 32;
    require(runs * RUN_BYTES as u64 <= len - EMPTY_FRAME_BYTES as u64, "a record's operands leave it")?;
    Frame::read(code, own).ok_or(UNKNOWN)
}

struct State<'a> {
    part: &'a Description,
    sections: Vec<u32>,
    inputs: u64,
}

impl State<'_> {
    fn frame(&mut self, frame: &Frame<'_>) -> Verdict {
        require(frame.runs().all(|run| precedes(run, frame.id)), EARLY)?;
        let (operands, tag) = (frame.operand_count(), frame.tag as usize);
        let is_bare = operands == 0 && frame.results == 0;
        match frame.kind {
            FrameKind::Inputs => {
                self.inputs += frame.results;
                let is_sound = operands == 0 && frame.payload.len() as u64 == 8 * frame.results;
                require(is_sound, "inputs do not match their values")
            }
            FrameKind::Outputs => require(
                operands == self.part.values.len() && frame.results == 0,
                "outputs do not match their values",
            ),
            FrameKind::External => require(tag < self.part.externals.len(), "unknown external"),
            FrameKind::Copy => require(operands == 1 && frame.results == 1, "a copy is not of one value"),
            FrameKind::Enter => {
                self.sections.push(frame.tag);
                require(is_bare && tag < self.part.sections.len(), "unknown section")
            }
            FrameKind::Leave => {
                require(is_bare && self.sections.pop() == Some(frame.tag), "a section ends that is not open")
            }
            FrameKind::Table => {
                require(operands as u64 == frame.results, "a table does not match its entries")
            }
            FrameKind::Gap => require(operands == 0, "a gap has operands"),
        }
    }
}

fn precedes(run: Run, id: u64) -> bool {
    let Operand::Active(first) = run.first else { return run.len > 0 };
    let last = i128::from(first) + (i128::from(run.len) - 1) * i128::from(run.stride);
    run.len > 0 && (1..id).contains(&first) && (1..i128::from(id)).contains(&last)
}
