//! The checks of a gradient, and what they say of objectives that are not smooth.

use std::rc::Rc;

use ampi::prelude::*;
use ampi::tape::external::{External, Flow, Handle, Operands};
use ampi::{ErrorKind, Result, tape};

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

/// Checks the sum of the ranks' objectives, which must fail with this kind on every rank. Gives the message.
#[track_caller]
fn fails(world: &Comm, x: &[f64], kind: ErrorKind, objective: impl Fn(&[Var]) -> Var) -> String {
    let error = world.driver().summed().check_finite_differences(x, |x| Ok(objective(x))).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_eq!(error.to_string().contains("kink"), kind == ErrorKind::Kink, "{error}");
    error.to_string()
}

/// The two sides' slopes and the gradient's, as a message gives them.
fn slopes(message: &str) -> [f64; 3] {
    let words = message.split_once("two sides are").unwrap().1.split(' ');
    let numbers: Vec<f64> = words.filter_map(|word| word.trim_end_matches([',', '.']).parse().ok()).collect();
    numbers[..3].try_into().unwrap()
}

/// `max(x, 0)`, but a tie keeps the whole derivative, as in an `if`.
fn ramp(x: Var) -> Var {
    (-x).select(Var::zero(), x)
}

/// Upwind steps on a ring of ranks. A uniform state is on a kink at every face, of either sign.
fn upwind(world: &Comm, start: &[Var], ramp: fn(Var) -> Var) -> Result<Var> {
    let (next, previous) =
        ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    let mut u = start.to_vec();
    for _ in 0..2 {
        let mut ghost = [Var::zero()];
        world.sendrecv(&u[..1], previous, 0, &mut ghost, next, 0)?;
        u.push(ghost[0]);
        u = u.windows(2).map(|pair| pair[0] + 0.3 * pair[0] * ramp(pair[1] - pair[0])).collect();
    }
    Ok(u.iter().zip(0..).map(|(&u, k)| f64::from(k).cos() * u * u).sum())
}

tests::cases! {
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

    fn a_kink_is_reported_with_its_slopes(world: 1) {
        let message = fails(world, &[1.0], ErrorKind::Kink, |x| ramp(x[0] - 1.0) * 2.0 + x[0].powi(3));
        let [behind, ahead, gradient] = slopes(&message);
        let (low, high) = (behind.abs().min(ahead.abs()), behind.abs().max(ahead.abs()));
        assert!((high / low - 5.0 / 3.0).abs() < 1e-5 && (gradient.abs() / high - 1.0).abs() < 1e-5, "{message}");
        assert!(message.contains("checks.rs") && message.contains("move each input"), "{message}");
        Ok(())
    }

    fn a_kink_on_one_rank_is_reported_on_all(world: 3) {
        let x = [2.0, 2.0 + world.rank() as f64];
        fails(world, &x, ErrorKind::Kink, |x| (x[1] + ramp(x[0] - x[1])).exp() + x[0]);
        Ok(())
    }

    fn many_kinks_are_not_a_wrong_gradient(world: 3) {
        let mut outside = 0;
        for cells in [20, 21, 22, 23, 24, 25, 1000] {
            let message = fails(world, &vec![1.0; cells], ErrorKind::Kink, |x| upwind(world, x, ramp).unwrap());
            let [behind, ahead, gradient] = slopes(&message);
            outside += usize::from((gradient - behind) * (gradient - ahead) > 0.0);
            fails(world, &vec![1.0; cells], ErrorKind::Kink, |x| upwind(world, x, |x| x.at_least(0.0)).unwrap());
        }
        assert!(outside > 0, "the slopes alone would have cleared the gradient");
        let moved: Vec<_> = (0..20).map(|k| 1.0 + 1e-3 * ((k + 20 * world.rank()) as f64).sin()).collect();
        assert!(world.driver().summed().check_finite_differences(&moved, |x| upwind(world, x, ramp))? < 1e-6);
        Ok(())
    }

    fn no_kink_or_jump_hides_a_wrong_adjoint(world: 2) {
        let double = |x: Var| if world.rank() == 1 { wrongly_doubled(x) } else { 2.0 * x };
        let wrong = |x: &[f64], objective: &dyn Fn(&[Var]) -> Var| {
            let message = fails(world, x, ErrorKind::Mismatch, objective);
            assert!(message.contains("the gradient is wrong"), "{message}");
        };
        wrong(&[0.0, 1.0], &|x| x[0].sin() + double(x[1]));
        wrong(&[0.0, 1.0], &|x| x[0].at_least(0.0) + double(x[1]));
        wrong(&[0.0, 1.0], &|x| x[0].signum() + double(x[1]));
        wrong(&[1.0; 20], &|x| upwind(world, x, ramp).unwrap() + double(x[3]));
        // On one side only, near the kink only, and at the kink only.
        wrong(&[0.0], &|x| double(x[0].at_least(0.0)));
        wrong(&[0.0], &|x| double(x[0].at_most(0.0)));
        wrong(&[0.0, 0.0], &|x| x[0].at_least(0.0) + if x[1].abs() < 1e-5 { double(x[1]) } else { 2.0 * x[1] });
        wrong(&[0.0], &|x| if x[0] == 0.0 { 50.0 * x[0] } else { x[0].at_least(0.0) });
        // Two ties that both keep the derivative, in a smooth function.
        wrong(&[0.0], &|x| ramp(x[0]) - ramp(-x[0]));
        Ok(())
    }

    fn a_jump_is_not_a_kink(world: 2) {
        let x = [1.0 + world.rank() as f64 / 2.0];
        let message = fails(world, &x, ErrorKind::Jump, |x| x[0].floor() * 0.25 + x[0].sin());
        assert!(message.contains("by -2.500000e-1"), "{message}");
        fails(world, &x, ErrorKind::Jump, |x| if x[0] > 1.0 { x[0] * x[0] + 1e-7 } else { x[0] });
        fails(world, &x, ErrorKind::Jump, |x| if x[0] == 1.0 { x[0] } else { (x[0] - 1.0).signum() + x[0] });
        Ok(())
    }

    fn what_is_not_finite_is_named(world: 2) {
        let x = [world.rank() as f64];
        assert!(fails(world, &x, ErrorKind::NotFinite, |x| x[0].ln()).contains("the objective is not finite"));
        assert!(fails(world, &x, ErrorKind::NotFinite, |x| x[0].sqrt()).contains("the gradient is not finite"));
        assert!(fails(world, &x, ErrorKind::NotFinite, |x| x[0].pow(1.5)).contains("edge of its domain"));
        Ok(())
    }

    fn a_point_with_a_derivative_passes(world: 1) {
        let check = |objective: fn(Var) -> Var| world.driver().check_finite_differences(&[0.0], |x| Ok(objective(x[0])));
        assert!(check(|x| x.at_least(0.0).powi(2))? < 1e-6);
        assert!(check(|x| x.abs() + x)? < 1e-6);
        assert!(check(|x| 3.0 * x.at_least(0.0) + 3.0 * x.at_most(0.0))? < 1e-6);
        assert!(check(|x| x.at_least(0.0) + x.exp())? < 1e-6);
        assert!(check(|x| (x - 5e-7).abs())? < 1e-6);
        Ok(())
    }
}
