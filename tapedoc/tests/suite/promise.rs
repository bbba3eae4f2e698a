//! The committed tapes of every version open, and give their gradients. If this fails, users' files are lost too.

use std::collections::BTreeSet;
use std::rc::Rc;

use ampi::{Comm, Recording, Threads};
use tape::file::{self, DEFAULT_LOAD_LIMIT};

use crate::programs::{self, Triple, inputs};
use crate::support::{Folder, assert_has, committed, numbers};

fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    let is_close =
        |(got, expected): (&f64, &f64)| (got - expected).abs() <= tolerance * (1.0 + expected.abs());
    assert!(got.iter().zip(expected).all(is_close), "{got:?} is not {expected:?}");
}

fn matches_finite_differences(name: &str, ranks: usize, program: fn(&Comm, &[f64]) -> ampi::Result<f64>) {
    let slope = |rank: usize, input: usize| {
        let at = |step: f64| {
            let value = |world: &Comm| {
                let mut x = inputs(world.rank());
                x[input] += if world.rank() == rank { step } else { 0.0 };
                program(world, &x)
            };
            Threads::new(ranks).run(value).unwrap()[0]
        };
        (at(1e-6) - at(-1e-6)) / 2e-6
    };
    let folder = Folder::with(name);
    let shares = &folder.json("grad tape.bin")[0];
    for rank in 0..ranks {
        assert_close(&numbers(&shares[rank]["gradient"]), &[0, 1, 2].map(|input| slope(rank, input)), 1e-7);
    }
    assert!(folder.ok("check tape.bin").lines().last().unwrap().starts_with("ok"));
}

#[test]
fn communication() {
    matches_finite_differences("tour.bin", 2, programs::tour);
    matches_finite_differences("calls.bin", 3, programs::calls);
}

#[test]
fn selections_and_look_ups() {
    matches_finite_differences("branches.bin", 2, programs::branches);
}

#[test]
fn ties_and_fused_products() {
    matches_finite_differences("ties.bin", 3, programs::ties);
}

/// Their records lack the second operand, so a tie cannot be told from a win.
#[test]
fn older_maxima_and_minima_keep_the_gradient_that_they_were_recorded_with() {
    let folder = Folder::with("left_ties.bin");
    assert_eq!(numbers(&folder.json("grad tape.bin")[0][0]["gradient"]), [101.0, 1010.0]);
    assert_has(&folder.ok("check tape.bin"), &["2 ties of `max`", "2 ties of `min`"]);
    let parts = file::open(committed("left_ties.bin")).unwrap().whole().unwrap();
    let tape = parts[0].load(DEFAULT_LOAD_LIMIT, |_| Ok(None)).unwrap();
    assert_eq!(tape.tangent(&[1.0, -1.0]).unwrap(), [-909.0]);
    let (mut program, mut gradient) = (tape.compile().unwrap(), [0.0; 2]);
    assert!(program.replay(&[1.0, 3.0], &mut [0.0]).unwrap());
    program.reverse(&[1.0], &mut gradient).unwrap();
    assert_eq!(gradient, [10.0, 1.0]);

    folder.save("new.bin", &[2.0, 2.0], programs::left_ties);
    assert_eq!(numbers(&folder.json("grad new.bin")[0][0]["gradient"]), [55.5, 505.5]);
}

#[test]
fn they_keep_their_versions() {
    let version = |name| file::open(committed(name)).unwrap().whole().unwrap()[0].version();
    assert_eq!(["tour.bin", "profiled.bin", "calls.bin", "ops.bin", "external.bin"].map(version), [1; 5]);
    assert_eq!(["branches.bin", "left_ties.bin", "ties.bin"].map(version), [2; 3]);
}

#[test]
fn operations() {
    let recording = Recording::start();
    let outputs = programs::ops(&recording);
    let live = recording.finish(&outputs).unwrap().reverse(&[1.0, 10.0, 100.0]).unwrap();
    assert_close(&numbers(&Folder::with("ops.bin").json("grad tape.bin")[0][0]["gradient"]), &live, 1e-12);
}

#[test]
fn a_users_external() {
    let parts = file::open(committed("external.bin")).unwrap().whole().unwrap();
    let tape = parts[0].load(DEFAULT_LOAD_LIMIT, |_| Ok(Some(Rc::new(Triple("triple"))))).unwrap();
    assert_eq!(tape.reverse(&[1.0]).unwrap(), [12.0]);
    let ran = Folder::with("external.bin").tapedoc("grad tape.bin");
    assert_eq!(ran.status, 1);
    assert_has(&ran.err, &["tape.bin", "`triple`"]);
}

#[test]
fn they_hold_every_kind_of_record() {
    let rows = ["ops.bin", "calls.bin", "external.bin", "branches.bin", "ties.bin"]
        .map(|name| Folder::with(name).json("dump tape.bin"))
        .concat();
    let seen: BTreeSet<_> =
        rows.iter().flat_map(|row| [row["op"].as_str(), row["role"].as_str()]).flatten().collect();
    // Only derivatives are made of these.
    let unrecordable = ["chain", "sign", "non_negative", "max_share", "min_share"];
    let ops = tape::record::Op::ALL.iter().map(|op| op.name()).filter(|name| !unrecordable.contains(name));
    let others = "inputs outputs triple copy gap table begin_section end_section end_of_chunk send receive post sent start \
        complete barrier bcast reduce allreduce gather gatherv scatter scatterv allgather allgatherv alltoall alltoallv \
        reduce_scatter reduce_scatter_block scan exscan";
    let missing: Vec<_> = ops.chain(others.split(' ')).filter(|name| !seen.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
}
