//! All pairs: bodies under softened gravity.

use std::ops::Range;

use ampi::Result;
use ampi::prelude::*;

use super::Stepper;
use super::grid::share;

const ROOT: usize = 0;

/// Bodies are split, and the root has all inputs. The state is this rank's positions, then its velocities.
pub struct Nbody {
    n: usize,
    own: Range<usize>,
    /// Each rank's number of bodies.
    counts: Vec<usize>,
    /// The bodies in this rank's buffer for scatterv and gatherv: all on the root, none elsewhere.
    rooted: usize,
}

impl Nbody {
    pub(super) fn new(world: &Comm, n: usize) -> Self {
        let counts = (0..world.size()).map(|rank| share(n, rank, world.size()).len()).collect();
        let rooted = if world.rank() == ROOT { n } else { 0 };
        Self { n, own: share(n, world.rank(), world.size()), counts, rooted }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        let position = |i: f64| [1.0 + 1.7 * i, 2.0 + 2.3 * i, 3.0 + 0.9 * i].map(f64::sin);
        (0..self.rooted).flat_map(move |i| position(i as f64)).enumerate()
    }
}

impl Stepper for Nbody {
    fn start<T: Real>(&self, world: &Comm, inputs: &[T]) -> Result<Vec<T>> {
        let mut state = vec![[T::zero(); 3]; 2 * self.own.len()];
        world.scatterv(inputs.as_chunks().0, &self.counts, &mut state[..self.own.len()], ROOT)?;
        Ok(state.into_flattened())
    }

    fn step<T: Real>(&self, world: &Comm, old: &[T], new: &mut [T]) -> Result<()> {
        let (old_x, old_v) = old.as_chunks::<3>().0.split_at(self.own.len());
        let (new_x, new_v) = new.as_chunks_mut::<3>().0.split_at_mut(self.own.len());
        let mut all = vec![[T::zero(); 3]; self.n];
        world.allgatherv(old_x, &mut all, &self.counts)?;

        let kick = 0.05 / self.n as f64;
        for (k, i) in self.own.clone().enumerate() {
            let [x, y, z] = all[i];
            let (mut ax, mut ay, mut az) = (T::zero(), T::zero(), T::zero());
            for (j, other) in all.iter().enumerate() {
                if j == i {
                    continue;
                }
                let (dx, dy, dz) = (other[0] - x, other[1] - y, other[2] - z);
                let r2 = dx * dx + dy * dy + dz * dz + 0.01;
                let weight = (r2 * r2.sqrt()).recip();
                ax += dx * weight;
                ay += dy * weight;
                az += dz * weight;
            }
            new_v[k] = [old_v[k][0] + ax * kick, old_v[k][1] + ay * kick, old_v[k][2] + az * kick];
        }
        for k in 0..self.own.len() {
            new_x[k] = [0, 1, 2].map(|c| old_x[k][c] + new_v[k][c] * 0.05);
        }
        Ok(())
    }

    fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T> {
        let mut velocities = vec![[T::zero(); 3]; self.rooted];
        world.gatherv(&state.as_chunks().0[self.own.len()..], &mut velocities, &self.counts, ROOT)?;
        let mut sum = T::zero();
        for &component in velocities.as_flattened() {
            sum += component * component;
        }
        world.bcast_one(sum, ROOT)
    }
}
