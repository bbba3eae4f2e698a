//! A chunk of records, and walks over it from either end.

use super::buffer::Buffer;
use super::code::{FIRST_LISTED_CODE, FIRST_UNARY_CODE, Layout, Source, Step};
use super::frame::Frame;
use crate::branch::branch;
use crate::op::Op;

/// A finished chunk. One code byte a record grows up from the buffer's start, and the records' data
/// grows down from its end.
pub(crate) struct StoredChunk {
    pub buffer: Buffer,
    pub records: usize,
    pub data_start: usize,
    pub ids: std::ops::Range<u64>,
    pub floor: u64,
}

impl StoredChunk {
    pub fn view(&self) -> Chunk<'_> {
        Chunk {
            codes: &self.buffer[..self.records],
            data: &self.buffer[self.data_start..],
            first_id: self.ids.start,
            end_id: self.ids.end,
            floor: self.floor,
        }
    }
}

/// Consecutive whole records.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub(crate) codes: &'a [u8],
    /// The last record's data comes first.
    pub(crate) data: &'a [u8],
    pub(crate) first_id: u64,
    pub(crate) end_id: u64,
    /// The id from which operand offsets count.
    pub(crate) floor: u64,
}

impl<'a> Chunk<'a> {
    /// The records, which can be walked from either end.
    pub fn records(self) -> Records<'a> {
        Records(self)
    }

    /// The bytes that the records take.
    pub fn bytes(&self) -> usize {
        self.codes.len() + self.data.len()
    }
}

/// One entry of a tape.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    /// An elementary operation.
    Step(Step),
    /// Anything else.
    Frame(Frame<'a>),
}

/// The records of a chunk that have not been walked yet.
#[derive(Clone)]
pub struct Records<'a>(Chunk<'a>);

const COMPARING: [Op; 4] = [Op::Lt, Op::Le, Op::Max, Op::Min];

/// Runs `$body` with `$layout` bound to the layout of `$code`, or else `$other`. For the common operations,
/// which are arithmetic and the first few functions, it is a constant, so that each gets straight-line code
/// of its own. The rest are taken only with `$all`; so is the layout of guards and selections, and for comparisons the
/// operation.
macro_rules! dispatch {
    ($code:ident, $all:expr, |$layout:ident| $body:block else $other:block) => {
        if $code < 16 {
            dispatch!(@ $code, [8 4 2 1], 0, $layout $body)
        } else if $code < 24 {
            dispatch!(@ $code, [4 2 1], 16, $layout $body)
        } else if $code < 32 {
            dispatch!(@ $code, [4 2 1], 24, $layout $body)
        } else if $code & !7 == FIRST_UNARY_CODE {
            dispatch!(@ $code, [4 2 1], FIRST_UNARY_CODE, $layout $body)
        } else if $code & !3 == FIRST_UNARY_CODE + 8 {
            dispatch!(@ $code, [2 1], FIRST_UNARY_CODE + 8, $layout $body)
        } else if $all && $code & !7 == FIRST_LISTED_CODE {
            dispatch!(@ $code, [4 2 1], FIRST_LISTED_CODE, $layout $body)
        } else if $all && let Some(looked_up) = Layout::of($code) {
            if let Some(index) = COMPARING.iter().position(|&op| op == looked_up.op) {
                let sources = [looked_up.sources[0], looked_up.sources[1], Source::Absent];
                branch!(index, [2 1], INDEX = 0 => {
                    let $layout = Layout { op: const { COMPARING[INDEX as usize] }, sources, ..looked_up };
                    $body
                })
            } else {
                let $layout = looked_up;
                $body
            }
        } else {
            $other
        }
    };
    (@ $code:ident, $bits:tt, $first:expr, $layout:ident $body:block) => {
        branch!($code, $bits, CODE = $first => {
            let $layout = const { Layout::of(CODE).unwrap() };
            $body
        })
    };
}

impl<'a> Records<'a> {
    /// The id of the first record left.
    pub(crate) fn first_id(&self) -> u64 {
        self.0.first_id
    }

    /// One past the id of the last record left.
    pub(crate) fn end_id(&self) -> u64 {
        self.0.end_id
    }

    /// The records left.
    pub(crate) fn rest(&self) -> &Chunk<'a> {
        &self.0
    }

    /// Passes over the last `steps` operations, which have `bytes` of data.
    #[inline(always)]
    pub(crate) fn skip_back(&mut self, steps: usize, bytes: usize) {
        let chunk = &mut self.0;
        chunk.codes = &chunk.codes[..chunk.codes.len() - steps];
        chunk.data = &chunk.data[bytes..];
        chunk.end_id -= steps as u64;
    }

    /// Whether no record is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.codes.is_empty()
    }

    /// Visits operations from the back, until a frame is next or the one with id `lowest` is done.
    /// `lowest` is at most the id of the last record left.
    #[inline(always)]
    pub fn steps_back(&mut self, lowest: u64, mut visit: impl FnMut(Step)) {
        self.zip_back::<true, _>(
            &vec![(); usize::try_from(self.0.end_id - lowest).unwrap_or(usize::MAX)],
            #[inline(always)]
            |step, ()| {
                visit(step);
                true
            },
        );
    }

    /// Visits operations from the back, each with the next item from the back of `items`. It stops before a
    /// frame, before an operation that `visit` declines, and, unless `ALL`, before one that is not common.
    #[inline(always)]
    pub(crate) fn zip_back<const ALL: bool, T>(
        &mut self,
        items: &[T],
        mut visit: impl FnMut(Step, &T) -> bool,
    ) {
        let Chunk { codes, mut data, end_id, floor, .. } = self.0;
        let most = items.len().min(codes.len());
        let (codes, items) = (&codes[codes.len() - most..], &items[items.len() - most..]);
        let mut left = most;
        while let Some(index) = left.checked_sub(1) {
            let code = codes[index];
            dispatch!(code, ALL, |layout| {
                let (own, rest) = data.split_at(layout.size.into());
                if !visit(layout.read(own, end_id - (most - index) as u64, floor), &items[index]) {
                    break;
                }
                data = rest;
            } else {
                break;
            });
            left = index;
        }
        self.skip_back(most - left, self.0.data.len() - data.len());
    }

    /// Visits operations from the front, until a frame is next. This is faster than `next`.
    #[inline(always)]
    pub fn steps(&mut self, mut visit: impl FnMut(Step)) {
        let Chunk { codes, mut data, mut first_id, floor, .. } = self.0;
        for &code in codes {
            dispatch!(code, true, |layout| {
                let (rest, own) = data.split_at(data.len() - usize::from(layout.size));
                data = rest;
                visit(layout.read(own, first_id, floor));
                first_id += 1;
            } else {
                break;
            });
        }
        self.skip_front((first_id - self.0.first_id) as usize, self.0.data.len() - data.len());
    }

    /// Passes over the first `steps` operations, which have `bytes` of data.
    #[inline(always)]
    pub(crate) fn skip_front(&mut self, steps: usize, bytes: usize) {
        let chunk = &mut self.0;
        chunk.codes = &chunk.codes[steps..];
        chunk.data = &chunk.data[..chunk.data.len() - bytes];
        chunk.first_id += steps as u64;
    }

    /// Passes over operations from the back, until a frame or the one with this id is last.
    pub(crate) fn skip_back_to(&mut self, id: u64) {
        let later = self.0.codes.iter().rev().take((self.0.end_id - 1).saturating_sub(id) as usize);
        let sizes = later.map_while(|&code| Layout::of(code)).map(|layout| usize::from(layout.size));
        let (steps, bytes) = sizes.fold((0, 0), |(steps, bytes), size| (steps + 1, bytes + size));
        self.skip_back(steps, bytes);
    }

    /// Goes back to the record with this id, and gives it if it is an operation.
    pub(crate) fn step_back_at(mut self, id: u64) -> Option<Step> {
        self.skip_back_to(id);
        while self.0.end_id > id + 1 {
            self.frame_back()?;
            self.skip_back_to(id);
        }
        match self.next_back()? {
            Record::Step(step) if step.id == id => Some(step),
            _ => None,
        }
    }

    /// Takes the first record if it is a frame.
    #[inline]
    pub fn frame(&mut self) -> Option<Frame<'a>> {
        let chunk = &mut self.0;
        let (&code, codes) = chunk.codes.split_first()?;
        Frame::has_code(code).then_some(())?;
        let len = u64::from_le_bytes(*chunk.data.last_chunk()?) as usize;
        let (rest, own) = chunk.data.split_at(chunk.data.len() - len);
        let mut frame = Frame::read(code, own)?;
        frame.id = chunk.first_id;
        *chunk = Chunk { codes, data: rest, first_id: frame.id + frame.ids(), ..*chunk };
        Some(frame)
    }

    /// Takes the last record if it is a frame.
    pub(crate) fn frame_back(&mut self) -> Option<Frame<'a>> {
        let chunk = &mut self.0;
        let (&code, codes) = chunk.codes.split_last()?;
        Frame::has_code(code).then_some(())?;
        let (own, rest) = chunk.data.split_at(u64::from_le_bytes(*chunk.data.first_chunk()?) as usize);
        let mut frame = Frame::read(code, own)?;
        frame.id = chunk.end_id - frame.ids();
        *chunk = Chunk { codes, data: rest, end_id: frame.id, ..*chunk };
        Some(frame)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let (&code, codes) = self.0.codes.split_first()?;
        let Some(layout) = Layout::of(code) else { return self.frame().map(Record::Frame) };
        let (data, own) = self.0.data.split_at(self.0.data.len() - usize::from(layout.size));
        let step = layout.read(own, self.0.first_id, self.0.floor);
        self.0 = Chunk { codes, data, first_id: step.id + 1, ..self.0 };
        Some(Record::Step(step))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.codes.len(), Some(self.0.codes.len()))
    }
}

impl DoubleEndedIterator for Records<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (&code, codes) = self.0.codes.split_last()?;
        let Some(layout) = Layout::of(code) else { return self.frame_back().map(Record::Frame) };
        let (own, data) = self.0.data.split_at(usize::from(layout.size));
        let step = layout.read(own, self.0.end_id - 1, self.0.floor);
        self.0 = Chunk { codes, data, end_id: step.id, ..self.0 };
        Some(Record::Step(step))
    }
}

impl ExactSizeIterator for Records<'_> {}
