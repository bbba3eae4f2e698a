//! Keeps waiting for room out of deadlocks.
//!
//! A rank that waits for room tells the rank that it waits for. A rank that has been told, and waits itself, tells
//! the next. If word comes back to the first, or reaches a rank that is away from its mail, the first goes on.
//!
//! So with `0: bsend x 1000, recv x 1000` and the same on rank 1, both fill their windows, hear of their own
//! stalls, and send another half window. With rank 1 merely late, nothing comes back and rank 0 waits.

use std::time::{Duration, Instant};

use super::link::{Signal, Stall, WINDOW, Wait};
use super::{Desk, Mail};
use crate::Result;
use crate::job::Rank;
use crate::site::Site;

const SIGNALLING: Site = Site::internal("the flow control of a sweep");

/// How often a peer that may not be reading is told of a return, so that signals cannot pile up there.
const MOST_UNANSWERED: u8 = 16;

/// A hand-written rule may wait in other MPI code, where it cannot say that it is away. So under MPI a stall ends
/// after this long.
const PATIENCE: Duration = Duration::from_secs(3);

/// The ranks that must be told when this one, in a sweep, goes away from its mail.
pub(crate) struct Audience {
    /// The tape that is being swept.
    pub tape: u64,
    pub peers: Vec<usize>,
    /// Whether they are also told of each return. Otherwise they are told once, at the sweep's end.
    pub is_eager: bool,
}

#[derive(Default)]
pub(super) struct Stalls {
    /// This rank's own, while it lasts.
    own: Option<Stall>,
    count: u64,
    others: Vec<Heard>,
    /// One for each open sweep, the outermost first.
    audiences: Vec<Audience>,
    /// Whether any peer takes this rank to be away.
    is_missed: bool,
}

/// A stall that waits on this rank.
struct Heard {
    from: usize,
    stall: Stall,
    wait: Wait,
    /// Who was last told of it, and what this rank was then waiting for.
    passed_on: Option<(usize, Wait)>,
}

impl Stalls {
    pub fn note(&mut self, from: usize, stall: Stall, wait: Wait) {
        let heard = Heard { from, stall, wait, passed_on: None };
        match self.others.iter_mut().find(|it| (it.from, it.stall.rank) == (from, stall.rank)) {
            // Word can go round a circle that the stall only leads into.
            Some(known) if (known.stall, known.wait) == (stall, wait) => {}
            Some(known) => *known = heard,
            None => self.others.push(heard),
        }
    }

    pub fn end(&mut self, stall: Stall) {
        self.own.take_if(|own| *own == stall);
    }
}

impl Desk<'_> {
    #[inline]
    pub(super) fn wait_for_room(&mut self, peer: usize) -> Result<()> {
        if self.link(peer).is_full() { self.stall(peer) } else { Ok(()) }
    }

    fn stall(&mut self, peer: usize) -> Result<()> {
        self.catch_up()?;
        self.state.stalls.count += 1;
        let Stalls { count: number, ref audiences, .. } = self.state.stalls;
        let stall = Stall { rank: self.rank.index, number, depth: audiences.len() };
        self.state.stalls.own = Some(stall);
        let (mut told, deadline) = (None, (!self.rank.is_on_threads()).then(|| Instant::now() + PATIENCE));
        while let link = self.link(peer)
            && link.is_full()
            && !link.is_away
        {
            let wait = Wait::Room { acknowledged: link.acknowledged };
            if self.state.stalls.own.is_none() {
                let link = self.link(peer);
                link.excused = link.sent + WINDOW / 2;
                break;
            }
            if told.replace(wait) != Some(wait) {
                self.signal(peer, Signal::Waiting(stall, wait))?;
            }
            self.wait_on(peer, wait, deadline)?;
        }
        self.state.stalls.own = None;
        Ok(())
    }

    /// Waits for any mail, on behalf of a wait for `peer`. Returns at once if that ends this rank's stall, which the
    /// `deadline` does too.
    #[inline]
    pub(super) fn wait_on(&mut self, peer: usize, wait: Wait, deadline: Option<Instant>) -> Result<()> {
        let was_stalled = self.state.stalls.own.is_some();
        if !self.state.stalls.others.is_empty() {
            self.pass_on(peer, wait)?;
        }
        while was_stalled == self.state.stalls.own.is_some() && !self.listen(None, deadline.is_none())? {
            self.state.stalls.own.take_if(|_| deadline.is_some_and(|deadline| Instant::now() > deadline));
        }
        Ok(())
    }

    fn pass_on(&mut self, peer: usize, wait: Wait) -> Result<()> {
        let (is_away, depth) = (self.link(peer).is_away, self.state.stalls.audiences.len());
        for mut heard in std::mem::take(&mut self.state.stalls.others) {
            if !self.link(heard.from).keeps_waiting(heard.wait) {
                continue;
            }
            if heard.stall.rank == self.rank.index {
                self.state.stalls.end(heard.stall);
            } else if is_away || depth > heard.stall.depth {
                // A peer that has yet to reach this inner sweep would not know to tell this rank that it is away.
                self.signal(heard.stall.rank, Signal::GoOn(heard.stall))?;
            } else {
                if heard.passed_on.replace((peer, wait)) != Some((peer, wait)) {
                    self.signal(peer, Signal::Waiting(heard.stall, wait))?;
                }
                self.state.stalls.others.push(heard);
            }
        }
        Ok(())
    }

    #[cold]
    fn say_back(&mut self) -> Result<()> {
        let Some(audience) = self.state.stalls.audiences.last().filter(|it| it.is_eager) else {
            return Ok(());
        };
        let mut peers = audience.peers.clone();
        peers.retain(|&peer| self.link(peer).told_away);
        let missing = peers.len();
        if missing > 0 {
            self.catch_up()?;
            peers.retain(|&peer| self.link(peer).unanswered < MOST_UNANSWERED);
            self.rank.mail.may_return.set(peers.len() < missing);
            self.rank.mail.is_listening.set(true);
        }
        self.tell(peers, false)
    }

    /// Tells those of `peers` who do not know it yet that this rank is away, or that it is back.
    fn tell(&mut self, peers: Vec<usize>, away: bool) -> Result<()> {
        for peer in peers {
            let link = self.link(peer);
            if std::mem::replace(&mut link.told_away, away) != away {
                link.unanswered = link.unanswered.saturating_add(u8::from(!away));
                self.signal(peer, if away { Signal::Away } else { Signal::Back })?;
            }
        }
        Ok(())
    }
}

impl Mail {
    /// Starts a sweep. The tape's last one may have been cut short.
    pub fn open(&self, audience: Audience) {
        self.forget(audience.tape);
        self.is_listening.set(self.is_listening.get() || !audience.peers.is_empty());
        self.may_return.set(true);
        self.state.borrow_mut().stalls.audiences.push(audience);
    }

    /// Drops what is kept for a sweep of `tape`.
    pub fn forget(&self, tape: u64) {
        self.state.borrow_mut().stalls.audiences.retain(|audience| audience.tape != tape);
    }

    /// Ends a sweep. Outside all sweeps a rank is not away, only late for the next.
    pub fn close(&self, rank: &Rank, tape: u64) -> Result<()> {
        self.forget(tape);
        if !self.state.borrow().stalls.audiences.is_empty() {
            self.may_return.set(true);
            return self.look_away(rank);
        }
        self.is_listening.set(false);
        self.at_desk(rank, &SIGNALLING, |desk| {
            if !std::mem::take(&mut desk.state.stalls.is_missed) {
                return Ok(());
            }
            let missing = desk.state.links.iter().filter(|(_, link)| link.told_away);
            desk.tell(missing.map(|(&peer, _)| peer).collect(), false)
        })
    }

    /// Comes before anything in which the rank may wait without reading its mail.
    #[inline]
    pub fn look_away(&self, rank: &Rank) -> Result<()> {
        if self.is_listening.get() { self.say_away(rank) } else { Ok(()) }
    }

    #[cold]
    fn say_away(&self, rank: &Rank) -> Result<()> {
        self.may_return.set(true);
        self.is_listening.set(false);
        self.at_desk(rank, &SIGNALLING, |desk| {
            let audiences = &desk.state.stalls.audiences;
            let peers = audiences.iter().flat_map(|audience| &audience.peers).copied().collect();
            desk.state.stalls.is_missed = true;
            desk.tell(peers, true)
        })
    }

    /// Comes after such a wait, if the innermost sweep's audience [`is_eager`](Audience::is_eager).
    #[inline]
    pub fn look_back(&self, rank: &Rank) -> Result<()> {
        if self.may_return.take() { self.at_desk(rank, &SIGNALLING, |desk| desk.say_back()) } else { Ok(()) }
    }
}
