//! Adjoint MPI: gradients of MPI simulations.
