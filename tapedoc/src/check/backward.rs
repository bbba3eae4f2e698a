//! The walk from the end. All ranks go together, as in a reverse sweep, but on one thread and one page at a
//! time: each is a coroutine that pauses where the sweep would wait for another rank.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use ampi::record::{Action, Phase};
use tape::file::Page;
use tape::record::{Frame, FrameKind, Record, Records};

use super::end::End;
use super::pairs::Pairs;
use super::reach::{Budget, Reach};
use super::ties::{self, Ties};
use super::uses::Uses;
use super::walks::{Walk, frame_digest, step_digest};
use super::{Finding, Outcome};
use crate::job::Rank;
use crate::sweep::Trace;
use crate::{Job, Result};

struct Shared<'a> {
    pairs: RefCell<Pairs<'a>>,
    budget: Budget,
    /// The ranks that may be able to move, in turn.
    woken: RefCell<VecDeque<usize>>,
    /// Set when no rank can move, which only tapes that do not fit bring about. One then stops waiting.
    stuck: Cell<bool>,
}

impl<'a> Shared<'a> {
    async fn until(&self, is_ready: impl Fn(&Pairs<'a>) -> bool) {
        poll_fn(|_| {
            if is_ready(&self.pairs.borrow()) || self.stuck.take() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn wake(&self, ranks: impl IntoIterator<Item = usize>) {
        self.woken.borrow_mut().extend(ranks);
    }

    /// Lets the others keep up, so that few messages are ever half seen.
    async fn take_turns(&self, rank: usize) {
        self.wake([rank]);
        let mut has_paused = false;
        poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }
}

/// Gives each rank's walk and the uses of its values, and the findings on pairs, inputs and ties.
pub(super) fn walk(job: &Job, replay: Option<&[Trace]>) -> Result<(Vec<(Walk, Uses)>, Outcome)> {
    let (woken, stuck) = (RefCell::new(job.ranks.iter().map(|rank| rank.number).collect()), Cell::new(false));
    let shared = Shared { pairs: RefCell::new(Pairs::new(job)), budget: Budget::new(job), woken, stuck };
    let ties =
        job.ranks.iter().enumerate().map(|(index, rank)| Ties::new(job, rank, replay.map(|all| &all[index])));
    let mut ties: Vec<_> = ties.collect::<Result<_>>()?;
    let walks =
        job.ranks.iter().zip(&mut ties).map(|(rank, ties)| Some(Box::pin(walk_rank(rank, ties, &shared))));
    let mut running: Vec<_> = walks.collect();
    let mut done: Vec<_> = job.ranks.iter().map(|_| Default::default()).collect();
    let mut first_running = 0;
    while first_running < running.len() {
        let next = shared.woken.borrow_mut().pop_front();
        shared.stuck.set(next.is_none());
        let index = next.map_or(Some(first_running), |rank| job.position(rank));
        if let Some(index) = index
            && let Some(rank) = &mut running[index]
            && let Poll::Ready(walked) = rank.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            (done[index], running[index]) = (walked?, None);
            first_running += running[first_running..].iter().take_while(|rank| rank.is_none()).count();
        }
    }
    drop(running);
    let (walks, unreached): (_, Vec<Option<Finding>>) = done.into_iter().unzip();
    let mut outcome = shared.pairs.into_inner().finish();
    match shared.budget.note() {
        Some(note) => outcome.findings.push(note),
        None => outcome.findings.extend(unreached.into_iter().flatten()),
    }
    outcome.findings.extend(ties::findings(job, &ties));
    Ok((walks, outcome))
}

async fn walk_rank<'a>(
    rank: &'a Rank,
    ties: &mut Ties<'_>,
    shared: &Shared<'a>,
) -> Result<((Walk, Uses), Option<Finding>)> {
    let mut reach = Reach::new(rank, &shared.budget);
    let (mut walk, mut page) = (Walk::default(), Page::default());
    // The forward count of the row last seen.
    let mut row = rank.row_count();
    for (index, head) in rank.part.heads().enumerate().rev() {
        rank.part.read_page(index, &mut page)?;
        if walk.digests.is_empty() {
            ties.enter_last_page(head, &page);
        }
        row -= head.end.chunks - head.start.chunks;
        let (mut records, mut digest) = (page.chunk().records(), 0);
        while let Some(frame) = walk_steps(&mut records, &mut row, &mut digest, &mut reach, ties) {
            row -= 1;
            ties.frame(&frame);
            digest = digest.wrapping_add(frame_digest(row, &frame));
            let operands = match rank.call(&frame)? {
                Some(call) => communicate(End { rank: rank.number, row, call }, &frame, &reach, shared).await,
                None if frame.kind == FrameKind::Outputs => None,
                None if frame.kind == FrameKind::Inputs => {
                    reach.inputs(&frame, row);
                    continue;
                }
                None if matches!(frame.kind, FrameKind::Copy | FrameKind::Table) => {
                    reach.copies(&frame);
                    continue;
                }
                None if frame.operand_count() == 0 || !reach.results(&frame).contains(&true) => continue,
                None => None,
            };
            reach.operands(&frame, operands.as_deref());
        }
        walk.digests.push(digest);
        shared.take_turns(rank.number).await;
    }
    walk.digests.reverse();
    // The start of the tape lies before `row`.
    walk.rows = rank.row_count() + 2 - row;
    let finding = reach.finding();
    Ok(((walk, reach.uses), finding))
}

/// Walks up to the next frame, and returns it.
#[inline(never)]
fn walk_steps<'p>(
    records: &mut Records<'p>,
    row: &mut u64,
    digest: &mut u64,
    reach: &mut Reach,
    ties: &mut Ties,
) -> Option<Frame<'p>> {
    let (mut own_row, mut own_digest) = (*row, *digest);
    records.steps_back(
        0,
        #[inline(always)]
        |step| {
            own_row -= 1;
            own_digest = own_digest.wrapping_add(step_digest(own_row, &step));
            ties.step(&step, own_row, reach.step(&step));
        },
    );
    (*row, *digest) = (own_row, own_digest);
    if let Record::Frame(frame) = records.next_back()? { Some(frame) } else { None }
}

/// Pairs a call, and tells which of its operands reach an output; `None` if any may.
async fn communicate<'a>(
    end: End<'a>,
    frame: &Frame<'_>,
    reach: &Reach<'_>,
    shared: &Shared<'a>,
) -> Option<Vec<bool>> {
    let pairs = || shared.pairs.borrow_mut();
    match end.call.record.action {
        Action::Receive(_) => {
            shared.wake([end.peer()]);
            pairs().message(end, reach.results(frame));
        }
        Action::Send(_) => {
            shared.until(|pairs| pairs.has_other_end(&end)).await;
            return pairs().message(end, Vec::new());
        }
        Action::Collective { phase, .. } => {
            if phase != Phase::Start {
                shared.wake(pairs().arrive(end.clone(), reach.results(frame)));
            }
            if phase != Phase::Wait {
                shared.until(|pairs| pairs.have_all_arrived(&end)).await;
                let is_traced = shared.budget.spend(frame.operand_count() as u64);
                return pairs().depart(&end, is_traced.then(|| frame.operand_count()));
            }
        }
        Action::Barrier => pairs().barrier(end),
        Action::Posted { .. } | Action::Sent { .. } => {}
    }
    None
}
