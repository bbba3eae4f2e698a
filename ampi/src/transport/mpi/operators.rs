//! The MPI operator for each reduction: the library's where all libraries agree, and otherwise our own.
//!
//! The standard says nothing of NaNs, signed zeros or overflow. Open MPI 4.1 saturates long sums of 8 and 16 bits, and
//! MPICH 4.0 compares unsigned numbers as signed.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::slice;

use mpi_sys::*;

use super::calls::{check, datatype};
use crate::Result;
use crate::transport::reduce::reduce;
use crate::transport::{Builtin, Number};

/// Both in the order of their discriminants.
pub(super) const NUMBERS: [Number; 10] = {
    use Number::*;
    [U8, U16, U32, U64, I8, I16, I32, I64, F32, F64]
};
pub(super) const REDUCTIONS: [Builtin; 4] = [Builtin::Sum, Builtin::Product, Builtin::Min, Builtin::Max];

thread_local! {
    /// Those made so far. MPI runs only once in a process, and its end frees them.
    static OWN: [Cell<Option<MPI_Op>>; 4] = const { [const { Cell::new(None) }; 4] };
}

/// MPI must be running, and this thread allowed to call it.
#[inline]
pub(super) fn operator(reduction: Builtin, number: Number) -> Result<MPI_Op> {
    use Number::*;
    // SAFETY: these are constants of the C shim.
    let (sum, min, max) = unsafe { (RSMPI_SUM, RSMPI_MIN, RSMPI_MAX) };
    match (reduction, number) {
        (Builtin::Sum, U32 | U64 | I32 | I64 | F32 | F64) => Ok(sum),
        (Builtin::Min, I32 | I64) => Ok(min),
        (Builtin::Max, I32 | I64) => Ok(max),
        _ => OWN.with(|own| {
            let own = &own[reduction as usize];
            own.get().map_or_else(|| create(reduction).inspect(|&made| own.set(Some(made))), Ok)
        }),
    }
}

#[cold]
fn create(reduction: Builtin) -> Result<MPI_Op> {
    let function = [apply::<0>, apply::<1>, apply::<2>, apply::<3>][reduction as usize];
    // SAFETY: MPI is running, and the function has the signature that it requires. All four reductions commute.
    unsafe {
        let mut made = RSMPI_SUM;
        check(MPI_Op_create(Some(function), 1, &mut made))?;
        Ok(made)
    }
}

/// # Safety
/// The arguments are those that MPI gives a user's operator.
unsafe extern "C" fn apply<const REDUCTION: usize>(
    source: *mut c_void,
    target: *mut c_void,
    count: *mut c_int,
    given: *mut MPI_Datatype,
) {
    // SAFETY: MPI points to a count, and to the datatype that the call named.
    let (count, given) = unsafe { (*count as usize, *given) };
    let mut numbers = NUMBERS.into_iter().rev();
    let number = numbers.find(|&number| datatype(number) == given).expect("calls name only these datatypes");
    let bytes = number.bytes_of(count);
    if bytes > 0 {
        // SAFETY: each of the two separate buffers holds `count` numbers.
        let (target, source) = unsafe {
            (slice::from_raw_parts_mut(target.cast(), bytes), slice::from_raw_parts(source.cast(), bytes))
        };
        reduce(REDUCTIONS[REDUCTION], number, target, source);
    }
}
