//! The JSON objects that the benchmark programs print.

use serde::{Deserialize, Serialize};

/// What `workload`, or a peer with its interface, prints. A mode leaves out what it does not measure.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The objective of the last evaluation, which the gradient is of too.
    pub value: f64,
    /// The gradient's 2-norm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grad_norm: Option<f64>,
    /// The sum of `g[k] cos(k)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grad_dot: Option<f64>,
    /// The first evaluation, all set-up included.
    pub first_ms: f64,
    /// The fastest later evaluation.
    pub best_ms: f64,
    /// The mean of all evaluations, the first included.
    pub mean_ms: Option<f64>,
    /// Peak resident memory of the whole job, in MiB. Known on Linux only.
    pub peak_mb: Option<f64>,
    /// Resident memory of the whole job after the last evaluation, in MiB.
    pub resident_mb: Option<f64>,
    /// The part of `best_ms` spent recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_ms: Option<f64>,
    /// The part of `best_ms` spent in the reverse sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse_ms: Option<f64>,
    /// The time that rank 0 spent compiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_ms: Option<f64>,
    /// Operations that rank 0 recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops: Option<u64>,
    /// Gradients, or in mode steps the steps, that were recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recordings: Option<u64>,
    /// Those that came from compiled code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replays: Option<u64>,
}

impl Report {
    /// Fills in the gradient's figures from its [`gradient_sums`].
    pub fn set_gradient(&mut self, [squares, dot]: [f64; 2]) {
        (self.grad_norm, self.grad_dot) = (Some(squares.sqrt()), Some(dot));
    }

    /// Fills in the memory figures from [`memory_mb`].
    pub fn set_memory(&mut self, memory: Option<[f64; 2]>) {
        (self.peak_mb, self.resident_mb) = memory.map(Into::into).unzip();
    }
}

/// What `messages` prints for one call at one size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageReport {
    /// `exchange`, `allreduce`, `allgatherv` or `bcast`.
    pub op: String,
    /// Doubles that a rank contributes.
    pub n: usize,
    /// One call straight to MPI.
    pub plain_us: f64,
    /// The same call on active values while recording.
    pub record_us: f64,
    /// Its share of the reverse sweep.
    pub reverse_us: f64,
}

/// The sums of `g[k]^2` and `g[k] cos(k)` over pairs `(k, g[k])`. They add up across ranks.
pub fn gradient_sums(gradient: impl IntoIterator<Item = (usize, f64)>) -> [f64; 2] {
    gradient
        .into_iter()
        .fold([0.0; 2], |[squares, dot], (k, g)| [squares + g * g, dot + g * (k as f64).cos()])
}

/// This process's peak and present resident memory in MiB, on Linux.
pub fn memory_mb() -> Option<[f64; 2]> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let field = |name| {
        let kib = status.split_whitespace().skip_while(|&word| word != name).nth(1)?;
        Some(kib.parse::<f64>().ok()? / 1024.0)
    };
    Some([field("VmHWM:")?, field("VmRSS:")?])
}
