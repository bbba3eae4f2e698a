//! What the integration tests share: running a case on threads and under `mpirun`, and checking gradients.

pub mod gradient;
pub mod launch;
