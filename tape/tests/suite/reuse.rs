//! When the default driver compiles, and what it says when it does not.

use num_traits::Float;
use tape::driver::{Compiled, Explanation, Solo};
use tape::{Options, Var};

const CELLS: usize = 1000;

/// Calls `f` at each point, whose first number is `mode`, checks the gradient against `slope`, and explains.
fn run(
    modes: impl IntoIterator<Item = f64>,
    f: fn(Var, Var) -> Var,
    slope: fn(f64, f64) -> f64,
) -> Explanation {
    let f = |x: &[Var], mode: &[Var]| Ok(x.iter().map(|&x| f(x, mode[0])).sum());
    let mut compiled = Compiled::new(Solo, Options::default(), f);
    for (call, mode) in modes.into_iter().enumerate() {
        let x: Vec<_> = (0..CELLS).map(|k| 2.0 + ((k + call) as f64).sin()).collect();
        let gradient = compiled.gradient_with(&x, &[mode]).unwrap().1;
        assert!(
            x.iter().zip(gradient).all(|(&x, found)| (found - slope(x, mode)).abs() < 1e-9),
            "call {call}"
        );
    }
    compiled.explain()
}

/// Each mode is a path of its own.
fn power(modes: impl IntoIterator<Item = i32>) -> Explanation {
    let f = |x: Var, mode: Var| (x * x + 1.0).sqrt() * mode.value();
    run(modes.into_iter().map(f64::from), f, |x, mode| mode * x / (x * x + 1.0).sqrt())
}

#[test]
fn paths_that_take_turns_each_keep_their_code() {
    for (modes, paths) in [(&[1, 2][..], 2), (&[1, 2, 3, 4], 4), (&[1, 1, 1, 1, 1, 1, 1, 1, 1, 2], 2)] {
        let usage = power(modes.iter().copied().cycle().take(200)).usage;
        assert_eq!((usage.compilations, usage.recordings), (paths, 2 * paths), "{modes:?}");
    }
}

#[test]
fn a_function_is_compiled_soon_after_it_settles() {
    let usage = power((0..100).chain([-1; 200])).usage;
    assert!(usage.compilations == 1 && usage.replays >= 190, "{usage:?}");
}

#[test]
fn a_function_that_keeps_moving_on_is_soon_left_alone() {
    let usage = power((0..300).map(|call| call / 3)).usage;
    assert_eq!(usage.compilations, 1, "{usage:?}");
    let usage = power((0..300).map(|call| call / 3).chain([-1; 100])).usage;
    assert!(usage.replays >= 85, "{usage:?}");
}

#[test]
fn more_paths_than_are_kept_still_give_right_answers() {
    let usage = power((0..1000).map(|call| call / 25 % 20)).usage;
    assert!(usage.compilations > 20 && usage.replays > 800, "{usage:?}");
}

fn kinked(x: Var, _: Var) -> Var {
    tape::section("limiter", || if x > 2.0 { x * x * x } else { x * x })
}
const KINK: u32 = line!() - 2;

fn kinked_slope(x: f64, _: f64) -> f64 {
    if x > 2.0 { 3.0 * x * x } else { 2.0 * x }
}

#[test]
fn a_branch_that_flips_is_named() {
    // The inputs come round to much the same after 44 calls.
    let explanation = run([0.0; 20], kinked, kinked_slope);
    assert_eq!((explanation.usage.replays, explanation.usage.compilations), (0, 0));
    let line = explanation.to_string().lines().nth(1).unwrap().to_owned();
    let expected =
        format!("19 x {}:{KINK}:36 in section \"limiter\", rank 0: a comparison flipped. Put", file!());
    assert!(line.trim_start().starts_with(&expected), "{explanation}");
}

#[test]
fn with_the_attribute_it_is_compiled_at_the_second_call() {
    #[tape::branches]
    fn merged(x: Var, _: Var) -> Var {
        assert!(x > 0.0);
        if x > 2.0 { x * x * x } else { x * x }
    }
    let explanation = run([0.0; 20], merged, kinked_slope);
    assert_eq!((explanation.usage.recordings, explanation.usage.replays), (2, 18));
    assert!(explanation.reasons.iter().all(|reason| reason.place.is_none()), "{explanation}");
}

#[test]
fn code_that_cannot_be_compiled_says_why() {
    let explanation = run([0.0; 9], |x, _| x * tape::pause(|| x * 2.0), |x, _| 2.0 * x);
    let reason = &explanation.reasons[0];
    assert!(reason.recordings == 7 && reason.text.contains("paused"), "{explanation}");
}
