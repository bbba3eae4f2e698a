//! Compiled replay against the scalar tape, and that against finite differences, on random programs.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tape::{Options, Real, Recording, Tape};

/// One statement of a loop body. Indices wrap around the values defined so far.
#[derive(Clone, Debug)]
enum Statement {
    Compute {
        op: u8,
        a: usize,
        b: usize,
    },
    /// Reads `state[stride * i + shift]`.
    Load {
        stride: usize,
        shift: usize,
    },
    /// `sums[stride * i + shift] += a`, in one of several spellings.
    Accumulate {
        stride: usize,
        shift: usize,
        a: usize,
        form: u8,
    },
    /// Reads what the previous turn carried, and carries `a`.
    Carry {
        a: usize,
    },
    /// Writes `state[i]` at once, for later turns to read.
    Overwrite {
        a: usize,
    },
    Branch {
        a: usize,
        b: usize,
    },
    /// Hands every value that nothing has read to the outputs, so that the turn has no dead code.
    KeepUnread,
}

fn statement() -> impl Strategy<Value = Statement> {
    let index = || 0..12usize;
    prop_oneof![
        12 => (0..20u8, index(), index()).prop_map(|(op, a, b)| Statement::Compute { op, a, b }),
        4 => (0..4usize, 0..70usize).prop_map(|(stride, shift)| Statement::Load { stride, shift }),
        4 => (0..3usize, 0..70usize, index(), 0..7u8)
            .prop_map(|(stride, shift, a, form)| Statement::Accumulate { stride, shift, a, form }),
        1 => index().prop_map(|a| Statement::Carry { a }),
        1 => index().prop_map(|a| Statement::Overwrite { a }),
        1 => (index(), index()).prop_map(|(a, b)| Statement::Branch { a, b }),
    ]
}

fn compute<T: Real>(op: u8, a: T, b: T, turn: usize) -> T {
    match op {
        0 | 1 => a + b,
        2 | 3 => a - b,
        4 | 5 => a * b * 0.5,
        6 => a / (b * b + 1.0),
        7 => (a * a + 0.5).sqrt(),
        8 => a.sin(),
        9 => (-a.powi(2)).exp(),
        10 => a * (turn % 3) as f64,
        11 => 0.25 * turn as f64 / 64.0 - a,
        12 => a.max(b + 0.123),
        13 => (a + 0.0371).abs(),
        14 => (a - 0.0417).select(b, a * 0.5),
        15 => a.hypot(b + 3.0).ln(),
        16 => (a.cos() + 1.5).powf(b.tanh()),
        17 => T::constant(0.75),
        18 => (-a).mul_add(T::constant(0.5), b),
        _ => a.atan2(b * b + 1.0),
    }
}

fn accumulate<T: Real>(form: u8, total: T, term: T) -> T {
    match form {
        0 => total + term,
        1 => total - term,
        2 => term + total,
        3 => term - total,
        4 => total.max(term),
        5 => term.max(total),
        _ => total.min(term),
    }
}

fn run<T: Real>(loops: &[Vec<Statement>], x: &[T]) -> Vec<T> {
    let mut state = x.to_vec();
    let (len, mut kept) = (state.len(), Vec::new());
    for body in loops {
        let (mut sums, mut next, mut carried) = (vec![T::zero(); len], Vec::new(), state[0]);
        for i in 0..len {
            let mut values = vec![state[i]];
            let read = Cell::new(1u64);
            for statement in body {
                let get = |back: usize| {
                    let index = values.len() - 1 - back % values.len();
                    read.update(|read| read | 1 << index);
                    values[index]
                };
                match *statement {
                    Statement::Compute { op, a, b } => values.push(compute(op, get(a), get(b), i)),
                    Statement::Load { stride, shift } => values.push(state[(stride * i + shift) % len]),
                    Statement::Accumulate { stride, shift, a, form } => {
                        let sum = &mut sums[(stride * i + shift) % len];
                        *sum = accumulate(form, *sum, get(a));
                    }
                    Statement::Carry { a } => {
                        values.push(std::mem::replace(&mut carried, get(a).sin() * 0.5))
                    }
                    Statement::Overwrite { a } => state[i] = get(a).sin() * 0.5,
                    Statement::Branch { a, b } => {
                        values.push(if get(a) < 0.2137 { get(b) } else { get(a) * 0.5 })
                    }
                    Statement::KeepUnread => {
                        kept.extend((0..values.len()).filter(|k| read.get() >> k & 1 == 0).map(|k| values[k]))
                    }
                }
            }
            next.push(values[values.len() - 1]);
        }
        state = next.iter().zip(sums).map(|(&value, sum)| (value + sum / len as f64).sin()).collect();
    }
    let (evens, odds) =
        (state.iter().step_by(2).map(|&v| v * v).sum::<T>(), state.iter().map(|v| v.cos()).sum::<T>());
    let kept = kept.iter().map(|v| v.sin() / len as f64).sum();
    [evens + odds, kept, x[0], T::constant(2.0)].into_iter().chain(state.into_iter().take(40)).collect()
}

fn record(loops: &[Vec<Statement>], x: &[f64], chunk_bytes: usize) -> Tape {
    let recording = Recording::with(&Options::default().chunk_bytes(chunk_bytes));
    let outputs = run(loops, &recording.inputs(x));
    recording.finish(&outputs).unwrap()
}

fn wave(len: usize, phase: f64) -> Vec<f64> {
    (0..len).map(|k| (1.7 * k as f64 + phase).sin()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn programs() -> impl Strategy<Value = Vec<Vec<Statement>>> {
    let body = |longest| prop::collection::vec(statement(), 1..longest);
    let tidy = body(10).prop_map(|body| [body, vec![Statement::KeepUnread]].concat());
    prop::collection::vec(prop_oneof![body(24), tidy], 1..4)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn compiled_replay_equals_the_scalar_tape(
        loops in programs(),
        len in prop_oneof![1..40usize, 40..700usize],
        chunk_bytes in prop_oneof![Just(64), Just(4 << 20)],
        moved in prop_oneof![Just(1e-7), Just(0.3)],
    ) {
        let mut program = record(&loops, &wave(len, 0.4), chunk_bytes).compile().unwrap();
        for phase in [0.4 + moved, 0.4] {
            let x = wave(len, phase);
            let tape = record(&loops, &x, chunk_bytes);
            let mut outputs = vec![0.0; tape.values().len()];
            if !program.replay(&x, &mut outputs).unwrap() {
                let branches = loops.iter().flatten().any(|statement| matches!(statement, Statement::Branch { .. }));
                prop_assert!(branches && phase != 0.4, "a guard failed for no reason");
                continue;
            }
            prop_assert_eq!(&outputs, &run(&loops, &x));
            for seeds in [wave(outputs.len(), 1.0), wave(outputs.len(), 2.0)] {
                let (mut gradient, expected) = (vec![0.0; len], tape.reverse(&seeds).unwrap());
                program.reverse(&seeds, &mut gradient).unwrap();
                let tolerance = 1e-11 * (1.0 + dot(&expected, &expected).sqrt());
                prop_assert!(gradient.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance));
            }
        }
    }

    #[test]
    fn width_and_chunk_size_change_no_bit(loops in programs(), len in 1..700usize, chunk_bytes in 64..20_000usize) {
        let (x, direction) = (wave(len, 0.4), wave(len, 2.9));
        let (whole, cut) = (record(&loops, &x, 4 << 20), record(&loops, &x, chunk_bytes));
        let seeds = wave(whole.values().len(), 1.0);
        let widen = |numbers: &[f64]| -> Vec<_> {
            numbers.iter().map(|&number| [1.0, 0.0, -1.0, 0.0, 1.0, 1.0, 0.0, -1.0].map(|scale| scale * number)).collect()
        };
        let (gradient, tangents) = (whole.reverse(&seeds).unwrap(), whole.tangent(&direction).unwrap());
        for tape in [&cut, &whole] {
            prop_assert_eq!(&tape.reverse(&seeds).unwrap(), &gradient);
            prop_assert_eq!(&tape.tangent(&direction).unwrap(), &tangents);
            prop_assert_eq!(tape.reverse_many(&widen(&seeds)).unwrap(), widen(&gradient));
            prop_assert_eq!(tape.tangent_many(&widen(&direction)).unwrap(), widen(&tangents));
        }
    }

    #[test]
    fn reverse_and_tangent_equal_finite_differences(loops in programs(), len in 1..30usize) {
        let (x, direction, step) = (wave(len, 0.4), wave(len, 2.9), 1e-7);
        let tape = record(&loops, &x, 256);
        let seeds = wave(tape.values().len(), 1.0);
        let at = |h: f64| dot(&seeds, &run(&loops, &x.iter().zip(&direction).map(|(x, d)| x + h * d).collect::<Vec<_>>()));
        let reverse = dot(&tape.reverse(&seeds).unwrap(), &direction);
        let scale = 1.0 + reverse.abs();
        prop_assert!((reverse - dot(&tape.tangent(&direction).unwrap(), &seeds)).abs() < 1e-11 * scale);
        prop_assert!((reverse - (at(step) - at(-step)) / (2.0 * step)).abs() < 1e-5 * scale);
    }
}
