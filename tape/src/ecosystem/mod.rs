//! What other numerical crates need of a scalar, each behind the feature of its name.

#[cfg(feature = "num-complex")]
mod complex;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
