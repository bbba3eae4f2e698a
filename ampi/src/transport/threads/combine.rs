//! Works out one rank's result of a collective from what all ranks brought to it.

use std::sync::OnceLock;

use crate::Result;
use crate::error::ensure;
use crate::pattern::{Collective, Pattern};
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

/// All ranks' shares, and the work that one rank does for all.
pub(super) struct Shares {
    all: Vec<Share>,
    are_alike: bool,
    /// The result of an allreduce.
    total: OnceLock<Option<Buffer>>,
}

impl Shares {
    pub fn new(all: Vec<Share>) -> Self {
        let are_alike = all.iter().all(|share| share.identity() == all[0].identity());
        Shares { all, are_alike, total: OnceLock::new() }
    }

    pub fn combine(&self, rank: usize, result: &mut [u8]) -> Result<()> {
        let own = &self.all[rank];
        for (from, other) in self.all.iter().enumerate().take_while(|_| !self.are_alike) {
            ensure!(
                other.identity() == own.identity(),
                Mismatch,
                "this rank is in ({}), but rank {from} is in ({}), from {}; calls, roots and reductions must agree",
                own.pattern,
                other.pattern,
                other.site
            );
        }
        if own.pattern.collective == Collective::Allreduce && self.all.len() > 2 {
            let len = own.data.bytes().len();
            let first = || combine(&self.all, rank, result).ok().map(|()| Buffer::copy_of(&result[..len]));
            if let Some(total) = self.total.get_or_init(first) {
                result[..len].copy_from_slice(total.bytes());
                return Ok(());
            }
        }
        combine(&self.all, rank, result)
    }
}

fn combine(shares: &[Share], rank: usize, result: &mut [u8]) -> Result<()> {
    let own = &shares[rank];
    let (collective, receive) = (own.pattern.collective, &own.pattern.receive);
    // Only a collective that takes blocks from all ranks has a place for each.
    let targets = receive.ranges(shares.len());
    let mut first = true;
    for (from, target) in collective.senders(rank, shares.len()).flatten().zip(targets) {
        let other = &shares[from];
        let source = other.pattern.send.range(rank);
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
