//! Turns one operation into the MPI call that performs it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use mpi_sys::*;
use smallvec::SmallVec;

use super::operators::operator;
use super::terms::Terms;
use crate::error::ensure;
use crate::pattern::{Blocks, Collective, Pattern};
use crate::transport::{Envelope, Filter, Number, Unit, truncated};
use crate::{Error, ErrorKind, Result};

/// Turns a return code into a result.
#[inline]
pub(super) fn check(code: c_int) -> Result<()> {
    if code == MPI_SUCCESS as c_int { Ok(()) } else { Err(explain(code, None)) }
}

/// The outcome of a receive into `room` bytes.
#[inline]
pub(super) fn received(code: c_int, status: &MPI_Status, room: usize) -> Result<Envelope> {
    if code != MPI_SUCCESS as c_int {
        return Err(explain(code, Some(room)));
    }
    // A message that is only a little too long ends in the spare numbers of its bounds, and MPI sees no fault.
    envelope(status)
        .and_then(|envelope| if envelope.bytes <= room { Ok(envelope) } else { Err(truncated(room)) })
}

#[cold]
fn explain(code: c_int, room: Option<usize>) -> Error {
    let mut text = [0u8; MPI_MAX_ERROR_STRING as usize];
    let (mut length, mut class) = (0, 0);
    // SAFETY: the text has the room that the standard requires.
    unsafe {
        MPI_Error_class(code, &mut class);
        MPI_Error_string(code, text.as_mut_ptr().cast(), &mut length);
    }
    match room {
        Some(room) if class == MPI_ERR_TRUNCATE as c_int => truncated(room),
        _ => Error::new(ErrorKind::Mpi, String::from_utf8_lossy(&text[..length as usize])),
    }
}

#[inline]
pub(super) fn int(value: usize) -> Result<c_int> {
    ensure!(value <= c_int::MAX as usize, Argument, "{value} numbers are more than one MPI call can carry");
    Ok(value as c_int)
}

#[inline]
pub(super) fn datatype(number: Number) -> MPI_Datatype {
    // SAFETY: these are constants of the C shim.
    unsafe {
        match number {
            Number::U8 => RSMPI_UINT8_T,
            Number::U16 => RSMPI_UINT16_T,
            Number::U32 => RSMPI_UINT32_T,
            Number::U64 => RSMPI_UINT64_T,
            Number::I8 => RSMPI_INT8_T,
            Number::I16 => RSMPI_INT16_T,
            Number::I32 => RSMPI_INT32_T,
            Number::I64 => RSMPI_INT64_T,
            Number::F32 => RSMPI_FLOAT,
            Number::F64 => RSMPI_DOUBLE,
        }
    }
}

/// The source and tag arguments for a filter.
#[inline]
pub(super) fn wanted(filter: Filter) -> (c_int, c_int) {
    // SAFETY: these are constants of the C shim.
    let (any_source, any_tag) = unsafe { (RSMPI_ANY_SOURCE, RSMPI_ANY_TAG) };
    (filter.from.map_or(any_source, |from| from as c_int), filter.tag.unwrap_or(any_tag))
}

#[inline]
pub(super) fn blank_status() -> MPI_Status {
    // SAFETY: a status is a struct of integers.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

/// Reads the status of a receive or probe.
#[inline]
pub(super) fn envelope(status: &MPI_Status) -> Result<Envelope> {
    // Counting bytes works whatever type was sent; counting in a larger type reaches past 2 GiB.
    for number in [Number::U8, Number::U64, Number::U32, Number::U16] {
        let mut count = 0;
        // SAFETY: both pointers are to live values.
        check(unsafe { MPI_Get_count(status, datatype(number), &mut count) })?;
        if let Ok(count) = usize::try_from(count) {
            let (from, tag) = (status.MPI_SOURCE as usize, status.MPI_TAG);
            return Ok(Envelope { from, tag, bytes: number.bytes_of(count) });
        }
    }
    Err(Error::new(ErrorKind::Mpi, "the message is too long to count"))
}

/// The addresses to give MPI for two buffers. An empty slice's own address can equal
/// `MPI_IN_PLACE` or the other buffer's, and MPI would act on that.
#[inline]
pub(super) fn addresses(send: &[u8], receive: &mut [u8]) -> (*const c_void, *mut c_void) {
    static NOTHING: [u64; 2] = [0; 2];
    let send = if send.is_empty() { (&raw const NOTHING[0]).cast() } else { send.as_ptr().cast() };
    let nothing = (&raw const NOTHING[1]).cast_mut().cast();
    (send, if receive.is_empty() { nothing } else { receive.as_mut_ptr().cast() })
}

/// The count and displacement arrays of a collective, which MPI may read until it completes.
pub(super) type Counts = SmallVec<c_int, 32>;

/// The numbers in each of a buffer's blocks. If they vary, appends counts and then displacements to `arrays`.
#[inline(always)]
fn measure(blocks: &Blocks, unit: Unit, ranks: usize, bytes: usize, arrays: &mut Counts) -> Result<c_int> {
    let numbers = |elements: usize| int(elements.saturating_mul(unit.number.count_in(unit.bytes)));
    let (count, end) = match *blocks {
        Blocks::Unused => return Ok(0),
        Blocks::One(count) => (count, count),
        Blocks::Each(count) => (count, count.saturating_mul(ranks)),
        Blocks::Varying { ref counts, .. } => {
            assert_eq!(counts.len(), ranks, "a count for each rank");
            let (first, mut end) = (arrays.len(), 0);
            arrays.resize(first + 2 * ranks, 0);
            let (counts, displacements) = arrays[first..].split_at_mut(ranks);
            for (peer, range) in blocks.ranges(ranks).enumerate() {
                (counts[peer], displacements[peer]) = (numbers(range.len())?, numbers(range.start)?);
                end = end.max(range.end);
            }
            (0, end)
        }
    };
    assert!(end.saturating_mul(unit.bytes) <= bytes, "the blocks lie within the buffer");
    numbers(count)
}

/// Whether the blocks are the ones that the MPI call will read and write.
#[inline(always)]
fn well_formed(pattern: &Pattern, rank: usize) -> bool {
    let one = |blocks: &Blocks| matches!(blocks, Blocks::One(_));
    let many = |blocks: &Blocks| match blocks {
        Blocks::Each(_) => !pattern.varying,
        Blocks::Varying { .. } => pattern.varying,
        _ => false,
    };
    let Pattern { send, receive, .. } = pattern;
    let same = matches!((send, receive), (Blocks::One(sent), Blocks::One(received)) if sent == received);
    match pattern.collective {
        Collective::Barrier => true,
        Collective::Bcast(root) => one(if rank == root { send } else { receive }),
        Collective::Reduce(root) => one(send) && (rank != root || same),
        Collective::Gather(root) => one(send) && (rank != root || many(receive)),
        Collective::Scatter(root) => one(receive) && (rank != root || many(send)),
        Collective::Allgather => one(send) && many(receive),
        Collective::ReduceScatter => many(send) && one(receive) && receive.count(rank) == send.count(rank),
        Collective::Alltoall => many(send) && many(receive),
        Collective::Allreduce | Collective::Scan { .. } => same,
    }
}

/// Runs a collective, or starts it if there is a `request` to fill in.
///
/// # Safety
/// MPI must be running, and all ranks must have agreed on the terms. Until a started collective completes, both
/// buffers and `counts` must stay where they are, unused.
#[inline(always)]
pub(super) unsafe fn collective(
    comm: MPI_Comm,
    Terms { pattern, reduction, unit, rank, size }: Terms,
    (send, receive): (&[u8], &mut [u8]),
    counts: &mut Counts,
    request: Option<&mut MPI_Request>,
) -> Result<()> {
    assert!(well_formed(pattern, rank), "malformed pattern: {pattern}");
    let sn = measure(&pattern.send, unit, size, send.len(), counts)?;
    let send_arrays = counts.len();
    let rn = measure(&pattern.receive, unit, size, receive.len(), counts)?;
    let (s, r) = addresses(send, receive);
    // Only a side that varies has arrays, and MPI reads no others.
    let (sc, rc) = (counts.as_ptr(), counts[send_arrays..].as_ptr());
    let (sd, rd) = (sc.wrapping_add(size), rc.wrapping_add(size));
    let (t, op) = (datatype(unit.number), operator(reduction, unit.number)?);
    let root = pattern.collective.root().unwrap_or(0) as c_int;

    macro_rules! call {
        ($blocking:ident / $nonblocking:ident ($($argument:expr),*)) => {
            // SAFETY: the pattern is well formed and its blocks lie within the buffers (both asserted
            // above); the caller vouches for the rest. A broadcast only reads the root's buffer.
            unsafe {
                match request {
                    None => $blocking($($argument,)* comm),
                    Some(request) => $nonblocking($($argument,)* comm, request),
                }
            }
        };
    }
    use Collective::*;
    check(match (pattern.collective, pattern.varying) {
        (Barrier, _) => unreachable!("comparing terms is all of a barrier"),
        (Bcast(at), _) if at == rank => call!(MPI_Bcast / MPI_Ibcast(s.cast_mut(), sn, t, root)),
        (Bcast(_), _) => call!(MPI_Bcast / MPI_Ibcast(r, rn, t, root)),
        (Reduce(_), _) => call!(MPI_Reduce / MPI_Ireduce(s, r, sn, t, op, root)),
        (Gather(_), false) => call!(MPI_Gather / MPI_Igather(s, sn, t, r, rn, t, root)),
        (Gather(_), true) => call!(MPI_Gatherv / MPI_Igatherv(s, sn, t, r, rc, rd, t, root)),
        (Scatter(_), false) => call!(MPI_Scatter / MPI_Iscatter(s, sn, t, r, rn, t, root)),
        (Scatter(_), true) => call!(MPI_Scatterv / MPI_Iscatterv(s, sc, sd, t, r, rn, t, root)),
        (Allgather, false) => call!(MPI_Allgather / MPI_Iallgather(s, sn, t, r, rn, t)),
        (Allgather, true) => call!(MPI_Allgatherv / MPI_Iallgatherv(s, sn, t, r, rc, rd, t)),
        (ReduceScatter, false) => {
            call!(MPI_Reduce_scatter_block / MPI_Ireduce_scatter_block(s, r, rn, t, op))
        }
        (ReduceScatter, true) => call!(MPI_Reduce_scatter / MPI_Ireduce_scatter(s, r, sc, t, op)),
        (Alltoall, false) => call!(MPI_Alltoall / MPI_Ialltoall(s, sn, t, r, rn, t)),
        (Alltoall, true) => call!(MPI_Alltoallv / MPI_Ialltoallv(s, sc, sd, t, r, rc, rd, t)),
        (Allreduce, _) => call!(MPI_Allreduce / MPI_Iallreduce(s, r, sn, t, op)),
        (Scan { exclusive: false, .. }, _) => call!(MPI_Scan / MPI_Iscan(s, r, sn, t, op)),
        (Scan { exclusive: true, .. }, _) => call!(MPI_Exscan / MPI_Iexscan(s, r, sn, t, op)),
    })
}
