//! Datatypes that keep a receive inside its buffer, in libraries that would run past its end.
//!
//! Such a library copies a long message straight into a contiguous buffer, without looking at its length.
//! Into a buffer with gaps it must copy piece by piece, and then it stops where the pieces do. So each
//! buffer is described with two more numbers, which lie elsewhere and which only too long a message reaches.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;

use mpi_sys::*;
use rustc_hash::FxBuildHasher;

use super::calls::{check, datatype, int};
use crate::Result;
use crate::transport::Number;

/// Words 1 and 3 take the two numbers, so there is a gap even after an empty buffer. Nothing reads them.
static SPILL: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

/// A buffer's address, and how many numbers of which type it holds.
type Shape = (usize, usize, Number);

/// The datatypes of recent buffers, since making one takes longer than a short message does.
pub(super) struct Bounds(Box<[Slot; SLOTS]>);

type Slot = Cell<Option<(Shape, MPI_Datatype)>>;
const SLOTS: usize = 1024;

impl Bounds {
    pub fn new() -> Self {
        Self(Box::new([const { Cell::new(None) }; SLOTS]))
    }

    /// The type of which one element, at `buffer`, has room for `count` numbers. It is valid until the next call.
    #[inline]
    pub fn of(&self, buffer: *mut c_void, count: usize, number: Number) -> Result<MPI_Datatype> {
        let shape = (buffer.addr(), count, number);
        let slot = &self.0[FxBuildHasher.hash_one((shape.0, count)) as usize % SLOTS];
        match slot.get() {
            Some((known, datatype)) if known == shape => Ok(datatype),
            _ => refill(slot, shape),
        }
    }

    pub fn clear(&self) {
        self.0.iter().for_each(empty);
    }
}

#[cold]
fn refill(slot: &Slot, shape: Shape) -> Result<MPI_Datatype> {
    let (address, count, number) = shape;
    let spill = |word: usize| SPILL[word].as_ptr().expose_provenance().wrapping_sub(address) as MPI_Aint;
    let (lengths, offsets, mut made) = ([int(count)?, 1, 1], [0, spill(1), spill(3)], datatype(number));
    // SAFETY: both arrays have three entries.
    unsafe {
        check(MPI_Type_create_hindexed(3, lengths.as_ptr(), offsets.as_ptr(), made, &mut made))?;
        check(MPI_Type_commit(&mut made))?;
    }
    empty(slot);
    slot.set(Some((shape, made)));
    Ok(made)
}

fn empty(slot: &Slot) {
    if let Some((_, mut datatype)) = slot.take() {
        // SAFETY: the type is ours. Receives that use it complete as usual.
        unsafe { MPI_Type_free(&mut datatype) };
    }
}
