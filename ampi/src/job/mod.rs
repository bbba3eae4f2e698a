//! One rank's state within a job: its transport, its communicators, its open requests, its mail.

mod detached;
pub(crate) mod group;
pub(crate) mod mail;
pub(crate) mod requests;
mod revival;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use crate::error::ensure;
use crate::pattern::Members;
use crate::site::Site;
use crate::transport::memory::{Buffer, Memory, Pool};
use crate::transport::{Address, Channel, Op, Place, Route, Ticket, Transport, Unit, timed, watch};
use crate::{Error, Result};
use detached::Detached;
use group::{Group, Lane};
use mail::Mail;
use requests::OpenRequests;

const LEAVING: Site = Site::internal("the end of `run`");

pub(crate) struct Rank {
    /// Tells this job from others. The same on all ranks.
    pub stamp: u64,
    pub index: usize,
    pub size: usize,
    pub largest_tag: i32,
    pub pool: Pool,
    pub requests: Rc<OpenRequests>,
    pub mail: Mail,
    /// Whether timing may have decided the order of this rank's calls.
    pub racy: Cell<bool>,
    /// Whether a loaded tape has been attached. A second one would reuse the ids of its channels.
    pub attached: Cell<bool>,
    pub profile: Option<timed::Log>,
    transport: Box<dyn Transport>,
    ended: Cell<bool>,
    serial: Cell<u64>,
    groups: RefCell<Vec<Weak<Group>>>,
    /// Buffered sends that may still be under way.
    buffered: Detached,
    /// Channels of dropped communicators, kept until the other members have dropped theirs.
    retired: RefCell<Vec<(Ticket, Vec<Channel>)>>,
}

impl Rank {
    /// Joins the job, and gives the communicator of all ranks.
    pub fn join(transport: Box<dyn Transport>, place: Place) -> Result<Rc<Group>> {
        let Place { job: stamp, rank: index, size } = place;
        let requests = Rc::new(OpenRequests::default());
        let listed = requests.clone();
        let (transport, profile) = timed::from_environment(transport, size);
        let transport = watch::from_environment(transport, index, move || listed.describe(|_| true))?;
        let (world, all) = (transport.world(), Members::First(size));
        let rank = Rc::new(Self {
            stamp,
            index,
            size,
            largest_tag: transport.largest_tag(),
            pool: Pool::new(),
            requests,
            mail: Mail::new(transport.create(world, Lane::Mail.of(0), &all, index)?),
            transport,
            profile,
            racy: Cell::new(false),
            attached: Cell::new(false),
            ended: Cell::new(false),
            serial: Cell::new(0),
            groups: RefCell::default(),
            buffered: Detached::default(),
            retired: RefCell::default(),
        });
        Group::over(&rank, world, 0, all, index, None)
    }

    /// The transport, for calls that may wait without reading the mail of sweeps.
    #[inline]
    pub fn transport(&self) -> Result<&dyn Transport> {
        self.mail.look_away(self)?;
        self.mail_transport()
    }

    /// The transport, for the mail itself and for calls that do not wait.
    #[inline]
    pub fn mail_transport(&self) -> Result<&dyn Transport> {
        ensure!(
            !self.ended.get(),
            Ended,
            "the job has ended: communicators and tapes that use them work only inside `run`"
        );
        Ok(&*self.transport)
    }

    #[inline]
    pub fn is_on_threads(&self) -> bool {
        self.transport.creates_locally()
    }

    /// A number, from 1, that this rank has not had before.
    pub fn serial(&self) -> u64 {
        self.serial.set(self.serial.get() + 1);
        self.serial.get()
    }

    /// Sends a message that nobody waits for until the rank leaves.
    pub fn send_buffered(&self, route: Route, to: Address, message: Buffer) -> Result<()> {
        self.buffered.start(self, route, Op::Send(to), message.into(), Memory::default())
    }

    fn enrol(&self, group: &Rc<Group>) -> Result<()> {
        let mut groups = self.groups.borrow_mut();
        if groups.len() == groups.capacity() {
            groups.retain(|group| group.strong_count() > 0);
        }
        groups.push(Rc::downgrade(group));
        self.free_retired(false)
    }

    fn free_retired(&self, wait: bool) -> Result<()> {
        let transport = self.transport()?;
        for (ticket, channels) in self.retired.take() {
            if wait || transport.test(ticket)? {
                transport.finish(ticket)?;
                channels.into_iter().for_each(|channel| transport.free(channel));
            } else {
                self.retired.borrow_mut().push((ticket, channels));
            }
        }
        Ok(())
    }

    /// Leaves the job together with the other ranks. Any that still sweeps gets an error, not a hang.
    pub fn leave(&self) -> Result<()> {
        self.requests.ensure_none("`run` ended", |_| true)?;
        for group in self.groups.take().iter().filter_map(Weak::upgrade) {
            group.retire()?;
        }
        let transport = self.transport()?;
        self.mail.say_goodbye(self, &LEAVING)?;
        let route = Route { channel: self.mail.channel, unit: Unit::doubles(1), site: &LEAVING };
        let everyone = transport.start(route, Op::BARRIER, Memory::default(), Memory::default())?;
        self.mail.discard_until(self, everyone, &LEAVING)?;
        self.buffered.finish(self)?;
        self.free_retired(true)?;
        transport.free(self.mail.channel);
        self.ended.set(true);
        transport.close()
    }

    /// Ends the job on every rank. Returns only on threads.
    pub fn abort(&self, error: Error) {
        self.ended.set(true);
        self.transport.abort(error.on(self.index));
    }
}
