//! One rank: plain code against the scalar tape against the compiled driver, and growth with size.

use std::cell::Cell;
use std::hint::black_box;
use std::process::Command;

use ampi::prelude::*;
use ampi::{Error, Result};
use benches::Mode;
use benches::case::{Case, LARGE};
use benches::launch::reports;
use benches::markdown::{figure, heading, row};
use benches::report::Report;
use benches::timing::timed;

use crate::Options;
use crate::functions::Function;

/// Calls cycle through this many points, so that no two in a row are alike.
const POINTS: usize = 4;
const RESTLESS_CALLS: usize = 20;
const ROUNDS: usize = 5;

pub struct Table<'a> {
    world: &'a Comm,
    options: &'a Options,
    started: Cell<bool>,
}

/// Microseconds a call, averaged over `calls` so that occasional recompiling counts.
fn average<R>(points: &[Vec<f64>], calls: usize, mut call: impl FnMut(&[f64]) -> Result<R>) -> Result<f64> {
    let mut once = |x: &Vec<f64>| call(black_box(x)).map(|result| drop(black_box(result)));
    let ((), ms) = timed(|| points.iter().cycle().take(calls).try_for_each(&mut once))?;
    Ok(ms * 1e3 / calls as f64)
}

impl<'a> Table<'a> {
    pub fn start(world: &'a Comm, options: &'a Options) -> Self {
        Self { world, options, started: Cell::new(false) }
    }

    pub fn row(&self, name: &str, inputs: usize, calls: usize, function: &impl Function) -> Result<()> {
        self.measure(name, [inputs, POINTS, calls], function, false)
    }

    /// No point comes twice, and each round starts with a driver that has seen none.
    pub fn restless_row(&self, name: &str, inputs: usize, function: &impl Function) -> Result<()> {
        self.measure(name, [inputs, RESTLESS_CALLS, RESTLESS_CALLS], function, true)
    }

    fn measure(
        &self,
        name: &str,
        [inputs, points, calls]: [usize; 3],
        function: &impl Function,
        is_restless: bool,
    ) -> Result<()> {
        if !name.contains(&self.options.filter) {
            return Ok(());
        }
        let mut random = fastrand::Rng::with_seed(0);
        let points: Vec<Vec<f64>> =
            (0..points).map(|_| (0..inputs).map(|_| 0.5 + random.f64()).collect()).collect();
        let (world, objective) = (self.world, |x: &[Var]| Ok(function.evaluate(x)));
        let compile = || ampi::compile!(world, |x| Ok(function.evaluate(x)));
        let (mut compiled, mut closure, mut pure) =
            (compile(), world.compile(objective), compile().assume_pure());

        let mut best = [f64::INFINITY; 5];
        for _ in 0..if self.options.quick { 1 } else { ROUNDS } {
            if is_restless {
                (compiled, closure, pure) = (compile(), world.compile(objective), compile().assume_pure());
            }
            let times = [
                average(&points, calls, |x| Ok(function.evaluate(x)))?,
                average(&points, calls, |x| world.gradient(x, objective))?,
                average(&points, calls, |x| compiled.gradient(x))?,
                average(&points, calls, |x| closure.gradient(x))?,
                average(&points, calls, |x| pure.gradient(x))?,
            ];
            best = std::array::from_fn(|k| best[k].min(times[k]));
        }

        world.driver().check_finite_differences(&points[0], objective)?;
        let usage = compiled.usage();
        for x in &points[..POINTS] {
            let (plain, taped, replayed) =
                (function.evaluate(x), world.gradient(x, objective)?, compiled.gradient(x)?);
            let close = |a: f64, b: f64| (a - b).abs() <= 1e-10 * a.abs().max(1.0);
            let gradients_agree = taped.1.iter().zip(&replayed.1).all(|(&a, &b)| close(a, b));
            if !(close(plain, taped.0) && close(plain, replayed.0) && gradients_agree) {
                return Err(Error::other(format!("{name}: the modes disagree")));
            }
        }

        if !self.started.replace(true) {
            let columns = [
                "plain",
                "scalar tape",
                "compiled",
                "as a closure",
                "pure",
                "tape / compiled",
                "ops",
                "compilations",
                "compiling, ns an op",
            ];
            heading(["µs a call"], columns);
        }
        let [plain, tape, replay, as_closure, promised] = best;
        let figures = [plain, tape, replay, as_closure, promised, tape / replay].map(figure);
        let counts = [usage.ops, usage.compilations].map(|count| count.to_string());
        let compiling = usage.compile_time.as_secs_f64() * 1e9 / (usage.ops * usage.compilations) as f64;
        let compiling = if usage.compilations > 0 { figure(compiling) } else { String::new() };
        row([name], figures.into_iter().chain(counts).chain([compiling]));
        Ok(())
    }
}

/// Runs each workload without branches at half the benchmark's side, and again for ten times the steps.
/// Linear growth is 10 or less.
pub fn growth(quick: bool) -> anyhow::Result<()> {
    let workload = std::env::current_exe()?.with_file_name("workload");
    heading(["ten times the steps", "mode"], ["time", "first gradient", "peak memory"]);
    for reference in LARGE.iter().filter(|reference| !reference.case.name.branches()) {
        let case = Case { n: reference.case.n / if quick { 24 } else { 2 }, ..reference.case };
        let run = |mode: Mode, steps| -> anyhow::Result<Report> {
            let mut command = Command::new(&workload);
            command.args(Case { steps, ..case }.args()).args(["--always", "--mode", &mode.to_string()]);
            Ok(reports(&mut command)?.remove(0))
        };
        let value = run(Mode::Plain, 10 * case.steps)?.value;
        for mode in [Mode::Tape, Mode::Compiled] {
            let (short, long) = (run(mode, case.steps)?, run(mode, 10 * case.steps)?);
            anyhow::ensure!((long.value - value).abs() <= 1e-10 * value, "{case}: {mode} gave a wrong value");
            let memory = long.peak_mb.zip(short.peak_mb).map_or(f64::NAN, |(long, short)| long / short);
            let ratios = [long.best_ms / short.best_ms, long.first_ms / short.first_ms, memory];
            row([case.to_string(), mode.to_string()], ratios.map(figure));
        }
    }
    Ok(())
}
