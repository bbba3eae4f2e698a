//! The calls that are made of a program, and what the oracle gives for each.

use std::array::from_fn;

use super::arithmetic::{Number, Registers, weight};
use super::dual::{Dual, Event};
use super::oracle;
use super::program::{INPUTS, Modes, Program, Trust};

/// Keeps the weights here apart from those of the program's buffers.
const SALT: usize = 1 << 20;

/// Inputs and captures, and what the program returns with them.
pub struct Expected<'p> {
    pub program: &'p Program,
    point: usize,
    /// How often the captures have changed.
    pub era: usize,
    /// Each rank's part of the objective; `None` if the program returns an error.
    pub parts: Option<Vec<Dual>>,
}

/// The calls of the compiled program, in order. The last is also made on the scalar tape.
pub fn calls(program: &Program) -> Vec<Expected<'_>> {
    let repeats = (program.settings.schedule >> 8).is_multiple_of(2);
    let calls: &[_] = match program.settings.trust {
        _ if program.settings.modes == Modes::Sweeps => &[(0, 0)],
        Trust::Pure if !program.may_fail() => &[(1, 0), (0, 0)],
        Trust::Pure | Trust::Checked => &[(3, 0), (2, 0), (1, 0), (0, 0)],
        // A function earns a cheaper check by its third call. A repeated point gets the full one again.
        Trust::Changing if repeats => &[(3, 0), (2, 0), (1, 0), (1, 1), (0, 2)],
        Trust::Changing => &[(4, 0), (3, 0), (2, 0), (1, 1), (0, 1)],
    };
    calls.iter().map(|&(point, era)| Expected::new(program, point, era)).collect()
}

impl<'p> Expected<'p> {
    fn new(program: &'p Program, point: usize, era: usize) -> Self {
        let call = Self { program, point, era, parts: None };
        let registers = |rank| {
            let (values, directions) = (call.input(rank), [0, 1].map(|which| call.direction(which, rank)));
            let input =
                |index: usize| Dual { slopes: directions.map(|all| all[index]), ..Dual::of(values[index]) };
            let capture = Dual::of(call.capture(rank));
            let capture = if call.changes_on(rank) { capture.after(Event::Capture) } else { capture };
            Registers::new(&from_fn::<_, INPUTS, _>(input), capture)
        };
        Self { parts: oracle::outputs(program, (0..program.ranks).map(registers).collect()), ..call }
    }

    fn numbers(&self, salt: usize, rank: usize) -> [f64; INPUTS] {
        let is_shared = |index| index == 0 && self.program.settings.shared;
        from_fn(|index| weight(salt, if is_shared(index) { 0 } else { INPUTS * rank + index }))
    }

    pub fn input(&self, rank: usize) -> [f64; INPUTS] {
        self.numbers(SALT + self.point, rank)
    }

    /// A rank's part of the direction of each of a [`Dual`]'s slopes.
    pub fn direction(&self, which: usize, rank: usize) -> [f64; INPUTS] {
        self.numbers(2 * SALT + which, rank)
    }

    fn changes_on(&self, rank: usize) -> bool {
        self.era > 0 && !(self.program.settings.schedule >> (16 + 2 * rank)).is_multiple_of(4)
    }

    pub fn capture(&self, rank: usize) -> f64 {
        weight(3 * SALT + if self.changes_on(rank) { self.era } else { 0 }, rank)
    }

    pub fn seed(which: usize, rank: usize) -> f64 {
        // A rank that seeds nothing must still take part.
        if which == 1 && rank.is_multiple_of(2) { 0.0 } else { weight(4 * SALT + which, rank) }
    }

    pub fn total(&self) -> Dual {
        self.parts.iter().flatten().fold(Dual::of(0.0), |sum, &part| sum + part)
    }

    /// What a rank's tape gives.
    pub fn output(&self, rank: usize) -> Dual {
        let own = self.parts.as_ref().filter(|_| !self.program.settings.allreduced);
        own.map_or_else(|| self.total(), |parts| parts[rank])
    }

    /// The sum of the outputs, each times its [`seed`](Self::seed).
    pub fn seeded(&self, which: usize) -> Dual {
        let terms = (0..self.program.ranks).map(|rank| self.output(rank) * Dual::of(Self::seed(which, rank)));
        terms.fold(Dual::of(0.0), |sum, term| sum + term)
    }
}
