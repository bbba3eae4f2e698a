//! How one operation is encoded: a code byte, and as few data bytes as the code allows.
//!
//! The code names the operation and where each operand comes from. The data holds, in this order and
//! little-endian: a 32-bit offset for each [`Source::Offset`] operand; then the operands and the result, each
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

const BINARY_FORMS: [[Source; 3]; 8] = [
    [Offset, Offset, Absent],
    [Offset, Previous, Absent],
    [Previous, Offset, Absent],
    [Previous, Previous, Absent],
    [Offset, Constant, Absent],
    [Previous, Constant, Absent],
    [Constant, Offset, Absent],
    [Constant, Previous, Absent],
];
const UNARY_FORMS: [[Source; 3]; 2] = [[Offset, Absent, Absent], [Previous, Absent, Absent]];
const FIRST_UNARY_OP: u8 = Op::Neg as u8;
pub(crate) const FIRST_UNARY_CODE: u8 = 160;
/// Earlier operations have a code for every form. From this one on, they have only those that are `LISTED`.
const FIRST_LISTED_OP: u8 = Op::Branch as u8;
pub(crate) const FIRST_LISTED_CODE: u8 = 152;
/// The codes from 243 to 247 are free.
const LISTED: [(u8, Op, [Source; 3]); 25] = [
    (152, Op::Branch, [Offset, Constant, Absent]),
    (153, Op::Branch, [Previous, Constant, Absent]),
    (154, Op::Same, [Offset, Constant, Absent]),
    (155, Op::Within, [Offset, Constant, Absent]),
    (156, Op::Select, [Offset, Offset, Offset]),
    (157, Op::Select, [Offset, Constant, Offset]),
    (158, Op::Select, [Constant, Offset, Offset]),
    (159, Op::LookUp, [Offset, Constant, Offset]),
    (226, Op::TakeLess, [Offset, Offset, Absent]),
    (227, Op::TakeGreater, [Offset, Offset, Absent]),
    (228, Op::TakeLessOrEqual, [Offset, Offset, Absent]),
    (229, Op::TakeGreaterOrEqual, [Offset, Offset, Absent]),
    (230, Op::Max, [Offset, Offset, Absent]),
    (231, Op::Max, [Offset, Constant, Absent]),
    (232, Op::Max, [Constant, Offset, Absent]),
    (233, Op::Min, [Offset, Offset, Absent]),
    (234, Op::Min, [Offset, Constant, Absent]),
    (235, Op::Min, [Constant, Offset, Absent]),
    (236, Op::Greatest, [Offset, Offset, Offset]),
    (237, Op::Greatest, [Offset, Constant, Offset]),
    (238, Op::Greatest, [Constant, Offset, Offset]),
    (239, Op::Fused, [Offset, Offset, Offset]),
    (240, Op::Fused, [Offset, Constant, Offset]),
    (241, Op::WithSlope, [Offset, Offset, Absent]),
    (242, Op::WithSlope, [Constant, Offset, Absent]),
];
/// Codes from here on are frames.
pub(crate) const FIRST_FRAME_CODE: u8 = 248;
/// The most bytes that an operation takes, code included.
pub(crate) const MAX_STEP_BYTES: usize = 33;

/// Whether the operation has forms with a [`Source::Previous`].
#[inline(always)]
pub(crate) const fn takes_previous(op: Op) -> bool {
    op as u8 <= FIRST_LISTED_OP
}

#[inline(always)]
pub(crate) const fn encode(op: Op, sources: [Source; 3]) -> u8 {
    let form = match sources {
        [Offset, Offset | Absent, _] => 0,
        [Offset, Previous, _] | [Previous, Absent, _] => 1,
        [Previous, Offset, _] => 2,
        [Previous, Previous, _] => 3,
        [Offset, Constant, _] => 4,
        [Previous, Constant, _] => 5,
        [Constant, Offset, _] => 6,
        _ => 7,
    };
    if (op as u8) < FIRST_UNARY_OP {
        return op as u8 * 8 + form;
    } else if (op as u8) < FIRST_LISTED_OP {
        return FIRST_UNARY_CODE + (op as u8 - FIRST_UNARY_OP) * 2 + form;
    }
    let mut index = 0;
    loop {
        let (code, listed, [a, b, _]) = LISTED[index];
        if listed as u8 == op as u8 && a as u8 == sources[0] as u8 && b as u8 == sources[1] as u8 {
            return code;
        }
        index += 1;
    }
}

/// What a code byte says about its record.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    pub op: Op,
    pub sources: [Source; 3],
    /// Which of the operands and the result are stored.
    pub kept: u8,
    /// Data bytes.
    pub size: u8,
}

impl Layout {
    #[inline(always)]
    pub const fn new(op: Op, sources: [Source; 3]) -> Self {
        const fn kept(source: Source, partial_reads: u8, own: u8) -> u8 {
            match source {
                Previous | Offset => partial_reads,
                Constant => own,
                Absent => 0,
            }
        }
        let kept = kept(sources[0], op.reads()[0], reads::A) | kept(sources[1], op.reads()[1], reads::B);
        let offsets = matches!(sources[0], Offset) as u8
            + matches!(sources[1], Offset) as u8
            + matches!(sources[2], Offset) as u8;
        Layout { op, sources, kept, size: 4 * offsets + 8 * kept.count_ones() as u8 }
    }

    /// `None` for a frame's code, or one that is not in use.
    #[inline(always)]
    pub const fn of(code: u8) -> Option<Self> {
        const LAYOUTS: [Option<Layout>; 256] = {
            let mut layouts = [None; 256];
            let mut index = 0;
            while index < FIRST_LISTED_OP as usize * 8 {
                let (op, form) = (Op::ALL[index / 8], index % 8);
                let sources = if op.arity() == 2 { BINARY_FORMS[form] } else { UNARY_FORMS[form % 2] };
                layouts[encode(op, sources) as usize] = Some(Layout::new(op, sources));
                index += 1;
            }
            index = 0;
            while index < LISTED.len() {
                let (code, op, sources) = LISTED[index];
                layouts[code as usize] = Some(Layout::new(op, sources));
                index += 1;
            }
            layouts
        };
        const TABLE: &[Option<Layout>; 256] = &LAYOUTS;
        TABLE[code as usize]
    }

    /// Where in the data the offset of the operand at `side` is, if it has one.
    pub fn offset_position(self, side: usize) -> Option<usize> {
        let earlier = self.sources[..side].iter().filter(|&&source| source == Offset);
        (self.sources[side] == Offset).then(|| 4 * earlier.count())
    }

    /// Where in the data the constant operand is, if there is one.
    pub fn constant_position(self) -> Option<usize> {
        let side = self.sources.iter().position(|&source| source == Constant)?;
        Some(usize::from(self.size) - 8 * (self.kept >> side).count_ones() as usize)
    }

    /// Fills `data`, which is `size` bytes long.
    #[inline(always)]
    pub fn write(self, data: &mut [u8], offsets: [u32; 3], values: [f64; 4]) {
        let mut at = 0;
        for side in [0, 1, 2] {
            if self.sources[side] == Offset {
                data[at..at + 4].copy_from_slice(&offsets[side].to_le_bytes());
                at += 4;
            }
        }
        for which in [0, 1, 2, 3] {
            if self.kept & (1 << which) != 0 {
                data[at..at + 8].copy_from_slice(&values[which].to_le_bytes());
                at += 8;
            }
        }
    }

    /// Decodes the record `id`, whose data starts `data`.
    #[inline(always)]
    pub fn read(self, mut data: &[u8], id: u64, floor: u64) -> Step {
        let ids = [
            self.read_id(0, &mut data, id, floor),
            self.read_id(1, &mut data, id, floor),
            self.read_id(2, &mut data, id, floor),
        ];
        let values = [
            self.read_value(0, &mut data),
            self.read_value(1, &mut data),
            self.read_value(2, &mut data),
            self.read_value(3, &mut data),
        ];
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

/// The constant of a branch at the place with this index.
#[inline(always)]
pub(crate) fn mark(place: u32, outcome: bool) -> f64 {
    let size = f64::from(place) + 1.0;
    if outcome { size } else { -size }
}

/// The index of the place that a mark of this size names.
#[inline(always)]
pub(crate) fn place_of(size: f64) -> usize {
    (size as usize).wrapping_sub(1)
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
    pub(crate) ids: [u64; 3],
    /// The three operands and the result; 0 where not kept.
    pub(crate) values: [f64; 4],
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

    /// Its one to three operands.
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

    /// The ids of the three operands; 0, which no value has, for a constant or absent one.
    #[inline(always)]
    pub fn operand_ids(&self) -> [u64; 3] {
        self.ids
    }

    /// The values of the three operands and of the result, where the tape keeps them.
    #[inline(always)]
    pub fn values(&self) -> [Option<f64>; 4] {
        let kept = |which: usize| (self.layout.kept & (1 << which) != 0).then_some(self.values[which]);
        [kept(0), kept(1), kept(2), kept(3)]
    }

    /// For a [`Branch`](Op::Branch): the index of its [`Place`](super::Place), and the outcome that it guards.
    #[inline(always)]
    pub fn branch(&self) -> Option<(usize, bool)> {
        let mark = self.values[1];
        (self.op() == Op::Branch).then(|| (place_of(mark.abs()), mark > 0.0))
    }

    /// The bytes that the record takes.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        1 + usize::from(self.layout.size)
    }

    /// Its constant operand, if it has one.
    #[inline(always)]
    pub(crate) fn constant(&self) -> f64 {
        if self.is_active(0) { self.values[1] } else { self.values[0] }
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
            let listed = LISTED.iter().filter(|listed| listed.1 == op).map(|listed| listed.2);
            let forms = match op as u8 {
                ..FIRST_UNARY_OP => BINARY_FORMS.to_vec(),
                FIRST_UNARY_OP..FIRST_LISTED_OP => UNARY_FORMS.to_vec(),
                _ => listed.collect(),
            };
            assert_eq!(forms.is_empty(), matches!(op, Op::MaxShare | Op::MinShare), "{op:?}");
            for sources in forms {
                assert_eq!(sources.iter().filter(|&&source| source != Absent).count(), op.arity(), "{op:?}");
                let code = encode(op, sources);
                let layout = Layout::of(code).unwrap();
                assert!(code < FIRST_FRAME_CODE && usize::from(layout.size) < MAX_STEP_BYTES);
                assert_eq!((layout.op, layout.sources), (op, sources));
            }
        }
    }
}
