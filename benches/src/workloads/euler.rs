//! An unstructured edge loop: the Euler equations with Rusanov fluxes.

use std::collections::BTreeSet;
use std::ops::Range;

use ampi::Result;
use ampi::prelude::*;

use super::Stepper;
use super::grid::{after, angles, share};

struct Edge {
    a: usize,
    b: usize,
    nx: f64,
    ny: f64,
}

/// Nodes are split, and ghosts come by alltoallv. The state is four numbers for each node of this rank.
pub struct Euler {
    n: usize,
    own: Range<usize>,
    /// The edges that touch an own node, by local number: own nodes, then ghosts.
    edges: Vec<Edge>,
    /// The own nodes that are other ranks' ghosts, rank by rank.
    exports: Vec<usize>,
    export_counts: Vec<usize>,
    ghost_counts: Vec<usize>,
}

/// The node of cell `p`: a shuffle within each run of 64.
fn node(p: usize) -> usize {
    (p & !63) | ((37 * p + 11 * (p >> 6)) & 63)
}

fn mesh(n: usize) -> impl Iterator<Item = Edge> {
    (0..n * n).flat_map(move |p| {
        let (i, j) = (p % n, p / n);
        let to = |i, j, nx, ny| Edge { a: node(p), b: node(j * n + i), nx, ny };
        let diagonal = ((i * i + 3 * j * j + i * j) % 7 < 4).then(|| to(after(i, n), after(j, n), 0.6, 0.8));
        [to(after(i, n), j, 1.0, 0.0), to(i, after(j, n), 0.0, 1.0)].into_iter().chain(diagonal)
    })
}

impl Euler {
    pub(super) fn new(world: &Comm, n: usize) -> Self {
        let shares: Vec<_> = (0..world.size()).map(|rank| share(n * n, rank, world.size())).collect();
        let own = shares[world.rank()].clone();
        let mut edges: Vec<_> =
            mesh(n).filter(|edge| own.contains(&edge.a) || own.contains(&edge.b)).collect();

        let mut ghosts = vec![BTreeSet::new(); world.size()];
        let mut exports = ghosts.clone();
        for (near, far) in edges.iter().flat_map(|edge| [(edge.a, edge.b), (edge.b, edge.a)]) {
            if !own.contains(&far) {
                let owner = shares.partition_point(|share| share.end <= far);
                ghosts[owner].insert(far);
                exports[owner].insert(near - own.start);
            }
        }
        let counts = |lists: &[BTreeSet<usize>]| lists.iter().map(BTreeSet::len).collect();
        let (export_counts, ghost_counts) = (counts(&exports), counts(&ghosts));

        let ghosts: Vec<usize> = ghosts.into_iter().flatten().collect();
        let local = |node| ghosts.binary_search(&node).map_or_else(|_| node - own.start, |k| own.len() + k);
        for edge in &mut edges {
            (edge.a, edge.b) = (local(edge.a), local(edge.b));
        }
        Self { n, own, edges, exports: exports.into_iter().flatten().collect(), export_counts, ghost_counts }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        let mut q = vec![[0.0; 4]; self.own.len()];
        for p in (0..self.n * self.n).filter(|&p| self.own.contains(&node(p))) {
            let (x, y) = angles(p, self.n);
            q[node(p) - self.own.start] = [
                1.0 + 0.2 * x.sin() * y.cos(),
                0.3 + 0.1 * (x + y).cos(),
                0.2 + 0.1 * (x - 2.0 * y).sin(),
                2.5 + 0.2 * x.cos() * y.sin(),
            ];
        }
        (4 * self.own.start..).zip(q.into_flattened())
    }
}

impl Stepper for Euler {
    fn step<T: Real>(&self, world: &Comm, old: &[T], new: &mut [T]) -> Result<()> {
        let q = old.as_chunks::<4>().0;
        let exports: Vec<_> = self.exports.iter().map(|&k| q[k]).collect();
        let mut ghosts = vec![[T::zero(); 4]; self.ghost_counts.iter().sum()];
        world.alltoallv(&exports, &self.export_counts, &mut ghosts, &self.ghost_counts)?;
        let state = |k: usize| if k < q.len() { &q[k] } else { &ghosts[k - q.len()] };

        new.fill(T::zero());
        let residual = new.as_chunks_mut::<4>().0;
        for &Edge { a, b, nx, ny } in &self.edges {
            let (l, r) = (state(a), state(b));
            let ul = (l[1] * nx + l[2] * ny) / l[0];
            let ur = (r[1] * nx + r[2] * ny) / r[0];
            let pl = (l[3] - (l[1] * l[1] + l[2] * l[2]) * 0.5 / l[0]) * 0.4;
            let pr = (r[3] - (r[1] * r[1] + r[2] * r[2]) * 0.5 / r[0]) * 0.4;
            let lam = (ul.abs() + (pl * 1.4 / l[0]).sqrt() + ur.abs() + (pr * 1.4 / r[0]).sqrt()) * 0.5;
            let flux = [
                (l[0] * ul + r[0] * ur - lam * (r[0] - l[0])) * 0.5,
                (l[1] * ul + r[1] * ur + (pl + pr) * nx - lam * (r[1] - l[1])) * 0.5,
                (l[2] * ul + r[2] * ur + (pl + pr) * ny - lam * (r[2] - l[2])) * 0.5,
                ((l[3] + pl) * ul + (r[3] + pr) * ur - lam * (r[3] - l[3])) * 0.5,
            ];
            // Both owners of a cut edge compute its flux, so ghosts need no residual.
            for (c, &flux) in flux.iter().enumerate() {
                if let Some(residual) = residual.get_mut(a) {
                    residual[c] -= flux;
                }
                if let Some(residual) = residual.get_mut(b) {
                    residual[c] += flux;
                }
            }
        }
        for (new, &old) in new.iter_mut().zip(old) {
            *new = old + *new * 0.05;
        }
        Ok(())
    }

    fn finish<T: Real>(&self, world: &Comm, state: &[T]) -> Result<T> {
        let mut sum = T::zero();
        for q in state.as_chunks::<4>().0 {
            sum += (q[1] * q[1] + q[2] * q[2]) / q[0];
        }
        world.allreduce_one(sum, Sum)
    }
}
