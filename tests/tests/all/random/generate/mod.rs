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
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::program::*;
use dice::{Dice, Gene, Size};

fn settings(modes: &'static [Modes]) -> impl Strategy<Value = Settings> {
    let chunk_bytes = option::weighted(0.7, prop_oneof![1..200usize, 200..5000usize]);
    let trust = prop_oneof![6 => Just(Trust::Pure), 1 => Just(Trust::Checked), 1 => Just(Trust::Changing)];
    let rarer = (option::weighted(0.1, 0..840usize), trust, proptest::bool::weighted(0.03), select(modes));
    (chunk_bytes, any::<[bool; 4]>(), any::<u64>().no_shrink(), rarer).prop_map(
        |(chunk_bytes, [allreduced, shared, synchronous, wide], schedule, (laggard, trust, saved, modes))| {
            Settings {
                chunk_bytes,
                allreduced,
                shared,
                synchronous,
                schedule,
                wide,
                laggard,
                modes,
                trust,
                saved,
            }
        },
    )
}

/// Programs on so many `ranks`, in which the share `large` of calls is too large to be sent eagerly, and twice that
/// share is so in wide sweeps.
pub fn programs(ranks: RangeInclusive<usize>, large: f64) -> impl Strategy<Value = Program> {
    grown(ranks, large, [3, 6], &[Modes::All])
}

/// Programs of a few calls on a few ranks, each checked in half of the modes. They cost a tenth as much.
pub fn small_programs() -> impl Strategy<Value = Program> {
    grown(2..=4, 0.002, [1, 5], &[Modes::Sweeps, Modes::Compiled])
}

fn grown(
    ranks: RangeInclusive<usize>,
    large: f64,
    [most_rounds, most_genes]: [usize; 2],
    modes: &'static [Modes],
) -> impl Strategy<Value = Program> {
    let size = (0.0..1.0).prop_map(move |draw: f64| match (1.0 - draw) / large {
        ..1.0 => Size::Large,
        ..3.0 => Size::Medium,
        _ => Size::Small,
    });
    let gene = (0..KINDS, 0..=Gene::MOST_VARIETY, size, any::<u64>().no_shrink())
        .prop_map(|(kind, variety, size, seed)| Gene { kind, variety, size, seed });
    use Shape::*;
    let shape = select(&[Scalar, Scalar, Scalar, Array, Array, Struct, Located, Plain]);
    let rounds = vec((shape, select(&[1, 1, 2]), vec(gene, 1..=most_genes)), 1..=most_rounds);
    (ranks, settings(modes), rounds).prop_map(|(ranks, mut settings, rounds)| {
        settings.laggard = settings.laggard.map(|rank| rank % ranks);
        let world = Group { communicator: 0, members: (0..ranks).collect(), topology: None };
        let (communicators, groups) = (vec![Origin::World], vec![world]);
        let mut program = Program { ranks, settings, communicators, groups, rounds: Vec::new() };
        let mut serial = 0;
        for (shape, passes, genes) in rounds {
            let (mut steps, mut open, mut streams) = (Vec::new(), vec![Vec::new(); ranks], Vec::new());
            for (index, gene) in genes.iter().enumerate() {
                let (program, dice) = (&mut program, Dice::new(gene, &mut serial));
                let mut builder = Builder {
                    program,
                    shape,
                    steps: &mut steps,
                    open: &mut open,
                    streams: &mut streams,
                    dice,
                };
                builder.grow(gene.kind);
                builder.complete(index + 1 == genes.len());
                builder.finish_streams(index + 1 == genes.len());
            }
            program.rounds.push(Round { shape, passes, steps });
        }
        program
    })
}

const KINDS: usize = 15 + collectives::CALLS;

/// Adds one gene's steps to a round.
struct Builder<'a> {
    program: &'a mut Program,
    shape: Shape,
    steps: &'a mut Vec<Step>,
    /// The steps whose requests each rank has yet to complete.
    open: &'a mut [Vec<usize>],
    /// The steps whose streams have yet to finish.
    streams: &'a mut Vec<usize>,
    dice: Dice<'a>,
}

impl Builder<'_> {
    fn grow(&mut self, kind: usize) {
        match kind {
            0..3 => self.compute(),
            3..7 => self.messages(),
            7 => self.null_peers(),
            8..10 => self.race(),
            10..12 => self.race_around_collective(),
            12 => self.window(),
            13 => self.streams(),
            14 => self.solve(),
            _ => self.collective(kind - 15),
        }
    }

    fn compute(&mut self) {
        use Formula::*;
        for rank in 0..self.program.ranks {
            let formula =
                self.dice.pick(&[Product, Quotient, Exponential, Maximum, Branch, Constant, Tie, Captured]);
            let registers = self.dice.registers();
            self.steps.push(Step::Compute { rank, formula, registers });
        }
    }

    fn solve(&mut self) {
        use Solver::*;
        let (group, size) = self.group();
        let solver = self.dice.pick(&[Function, SharedFunction, Linear, FixedPoint]);
        let recovery = self.dice.pick(&[
            None,
            Some(Recovery::Penalty),
            Some(Recovery::Penalty),
            Some(Recovery::Refusal),
        ]);
        let fragile = recovery.map(|recovery| (self.dice.below(size), recovery));
        self.complete(true);
        self.finish_streams(recovery == Some(Recovery::Refusal));
        let (registers, scale) = (self.dice.registers(), self.dice.pick(&[1.0, 1e6, 1e6]));
        self.steps.push(Step::Solve(Solve { group, solver, registers, scale, fragile }));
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
                // Many programs do without polling, as saved tapes with it may be swept in another way.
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
