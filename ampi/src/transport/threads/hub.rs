//! What the threads of one job share: mailboxes, collectives under way, and who is asleep.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::combine::{Share, Shares};
use crate::pattern::Members;
use crate::site::Site;
use crate::transport::memory::Buffer;
use crate::transport::{Envelope, Filter, Ticket};
use crate::{Error, ErrorKind, Result};

/// A message under way.
pub(super) struct Letter {
    pub context: u64,
    pub envelope: Envelope,
    pub data: Buffer,
    /// The job's rank and ticket of a sender that waits for the match.
    pub sender: Option<(usize, Ticket)>,
}

impl Letter {
    fn passes(&self, context: u64, filter: Filter) -> bool {
        self.context == context
            && filter.from.is_none_or(|from| from == self.envelope.from)
            && filter.tag.is_none_or(|tag| tag == self.envelope.tag)
    }
}

pub(super) enum Outcome {
    Sent,
    Received(Letter),
    Met(Arc<Shares>),
}

/// A context and the number of a collective on it.
pub(super) type MeetingId = (u64, u64);

/// What a sleeping rank waits for. Ranks are the job's.
#[derive(Clone, Copy)]
pub(super) enum Awaited {
    Receiver { to: usize, tag: i32 },
    Sender(Filter),
    Meeting(MeetingId),
}

struct Meeting {
    members: Arc<Members>,
    shares: Vec<Option<(Share, Ticket)>>,
    missing: usize,
}

#[derive(Default)]
pub(super) struct Mailbox {
    unexpected: VecDeque<Letter>,
    posted: VecDeque<(u64, Filter, Ticket)>,
    pub done: FxHashMap<Ticket, Outcome>,
    /// Empty while the rank is awake.
    awaits: Vec<(Site, Awaited)>,
}

impl Mailbox {
    /// The first waiting message that passes, from the sender that `random` prefers if several have one.
    pub fn find(&self, context: u64, filter: Filter, random: Option<&mut fastrand::Rng>) -> Option<usize> {
        let first = |filter| self.unexpected.iter().position(|letter| letter.passes(context, filter));
        let (Some(random), None) = (random, filter.from) else { return first(filter) };
        let passing: Vec<_> =
            self.unexpected.iter().filter(|letter| letter.passes(context, filter)).collect();
        first(Filter { from: Some(random.choice(passing)?.envelope.from), ..filter })
    }

    pub fn peek(&self, position: usize) -> Envelope {
        self.unexpected[position].envelope
    }

    pub fn expect(&mut self, context: u64, filter: Filter, ticket: Ticket) {
        self.posted.push_back((context, filter, ticket));
    }
}

pub(super) struct State {
    pub mailboxes: Vec<Mailbox>,
    meetings: FxHashMap<MeetingId, Meeting>,
    /// Ranks that are not asleep. None can be gone while another waits: they leave together.
    awake: usize,
    failure: Option<Error>,
}

pub(crate) struct Hub {
    state: Mutex<State>,
    alarms: Vec<Condvar>,
}

impl Hub {
    pub(crate) fn new(ranks: usize) -> Self {
        let mailboxes = (0..ranks).map(|_| Mailbox::default()).collect();
        let state = State { mailboxes, meetings: FxHashMap::default(), awake: ranks, failure: None };
        Self { state: Mutex::new(state), alarms: (0..ranks).map(|_| Condvar::new()).collect() }
    }

    pub(super) fn size(&self) -> usize {
        self.alarms.len()
    }

    fn lock_anyway(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn lock(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.lock_anyway();
        state.check()?;
        Ok(state)
    }

    /// Ends the job. The first error is the job's.
    pub(crate) fn fail(&self, error: Error) {
        self.lock_anyway().failure.get_or_insert(error);
        self.alarms.iter().for_each(Condvar::notify_one);
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.lock_anyway().failure.take()
    }

    /// Counts one rank out until it is woken.
    fn rest(&self, state: &mut State) {
        state.awake -= 1;
        if state.awake == 0 && state.failure.is_none() {
            state.failure = Some(Error::new(ErrorKind::Deadlock, state.deadlock_report()));
            self.alarms.iter().for_each(Condvar::notify_one);
        }
    }

    /// Sleeps until something reaches `rank`'s mailbox.
    pub(super) fn sleep<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        rank: usize,
        awaits: impl Iterator<Item = (Site, Awaited)>,
    ) -> Result<MutexGuard<'a, State>> {
        state.mailboxes[rank].awaits.extend(awaits);
        self.rest(&mut state);
        let asleep = |state: &mut State| state.failure.is_none() && !state.mailboxes[rank].awaits.is_empty();
        let state = self.alarms[rank].wait_while(state, asleep).unwrap_or_else(PoisonError::into_inner);
        state.check()?;
        Ok(state)
    }

    fn wake(&self, state: &mut State, rank: usize) {
        if !state.mailboxes[rank].awaits.is_empty() {
            state.mailboxes[rank].awaits.clear();
            state.awake += 1;
            self.alarms[rank].notify_one();
        }
    }

    fn complete(&self, state: &mut State, rank: usize, ticket: Ticket, outcome: Outcome) {
        state.mailboxes[rank].done.insert(ticket, outcome);
        self.wake(state, rank);
    }

    fn acknowledge(&self, state: &mut State, letter: &Letter) {
        if let Some((rank, ticket)) = letter.sender {
            self.complete(state, rank, ticket, Outcome::Sent);
        }
    }

    pub(super) fn deliver(&self, state: &mut State, to: usize, letter: Letter) {
        let mailbox = &mut state.mailboxes[to];
        let position = mailbox.posted.iter().position(|&(context, filter, _)| letter.passes(context, filter));
        if let Some((_, _, ticket)) = position.and_then(|position| mailbox.posted.remove(position)) {
            self.acknowledge(state, &letter);
            self.complete(state, to, ticket, Outcome::Received(letter));
        } else {
            mailbox.unexpected.push_back(letter);
            self.wake(state, to);
        }
    }

    /// Takes the waiting message that [`Mailbox::find`] found.
    pub(super) fn collect(&self, state: &mut State, rank: usize, position: usize) -> Letter {
        let letter = state.mailboxes[rank].unexpected.remove(position).expect("found under the same lock");
        self.acknowledge(state, &letter);
        letter
    }

    /// Brings `rank`'s share to a collective. The last to come hands all shares to every member.
    pub(super) fn meet(
        &self,
        state: &mut State,
        id: MeetingId,
        (members, rank): (&Arc<Members>, usize),
        share: (Share, Ticket),
    ) {
        let meeting = state.meetings.entry(id).or_insert_with(|| Meeting {
            members: members.clone(),
            shares: members.iter().map(|_| None).collect(),
            missing: members.size(),
        });
        meeting.shares[rank] = Some(share);
        meeting.missing -= 1;
        if meeting.missing == 0 {
            let (shares, tickets): (Vec<_>, Vec<_>) = meeting.shares.drain(..).flatten().unzip();
            state.meetings.remove(&id);
            let shares = Arc::new(Shares::new(shares));
            for (member, ticket) in members.iter().zip(tickets) {
                self.complete(state, member, ticket, Outcome::Met(shares.clone()));
            }
        }
    }
}

impl State {
    fn check(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(Error::new(ErrorKind::Ended, format!("the job has failed: {failure}"))),
            None => Ok(()),
        }
    }

    fn deadlock_report(&self) -> String {
        let mut report = String::from("deadlock: every rank is waiting");
        for (rank, mailbox) in self.mailboxes.iter().enumerate() {
            for (site, awaited) in &mailbox.awaits {
                let what = match awaited {
                    Awaited::Receiver { to, tag } => {
                        format!("rank {to} to receive its message with tag {tag}")
                    }
                    Awaited::Sender(filter) => format!("a message {filter}"),
                    Awaited::Meeting(id) => format!("ranks {:?}", self.absent_from(id)),
                };
                let _ = write!(report, "\n  rank {rank} waits in {site} for {what}");
            }
        }
        report
    }

    fn absent_from(&self, id: &MeetingId) -> Vec<usize> {
        let seats = self.meetings.get(id).into_iter().flat_map(|met| met.members.iter().zip(&met.shares));
        seats.filter(|(_, share)| share.is_none()).map(|(member, _)| member).collect()
    }
}
