//! Timing a workload on ampi.

use std::path::Path;
use std::rc::Rc;

use ampi::prelude::*;
use ampi::{Driver, Error, Options, Result};
use tape::driver::Usage;

use crate::case::{Mode, Run};
use crate::report::{Report, gradient_sums, memory_mb};
use crate::steps::Marcher;
use crate::timing::{repeated, timed};
use crate::workloads::Workload;

/// Runs a workload on all ranks of `world`. The times are this rank's, but each covers the slowest rank.
/// To `save` a tape, it is recorded once more after the measurements. A time loop may keep `checkpoints`
/// bytes of them on each rank.
///
/// # Errors
/// If the case does not exist at its size, or ampi reports one.
pub fn measure(
    world: &Comm,
    run: Run,
    options: &Options,
    checkpoints: usize,
    save: Option<&Path>,
) -> Result<Report> {
    run.case.check().map_err(Error::other)?;
    let workload = Rc::new(Workload::new(world, run.case));
    let bench =
        Bench { world, driver: world.driver().options(options.clone()), workload, repeat: run.repeat };
    world.barrier()?;
    let report = match run.mode {
        Mode::Plain => bench.plain(),
        Mode::Tape => bench.tape(),
        Mode::Compiled => bench.compiled(),
        Mode::Steps => bench.steps(&Marcher::new(world, &bench.workload, options, checkpoints)),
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
}

impl Bench<'_> {
    fn objective<T: Real>(&self, inputs: &[T]) -> Result<T> {
        self.workload.objective(self.world, inputs)
    }

    fn repeated<R>(&self, mut evaluate: impl FnMut() -> Result<(f64, R)>) -> Result<(Report, R)> {
        repeated(self.repeat, || evaluate().and_then(|result| self.world.barrier().map(|()| result)))
    }

    fn plain(&self) -> Result<Report> {
        let (report, ()) = self.repeated(|| Ok((self.objective(&self.workload.inputs)?, ())))?;
        self.with_memory(report)
    }

    fn tape(&self) -> Result<Report> {
        let (report, (gradient, ops, record_ms, reverse_ms)) = self.repeated(|| {
            let (tape, record_ms) =
                timed(|| self.driver.record(&self.workload.inputs, |x| self.objective(x)))?;
            let ((value, gradient), reverse_ms) = timed(|| self.driver.sweep(&tape))?;
            Ok((value, (gradient, tape.op_count(), record_ms, reverse_ms)))
        })?;
        let report =
            Report { ops: Some(ops), record_ms: Some(record_ms), reverse_ms: Some(reverse_ms), ..report };
        self.with_gradient(report, gradient)
    }

    fn compiled(&self) -> Result<Report> {
        let mut function = self.driver.clone().compile(|x| self.objective(x)).always();
        let (report, gradient) = self.repeated(|| function.gradient(&self.workload.inputs))?;
        self.with_usage(report, function.usage(), gradient)
    }

    fn with_usage(&self, report: Report, usage: Usage, gradient: Vec<f64>) -> Result<Report> {
        let compile_ms = Some(usage.compile_time.as_secs_f64() * 1e3);
        self.with_gradient(
            Report { ops: Some(usage.ops), replays: Some(usage.replays), compile_ms, ..report },
            gradient,
        )
    }

    fn steps(&self, marcher: &Marcher) -> Result<Report> {
        let (report, gradient) =
            self.repeated(|| self.driver.gradient(&self.workload.inputs, |x| marcher.objective(x)))?;
        self.with_usage(report, marcher.time_loop.usage(), gradient)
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
