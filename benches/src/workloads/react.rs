//! Reaction and diffusion: a table look-up, `exp` and `pow`.

use ampi::prelude::*;
use ampi::{Result, Table};

use super::grid::{Strip, after, angles, before, weight};
use super::stepper::take_steps;

/// Conductivities in the table.
const ENTRIES: usize = 32;

/// Rows are split. The table follows rank 0's cells among its inputs, and is broadcast.
pub struct React {
    strip: Strip,
    has_table: bool,
}

#[ampi::branches]
impl React {
    pub(super) fn new(world: &Comm, n: usize) -> Self {
        Self { strip: Strip::new(world, n), has_table: world.rank() == 0 }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        let n = self.strip.n;
        let cells = self.strip.cells.clone().map(move |p| {
            let (x, y) = angles(p, n);
            (p, 1.0 + 0.5 * (x + 0.3).sin() * (2.0 * y + 1.1).cos() + 0.3 * (3.0 * x - y + 0.7).sin())
        });
        let entry = move |m| (n * n + m, 0.1 + 0.002 * m as f64 + 0.03 * (1.0 + 0.7 * m as f64).sin());
        cells.chain((0..ENTRIES).filter(|_| self.has_table).map(entry))
    }

    /// This rank's first state, and the table.
    ///
    /// # Errors
    /// Those of the communication, as for the other methods.
    pub fn start<T: Real>(&self, world: &Comm, inputs: &[T]) -> Result<(Vec<T>, Vec<T>)> {
        let (state, own) = inputs.split_at(self.strip.cells.len());
        let mut table = own.to_vec();
        table.resize(ENTRIES, T::zero());
        world.bcast(&mut table, 0)?;
        Ok((state.to_vec(), table))
    }

    /// Overwrites `new` with the state that follows `old`.
    pub fn step<T: Real>(&self, world: &Comm, conductivities: &[T], old: &[T], new: &mut [T]) -> Result<()> {
        let (strip, n) = (&self.strip, self.strip.n);
        let halo = strip.exchange(world, old)?;
        let table = Table::new(conductivities);
        for (j, new) in new.chunks_exact_mut(n).enumerate() {
            let [south, u, north] = strip.around(old, &halo, j);
            for i in 0..n {
                let s = u[i] * 25.0 - 10.0;
                let k = if s <= 0.0 {
                    conductivities[0]
                } else if s >= 31.0 {
                    conductivities[31]
                } else {
                    let m = s.floor();
                    let low = table.at(m);
                    low + (s - m) * (table.at(m + 1.0) - low)
                };
                let diffusion = u[after(i, n)] + u[before(i, n)] + north[i] + south[i] - u[i] * 4.0;
                new[i] = u[i] + k * diffusion + ((2.0 - 2.0 / u[i]).exp() - u[i].pow(1.4)) * 0.1;
            }
        }
        Ok(())
    }

    /// The objective of the last state, the same on every rank.
    pub fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T> {
        let mut sum = T::zero();
        for (p, &u) in self.strip.cells.clone().zip(state) {
            sum += u * u * weight(p, self.strip.n);
        }
        world.allreduce_one(sum, Sum)
    }

    pub(super) fn march<T: Real>(&self, world: &Comm, inputs: &[T], steps: usize) -> Result<T> {
        let (first, table) = self.start(world, inputs)?;
        self.finish(world, &take_steps(first, steps, |old, new| self.step(world, &table, old, new))?)
    }
}
