//! `Var` as a number, and derivatives at awkward points.

use num_traits::{Float, NumCast, ToPrimitive};
use tape::{Real, Recording, Var};

use crate::modes::{assert_gradient, close};

fn constant(value: f64) -> Var {
    Var::constant(value)
}

#[test]
fn powers_at_zero_and_extremes() {
    assert_gradient(&[0.0, 1.0], &[1.0, 0.0], |x| x[0].powf(x[1]));
    assert_gradient(&[0.0, 2.0], &[0.0, 0.0], |x| x[0].powf(x[1]));
    for (exponent, slope) in [(0, 0.0), (1, 1.0), (2, 0.0)] {
        assert_gradient(&[0.0], &[slope], |x| x[0].powf(constant(exponent.into())));
        assert_gradient(&[0.0], &[slope], |x| x[0].powi(exponent));
    }
    assert_gradient(&[-2.0], &[-4.0], |x| x[0].pow(2.0));
    assert_gradient(&[1e200], &[2.5e300], |x| x[0].pow(2.5));
    assert_gradient(&[1.0], &[-2147483648.0], |x| x[0].powi(i32::MIN));
    assert_gradient(&[-1.0], &[2147483648.0], |x| x[0].powi(i32::MIN));
}

#[test]
fn singular_paths_that_carry_nothing_add_nothing() {
    assert_gradient(&[0.0, 0.0], &[3.0, 0.0], |x| (x[0] * x[0] + x[1] * x[1]).sqrt() + 3.0 * x[0]);
    assert_gradient(&[0.0, 0.0], &[3.0, 0.0], |x| x[0].hypot(x[1]) + 3.0 * x[0]);
    assert_gradient(&[-1.0], &[0.0], |x| x[0].max(constant(0.0)).sqrt());
    assert_gradient(&[-1.0], &[2.0], |x| x[0].select(x[0].sqrt(), 2.0 * x[0]));
    assert_gradient(&[0.0], &[3.0], |x| {
        let _unused = (1.0 / x[0], x[0].ln());
        3.0 * x[0]
    });
}

#[test]
fn singularities_that_matter_stay() {
    assert_gradient(&[-1.0], &[f64::NAN], |x| x[0].sqrt() + x[0]);
    assert_gradient(&[-1.0], &[f64::NAN], |x| x[0].ln() + x[0]);
    assert_gradient(&[0.0], &[f64::INFINITY], |x| x[0].sqrt());
}

#[test]
fn kinks() {
    assert_gradient(&[0.0], &[2.0], |x| x[0].abs() + 2.0 * x[0]);
    assert_gradient(&[-0.0], &[2.0], |x| x[0].abs() + 2.0 * x[0]);
}

#[test]
fn large_arguments() {
    assert_gradient(&[3e200, 4e200], &[0.6, 0.8], |x| x[0].hypot(x[1]));
    assert_gradient(&[3e200, 4e200], &[1.6e-201, -1.2e-201], |x| x[0].atan2(x[1]));
    assert_gradient(&[800.0], &[0.0], |x| x[0].tanh());
}

#[test]
fn assignment_to_an_operand() {
    assert_gradient(&[3.0], &[6.0], |x| {
        let mut x = x[0];
        x *= x;
        x
    });
    assert_gradient(&[4.0], &[-0.125], |x| 2.0 / x[0]);
}

#[test]
#[allow(clippy::op_ref)]
fn operators_take_references_and_plain_numbers() {
    assert_gradient(&[3.0, 2.0], &[8.5, 5.25], |x| {
        let mut y = &x[0] * &x[1] + 2.0 * &x[0] - &x[1] / 4.0 + x[0] % x[1];
        y -= &(1.0 - x[0]);
        y /= 2.0;
        y + x.iter().sum::<Var>() + x.iter().product::<Var>() - -&x[0] * 2.5 + x[1] * 0.375
    });
}

/// Uses every function of `Float` that has a derivative.
fn medley<T: Real>(x: T, y: T) -> Vec<T> {
    let unary: [fn(T) -> T; 31] = [
        T::floor,
        T::ceil,
        T::round,
        T::trunc,
        T::fract,
        T::abs,
        T::signum,
        T::recip,
        T::sqrt,
        T::cbrt,
        T::exp,
        T::exp2,
        T::exp_m1,
        T::ln,
        T::log2,
        T::log10,
        T::ln_1p,
        T::sin,
        T::cos,
        T::tan,
        T::asin,
        T::acos,
        T::atan,
        T::sinh,
        T::cosh,
        T::tanh,
        T::asinh,
        T::atanh,
        T::to_degrees,
        T::to_radians,
        T::neg,
    ];
    let binary: [fn(T, T) -> T; 9] =
        [T::powf, T::log, T::max, T::min, T::hypot, T::atan2, T::copysign, T::abs_sub, T::rem];
    let others =
        [y.acosh(), x.mul_add(y, x), x.clamp(y - 1.0, y), x.sin_cos().1, 2.0 / x - (1.0 - y) * T::PI()];
    let powers = (-2..7).map(|n| x.powi(n));
    let binary = binary.into_iter().flat_map(|f| [f(x, y), f(y, x)]);
    unary.into_iter().map(|f| f(x)).chain(binary).chain(others).chain(powers).collect()
}

#[test]
fn every_function_agrees_with_f64_and_finite_differences() {
    let (point, step) = ([0.37, 1.62], 1e-6);
    let record = |[a, b]: [f64; 2]| {
        let recording = Recording::start();
        let outputs = medley(recording.input(a), recording.input(b));
        recording.finish(&outputs).unwrap()
    };
    let tape = record(point);
    assert!(tape.values().iter().zip(medley(point[0], point[1])).all(|(&a, b)| close(a, b)));
    let direction = [0.6, -0.8];
    let [above, below] = [step, -step].map(|h| [point[0] + h * direction[0], point[1] + h * direction[1]]);
    let tangents = tape.tangent(&direction).unwrap();
    let near = |exact: f64, above: f64, below: f64| {
        (exact - (above - below) / (2.0 * step)).abs() < 1e-6 * (1.0 + exact.abs())
    };
    for (k, &tangent) in tangents.iter().enumerate() {
        assert!(near(tangent, medley(above[0], above[1])[k], medley(below[0], below[1])[k]), "slope {k}");
        let seeds = crate::modes::unit(tangents.len(), k);
        let curvature = tape.hessian_vector(&seeds, &direction).unwrap().1;
        let [above, below] = [above, below].map(|point| record(point).reverse(&seeds).unwrap());
        assert!((0..2).all(|side| near(curvature[side], above[side], below[side])), "curvature {k}");
    }
}

#[test]
fn predicates_and_formatting_are_those_of_f64() {
    for value in [0.0, -0.0, 1e-310, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
        let recording = Recording::start();
        let x = recording.input(value);
        assert_eq!((x.classify(), x.is_sign_negative()), (value.classify(), value.is_sign_negative()));
        assert_eq!(
            (x.is_nan(), x.is_finite(), x.is_infinite()),
            (value.is_nan(), value.is_finite(), value.is_infinite())
        );
        assert_eq!(
            (x.partial_cmp(&0.0), 0.0 >= x, x.to_i32()),
            (value.partial_cmp(&0.0), 0.0 >= value, value.to_i32())
        );
        assert_eq!(format!("{x} {x:?} {x:8.2e}"), format!("{value} {value:?} {value:8.2e}"));
    }
}

#[test]
fn casts_and_stops() {
    assert_gradient(&[3.0], &[6.0], |x| <Var as NumCast>::from(x[0]).unwrap() * x[0]);
    assert_gradient(&[3.0], &[3.0], |x| x[0].stop_gradient() * x[0]);
    assert_gradient(&[3.0], &[3.0], |x| x[0].value() * x[0]);
}
