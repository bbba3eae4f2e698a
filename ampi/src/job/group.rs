//! A communicator's channels, and how its members agree to sweep.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashSet;

use super::Rank;
use crate::error::ensure;
use crate::pattern::{Blocks, Collective, Members, Pattern};
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::{Builtin, Channel, Number, Op, Route, Ticket, Unit};
use crate::{Error, ErrorKind, Result};

/// Keeps the channels of loaded tapes apart from those of the job that sweeps them.
const RESTORED: u64 = 1 << 60;

/// The channels that a communicator can have.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    User,
    /// Collectives of sweeps, and the messages that composite calls are made of.
    Private,
    /// The members from last to first, for the adjoints of scans.
    Reversed,
    /// Messages of sweeps. Only the whole job has one.
    Mail,
}

impl Lane {
    /// The id of this channel of the given communicator.
    pub fn of(self, communicator: u64) -> u64 {
        communicator << 2 | self as u64
    }
}

/// One end of an edge in a topology.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Neighbour {
    pub rank: Option<usize>,
    /// Tells two edges between the same ranks apart where their order does not.
    pub tag: i32,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Topology {
    pub sources: Vec<Neighbour>,
    pub destinations: Vec<Neighbour>,
}

/// A communicator. Tapes that use it keep it alive.
pub(crate) struct Group {
    pub job: Rc<Rank>,
    /// The same on all members, and unique in the job.
    pub id: u64,
    pub members: Members,
    pub rank: usize,
    pub size: usize,
    pub user: Cell<Channel>,
    pub private: Channel,
    pub topology: Option<Topology>,
    /// How many collectives have been recorded on it, on any tape.
    pub recorded: Cell<u64>,
    /// Each tape that uses it holds a clone.
    pub tapes: Rc<()>,
    /// What the ids of its channels are made from.
    namespace: u64,
    reversed: Cell<Option<Channel>>,
    /// A member has said that it will sweep no more, and the others have heard it.
    deserted: Cell<bool>,
}

/// What a member is about to do with the collectives on its tape.
#[derive(Clone, Copy, Default)]
pub(crate) struct Intent {
    /// Which sweep, and how wide. Zero when the member is giving the communicator up.
    pub sweep: u64,
    pub collectives: u64,
    pub digest: u64,
    pub needs: Needs,
}

/// What a sweep must allow for, if it holds on any member.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Whether timing decided the order of anything recorded.
    pub is_racy: bool,
    /// Whether its messages wait for room.
    pub is_paced: bool,
}

impl Group {
    /// Makes a communicator, or [revives](super::revival) one like it. Collective over `parent`.
    pub fn create(
        parent: &Self,
        id: u64,
        members: Members,
        rank: usize,
        topology: Option<Topology>,
    ) -> Result<Rc<Self>> {
        let transport = parent.job.transport()?;
        let user = transport.create(parent.user.get(), Lane::User.of(id), &members, rank)?;
        if let Some(group) = parent.job.find_abandoned(user, &members, topology.as_ref())? {
            // A message that nobody received must not turn up in the new communicator.
            transport.free(group.user.replace(user));
            return Ok(group);
        }
        Self::over(&parent.job, user, id, members, rank, topology)
    }

    pub(super) fn over(
        job: &Rc<Rank>,
        user: Channel,
        namespace: u64,
        members: Members,
        rank: usize,
        topology: Option<Topology>,
    ) -> Result<Rc<Self>> {
        let private = job.transport()?.create(user, Lane::Private.of(namespace), &members, rank)?;
        let (size, (recorded, reversed, deserted)) = (members.size(), Default::default());
        let id = namespace & !RESTORED;
        let group = Rc::new(Self {
            job: job.clone(),
            id,
            members,
            rank,
            size,
            user: user.into(),
            private,
            tapes: Rc::default(),
            topology,
            recorded,
            namespace,
            reversed,
            deserted,
        });
        job.enrol(&group)?;
        Ok(group)
    }

    /// Remakes a communicator of a loaded tape. Unless it has `collectives`, other members may not know of it.
    pub fn restore(job: &Rc<Rank>, id: u64, members: &Members, collectives: bool) -> Result<Rc<Self>> {
        let transport = job.transport()?;
        ensure!(transport.creates_locally(), Argument, "loaded tapes are swept on threads only");
        let mut seen = FxHashSet::default();
        let valid = id < RESTORED
            && members.size() <= job.size
            && members.iter().all(|it| it < job.size && seen.insert(it));
        let rank = members.position(job.index).filter(|_| valid);
        let rank = rank.ok_or_else(|| {
            Error::new(ErrorKind::Tape, format!("communicator {id} has impossible members"))
        })?;
        let user = transport.create(transport.world(), Lane::User.of(id | RESTORED), members, rank)?;
        let group = Self::over(job, user, id | RESTORED, members.clone(), rank, None)?;
        group.deserted.set(!collectives);
        Ok(group)
    }

    /// Whether only this rank's tapes still hold a communicator, which all members may yet sweep.
    pub(super) fn is_abandoned(group: &Weak<Self>) -> bool {
        let holders = group.strong_count();
        group
            .upgrade()
            .is_some_and(|group| holders == Rc::strong_count(&group.tapes) - 1 && !group.deserted.get())
    }

    /// The channel whose ranks run backwards. Collective the first time.
    pub fn reversed(&self) -> Result<Channel> {
        if let Some(channel) = self.reversed.get() {
            return Ok(channel);
        }
        let members = Members::Listed(self.members.iter().rev().collect());
        let rank = self.size - 1 - self.rank;
        let channel =
            self.job.transport()?.create(self.private, Lane::Reversed.of(self.namespace), &members, rank)?;
        self.reversed.set(Some(channel));
        Ok(channel)
    }

    /// Starts telling the other members of `intent`.
    pub fn announce(&self, intent: Intent, site: &Site) -> Result<Ticket> {
        ensure!(!self.deserted.get(), Mismatch, "{DESERTED}");
        // The maxima of a number and of its complement give its greatest and least values.
        let Intent { sweep, collectives, digest, needs } = intent;
        let (racy, paced) = (needs.is_racy.into(), needs.is_paced.into());
        let words = [sweep, !sweep, collectives, !collectives, digest, !digest, racy, paced];
        let pattern = Pattern::uniform(Collective::Allreduce, Blocks::One(1), Blocks::One(1));
        let unit = Unit { number: Number::I64, bytes: size_of_val(&words) };
        let buffer = || Buffer::copy_of(bytemuck::bytes_of(&words)).into();
        let op = Op::Collective(&pattern, Builtin::Max);
        self.job.transport()?.start(Route { channel: self.private, unit, site }, op, buffer(), buffer())
    }

    /// Checks that all members announced the same, and gives the needs of them all.
    pub fn hear(&self, announcement: Ticket) -> Result<Needs> {
        let heard = self.job.transport()?.finish(announcement)?.received;
        let [sweep, not_sweep, most, not_fewest, digest, not_digest, racy, paced]: [u64; 8] =
            bytemuck::pod_read_unaligned(heard.bytes());
        self.deserted.set(!not_sweep == 0);
        ensure!(!self.deserted.get(), Mismatch, "{DESERTED}");
        ensure!(sweep == !not_sweep, Mismatch, "the ranks are running different kinds or widths of sweep");
        ensure!(
            most == !not_fewest,
            Mismatch,
            "the ranks' tapes hold between {} and {most} collectives on communicator {}; \
             all members must be recording, and pass `Var`s, in each of them",
            !not_fewest,
            self.id
        );
        let id = self.id;
        ensure!(
            digest == !not_digest,
            Mismatch,
            "the ranks' tapes hold different collectives on communicator {id}"
        );
        Ok(Needs { is_racy: racy != 0, is_paced: paced != 0 })
    }

    /// Gives the communicator up, which a member that still sweeps will hear.
    pub(super) fn retire(&self) -> Result<()> {
        let transport = self.job.transport()?;
        let channels = [self.user.get(), self.private].into_iter().chain(self.reversed.get());
        if self.deserted.get() {
            channels.for_each(|channel| transport.free(channel));
        } else {
            let farewell = self.announce(Intent::default(), &super::LEAVING)?;
            self.job.retired.borrow_mut().push((farewell, channels.collect()));
        }
        Ok(())
    }
}

const DESERTED: &str = "another rank has left `run`, or dropped its tape and communicator, without \
    sweeping; every rank that took part in a recorded collective must record it and sweep";

impl Drop for Group {
    fn drop(&mut self) {
        // This fails only once the job has ended or failed, when there is nobody left to tell.
        let _ = self.retire();
    }
}
