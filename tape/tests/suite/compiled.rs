//! Guards, and when the compiled driver records again.

use num_traits::{Float, ToPrimitive};
use tape::driver::{Compiled, Solo};
use tape::{Error, Options, Real, Recording, Var};

use crate::modes::record;

type Function<'a> = Box<dyn Fn(&[Var], &[Var]) -> tape::Result<Var> + 'a>;

fn compiled<'a>(f: impl Fn(&[Var]) -> Var + 'a) -> Compiled<Solo, Function<'a>> {
    let f: Function<'a> = Box::new(move |x, _| Ok(f(x)));
    Compiled::new(Solo, Options::default(), f).assume_pure()
}

/// The slope at each point in turn, and how many recordings that took.
fn slopes(points: &[f64], f: impl Fn(Var) -> Var) -> (Vec<f64>, u64) {
    let mut f = compiled(|x| f(x[0])).always().assume_pure();
    (points.iter().map(|&x| f.gradient(&[x]).unwrap().1[0]).collect(), f.usage().recordings)
}

#[test]
fn a_changed_branch_is_recorded_again() {
    assert_eq!(
        slopes(&[1.0, 2.0, -1.0, -3.0], |x| if x > 0.0 { x * x } else { -x }),
        (vec![2.0, 4.0, -1.0, -1.0], 2)
    );
}

#[test]
fn values_that_leave_the_tape_are_guarded() {
    assert_eq!(slopes(&[1.0, 1.0, 2.0], |x| x * x.value()), (vec![1.0, 1.0, 2.0], 2));
    assert_eq!(slopes(&[0.2, 0.7, 1.5], |x| x * [3.0, 5.0][x.to_usize().unwrap()]), (vec![3.0, 3.0, 5.0], 2));
    assert_eq!(slopes(&[1.0, 2.0], |x| x * tape::pause(|| x * x)), (vec![1.0, 4.0], 2));
}

#[test]
fn selections_stops_and_printing_need_no_guard() {
    let f = |x: Var| {
        assert!(!format!("{x}").is_empty() && x.is_finite());
        x.select(x * x, -x) + x.abs() + x.max(Var::constant(0.0)) + x * x.stop_gradient()
    };
    assert_eq!(slopes(&[1.0, -3.0], f), (vec![5.0, -5.0], 1));
}

#[test]
fn data_and_lengths_may_change_between_calls() {
    let f = |x: &[Var], data: &[Var]| Ok(x.iter().map(|&x| x * data[0]).sum());
    let mut f = Compiled::new(Solo, Options::default(), f).always().assume_pure();
    assert_eq!(f.gradient_with(&[1.0], &[2.0]).unwrap(), (2.0, vec![2.0]));
    assert_eq!(f.gradient_with(&[1.0], &[5.0]).unwrap(), (5.0, vec![5.0]));
    assert_eq!(f.gradient_with(&[1.0, 2.0], &[3.0]).unwrap(), (9.0, vec![3.0, 3.0]));
    assert_eq!((f.usage().recordings, f.usage().replays), (2, 1));
}

#[test]
fn only_code_that_gains_is_compiled() {
    let x = vec![0.5; 2000];
    let mut wide = compiled(|x| x.iter().map(|&x| (x * x + 1.0).sqrt() * x).sum());
    let mut serial = compiled(|x| x.iter().fold(x[0], |y, &x| (y * x + 1.0).sqrt()));
    let mut restless = compiled(|x| x.iter().map(|&y| (y * y + 1.0).sqrt() * x[0].value()).sum());
    for call in 0..100 {
        let x: Vec<_> = x.iter().map(|x| x + f64::from(call)).collect();
        for f in [&mut wide, &mut serial, &mut restless] {
            f.gradient(&x).unwrap();
        }
    }
    assert_eq!((wide.usage().replays, serial.usage().compilations), (99, 0));
    assert_eq!((restless.usage().replays, restless.usage().compilations), (0, 0));
}

#[test]
fn a_failed_replay_cannot_be_reversed() {
    let mut program = record(&Options::default(), &[1.0], |x| x[0] * x[0].value()).compile().unwrap();
    assert!(!program.replay(&[2.0], &mut [0.0]).unwrap());
    assert!(matches!(program.reverse(&[1.0], &mut [0.0]), Err(Error::NotReplayed)));
}

#[test]
fn operands_beyond_an_offsets_reach_compile() {
    let recording = Recording::start();
    let x = recording.input(3.0);
    recording.skip_ids(1 << 31);
    let y = x * (x + 1.0);
    let (mut program, mut gradient) = (recording.finish(&[y]).unwrap().compile().unwrap(), [0.0]);
    assert!(program.replay(&[5.0], &mut [0.0]).unwrap());
    program.reverse(&[1.0], &mut gradient).unwrap();
    assert_eq!(gradient, [11.0]);
}

#[test]
fn a_sum_may_end_inside_a_loop_body() {
    let mut f = compiled(|x| {
        let mut rows = Vec::new();
        for &x in x {
            let square = x * x;
            let mut row = square + 1.0;
            row += square * x;
            let _unused = square.sin();
            rows.push((row, square * 2.0));
        }
        rows.into_iter().map(|(row, last)| (row + last).powi(2)).sum()
    });
    f.gradient(&[2.0; 1000]).unwrap();
    assert_eq!((f.gradient(&[1.0; 1000]).unwrap(), f.usage().replays), ((25_000.0, vec![90.0; 1000]), 1));
}

#[test]
fn a_matrix_times_itself_is_compiled() {
    const N: usize = 40;
    let entry = |a: &[Var], i: usize, j: usize| (0..N).map(|k| a[i * N + k] * a[k * N + j]).sum::<Var>();
    let mut total = compiled(|a| (0..N * N).map(|k| entry(a, k / N, k % N).abs()).sum());
    for shift in [1, 2] {
        let a: Vec<f64> = (0..N * N).map(|k| (k * k % 7 + shift) as f64).collect();
        let slope = |i: usize, j: usize| (0..N).map(|k| a[j * N + k] + a[k * N + i]).sum::<f64>();
        assert_eq!(
            total.gradient(&a).unwrap().1,
            (0..N * N).map(|k| slope(k / N, k % N)).collect::<Vec<_>>()
        );
    }
    assert_eq!(total.usage().replays, 1);
}
