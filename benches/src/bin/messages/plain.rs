//! The calls made straight to MPI, on a job of two processes.
#![allow(unsafe_code)]

use mpi_sys::*;

use crate::Op;

pub fn call(op: Op, other: usize, root: usize, send: &mut [f64], receive: &mut [f64]) {
    assert_eq!(receive.len(), send.len() * op.blocks());
    let (n, other) = (send.len() as i32, other as i32);
    let (send, receive) = (send.as_mut_ptr().cast(), receive.as_mut_ptr().cast());
    // SAFETY: `main` runs this on two MPI processes, and the buffers hold what each call touches.
    let code = unsafe {
        let (double, world, mut request) = (RSMPI_DOUBLE, RSMPI_COMM_WORLD, RSMPI_REQUEST_NULL);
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
            Op::Reduce => MPI_Reduce(send, receive, n, double, RSMPI_SUM, root as i32, world),
            Op::Scan => MPI_Scan(send, receive, n, double, RSMPI_SUM, world),
            Op::Irecv => {
                MPI_Irecv(receive, n, double, other, 0, world, &mut request)
                    | MPI_Send(send, n, double, other, 0, world)
                    | MPI_Wait(&mut request, RSMPI_STATUS_IGNORE)
            }
            Op::Iallreduce => {
                MPI_Iallreduce(send, receive, n, double, RSMPI_SUM, world, &mut request)
                    | MPI_Wait(&mut request, RSMPI_STATUS_IGNORE)
            }
        }
    };
    assert_eq!(code, MPI_SUCCESS as i32);
}
