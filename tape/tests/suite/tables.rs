//! Look-ups at computed indices.

use std::panic::catch_unwind;

use num_traits::Float;
use tape::driver::{Compiled, Solo};
use tape::file::{self, DEFAULT_LOAD_LIMIT};
use tape::{Options, Real, Recording, Table, Var};

use crate::modes::{assert_gradient, assert_replays, record, unit};

const SQUARES: [f64; 5] = [0.0, 1.0, 4.0, 9.0, 16.0];

fn interpolate<T: Real, E: Real>(table: &Table<E>, s: T) -> T {
    let m = s.floor();
    table.at(m) + (s - m) * (table.at(m + 1.0) - table.at(m))
}

/// Five entries, then places between them.
fn point(places: usize, phase: f64) -> Vec<f64> {
    let entries = (0..5).map(|k| (f64::from(k) + phase).cos());
    entries.chain((0..places).map(|k| 2.0 + 1.99 * (1.7 * k as f64 + phase).sin())).collect()
}

#[track_caller]
fn assert_replays_at_other_indices(plain: fn(&[f64]) -> f64, active: fn(&[Var]) -> Var) {
    for places in [1, 2, 9, 300] {
        assert_replays(&[0.1, 1.3, 4.2].map(|phase| point(places, phase)), plain, active);
    }
}

#[test]
fn a_constant_table_replays() {
    fn f<T: Real>(x: &[T]) -> T {
        let table = Table::new(&SQUARES);
        x[5..].iter().map(|&s| interpolate(&table, s) * s).sum()
    }
    assert_replays_at_other_indices(f, f);
}

#[test]
fn a_table_of_inputs_replays() {
    fn f<T: Real>(x: &[T]) -> T {
        let table = Table::new(&x[..5]);
        x[5..].iter().map(|&s| interpolate(&table, s).powi(2)).sum()
    }
    assert_replays_at_other_indices(f, f);
}

#[test]
fn computed_repeated_and_constant_entries_replay() {
    fn f<T: Real>(x: &[T]) -> T {
        let shared = x[0] * x[1];
        let table = Table::new(&[shared, T::constant(0.5), x[2].exp(), shared, x[4]]);
        x[5..].iter().map(|&s| interpolate(&table, s) * shared + table.at(T::constant(2.5))).sum()
    }
    assert_replays_at_other_indices(f, f);
}

#[test]
fn one_loop_reads_tables_of_several_lengths() {
    fn f<T: Real>(x: &[T]) -> T {
        let tables = [&x[..5], &x[1..3], &x[4..5]].map(Table::new);
        let term = |(table, &s): (&Table<T>, &T)| table.at(s * (table.entries().len() as f64 / 4.0)) * s;
        tables.iter().cycle().zip(&x[5..]).map(term).sum()
    }
    assert_replays_at_other_indices(f, f);
}

#[test]
fn look_ups_give_the_indices_and_entries_of_later_ones() {
    fn f<T: Real>(x: &[T]) -> T {
        let (order, mut table) = (Table::new(&[3.0, 0.0, 4.0, 1.0]), Table::new(&x[..5]));
        for places in x[5..].chunks(40) {
            let terms: Vec<T> = places.iter().map(|&s| table.at(order.at(s)) * s).collect();
            let entry = |k: usize| (table.entries()[k] + terms[k * 7 % terms.len()] * 0.1).sin();
            table = Table::new(&[0, 1, 2, 3, 4].map(entry));
        }
        table.at(x[5]) + table.entries().iter().sum::<T>()
    }
    assert_replays_at_other_indices(f, f);
}

#[test]
fn an_entry_may_be_the_result_and_a_table_may_go_unread() {
    fn f<T: Real>(x: &[T]) -> T {
        let _unused = Table::new(&x[1..]).at(x[5]);
        Table::new(&x[..5]).at(x[5])
    }
    assert_replays_at_other_indices(f, f);
}

/// At `POINT` this is (x1 + (s - 1) (x2 - x1))^2 = 5^2.
fn square(x: &[Var]) -> Var {
    interpolate(&Table::new(&x[..3]), x[3]).powi(2)
}

const POINT: [f64; 4] = [7.0, 4.0, 8.0, 1.25];
const GRADIENT: [f64; 4] = [0.0, 7.5, 2.5, 40.0];

#[test]
fn every_sweep_reaches_the_entries() {
    assert_gradient(&POINT, &GRADIENT, square);
    let tape = record(&Options::default(), &POINT, square);
    assert_eq!(tape.tangent_many(&[[1.0; 16]; 4]).unwrap(), [[50.0; 16]]);
    let hessian = [[0.0; 4], [0.0, 1.125, 0.375, -4.0], [0.0, 0.375, 0.125, 12.0], [0.0, -4.0, 12.0, 32.0]];
    for (k, row) in hessian.into_iter().enumerate() {
        assert_eq!(tape.hessian_vector(&[1.0], &unit(4, k)).unwrap().1, row);
    }
}

#[test]
fn entries_that_are_not_read_may_be_anything() {
    let f = |x: &[Var]| Table::new(&[x[0].sqrt(), x[0] * x[0], Var::infinity()]).at(x[1]) * x[1];
    assert_gradient(&[-3.0, 1.5], &[-9.0, 9.0], f);
}

#[test]
fn a_saved_tape_sweeps_and_replays() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    for chunk_bytes in [1, 1 << 20] {
        record(&Options::default().chunk_bytes(chunk_bytes), &POINT, square).save(&path).unwrap();
        let tape =
            file::open(&path).unwrap().whole().unwrap()[0].load(DEFAULT_LOAD_LIMIT, |_| Ok(None)).unwrap();
        assert_eq!(tape.reverse(&[1.0]).unwrap(), GRADIENT);
        let (mut program, mut value, mut gradient) = (tape.compile().unwrap(), [0.0], [0.0; 4]);
        assert!(program.replay(&[4.0, 8.0, 7.0, 0.25], &mut value).unwrap());
        program.reverse(&[1.0], &mut gradient).unwrap();
        assert_eq!((value, gradient), ([25.0], [7.5, 2.5, 0.0, 40.0]));
    }
}

#[test]
fn an_index_out_of_range_panics_and_fails_a_replay() {
    let f = |x: &[Var]| Table::new(&SQUARES).at(x[0]);
    let mut program = record(&Options::default(), &[1.0], f).compile().unwrap();
    for index in [-0.5, 5.0, 1e300, f64::NAN, f64::NEG_INFINITY] {
        let plain = catch_unwind(|| _ = Table::new(&SQUARES).at(index));
        let active = catch_unwind(|| _ = record(&Options::default(), &[index], f));
        for outcome in [plain, active] {
            let message = outcome.unwrap_err().downcast::<String>().unwrap();
            assert_eq!(*message, format!("the index is {index}, but the table has 5 entries"));
        }
        assert!(!program.replay(&[index], &mut [0.0]).unwrap());
    }
    for (index, entry) in [(-0.0, 0.0), (5f64.next_down(), 16.0)] {
        let mut value = [f64::NAN];
        assert!(program.replay(&[index], &mut value).unwrap());
        assert_eq!(value, [entry]);
    }
    assert!(
        catch_unwind(|| _ = record(&Options::default(), &[0.0], |x| Table::new(&x[1..]).at(x[0]))).is_err()
    );
}

#[test]
#[tape::branches]
fn an_arm_that_is_not_taken_may_ask_for_any_index() {
    let f = |x: &[Var], _: &[Var]| {
        let (table, end) = (Table::new(&x[..2]), Var::constant(2.0));
        Ok(x[2..].iter().map(|&s| if s < end { table.at(s) * s } else { s }).sum())
    };
    let mut f = Compiled::new(Solo, Options::default(), f).always().assume_pure();
    assert_eq!(f.gradient(&[3.0, 5.0, 0.5, 9.0]).unwrap(), (10.5, vec![0.5, 0.0, 3.0, 1.0]));
    assert_eq!(f.gradient(&[3.0, 5.0, 1e9, 1.5]).unwrap(), (1e9 + 7.5, vec![0.0, 1.5, 1.0, 5.0]));
    assert_eq!((f.usage().recordings, f.usage().replays), (1, 1));
}

#[test]
fn a_table_outlives_recordings_and_the_reach_of_an_offset() {
    let constant = Table::new(&SQUARES);
    for index in [2.5, 3.5] {
        let recording = Recording::start();
        let x = recording.inputs(&[10.0, 20.0, index]);
        let active = Table::new(&x[..2]);
        let near = active.at(x[2] - 2.0) * constant.at(x[2]);
        recording.skip_ids(1 << 30);
        let tape = recording.finish(&[near + active.at(x[2] - 2.0)]).unwrap();
        let expected = |index: f64| if index < 3.0 { [5.0, 0.0, 0.0] } else { [0.0, 10.0, 0.0] };
        assert_eq!(tape.reverse(&[1.0]).unwrap(), expected(index));
        let (mut program, mut gradient) = (tape.compile().unwrap(), [0.0; 3]);
        assert!(program.replay(&[10.0, 20.0, 6.0 - index], &mut [0.0]).unwrap());
        program.reverse(&[1.0], &mut gradient).unwrap();
        assert_eq!(gradient, expected(6.0 - index));
    }
}
