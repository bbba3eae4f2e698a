//! Full-waveform inversion: find the speed of sound in rock from seismograms recorded around it.
//!
//! `cargo run --release --example waveform --features waveform [ITERATIONS]` runs on threads; add the feature
//! `mpi` to run it under `mpirun`. It writes `waveform.png`: the true model, and the recovered one.

mod picture;
mod wave;

use std::cell::RefCell;

use ampi::prelude::*;
use ampi::{Driver, Error, Result, TimeLoop};
use argmin::core::{CostFunction, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use indicatif::{ProgressBar, ProgressStyle};
use wave::{N, STEPS, Shot, stations, wavelet};

const SOURCES: usize = 8;
const RECEIVERS: usize = 48;
/// In km/s.
const BACKGROUND: f64 = 2.0;
/// Each shot's checkpoints on each rank. On one rank, this holds 25 of the 220 states.
const MEMORY: usize = 2 << 20;

/// A fast salt body above a slow, dipping layer of gas sand.
fn true_velocity(cell: usize) -> f64 {
    let (x, z) = ((cell % N) as f64 / N as f64, (cell / N) as f64 / N as f64);
    let salt = (x - 0.42).hypot(z - 0.39) < 0.12;
    let sand = (z - 0.66 + 0.25 * (x - 0.5)).abs() < 0.04 && (0.3..0.73).contains(&x);
    BACKGROUND + 0.2 * (f64::from(salt) - f64::from(sand))
}

/// Whatever the optimiser tries, the velocity stays where the time step is stable.
fn velocity<T: Real>(unknown: T) -> T {
    unknown.tanh() * 0.6 + BACKGROUND
}

/// The misfit and its gradient.
type Evaluation = (f64, Vec<f64>);

/// Every rank has all the unknowns and runs the same optimiser. The waves are what they divide.
struct Survey {
    driver: Driver,
    shots: Vec<(Shot, TimeLoop)>,
    bar: ProgressBar,
    /// argmin asks for the misfit and its gradient separately, at the same unknowns.
    latest: RefCell<(Vec<f64>, Evaluation)>,
}

impl Survey {
    /// Fires each shot in the true model, and keeps the seismograms.
    fn new(world: &Comm, truth: &[f64], bar: ProgressBar) -> Result<Self> {
        let fire = |source| {
            let shot = Shot::new(world, source, stations(RECEIVERS));
            let (mut state, mut data) = (shot.at_rest(), Vec::new());
            for amplitude in (0..STEPS).map(wavelet) {
                let heard = shot.advance(&mut state, &truth[shot.cells.clone()], amplitude)?;
                data.push([vec![amplitude], heard].concat());
            }
            let bar = bar.clone();
            let time_loop = world.time_loop(shot.clone(), STEPS, MEMORY);
            Ok((shot, time_loop.data(move |step| data[step].clone()).progress(move |_| bar.inc(1))))
        };
        let shots = stations(SOURCES).map(fire).collect::<Result<_>>()?;
        Ok(Survey { driver: world.driver().summed().shared(N * N), shots, bar, latest: RefCell::default() })
    }

    /// At this rank's receivers.
    fn misfit<T: Real>(&self, unknowns: &[T]) -> Result<T> {
        self.bar.set_position(0);
        let velocity: Vec<T> = unknowns[self.shots[0].0.cells.clone()].iter().map(|&m| velocity(m)).collect();
        self.shots.iter().map(|(shot, time_loop)| Ok(time_loop.run(&shot.at_rest(), &velocity)?.sum)).sum()
    }

    fn evaluate(&self, unknowns: &[f64]) -> Result<Evaluation> {
        let (at, result) = &mut *self.latest.borrow_mut();
        if at != unknowns {
            (*at, *result) = (unknowns.to_vec(), self.driver.gradient(unknowns, |m| self.misfit(m))?);
            self.bar.set_message(format!("misfit {:.2e}", result.0));
        }
        Ok(result.clone())
    }
}

impl CostFunction for &Survey {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, unknowns: &Vec<f64>) -> Result<f64, argmin::core::Error> {
        Ok(self.evaluate(unknowns)?.0)
    }
}

impl Gradient for &Survey {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, unknowns: &Vec<f64>) -> Result<Vec<f64>, argmin::core::Error> {
        Ok(self.evaluate(unknowns)?.1)
    }
}

fn main() -> Result<()> {
    let iterations = std::env::args().nth(1).map_or(Ok(20), |count| count.parse());
    let iterations =
        iterations.map_err(|error| Error::other(format!("the number of iterations: {error}")))?;
    ampi::run(|world| {
        if world.size() > N {
            return Err(Error::other(format!("{N} rows are too few for {} ranks", world.size())));
        }
        let root = world.rank() == 0;
        let bar = if root { ProgressBar::new((2 * SOURCES * STEPS) as u64) } else { ProgressBar::hidden() };
        bar.set_style(
            ProgressStyle::with_template("{bar:40} {pos}/{len} steps  {msg}").map_err(Error::other)?,
        );
        let truth: Vec<f64> = (0..N * N).map(true_velocity).collect();
        let survey = Survey::new(world, &truth, bar)?;

        let guess = vec![0.0; N * N];
        let error = survey.driver.check_finite_differences(&guess, |m| survey.misfit(m))?;
        let before = survey.evaluate(&guess)?.0;
        let optimiser = Executor::new(&survey, LBFGS::new(MoreThuenteLineSearch::new(), 10));
        let end = optimiser.configure(|state| state.param(guess).max_iters(iterations)).run();
        let end = end.map_err(Error::other)?.state;
        survey.bar.finish_and_clear();

        if root {
            let best = end.get_best_param().ok_or_else(|| Error::other("L-BFGS found no model"))?;
            let recovered: Vec<f64> = best.iter().map(|&m| velocity(m)).collect();
            picture::write("waveform.png", [&truth, &recovered], &stations(SOURCES).collect::<Vec<_>>())?;
            println!("On {} ranks, the gradient matches finite differences to {error:.0e}.", world.size());
            let left = 100.0 * end.get_best_cost() / before;
            println!(
                "After {} iterations, {left:.3}% of the misfit is left. See waveform.png.",
                end.get_iter()
            );
        }
        Ok(())
    })
}
