//! Timing a workload on ampi.

use std::path::Path;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Driver, Error, Explanation, Options, Result};

use crate::case::{Mode, Run};
use crate::report::{Report, gradient_sums, memory_mb};
use crate::steps::Marcher;
use crate::timing::{moved, repeated, timed};
use crate::workloads::Workload;

/// How ampi is set up for a workload.
pub struct Settings {
    /// How tapes are stored.
    pub options: Options,
    /// The bytes that a time loop may keep on each rank.
    pub checkpoints: usize,
    /// Whether to compile even where the scalar tape would be faster.
    pub always: bool,
    /// Whether a compiled function is promised to depend only on its inputs.
    pub pure: bool,
    /// Whether to print why calls were not replayed.
    pub explain: bool,
}

/// Runs a workload on all ranks of `world`. The times are this rank's, but each covers the slowest rank.
/// To `save` a tape, it is recorded once more after the measurements.
///
/// # Errors
/// If the case does not exist at its size, or ampi reports one.
pub fn measure(world: &Comm, run: Run, settings: &Settings, save: Option<&Path>) -> Result<Report> {
    run.case.check().map_err(Error::other)?;
    let workload = Rc::new(Workload::new(world, run.case));
    let bench = Bench {
        world,
        driver: world.driver().options(settings.options.clone()),
        workload,
        repeat: run.repeat,
        explain: settings.explain,
    };
    let report = match run.mode {
        Mode::Plain => bench.plain(),
        Mode::Tape => bench.tape(),
        Mode::Compiled => bench.compiled(settings),
        Mode::Steps => bench.steps(&Marcher::new(world, &bench.workload, settings)),
    }?;
    if let Some(path) = save {
        let tape = bench.driver.record(&bench.workload.inputs, |x| bench.objective(x))?;
        bench.driver.sweep(&tape)?;
        world.save(&tape, path)?;
    }
    Ok(report)
}

struct Bench<'a> {
    world: &'a Comm,
    driver: Driver,
    workload: Rc<Workload>,
    repeat: u32,
    explain: bool,
}

impl Bench<'_> {
    fn objective<T: Real>(&self, inputs: &[T]) -> Result<T> {
        self.workload.objective(self.world, inputs)
    }

    fn repeated<R>(&self, mut evaluate: impl FnMut(&[f64]) -> Result<(f64, R)>) -> Result<(Report, R)> {
        let Workload { inputs, places, .. } = &*self.workload;
        let prepare = |left| self.together(moved(inputs, places, left));
        repeated(self.repeat, prepare, |x| self.together(evaluate(x)?))
    }

    /// Waits until all ranks have their `result`.
    fn together<R>(&self, result: R) -> Result<R> {
        self.world.barrier().map(|()| result)
    }

    fn plain(&self) -> Result<Report> {
        let (report, ()) = self.repeated(|x| Ok((self.objective(x)?, ())))?;
        self.with_memory(Report { recordings: Some(0), replays: Some(0), ..report })
    }

    fn tape(&self) -> Result<Report> {
        let mut halves = Vec::new();
        let (report, (gradient, ops)) = self.repeated(|x| {
            let (tape, record_ms) = timed(|| self.driver.record(x, |x| self.objective(x)))?;
            let ((value, gradient), reverse_ms) = timed(|| self.driver.sweep(&tape))?;
            halves.push((record_ms, reverse_ms));
            Ok((value, (gradient, Some(tape.op_count()))))
        })?;
        let fastest = halves[1..].iter().min_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)));
        let (record_ms, reverse_ms) = fastest.or(halves.first()).copied().unzip();
        let (recordings, replays) = (Some(halves.len() as u64), Some(0));
        self.with_gradient(Report { ops, record_ms, reverse_ms, recordings, replays, ..report }, gradient)
    }

    fn compiled(&self, settings: &Settings) -> Result<Report> {
        let function = ampi::compile!(self.driver.clone(), |x| self.objective(x));
        let function = if settings.pure { function.assume_pure() } else { function };
        let mut function = if settings.always { function.always() } else { function };
        let (report, gradient) = self.repeated(|x| function.gradient(x))?;
        self.with_usage(report, &function.explain(), gradient)
    }

    fn with_usage(&self, report: Report, own: &Explanation, gradient: Vec<f64>) -> Result<Report> {
        let (explanation, usage) = (self.world.explain(own)?, own.usage);
        if self.explain && self.world.rank() == 0 {
            eprintln!("{explanation}");
        }
        let compile_ms = Some(usage.compile_time.as_secs_f64() * 1e3);
        let [ops, recordings, replays] = [usage.ops, usage.recordings, usage.replays].map(Some);
        self.with_gradient(Report { ops, recordings, replays, compile_ms, ..report }, gradient)
    }

    fn steps(&self, marcher: &Marcher) -> Result<Report> {
        let (report, gradient) = self.repeated(|x| self.driver.gradient(x, |x| marcher.objective(x)))?;
        self.with_usage(report, &marcher.explain(), gradient)
    }

    fn with_gradient(&self, mut report: Report, gradient: Vec<f64>) -> Result<Report> {
        let sums = gradient_sums(self.workload.places.iter().copied().zip(gradient));
        report.set_gradient(self.world.allreduce_one(sums, Sum)?);
        self.with_memory(report)
    }

    /// Adds up memory, counting once each process, of which ranks on threads share one.
    fn with_memory(&self, mut report: Report) -> Result<Report> {
        if let Some(memory) = memory_mb() {
            let mut processes = self.world.allgather_one((std::process::id(), memory))?;
            processes.dedup_by_key(|&mut (id, _)| id);
            report.set_memory(Some([0, 1].map(|k| processes.iter().map(|(_, memory)| memory[k]).sum())));
        }
        Ok(report)
    }
}
