use ampi::prelude::*;
use ampi::tape::driver::{Compiled, Solo};
use ampi::{Explanation, Options, tape};

pub fn compiled(
    f: impl Fn(&[Var]) -> Var,
) -> Compiled<Solo, impl FnMut(&[Var], &[Var]) -> tape::Result<Var>> {
    Compiled::new(Solo, Options::default(), move |x: &[Var], _: &[Var]| Ok(f(x))).always().assume_pure()
}

const POINTS: u64 = 12;

/// Compares compiled gradients with finite differences on `f64`, at points where the inputs have ever other signs.
#[track_caller]
pub fn check(plain: fn(&[f64]) -> f64, active: fn(&[Var]) -> Var) -> Explanation {
    let mut compiled = compiled(active);
    for point in 0..POINTS {
        let x: Vec<_> = (1..7).map(|k| 2.0 * ((k * k * (point + 1)) as f64 + 0.3).sin()).collect();
        let (value, gradient) = compiled.gradient(&x).unwrap();
        assert_eq!(value, plain(&x), "at point {point}");
        for (k, derivative) in gradient.into_iter().enumerate() {
            let at = |step: f64| plain(&[&x[..k], &[x[k] + step], &x[k + 1..]].concat());
            let slope = (at(1e-7) - at(-1e-7)) / 2e-7;
            assert!((derivative - slope).abs() < 1e-5 * (1.0 + slope.abs()), "{derivative}, not {slope}");
        }
    }
    compiled.explain()
}

/// Asserts too that one recording serves all the points.
#[track_caller]
pub fn assert_merged(plain: fn(&[f64]) -> f64, active: fn(&[Var]) -> Var) {
    let explanation = check(plain, active);
    assert_eq!(explanation.usage.replays, POINTS - 1, "{explanation}");
}

/// Asserts too that a branch flipped, for a reason with these words.
#[track_caller]
pub fn assert_guarded(plain: fn(&[f64]) -> f64, active: fn(&[Var]) -> Var, words: &str) {
    let explanation = check(plain, active);
    let found =
        explanation.reasons.iter().any(|reason| reason.place.is_some() && reason.text.contains(words));
    assert!(found, "{explanation}");
}

/// Defines tests, each of the body of a function of `x: &[T]` under the attribute.
macro_rules! functions {
    ($check:path; $($name:ident $(($words:literal))? |$x:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[ampi::branches]
            fn f<T: Real>($x: &[T]) -> T $body
            $check(f, f $(, $words)?);
        }
    )*};
}
pub(crate) use functions;
