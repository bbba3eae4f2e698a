//! Serial functions, each of a kind that is hard for some part of the library.

use ampi::prelude::*;

/// A function of inputs between 0.5 and 1.5.
pub trait Function {
    fn evaluate<T: Real>(&self, x: &[T]) -> T;
}

/// Two operations an input: what counts is the cost of starting and finishing.
pub struct Tiny;

impl Function for Tiny {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        x.iter().map(|&v| v * v).sum()
    }
}

pub struct Transcendental;

impl Function for Transcendental {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        x.windows(2).map(|w| (w[0].sin() * w[1]).exp() + w[0].powf(w[1]) * (w[1] + 1.0).ln()).sum()
    }
}

/// Each step needs the one before, so there is nothing to vectorise.
pub struct Recurrence {
    pub length: usize,
}

impl Function for Recurrence {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        let (mut state, mut total) = (T::one(), T::zero());
        for &drive in x.iter().cycle().take(self.length) {
            state = state * 0.9 + drive / (state * state + 1.0);
            total += state;
        }
        total
    }
}

/// Some branches go the other way at every call, so a replay is never valid.
pub struct Branches;

impl Function for Branches {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        // The pieces join smoothly, so that finite differences can check the gradient.
        x.iter().map(|&v| if v > 1.0 { v * v * v } else { v * 3.0 - 2.0 }).sum()
    }
}

/// The same branches, merged.
pub struct MergedBranches;

#[ampi::branches]
impl Function for MergedBranches {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        x.iter().map(|&v| if v > 1.0 { v * v * v } else { v * 3.0 - 2.0 }).sum()
    }
}

/// The least of some speeds, by an `if` or by `min`.
pub struct Least {
    pub by_if: bool,
}

#[ampi::branches]
impl Function for Least {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        let mut least = T::constant(1e20);
        for pair in x.windows(2) {
            let speed = (pair[0] * pair[0] + pair[1]).sqrt();
            if !self.by_if {
                least = least.min(speed);
            } else if speed < least {
                least = speed;
            }
        }
        least
    }
}

/// The squared norm of A A x, where A has eight entries a row in random columns.
pub struct Sparse {
    rows: Vec<[(usize, f64); 8]>,
}

impl Sparse {
    pub fn random(n: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self { rows: (0..n).map(|_| std::array::from_fn(|_| (random.usize(..n), random.f64()))).collect() }
    }

    fn times<T: Real>(&self, x: &[T]) -> Vec<T> {
        self.rows.iter().map(|row| row.iter().map(|&(column, entry)| x[column] * entry).sum()).collect()
    }
}

impl Function for Sparse {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        self.times(&self.times(x)).iter().map(|&v| v * v).sum()
    }
}

/// All arithmetic is on the generic scalar, but only one operation in a hundred depends on an input.
pub struct MostlyPassive {
    pub points: usize,
}

impl Function for MostlyPassive {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        let mut total = T::zero();
        for (k, &v) in x.iter().cycle().take(self.points).enumerate() {
            let at = T::constant(k as f64 / self.points as f64);
            let weight = (0..100).fold(T::one(), |sum, _| sum * at + 0.01);
            total += weight * v;
        }
        total
    }
}

/// Implicit diffusion on a square, along rows and columns in turn. Each line is a recurrence, and the lines
/// that can run side by side lie far apart in memory.
pub struct Tridiagonal;

impl Function for Tridiagonal {
    fn evaluate<T: Real>(&self, x: &[T]) -> T {
        let (n, mut u) = (x.len().isqrt(), x.to_vec());
        let mut upper = vec![T::zero(); n];
        for (along, across) in [(1, n), (n, 1)].into_iter().cycle().take(6) {
            for line in 0..n {
                let at = |i: usize| line * across + i * along;
                let (mut above, mut right) = (T::zero(), T::zero());
                for (i, upper) in upper.iter_mut().enumerate() {
                    let k = x[at(i)];
                    let pivot = (k * 2.0 + 1.0 + k * above).recip();
                    (above, right) = (-k * pivot, (u[at(i)] + k * right) * pivot);
                    (*upper, u[at(i)]) = (above, right);
                }
                for i in (1..n).rev() {
                    u[at(i - 1)] = u[at(i - 1)] - upper[i - 1] * u[at(i)];
                }
            }
        }
        u.iter().map(|&v| v * v).sum()
    }
}
