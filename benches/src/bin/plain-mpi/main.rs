//! The workloads on `f64` with every call made straight to MPI: what `workload --mode plain` is held against.

// The workloads import `ampi`, which here is this program's stand-in.
extern crate self as ampi;

mod prelude;
#[allow(dead_code, unused_imports)]
#[path = "../../workloads/mod.rs"]
mod workloads;

use std::io::{Error, Result};

use anyhow::ensure;
use benches::case::{self, Mode, Run};
use benches::report::memory_mb;
use benches::timing::{moved, repeated};
use clap::Parser;
use prelude::{Comm, Sum, wait_all};
use tape::{State, Table, branches};
use workloads::Workload;

fn main() -> anyhow::Result<()> {
    let Run { case, mode, repeat } = Run::parse();
    ensure!(mode == Mode::Plain, "plain MPI has only --mode plain");
    case.check().map_err(anyhow::Error::msg)?;
    let world = Comm::world();
    let workload = Workload::new(&world, case);
    let prepare = |left| {
        let inputs = moved(&workload.inputs, &workload.places, left);
        world.barrier();
        Ok(inputs)
    };
    let (mut report, ()) = repeated(repeat, prepare, |inputs| {
        let value = workload.objective(&world, inputs)?;
        world.barrier();
        anyhow::Ok((value, ()))
    })?;
    if let Some([peak, resident]) = memory_mb() {
        report.set_memory(Some([world.allreduce_one(peak, Sum)?, world.allreduce_one(resident, Sum)?]));
    }
    if world.rank() == 0 {
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}
