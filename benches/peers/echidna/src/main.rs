//! The workloads on the echidna crate. Mode `tape` records each time; mode `compiled` replays its bytecode.
#![allow(dead_code, reason = "the shared files hold more than this program needs")]

// The workloads import `ampi`, which here is this program's stand-in.
extern crate self as ampi;

#[path = "../../../src/case.rs"]
mod case;
mod prelude;
#[path = "../../../src/report.rs"]
mod report;
#[path = "../../../src/timing.rs"]
mod timing;
#[path = "../../../src/workloads/mod.rs"]
mod workloads;

use anyhow::{Result, bail};
use case::{Mode, Run};
use clap::Parser;
use echidna::Scalar;
use prelude::{Comm, wait_all};
use report::{gradient_sums, memory_mb};
use timing::repeated;
use workloads::Workload;

fn main() -> Result<()> {
    let Run { case, mode, repeat } = Run::parse();
    case.check().map_err(anyhow::Error::msg)?;
    let world = Comm::default();
    let workload = Workload::new(&world, case);
    let x = &workload.inputs;
    const SAFE: &str = "a single rank's communication cannot fail";

    let (mut bytecode, mut adjoints) = (None, Vec::new());
    let (mut report, gradient) = repeated(repeat, || match mode {
        Mode::Tape => {
            let mut value = 0.0;
            let gradient = echidna::grad(
                |x| workload.objective(&world, x).inspect(|j| value = Scalar::value(j)).expect(SAFE),
                x,
            );
            Ok((value, gradient))
        }
        Mode::Compiled => {
            let record = || echidna::record(|x| workload.objective(&world, x).expect(SAFE), x).0;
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
