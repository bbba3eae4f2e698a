//! What a rank computes between its calls, for any kind of number. Values stay near 1, so that rounding
//! errors stay far below a wrong derivative.

use std::ops::{Add, Mul};

use super::program::{Buffer, Fill, Formula, REGISTERS, Shape, Solve};

pub trait Number: Copy + Add<Output = Self> + Mul<Output = Self> {
    fn of(value: f64) -> Self;
    fn sine(self) -> Self;
    fn exponential(self) -> Self;
    fn reciprocal(self) -> Self;
    /// Their mean in a tie.
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
    fn exceeds(self, other: Self) -> bool;
    /// The same value without its derivatives.
    fn frozen(self) -> Self;

    /// Exactly `value`, with this number's derivatives.
    fn levelled(self, value: f64) -> Self {
        self + Self::of(-1.0) * self.frozen() + Self::of(value)
    }
}

/// An element of any shape: two numbers and a whole-number label. What the shape lacks is zero.
pub type Item<N> = [N; 3];
pub const LABEL: usize = 2;

fn scramble(salt: usize, index: usize) -> u64 {
    fastrand::Rng::with_seed((salt as u64) << 32 | index as u64).u64(..)
}

/// A number of either sign, from 0.25 to 0.75 in size.
pub fn weight(salt: usize, index: usize) -> f64 {
    let centred = (scramble(salt, index) >> 11) as f64 / (1u64 << 53) as f64 - 0.5;
    centred + 0.25f64.copysign(centred)
}

fn lanes(shape: Shape) -> &'static [usize] {
    match shape {
        Shape::Scalar | Shape::Plain => &[0],
        Shape::Array => &[0, 1],
        Shape::Struct => &[0, 1, LABEL],
        Shape::Located => &[0, LABEL],
    }
}

pub fn blend<N: Number>(left: Item<N>, right: Item<N>) -> Item<N> {
    [left[0] + right[0] + N::of(0.25) * left[0] * right[0], left[1], left[LABEL]]
}

/// Composes two maps `x -> a x + b`, and keeps the later label.
pub fn compose<N: Number>(left: Item<N>, right: Item<N>) -> Item<N> {
    [left[0] * right[0], left[0] * right[1] + left[1], right[LABEL]]
}

/// A fragile solver fails where its first operand is above this.
pub const FRAGILE_ABOVE: f64 = 0.123;
/// The rate at which a fixed point converges, for each unit of its first operand.
pub const RATE: f64 = 0.02;
/// How much of the solution of the member below goes into a member's linear equations.
pub const COUPLING: f64 = 0.5;

pub fn penalty<N: Number>([p, q]: [N; 2]) -> N {
    p * p + N::of(-0.5) * q
}

pub struct Registers<N> {
    numbers: [N; REGISTERS],
    /// A constant that the program reads from outside itself.
    capture: N,
}

impl<N: Number> Registers<N> {
    pub fn new(inputs: &[N], capture: N) -> Self {
        Self {
            numbers: std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(N::of(0.3))),
            capture,
        }
    }

    /// The first is from -1 to 1, and the second from 1 to 3.
    pub fn operands(&self, solve: &Solve) -> [N; 2] {
        [self.numbers[solve.registers[1]].sine(), N::of(2.0) + self.numbers[solve.registers[2]].sine()]
    }

    pub fn take_result(&mut self, solve: &Solve, result: N) {
        let register = &mut self.numbers[solve.registers[0]];
        *register = (*register + N::of(0.25) * result).sine();
    }

    pub fn compute(&mut self, formula: Formula, registers: [usize; 3]) {
        let [old, a, b] = registers.map(|index| self.numbers[index]);
        self.numbers[registers[0]] = match formula {
            Formula::Product => (old + a * b).sine(),
            Formula::Quotient => (old + a) * (N::of(2.0) + b * b).reciprocal(),
            Formula::Exponential => old * (N::of(-0.5) * a * a).exponential(),
            Formula::Maximum => N::of(0.5) * (old + a.larger(b)),
            Formula::Branch if a.exceeds(b) => (old + a).sine(),
            Formula::Branch => N::of(0.5) * (old * b + a),
            Formula::Constant => N::of(0.4),
            Formula::Tie => {
                let [level_old, a, b] = [old, a, b].map(|number| number.levelled(0.5));
                (old + a.larger(b) * level_old.smaller(a)).sine()
            }
            Formula::Captured => (old + self.capture * a).sine(),
        };
    }

    /// All that `buffer` has in memory before its call.
    pub fn fill(&self, buffer: &Buffer, shape: Shape) -> Vec<Item<N>> {
        let number = |index: usize| {
            let (register, constant) =
                (self.numbers[(buffer.salt + index) % REGISTERS], weight(buffer.salt, index));
            match (buffer.fill, scramble(buffer.salt, index) % 4) {
                _ if shape == Shape::Plain => N::of(constant) * self.capture,
                (Fill::Fresh, _) | (Fill::Mixed, 0) => register * N::of(constant) + N::of(0.5 * constant),
                (Fill::Copies, _) | (Fill::Mixed, 1) => register,
                (Fill::Constants, _) | (Fill::Mixed, 2) => N::of(constant),
                (Fill::Mixed, _) => register.levelled(0.0),
                (Fill::Level, _) => register.levelled(0.5),
            }
        };
        let item = |index: usize| {
            let mut item = [N::of(0.0); 3];
            for &lane in lanes(shape) {
                let label = || N::of((scramble(buffer.salt, index) % 3) as f64);
                item[lane] = if lane == LABEL { label() } else { number(3 * index + lane) };
            }
            item
        };
        (0..buffer.stored).map(item).collect()
    }

    /// Mixes in every number of `items`, each with a weight of its own.
    pub fn absorb(&mut self, items: &[Item<N>], salt: usize, shape: Shape) {
        let scale = 1.0 / (items.len() as f64).sqrt();
        let numbers = items.iter().flat_map(|item| lanes(shape).iter().map(|&lane| item[lane]));
        for (index, number) in numbers.enumerate() {
            let register = &mut self.numbers[(salt + index) % REGISTERS];
            *register = *register + number * N::of(scale * weight(!salt, index));
        }
        for index in 0..items.len().min(REGISTERS) {
            let register = &mut self.numbers[(salt + index) % REGISTERS];
            *register = register.sine();
        }
    }

    pub fn output(&self, rank: usize) -> N {
        let terms =
            self.numbers.iter().enumerate().map(|(index, &register)| register * N::of(weight(rank, index)));
        terms.fold(self.numbers[0] * self.numbers[1], N::add)
    }
}
