//! Works out one rank's result of a collective from what all ranks brought to it.

use crate::Result;
use crate::data::Numeric;
use crate::error::ensure;
use crate::pattern::Pattern;
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::{Builtin, Number, Unit};

/// What one rank brings to a collective.
pub(super) struct Share {
    pub pattern: Pattern<'static>,
    pub reduction: Builtin,
    pub unit: Unit,
    pub site: Site,
    /// MPI does not match a blocking collective with a nonblocking one.
    pub blocking: bool,
    pub data: Buffer,
}

impl Share {
    fn identity(&self) -> impl PartialEq {
        (self.pattern.collective, self.pattern.varying, self.reduction, self.blocking)
    }
}

pub(super) fn combine(shares: &[Share], rank: usize, result: &mut [u8]) -> Result<()> {
    let own = &shares[rank];
    let collective = own.pattern.collective;
    let mut first = true;
    for ((from, other), target) in shares.iter().enumerate().zip(own.pattern.receive.ranges(shares.len())) {
        ensure!(
            other.identity() == own.identity(),
            Mismatch,
            "this rank is in ({}), but rank {from} is in ({}), from {}; calls, roots and reductions must agree",
            own.pattern,
            other.pattern,
            other.site
        );
        if !collective.connects(from, rank) {
            continue;
        }
        let source = other.pattern.send.ranges(shares.len()).nth(rank).expect("a block for each rank");
        let source = &other.data.bytes()[source.start * other.unit.bytes..source.end * other.unit.bytes];
        let target = &mut result[target.start * own.unit.bytes..target.end * own.unit.bytes];
        ensure!(
            source.len() == target.len() && (source.is_empty() || other.unit.number == own.unit.number),
            Mismatch,
            "rank {from} sends {} bytes of {:?} where this rank expects {} bytes of {:?}",
            source.len(),
            other.unit.number,
            target.len(),
            own.unit.number
        );
        if std::mem::take(&mut first) || !collective.reduces() {
            target.copy_from_slice(source);
        } else {
            reducer(own.unit.number)(own.reduction, target, source);
        }
    }
    Ok(())
}

fn reducer(number: Number) -> fn(Builtin, &mut [u8], &[u8]) {
    match number {
        Number::U8 => reduce::<u8>,
        Number::U16 => reduce::<u16>,
        Number::U32 => reduce::<u32>,
        Number::U64 => reduce::<u64>,
        Number::I8 => reduce::<i8>,
        Number::I16 => reduce::<i16>,
        Number::I32 => reduce::<i32>,
        Number::I64 => reduce::<i64>,
        Number::F32 => reduce::<f32>,
        Number::F64 => reduce::<f64>,
    }
}

fn reduce<T: Numeric + bytemuck::Pod>(reduction: Builtin, target: &mut [u8], source: &[u8]) {
    if source.is_empty() {
        return;
    }
    for (total, &next) in
        bytemuck::cast_slice_mut::<_, T>(target).iter_mut().zip(bytemuck::cast_slice(source))
    {
        *total = T::reduce_pair(reduction, *total, next);
    }
}
