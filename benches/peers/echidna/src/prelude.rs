//! As much of `ampi` as the workloads use, for a single rank: every call is a copy.

use std::any::Any;
use std::cell::RefCell;

use crate::Result;
pub use crate::number::Real;

pub enum Reduction {
    Sum,
    Max,
}
pub use Reduction::{Max, Sum};

pub struct Table<T>(Vec<T>);

impl<T: Real> Table<T> {
    pub fn new(entries: &[T]) -> Self {
        Self(entries.to_vec())
    }

    pub fn at(&self, index: T) -> T {
        self.0[index.value() as usize]
    }
}

/// Holds the messages that were sent and not yet received, each with its tag.
#[derive(Default)]
pub struct Comm(RefCell<Vec<(i32, Box<dyn Any>)>>);

type Request<'a> = Box<dyn FnOnce() + 'a>;

pub fn wait_all(requests: Vec<Request>) -> Result<()> {
    requests.into_iter().for_each(|complete| complete());
    Ok(())
}

fn copy<T: Copy>(from: &[T], to: &mut [T]) -> Result<()> {
    to.copy_from_slice(from);
    Ok(())
}

impl Comm {
    pub fn rank(&self) -> usize {
        0
    }

    pub fn size(&self) -> usize {
        1
    }

    pub fn isend<T: Real>(&self, data: &[T], _to: usize, tag: i32) -> Result<Request<'static>> {
        self.0.borrow_mut().push((tag, Box::new(data.to_vec())));
        Ok(Box::new(|| ()))
    }

    pub fn irecv<'a, T: Real>(&'a self, buffer: &'a mut [T], _from: usize, tag: i32) -> Result<Request<'a>> {
        Ok(Box::new(move || {
            let mut sent = self.0.borrow_mut();
            let first = sent.iter().position(|message| message.0 == tag).expect("a send for each receive");
            buffer.copy_from_slice(sent.remove(first).1.downcast_ref::<Vec<T>>().expect("one scalar type"));
        }))
    }

    pub fn sendrecv<T: Copy>(
        &self,
        data: &[T],
        _: usize,
        _: i32,
        buffer: &mut [T],
        _: usize,
        _: i32,
    ) -> Result<()> {
        copy(data, buffer)
    }

    pub fn scatterv<T: Copy>(&self, send: &[T], _: &[usize], receive: &mut [T], _root: usize) -> Result<()> {
        copy(send, receive)
    }

    pub fn gatherv<T: Copy>(&self, send: &[T], receive: &mut [T], _: &[usize], _root: usize) -> Result<()> {
        copy(send, receive)
    }

    pub fn allgatherv<T: Copy>(&self, send: &[T], receive: &mut [T], _: &[usize]) -> Result<()> {
        copy(send, receive)
    }

    pub fn alltoallv<T: Copy>(&self, send: &[T], _: &[usize], receive: &mut [T], _: &[usize]) -> Result<()> {
        copy(send, receive)
    }

    pub fn allreduce_one<T>(&self, value: T, _: Reduction) -> Result<T> {
        Ok(value)
    }

    pub fn bcast<T>(&self, _buffer: &mut [T], _root: usize) -> Result<()> {
        Ok(())
    }

    pub fn bcast_one<T>(&self, value: T, _root: usize) -> Result<T> {
        Ok(value)
    }
}
