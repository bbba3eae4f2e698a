//! Sharing work among ranks, and the periodic grid.

use std::f64::consts::TAU;
use std::ops::Range;

use ampi::Result;
use ampi::prelude::*;

/// The items, of `count`, that `rank` owns. The first ranks get one more; the last may get none.
pub fn share(count: usize, rank: usize, ranks: usize) -> Range<usize> {
    let start = |rank: usize| rank * (count / ranks) + rank.min(count % ranks);
    start(rank)..start(rank + 1)
}

/// The coordinates, from 0 to 2 pi, of cell `p` of an `n` x `n` grid.
pub fn angles(p: usize, n: usize) -> (f64, f64) {
    (TAU * (p % n) as f64 / n as f64, TAU * (p / n) as f64 / n as f64)
}

/// The weight of cell `p` in the objectives of shock and react.
pub fn weight(p: usize, n: usize) -> f64 {
    let (x, y) = angles(p, n);
    1.0 + 0.5 * (x + 2.0 * y + 0.4).sin()
}

#[inline]
pub fn before(i: usize, n: usize) -> usize {
    if i == 0 { n - 1 } else { i - 1 }
}

#[inline]
pub fn after(i: usize, n: usize) -> usize {
    if i + 1 == n { 0 } else { i + 1 }
}

/// The tags of rows on their way to the southern and the northern neighbour.
pub const SOUTHWARD: i32 = 0;
pub const NORTHWARD: i32 = 1;

/// One rank's rows of an `n` x `n` grid. The ranks that have rows form a ring.
#[derive(Clone)]
pub struct Strip {
    pub n: usize,
    pub rows: usize,
    pub cells: Range<usize>,
    pub south: usize,
    pub north: usize,
}

/// The neighbours' rows on either side of a strip.
pub struct Halo<T> {
    pub south: Vec<T>,
    pub north: Vec<T>,
}

impl Strip {
    pub fn new(world: &Comm, n: usize) -> Self {
        let (rank, ring) = (world.rank(), world.size().min(n));
        let rows = share(n, rank, world.size());
        let cells = rows.start * n..rows.end * n;
        Self { n, rows: rows.len(), cells, south: before(rank, ring), north: after(rank, ring) }
    }

    pub fn halo<T: Real>(&self) -> Halo<T> {
        Halo { south: vec![T::zero(); self.n], north: vec![T::zero(); self.n] }
    }

    /// The neighbours' rows of `field`, by sendrecv.
    pub fn exchange<T: Real>(&self, world: &Comm, field: &[T]) -> Result<Halo<T>> {
        let Strip { rows, south, north, .. } = *self;
        let mut halo = self.halo();
        if rows > 0 {
            let (first, last) = (self.row(field, 0), self.row(field, rows - 1));
            world.sendrecv(first, south, SOUTHWARD, &mut halo.north, north, SOUTHWARD)?;
            world.sendrecv(last, north, NORTHWARD, &mut halo.south, south, NORTHWARD)?;
        }
        Ok(halo)
    }

    #[inline]
    pub fn row<'a, T>(&self, field: &'a [T], j: usize) -> &'a [T] {
        &field[j * self.n..][..self.n]
    }

    /// Rows `j - 1`, `j` and `j + 1`.
    #[inline]
    pub fn around<'a, T>(&self, field: &'a [T], halo: &'a Halo<T>, j: usize) -> [&'a [T]; 3] {
        let south = if j == 0 { self.row(&halo.south, 0) } else { self.row(field, j - 1) };
        let north = if j + 1 == self.rows { self.row(&halo.north, 0) } else { self.row(field, j + 1) };
        [south, self.row(field, j), north]
    }
}
