//! Where in memory each lane of a batch finds one of its inputs.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::vector::{self, Lanes, WIDTH};

/// Lanes whose places are in arithmetic progression.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub first_lane: u32,
    pub end_lane: u32,
    pub place: u32,
    pub stride: i32,
}

impl Stretch {
    #[inline(always)]
    fn place_of(self, lane: usize) -> usize {
        (self.place as usize)
            .wrapping_add_signed((lane - self.first_lane as usize) as isize * self.stride as isize)
    }
}

pub(crate) enum Column {
    Regular(Vec<Stretch>),
    /// Places counted from `base`, so that the steps of a time loop can share one list.
    Irregular {
        base: usize,
        offsets: Rc<[u32]>,
    },
}

/// Visits a column's lanes in order.
pub(crate) enum Reader<'a> {
    /// The stretches that are not wholly passed.
    Regular(&'a [Stretch]),
    Irregular {
        base: usize,
        offsets: &'a [u32],
    },
}

impl Column {
    pub fn reader(&self) -> Reader<'_> {
        match self {
            Column::Regular(stretches) => Reader::Regular(stretches),
            Column::Irregular { base, offsets } => Reader::Irregular { base: *base, offsets },
        }
    }
}

/// Drops the stretches before the one that holds `lane`.
#[inline(always)]
fn from_lane<'a>(stretches: &mut &'a [Stretch], lane: usize) -> &'a [Stretch] {
    while stretches.first().is_some_and(|stretch| stretch.end_lane as usize <= lane) {
        *stretches = &stretches[1..];
    }
    stretches
}

/// The parts of `lanes` in each stretch: first place, stride, and position within `lanes`.
#[inline(always)]
fn parts(stretches: &[Stretch], lanes: Range<usize>) -> impl Iterator<Item = (usize, isize, Range<usize>)> {
    stretches.iter().take_while(move |stretch| (stretch.first_lane as usize) < lanes.end).map(
        move |stretch| {
            let (first, end) =
                (lanes.start.max(stretch.first_lane as usize), lanes.end.min(stretch.end_lane as usize));
            (stretch.place_of(first), stretch.stride as isize, first - lanes.start..end - lanes.start)
        },
    )
}

impl Reader<'_> {
    /// The numbers of `lanes`: where they are if they lie in a row, or else gathered into `spare`.
    #[inline(always)]
    pub fn view<'a>(&mut self, lanes: Range<usize>, memory: &'a [Cell<f64>], spare: Lanes<'a>) -> Lanes<'a> {
        if let Reader::Regular(stretches) = self {
            let stretch = from_lane(stretches, lanes.start)[0];
            let place = stretch.place_of(lanes.start);
            match (lanes.end <= stretch.end_lane as usize, stretch.stride) {
                (true, 1) => return memory[place..place + spare.len() * WIDTH].as_chunks().0,
                (true, 0) => {
                    vector::fill(&spare[0], memory[place].get());
                    return &spare[..1];
                }
                _ => {}
            }
        }
        self.gather(lanes, memory, spare.as_flattened());
        spare
    }

    #[inline(always)]
    pub fn gather(&mut self, lanes: Range<usize>, memory: &[Cell<f64>], to: &[Cell<f64>]) {
        match self {
            Reader::Regular(stretches) => {
                for (place, stride, part) in parts(from_lane(stretches, lanes.start), lanes) {
                    let to = &to[part];
                    match stride {
                        1 => vector::combine(to, &memory[place..], |_, number| number),
                        0 => vector::fill(to, memory[place].get()),
                        _ => strided(memory, place, stride, to, |from, to| to.set(from.get())),
                    }
                }
            }
            Reader::Irregular { base, offsets } => {
                indexed(&memory[*base..], &offsets[lanes], to, |from, to| to.set(from.get()));
            }
        }
    }

    /// Visits, for each lane, the entry at its position in the table that starts at its place, and its number.
    #[inline(never)]
    pub fn look_up(
        &mut self,
        lanes: Range<usize>,
        memory: &[Cell<f64>],
        positions: Lanes<'_>,
        numbers: Lanes<'_>,
        visit: impl Fn(&Cell<f64>, &Cell<f64>),
    ) {
        let each = |lane: usize, start: usize| {
            let position = vector::lane(positions, lane).get() as u32;
            visit(&memory[start + position as usize], &numbers.as_flattened()[lane]);
        };
        match self {
            Reader::Regular(stretches) => {
                for (place, stride, part) in parts(from_lane(stretches, lanes.start), lanes) {
                    part.zip(0..).for_each(|(lane, k)| each(lane, place.wrapping_add_signed(k * stride)));
                }
            }
            Reader::Irregular { base, offsets } => {
                offsets[lanes]
                    .iter()
                    .enumerate()
                    .for_each(|(lane, &offset)| each(lane, *base + offset as usize));
            }
        }
    }

    /// Adds `sign` times the numbers to their lanes' places.
    #[inline(always)]
    pub fn scatter_add(
        &mut self,
        lanes: Range<usize>,
        memory: &[Cell<f64>],
        numbers: &[Cell<f64>],
        sign: f64,
    ) {
        let add = |to: &Cell<f64>, number: &Cell<f64>| to.set(to.get() + sign * number.get());
        match self {
            Reader::Regular(stretches) => {
                for (place, stride, part) in parts(from_lane(stretches, lanes.start), lanes) {
                    let numbers = &numbers[part];
                    match stride {
                        1 => {
                            vector::combine(&memory[place..place + numbers.len()], numbers, |sum, number| {
                                sum + sign * number
                            })
                        }
                        0 => add(&memory[place], &Cell::new(vector::total(numbers))),
                        _ => strided(memory, place, stride, numbers, add),
                    }
                }
            }
            Reader::Irregular { base, offsets } => indexed(&memory[*base..], &offsets[lanes], numbers, add),
        }
    }
}

// These two gain nothing from vector instructions, and inlined they run short of registers.
#[inline(never)]
fn strided(
    memory: &[Cell<f64>],
    mut place: usize,
    stride: isize,
    lanes: &[Cell<f64>],
    visit: impl Fn(&Cell<f64>, &Cell<f64>),
) {
    let mut next = |lane| {
        visit(&memory[place], lane);
        place = place.wrapping_add_signed(stride);
    };
    let (fours, rest) = lanes.as_chunks::<4>();
    fours.iter().for_each(|four| four.iter().for_each(&mut next));
    rest.iter().for_each(next);
}

#[inline(never)]
fn indexed(
    memory: &[Cell<f64>],
    offsets: &[u32],
    lanes: &[Cell<f64>],
    visit: impl Fn(&Cell<f64>, &Cell<f64>),
) {
    let each = |(&offset, lane): (&u32, _)| visit(&memory[offset as usize], lane);
    let ((offsets, offsets_rest), (lanes, lanes_rest)) =
        (offsets.as_chunks::<4>(), lanes[..offsets.len()].as_chunks::<4>());
    offsets.iter().zip(lanes).for_each(|(offsets, lanes)| offsets.iter().zip(lanes).for_each(each));
    offsets_rest.iter().zip(lanes_rest).for_each(each);
}
