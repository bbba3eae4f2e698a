//! The gradient drivers and the checks.

use std::rc::Rc;

use ampi::prelude::*;
use ampi::tape::external::{External, Flow, Handle, Operands};
use ampi::{ErrorKind, tape};

/// Doubles a value, with an adjoint that is wrong.
struct WrongAdjoint;

impl External for WrongAdjoint {
    fn name(&self) -> &str {
        "wrong"
    }

    fn pop(&self, flow: &mut Flow) -> tape::Result<()> {
        flow.write(&[2.001 * flow.to_vec()[0]]);
        Ok(())
    }

    fn tangent(&self, flow: &mut Flow) -> tape::Result<()> {
        flow.write(&[2.0 * flow.to_vec()[0]]);
        Ok(())
    }
}

fn wrongly_doubled(x: Var) -> Var {
    let mut operands = Operands::new();
    let value = operands.read_one(x);
    operands.push(Handle::register(Rc::new(WrongAdjoint)), &[], 1).var(0, 2.0 * value)
}

tests::cases! {
    fn an_objective_that_differs_between_ranks_is_refused(world: 2) {
        for values in [[1.0, 2.0], [f64::NAN, 0.0], [f64::INFINITY, 1.0]] {
            let error = world.gradient(&[values[world.rank()]], |x| Ok(x[0])).unwrap_err();
            assert!(error.to_string().contains("summed()"), "{error}");
        }
        assert!(world.gradient(&[f64::NAN], |x| Ok(x[0]))?.0.is_nan());
        Ok(())
    }

    fn a_branch_on_one_rank_makes_all_record_again(world: 2) {
        let mut f = world.compile(|x| world.allreduce_one(if x[0] > 0.0 { x[0] * x[0] } else { -x[0] }, Sum)).always();
        for (x, value, expected) in [([1.0, 2.0], 5.0, [2.0, 4.0]), ([3.0, -1.0], 10.0, [6.0, -1.0]), ([2.0, -2.0], 6.0, [4.0, -1.0])] {
            assert_eq!(f.gradient(&[x[world.rank()]])?, (value, vec![expected[world.rank()]]));
        }
        assert_eq!(f.usage().recordings, 2);
        Ok(())
    }

    fn data_reaches_a_compiled_function(world: 2) {
        let mut f = world.driver().compile_with_data(|x, data| world.allreduce_one(x[0] * data[0], Sum)).always();
        for data in [2.0, 3.0, 4.0] {
            assert_eq!(f.gradient_with(&[1.0], &[data])?, (2.0 * data, vec![data]));
        }
        Ok(())
    }

    fn the_checks_pass_a_right_gradient_and_catch_a_wrong_one(world: 2) {
        let x = [0.7, 0.0, 1e3 + world.rank() as f64];
        let right = |x: &[Var]| world.allreduce_one((x[0] + x[1]).exp() * x[2].sqrt(), Product);
        let wrong = |x: &[Var]| Ok(right(x)? * world.bcast_one(wrongly_doubled(x[0]), 1)?);
        for driver in [world.driver(), world.driver().shared(1), world.driver().summed()] {
            assert!(driver.check_dot_product(&x, right)? < 1e-13);
            assert!(driver.check_finite_differences(&x, right)? < 1e-7);
            assert_eq!(driver.check_dot_product(&x, wrong).unwrap_err().kind(), ErrorKind::Mismatch);
            assert_eq!(driver.check_finite_differences(&x, wrong).unwrap_err().kind(), ErrorKind::Mismatch);
        }
        Ok(())
    }
}
