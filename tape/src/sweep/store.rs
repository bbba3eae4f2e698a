//! Numbers for each id of a tape, allocated in blocks on first touch.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};

use crate::record::{Frame, Operand, Run};

const BLOCK_SHIFT: u32 = 13;
pub(super) const BLOCK: usize = 1 << BLOCK_SHIFT;

/// The `W` numbers of one value.
pub(super) type Slot<const W: usize> = Cell<[f64; W]>;
type Block<const W: usize> = Box<[Slot<W>; BLOCK]>;

thread_local! {
    /// Zeroed blocks left by earlier sweeps: one `Vec<Block<W>>` for each width.
    static SPARE: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

fn with_spare<const W: usize, R>(work: impl FnOnce(&mut Vec<Block<W>>) -> R) -> R {
    SPARE.with_borrow_mut(|widths| {
        if let Some(blocks) = widths.iter_mut().find_map(|blocks| blocks.downcast_mut()) {
            return work(blocks);
        }
        let mut blocks = Vec::new();
        let result = work(&mut blocks);
        widths.push(Box::new(blocks));
        result
    })
}

pub(crate) fn release() {
    SPARE.take();
}

#[cold]
fn zeroed_block<const W: usize>() -> Block<W> {
    with_spare(Vec::pop).unwrap_or_else(|| {
        vec![Cell::new([0.0; W]); BLOCK].try_into().unwrap_or_else(|_| unreachable!("the length is BLOCK"))
    })
}

/// `W` numbers for each id, zero until set.
pub(super) struct Store<const W: usize> {
    blocks: Vec<OnceCell<Block<W>>>,
}

/// A store's table of blocks, which loops keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a, const W: usize>(&'a [OnceCell<Block<W>>]);

impl<const W: usize> Store<W> {
    pub fn new(end_id: u64) -> Self {
        Store { blocks: (0..=end_id >> BLOCK_SHIFT).map(|_| OnceCell::new()).collect() }
    }

    #[inline(always)]
    pub fn slots(&self) -> Slots<'_, W> {
        Slots(&self.blocks)
    }

    /// Gives up the blocks wholly at or above `id`, which the caller has zeroed.
    #[inline]
    pub fn recycle_from(&mut self, id: u64) {
        let keep = id.div_ceil(BLOCK as u64) as usize;
        if keep < self.blocks.len() {
            with_spare(|spare| {
                spare.extend(self.blocks.drain(keep..).rev().filter_map(OnceCell::into_inner))
            });
        }
    }
}

#[inline(always)]
pub(super) fn add<const W: usize>(a: [f64; W], b: [f64; W]) -> [f64; W] {
    std::array::from_fn(|k| a[k] + b[k])
}

impl<'a, const W: usize> Slots<'a, W> {
    /// The block that holds `id`.
    #[inline(always)]
    pub fn block(self, id: u64) -> &'a [Slot<W>; BLOCK] {
        self.0[(id >> BLOCK_SHIFT) as usize].get_or_init(zeroed_block)
    }

    #[inline(always)]
    pub fn at(self, id: u64) -> &'a Slot<W> {
        &self.block(id)[id as usize % BLOCK]
    }

    #[inline(always)]
    pub fn add(self, id: u64, numbers: [f64; W]) {
        let slot = self.at(id);
        slot.set(add(slot.get(), numbers));
    }

    /// Visits the slots of `len` ids from `first` on, a piece at a time, with the piece's place among them.
    #[inline(always)]
    pub fn pieces(self, first: u64, len: usize, mut visit: impl FnMut(&[Slot<W>], std::ops::Range<usize>)) {
        let mut done = 0;
        while done < len {
            let id = first + done as u64;
            let slots = &self.block(id)[id as usize % BLOCK..];
            let count = slots.len().min(len - done);
            visit(&slots[..count], done..done + count);
            done += count;
        }
    }

    /// Copies out the numbers of consecutive ids.
    pub fn get_all(self, first: u64, numbers: &mut [[f64; W]]) {
        self.pieces(first, numbers.len(), |slots, place| {
            numbers[place].iter_mut().zip(slots).for_each(|(number, slot)| *number = slot.get());
        });
    }

    /// Sets the numbers of consecutive ids.
    pub fn set_all(self, first: u64, numbers: &[[f64; W]]) {
        self.pieces(first, numbers.len(), |slots, place| {
            numbers[place].iter().zip(slots).for_each(|(&number, slot)| slot.set(number));
        });
    }

    /// Copies out the numbers of a frame's operands, taking those of constants from `constant`.
    pub fn gather(self, frame: &Frame<'_>, mut numbers: &mut [[f64; W]], constant: impl Fn(f64) -> [f64; W]) {
        for run in frame.runs() {
            let own = numbers.split_off_mut(..run.len as usize).expect("one entry for each operand");
            match run {
                Run { first: Operand::Active(first), stride: 1, .. } => self.get_all(first, own),
                _ => own.iter_mut().zip(run.operands()).for_each(|(number, operand)| {
                    *number = match operand {
                        Operand::Active(id) => self.at(id).get(),
                        Operand::Constant(value) => constant(value),
                    }
                }),
            }
        }
    }

    /// Adds to the numbers of a frame's active operands.
    pub fn scatter_add(self, frame: &Frame<'_>, mut numbers: &[[f64; W]]) {
        for run in frame.runs() {
            let own = numbers.split_off(..run.len as usize).expect("one entry for each operand");
            match run {
                Run { first: Operand::Active(first), stride: 1, .. } => {
                    self.pieces(first, own.len(), |slots, place| {
                        own[place]
                            .iter()
                            .zip(slots)
                            .for_each(|(&number, slot)| slot.set(add(slot.get(), number)));
                    })
                }
                _ => own.iter().zip(run.operands()).for_each(|(&number, operand)| {
                    if let Operand::Active(id) = operand {
                        self.add(id, number);
                    }
                }),
            }
        }
    }
}
