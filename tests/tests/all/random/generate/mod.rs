//! Makes programs that are valid by construction.
//!
//! proptest chooses and shrinks a list of genes, and each gene grows into a few steps. All ranks follow one
//! order of steps, in which no call waits for a later gene, so no program can deadlock.

mod collectives;
mod dice;
mod groups;
mod messages;

use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::program::*;
use dice::{Dice, Gene};

/// Programs on so many `ranks`, in which the share `large` of calls is too large to be sent eagerly.
pub fn programs(ranks: RangeInclusive<usize>, large: f64) -> impl Strategy<Value = Program> {
    let chunk_bytes = proptest::option::weighted(0.7, prop_oneof![1..200usize, 200..5000usize]);
    let settings = (chunk_bytes, any::<[bool; 3]>(), any::<u64>().no_shrink()).prop_map(
        |(chunk_bytes, [allreduced, shared, synchronous], schedule)| Settings {
            chunk_bytes,
            allreduced,
            shared,
            synchronous,
            schedule,
        },
    );
    let gene = (0..KINDS, 0..=Gene::MOST_VARIETY, proptest::bool::weighted(large), any::<u64>().no_shrink())
        .prop_map(|(kind, variety, large, seed)| Gene { kind, variety, large, seed });
    use Shape::*;
    let shape = select(&[Scalar, Scalar, Scalar, Array, Array, Struct, Located, Plain]);
    let rounds = vec((shape, select(&[1, 1, 2]), vec(gene, 1..=6)), 1..=3);
    (ranks, settings, rounds).prop_map(|(ranks, settings, rounds)| {
        let world = Group { communicator: 0, members: (0..ranks).collect(), topology: None };
        let (communicators, groups) = (vec![Origin::World], vec![world]);
        let mut program = Program { ranks, settings, communicators, groups, rounds: Vec::new() };
        let mut serial = 0;
        for (shape, passes, genes) in rounds {
            let (mut steps, mut open) = (Vec::new(), vec![Vec::new(); ranks]);
            for (index, gene) in genes.iter().enumerate() {
                let (program, dice) = (&mut program, Dice::new(gene, &mut serial));
                let mut builder = Builder { program, shape, steps: &mut steps, open: &mut open, dice };
                builder.grow(gene.kind);
                builder.complete(index + 1 == genes.len());
            }
            program.rounds.push(Round { shape, passes, steps });
        }
        program
    })
}

const KINDS: usize = 10 + collectives::CALLS;

/// Adds one gene's steps to a round.
struct Builder<'a> {
    program: &'a mut Program,
    shape: Shape,
    steps: &'a mut Vec<Step>,
    /// The steps whose requests each rank has yet to complete.
    open: &'a mut [Vec<usize>],
    dice: Dice<'a>,
}

impl Builder<'_> {
    fn grow(&mut self, kind: usize) {
        match kind {
            0..2 => self.compute(),
            2..6 => self.messages(),
            6 => self.null_peers(),
            7..9 => self.race(),
            9 => self.window(),
            _ => self.collective(kind - 10),
        }
    }

    fn compute(&mut self) {
        use Formula::*;
        for rank in 0..self.program.ranks {
            let formula = self.dice.pick(&[Product, Quotient, Exponential, Maximum, Branch, Constant]);
            let registers = [0, 1, 2].map(|offset| (offset + self.dice.below(REGISTERS)) % REGISTERS);
            self.steps.push(Step::Compute { rank, formula, registers });
        }
    }

    /// Notes that the next step leaves member `rank` of `group` a request, if its `form` does.
    fn opens(&mut self, form: Form, group: usize, rank: usize) {
        if form.is_deferred() {
            self.open[self.program.groups[group].members[rank]].push(self.steps.len());
        }
    }

    /// Has each rank complete some of its requests, or `all`, in an order and a way of its own.
    fn complete(&mut self, all: bool) {
        use Completion::*;
        for (rank, open) in self.open.iter_mut().enumerate() {
            self.dice.shuffle(open);
            let due =
                if all || self.dice.one_in(4) { open.len() } else { self.dice.below(2).min(open.len()) };
            if due > 0 {
                // Polling changes how sweeps treat collectives, so many programs must do without it.
                let ways = [Wait, WaitAll, WaitAny, WaitSome, Test, TestAll, TestAny, TestSome];
                let by = self
                    .dice
                    .pick(&ways[..if self.program.settings.schedule.is_multiple_of(2) { 2 } else { 8 }]);
                self.steps.push(Step::Complete { rank, by, steps: open.drain(..due).collect() });
            }
        }
    }

    fn window(&mut self) {
        use AccessKind::*;
        use Reduction::*;
        let (group, size) = self.group();
        let mut memory = Vec::new();
        for _ in 0..size {
            let count = self.dice.count(size) + self.dice.below(3);
            memory.push(self.dice.whole_buffer(count));
        }
        let access = |dice: &mut Dice| {
            let accumulate = Accumulate(dice.pick(&[Sum, Product, Min, Max]));
            let (origin, target) = dice.pair(size);
            let count = dice.count(size).min(memory[target].count);
            let offset = dice.below(memory[target].count - count + 1);
            Access {
                kind: dice.pick(&[Put, Get, accumulate]),
                origin,
                target,
                offset,
                data: dice.source(count),
            }
        };
        let mut epochs = vec![Vec::new(); 1 + self.dice.below(2)];
        for epoch in &mut epochs {
            epoch.extend((0..=self.dice.below(6)).map(|_| access(&mut self.dice)));
            epoch.sort_by_key(|access| access.origin);
        }
        self.steps.push(Step::Window(Window { group, memory, epochs }));
    }
}
