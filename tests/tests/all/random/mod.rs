//! Random programs over all the calls, whose derivatives must equal those of a serial oracle.
//!
//! `generate` makes a `program`. `execute` runs it through `ampi` and `oracle` runs it without, and `check`
//! compares the two. The seed is fixed; `PROPTEST_RNG_SEED` chooses another, and `scripts/test-random` runs many.

mod arithmetic;
mod census;
mod check;
mod dual;
mod execute;
mod expected;
mod generate;
mod listing;
mod oracle;
mod program;

use std::cell::RefCell;

use ampi::Threads;
use proptest::prop_oneof;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

use census::Census;
use expected::Expected;
use program::{Modes, Program};

fn chosen_seed() -> Option<u64> {
    if let RngSeed::Fixed(seed) = Config::default().rng_seed { Some(seed) } else { None }
}

/// Each `stream` has programs of its own.
fn runner(cases: u32, stream: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(chosen_seed().unwrap_or(0) << 8 | stream);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

fn run_on_threads(calls: &[Expected]) -> ampi::Result<()> {
    let last = calls.last().expect("there are calls");
    let Program { ranks, settings, .. } = *last.program;
    let threads = Threads::new(ranks).synchronous(settings.synchronous);
    // Perturbing takes time, so most small programs do without.
    let is_perturbed = settings.modes == Modes::All || (settings.schedule >> 40).is_multiple_of(4);
    let threads = if is_perturbed { threads.perturbed(settings.schedule) } else { threads };
    let folder = last.program.is_saved().then(tempfile::tempdir).transpose()?;
    let file = folder.as_ref().map(|folder| folder.path().join("tape.bin"));
    threads.run(|world| check::agrees_with_the_oracle(calls, world, file.as_deref()))?;
    if let Some(file) = file {
        for bare in [false, true] {
            threads.run(|world| check::agrees_when_loaded(last, world, &file, bare))?;
        }
    }
    Ok(())
}

fn pass_on_threads(cases: u32, programs: impl Strategy<Value = Program>, note: impl Fn(&[Expected])) {
    let outcome = runner(cases, 0).run(&programs, |program| {
        let calls = expected::calls(&program);
        note(&calls);
        run_on_threads(&calls).map_err(|error| TestCaseError::fail(error.to_string()))
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    println!("{cases} programs passed");
}

#[test]
fn on_threads() {
    let census = RefCell::new(Census::default());
    pass_on_threads(2000, generate::programs(1..=8, 0.003), |calls| census.borrow_mut().add(calls));
    // Other seeds may lack a rare kind.
    if chosen_seed().is_none() {
        census.borrow().assert_every_family();
        census.borrow().assert_every_combination();
    }
}

#[test]
#[ignore = "the long mode, which scripts/test-random runs"]
fn batch_on_threads() {
    let programs = prop_oneof![24 => generate::small_programs(), 1 => generate::programs(1..=8, 0.003)];
    pass_on_threads(10_000, programs, |_| ());
}

#[cfg(feature = "mpi")]
mod under_mpirun {
    use std::ops::RangeInclusive;

    use proptest::strategy::ValueTree;
    use tests::launch::is_launched;

    use super::*;

    /// Prints the program that a rank fails in. It is not shrunk, since a failure ends the job.
    struct Witness<'p>(Option<&'p Program>);

    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            self.0.inspect(|program| eprintln!("failed in this program: {program:?}"));
        }
    }

    /// Runs all programs in one launch. Every process generates the same ones.
    fn pass(cases: u32, ranks: RangeInclusive<usize>, stream: u64) {
        let (mut runner, strategy) = (runner(cases, stream), generate::programs(ranks.clone(), 0.05));
        let programs: Vec<_> =
            (0..cases).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
        tests::launch::passes_under_mpirun(*ranks.end(), |world| {
            for size in ranks.clone() {
                let part = world.split(usize::from(world.rank() < size), 0)?;
                for program in programs.iter().filter(|it| it.ranks == size && world.rank() < size) {
                    let mut witness = Witness(Some(program));
                    check::agrees_with_the_oracle(&expected::calls(program), &part, None)?;
                    witness.0 = None;
                }
            }
            Ok(())
        });
        if is_launched() {
            return;
        }
        println!("{cases} programs passed");
        if !is_mpich() && chosen_seed().is_none() {
            let mut census = Census::default();
            programs.iter().for_each(|program| census.add(&expected::calls(program)));
            census.assert_every_family();
        }
    }

    /// MPICH spins while it waits, so each call takes milliseconds when ranks outnumber cores.
    fn is_mpich() -> bool {
        std::env::var("AMPI_TEST_MPIRUN").is_ok_and(|launcher| launcher.contains("mpich"))
    }

    #[test]
    fn on_few_ranks() {
        if is_mpich() { pass(60, 2..=2, 1) } else { pass(200, 1..=4, 1) }
    }

    #[test]
    fn on_more_ranks() {
        if is_mpich() { pass(4, 3..=3, 2) } else { pass(100, 5..=8, 2) }
    }
}
