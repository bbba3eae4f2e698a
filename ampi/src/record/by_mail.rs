//! A sweep's collectives as messages.

use tape::external::Flow;

use super::{Blocks, Collective, Pattern};
use crate::Result;
use crate::job::group::Group;
use crate::job::mail::{Key, Parcel};
use crate::site::Site;

/// The members at each distance that is a power of two: above this rank, and below it.
fn partners(group: &Group) -> impl Iterator<Item = [usize; 2]> {
    let distances = (0..).map(|round| 1 << round).take_while(|&distance| distance < group.size);
    distances.map(|distance| {
        [distance, group.size - distance].map(|up| group.members.at((group.rank + up) % group.size))
    })
}

/// The ranks that wait for this one in a [`meet`]ing.
pub(super) fn told_in_meetings(group: &Group) -> impl Iterator<Item = usize> {
    partners(group).map(|[above, _]| above)
}

/// A barrier in which the members go on reading their mail.
pub(super) fn meet(group: &Group, site: &Site) -> Result<()> {
    let (job, parcel) = (&group.job, |peer| Parcel { peer, key: Key::meeting(group.id), count: 0, site });
    partners(group).try_for_each(|[above, below]| {
        job.mail.post(job, parcel(above), false, |_| ())?;
        job.mail.fetch(job, parcel(below), |_| ())
    })
}

/// Whether MPI may let a member finish the collective before another has started it. All members say the same.
pub(super) fn is_loose(pattern: &Pattern) -> bool {
    let has_empty = |blocks: &Blocks| match blocks {
        Blocks::Varying { counts, .. } => counts.contains(&0),
        _ => blocks.count(0) == 0,
    };
    match pattern.collective {
        Collective::Alltoall if pattern.varying => true,
        Collective::Allreduce | Collective::Allgather | Collective::ReduceScatter | Collective::Alltoall => {
            has_empty(&pattern.send) || has_empty(&pattern.receive)
        }
        _ => true,
    }
}

/// One rank's part in a collective whose blocks go straight to the ranks that need them, so that a rank waits only
/// for numbers that it uses. The blocks of its `pattern` lie side by side.
pub(super) struct Mailing<'a> {
    pub group: &'a Group,
    pub pattern: &'a Pattern<'a>,
    /// The numbers in an element.
    pub doubles: usize,
    pub key: Key,
    pub site: &'a Site,
}

impl Mailing<'_> {
    fn connects(&self, from: usize, to: usize) -> bool {
        match self.pattern.collective {
            // The root of a broadcast gets nothing from it; the root of a reduction adds to it. So in their transposes.
            Collective::Bcast(root) | Collective::Reduce(root) if (from, to) == (root, root) => {
                ![&self.pattern.send, &self.pattern.receive].contains(&&Blocks::Unused)
            }
            collective => collective.connects(from, to),
        }
    }

    /// The parcel for each of `blocks` that travels, and where its numbers start.
    fn parcels(
        &self,
        blocks: &Blocks,
        travels: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (Parcel<'_>, usize)> {
        let ranges = blocks.ranges(self.group.size).enumerate();
        ranges.filter(move |(peer, range)| !range.is_empty() && travels(*peer)).map(|(peer, range)| {
            let (peer, count) = (self.group.members.at(peer), self.doubles * range.len());
            (Parcel { peer, key: self.key, count, site: self.site }, self.doubles * range.start)
        })
    }

    pub fn send(&self, flow: &Flow) -> Result<()> {
        let job = &self.group.job;
        let mut all = job.pool.take(8 * flow.incoming_len());
        flow.read(all.doubles_mut());
        for (parcel, start) in self.parcels(&self.pattern.send, |to| self.connects(self.group.rank, to)) {
            let block = &all.doubles()[start..][..parcel.count];
            job.mail.post(job, parcel, false, |numbers| numbers.copy_from_slice(block))?;
        }
        job.pool.give(all);
        Ok(())
    }

    /// Sums are taken in rank order, as on threads.
    pub fn receive(&self, flow: &mut Flow) -> Result<()> {
        let job = &self.group.job;
        let (mut all, mut is_written) = (job.pool.take(8 * flow.outgoing_len()), false);
        for (parcel, start) in
            self.parcels(&self.pattern.receive, |from| self.connects(from, self.group.rank))
        {
            let block = &mut all.doubles_mut()[start..][..parcel.count];
            let adds = std::mem::replace(&mut is_written, true) && self.pattern.collective.reduces();
            job.mail.fetch(job, parcel, |numbers| match adds {
                true => block.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number),
                false => block.copy_from_slice(numbers),
            })?;
        }
        if is_written {
            flow.write(all.doubles());
        }
        job.pool.give(all);
        Ok(())
    }
}
