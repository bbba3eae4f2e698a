//! A stencil: viscous Burgers flow on a periodic grid.

use ampi::prelude::*;
use ampi::{Result, wait_all};

use super::Stepper;
use super::grid::{NORTHWARD, SOUTHWARD, Strip, after, angles, before};

/// Rows are split, and halos exchanged without blocking. The state is this rank's u, then its v.
pub struct Burgers {
    strip: Strip,
}

impl Burgers {
    pub(super) fn new(world: &Comm, n: usize) -> Self {
        Self { strip: Strip::new(world, n) }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        let n = self.strip.n;
        let cells = || self.strip.cells.clone().map(move |p| (p, angles(p, n)));
        let u = cells().map(|(p, (x, y))| (p, 1.0 + 0.5 * x.sin() * y.cos()));
        let v = cells().map(move |(p, (x, y))| (n * n + p, 0.75 + 0.25 * x.cos() * (2.0 * y).sin()));
        u.chain(v)
    }
}

impl Stepper for Burgers {
    fn step<T: Real>(&self, world: &Comm, old: &[T], new: &mut [T]) -> Result<()> {
        let (strip, n) = (&self.strip, self.strip.n);
        if strip.rows == 0 {
            return Ok(());
        }
        let (old_u, old_v) = old.split_at(strip.cells.len());
        let (mut halo_u, mut halo_v) = (strip.halo(), strip.halo());
        let mut requests = Vec::new();
        for (field, halo) in [(old_u, &mut halo_u), (old_v, &mut halo_v)] {
            requests.push(world.irecv(&mut halo.south, strip.south, NORTHWARD)?);
            requests.push(world.irecv(&mut halo.north, strip.north, SOUTHWARD)?);
            requests.push(world.isend(strip.row(field, 0), strip.south, SOUTHWARD)?);
            requests.push(world.isend(strip.row(field, strip.rows - 1), strip.north, NORTHWARD)?);
        }
        wait_all(requests)?;

        let (new_u, new_v) = new.split_at_mut(strip.cells.len());
        for (j, (u1, v1)) in new_u.chunks_exact_mut(n).zip(new_v.chunks_exact_mut(n)).enumerate() {
            let [us, u, un] = strip.around(old_u, &halo_u, j);
            let [vs, v, vn] = strip.around(old_v, &halo_v, j);
            for i in 0..n {
                let (w, e) = (before(i, n), after(i, n));
                u1[i] = u[i] - (u[i] * (u[i] - u[w]) + v[i] * (u[i] - us[i])) * 0.2
                    + (u[e] + u[w] + un[i] + us[i] - u[i] * 4.0) * 0.05;
                v1[i] = v[i] - (u[i] * (v[i] - v[w]) + v[i] * (v[i] - vs[i])) * 0.2
                    + (v[e] + v[w] + vn[i] + vs[i] - v[i] * 4.0) * 0.05;
            }
        }
        Ok(())
    }

    fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T> {
        let (u, v) = state.split_at(self.strip.cells.len());
        let mut sum = T::zero();
        for (&u, &v) in u.iter().zip(v) {
            sum += u * u + v * v;
        }
        Ok(world.allreduce_one(sum, Sum)?.sqrt())
    }
}
