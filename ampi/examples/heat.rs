//! An inverse problem: find the conductivity along a rod from its thermometers.
//!
//! `cargo run --release --example heat` runs on threads. With `--features mpi`, the same program runs
//! under `mpirun`. It leaves `tape.bin` behind, for `tapedoc dump tape.bin`.

use ampi::Result;
use ampi::prelude::*;
use ampi::tape::section;

const CELLS: usize = 10;
const STEPS: usize = 3;
const DT: f64 = 0.1;
/// The rod is bent into a hairpin, and each cell loses this much heat to the one opposite.
const LEAK: f64 = 0.05;
const ROOT: usize = 0;

/// The thermometers' readings after a while. The root passes and gets one number a cell; other ranks, none.
fn simulate<T: Real>(world: &Comm, conductivity: &[T]) -> Result<Vec<T>> {
    let (rank, size) = (world.rank(), world.size());
    let counts: Vec<usize> = (0..size).map(|r| CELLS / size + usize::from(r < CELLS % size)).collect();
    let (first, own) = (counts[..rank].iter().sum::<usize>(), counts[rank]);
    let (left, right) = (rank.checked_sub(1), (rank + 1 < size).then_some(rank + 1));

    let mut k = vec![T::zero(); own];
    world.scatterv(conductivity, &counts, &mut k, ROOT)?;

    // One ghost cell follows our own. Past the end of the rod it stays cold.
    let mut t: Vec<T> = (first..first + own).map(|i| T::constant((CELLS - i) as f64)).collect();
    t.push(T::zero());
    for _ in 0..STEPS {
        world.sendrecv(&[t[0]], left, 0, &mut t[own..], right, 0)?;

        // Heat flows into cell i as flux[i], and out as flux[i + 1]. A heater feeds the rod's left end.
        let mut flux = vec![T::one()];
        flux.extend((0..own).map(|i| k[i] * (t[i] - t[i + 1])));
        world.sendrecv(&[flux[own]], right, 1, &mut flux[..1], left, 1)?;

        let mut rod = [T::zero(); CELLS];
        world.allgatherv(&t[..own], &mut rod, &counts)?;
        for i in 0..own {
            let opposite = rod[CELLS - 1 - (first + i)];
            t[i] = t[i] + DT * (flux[i] - flux[i + 1] + LEAK * (opposite - t[i]));
        }
    }

    let mut readings = vec![T::zero(); conductivity.len()];
    world.gatherv(&t[..own], &mut readings, &counts, ROOT)?;
    Ok(readings)
}

/// How far the simulated readings are from the measured ones, on every rank.
fn misfit<T: Real>(world: &Comm, conductivity: &[T], measured: &[f64]) -> Result<T> {
    let readings = section("simulate", || simulate(world, conductivity))?;
    let squares = readings.iter().zip(measured).map(|(&reading, &wanted)| (reading - wanted).powi(2));
    world.bcast_one(section("compare", || squares.sum()), ROOT)
}

fn main() -> Result<()> {
    ampi::run(|world| {
        let root = world.rank() == ROOT;
        let unknowns = if root { CELLS } else { 0 };
        let truth: Vec<f64> = (0..unknowns).map(|i| 1.0 + 0.5 * (0.8 * i as f64).sin()).collect();
        let measured = simulate(world, &truth)?; // on f64, this is plain MPI
        let objective = |k: &[Var]| misfit(world, k, &measured);
        let mut guess = vec![1.0; unknowns];

        let error = world.driver().check_finite_differences(&guess, objective)?;
        if root {
            println!("On {} ranks, the gradient matches finite differences to {error:.0e}.\n", world.size());
        }

        // A gradient in its two halves, so that we can keep the tape.
        let tape = world.driver().record(&guess, objective)?;
        world.driver().sweep(&tape)?;
        world.save(&tape, "tape.bin")?;

        // Gradient descent with momentum. The function is recorded once, and replayed from then on.
        let mut compiled = ampi::compile!(world, |k| misfit(world, k, &measured));
        let mut velocity = vec![0.0; unknowns];
        for iteration in 0..=200 {
            let (value, gradient) = compiled.gradient(&guess)?;
            for i in 0..unknowns {
                velocity[i] = 0.85 * velocity[i] - 3.0 * gradient[i];
                guess[i] += velocity[i];
            }
            if root && iteration % 25 == 0 {
                println!("iteration {iteration:3}: misfit {value:.2e}");
            }
        }

        if root {
            println!("\ntrue conductivity  {truth:.3?}\nrecovered          {guess:.3?}");
        }
        Ok(())
    })
}
