//! The workloads on the echidna crate. Mode `tape` records each time; mode `compiled` replays its bytecode.
#![allow(dead_code, reason = "the shared files hold more than this program needs")]

// The workloads import `ampi`, which here is this program's stand-in.
extern crate self as ampi;

#[path = "../../../src/case.rs"]
mod case;
mod number;
mod prelude;
#[path = "../../../src/report.rs"]
mod report;
#[path = "../../../src/timing.rs"]
mod timing;
#[allow(unused_imports)]
#[path = "../../../src/workloads/mod.rs"]
mod workloads;

use std::io::{Error, Result};

use anyhow::bail;
use case::{Mode, NOT_OFFERED, Run};
use clap::Parser;
use echidna::Scalar;
use number::{Active, Number};
use prelude::{Comm, Table, wait_all};
use report::{gradient_sums, memory_mb};
use stand_in_macros::*;
use timing::{moved, repeated};
use workloads::Workload;

fn objective<S: Active>(workload: &Workload, world: &Comm, x: &[S]) -> S {
    let x: Vec<_> = x.iter().copied().map(Number).collect();
    workload.objective(world, &x).expect("the workload is sound near its listed inputs").0
}

fn main() -> anyhow::Result<()> {
    let Run { case, mode, repeat } = Run::parse();
    case.check().map_err(anyhow::Error::msg)?;
    if mode == Mode::Compiled && case.name.branches() {
        eprintln!("a replay of {} would follow the branches of other inputs", case.name);
        std::process::exit(NOT_OFFERED);
    }
    let world = Comm::default();
    let workload = Workload::new(&world, case);

    let (mut bytecode, mut adjoints) = (None, Vec::new());
    let prepare = |left| Ok(moved(&workload.inputs, &workload.places, left));
    let (mut report, gradient) = repeated(repeat, prepare, |x| match mode {
        Mode::Tape => {
            let mut value = 0.0;
            let gradient = echidna::grad(
                |x| {
                    let j = objective(&workload, &world, x);
                    value = j.value();
                    j
                },
                x,
            );
            Ok((value, gradient))
        }
        Mode::Compiled => {
            let record = || echidna::record(|x| objective(&workload, &world, x), x).0;
            let tape = bytecode.get_or_insert_with(record);
            let gradient = tape.gradient_with_buf(x, &mut adjoints);
            Ok((tape.output_value(), gradient))
        }
        _ => bail!("this tool has no mode {mode}"),
    })?;
    report.set_gradient(gradient_sums(gradient.into_iter().enumerate()));
    report.set_memory(memory_mb());
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
