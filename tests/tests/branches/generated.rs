//! Random functions, which `build.rs` writes, give the same with the attribute as without.

use ampi::prelude::*;
use ampi::tape::driver::{self, Solo};
use ampi::{Options, tape};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::compiled;

#[allow(warnings, clippy::all)]
mod functions {
    pub type Function<T> = fn([T; 4], &mut [T]) -> T;
    include!(concat!(env!("OUT_DIR"), "/branchy.rs"));
}
use functions::{Function, merged, written};

/// Several cells, so that each branch goes both ways in one recording.
fn objective<T: Real>(function: Function<T>, x: &[T]) -> T {
    let cell = |&[a, b, c, d, e, f, g]: &[T; 7]| {
        let mut out = [e, f, g];
        function([a, b, c, d], &mut out).tanh() + out[0].sin() - out[1].sin() * 2.0 + out[2].cos()
    };
    x.as_chunks().0.iter().map(cell).sum()
}

#[test]
fn the_attribute_changes_no_value_and_no_gradient() {
    // Halves make ties.
    let number = prop_oneof![(-4..=4).prop_map(|halves| f64::from(halves) / 2.0), -2.0..2.0];
    let points = prop::collection::vec(prop::collection::vec(number, 21), 12);
    let [plain, plain_merged] = [written::all::<f64>(), merged::all()];
    let [active, active_merged] = [written::all::<Var>(), merged::all()];
    for k in 0..plain.len() {
        let config = Config {
            cases: 6,
            rng_seed: RngSeed::Fixed(k as u64),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&points, |points| {
            let mut compiled = compiled(|x| objective(active_merged[k], x));
            for x in &points {
                let gradient = |function| {
                    let tape = driver::record(&Options::default(), x, |x| {
                        Ok::<_, tape::Error>(objective(function, x))
                    });
                    driver::gradient(&Solo, &tape.unwrap()).unwrap()
                };
                let (value, expected) = (objective(plain[k], x), gradient(active[k]).1);
                prop_assert_eq!(objective(plain_merged[k], x).to_bits(), value.to_bits());
                let size = expected.iter().fold(1.0, |size: f64, slope| size.max(slope.abs()));
                for (found, slopes) in [gradient(active_merged[k]), compiled.gradient(x).unwrap()] {
                    prop_assert_eq!(found.to_bits(), value.to_bits());
                    let agree = slopes.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-11 * size);
                    prop_assert!(agree, "{slopes:?}, and not {expected:?}");
                }
            }
            // Every other function does things that cannot be merged.
            prop_assert!(k % 2 == 1 || compiled.usage().replays == 11, "{}", compiled.explain());
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("f{k}: {failure}"));
    }
}
