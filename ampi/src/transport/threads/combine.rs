//! Works out one rank's result of a collective from what all ranks brought to it.

use crate::Result;
use crate::error::ensure;
use crate::pattern::Pattern;
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::reduce::reduce;
use crate::transport::{Builtin, Unit};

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
            reduce(own.reduction, own.unit.number, target, source);
        }
    }
    Ok(())
}
