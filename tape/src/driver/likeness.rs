//! Compares what two runs of one computation gave.

/// The least alike is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    /// Equal, or NaN in both.
    Same,
    /// As if they had added in another order.
    Rounded,
    Unlike,
}

/// How far two entries may be apart: so much of the larger of them, plus so much of the largest of all.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub own: f64,
    pub largest: f64,
}

impl Tolerance {
    /// An entry that is the difference of larger ones has their rounding.
    pub const ROUNDING: Self = Tolerance { own: 1e-13, largest: 256.0 * f64::EPSILON };

    /// The index of the first pair that is further apart.
    pub fn first_beyond(self, a: &[f64], b: &[f64]) -> Option<usize> {
        self.first_beyond_given(largest(b), a, b)
    }

    pub fn first_beyond_given(self, largest: f64, a: &[f64], b: &[f64]) -> Option<usize> {
        let is_near = |a: f64, b: f64| {
            let difference = (a - b).abs();
            difference.is_finite() && difference <= self.own * a.abs().max(b.abs()) + self.largest * largest
        };
        a.iter().zip(b).position(|(&a, &b)| !is_same(a, b) && !is_near(a, b))
    }
}

impl Likeness {
    pub fn of(a: &[f64], b: &[f64]) -> Self {
        if a.len() != b.len() {
            Self::Unlike
        } else if are_same(a, b) {
            Self::Same
        } else if Tolerance::ROUNDING.first_beyond(a, b).is_none() {
            Self::Rounded
        } else {
            Self::Unlike
        }
    }

    /// As a number for [`Team::max`](super::Team::max).
    pub fn rank(self) -> f64 {
        f64::from(self as u8)
    }

    pub fn from_rank(rank: f64) -> Self {
        [Self::Same, Self::Rounded, Self::Unlike][(rank as usize).min(2)]
    }
}

pub(crate) fn same_bits(a: &[f64], b: &[f64]) -> bool {
    bytemuck::cast_slice::<f64, u64>(a) == bytemuck::cast_slice::<f64, u64>(b)
}

pub(crate) fn are_same(a: &[f64], b: &[f64]) -> bool {
    same_bits(a, b) || (a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| is_same(a, b)))
}

fn is_same(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan())
}

/// The greatest finite magnitude.
pub(crate) fn largest(numbers: &[f64]) -> f64 {
    numbers.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most))
}
