//! Random programs over all the calls, whose derivatives must equal those of a serial oracle.
//!
//! `generate` makes a `program`. `execute` runs it through `ampi` and `oracle` runs it without, and `check`
//! compares the two. The seed is fixed; `PROPTEST_RNG_SEED` chooses another.

mod arithmetic;
mod census;
mod check;
mod dual;
mod execute;
mod generate;
mod oracle;
mod program;

use std::cell::RefCell;

use ampi::Threads;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

use census::Census;

/// Each `stream` has programs of its own.
fn runner(cases: u32, stream: u64) -> TestRunner {
    let config = Config::default();
    let seed = if let RngSeed::Fixed(seed) = config.rng_seed { seed } else { 0 };
    let rng_seed = RngSeed::Fixed(seed << 8 | stream);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..config })
}

fn pass_on_threads(cases: u32, stream: u64) {
    let census = RefCell::new(Census::default());
    let outcome = runner(cases, stream).run(&generate::programs(1..=8, 0.004), |program| {
        census.borrow_mut().add(&program);
        let settings = program.settings;
        let threads =
            Threads::new(program.ranks).synchronous(settings.synchronous).perturbed(settings.schedule);
        let outcome = threads.run(|world| check::agrees_with_the_oracle(&program, world));
        outcome.map(drop).map_err(|error| TestCaseError::fail(error.to_string()))
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    census.borrow().assert_every_family();
    census.borrow().assert_every_combination();
}

#[test]
fn on_threads() {
    pass_on_threads(2000, 0);
}

#[cfg(feature = "mpi")]
mod under_mpirun {
    use std::ops::RangeInclusive;

    use proptest::strategy::{Strategy, ValueTree};

    use super::*;

    /// Prints the program that a rank fails in. It is not shrunk, since a failure ends the job.
    struct Witness<'p>(Option<&'p program::Program>);

    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            self.0.inspect(|program| eprintln!("failed in this program: {program:?}"));
        }
    }

    /// Runs all programs in one launch. Every process generates the same ones.
    fn pass(cases: u32, ranks: RangeInclusive<usize>, stream: u64) -> Census {
        let (mut runner, strategy) = (runner(cases, stream), generate::programs(ranks.clone(), 0.08));
        let programs: Vec<_> =
            (0..cases).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
        tests::launch::passes_under_mpirun(*ranks.end(), |world| {
            for size in ranks.clone() {
                let part = world.split(usize::from(world.rank() < size), 0)?;
                for program in programs.iter().filter(|it| it.ranks == size && world.rank() < size) {
                    let mut witness = Witness(Some(program));
                    check::agrees_with_the_oracle(program, &part)?;
                    witness.0 = None;
                }
            }
            Ok(())
        });
        let mut census = Census::default();
        programs.iter().for_each(|program| census.add(program));
        census
    }

    /// MPICH spins while it waits, so each call takes milliseconds when ranks outnumber cores.
    fn is_mpich() -> bool {
        std::env::var("AMPI_TEST_MPIRUN").is_ok_and(|launcher| launcher.contains("mpich"))
    }

    #[test]
    fn on_few_ranks() {
        if is_mpich() { drop(pass(60, 2..=2, 1)) } else { pass(200, 1..=4, 1).assert_every_family() }
    }

    #[test]
    fn on_more_ranks() {
        if is_mpich() { drop(pass(4, 3..=3, 2)) } else { pass(100, 5..=8, 2).assert_every_family() }
    }
}
