//! The workloads give the reference values on any number of ranks, in every mode, with any chunk size.

use std::process::Command;
use std::rc::Rc;

use ampi::{Options, Threads};
use benches::Mode;
use benches::case::{Case, MEDIUM, Name, Reference, SMALL};
use benches::launch::reports;
use benches::measure::Settings;
use benches::report::{Report, gradient_sums};
use benches::steps::Marcher;
use benches::timing::moved;
use benches::workloads::Workload;

const WORKLOAD: &str = env!("CARGO_BIN_EXE_workload");
const RANKS: [usize; 5] = [1, 2, 3, 4, 7];
/// With the promise, no call is answered by an audit in place of compiled code.
const TINY_CHUNKS: &[&str] = &["--chunk", "64", "--pure"];

/// Runs at inputs that change, the last of which are the reference's.
fn check(mut command: Command, reference: &Reference, mode: Mode, options: &[&str]) -> Report {
    command.args(reference.case.args()).args(["--mode", &mode.to_string()]).args(options);
    if !options.contains(&"--repeat") {
        command.args(["--repeat", if mode == Mode::Compiled { "2" } else { "1" }]);
    }
    let compiles = matches!(mode, Mode::Compiled | Mode::Steps);
    // At these sizes, the drivers may rightly prefer the scalar tape.
    if compiles {
        command.arg("--always");
    }
    let [report]: [Report; 1] = reports(&mut command).unwrap().try_into().expect("only rank 0 prints");
    reference.check(&report, mode).unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert_eq!(report.replays > Some(0), compiles, "{command:?}: {report:?}");
    report
}

fn on_threads(ranks: usize) -> Command {
    let mut command = Command::new(WORKLOAD);
    command.args(["--ranks", &ranks.to_string()]);
    command
}

#[test]
fn threads_give_the_reference_values() {
    for (references, counts) in [(SMALL, &RANKS[..]), (MEDIUM, &[3])] {
        for (reference, &ranks) in
            references.iter().flat_map(|one| counts.iter().map(move |ranks| (one, ranks)))
        {
            check(on_threads(ranks), reference, Mode::Plain, &[]);
            for mode in [Mode::Tape, Mode::Compiled] {
                check(on_threads(ranks), reference, mode, &[]);
                check(on_threads(ranks), reference, mode, TINY_CHUNKS);
            }
        }
    }
}

fn marching(references: &[Reference]) -> impl Iterator<Item = &Reference> {
    references.iter().filter(|reference| reference.case.name.is_time_loop())
}

#[test]
fn time_loops_and_spilled_tapes_give_the_reference_values() {
    for ranks in [1, 2, 3, 7, 14] {
        for reference in marching(&SMALL) {
            check(on_threads(ranks), reference, Mode::Steps, &[]);
        }
    }
    for reference in marching(&MEDIUM) {
        check(on_threads(2), reference, Mode::Steps, &[]);
        check(on_threads(2), reference, Mode::Tape, &["--spill", "0"]);
    }
}

/// With the drivers' defaults, and 20 gradients.
fn check_most_steps_are_replayed(command: fn() -> Command) {
    for reference in MEDIUM.iter().filter(|reference| reference.case.name.branches()) {
        let mut command = command();
        command.args(reference.case.args()).args(["--mode", "steps", "--repeat", "19"]);
        let report = reports(&mut command).unwrap().remove(0);
        reference.check(&report, Mode::Steps).unwrap();
        assert!(report.replays.unwrap() >= 9 * report.recordings.unwrap(), "{command:?}: {report:?}");
    }
}

#[test]
fn steps_whose_branches_flip_are_replayed() {
    check_most_steps_are_replayed(|| on_threads(2));
}

#[test]
fn recordings_and_replays_count_calls_or_steps() {
    let (reference, evaluations) = (&MEDIUM[0], 3);
    let steps = reference.case.steps as u64;
    for (mode, each) in [(Mode::Plain, 0), (Mode::Tape, 1), (Mode::Compiled, 1), (Mode::Steps, steps)] {
        let report = check(on_threads(2), reference, mode, &["--repeat", &(evaluations - 1).to_string()]);
        assert_eq!(report.recordings.unwrap() + report.replays.unwrap(), evaluations * each, "{mode}");
    }
}

#[test]
fn inputs_change_until_the_last_repeat() {
    let (inputs, places) = ([2.0; 100], Vec::from_iter(0..100));
    let [last, second, first] = [0, 1, 2].map(|left| moved(&inputs, &places, left));
    assert_eq!(last, inputs);
    assert!(first.iter().zip(&second).all(|(a, b)| a != b && (a - 2.0).abs() <= 0.002));
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
    assert_eq!(moved(&inputs[60..], &places[60..], 2), first[60..]);
}

#[test]
fn the_mean_time_counts_the_first_evaluation() {
    let report = check(on_threads(1), &SMALL[0], Mode::Tape, &["--pure"]);
    let mean = (report.first_ms + report.best_ms) / 2.0;
    assert!((report.mean_ms.unwrap() - mean).abs() <= 1e-9 * mean, "{report:?}");
    assert_eq!(report.recordings, Some(2));
}

tests::cases! {
    fn a_negative_density_fails_on_every_rank(world: 3) {
        let workload = Rc::new(Workload::new(world, Case { name: Name::Shock, n: 7, steps: 3 }));
        let mut faulty = workload.inputs.clone();
        if world.rank() == 1 {
            faulty[8] = -1.0;
        }
        let objective = |x: &[ampi::Var]| workload.objective(world, x);
        let mut compiled = world.compile(objective).always();
        for left in [1, 0] {
            compiled.gradient(&moved(&workload.inputs, &workload.places, left))?;
        }
        assert_eq!(compiled.usage().replays, 1);
        let settings = Settings { options: Options::default(), checkpoints: 1 << 20, always: true, pure: false, explain: false };
        let marcher = Marcher::new(world, &workload, &settings);
        for error in [
            workload.objective(world, &faulty).unwrap_err(),
            world.gradient(&faulty, objective).unwrap_err(),
            compiled.gradient(&faulty).unwrap_err(),
            world.gradient(&faulty, |x| marcher.objective(x)).unwrap_err(),
        ] {
            assert!(error.to_string().contains("is not positive"), "{error}");
        }
        Ok(())
    }
}

#[test]
fn ranks_may_have_nothing() {
    for (reference, ranks) in SMALL.iter().zip([14, 66, 9, 11, 15, 12]) {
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
            // A larger move would change how many steps shock takes.
            let far: Vec<_> = workload.inputs.iter().map(|x| x * 1.1 + 0.01).collect();
            let near = moved(&workload.inputs, &workload.places, 1);
            function.gradient(if reference.case.name == Name::Shock { &near } else { &far })?;
            let (value, gradient) = function.gradient(&workload.inputs)?;
            assert_eq!((function.usage().recordings, function.usage().replays), (1, 1));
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
                // Merged branches are slow to record in a debug build.
                let medium = if medium.case.name.branches() && ranks != 3 { small } else { medium };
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
    fn two_ranks_replay_steps_whose_branches_flip() {
        check_most_steps_are_replayed(|| mpirun(2, TIME_LIMIT_S, WORKLOAD));
    }

    #[test]
    fn many_ranks_run_branches_plain_and_in_steps() {
        for ranks in [1, 3, 7] {
            for reference in SMALL.iter().filter(|reference| reference.case.name.branches()) {
                for mode in [Mode::Plain, Mode::Steps] {
                    check(mpirun(ranks, TIME_LIMIT_S, WORKLOAD), reference, mode, &[]);
                }
            }
        }
    }

    #[test]
    fn many_ranks_give_the_reference_values() {
        [1, 3, 4, 7].into_iter().for_each(reference_values);
    }

    #[test]
    fn many_ranks_may_have_nothing() {
        let [burgers, _, nbody, cg, ..] = &SMALL;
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
    fn messages_times_the_checks_of_each_call() {
        let mut command = mpirun(2, TIME_LIMIT_S, env!("CARGO_BIN_EXE_messages"));
        let output = command.args(["--checks", "--rounds", "1"]).output().unwrap();
        let table = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && table.matches(") |").count() == 8 * 5, "{table}");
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
