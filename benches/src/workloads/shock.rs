//! Gas dynamics that branches on its data: limited slopes, the HLLC flux, and an adaptive time step.

use ampi::prelude::*;
use ampi::{Error, Result, State};

use self::cell::{conserved, face_flux, primitives, slope, sound_speed, turned, updated};
use super::grid::{NORTHWARD, SOUTHWARD, Strip, after, angles, before, weight};

/// Density, two momenta and energy; or, as primitives, density, two velocities and pressure.
type Cell<T> = [T; 4];

/// Ghost rows on each side of a strip.
const GHOSTS: usize = 2;

/// One rank's gas.
#[derive(State)]
pub struct Gas<T> {
    cells: Vec<Cell<T>>,
    time: T,
    #[state(work)]
    work: Work<T>,
}

/// Each has room for the ghost rows.
#[derive(State)]
struct Work<T> {
    padded: Vec<Cell<T>>,
    primitives: Vec<Cell<T>>,
    slopes: Vec<Cell<T>>,
    fluxes: Vec<Cell<T>>,
}

/// Rows are split, and each step agrees on the greatest speed.
#[derive(Clone)]
pub struct Shock {
    strip: Strip,
    end: f64,
}

#[ampi::branches]
impl Shock {
    pub(super) fn new(world: &Comm, n: usize, steps: usize) -> Self {
        Self { strip: Strip::new(world, n), end: 0.14 * steps as f64 }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, f64)> {
        self.strip.cells.clone().flat_map(|cell| {
            let (x, y) = angles(cell, self.strip.n);
            let rho = 1.0 + 0.3 * (x + 0.3).sin() * (2.0 * y + 1.1).cos() + 0.1 * (3.0 * x - y + 0.7).sin();
            let u = 0.2 + 1.3 * (2.0 * x + y + 0.5).sin() + 0.3 * (x - 3.0 * y + 1.9).cos();
            let v = -0.1 + 1.2 * (x - 2.0 * y + 1.3).cos() + 0.3 * (3.0 * x + y + 2.3).sin();
            let p = 0.5 + 0.35 * (x + y + 2.9).sin() + 0.1 * (2.0 * x - y + 0.1).cos();
            (4 * cell..).zip(conserved([rho, u, v, p]))
        })
    }

    /// This rank's gas at time 0.
    pub fn start<T: Real>(&self, inputs: &[T]) -> Gas<T> {
        let room = || vec![[T::zero(); 4]; (self.strip.rows + 2 * GHOSTS) * self.strip.n];
        let work = Work { padded: room(), primitives: room(), slopes: room(), fluxes: room() };
        Gas { cells: inputs.as_chunks().0.to_vec(), time: T::zero(), work }
    }

    /// Whether the end time is reached.
    pub fn has_ended<T: Real>(&self, gas: &Gas<T>) -> bool {
        gas.time >= self.end
    }

    /// Takes one step, with its two sweeps in either order.
    ///
    /// # Errors
    /// On every rank, if a density is not positive; and those of the communication.
    pub fn step<T: Real>(&self, world: &Comm, gas: &mut Gas<T>, x_first: bool) -> Result<()> {
        let Gas { cells, time, work } = gas;
        find_primitives(world, cells, &mut work.primitives)?;
        let mut top = T::zero();
        for &[rho, u, v, p] in &work.primitives[..cells.len()] {
            let c = sound_speed(rho, p);
            for speed in [u.abs() + c, v.abs() + c] {
                if speed > top {
                    top = speed;
                }
            }
        }
        let mut dt = 0.4 / world.allreduce_one(top, Max)?;
        if *time + dt >= self.end {
            dt = self.end - *time;
            *time = T::constant(self.end);
        } else {
            *time += dt;
        }
        if x_first {
            self.sweep_x(world, cells, work, dt)?;
            self.sweep_y(world, cells, work, dt)
        } else {
            self.sweep_y(world, cells, work, dt)?;
            self.sweep_x(world, cells, work, dt)
        }
    }

    fn sweep_x<T: Real>(&self, world: &Comm, cells: &mut [Cell<T>], work: &mut Work<T>, dt: T) -> Result<()> {
        let (n, Work { primitives, slopes, fluxes, .. }) = (self.strip.n, work);
        find_primitives(world, cells, primitives)?;
        for (q, w) in cells.chunks_exact_mut(n).zip(primitives.chunks_exact(n)) {
            for i in 0..n {
                slopes[i] = slope(w[before(i, n)], w[i], w[after(i, n)]);
            }
            for i in 0..n {
                fluxes[i] = face_flux(w[i], slopes[i], w[after(i, n)], slopes[after(i, n)]);
            }
            for i in 0..n {
                q[i] = updated(q[i], fluxes[before(i, n)], fluxes[i], dt);
            }
        }
        Ok(())
    }

    fn sweep_y<T: Real>(&self, world: &Comm, cells: &mut [Cell<T>], work: &mut Work<T>, dt: T) -> Result<()> {
        let (n, Work { padded, primitives: w, slopes, fluxes }) = (self.strip.n, work);
        if cells.is_empty() {
            return find_primitives(world, cells, w);
        }
        let own = GHOSTS * n..GHOSTS * n + cells.len();
        for (padded, &cell) in padded[own.clone()].iter_mut().zip(&*cells) {
            *padded = turned(cell);
        }
        self.fill_ghosts(world, padded)?;
        find_primitives(world, padded, w)?;
        for p in own.start - n..own.end + n {
            slopes[p] = slope(w[p - n], w[p], w[p + n]);
        }
        for p in own.start - n..own.end {
            fluxes[p] = face_flux(w[p], slopes[p], w[p + n], slopes[p + n]);
        }
        for (cell, p) in cells.iter_mut().zip(own) {
            *cell = turned(updated(padded[p], fluxes[p - n], fluxes[p], dt));
        }
        Ok(())
    }

    /// Goes outwards a row at a time, so that a rank with one row passes its neighbour's on.
    fn fill_ghosts<T: Real>(&self, world: &Comm, padded: &mut [Cell<T>]) -> Result<()> {
        let Strip { n, rows, south, north, .. } = self.strip;
        for depth in 0..GHOSTS {
            let (low, high) = padded.split_at_mut((GHOSTS + depth + rows) * n);
            let row = self.strip.row(low, GHOSTS + depth);
            world.sendrecv(row, south, SOUTHWARD, &mut high[..n], north, SOUTHWARD)?;

            let (low, high) = padded.split_at_mut((GHOSTS - depth) * n);
            let (row, ghosts) = (self.strip.row(high, rows - 1), &mut low[(GHOSTS - depth - 1) * n..]);
            world.sendrecv(row, north, NORTHWARD, ghosts, south, NORTHWARD)?;
        }
        Ok(())
    }

    /// The objective of the last state, the same on every rank.
    ///
    /// # Errors
    /// Those of the communication.
    pub fn finish<T: Real>(&self, world: &Comm, gas: &Gas<T>) -> Result<T> {
        let mut sum = T::zero();
        for (p, &[rho, mx, my, e]) in self.strip.cells.clone().zip(&gas.cells) {
            sum += (rho * rho + (mx * mx + my * my) * 0.5 + e * e * 0.1) * weight(p, self.strip.n);
        }
        world.allreduce_one(sum, Sum)
    }

    pub(super) fn march<T: Real>(&self, world: &Comm, inputs: &[T]) -> Result<T> {
        let (mut gas, mut x_first) = (self.start(inputs), true);
        while !self.has_ended(&gas) {
            self.step(world, &mut gas, x_first)?;
            x_first = !x_first;
        }
        self.finish(world, &gas)
    }
}

/// All ranks call this together, and fail together.
fn find_primitives<T: Real>(world: &Comm, cells: &[Cell<T>], found: &mut [Cell<T>]) -> Result<()> {
    let own = cells.iter().zip(found).try_for_each(|(&cell, found)| primitives(cell).map(|w| *found = w));
    if world.allreduce_one(f64::from(own.is_err()), Sum)? > 0.0 {
        return own.and(Err(Error::other("shock: a density on another rank is not positive")));
    }
    Ok(())
}

/// The physics of single cells and faces.
#[ampi::branches]
mod cell {
    use std::array::from_fn;

    use super::{Cell, Error, Real, Result};

    #[inline]
    pub fn primitives<T: Real>([rho, mx, my, e]: Cell<T>) -> Result<Cell<T>> {
        if rho <= 0.0 {
            return Err(Error::other(format!("shock: a density of {rho} is not positive")));
        }
        let (u, v) = (mx / rho, my / rho);
        let mut p = (e - (mx * u + my * v) * 0.5) * 0.4;
        let floor = (rho + 1.0) * 0.05;
        if p < floor {
            p = floor;
        }
        Ok([rho, u, v, p])
    }

    #[inline]
    pub fn conserved<T: Real>([rho, u, v, p]: Cell<T>) -> Cell<T> {
        [rho, rho * u, rho * v, p / 0.4 + rho * (u * u + v * v) * 0.5]
    }

    #[inline]
    pub fn sound_speed<T: Real>(rho: T, p: T) -> T {
        (p * 1.4 / rho).sqrt()
    }

    /// With x and y exchanged.
    #[inline]
    pub fn turned<T>([rho, x, y, e]: Cell<T>) -> Cell<T> {
        [rho, y, x, e]
    }

    #[inline]
    pub fn updated<T: Real>(cell: Cell<T>, inflow: Cell<T>, outflow: Cell<T>, dt: T) -> Cell<T> {
        from_fn(|k| cell[k] - dt * (outflow[k] - inflow[k]))
    }

    #[inline]
    fn minmod<T: Real>(a: T, b: T) -> T {
        if a * b <= 0.0 {
            return T::zero();
        }
        if a.abs() < b.abs() {
            return a;
        }
        b
    }

    #[inline]
    pub fn slope<T: Real>(behind: Cell<T>, here: Cell<T>, ahead: Cell<T>) -> Cell<T> {
        from_fn(|k| minmod(here[k] - behind[k], ahead[k] - here[k]))
    }

    /// The HLLC flux between two cells, from their primitives and slopes.
    #[inline]
    pub fn face_flux<T: Real>(
        here: Cell<T>,
        slope: Cell<T>,
        ahead: Cell<T>,
        slope_ahead: Cell<T>,
    ) -> Cell<T> {
        let left @ [rho_l, u_l, _, p_l] = from_fn(|k| here[k] + slope[k] * 0.45);
        let right @ [rho_r, u_r, _, p_r] = from_fn(|k| ahead[k] - slope_ahead[k] * 0.45);
        let (c_l, c_r) = (sound_speed(rho_l, p_l), sound_speed(rho_r, p_r));
        let (mut s_l, mut s_r) = (u_l - c_l, u_r + c_r);
        if u_r - c_r < s_l {
            s_l = u_r - c_r;
        }
        if u_l + c_l > s_r {
            s_r = u_l + c_l;
        }
        let (m_l, m_r) = (rho_l * (s_l - u_l), rho_r * (s_r - u_r));
        let contact = (p_r - p_l + m_l * u_l - m_r * u_r) / (m_l - m_r);
        if s_l >= 0.0 {
            flux(left)
        } else if contact >= 0.0 {
            star_flux(left, s_l, m_l, contact)
        } else if s_r > 0.0 {
            star_flux(right, s_r, m_r, contact)
        } else {
            flux(right)
        }
    }

    #[inline]
    fn flux<T: Real>(side @ [_, u, v, p]: Cell<T>) -> Cell<T> {
        let [_, mx, _, e] = conserved(side);
        [mx, mx * u + p, mx * v, (e + p) * u]
    }

    /// The flux between the contact and a wave of this `speed`, through which `mass` flows.
    #[inline]
    fn star_flux<T: Real>(side @ [rho, u, v, p]: Cell<T>, speed: T, mass: T, contact: T) -> Cell<T> {
        let (q, f, density) = (conserved(side), flux(side), mass / (speed - contact));
        let energy = q[3] / rho + (contact - u) * (contact + p / mass);
        let star = [density, density * contact, density * v, density * energy];
        from_fn(|k| f[k] + speed * (star[k] - q[k]))
    }
}
