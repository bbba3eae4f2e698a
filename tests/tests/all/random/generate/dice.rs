//! The random choices within a gene. The first option of each is the simplest, which shrinking moves to.

use crate::random::program::{Blocks, Buffer, Fill, Pick, REGISTERS};

#[derive(Clone, Copy, Debug)]
pub struct Gene {
    pub kind: usize,
    /// At 0 every choice takes its first option; from 4 on every choice is random.
    pub variety: u8,
    pub size: Size,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Small,
    /// MPI sends it at once, but not in eight directions.
    Medium,
    Large,
}

impl Gene {
    pub const MOST_VARIETY: u8 = 15;
}

pub struct Dice<'a> {
    gene: Gene,
    random: fastrand::Rng,
    serial: &'a mut usize,
}

impl<'a> Dice<'a> {
    pub fn new(gene: &Gene, serial: &'a mut usize) -> Self {
        Self { gene: *gene, random: fastrand::Rng::with_seed(gene.seed), serial }
    }

    /// A number that the program has not had before.
    pub fn serial(&mut self) -> usize {
        *self.serial += 1;
        *self.serial
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let choice = self.random.u32(..bound as u32) as usize;
        if self.random.u8(..4) < self.gene.variety { choice } else { 0 }
    }

    pub fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == cases - 1
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for index in 0..items.len() {
            items.swap(index, index + self.below(items.len() - index));
        }
    }

    /// Two of `size` ranks, which may be the same.
    pub fn pair(&mut self, size: usize) -> (usize, usize) {
        let first = self.below(size);
        (first, (first + 1 + self.below(size)) % size)
    }

    /// The length of a block among `ranks` ranks. Large ones pass 4 KiB, and 16 KiB where that is cheap.
    pub fn count(&mut self, ranks: usize) -> usize {
        match (self.pick(&[1, 2, 3, 0, 5]), self.gene.size) {
            (small @ 0, _) | (small, Size::Small) => small,
            (small, Size::Medium) => small + 135,
            (small, Size::Large) => small + if ranks <= 2 { 2100 } else { 520 },
        }
    }

    /// Whether a stream is longer than the 256 messages that a sweep may be ahead.
    pub fn is_long(&mut self) -> bool {
        self.gene.size != Size::Small || self.one_in(24)
    }

    pub fn registers(&mut self) -> [usize; 3] {
        [0, 1, 2].map(|offset| (offset + self.below(REGISTERS)) % REGISTERS)
    }

    pub fn whole_buffer(&mut self, count: usize) -> Buffer {
        let fill =
            self.pick(&[Fill::Fresh, Fill::Fresh, Fill::Copies, Fill::Mixed, Fill::Mixed, Fill::Constants]);
        Buffer { count, stored: count, pick: Pick::Whole, fill, salt: self.serial() }
    }

    /// A buffer or a view, to receive into.
    pub fn buffer(&mut self, count: usize) -> Buffer {
        let whole = self.whole_buffer(count);
        match self.below(6) {
            4 => {
                let (start, step) = (self.below(3), 1 + self.below(3));
                Buffer { stored: start + step * count, pick: Pick::Strided { start, step }, ..whole }
            }
            5 => {
                let stored = count + self.below(3);
                let mut places: Vec<_> = (0..stored).collect();
                self.shuffle(&mut places);
                Buffer { stored, pick: Pick::Indexed(places.split_off(stored - count)), ..whole }
            }
            _ => whole,
        }
    }

    /// A buffer or a view to send, which may name an element twice.
    pub fn source(&mut self, count: usize) -> Buffer {
        let mut buffer = self.buffer(count);
        if let Pick::Indexed(places) = &mut buffer.pick
            && count > 0
        {
            places[0] = places[self.below(count)];
        }
        buffer
    }

    /// Blocks side by side, or, if they may be `displaced`, in any order with gaps.
    pub fn blocks(&mut self, counts: Vec<usize>, displaced: bool) -> Blocks {
        if !displaced || self.below(4) == 0 {
            return Blocks { buffer: self.buffer(counts.iter().sum()), counts, displacements: None };
        }
        let (mut order, mut displacements): (Vec<_>, _) = ((0..counts.len()).collect(), counts.clone());
        self.shuffle(&mut order);
        let mut end = 0;
        for block in order {
            displacements[block] = end + self.below(2);
            end = displacements[block] + counts[block];
        }
        end += self.below(2);
        Blocks { buffer: self.buffer(end), counts, displacements: Some(displacements) }
    }

    /// Like [`blocks`](Self::blocks), to send: displaced ones may overlap.
    pub fn source_blocks(&mut self, counts: Vec<usize>, displaced: bool) -> Blocks {
        let mut blocks = self.blocks(counts, displaced);
        if self.one_in(4) {
            blocks.displacements.iter_mut().flatten().for_each(|at| *at /= 2);
        }
        Blocks { buffer: self.source(blocks.buffer.count), ..blocks }
    }
}
