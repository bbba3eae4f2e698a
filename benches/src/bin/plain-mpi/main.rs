//! The workloads on `f64` with every call made straight to MPI: what `workload --mode plain` is held against.

// The workloads import `ampi`, which here is this program's stand-in.
extern crate self as ampi;

mod prelude;
#[allow(dead_code)]
#[path = "../../workloads/mod.rs"]
mod workloads;

use anyhow::{Result, ensure};
use benches::case::{self, Mode, Run};
use benches::report::memory_mb;
use benches::timing::repeated;
use clap::Parser;
use prelude::{Comm, Sum, wait_all};
use workloads::Workload;

fn main() -> Result<()> {
    let Run { case, mode, repeat } = Run::parse();
    ensure!(mode == Mode::Plain, "plain MPI has only --mode plain");
    case.check().map_err(anyhow::Error::msg)?;
    let world = Comm::world();
    let workload = Workload::new(&world, case);
    world.barrier();
    let (mut report, ()) = repeated(repeat, || {
        let value = workload.objective(&world, &workload.inputs)?;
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
