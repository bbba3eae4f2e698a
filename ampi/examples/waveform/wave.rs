//! Acoustic waves in a square of rock, whose rows are split among the ranks. Units are km and s.

use std::f64::consts::PI;
use std::ops::Range;

use ampi::prelude::*;
use ampi::{Error, Moment, Result, TimeStep};

/// Cells along a side.
pub const N: usize = 72;
/// Cells at each edge that absorb the waves.
pub const SPONGE: usize = 10;
pub const STEPS: usize = 220;
const DX: f64 = 0.02;
const DT: f64 = 0.005;
/// The source's peak frequency.
const HERTZ: f64 = 8.0;

/// The Ricker wavelet.
pub fn wavelet(step: usize) -> f64 {
    let phase = (PI * (HERTZ * step as f64 * DT - 1.1)).powi(2);
    (1.0 - 2.0 * phase) * (-phase).exp()
}

/// Cells evenly spaced on the square just inside the sponge.
pub fn stations(count: usize) -> impl Iterator<Item = usize> {
    let (low, high) = (SPONGE + 1, N - SPONGE - 2);
    let side = high - low;
    (0..count).map(move |k| {
        let along = (2 * k + 1) * 2 * side / count;
        let d = along % side;
        let (column, row) =
            [(low + d, low), (high, low + d), (high - d, high), (low, high - d)][along / side];
        row * N + column
    })
}

/// One rank's part of one experiment. Its state is the pressure in its cells, now and a step ago.
#[derive(Clone)]
pub struct Shot {
    world: Comm,
    pub cells: Range<usize>,
    damping: Vec<f64>,
    /// These two count from the rank's first cell.
    source: Option<usize>,
    receivers: Vec<usize>,
}

impl Shot {
    pub fn new(world: &Comm, source: usize, receivers: impl Iterator<Item = usize>) -> Self {
        let cells = world.rank() * N / world.size() * N..(world.rank() + 1) * N / world.size() * N;
        let depth = |i: usize| SPONGE.saturating_sub(i.min(N - 1 - i)) as f64 / SPONGE as f64;
        let damping = cells.clone().map(|p| 0.3 * (depth(p % N).powi(2) + depth(p / N).powi(2))).collect();
        let own = |cell: usize| cells.contains(&cell).then(|| cell - cells.start);
        let (source, receivers) = (own(source), receivers.filter_map(own).collect());
        Shot { world: world.clone(), cells, damping, source, receivers }
    }

    pub fn at_rest<T: Real>(&self) -> Vec<T> {
        vec![T::zero(); 2 * self.cells.len()]
    }

    /// One leapfrog step. Returns what this rank's receivers hear.
    pub fn advance<T: Real>(&self, state: &mut [T], velocity: &[T], amplitude: T) -> Result<Vec<T>> {
        let (world, len) = (&self.world, self.cells.len());
        let (now, before) = state.split_at_mut(len);
        let (up, down) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&r| r < world.size()));
        let mut p = [&[T::zero(); N], &*now, &[T::zero(); N]].concat();
        world.sendrecv(&now[..N], up, 0, &mut p[N + len..], down, 0)?;
        world.sendrecv(&now[len - N..], down, 1, &mut p[..N], up, 1)?;

        for i in (0..len).filter(|i| (1..N - 1).contains(&(i % N))) {
            let (c, damping) = (i + N, self.damping[i]);
            let laplacian = p[c - 1] + p[c + 1] + p[c - N] + p[c + N] - p[c] * 4.0;
            let push = (velocity[i] * (DT / DX)).powi(2) * laplacian;
            now[i] = (p[c] * 2.0 - before[i] * (1.0 - damping) + push) * (1.0 + damping).recip();
            before[i] = p[c];
        }
        if let Some(source) = self.source {
            now[source] += amplitude;
        }
        Ok(self.receivers.iter().map(|&receiver| now[receiver]).collect())
    }
}

/// A step's data are the source's amplitude, then what the receivers measured. Its term is the misfit.
impl<T: Real> TimeStep<T> for Shot {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        let heard = self.advance(state, moment.parameters, moment.data[0])?;
        Ok(heard.iter().zip(&moment.data[1..]).map(|(&heard, &measured)| (heard - measured).powi(2)).sum())
    }
}
