//! What a rank says of a nonblocking collective. It has one size, so the library can add slips up whatever they say.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use bytemuck::{Pod, Zeroable};
use mpi_sys::*;

use super::calls::{check, datatype};
use super::operators::{NUMBERS, REDUCTIONS};
use super::terms::Rule;
use crate::Result;
use crate::transport::Number;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slip {
    number: u32,
    reduction: u32,
    pub checksum: u64,
    /// Those that ride. Each nonblocking collective sends them all, and shared memory is quickest up to 256 bytes.
    pub numbers: [u64; 24],
}

impl Slip {
    pub fn new(Rule(number, reduction): Rule, checksum: u64) -> Self {
        Self { number: number as u32, reduction: reduction as u32, checksum, ..Self::zeroed() }
    }

    fn rule(&self) -> Rule {
        Rule(NUMBERS[self.number as usize], REDUCTIONS[self.reduction as usize])
    }
}

/// MPI's handles for a slip, and for merging two.
pub(super) struct Tally {
    slip: MPI_Datatype,
    merge: MPI_Op,
}

impl Tally {
    /// # Safety
    /// This thread must be allowed to call MPI, now and in every use.
    pub unsafe fn new() -> Result<Self> {
        unsafe extern "C" fn merge(
            earlier: *mut c_void,
            later: *mut c_void,
            n: *mut c_int,
            _: *mut MPI_Datatype,
        ) {
            let (earlier, later) = (earlier.cast::<Slip>(), later.cast::<Slip>());
            // SAFETY: MPI passes two arrays of `n` slips, whose alignment is its own affair.
            unsafe {
                for i in 0..*n as usize {
                    let (mut total, next) = (earlier.add(i).read_unaligned(), later.add(i).read_unaligned());
                    total.checksum = total.checksum.wrapping_add(next.checksum);
                    total.rule().merge(&mut total.numbers, &next.numbers);
                    later.add(i).write_unaligned(total);
                }
            }
        }
        // SAFETY: the pointers are to live values, and the callback has the signature that MPI asks for.
        unsafe {
            let mut tally = Self { slip: RSMPI_DATATYPE_NULL, merge: RSMPI_SUM };
            let words = size_of::<Slip>() as c_int / 8;
            check(MPI_Type_contiguous(words, datatype(Number::U64), &mut tally.slip))?;
            check(MPI_Type_commit(&mut tally.slip))?;
            check(MPI_Op_create(Some(merge), 0, &mut tally.merge))?;
            Ok(tally)
        }
    }

    /// Starts merging all ranks' `own` into `all`.
    ///
    /// # Safety
    /// Until the request completes, both slips must stay where they are, unused.
    pub unsafe fn start(
        &self,
        comm: MPI_Comm,
        own: &Slip,
        all: &mut Slip,
        request: &mut MPI_Request,
    ) -> Result<()> {
        let (own, all) = (std::ptr::from_ref(own).cast(), std::ptr::from_mut(all).cast());
        // SAFETY: each buffer is one slip; the caller vouches for the rest.
        check(unsafe { MPI_Iallreduce(own, all, 1, self.slip, self.merge, comm, request) })
    }

    /// # Safety
    /// The tally must not be used again.
    pub unsafe fn free(&self) {
        let Self { mut slip, mut merge } = *self;
        // SAFETY: the handles are ours.
        unsafe {
            MPI_Type_free(&mut slip);
            MPI_Op_free(&mut merge);
        }
    }
}
