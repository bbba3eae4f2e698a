//! Workloads, benchmarks and the comparison with other tools.

pub mod case;
pub mod launch;
pub mod markdown;
pub mod measure;
pub mod report;
pub mod steps;
pub mod timing;
pub mod workloads;

pub use case::Mode;
