//! Recordings, ids and chunks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tape::record::Record;
use tape::{Options, Recording, Var};

use crate::modes::{assert_gradient, close, record};

#[test]
fn outputs_may_repeat_or_be_constant_and_sweeps_repeat() {
    let recording = Recording::start();
    let x = recording.input(3.0);
    let tape = recording.finish(&[x, x, x * x, Var::constant(7.0)]).unwrap();
    assert_eq!(tape.values(), [3.0, 3.0, 9.0, 7.0]);
    assert_eq!(tape.reverse(&[1.0, 10.0, 100.0, 1000.0]).unwrap(), [611.0]);
    assert_eq!(tape.reverse(&[0.0, 0.0, 1.0, 0.0]).unwrap(), [6.0]);
    assert_eq!(tape.reverse(&[1.0]).unwrap_err().to_string(), "expected 4 seeds, one for each output, got 1");
}

#[test]
fn values_of_finished_recordings_must_be_made_constants() {
    let leftover = || Recording::start().input(2.5) * 2.0;
    for stale in [leftover(), std::thread::spawn(leftover).join().unwrap()] {
        assert_gradient(&[2.0], &[5.0], |x| Var::constant(stale.value()) * x[0]);
        let recording = Recording::start();
        let product = stale * recording.input(2.0);
        assert!(matches!(recording.finish(&[product]), Err(tape::Error::Stale(_))));
    }
}

#[test]
fn values_of_other_live_recordings_are_refused() {
    let outer = Recording::start();
    let x = outer.input(3.0);
    assert!(std::thread::spawn(move || x * 2.0).join().is_err());
    assert!(catch_unwind(|| Recording::start().input(1.0) + x).is_err());
    assert_gradient(&[2.0], &[4.0], |inner| inner[0] * inner[0]);
    let y = x * x;
    assert_eq!(outer.finish(&[y]).unwrap().reverse(&[1.0]).unwrap(), [6.0]);
}

#[test]
fn ids_pass_32_bits() {
    for start in [(1 << 31) - 5, (1 << 32) - 5] {
        let recording = Recording::start();
        let early = recording.input(3.0);
        recording.skip_ids(start);
        let mut y = recording.input(1.0);
        for _ in 0..10 {
            y = y + y;
        }
        let outputs = [y, early * y + early];
        let tape = recording.finish(&outputs).unwrap();
        assert_eq!(tape.reverse(&[1.0, 0.0]).unwrap(), [0.0, 1024.0]);
        assert_eq!(tape.reverse(&[0.0, 1.0]).unwrap(), [1025.0, 3072.0]);
        assert_eq!(tape.tangent(&[1.0, 0.0]).unwrap(), [0.0, 1025.0]);
    }
}

#[test]
fn any_chunk_size_gives_the_same_records_from_both_ends() {
    let x: Vec<f64> = (1..=1000).map(f64::from).collect();
    let expected: Vec<f64> = x.iter().map(|x| 2.0 * x + 0.5).collect();
    for bytes in 0..=130 {
        let options = Options::default().chunk_bytes(bytes);
        let tape = record(&options, &x, |x| tape::section("all", || x.iter().map(|&x| x * (x + 0.5)).sum()));
        assert_eq!(tape.reverse(&[1.0]).unwrap(), expected);
        assert_eq!(tape.op_count(), 2999);
        let id = |record: Record| match record {
            Record::Step(step) => step.id(),
            Record::Frame(frame) => frame.id,
        };
        tape.for_each_chunk(|chunk| {
            let forward: Vec<_> = chunk.records().map(id).collect();
            assert!(chunk.records().rev().map(id).eq(forward.into_iter().rev()));
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn paused_work_is_constant() {
    assert_gradient(&[3.0], &[9.0], |x| tape::pause(|| x[0] * x[0]) * x[0]);
}

#[test]
fn a_panic_leaves_the_thread_usable() {
    let recording = Recording::start();
    let x = recording.input(3.0);
    let failed =
        catch_unwind(AssertUnwindSafe(|| tape::section("doomed", || tape::pause(|| panic!("on purpose")))));
    assert!(failed.is_err());
    let y = x * x;
    assert_eq!(recording.finish(&[y]).unwrap().reverse(&[1.0]).unwrap(), [6.0]);
}

#[test]
fn traces_hold_every_value_and_adjoint() {
    let tape = record(&Options::default(), &[3.0], |x| (x[0] + 1.0) * 5.0);
    let (values, adjoints) = (tape.trace_values().unwrap(), tape.trace_adjoints(&[2.0]).unwrap());
    assert_eq!([1, 2, 3].map(|id| values.get(id).unwrap()), [3.0, 4.0, 20.0]);
    assert_eq!([1, 2, 3].map(|id| adjoints.get(id).unwrap()), [10.0, 10.0, 2.0]);
}

#[test]
fn sweeps_that_reuse_their_memory_lose_nothing() {
    // Long enough for many blocks and chunks, with operands one step back and at the very start.
    let x: Vec<f64> = (0..5000).map(|k| 1.0 + f64::from(k) / 5000.0).collect();
    let tape = record(&Options::default().chunk_bytes(30_000), &x, |x| {
        (0..20)
            .fold(x.to_vec(), |y, _| y.iter().zip(x).map(|(&y, &x)| 0.5 * y + x * x).collect())
            .iter()
            .sum()
    });
    let slopes: Vec<f64> = x.iter().map(|x| (0..20).fold(1.0, |slope, _| 0.5 * slope + 2.0 * x)).collect();
    for _ in 0..2 {
        assert!(close(tape.tangent(&x).unwrap()[0], slopes.iter().zip(&x).map(|(slope, x)| slope * x).sum()));
        assert!(tape.reverse(&[1.0]).unwrap().into_iter().zip(&slopes).all(|(a, &b)| close(a, b)));
    }
}
