//! Cross-crate, property and mpirun tests.
