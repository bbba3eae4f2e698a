//! Selection as one operation.

use num_traits::Float;
use tape::driver::{Compiled, Solo};
use tape::record::{Op, Record};
use tape::{Options, Real, Tape, Var};

use crate::modes::{assert_gradient, assert_replays, record, unit};

type Function<'a> = &'a dyn Fn(&[Var]) -> Var;

fn ops(tape: &Tape) -> Vec<Op> {
    let mut ops = Vec::new();
    tape.for_each_chunk(|chunk| {
        let op = |record| if let Record::Step(step) = record { Some(step.op()) } else { None };
        ops.extend(chunk.records().filter_map(op));
        Ok(())
    })
    .unwrap();
    ops
}

#[test]
fn a_selection_is_one_record_in_each_form() {
    let two = Var::constant(2.0);
    let forms: [Function<'_>; 3] =
        [&|x| x[0].select(x[1], x[2]), &|x| x[0].select(x[1], two), &|x| x[0].select(two, x[2])];
    for (f, [first, second]) in forms.into_iter().zip([[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]) {
        assert_eq!(ops(&record(&Options::default(), &[1.0, 3.0, 5.0], f)), [Op::Select]);
        assert_gradient(&[1.0, 3.0, 5.0], &[0.0, first, 0.0], f);
        for condition in [-1.0, 0.0, f64::NAN] {
            assert_gradient(&[condition, 3.0, 5.0], &[0.0, 0.0, second], f);
        }
    }
    let constants = |x: &[Var]| x[0] * x[0].select(two, Var::constant(f64::INFINITY)).recip();
    assert_gradient(&[1.0], &[0.5], constants);
    assert_gradient(&[-1.0], &[0.0], constants);
}

/// Each is NaN or infinite at -2, or has such a slope.
const SPOILT: [fn(Var) -> Var; 7] = [
    Var::sqrt,
    Var::ln,
    |x| (x + 2.0).recip(),
    |x| (x + 2.0).sqrt(),
    |x| (x * -1e3).exp() * x,
    |x| x.powf(x * 0.25).sin() / x.sqrt(),
    |x| x * f64::NAN,
];

#[test]
fn a_dropped_arm_adds_nothing_in_any_sweep() {
    for spoilt in SPOILT {
        let cube = |x: &[Var]| x[0].powi(3) * x[1];
        let arms: [Function<'_>; 3] = [
            &|x| x[0].select(spoilt(x[0]) * x[1], cube(x)),
            &|x| (-x[0]).select(cube(x), spoilt(x[0]) * x[1]),
            &|x| x[0].select(spoilt(x[0]), Var::constant(1.0)) * cube(x),
        ];
        for f in arms {
            assert_gradient(&[-2.0, 5.0], &[60.0, -8.0], f);
            let tape = record(&Options::default(), &[-2.0, 5.0], f);
            assert_eq!(tape.values(), [-40.0]);
            assert_eq!(tape.tangent_many(&[[1.0; 16], [2.0; 16]]).unwrap(), [[44.0; 16]]);
            assert_eq!(tape.hessian_vector(&[1.0], &[1.0, 2.0]).unwrap().1, [-36.0, 12.0]);
        }
    }
}

#[test]
fn a_replay_drops_other_arms_than_the_recording_did() {
    for spoilt in SPOILT {
        let f = |x: &[Var], _: &[Var]| Ok(x.iter().map(|&x| (x + 1.0).select(spoilt(x), x * x)).sum());
        let mut f = Compiled::new(Solo, Options::default(), f).always().assume_pure();
        f.gradient(&[3.0; 300]).unwrap();
        assert_eq!(f.gradient(&[-2.0; 300]).unwrap(), (1200.0, vec![-4.0; 300]));
        assert_eq!((f.usage().recordings, f.usage().replays), (1, 1));
    }
}

#[test]
fn lanes_of_one_loop_take_different_arms() {
    fn f<T: Real>(x: &[T]) -> T {
        let term = |x: &[T]| x[0].select(x[0].sqrt() * x[1], x[1].select(x[1].ln(), T::constant(2.0)) * x[0]);
        x.windows(2).map(term).sum()
    }
    let points = [0.1, 1.2, 2.3].map(|phase| (0..301).map(|k| (1.7 * f64::from(k) + phase).sin()).collect());
    assert_replays(&points, f, f);
}

#[test]
#[tape::branches]
fn a_running_extremum_keeps_the_ties_and_nans_of_its_if() {
    // The term that wins a tie is the first for a strict comparison, and else the last.
    type Take = fn(Var, &Var) -> Var;
    let takes: [(Take, _, _, _); 4] = [
        (|total, &term| if term < total { term } else { total }, Op::TakeLess, -9.0, 70),
        (|total, &term| if term <= total { term } else { total }, Op::TakeLessOrEqual, -9.0, 210),
        (|total, &term| if term > total { term } else { total }, Op::TakeGreater, 9.0, 70),
        (|total, &term| if term >= total { term } else { total }, Op::TakeGreaterOrEqual, 9.0, 210),
    ];
    for (take, op, best, winner) in takes {
        let f = |x: &[Var]| x[1..].iter().fold(x[0], take);
        assert_eq!(ops(&record(&Options::default().merge_branches(true), &[1.0, 2.0], f)), [op]);
        let mut compiled =
            Compiled::new(Solo, Options::default(), |x: &[Var], _: &[Var]| Ok(f(x))).always().assume_pure();
        let mut x: Vec<_> = (0..300).map(|k| f64::from(k).sin()).collect();
        compiled.gradient(&x).unwrap();
        (x[70], x[210], x[100], x[299]) = (best, best, f64::NAN, f64::NAN);
        let slopes = unit(300, winner);
        assert_gradient(&x, &slopes, f);
        assert_eq!(compiled.gradient(&x).unwrap(), (best, slopes));
        // Unlike `min` and `max`, the `if` never replaces a NaN.
        x[0] = f64::NAN;
        assert!(compiled.gradient(&x).unwrap().0.is_nan());
        assert_gradient(&x, &unit(300, 0), f);
        assert_eq!((compiled.usage().recordings, compiled.usage().replays), (1, 2));
    }
}
