//! Reductions of plain numbers, as every transport does them.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::{Builtin, Number};
use crate::data::Numeric;

/// Reduces the numbers in `source` into those in `target`. Neither need be aligned.
pub(super) fn reduce(reduction: Builtin, number: Number, target: &mut [u8], source: &[u8]) {
    let typed = match number {
        Number::U8 => reduce_as::<u8>,
        Number::U16 => reduce_as::<u16>,
        Number::U32 => reduce_as::<u32>,
        Number::U64 => reduce_as::<u64>,
        Number::I8 => reduce_as::<i8>,
        Number::I16 => reduce_as::<i16>,
        Number::I32 => reduce_as::<i32>,
        Number::I64 => reduce_as::<i64>,
        Number::F32 => reduce_as::<f32>,
        Number::F64 => reduce_as::<f64>,
    };
    typed(reduction, target, source);
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn reduce_as<T: Numeric + Pod>(reduction: Builtin, target: &mut [u8], source: &[u8]) {
    // Each reduction gets a loop of its own, which vectorises.
    match reduction {
        Builtin::Sum => each::<T>(Builtin::Sum, target, source),
        Builtin::Product => each::<T>(Builtin::Product, target, source),
        Builtin::Min => each::<T>(Builtin::Min, target, source),
        Builtin::Max => each::<T>(Builtin::Max, target, source),
    }
}

#[inline(always)]
fn each<T: Numeric + Pod>(reduction: Builtin, target: &mut [u8], source: &[u8]) {
    for (total, next) in target.chunks_exact_mut(size_of::<T>()).zip(source.chunks_exact(size_of::<T>())) {
        let result = T::reduce_pair(reduction, pod_read_unaligned(total), pod_read_unaligned(next));
        total.copy_from_slice(bytes_of(&result));
    }
}
