//! Convergence and residual tests, on entries in very different units.

use std::cell::Cell;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::tape::driver::Solo;
use ampi::tape::implicit::{FixedPoint, LinearSolve};
use ampi::tape::{self, Tape};
use ampi::{Iteration, Recording};

thread_local!(static ITERATIONS: Cell<usize> = const { Cell::new(0) });

/// Declares an iteration that takes its numbers from `$constants`.
macro_rules! iteration {
    ($name:ident: $error:ty, |$constants:pat_param, $x:ident, $p:pat_param| $body:block) => {
        struct $name([f64; 2]);

        impl<T: Real> Iteration<T> for $name {
            type Error = $error;

            fn iterate(&self, $x: &mut [T], $p: &[T]) -> Result<(), $error> {
                let $constants = self.0;
                ITERATIONS.set(ITERATIONS.get() + 1);
                $body;
                Ok(())
            }
        }
    };
}

iteration!(Beside: tape::Error, |[rate, small], x, p| {
    (x[0], x[1]) = (p[0] * 1e5, x[1] * rate + p[1] * small);
});
iteration!(Shared: ampi::Error, |[rate, source], x, p| { x[0] = x[0] * rate + p[0] * source });
// The third entry is a difference that tends to rounding noise, and the fourth follows it.
iteration!(Cancelling: tape::Error, |[unit, _], x, p| {
    (x[2], x[3]) = ((x[0] - x[1]) * unit, x[3] * 0.5 + x[2]);
    (x[0], x[1]) = (p[0] * 1.9 - x[0] * 0.9, p[0] * 1.95 - x[1] * 0.95);
});
// Rounding to the grid of the large entry keeps the small one swinging.
iteration!(Rounded: tape::Error, |_, x, p| {
    x[0] = p[0] * 1e5;
    x[1] = (x[0] - x[1] * 0.9) - x[0] + p[0] * 1e-7;
});
// The same, where the terms are far larger than any entry.
iteration!(Amplified: tape::Error, |_, x, p| {
    x[2] = (x[0] * 1e20 - x[2] * 0.9) - x[1] * 1e20 + p[0] * 1e8;
    (x[0], x[1]) = (p[0], p[0]);
});
iteration!(Jacobi: tape::Error, |[diagonal, _], x, p| {
    let padded = [&[T::zero()], &*x, &[T::zero()]].concat();
    x.iter_mut().zip(padded.windows(3)).zip(p).for_each(|((x, near), &p)| *x = (near[0] + near[2] + p) / diagonal);
});

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_near),
        "{actual:?} is not {expected:?}"
    );
}

#[track_caller]
fn says<R: std::fmt::Debug>(result: tape::Result<R>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

fn record(x: &[f64], f: impl FnOnce(&[Var]) -> tape::Result<Vec<Var>>) -> tape::Result<Tape> {
    let recording = Recording::start();
    let outputs = f(&recording.inputs(x))?;
    recording.finish(&outputs)
}

/// The result of `work`, which must take fewer than `most` iterations.
#[track_caller]
fn within<R>(most: usize, work: impl FnOnce() -> R) -> R {
    ITERATIONS.set(0);
    let result = work();
    assert!(ITERATIONS.get() < most, "{} iterations", ITERATIONS.get());
    result
}

#[test]
fn a_small_entry_converges_beside_a_large_one() -> tape::Result<()> {
    for (small, guess) in [(1e-7, 0.0), (1e-7, 1.0), (1e-60, 0.0), (1e20, 0.0)] {
        let fixed_point = FixedPoint::new(Solo, Beside([0.9, small]));
        let tape = record(&[1.0; 2], |p| fixed_point.solve(&[Var::constant(guess); 2], p))?;
        assert_near(tape.values(), &[1e5, 10.0 * small], 1e-10);
        assert_near(&tape.tangent(&[1.0; 2])?, &[1e5, 10.0 * small], 1e-10);
        for large in [0.0, 1.0, 1e13, 1e50] {
            assert_near(&tape.reverse(&[large, 1.0])?, &[1e5 * large, 10.0 * small], 1e-10);
        }
    }
    let fixed_point = FixedPoint::new(Solo, Beside([0.9, 1e-7]));
    let objective =
        |p: &[Var]| Ok(vec![(fixed_point.solve(&[Var::zero(); 2], &[p[0]; 2])?[1] * 1e6).powi(2)]);
    assert_near(&record(&[1.0], objective)?.reverse(&[1.0])?, &[2.0], 1e-10);
    Ok(())
}

#[test]
fn a_small_entry_that_does_not_converge_is_an_error() {
    for (rate, small, most) in
        [(-1.0, 1e-7, 10_000), (1.0, 1e-30, 10_000), (-1.01, 1e-90, 10_000), (0.9, 1e-30, 100)]
    {
        let fixed_point = FixedPoint::new(Solo, Beside([rate, small])).max_iterations(most);
        says(fixed_point.solve(&[0.0; 2], &[1.0; 2]), "did not converge");
    }
}

#[test]
fn entries_that_tend_to_zero_or_are_rounding_noise_end() -> tape::Result<()> {
    let x = within(700, || FixedPoint::new(Solo, Beside([0.9, 0.0])).solve(&[1.0; 2], &[1.0; 2]))?;
    assert!(x[1] < 1e-20);
    assert!(FixedPoint::new(Solo, Beside([0.996, 0.0])).solve(&[1.0; 2], &[1.0; 2])?[1] < 1e-15);
    for (unit, p) in [1e-20, 1.0, 1e20].into_iter().flat_map(|unit| [(unit, 0.7), (unit, 1.1), (unit, 3.3)]) {
        let x = within(900, || FixedPoint::new(Solo, Cancelling([unit, 0.0])).solve(&[0.0; 4], &[p]))?;
        assert_near(&x[..2], &[p; 2], 1e-11);
        assert!(x[2].abs().max(x[3].abs()) < 1e-10 * unit, "{x:?}");
    }
    for p in [0.7, 1.0, 1.1, 3.3] {
        let x = within(900, || FixedPoint::new(Solo, Rounded([0.0; 2])).solve(&[0.0; 2], &[p]))?;
        assert_near(&x, &[1e5 * p, 1e-7 * p / 1.9], 1e-2);
        let x = within(900, || FixedPoint::new(Solo, Amplified([0.0; 2])).solve(&[0.0; 3], &[p]))?;
        assert_near(&x, &[p, p, 1e8 * p / 1.9], 1e-2);
    }
    Ok(())
}

#[test]
fn zeros_and_tails_of_a_field_cost_few_iterations() -> tape::Result<()> {
    let fixed_point = FixedPoint::new(Solo, Jacobi([2.3, 0.0]));
    let waves: Vec<_> = (0..4001).map(|k| (f64::from(k - 2000) * 0.05).sin()).collect();
    let point: Vec<_> = (0..4001).map(|k| f64::from(k == 2000)).collect();
    for (source, most) in [(waves, 300), (point, 600)] {
        let x = within(most, || fixed_point.solve(&[0.0; 4001], &source))?;
        assert_near(&x[2001..2020], &thomas(2.3, &source)[2001..2020], 1e-9);
    }
    Ok(())
}

/// The matrix has this on its diagonal, and -1 beside it.
fn tridiagonal<T: Real>(diagonal: T, x: &[T]) -> Vec<T> {
    let padded = [&[T::zero()], x, &[T::zero()]].concat();
    padded.windows(3).map(|x| diagonal * x[1] - x[0] - x[2]).collect()
}

fn thomas(diagonal: f64, b: &[f64]) -> Vec<f64> {
    let (mut pivots, mut x) = (vec![diagonal; b.len()], b.to_vec());
    for i in 1..b.len() {
        pivots[i] -= 1.0 / pivots[i - 1];
        x[i] += x[i - 1] / pivots[i - 1];
    }
    for i in (0..b.len()).rev() {
        x[i] = (x[i] + x.get(i + 1).unwrap_or(&0.0)) / pivots[i];
    }
    x
}

/// Stops at a residual of `relative` times the first, plus `absolute`.
fn conjugate_gradients(
    multiply: impl Fn(&[f64]) -> Vec<f64>,
    b: &[f64],
    [relative, absolute]: [f64; 2],
) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let add =
        |a: &[f64], factor: f64, b: &[f64]| a.iter().zip(b).map(|(a, b)| a + factor * b).collect::<Vec<_>>();
    let (mut x, mut r, mut p) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
    while dot(&r, &r).sqrt() > relative * dot(b, b).sqrt() + absolute {
        let (q, before) = (multiply(&p), dot(&r, &r));
        let step = before / dot(&p, &q);
        (x, r) = (add(&x, step, &p), add(&r, -step, &q));
        p = add(&r, dot(&r, &r) / before, &p);
    }
    x
}

fn symmetric(
    multiply: impl Fn(&[Var], &[Var]) -> Vec<Var> + 'static,
    solve: impl Fn(&[f64], &[f64]) -> Vec<f64> + Clone + 'static,
) -> LinearSolve {
    let solve = move |p: &[f64], b: &[f64]| Ok(solve(p, b));
    LinearSolve::new(Solo, move |p, x| Ok(multiply(p, x)), solve.clone(), solve)
}

#[test]
fn a_wrong_transposed_solver_does_not_hide_behind_a_large_seed() -> tape::Result<()> {
    let multiply = |p: &[Var], x: &[Var]| vec![x[0] * 49.0, p[0] * x[1] + x[2], p[0] * x[2]];
    let system = symmetric(multiply, |p, b| vec![b[0] / 49.0, (b[1] - b[2] / p[0]) / p[0], b[2] / p[0]]);
    let tape = record(&[2.0, 1.0, 1.0, 1.0], |x| system.solve(&x[..1], &x[1..]))?;
    for seeds in [[1e7, 1.0, 1.0], [1e7, 1.0, 0.0], [1.0, 1e-13, 1e-13], [1e40, 0.0, 1.0]] {
        says(tape.reverse(&seeds), "transposed matrix did not converge");
    }
    Ok(())
}

#[test]
fn a_penalty_row_does_not_hide_an_early_stop() {
    fn multiply<T: Real>(x: &[T]) -> Vec<T> {
        let mut product = tridiagonal(T::constant(2.0), x);
        product[0] += x[0] * 1e30;
        product
    }
    let system = symmetric(|_, x| multiply(x), |_, b| conjugate_gradients(multiply, b, [1e-10, 0.0]));
    for source in [0.0, 1.0] {
        says(system.solve(&[], &[1e30, source, source, source]), "a linear solve did not converge");
    }
}

#[test]
fn an_ill_conditioned_system_is_judged_by_its_backward_error() -> tape::Result<()> {
    let system = |factor: f64| {
        symmetric(
            |p, x| tridiagonal(p[0], x),
            move |p, b| thomas(p[0], b).iter().map(|x| x * factor).collect(),
        )
    };
    let (rows, middle) = (300_000, 150_000.0);
    let total = |b: &[Var]| Ok(vec![system(1.0).solve(&[2.0.into()], &vec![b[0]; rows])?.iter().sum()]);
    let tape = record(&[1.0], total)?;
    let exact = 2.0 / 3.0 * middle * middle * middle;
    assert_near(&[tape.values()[0], tape.reverse(&[1.0])?[0], tape.tangent(&[1.0])?[0]], &[exact; 3], 1e-4);
    // Its terms are so large that a small backward error alone proves little.
    says(system(1.01).solve(&[2.0], &[1.0; 3000]), "did not converge");
    Ok(())
}

#[test]
fn an_iterative_solver_passes_with_a_solution_that_decays() -> tape::Result<()> {
    let point: Vec<_> = (0..401).map(|k| f64::from(k == 200)).collect();
    let bell: Vec<_> = (0..401).map(|k| (-f64::from(k - 200).powi(2) / 50.0).exp()).collect();
    for (stop, b) in
        [[1e-8, 0.0], [1e-10, 0.0], [0.0, 1e-8]].into_iter().flat_map(|stop| [(stop, &point), (stop, &bell)])
    {
        let solve = move |p: &[f64], b: &[f64]| conjugate_gradients(|x| tridiagonal(p[0], x), b, stop);
        let system = symmetric(|p, x| tridiagonal(p[0], x), solve);
        let tape = record(b, |b| system.solve(&[2.5.into()], b))?;
        for x in [tape.values().to_vec(), tape.reverse(b)?, tape.tangent(b)?] {
            assert_near(&x[180..220], &thomas(2.5, b)[180..220], 1e-7);
        }
    }
    Ok(())
}

#[test]
fn only_rows_that_fail_cost_a_second_solve() -> tape::Result<()> {
    let solves = Rc::new(Cell::new(0));
    let counted = solves.clone();
    fn blocks<T: Real>(x: &[T]) -> Vec<T> {
        x.chunks(100).flat_map(|x| tridiagonal(T::constant(2.5), x)).collect()
    }
    let system = symmetric(
        |_, x| blocks(x),
        move |_, b| {
            counted.set(counted.get() + 1);
            conjugate_gradients(blocks, b, [1e-8, 0.0])
        },
    );
    let waves: Vec<_> = (0..100).map(|k| f64::from(k * k).sin()).collect();
    for (unit, expected) in [(1.0, 1), (1e7, 2)] {
        let x = system.solve(&[], &[vec![unit; 100], waves.clone()].concat())?;
        assert_near(&x[100..], &thomas(2.5, &waves), 1e-4);
        assert_eq!(solves.take(), expected);
    }
    Ok(())
}

#[test]
fn an_iterative_solver_passes_with_coefficients_far_apart() -> tape::Result<()> {
    fn layers<T: Real>(x: &[T]) -> Vec<T> {
        let (stiff, soft) = x.split_at(100);
        [
            tridiagonal(T::constant(2.5), stiff).iter().map(|&row| row * 1e4).collect(),
            tridiagonal(T::constant(2.5), soft),
        ]
        .concat()
    }
    let system = symmetric(|_, x| layers(x), |_, b| conjugate_gradients(layers, b, [1e-8, 0.0]));
    let waves: Vec<_> = (0..100).map(|k| f64::from(k * k).sin()).collect();
    let x = system.solve(&[], &[waves.iter().map(|b| b * 1e4).collect(), waves.clone()].concat())?;
    assert_near(&x[100..], &thomas(2.5, &waves), 1e-6);
    Ok(())
}

tests::cases! {
    fn the_small_entry_may_be_on_another_rank(world: 2) {
        let constants = [[0.0, 1e5], [0.9, 1e-7]][world.rank()];
        let fixed_point = world.fixed_point(Shared(constants));
        let weight = [1e13, 1e6][world.rank()];
        let objective = |p: &[Var]| Ok(fixed_point.solve(&[Var::zero()], p)?[0] * weight);
        assert_near(&world.driver().summed().gradient(&[1.0], objective)?.1, &[[1e18, 1.0][world.rank()]], 1e-10);
        Ok(())
    }

    fn the_failing_row_may_be_on_another_rank(world: 2) {
        let solve = |_: &Comm, _: &[f64], b: &[f64]| Ok(b.to_vec());
        let wrong = |world: &Comm, _: &[f64], b: &[f64]| Ok(vec![b[0] * [1.0, 0.5][world.rank()]]);
        let system = world.linear_solve(|_, _, x| Ok(x.to_vec()), solve, wrong);
        let objective = |b: &[Var]| Ok(system.solve(&[], b)?[0] * [1e7, 1.0][world.rank()]);
        let error = world.driver().summed().gradient(&[1.0], objective).unwrap_err();
        assert!(error.to_string().contains("transposed matrix did not converge"), "{error}");
        Ok(())
    }
}
