//! Solvers whose code reads the current shot, which changes before the sweep.

use std::cell::Cell;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Iteration, Result};
use tests::gradient::{assert_close, expect_with};

/// Its two entries are `unit` times `shot` times `p`, where only the second reads the shot.
#[derive(Clone)]
struct Shot {
    number: Rc<Cell<f64>>,
    relaxation: Rc<Cell<f64>>,
    unit: f64,
}

impl Shot {
    fn new(unit: f64) -> Self {
        Shot { number: Rc::new(Cell::new(1.0)), relaxation: Rc::new(Cell::new(0.7)), unit }
    }

    fn solution<T: Real>(&self, p: &[T]) -> Vec<T> {
        vec![p[0] * 1e5, p[1] * self.unit * self.number.get()]
    }

    /// Both solvers, for a right-hand side or parameters of two entries.
    fn solvers(&self, world: &Comm) -> [(&'static str, Solve); 2] {
        let (fixed_point, shot, same) = (world.fixed_point(self.clone()), self.clone(), self.clone());
        let solve = move |_: &Comm, _: &[f64], b: &[f64]| Ok(same.solution(b));
        let multiply =
            move |_: &Comm, _: &[Var], x: &[Var]| Ok(vec![x[0] / 1e5, x[1] / shot.unit / shot.number.get()]);
        let system = world.linear_solve(multiply, solve.clone(), solve);
        [
            ("iteration of a `fixed_point`", Box::new(move |p| fixed_point.solve(&[Var::zero(); 2], p))),
            ("product of a `linear_solve`", Box::new(move |b| system.solve(&[], b))),
        ]
    }
}

type Solve = Box<dyn Fn(&[Var]) -> Result<Vec<Var>>>;

impl<T: Real> Iteration<T> for Shot {
    type Error = ampi::Error;

    fn iterate(&self, x: &mut [T], p: &[T]) -> Result<()> {
        x.iter_mut().zip(self.solution(p)).for_each(|(x, goal)| *x += (goal - *x) * self.relaxation.get());
        Ok(())
    }
}

tests::cases! {
    fn two_shots_in_one_gradient_are_refused_on_all_ranks(world: 2) {
        let changes = [(1.0, 2.0), (1e-13, 2.0), (1e20, 1.001), (1.0, -1.0), (1.0, f64::NAN)];
        // At zero, all shots have the same solution.
        for ((unit, second), p) in changes.into_iter().flat_map(|change| [(change, [0.3, 0.7]), (change, [0.0; 2])]) {
            let shot = Shot::new(unit);
            for (words, solve) in shot.solvers(world) {
                let objective = |p: &[Var]| {
                    shot.number.set(1.0);
                    let first = solve(p)?[1];
                    shot.number.set([1.0, second][world.rank()]);
                    Ok(if second.is_nan() { first } else { first + solve(p)?[1] })
                };
                let driver = world.driver().summed();
                let tape = driver.record(&p, objective)?;
                let tangent = tape.tangent(&[1.0; 2]).unwrap_err().to_string();
                for error in [tangent, driver.gradient(&p, objective).unwrap_err().to_string()] {
                    assert!(error.contains(words) && error.contains("on rank 1 than it did in the solve"), "{error}");
                }
            }
        }
        Ok(())
    }

    fn each_shot_may_have_a_gradient_or_a_solver_of_its_own(world: 2) {
        let (shots, driver) = ([Shot::new(1.0), Shot::new(1.0)], world.driver().summed());
        for ((_, first), (_, second)) in shots[0].solvers(world).into_iter().zip(shots[1].solvers(world)) {
            for (number, p) in [(2.0, [0.3, 0.7]), (3.0, [0.3, 0.7]), (4.0, [0.0; 2])] {
                shots[1].number.set(number);
                expect_with(&driver, &p, |p| Ok(first(p)?[1] + second(p)?[1]), &[0.0, 1.0 + number])?;
            }
        }
        Ok(())
    }

    fn a_change_that_leaves_the_fixed_point_is_harmless(world: 1) {
        let shot = Shot::new(1.0);
        let fixed_point = world.fixed_point(shot.clone());
        let tape = world.driver().record(&[0.3, 0.7], |p| Ok(fixed_point.solve(&[Var::zero(); 2], p)?[1]))?;
        shot.relaxation.set(0.9);
        assert_close("gradient", &tape.reverse(&[1.0])?, &[0.0, 1.0]);
        Ok(())
    }
}
