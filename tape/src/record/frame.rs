//! Frames: the records that are not elementary operations, and may have any size.
//!
//! The data is, little-endian: its own length (u64), the number of results (u64), a tag (u32), the number
//! of runs (u32), the runs, the payload, and the length again, so that it can be entered from either end.

use super::code::{FIRST_FRAME_CODE, Operand, take};

/// The data bytes of a frame with no runs and no payload.
pub(crate) const EMPTY_FRAME_BYTES: usize = 32;
/// Those before the runs.
pub(crate) const HEADER_BYTES: usize = 24;
pub(crate) const RUN_BYTES: usize = 16;

/// What a frame stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FrameKind {
    /// The results are inputs of the tape; the payload holds their values.
    Inputs,
    /// The operands are the outputs of the tape.
    Outputs,
    /// The tag indexes the tape's externals.
    External,
    /// The result is the operand, brought within reach of a 32-bit offset.
    Copy,
    /// A section begins; the tag indexes the tape's sections.
    Enter,
    /// A section ends; the tag indexes the tape's sections.
    Leave,
    /// Ids that stand for nothing.
    Gap,
    /// The results are copies of the operands, side by side, for [look-ups](crate::record::Op::LookUp).
    Table,
}

/// The last code stands for all further kinds, which the tag tells apart.
const EXTENSION: u8 = u8::MAX;

impl FrameKind {
    pub(crate) fn code(self) -> u8 {
        FIRST_FRAME_CODE + self as u8
    }

    fn of(code: u8, tag: u32) -> Option<Self> {
        use FrameKind::*;
        let index = usize::from(code - FIRST_FRAME_CODE) + if code == EXTENSION { tag as usize } else { 0 };
        [Inputs, Outputs, External, Copy, Enter, Leave, Gap, Table].get(index).copied()
    }
}

/// Consecutive operands of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// The first operand. A constant is repeated.
    pub first: Operand,
    /// How many operands.
    pub len: u32,
    /// The step from one id to the next.
    pub stride: i32,
}

/// Stands in the stride's place in a run of constants.
const CONSTANT_MARK: i32 = i32::MIN;

impl Run {
    pub(crate) fn single(first: Operand) -> Self {
        Run { first, len: 1, stride: 0 }
    }

    /// The operands, in order.
    #[inline]
    pub fn operands(self) -> impl Iterator<Item = Operand> {
        (0..i64::from(self.len)).map(move |k| match self.first {
            Operand::Active(id) => Operand::Active(id.wrapping_add_signed(k * i64::from(self.stride))),
            constant => constant,
        })
    }

    fn to_bytes(self) -> [u8; RUN_BYTES] {
        let (first, stride) = match self.first {
            Operand::Active(id) => (id, self.stride),
            Operand::Constant(value) => (value.to_bits(), CONSTANT_MARK),
        };
        (u128::from(first) | u128::from(self.len) << 64 | u128::from(stride as u32) << 96).to_le_bytes()
    }

    fn from_bytes(bytes: &[u8; RUN_BYTES]) -> Self {
        let bits = u128::from_le_bytes(*bytes);
        let (first, len, stride) = (bits as u64, (bits >> 64) as u32, (bits >> 96) as i32);
        match stride {
            CONSTANT_MARK => Run { first: Operand::Constant(f64::from_bits(first)), len, stride: 0 },
            _ => Run { first: Operand::Active(first), len, stride },
        }
    }
}

/// A record with any number of operands and results, and a payload.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// What it stands for.
    pub kind: FrameKind,
    /// The id of its first result. A frame with no results still takes one id.
    pub id: u64,
    /// How many results.
    pub results: u64,
    /// An index whose meaning depends on the kind.
    pub tag: u32,
    /// Bytes whose meaning depends on the kind.
    pub payload: &'a [u8],
    runs: &'a [[u8; RUN_BYTES]],
}

impl<'a> Frame<'a> {
    /// Its operands, in runs.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = Run> + Clone + use<'a> {
        self.runs.iter().map(Run::from_bytes)
    }

    /// The ids of its active operands.
    #[inline]
    pub(crate) fn operand_ids(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.runs().flat_map(Run::operands).filter_map(|operand| match operand {
            Operand::Active(id) => Some(id),
            Operand::Constant(_) => None,
        })
    }

    /// How many operands.
    pub fn operand_count(&self) -> usize {
        self.runs().map(|run| run.len as usize).sum()
    }

    /// The values of an [`Inputs`](FrameKind::Inputs) frame.
    pub fn input_values(&self) -> impl Iterator<Item = f64> + use<'a> {
        self.payload.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes))
    }

    /// How many ids it takes.
    pub fn ids(&self) -> u64 {
        self.results.max(1)
    }

    /// The bytes that the record takes.
    pub fn bytes(&self) -> usize {
        1 + data_len(self.runs.len(), self.payload.len())
    }

    #[inline(always)]
    pub(crate) fn has_code(code: u8) -> bool {
        code >= FIRST_FRAME_CODE
    }

    /// Decodes a frame's whole data, if its kind is known. Its id is left for the caller to set.
    #[inline]
    pub(crate) fn read(code: u8, data: &'a [u8]) -> Option<Self> {
        let mut data = &data[8..data.len() - 8];
        let results = u64::from_le_bytes(take(&mut data));
        let tag = u32::from_le_bytes(take(&mut data));
        let run_count = u32::from_le_bytes(take(&mut data)) as usize;
        let (runs, payload) = data.split_at(run_count * RUN_BYTES);
        Some(Frame {
            kind: FrameKind::of(code, tag)?,
            id: 0,
            results,
            tag,
            payload,
            runs: runs.as_chunks().0,
        })
    }
}

pub(crate) fn data_len(runs: usize, payload: usize) -> usize {
    EMPTY_FRAME_BYTES + runs * RUN_BYTES + payload
}

/// Fills `data` but for the payload, whose place it returns.
#[inline]
pub(crate) fn write<'a>(data: &'a mut [u8], results: u64, tag: u32, runs: &[Run]) -> &'a mut [u8] {
    let len = (data.len() as u64).to_le_bytes();
    let run_count = u32::try_from(runs.len()).expect("a record has fewer than 2^32 runs of operands");
    let (header, rest) = data.split_at_mut(HEADER_BYTES);
    header[..8].copy_from_slice(&len);
    header[8..16].copy_from_slice(&results.to_le_bytes());
    header[16..20].copy_from_slice(&tag.to_le_bytes());
    header[20..].copy_from_slice(&run_count.to_le_bytes());
    let (run_bytes, rest) = rest.split_at_mut(runs.len() * RUN_BYTES);
    for (bytes, run) in run_bytes.as_chunks_mut().0.iter_mut().zip(runs) {
        *bytes = run.to_bytes();
    }
    let (payload, end) = rest.split_at_mut(rest.len() - 8);
    end.copy_from_slice(&len);
    payload
}
