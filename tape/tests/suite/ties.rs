//! A tie gives half of the derivative to each side.

use num_traits::Float;
use tape::driver::{Compiled, Solo};
use tape::{Options, Real, Var};

use crate::modes::{assert_gradient, record};

#[test]
fn in_every_form_of_max_and_min() {
    for pick in [<Var as Float>::max, <Var as Float>::min] {
        for [a, b] in [[1.0, 1.0], [0.0, -0.0], [-0.0, 0.0], [f64::INFINITY; 2], [f64::NEG_INFINITY; 2]] {
            assert_gradient(&[a, b], &[0.5, 0.5], |x| pick(x[0], x[1]));
            assert_gradient(&[a], &[0.5], |x| pick(x[0], Var::constant(b)));
            assert_gradient(&[b], &[0.5], |x| pick(Var::constant(a), x[0]));
        }
        assert_gradient(&[1.0], &[1.0], |x| pick(x[0], x[0]));
        assert_gradient(&[1.0], &[1.0], |x| pick(x[0], Var::nan()));
        assert_gradient(&[1.0], &[1.0], |x| pick(Var::nan(), x[0]));
        assert_gradient(&[f64::NAN, 1.0], &[0.0, 1.0], |x| pick(x[0], x[1]));
        assert_gradient(&[1.0, f64::NAN], &[1.0, 0.0], |x| pick(x[0], x[1]));
    }
}

#[test]
fn an_upwind_flux_at_rest_has_the_slope_of_the_plain_one() {
    for u in [0.0, -0.0] {
        assert_gradient(&[u], &[3.0], |u| 3.0 * u[0].at_least(0.0) + 3.0 * u[0].at_most(0.0));
    }
    let flux =
        |u: &[Var], _: &[Var]| Ok(u.iter().map(|u| 3.0 * u.at_least(0.0) + 5.0 * u.at_most(0.0)).sum());
    let mut flux = Compiled::new(Solo, Options::default(), flux).always().assume_pure();
    flux.gradient(&[1.0; 300]).unwrap();
    assert_eq!(flux.gradient(&[1.0, 0.0, -1.0].repeat(100)).unwrap().1, [3.0, 4.0, 5.0].repeat(100));
    assert_eq!((flux.usage().recordings, flux.usage().replays), (1, 1));
}

#[test]
fn in_clamp_and_abs_sub() {
    let clamp = |x: &[Var]| x[0].clamp(x[1], x[2]);
    for (x, slopes) in [
        (0.0, [0.0, 1.0, 0.0]),
        (1.0, [0.5, 0.5, 0.0]),
        (2.0, [1.0, 0.0, 0.0]),
        (3.0, [0.5, 0.0, 0.5]),
        (4.0, [0.0, 0.0, 1.0]),
        (f64::NAN, [1.0, 0.0, 0.0]),
    ] {
        assert_gradient(&[x, 1.0, 3.0], &slopes, clamp);
        assert_gradient(&[x], &slopes[..1], |x| clamp(&[x[0], 1.0.into(), 3.0.into()]));
    }
    for (x, slope) in [(0.0, 0.0), (1.0, 0.5), (2.0, 1.0)] {
        assert_gradient(&[x, 1.0], &[slope, -slope], |x| x[0].abs_sub(x[1]));
    }
}

#[cfg(feature = "nalgebra")]
#[test]
fn in_nalgebras_traits() {
    use nalgebra::RealField;
    assert_gradient(&[1.0, 1.0], &[0.5, 0.5], |x| RealField::max(x[0], x[1]));
    assert_gradient(&[1.0, 1.0], &[0.5, 0.5], |x| RealField::min(x[0], x[1]));
    assert_gradient(&[1.0, 1.0, 2.0], &[0.5, 0.5, 0.0], |x| RealField::clamp(x[0], x[1], x[2]));
}

#[test]
fn in_second_derivatives() {
    let tape = record(&Options::default(), &[2.0, 8.0], |x| x[0].powi(3).max(x[1]));
    assert_eq!(tape.hessian_vector(&[1.0], &[1.0, 0.0]).unwrap(), (vec![6.0, 0.5], vec![6.0, 0.0]));
}

#[test]
fn in_running_extrema_that_are_compiled() {
    fn speed(x: &Var) -> Var {
        x.abs() + (x * x + 9.0).sqrt()
    }
    // The slopes of the tied terms are 1.8, -1.8 and 1.8, and a later tie halves the shares of earlier ones.
    type Fold = fn(&[Var]) -> Var;
    let folds: [(Fold, [f64; 3]); 4] = [
        (|x| x.iter().map(speed).fold(Var::constant(0.0), Var::max), [0.45, -0.45, 0.9]),
        (|x| x.iter().map(speed).fold(Var::constant(9.0), Var::max), [0.225, -0.45, 0.9]),
        (|x| x.iter().map(speed).reduce(|most, term| term.max(most)).unwrap(), [0.45, -0.45, 0.9]),
        (|x| -x.iter().map(|x| -speed(x)).fold(Var::infinity(), Var::min), [0.45, -0.45, 0.9]),
    ];
    for (f, slopes) in folds {
        let (mut x, mut expected) = (vec![1.0; 3000], vec![0.0; 3000]);
        let mut compiled =
            Compiled::new(Solo, Options::default(), |x: &[Var], _: &[Var]| Ok(f(x))).assume_pure();
        (0..3).for_each(|_| drop(compiled.gradient(&x).unwrap()));
        let before = compiled.usage();
        (x[0], x[700], x[2100], x[2999]) = (4.0, -4.0, 4.0, f64::NAN);
        [expected[0], expected[700], expected[2100]] = slopes;
        let (value, gradient) = compiled.gradient(&x).unwrap();
        assert_eq!((value, compiled.usage().replays), (9.0, before.replays + 1));
        for gradient in [gradient, record(&Options::default(), &x, f).reverse(&[1.0]).unwrap()] {
            assert!(gradient.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-15), "{slopes:?}");
        }
    }
}
