//! Forward-mode numbers of second order, which owe nothing to the tape.

use std::array::from_fn;
use std::ops::{Add, Mul};

use super::arithmetic::Number;
use super::program::INPUTS;

/// One rank's inputs, and then the first input of all ranks at once.
pub const PARTIALS: usize = INPUTS + 1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Dual {
    pub value: f64,
    pub partials: [f64; PARTIALS],
    /// The derivative along a direction in all ranks' inputs.
    pub slope: f64,
    /// The derivatives of the partials along that direction.
    pub curvature: [f64; PARTIALS],
}

impl Dual {
    /// The greatest, or with the sign -1 the least. Those that tie for it have equal shares.
    pub fn best(sign: f64, all: impl IntoIterator<Item = Self>) -> Self {
        let mut all: Vec<_> = all.into_iter().collect();
        let value = sign * all.iter().map(|it| sign * it.value).fold(f64::NAN, f64::max);
        all.retain(|it| it.value == value);
        let share = Self::of(1.0 / all.len() as f64);
        Self { value, ..all.into_iter().fold(Self::default(), |sum, it| sum + share * it) }
    }

    /// Applies a function, given its value and its first and second derivative here.
    fn chain(self, value: f64, first: f64, second: f64) -> Self {
        Self {
            value,
            partials: self.partials.map(|partial| first * partial),
            slope: first * self.slope,
            curvature: from_fn(|i| first * self.curvature[i] + second * self.partials[i] * self.slope),
        }
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            partials: from_fn(|i| self.partials[i] + other.partials[i]),
            slope: self.slope + other.slope,
            curvature: from_fn(|i| self.curvature[i] + other.curvature[i]),
        }
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let half = |a: &Self, b: &Self, i: usize| a.curvature[i] * b.value + a.partials[i] * b.slope;
        Self {
            value: self.value * other.value,
            partials: from_fn(|i| self.partials[i] * other.value + self.value * other.partials[i]),
            slope: self.slope * other.value + self.value * other.slope,
            curvature: from_fn(|i| half(&self, &other, i) + half(&other, &self, i)),
        }
    }
}

impl Number for Dual {
    fn of(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    fn sine(self) -> Self {
        let (sine, cosine) = self.value.sin_cos();
        self.chain(sine, cosine, -sine)
    }

    fn exponential(self) -> Self {
        let value = self.value.exp();
        self.chain(value, value, value)
    }

    fn reciprocal(self) -> Self {
        let value = 1.0 / self.value;
        self.chain(value, -value * value, 2.0 * value * value * value)
    }

    fn larger(self, other: Self) -> Self {
        Self::best(1.0, [self, other])
    }

    fn exceeds(self, other: Self) -> bool {
        self.value > other.value
    }

    fn frozen(self) -> Self {
        Self::of(self.value)
    }
}
