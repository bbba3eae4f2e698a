//! `cargo bench -p benches`: the workloads in each mode, the two halves of a gradient, and tiny functions.
#![allow(missing_docs)]

use std::hint::black_box;

use ampi::prelude::*;
use ampi::{Result, Threads};
use benches::case::MEDIUM;
use benches::workloads::Workload;
use criterion::{BenchmarkId, Criterion, Throughput};

fn workloads(criterion: &mut Criterion, world: &Comm) -> Result<()> {
    for reference in MEDIUM {
        let workload = Workload::new(world, reference.case);
        let (x, driver) = (&workload.inputs, world.driver());
        let objective = |x: &[Var]| workload.objective(world, x);
        let tape = driver.record(x, objective)?;
        let mut compiled = world.compile(objective).always().assume_pure();

        let mut group = criterion.benchmark_group(reference.case.name.to_string());
        group.throughput(Throughput::Elements(tape.op_count()));
        group.bench_function("plain", |b| b.iter(|| workload.objective(world, black_box(x)).unwrap()));
        group.bench_function("record", |b| b.iter(|| driver.record(x, objective).unwrap()));
        group.bench_function("reverse", |b| b.iter(|| driver.sweep(&tape).unwrap()));
        group.bench_function("record and compile", |b| {
            b.iter(|| world.compile(objective).always().gradient(x).unwrap())
        });
        group.bench_function("replay", |b| b.iter(|| compiled.gradient(x).unwrap()));
    }
    Ok(())
}

fn tiny_functions(criterion: &mut Criterion, world: &Comm) {
    let mut group = criterion.benchmark_group("tiny");
    for ops in [10, 100, 1000] {
        let x = vec![0.5; ops / 2];
        let objective = |x: &[Var]| Ok(x.iter().map(|&v| v * v).sum());
        let mut compiled = world.compile(objective).assume_pure();
        group.bench_function(BenchmarkId::new("tape", ops), |b| {
            b.iter(|| world.gradient(&x, objective).unwrap())
        });
        group
            .bench_function(BenchmarkId::new("compiled", ops), |b| b.iter(|| compiled.gradient(&x).unwrap()));
    }
}

fn main() -> Result<()> {
    ampi::run_with(Threads::new(1), |world| {
        let mut criterion = Criterion::default().configure_from_args();
        workloads(&mut criterion, world)?;
        tiny_functions(&mut criterion, world);
        criterion.final_summary();
        Ok(())
    })
}
