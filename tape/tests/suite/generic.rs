//! What code that is generic over `Real` can write with plain numbers.

use std::cmp::Ordering;

use tape::{Real, Recording, Var};

use crate::modes::assert_gradient;

#[test]
fn a_plain_number_compares_from_the_left() {
    fn outcomes<T: Real>(x: T, limit: f64) -> ([bool; 7], Option<Ordering>) {
        (
            [1e-7 < x, 1.0 <= x, 1.0 > x, limit >= x, 1.0 == x, limit != x, -2.0 * limit < x],
            limit.partial_cmp(&x),
        )
    }
    for x in [-3.0, 0.0, 1.0, 2.0, f64::NAN] {
        let recording = Recording::start();
        let expected = [1e-7 < x, 1.0 <= x, 1.0 > x, 1.0 >= x, 1.0 == x, 1.0 != x, -2.0 < x];
        assert_eq!(outcomes(x, 1.0), (expected, 1f64.partial_cmp(&x)));
        assert_eq!(outcomes(recording.input(x), 1.0), outcomes(x, 1.0));
    }
}

/// The bounds on `f64` must not make the compiler take the other side of a plain comparison for a `T`.
#[test]
fn plain_comparisons_keep_their_types() {
    fn compare<T: Real, U: Real>(x: T, y: U, mut plain: Vec<f64>) {
        plain.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let (low, high, untyped, single) = (plain[0], plain[2], 2.5, 0.5);
        assert!(low < high && low < 2.0 && 0.5 < low && untyped < high && low.lt(&high) && low.ne(&high));
        assert!(low * 2.0 < high - 0.5 && (low, 1) < (high, 0) && plain.iter().all(|v| v >= &low));
        assert!(single < 1.0 && f32::is_finite(single));
        assert_eq!((low, plain.as_slice()), (1.0, &[1.0, 2.0, 3.0][..]));
        assert_eq!(plain.iter().copied().max_by(|a, b| a.partial_cmp(b).unwrap()), Some(3.0));
        assert_eq!(f64::partial_cmp(&low, &2.0), Some(Ordering::Less));
        assert!(plain.is_sorted() && plain.contains(&2.0) && (0.0..2.0).contains(&low));
        assert!(low < x && high > y && x < x + 1.0 && x > 1.0 && (low < x) == (low < y));
        assert_eq!(2.0, x);
        assert_eq!([2usize, 3].iter().map(|n| n.pow(2)).sum::<usize>(), 13);
    }
    compare(2.0, Var::constant(2.0), vec![3.0, 1.0, 2.0]);
    compare(Var::constant(2.0), 2.0, vec![3.0, 1.0, 2.0]);
}

#[test]
fn short_forms_have_the_bits_of_the_long_ones() {
    fn pairs<T: Real>(x: T, y: T) -> [(T, T); 5] {
        [
            (x.pow(1.4), x.powf(T::constant(1.4))),
            (x.pow(1.0 / 3.0).sqrt(), x.powf(T::constant(1.0 / 3.0)).sqrt()),
            (x.pow(y), x.powf(y)),
            (x.at_least(0.5), x.max(T::constant(0.5))),
            (x.at_most(0.5), x.min(T::constant(0.5))),
        ]
    }
    for x in [0.0, 0.3, 0.5, 7.1, f64::INFINITY, f64::NAN] {
        let recording = Recording::start();
        let active = pairs(recording.input(x), recording.input(2.3));
        for ((short, long), (active_short, active_long)) in pairs(x, 2.3).into_iter().zip(active) {
            let others = [long, active_short.value(), active_long.value()];
            assert_eq!(others.map(f64::to_bits), [short.to_bits(); 3], "at {x}");
        }
    }
}

#[test]
fn short_forms_have_derivatives() {
    assert_gradient(&[4.0], &[3.0], |x| x[0].pow(1.5));
    assert_gradient(&[1.0, 3.0], &[3.0, 0.0], |x| x[0].pow(x[1]));
    for (x, slope) in [(-1.0, 0.0), (0.0, 0.5), (0.5, 1.0), (1.0, 0.5), (2.0, 0.0)] {
        assert_gradient(&[x], &[slope], |x| x[0].at_least(0.0).at_most(1.0));
    }
}
