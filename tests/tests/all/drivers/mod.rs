//! The drivers give the right gradient or an error, whatever a function captures, receives or catches.

mod captures;
mod failing;
mod finished;
mod objectives;
mod steps;

use ampi::prelude::*;
use ampi::{ErrorKind, Result};

/// Enough for a function to be compiled unasked.
const LEN: usize = 3000;

/// Inputs with all their digits, which differ from call to call.
fn point(call: usize) -> Vec<f64> {
    (0..LEN).map(|k| 2.0 + (0.37 * k as f64 + call as f64).sin()).collect()
}

fn total<T: Real>(world: &Comm, x: &[T], term: impl Fn(T) -> T) -> Result<T> {
    world.allreduce_one(x.iter().map(|&x| term(x)).sum::<T>(), Sum)
}

#[track_caller]
fn assert_slopes(gradient: &[f64], x: &[f64], slope: impl Fn(f64) -> f64) {
    tests::gradient::assert_close("slopes", gradient, &x.iter().map(|&x| slope(x)).collect::<Vec<_>>());
}

#[track_caller]
fn assert_refused<R>(outcome: Result<R>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.err().expect("it is refused");
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
