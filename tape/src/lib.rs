//! Operator-overloading automatic differentiation with compiled, vectorised replay.
