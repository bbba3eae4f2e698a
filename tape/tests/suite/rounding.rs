//! A generic program has the same bits on `f64`, on `Var`, and in a replay.

use num_traits::Float;
use tape::{Real, Recording, Var};

use crate::modes::assert_gradient;

macro_rules! formulas {
    (|$x:ident, $y:ident| $($formula:expr),* $(,)?) => {
        const FORMULAS: &[&str] = &[$(stringify!($formula)),*];

        #[inline(never)]
        fn evaluate<T: Real>($x: T, $y: T) -> Vec<T> {
            vec![$($formula),*]
        }
    };
}

formulas! { |x, y|
    x + y, x - y, x * y, x / y, x % y, -x, x / 3.0, 3.0 / x, x % 2.0,
    x.floor(), x.ceil(), x.round(), x.trunc(), x.fract(), x.abs(), x.recip(), x.sqrt(), x.cbrt(),
    x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.log2(), x.log10(), x.ln_1p(), x.log(y), x.log(T::constant(10.0)),
    x.sin(), x.cos(), y.sin_cos().0, y.sin_cos().1, x.tan(), x.asin(), x.acos(), x.atan(), x.atan2(y), x.hypot(y),
    x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(), x.atanh(), x.to_degrees(), x.to_radians(), x.signum(),
    x.mul_add(y, -(x * y)), x.mul_add(x, y), x.mul_add(y, T::constant(0.1)), x.mul_add(T::constant(0.1), y),
    T::constant(0.1).mul_add(x, y), T::constant(0.1).mul_add(T::constant(0.3), x), x.mul_add(T::PI(), T::E()),
    T::constant(0.1).mul_add(T::constant(10.0), -T::one()),
    x.powi(0), x.powi(1), x.powi(2), x.powi(3), x.powi(4), x.powi(5), x.powi(11), x.powi(-1), x.powi(-2), x.powi(-7),
    T::constant(1.1).powi(3), T::constant(1.3).powi(4), T::constant(1.1).powi(9),
    x.powf(y), x.pow(1.4), x.pow(0.0), x.pow(1.0), x.pow(2.0), x.pow(3.0), x.pow(0.5), x.pow(-0.5), x.pow(-1.0),
    x.pow(-2.0), x.pow(1.0 / 3.0), y.powf(T::constant(2.0)), y.powf(T::from(0.5).unwrap()),
    y.powf(T::from_i32(-1).unwrap()), x.pow(std::hint::black_box(2.0)), x.pow(std::hint::black_box(0.5)),
    T::constant(2.0).powf(x), T::constant(8.0).powf(x), T::constant(0.125).powf(x), T::constant(10.0).powf(x),
    T::E().powf(x), T::constant(std::hint::black_box(8.0)).powf(x), T::one().powf(x),
    x.at_least(0.0), x.at_most(0.0), x.at_least(-0.0), x.at_most(-0.0), x.abs_sub(y),
    // Rust leaves open which of two zeros these take.
    x.max(y) + 0.0, x.min(y) + 0.0, x.clamp(T::zero(), T::one()) + 0.0,
    [x, y, x].iter().sum(), [x, y, x].iter().product(), [x].iter().sum(), [x; 0].iter().sum(), [x; 0].iter().product(),
}

#[test]
fn every_function_has_the_bits_of_f64() {
    let special = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 5e-324, 1e308, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let special = special.into_iter().flat_map(|x| special.map(|y| [x, y]));
    // A square and the library's power differ at one point in a thousand.
    let ordinary = (0..20_000).map(f64::from).map(|k| [3.0 * k.sin() + 1.5, 4.0 * (1.7 * k).cos() + 3.0]);
    let record = |[x, y]: [f64; 2]| {
        let recording = Recording::start();
        let outputs = evaluate(recording.input(x), recording.input(y));
        recording.finish(&outputs).unwrap()
    };
    let (mut program, mut replayed) = (record([0.3, 0.7]).compile().unwrap(), vec![0.0; FORMULAS.len()]);
    for point @ [x, y] in special.chain(ordinary) {
        assert!(program.replay(&point, &mut replayed).unwrap());
        let constants = evaluate(Var::constant(x), Var::constant(y)).into_iter().map(Var::value).collect();
        let modes = [
            ("recorded", record(point).values().to_vec()),
            ("replayed", replayed.clone()),
            ("constant", constants),
        ];
        for (mode, values) in modes {
            for ((formula, plain), value) in FORMULAS.iter().zip(evaluate(x, y)).zip(values) {
                let is_same = value.to_bits() == plain.to_bits() || (value.is_nan() && plain.is_nan());
                assert!(is_same, "{formula} at {point:?} is {plain:e}, but {mode} {value:e}");
            }
        }
    }
}

#[test]
fn mul_add_has_derivatives_by_all_that_is_active() {
    let point = [2.0, 3.0, 5.0];
    for active in 1..8 {
        let is_active = |k: usize| active >> k & 1 == 1;
        let slopes = [0, 1, 2].map(|k| if is_active(k) { [3.0, 2.0, 1.0][k] } else { 0.0 });
        assert_gradient(&point, &slopes, |x| {
            let [a, b, c] = [0, 1, 2].map(|k| if is_active(k) { x[k] } else { Var::constant(point[k]) });
            a.mul_add(b, c)
        });
    }
}

#[test]
fn powers_with_a_literal_have_their_derivatives() {
    assert_gradient(&[4.0], &[0.25], |x| x[0].pow(0.5));
    assert_gradient(&[0.0], &[f64::INFINITY], |x| x[0].pow(0.5));
    assert_gradient(&[4.0], &[-0.0625], |x| x[0].pow(-1.0));
    assert_gradient(&[2.0], &[64.0 * 8f64.ln()], |x| Var::constant(8.0).powf(x[0]));
}
