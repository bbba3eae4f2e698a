//! Forward-mode numbers of second order, which owe nothing to the tape.

use std::ops::{Add, Mul};

use super::arithmetic::Number;

/// A value with its derivatives in two random directions, which span all ranks' inputs. A gradient that is wrong in
/// any entry gives the wrong slope in such a direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dual {
    pub value: f64,
    pub slopes: [f64; 2],
    /// The derivative of one slope in the other's direction.
    pub curvature: f64,
    /// A bit for each [`Event`] that went into it.
    pub events: u8,
}

/// What only running a program can show it to hold.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    TieOfTwo,
    TieOfMore,
    Capture,
    Solution,
    Penalty,
}

impl Dual {
    pub fn after(self, event: Event) -> Self {
        Self { events: self.events | 1 << event as u8, ..self }
    }

    pub fn follows(self, event: Event) -> bool {
        self.after(event).events == self.events
    }

    /// The greatest, or with the sign -1 the least. Those that tie for it have equal shares.
    pub fn best(sign: f64, all: impl IntoIterator<Item = Self>) -> Self {
        let mut all: Vec<_> = all.into_iter().collect();
        let value = sign * all.iter().map(|it| sign * it.value).fold(f64::NAN, f64::max);
        all.retain(|it| it.value == value);
        let share = Self::of(1.0 / all.len() as f64);
        let best = Self { value, ..all.iter().fold(Self::default(), |sum, &it| sum + share * it) };
        match all.iter().any(|it| it.slopes != all[0].slopes) {
            true => best.after(if all.len() == 2 { Event::TieOfTwo } else { Event::TieOfMore }),
            false => best,
        }
    }

    /// Applies a function, given its value and its first and second derivative here.
    fn chain(self, value: f64, first: f64, second: f64) -> Self {
        let curvature = first * self.curvature + second * self.slopes[0] * self.slopes[1];
        Self { value, slopes: self.slopes.map(|slope| first * slope), curvature, ..self }
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            slopes: [self.slopes[0] + other.slopes[0], self.slopes[1] + other.slopes[1]],
            curvature: self.curvature + other.curvature,
            events: self.events | other.events,
        }
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let slope = |i: usize| self.slopes[i] * other.value + self.value * other.slopes[i];
        let half = |a: &Self, b: &Self| a.curvature * b.value + a.slopes[0] * b.slopes[1];
        Self {
            value: self.value * other.value,
            slopes: [slope(0), slope(1)],
            curvature: half(&self, &other) + half(&other, &self),
            events: self.events | other.events,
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

    fn smaller(self, other: Self) -> Self {
        Self::best(-1.0, [self, other])
    }

    fn exceeds(self, other: Self) -> bool {
        self.value > other.value
    }

    fn frozen(self) -> Self {
        Self::of(self.value)
    }
}
