//! Where `diff` says that two tapes part.

use ampi::prelude::*;
use ampi::{Options, Threads};
use num_traits::ToPrimitive;
use serde_json::{Value, json};
use tape::{Table, section};

use crate::formats::LABEL;
use crate::programs;
use crate::support::{Folder, assert_has, committed};

#[track_caller]
fn difference(folder: &Folder, arguments: &str) -> String {
    let ran = folder.tapedoc(&format!("diff {arguments}"));
    assert_eq!((ran.status, ran.err.as_str()), (1, ""), "{}", ran.out);
    ran.out
}

/// Saves a job whose rank 1 has `shift` added to its inputs.
fn save_job(
    folder: &Folder,
    name: &str,
    (ranks, shift): (usize, f64),
    program: impl Fn(&Comm, &[Var]) -> ampi::Result<Var> + Sync,
) {
    let save = |world: &Comm| {
        let x = programs::inputs(world.rank()).map(|x| if world.rank() == 1 { x + shift } else { x });
        world.save(&world.driver().record(&x, |x| program(world, x))?, folder.path(name))
    };
    Threads::new(ranks).run(save).unwrap();
}

#[test]
fn a_flipped_branch_is_named_with_its_rank_section_and_line() {
    let (folder, line) = (Folder::new(), line!() + 3);
    for (name, shift) in [("a", 0.0), ("near", 0.01), ("b", 0.25)] {
        save_job(&folder, name, (3, shift), |world, x| {
            let limit = |&x: &Var| if x < 0.7 { x * x } else { x.sqrt() };
            world.allreduce_one(section("limiter", || x.iter().map(limit).sum::<Var>()), Sum)
        });
    }
    assert_has(&folder.ok("diff a near"), &["same: compared 3 ranks"]);
    let text = difference(&folder, "a b");
    let headline = format!(
        "rank 1, row 5: the guard at {}:{line}:39 in section `limiter` is true in A and false in B",
        file!()
    );
    assert_has(&text, &[&headline]);
    insta::with_settings!({ filters => vec![(r"\.rs:\d+", ".rs:LINE")] }, { insta::assert_snapshot!("diff", text) });
    let all: Value = serde_json::from_str(&difference(&folder, "a b --json")).unwrap();
    let [parting] = &all["partings"].as_array().unwrap()[..] else { panic!("{all}") };
    assert_eq!([&parting["ranks"], &parting["cause"]], [&json!([1, 1]), &json!("outcome")]);
    assert_eq!(parting["places"][0]["outcomes"], json!([{"guards": 3, "held": 2}, {"guards": 3, "held": 1}]));
}

#[test]
fn each_cause_has_its_words() {
    type Program = fn(&[Var], bool) -> Var;
    let cases: [(Program, &str); 7] = [
        (|x, is_a| if is_a { x[0].sin() } else { x[0].cos() }, "is `sin` in A and `cos` in B"),
        (|x, is_a| if is_a { x[0] } else { x[0].cos() }, "is `end_section` in A and `cos` in B"),
        (|x, is_a| x[usize::from(is_a)].sin(), "has other operands"),
        (|x, is_a| x[0] * f64::from(is_a), "has another constant"),
        (|x, is_a| Table::new(&[0.0, f64::from(is_a)]).at(x[0]), "has another constant"),
        (|x, _| x[1] * x[0].value(), "is 0.5 in A and 1.5 in B"),
        (|x, _| x[x[0].to_usize().unwrap()], "is 0 in A and 1 in B"),
    ];
    let (folder, line) = (Folder::new(), line!() + 3);
    for (index, (program, expected)) in cases.into_iter().enumerate() {
        for (name, first) in [("a", 0.5), ("b", 1.5)] {
            folder.save(name, &[first, 2.0], |x| section(LABEL, || program(x, name == "a")));
        }
        let text = difference(&folder, "a b");
        let headline = text.lines().find(|line| line.starts_with("rank 0, row")).unwrap();
        // A guard has a line of its own.
        let source = if index < 5 { format!("{}:{line}", file!()) } else { file!().into() };
        assert_has(headline, &[expected, &source, "in section `=a_b", "</table>`"]);
        assert!(!text.contains('\u{1b}'));
    }
}

#[test]
fn other_communication_is_a_difference() {
    let folder = Folder::new();
    for (name, ranks, root) in [("a", 2, 0), ("b", 2, 1), ("larger", 3, 0)] {
        save_job(&folder, name, (ranks, 0.0), |world, x| world.bcast_one(x[0], root));
    }
    assert_has(&difference(&folder, "a b"), &["rank 1, row 3: the call is", "root 0", "root 1", file!()]);
    assert_has(&difference(&folder, "a larger"), &["A is a job of 2 ranks and B of 3"]);
}

#[test]
fn selections_indices_chunks_and_copies_are_no_difference() {
    let folder = Folder::new();
    for (name, index, chunk_bytes) in [("a", 0.5, 1), ("b", 1.5, 100), ("c", 1.5, 1 << 20)] {
        let recording = Recording::with(&Options::default().chunk_bytes(chunk_bytes));
        let x = recording.inputs(&[index, 3.0]);
        let y =
            (0..50).map(|_| Table::new(&x).at(x[0]) * (x[0] - 1.0).select(x[0], x[1]).max(x[0])).sum::<Var>();
        recording.skip_ids(1 << 29);
        recording.finish(&[y * x[1] + x[0].sin()]).unwrap().save(folder.path(name)).unwrap();
    }
    for pair in ["a b", "b c", "c a"] {
        assert_has(&folder.ok(&format!("diff {pair}")), &["same: compared 1 rank"]);
    }
}

#[test]
fn tapes_of_version_1_compare_with_new_ones() {
    let folder = Folder::with("tour.bin");
    save_job(&folder, "new", (2, 0.0), programs::tour);
    assert_has(&folder.ok("diff tape.bin new"), &["same"]);
    std::fs::copy(committed("ops.bin"), folder.path("old")).unwrap();
    let recording = Recording::start();
    let outputs = programs::ops(&recording);
    recording.finish(&outputs).unwrap().save(folder.path("new")).unwrap();
    // The comparisons before that are guarded in another way, and still count as the same.
    assert_has(&difference(&folder, "old new"), &["`when` in A and `select` in B", "format version 1"]);
}
