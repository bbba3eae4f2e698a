//! Conjugate gradients for a diffusion problem, differentiated through.

use ampi::Result;
use ampi::prelude::*;

use super::grid::{Halo, Strip, after, angles, before};

/// Rows are split; halos go by sendrecv and dot products by allreduce. The inputs are the conductivities.
pub struct Cg {
    strip: Strip,
}

fn dot<T: Real>(world: &Comm, a: &[T], b: &[T]) -> Result<T> {
    let mut sum = T::zero();
    for (&a, &b) in a.iter().zip(b) {
        sum += a * b;
    }
    world.allreduce_one(sum, Sum)
}

impl Cg {
    pub(super) fn new(world: &Comm, n: usize) -> Self {
        Self { strip: Strip::new(world, n) }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        self.strip.cells.clone().map(|c| {
            let (x, y) = angles(c, self.strip.n);
            (c, 1.0 + 0.5 * x.sin() * (2.0 * y).cos())
        })
    }

    fn multiply<T: Real>(
        &self,
        world: &Comm,
        k: &[T],
        halo_k: &Halo<T>,
        p: &[T],
        ap: &mut [T],
    ) -> Result<()> {
        let n = self.strip.n;
        let halo_p = self.strip.exchange(world, p)?;
        for (j, ap) in ap.chunks_exact_mut(n).enumerate() {
            let [ks, k, kn] = self.strip.around(k, halo_k, j);
            let [ps, p, pn] = self.strip.around(p, &halo_p, j);
            for i in 0..n {
                let (w, e) = (before(i, n), after(i, n));
                ap[i] = p[i] * 0.1
                    + ((k[i] + k[w]) * (p[i] - p[w])
                        + (k[i] + k[e]) * (p[i] - p[e])
                        + (k[i] + ks[i]) * (p[i] - ps[i])
                        + (k[i] + kn[i]) * (p[i] - pn[i]))
                        * 0.5;
            }
        }
        Ok(())
    }

    pub(super) fn solve<T: Real>(&self, world: &Comm, k: &[T], iterations: usize) -> Result<T> {
        let (n, cells) = (self.strip.n, k.len());
        let source = |c| T::constant(1.0 + ((7 * (c % n) + 13 * (c / n)) % 11) as f64 / 11.0);
        let mut r: Vec<T> = self.strip.cells.clone().map(source).collect();
        let (mut p, mut t, mut ap) = (r.clone(), vec![T::zero(); cells], vec![T::zero(); cells]);
        let halo_k = self.strip.exchange(world, k)?;
        let mut rr = dot(world, &r, &r)?;
        for _ in 0..iterations {
            self.multiply(world, k, &halo_k, &p, &mut ap)?;
            let alpha = rr / dot(world, &p, &ap)?;
            for c in 0..cells {
                t[c] += alpha * p[c];
                r[c] -= alpha * ap[c];
            }
            let next = dot(world, &r, &r)?;
            let beta = next / rr;
            for c in 0..cells {
                p[c] = r[c] + beta * p[c];
            }
            rr = next;
        }
        let mut sum = T::zero();
        for c in 0..cells {
            sum += k[c] * t[c] * t[c];
        }
        Ok(world.allreduce_one(sum, Sum)? / (n * n) as f64)
    }
}
