//! Hands out again a communicator that only tapes still hold, in place of a new one with the same members.
//!
//! A program may make and drop one in each step. If its tape kept them all, the library would run out of them. This
//! way the tape is that of a program which kept one.

use std::rc::{Rc, Weak};

use super::Rank;
use super::group::{Group, Topology};
use crate::Result;
use crate::pattern::{Blocks, Collective, Members, Pattern};
use crate::site::Site;
use crate::transport::{Builtin, Channel, Number, Op, Route, Unit};

/// How many a member can offer. Members drop theirs at different times, so one would not do. A prime spreads the ids.
const SLOTS: usize = 13;
const MAKING: Site = Site::internal("the making of a communicator");

impl Rank {
    /// One that all `members` have abandoned, and that each had with the same topology. Collective over `channel`,
    /// which is theirs.
    pub(super) fn find_abandoned(
        &self,
        channel: Channel,
        members: &Members,
        topology: Option<&Topology>,
    ) -> Result<Option<Rc<Group>>> {
        let mut offers: [Option<Rc<Group>>; SLOTS] = Default::default();
        for group in
            self.groups.borrow().iter().filter(|it| Group::is_abandoned(it)).filter_map(Weak::upgrade)
        {
            if group.members.iter().eq(members.iter()) && group.topology.as_ref() == topology {
                // An id is a serial number times the job's size, plus a rank that they all share.
                let slot = (group.id / self.size as u64) as usize % SLOTS;
                offers[slot] = Some(group);
            }
        }
        // The maxima of an id and of its complement are those two again only if all members offer it.
        let own =
            offers.each_ref().map(|offer| offer.as_ref().map_or(0, |group| group.id)).map(|id| [id, !id]);
        let (mut all, unit) = (own, Unit { number: Number::I64, bytes: size_of_val(&own) });
        let pattern = Pattern::uniform(Collective::Allreduce, Blocks::One(1), Blocks::One(1));
        let (route, op) = (Route { channel, unit, site: &MAKING }, Op::Collective(&pattern, Builtin::Max));
        self.transport()?.run(route, op, bytemuck::cast_slice(&own), bytemuck::cast_slice_mut(&mut all))?;
        Ok(offers
            .into_iter()
            .zip(all)
            .find_map(|(offer, [most, not_least])| offer.filter(|_| most == !not_least)))
    }
}
