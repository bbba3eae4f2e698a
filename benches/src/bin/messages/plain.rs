//! The calls made straight to MPI, on a job of two processes.
#![allow(unsafe_code)]

use mpi_sys::*;

use crate::Op;

pub fn call(op: Op, other: usize, root: usize, send: &mut [f64], receive: &mut [f64]) {
    assert_eq!(receive.len(), send.len() * if matches!(op, Op::Allgatherv) { 2 } else { 1 });
    let (n, other) = (send.len() as i32, other as i32);
    let (send, receive) = (send.as_mut_ptr().cast(), receive.as_mut_ptr().cast());
    // SAFETY: `main` runs this on two MPI processes, and the buffers hold what each call touches.
    let code = unsafe {
        let (double, world) = (RSMPI_DOUBLE, RSMPI_COMM_WORLD);
        match op {
            Op::Exchange => MPI_Sendrecv(
                send,
                n,
                double,
                other,
                0,
                receive,
                n,
                double,
                other,
                0,
                world,
                RSMPI_STATUS_IGNORE,
            ),
            Op::Allreduce => MPI_Allreduce(send, receive, n, double, RSMPI_SUM, world),
            Op::Allgatherv => {
                MPI_Allgatherv(send, n, double, receive, [n, n].as_ptr(), [0, n].as_ptr(), double, world)
            }
            Op::Bcast => MPI_Bcast(send, n, double, root as i32, world),
        }
    };
    assert_eq!(code, MPI_SUCCESS as i32);
}
