//! The workloads give the reference values on any number of ranks, in every mode, with any chunk size.

use std::process::Command;

use ampi::Threads;
use benches::Mode;
use benches::case::{Case, MEDIUM, Reference, SMALL};
use benches::launch::reports;
use benches::report::{Report, gradient_sums};
use benches::workloads::Workload;

const WORKLOAD: &str = env!("CARGO_BIN_EXE_workload");
const RANKS: [usize; 5] = [1, 2, 3, 4, 7];
const TINY_CHUNKS: &[&str] = &["--chunk", "64"];

fn check(mut command: Command, reference: &Reference, mode: Mode, options: &[&str]) {
    command.args(reference.case.args()).args(["--repeat", "1", "--mode", &mode.to_string()]).args(options);
    let [report]: [Report; 1] = reports(&mut command).unwrap().try_into().expect("only rank 0 prints");
    reference.check(&report, mode).unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert_eq!(
        report.replays > Some(0),
        matches!(mode, Mode::Compiled | Mode::Steps),
        "{command:?}: {report:?}"
    );
}

fn on_threads(ranks: usize) -> Command {
    let mut command = Command::new(WORKLOAD);
    command.args(["--ranks", &ranks.to_string()]);
    command
}

#[test]
fn threads_give_the_reference_values() {
    for reference in SMALL.iter().chain(&MEDIUM) {
        for ranks in RANKS {
            check(on_threads(ranks), reference, Mode::Plain, &[]);
            for mode in [Mode::Tape, Mode::Compiled] {
                check(on_threads(ranks), reference, mode, &[]);
                check(on_threads(ranks), reference, mode, TINY_CHUNKS);
            }
        }
    }
}

/// Those that take equal steps: all but cg.
fn marching(references: &[Reference; 4]) -> &[Reference] {
    &references[..3]
}

#[test]
fn time_loops_and_spilled_tapes_give_the_reference_values() {
    for ranks in [1, 3, 14] {
        marching(&SMALL).iter().for_each(|reference| check(on_threads(ranks), reference, Mode::Steps, &[]));
    }
    for reference in marching(&MEDIUM) {
        check(on_threads(2), reference, Mode::Steps, &[]);
        check(on_threads(2), reference, Mode::Tape, &["--spill", "0"]);
    }
}

#[test]
fn ranks_may_have_nothing() {
    for (reference, ranks) in SMALL.iter().zip([14, 66, 9, 11]) {
        for mode in [Mode::Plain, Mode::Tape, Mode::Compiled] {
            check(on_threads(ranks), reference, mode, &[]);
        }
    }
}

#[test]
fn replay_follows_new_inputs() {
    for reference in SMALL.iter().chain(&MEDIUM) {
        let job = Threads::new(3).synchronous(true).run(|world| {
            let workload = Workload::new(world, reference.case);
            let mut function = world.compile(|x| workload.objective(world, x)).always();
            function.gradient(&workload.inputs.iter().map(|x| x * 1.1 + 0.01).collect::<Vec<_>>())?;
            let (value, gradient) = function.gradient(&workload.inputs)?;
            assert_eq!(function.usage().recordings, 1);
            let mut report = Report { value, ..Report::default() };
            let sums = gradient_sums(workload.places.iter().copied().zip(gradient));
            report.set_gradient(world.allreduce_one(sums, ampi::Sum)?);
            Ok(report)
        });
        job.unwrap().iter().for_each(|report| reference.check(report, Mode::Compiled).unwrap());
    }
}

#[test]
fn all_ranks_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tape.bin");
    check(on_threads(3), &SMALL[2], Mode::Compiled, &["--save", path.to_str().unwrap()]);
    assert_eq!(tape::file::open(&path).unwrap().whole().unwrap().len(), 3);
}

#[test]
fn breadth_passes_its_own_checks() {
    let output = Command::new(env!("CARGO_BIN_EXE_breadth")).arg("--quick").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("| 64 ranks |"));
}

#[test]
fn solvers_passes_its_own_checks() {
    let output = Command::new(env!("CARGO_BIN_EXE_solvers")).arg("--quick").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("| fixed point |"));
}

#[test]
fn wrong_answers_are_refused() {
    let reference = &SMALL[0];
    let run = |case: Case| reports::<Report>(on_threads(1).args(case.args())).unwrap().remove(0);
    let right = run(reference.case);
    let wrong = [
        run(Case { steps: reference.case.steps + 1, ..reference.case }),
        Report { grad_norm: None, ..right.clone() },
        Report { grad_norm: Some(f64::NAN), ..right.clone() },
        Report { grad_dot: right.grad_dot.map(|dot| dot + 1e-9), ..right.clone() },
    ];
    reference.check(&right, Mode::Tape).unwrap();
    assert!(wrong.iter().all(|report| reference.check(report, Mode::Tape).is_err()));
}

#[test]
fn impossible_sizes_are_usage_errors() {
    for (case, complaint) in [(["euler", "12", "1"], "multiple of 8"), (["cg", "0", "1"], "invalid value")] {
        let output = on_threads(1).args(case).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint));
    }
}

#[cfg(feature = "mpi")]
mod mpi {
    use benches::launch::mpirun;
    use benches::report::MessageReport;

    use super::*;

    const TIME_LIMIT_S: u32 = 120;

    /// Starting a job takes longer than running it, so each size goes with one chunk size in each mode.
    fn reference_values(ranks: usize) {
        for (small, medium) in SMALL.iter().zip(&MEDIUM) {
            for mode in [Mode::Tape, Mode::Compiled] {
                let (tiny, usual) = if ranks % 2 == 1 { (small, medium) } else { (medium, small) };
                check(mpirun(ranks, TIME_LIMIT_S, WORKLOAD), tiny, mode, TINY_CHUNKS);
                check(mpirun(ranks, TIME_LIMIT_S, WORKLOAD), usual, mode, &[]);
            }
        }
    }

    #[test]
    fn two_ranks_give_the_reference_values() {
        reference_values(2);
    }

    #[test]
    fn two_ranks_take_steps() {
        for reference in marching(&MEDIUM) {
            check(mpirun(2, TIME_LIMIT_S, WORKLOAD), reference, Mode::Steps, &[]);
        }
    }

    #[test]
    fn many_ranks_give_the_reference_values() {
        [1, 3, 4, 7].into_iter().for_each(reference_values);
    }

    #[test]
    fn many_ranks_may_have_nothing() {
        let [burgers, _, nbody, cg] = &SMALL;
        for (reference, ranks) in [(burgers, 13), (nbody, 8), (cg, 10)] {
            for mode in [Mode::Tape, Mode::Compiled] {
                check(mpirun(ranks, TIME_LIMIT_S, WORKLOAD), reference, mode, &[]);
            }
        }
    }

    #[test]
    fn messages_fills_every_cell() {
        let mut command = mpirun(2, TIME_LIMIT_S, env!("CARGO_BIN_EXE_messages"));
        assert_eq!(reports::<MessageReport>(command.args(["--rounds", "1"])).unwrap().len(), 12);
    }

    #[test]
    fn plain_runs_agree_with_and_without_ampi() {
        for reference in &SMALL {
            for program in [WORKLOAD, env!("CARGO_BIN_EXE_plain-mpi")] {
                check(mpirun(2, TIME_LIMIT_S, program), reference, Mode::Plain, &[]);
            }
        }
    }
}
