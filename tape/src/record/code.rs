//! How one operation is encoded: a code byte, and as few data bytes as the code allows.
//!
//! The code names the operation and where each operand comes from. The data holds, in this order and
//! little-endian: a 32-bit offset for each [`Source::Offset`] operand; then `a`, `b` and the result, each
//! only if it is a constant or a partial derivative reads it.

use crate::op::{Op, reads};

/// Where an operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The id just before this record's. Most temporaries are, and take no space.
    Previous,
    /// An id counted from the chunk's floor.
    Offset,
    Constant,
    Absent,
}

use Source::{Absent, Constant, Offset, Previous};

const BINARY_FORMS: [[Source; 2]; 8] = [
    [Offset, Offset],
    [Offset, Previous],
    [Previous, Offset],
    [Previous, Previous],
    [Offset, Constant],
    [Previous, Constant],
    [Constant, Offset],
    [Constant, Previous],
];
const UNARY_FORMS: [[Source; 2]; 2] = [[Offset, Absent], [Previous, Absent]];
const FIRST_UNARY_OP: u8 = Op::Neg as u8;
/// Leaves room for one more binary operation.
pub(crate) const FIRST_UNARY_CODE: u8 = 160;
/// Codes from here on are frames.
pub(crate) const FIRST_FRAME_CODE: u8 = 248;
/// The most bytes that an operation takes, code included.
pub(crate) const MAX_STEP_BYTES: usize = 33;

#[inline(always)]
pub(crate) const fn encode(op: Op, sources: [Source; 2]) -> u8 {
    let form = match sources {
        [Offset, Offset | Absent] => 0,
        [Offset, Previous] | [Previous, Absent] => 1,
        [Previous, Offset] => 2,
        [Previous, Previous] => 3,
        [Offset, Constant] => 4,
        [Previous, Constant] => 5,
        [Constant, Offset] => 6,
        _ => 7,
    };
    if op.arity() == 2 {
        op as u8 * 8 + form
    } else {
        FIRST_UNARY_CODE + (op as u8 - FIRST_UNARY_OP) * 2 + form
    }
}

/// What a code byte says about its record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    pub op: Op,
    pub sources: [Source; 2],
    /// Which of `a`, `b` and the result are stored.
    pub kept: u8,
    /// Data bytes.
    pub size: u8,
}

impl Layout {
    #[inline(always)]
    pub const fn new(op: Op, sources: [Source; 2]) -> Self {
        const fn kept(source: Source, partial_reads: u8, own: u8) -> u8 {
            match source {
                Previous | Offset => partial_reads,
                Constant => own,
                Absent => 0,
            }
        }
        let kept = kept(sources[0], op.reads()[0], reads::A) | kept(sources[1], op.reads()[1], reads::B);
        let offsets = matches!(sources[0], Offset) as u8 + matches!(sources[1], Offset) as u8;
        Layout { op, sources, kept, size: 4 * offsets + 8 * kept.count_ones() as u8 }
    }

    /// `None` for a frame's code, or one that is not in use.
    #[inline(always)]
    pub const fn of(code: u8) -> Option<Self> {
        const LAYOUTS: [Option<Layout>; 256] = {
            let mut layouts = [None; 256];
            let mut index = 0;
            while index < Op::ALL.len() * 8 {
                let (op, form) = (Op::ALL[index / 8], index % 8);
                let sources = if op.arity() == 2 { BINARY_FORMS[form] } else { UNARY_FORMS[form % 2] };
                layouts[encode(op, sources) as usize] = Some(Layout::new(op, sources));
                index += 1;
            }
            layouts
        };
        const TABLE: &[Option<Layout>; 256] = &LAYOUTS;
        TABLE[code as usize]
    }

    /// Where in the data the offset of the operand at `side` is, if it has one.
    pub fn offset_position(self, side: usize) -> Option<usize> {
        (self.sources[side] == Offset).then(|| if side == 1 && self.sources[0] == Offset { 4 } else { 0 })
    }

    /// Where in the data the constant operand is, if there is one.
    pub fn constant_position(self) -> Option<usize> {
        let side = self.sources.iter().position(|&source| source == Constant)?;
        Some(usize::from(self.size) - 8 * (self.kept >> side).count_ones() as usize)
    }

    /// Fills `data`, which is `size` bytes long.
    #[inline(always)]
    pub fn write(self, data: &mut [u8], offsets: [u32; 2], values: [f64; 3]) {
        let mut at = 0;
        for side in [0, 1] {
            if self.sources[side] == Offset {
                data[at..at + 4].copy_from_slice(&offsets[side].to_le_bytes());
                at += 4;
            }
        }
        for which in [0, 1, 2] {
            if self.kept & (1 << which) != 0 {
                data[at..at + 8].copy_from_slice(&values[which].to_le_bytes());
                at += 8;
            }
        }
    }

    /// Decodes the record `id`, whose data starts `data`.
    #[inline(always)]
    pub fn read(self, mut data: &[u8], id: u64, floor: u64) -> Step {
        let ids = [self.read_id(0, &mut data, id, floor), self.read_id(1, &mut data, id, floor)];
        let values =
            [self.read_value(0, &mut data), self.read_value(1, &mut data), self.read_value(2, &mut data)];
        Step { id, layout: self, ids, values }
    }

    #[inline(always)]
    fn read_id(self, side: usize, data: &mut &[u8], id: u64, floor: u64) -> u64 {
        match self.sources[side] {
            Offset => floor + u64::from(u32::from_le_bytes(take(data))),
            Previous => id - 1,
            Constant | Absent => 0,
        }
    }

    #[inline(always)]
    fn read_value(self, which: u8, data: &mut &[u8]) -> f64 {
        if self.kept & (1 << which) != 0 { f64::from_le_bytes(take(data)) } else { 0.0 }
    }
}

/// Splits `N` bytes off the front.
#[inline(always)]
pub(crate) fn take<const N: usize>(data: &mut &[u8]) -> [u8; N] {
    let (head, rest) = data.split_first_chunk().expect("a record lies within its chunk");
    *data = rest;
    *head
}

/// An operand of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The value with this id.
    Active(u64),
    /// A number that depends on no input.
    Constant(f64),
}

/// One recorded operation.
#[derive(Clone, Copy)]
pub struct Step {
    pub(crate) id: u64,
    pub(crate) layout: Layout,
    /// 0 for an operand that is not active.
    pub(crate) ids: [u64; 2],
    /// `a`, `b` and the result; 0 where not kept.
    pub(crate) values: [f64; 3],
}

impl Step {
    /// The id of the result.
    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The operation.
    #[inline(always)]
    pub fn op(&self) -> Op {
        self.layout.op
    }

    /// Its one or two operands.
    #[inline(always)]
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        let step = *self;
        (0..self.op().arity()).map(move |side| {
            if step.is_active(side) {
                Operand::Active(step.ids[side])
            } else {
                Operand::Constant(step.values[side])
            }
        })
    }

    /// The ids of the two operands; 0, which no value has, for a constant or absent one.
    #[inline(always)]
    pub fn operand_ids(&self) -> [u64; 2] {
        self.ids
    }

    /// The values of the two operands and of the result, where the tape keeps them.
    #[inline(always)]
    pub fn values(&self) -> [Option<f64>; 3] {
        let kept = |which: usize| (self.layout.kept & (1 << which) != 0).then_some(self.values[which]);
        [kept(0), kept(1), kept(2)]
    }

    /// The bytes that the record takes.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        1 + usize::from(self.layout.size)
    }

    #[inline(always)]
    pub(crate) fn is_active(&self, side: usize) -> bool {
        matches!(self.layout.sources[side], Previous | Offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_every_op_has_its_own_code() {
        for &op in Op::ALL {
            assert_eq!(op.arity() == 1, op as u8 >= FIRST_UNARY_OP, "binary ops come first");
            let forms: &[_] = if op.arity() == 2 { &BINARY_FORMS } else { &UNARY_FORMS };
            for &sources in forms {
                let code = encode(op, sources);
                let layout = Layout::of(code).unwrap();
                assert!(code < FIRST_FRAME_CODE && usize::from(layout.size) < MAX_STEP_BYTES);
                assert_eq!((layout.op, layout.sources), (op, sources));
            }
        }
    }
}
