//! Workloads, benchmarks and the comparison with other tools.
