//! Hand-written adjoints, linear solves and fixed points.

use ampi::prelude::*;
use ampi::{Error, Function, Iteration, LinearSolve, Moment, Result, TimeStep};

use super::{expect_same, inputs, with_ghosts};

/// Enough for the iterations here to converge to the last bit.
const MANY: usize = 16;
const UPWIND: [f64; 2] = [0.1, -0.05];
const DOWNWIND: [f64; 2] = [UPWIND[1], UPWIND[0]];

/// The matrix has `2 + p^2` on its diagonal, and `sides` beside it.
fn multiply<T: Real>(world: &Comm, sides: [f64; 2], p: &[T], x: &[T]) -> Result<Vec<T>> {
    let padded = with_ghosts(world, x)?;
    Ok(padded
        .windows(3)
        .zip(p)
        .map(|(x, &p)| x[0] * sides[0] + x[1] * (p * p + 2.0) + x[2] * sides[1])
        .collect())
}

fn jacobi<T: Real>(world: &Comm, sides: [f64; 2], iterations: usize, p: &[T], b: &[T]) -> Result<Vec<T>> {
    (0..iterations).try_fold(vec![T::zero(); b.len()], |x, _| {
        let product = multiply(world, sides, p, &x)?;
        Ok((0..x.len()).map(|i| x[i] + (b[i] - product[i]) / (p[i] * p[i] + 2.0)).collect())
    })
}

fn system(world: &Comm, iterations: usize, transposed: [f64; 2]) -> LinearSolve {
    world.linear_solve(
        |world, p, x| multiply(world, UPWIND, p, x),
        move |world, p, b| jacobi(world, UPWIND, iterations, p, b),
        move |world, p, b| jacobi(world, transposed, iterations, p, b),
    )
}

fn sines(x: &[Var]) -> Vec<Var> {
    x.iter().map(|x| x.sin()).collect()
}

fn squares(x: &[Var]) -> Var {
    x.iter().map(|x| x * x).sum()
}

/// A backward Euler step.
struct ImplicitStep(LinearSolve);

impl<T: Real> TimeStep<T> for ImplicitStep {
    type Error = Error;

    fn step(&self, state: &mut [T], moment: &Moment<T>) -> Result<T> {
        state.copy_from_slice(&self.0.solve(moment.parameters, state)?);
        Ok(T::zero())
    }
}

struct Relaxation(Comm);

impl<T: Real> Iteration<T> for Relaxation {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        let padded = with_ghosts(&self.0, x)?;
        for ((x, near), &p) in x.iter_mut().zip(padded.windows(3)).zip(p) {
            *x = p + (near[0] * p).sin() * 0.03 + near[2] * 0.02;
        }
        Ok(())
    }
}

/// Has a fixed point at `p`, which repels.
struct Doubling;

impl<T: Real> Iteration<T> for Doubling {
    type Error = Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x[0] = x[0] * 2.0 - p[0];
        Ok(())
    }
}

#[track_caller]
fn says<R: std::fmt::Debug>(result: Result<R>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

tests::cases! {
    fn a_hand_written_adjoint_may_communicate(world: 2) {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let [first, second, third] = std::array::from_fn(|_| world.clone());
        let norm = Function::new(
            "norm",
            move |x| Ok(vec![first.allreduce_one(dot(x, x), Sum)?.sqrt()]),
            move |x, y, seeds| {
                let seed = second.allreduce_one(seeds[0], Sum)?;
                Ok(x.iter().map(|x| seed * x / y[0]).collect())
            },
        )
        .tangent(move |x, y, direction| Ok(vec![third.allreduce_one(dot(x, direction), Sum)? / y[0]]));
        expect_same(
            world,
            &inputs(world, 2),
            |x| Ok(norm.call(&sines(x))?[0] * norm.call(x)?[0] * x[0]),
            |x| Ok((world.allreduce_one(squares(&sines(x)), Sum)? * world.allreduce_one(squares(x), Sum)?).sqrt() * x[0]),
        )
    }

    fn missing_and_misshapen_rules_are_errors(world: 1) {
        let short = Function::new("short", |x| Ok(vec![x[0]]), |_, _, seeds| Ok(seeds.to_vec()));
        let objective = |x: &[Var]| Ok(short.call(x)?[0]);
        says(world.gradient(&[1.0, 2.0], objective), "expected 2 derivatives");
        says(world.driver().check_dot_product(&[1.0], objective), "`short` has no rule for tangents");
        says(world.driver().hessian_vector(&[1.0], &[1.0], objective), "second derivatives");
        Ok(())
    }

    fn a_linear_solve_is_one_record(world: 3) {
        let (system, x) = (system(world, MANY, DOWNWIND), inputs(world, 2));
        let solved = |x: &[Var]| Ok(squares(&system.solve(x, &sines(x))?));
        assert_eq!(world.driver().record(&x, solved)?.op_count(), 3 * x.len() as u64 - 1);
        assert_eq!(system.solve(&x, &x)?, jacobi(world, UPWIND, MANY, &x, &x)?);
        expect_same(world, &x, solved, |x| Ok(squares(&jacobi(world, UPWIND, MANY, x, &sines(x))?)))
    }

    fn a_time_loop_takes_implicit_steps(world: 2) {
        let time_loop = world.time_loop(ImplicitStep(system(world, MANY, DOWNWIND)), 3, 48).always();
        let by_hand = |x: &[Var]| (0..3).try_fold(sines(x), |state, _| jacobi(world, UPWIND, MANY, x, &state));
        expect_same(world, &inputs(world, 2), |x| Ok(squares(&time_loop.run(&sines(x), x)?.state)), |x| Ok(squares(&by_hand(x)?)))?;
        assert_eq!(time_loop.usage().recordings, 1);
        Ok(())
    }

    fn a_bad_solver_is_an_error(world: 2) {
        let gradient = |system: LinearSolve| world.driver().summed().gradient(&inputs(world, 2), |x| Ok(system.solve(x, x)?[0]));
        says(gradient(system(world, 2, DOWNWIND)), "a linear solve did not converge");
        says(gradient(system(world, MANY, UPWIND)), "transposed matrix did not converge");
        gradient(system(world, 2, DOWNWIND).tolerance(0.1)).map(drop)
    }

    fn a_fixed_point_is_one_record(world: 3) {
        let (fixed_point, x) = (world.fixed_point(Relaxation(world.clone())).tolerance(1e-14), inputs(world, 2));
        let solved = |x: &[Var]| Ok(squares(&fixed_point.solve(x, &sines(x))?));
        assert_eq!(world.driver().record(&x, solved)?.op_count(), 3 * x.len() as u64 - 1);
        expect_same(world, &x, solved, |x| {
            let (mut state, p) = (x.to_vec(), sines(x));
            (0..MANY).try_for_each(|_| Relaxation(world.clone()).iterate(&mut state, &p))?;
            Ok(squares(&state))
        })
    }

    fn a_guess_that_has_converged_still_gets_the_derivative(world: 1) {
        let (fixed_point, p) = (world.fixed_point(Relaxation(world.clone())).tolerance(1e-14), inputs(world, 2));
        let warm: Vec<_> = fixed_point.solve(&p, &p)?.into_iter().map(Var::constant).collect();
        assert!(fixed_point.solve(&[1.0], &[0.0])?[0].abs() < 1e-20);
        expect_same(world, &p, |p| Ok(fixed_point.solve(&warm, p)?[0]), |p| Ok(fixed_point.solve(p, p)?[0]))
    }

    fn failure_to_converge_is_an_error_on_every_rank(world: 2) {
        let fixed_point = world.fixed_point(Doubling).max_iterations(10);
        says(fixed_point.solve(&[1.0], &[1.0 + world.rank() as f64]), "a fixed point, in 10 iterations, did not");
        says(fixed_point.solve(&[1.0], &[[1.0, f64::NAN][world.rank()]]), "did not converge");
        says(world.gradient(&[1.0], |p| Ok(fixed_point.solve(p, p)?[0])), "the adjoint of a fixed point");
        Ok(())
    }
}
