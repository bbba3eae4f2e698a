//! Runs one function through every way of differentiating it.

use tape::driver::{self, Compiled, Solo};
use tape::{Options, Tape, Var};

pub fn record(options: &Options, x: &[f64], f: impl Fn(&[Var]) -> Var) -> Tape {
    driver::record(options, x, |x| Ok::<_, tape::Error>(f(x))).unwrap()
}

pub fn unit(len: usize, index: usize) -> Vec<f64> {
    (0..len).map(|k| f64::from(k == index)).collect()
}

pub fn close(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= 1e-12 * b.abs())
}

/// Asserts that every mode gives `expected` as the gradient of `f` at `x`.
#[track_caller]
pub fn assert_gradient(x: &[f64], expected: &[f64], f: impl Fn(&[Var]) -> Var) {
    let tape = record(&Options::default(), x, &f);
    let mut compiled =
        Compiled::new(Solo, Options::default(), |x: &[Var], _: &[Var]| Ok(f(x))).always().assume_pure();
    compiled.gradient(x).unwrap();
    let modes = [
        ("reverse", tape.reverse(&[1.0]).unwrap()),
        ("tiny chunks", record(&Options::default().chunk_bytes(1), x, &f).reverse(&[1.0]).unwrap()),
        ("wide reverse", tape.reverse_many(&[[0.0, 1.0, 2.0]]).unwrap().iter().map(|row| row[1]).collect()),
        ("tangent", (0..x.len()).map(|k| tape.tangent(&unit(x.len(), k)).unwrap()[0]).collect()),
        ("second order", tape.hessian_vector(&[1.0], &unit(x.len(), 0)).unwrap().0),
        ("compiled", compiled.gradient(x).unwrap().1),
    ];
    for (mode, gradient) in modes {
        let agrees =
            gradient.len() == expected.len() && gradient.iter().zip(expected).all(|(&a, &b)| close(a, b));
        assert!(agrees, "{mode}: got {gradient:?}, expected {expected:?}");
    }
}

/// Asserts that one recording, at the first point, serves all. Values must be those of `plain`, and gradients
/// its finite differences.
#[track_caller]
pub fn assert_replays(points: &[Vec<f64>], plain: fn(&[f64]) -> f64, active: fn(&[Var]) -> Var) {
    let mut compiled =
        Compiled::new(Solo, Options::default(), |x: &[Var], _: &[Var]| Ok(active(x))).always().assume_pure();
    for x in points {
        let (value, gradient) = compiled.gradient(x).unwrap();
        assert_eq!(value, plain(x));
        for (k, derivative) in gradient.into_iter().enumerate() {
            let at = |step: f64| {
                plain(&x.iter().zip(unit(x.len(), k)).map(|(x, e)| x + step * e).collect::<Vec<_>>())
            };
            let slope = (at(1e-6) - at(-1e-6)) / 2e-6;
            assert!(
                (derivative - slope).abs() < 1e-5 * (1.0 + slope.abs()),
                "input {k}: {derivative}, not {slope}"
            );
        }
    }
    assert_eq!((compiled.usage().recordings, compiled.usage().replays), (1, points.len() as u64 - 1));
}
