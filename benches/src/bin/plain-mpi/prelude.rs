//! As much of `ampi` as the workloads use, as bare MPI calls on doubles. MPI's own handler aborts on errors.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::null_mut;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use mpi_sys::*;

use crate::Result;

pub trait Real: tape::Real + Pod {}
impl Real for f64 {}

pub enum Reduction {
    Sum,
    Max,
}
pub use Reduction::{Max, Sum};

pub struct Comm {
    rank: usize,
    size: usize,
}

/// Waits when dropped, so that its buffer outlives the operation. Nothing in this program forgets one.
pub struct Request<'buffer>(MPI_Request, PhantomData<&'buffer mut [f64]>);

impl Drop for Request<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is that of a started operation.
        unsafe { MPI_Wait(&mut self.0, RSMPI_STATUS_IGNORE) };
    }
}

pub fn wait_all(requests: Vec<Request>) -> Result<()> {
    drop(requests);
    Ok(())
}

fn int(number: usize) -> i32 {
    number.try_into().expect("a count that MPI can take")
}

fn input<T: Pod>(data: &[T]) -> (*const std::ffi::c_void, i32) {
    let doubles: &[f64] = cast_slice(data);
    (doubles.as_ptr().cast(), int(doubles.len()))
}

fn output<T: Pod>(buffer: &mut [T]) -> (*mut std::ffi::c_void, i32) {
    let doubles: &mut [f64] = cast_slice_mut(buffer);
    (doubles.as_mut_ptr().cast(), int(doubles.len()))
}

impl Drop for Comm {
    fn drop(&mut self) {
        // SAFETY: `world` initialised MPI.
        unsafe { MPI_Finalize() };
    }
}

impl Comm {
    pub fn world() -> Self {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: MPI takes null arguments, and itself refuses a second initialisation.
        unsafe {
            MPI_Init(null_mut(), null_mut());
            MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank);
            MPI_Comm_size(RSMPI_COMM_WORLD, &mut size);
        }
        Self { rank: rank as usize, size: size as usize }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Counts and displacements in doubles, of blocks that must fill the buffer if MPI is to use it.
    fn blocks<T>(&self, counts: &[usize], buffer: &[T], used: bool) -> (Vec<i32>, Vec<i32>) {
        assert!(counts.len() == self.size && (!used || counts.iter().sum::<usize>() == buffer.len()));
        let (width, mut end) = (size_of::<T>() / size_of::<f64>(), 0);
        let block = |&count: &usize| {
            end += count * width;
            (int(count * width), int(end - count * width))
        };
        counts.iter().map(block).unzip()
    }

    pub fn barrier(&self) {
        // SAFETY: MPI is initialised while a `Comm` exists.
        unsafe { MPI_Barrier(RSMPI_COMM_WORLD) };
    }

    pub fn isend<'a, T: Pod>(&self, data: &'a [T], to: usize, tag: i32) -> Result<Request<'a>> {
        let (data, count) = input(data);
        // SAFETY: the count is the slice's, which the request borrows.
        unsafe {
            let mut request = RSMPI_REQUEST_NULL;
            MPI_Isend(data, count, RSMPI_DOUBLE, int(to), tag, RSMPI_COMM_WORLD, &mut request);
            Ok(Request(request, PhantomData))
        }
    }

    pub fn irecv<'a, T: Pod>(&self, buffer: &'a mut [T], from: usize, tag: i32) -> Result<Request<'a>> {
        let (buffer, room) = output(buffer);
        // SAFETY: as in `isend`.
        unsafe {
            let mut request = RSMPI_REQUEST_NULL;
            MPI_Irecv(buffer, room, RSMPI_DOUBLE, int(from), tag, RSMPI_COMM_WORLD, &mut request);
            Ok(Request(request, PhantomData))
        }
    }

    pub fn sendrecv<T: Pod>(
        &self,
        data: &[T],
        to: usize,
        tag: i32,
        buffer: &mut [T],
        from: usize,
        wanted: i32,
    ) -> Result<()> {
        let ((data, count), (buffer, room), to, from) = (input(data), output(buffer), int(to), int(from));
        // SAFETY: the counts are the slices'.
        unsafe {
            let (double, world, ignore) = (RSMPI_DOUBLE, RSMPI_COMM_WORLD, RSMPI_STATUS_IGNORE);
            MPI_Sendrecv(data, count, double, to, tag, buffer, room, double, from, wanted, world, ignore);
        }
        Ok(())
    }

    pub fn scatterv<T: Pod>(
        &self,
        send: &[T],
        counts: &[usize],
        receive: &mut [T],
        root: usize,
    ) -> Result<()> {
        let ((counts, starts), (receive, room)) =
            (self.blocks(counts, send, self.rank == root), output(receive));
        // SAFETY: `blocks` checked the counts against the buffer.
        unsafe {
            let (double, world) = (RSMPI_DOUBLE, RSMPI_COMM_WORLD);
            MPI_Scatterv(
                input(send).0,
                counts.as_ptr(),
                starts.as_ptr(),
                double,
                receive,
                room,
                double,
                int(root),
                world,
            );
        }
        Ok(())
    }

    pub fn gatherv<T: Pod>(
        &self,
        send: &[T],
        receive: &mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<()> {
        let ((send, count), (counts, starts)) =
            (input(send), self.blocks(counts, receive, self.rank == root));
        // SAFETY: as in `scatterv`.
        unsafe {
            let (receive, double, world) = (output(receive).0, RSMPI_DOUBLE, RSMPI_COMM_WORLD);
            MPI_Gatherv(
                send,
                count,
                double,
                receive,
                counts.as_ptr(),
                starts.as_ptr(),
                double,
                int(root),
                world,
            );
        }
        Ok(())
    }

    pub fn allgatherv<T: Pod>(&self, send: &[T], receive: &mut [T], counts: &[usize]) -> Result<()> {
        let ((send, count), (counts, starts)) = (input(send), self.blocks(counts, receive, true));
        // SAFETY: as in `scatterv`.
        unsafe {
            let (receive, double, world) = (output(receive).0, RSMPI_DOUBLE, RSMPI_COMM_WORLD);
            MPI_Allgatherv(send, count, double, receive, counts.as_ptr(), starts.as_ptr(), double, world);
        }
        Ok(())
    }

    pub fn alltoallv<T: Pod>(
        &self,
        send: &[T],
        counts: &[usize],
        receive: &mut [T],
        rooms: &[usize],
    ) -> Result<()> {
        let (sent, received) = (self.blocks(counts, send, true), self.blocks(rooms, receive, true));
        let [counts, from, rooms, to] =
            [&sent.0, &sent.1, &received.0, &received.1].map(|list| list.as_ptr());
        // SAFETY: as in `scatterv`.
        unsafe {
            let (double, world) = (RSMPI_DOUBLE, RSMPI_COMM_WORLD);
            MPI_Alltoallv(input(send).0, counts, from, double, output(receive).0, rooms, to, double, world);
        }
        Ok(())
    }

    pub fn allreduce_one<T: Pod>(&self, value: T, reduction: Reduction) -> Result<T> {
        let (own, mut total) = ([value], [value]);
        let ((own, count), (buffer, _)) = (input(&own), output(&mut total));
        // SAFETY: both buffers hold `count` doubles.
        unsafe {
            let operation = match reduction {
                Sum => RSMPI_SUM,
                Max => RSMPI_MAX,
            };
            MPI_Allreduce(own, buffer, count, RSMPI_DOUBLE, operation, RSMPI_COMM_WORLD);
        }
        Ok(total[0])
    }

    pub fn bcast<T: Pod>(&self, buffer: &mut [T], root: usize) -> Result<()> {
        let (buffer, count) = output(buffer);
        // SAFETY: the buffer holds `count` doubles.
        unsafe { MPI_Bcast(buffer, count, RSMPI_DOUBLE, int(root), RSMPI_COMM_WORLD) };
        Ok(())
    }

    pub fn bcast_one<T: Pod>(&self, value: T, root: usize) -> Result<T> {
        let mut value = [value];
        self.bcast(&mut value, root)?;
        Ok(value[0])
    }
}
