//! The ties and singular points that `check` lists, and those that it must not.

use ampi::prelude::*;
use tape::{Table, section};

use crate::support::{Folder, assert_has};

type Program = fn(&[Var]) -> Var;

/// What `check` finds at (0, 2, 2), without the summary.
fn findings(program: impl Fn(&[Var]) -> Var) -> Vec<String> {
    let folder = Folder::new();
    folder.save("tape.bin", &[0.0, 2.0, 2.0], |x| program(x) + x.iter().sum::<Var>());
    folder.ok("check tape.bin").lines().filter(|line| !line.starts_with("ok")).map(String::from).collect()
}

#[test]
fn each_kind_is_a_note() {
    let cases: [(Program, &str); 12] = [
        (|x| x[1].max(x[2]), "1 tie of `max`"),
        (|x| x[1].at_most(2.0), "1 tie of `min`"),
        (|x| x[0].abs() + (x[1] - x[2]).abs(), "2 kinks of `abs`"),
        (|x| x[0].select(x[1], x[0]), "1 tie of `select`"),
        (|x| if x[1] < x[2] { x[0] } else { x[1] }, "1 tie of a guarded comparison"),
        (|x| Table::new(x).at(x[1] * 0.5), "1 tie of `look_up`"),
        (|x| Table::new(x).at(x[1].floor()), "1 tie of `look_up`"),
        (|x| x[1] - x[1].floor(), "1 step of `floor`"),
        (|x| x[0].hypot(x[0]), "1 kink of `hypot`"),
        (|x| x[0].pow(1.5), "1 singular point of `pow`"),
        (|x| x[0].sqrt() * x[0], "1 singular point of `sqrt`"),
        (|x| (x[1] * 0.5).acos() * x[0], "1 singular point of `acos`"),
    ];
    for (program, expected) in cases {
        let found = findings(program);
        assert!(found.len() == 1 && found[0].starts_with("note: rank 0, row "), "{expected}: {found:?}");
        assert_has(&found[0], &[expected]);
    }
}

#[test]
fn those_that_the_gradient_does_not_meet_are_left_out() {
    let cases: [Program; 11] = [
        |x| x[1].max(x[0]) + x[1].abs() + x[0].powi(3) + x[0].pow(2.0),
        |x| [x[1].max(x[2]), x[0]][1],
        |x| x[1].select(x[2], x[0].sqrt()),
        |x| x[0].abs().max(x[1]),
        |x| x[0].abs().stop_gradient(),
        |x| if x[0].abs() < 1.0 { x[1] } else { x[2] },
        |x| Table::new(&[x[0].abs(), x[1]]).at(x[1] * 0.75),
        // These compare numbers that stay equal under small changes.
        |x| x[1].max(x[1]),
        |x| if x[0].max(x[1]) == x[1] { x[1] } else { x[2] },
        |x| (-x[1]).at_least(0.0).sqrt(),
        |x| Table::new(x).at((x[1] * 0.75).floor() + 1.0),
    ];
    for (index, program) in cases.into_iter().enumerate() {
        assert_eq!(findings(program), [""; 0], "case {index}");
    }
}

#[test]
fn they_are_located_and_summed_over_ranks() {
    let line = line!() + 2;
    let folder = Folder::recording(3, |world, x| {
        let limited = section("limiter", || x.iter().map(|x| x.at_least(4.0)).sum::<Var>());
        let own = if x[0] < 2.0 { limited } else { -limited };
        world.allreduce_one(own, Sum)
    });
    let expected = [
        format!(
            "rank 1, row 7 ({}:{line}): the gradient passes through 2 ties of `max` in section `limiter`",
            file!()
        ),
        format!("({}:{}): the gradient passes through 1 tie of a guarded comparison", file!(), line + 1),
    ];
    assert_has(&folder.ok("check tape.bin"), &[&expected[0], &expected[1]]);
}

#[test]
fn both_sides_of_a_tie_carry_the_gradient() {
    assert_has(&findings(|x| (x[1] - 2.0).max(x[0].abs())).concat(), &["1 tie of `max`", "1 kink of `abs`"]);
    assert_has(&findings(|x| x[0].abs().min(x[1] - 2.0)).concat(), &["1 tie of `min`", "1 kink of `abs`"]);
    assert_has(&findings(|x| x[1].mul_add(x[2], x[0].abs())).concat(), &["1 kink of `abs`"]);
}

#[test]
fn a_reduction_is_listed_only_if_ranks_tie() {
    let check = |part: fn(&Comm, &[Var]) -> Var| {
        Folder::recording(3, |world, x| Ok(world.allreduce_one(part(world, x), Min)? + x[1] + x[2]))
            .ok("check tape.bin")
    };
    let tied = check(|world, x| x[0] - world.rank() as f64);
    assert_has(&tied, &["2 ties of a `Max` or `Min` reduction"]);
    assert_eq!((tied.lines().count(), check(|_, x| x[0]).lines().count()), (2, 1), "{tied}");
}

#[test]
fn a_large_tape_is_judged_by_the_values_that_it_keeps_unless_it_is_run_again() {
    let (folder, recording) = (Folder::new(), Recording::start());
    let x = recording.inputs(&[0.0, 2.0]);
    recording.skip_ids(1 << 23);
    let y = x[0].abs() + x[1].at_least(2.0) + x[1].min(x[0] + 2.0) + x[1].floor();
    recording.finish(&[y]).unwrap().save(folder.path("tape.bin")).unwrap();
    assert_has(
        &folder.ok("check tape.bin"),
        &["1 kink of `abs`", "1 tie of `max`", "1 tie of `min`", "too large", "for 1 record\n"],
    );
    let all = folder.ok("check tape.bin --rerun");
    assert_has(&all, &["1 kink of `abs`", "1 tie of `max`", "1 tie of `min`", "1 step of `floor`"]);
    assert_eq!(all.lines().count(), 5, "{all}");
}

#[test]
fn a_nan_in_a_dropped_arm_is_not_to_blame() {
    assert_eq!(findings(|x| x[1].select(x[2], (-x[1]).sqrt() * x[2])), [""; 0]);
    assert_eq!(findings(|x| x[0].max(x[1].select(Var::nan(), x[2]))), [""; 0]);
    let folder = Folder::new();
    folder.save("tape.bin", &[-1.0], |x| x[0].select(x[0].sqrt(), x[0].ln()));
    let ran = folder.tapedoc("check tape.bin");
    assert_eq!(ran.status, 1);
    assert_has(&ran.out, &["the first NaN comes from `ln("]);
}
