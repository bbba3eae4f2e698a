//! A sweep's numbers: `W` for each id.

use crate::record::lifetimes::Lifetimes;
use crate::record::store::{Slots, Store};
use crate::record::{Frame, Operand, Run};

/// A sweep of this many directions is limited by memory, not by decoding.
pub(super) const WIDE: usize = 4;

#[inline(always)]
pub(super) fn add<const W: usize>(a: [f64; W], b: [f64; W]) -> [f64; W] {
    std::array::from_fn(|k| a[k] + b[k])
}

/// What a sweep arrives at, and what it has kept of the ids on its way.
pub(super) type Swept<const W: usize> = (Vec<[f64; W]>, Store<[f64; W]>);

pub(super) type Numbers<'a, const W: usize> = Slots<'a, [f64; W]>;

impl<const W: usize> Numbers<'_, W> {
    #[inline(always)]
    pub fn add(self, id: u64, numbers: [f64; W]) {
        let slot = self.at(id);
        slot.set(add(slot.get(), numbers));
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
    pub fn gather(
        self,
        frame: &Frame<'_>,
        places: &Lifetimes,
        mut numbers: &mut [[f64; W]],
        constant: impl Fn(f64) -> [f64; W],
    ) {
        for run in frame.runs() {
            let own = numbers.split_off_mut(..run.len as usize).expect("one entry for each operand");
            match run {
                Run { first: Operand::Active(first), stride: 1, .. } => self.get_all(places.at(first), own),
                _ => own.iter_mut().zip(run.operands()).for_each(|(number, operand)| {
                    *number = match operand {
                        Operand::Active(id) => self.at(places.at(id)).get(),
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
