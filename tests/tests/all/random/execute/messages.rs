//! Makes the point-to-point calls, and completes requests.

use std::time::{Duration, Instant};

use ampi::prelude::*;
use ampi::{Persistent, Request, Result, Status, Tag};

use super::collectives::{Issued, Issuer};
use super::elements::{Carried, view, view_mut};
use crate::random::program::{Completion, Probe, Receive, Send, SendMode, Step};

/// Polls until there is an answer. Threads see no deadlock while a rank polls, hence the limit.
fn poll<V>(mut attempt: impl FnMut() -> Result<Option<V>>) -> Result<V> {
    let start = Instant::now();
    loop {
        if let Some(answer) = attempt()? {
            return Ok(answer);
        }
        assert!(start.elapsed() < Duration::from_secs(60), "polling never succeeded");
        std::thread::yield_now();
    }
}

pub fn send<'b, M: Issuer<'b>, E: Carried>(comm: &Comm<M>, step: &'b Send, memory: &'b [E]) -> Issued<'b> {
    let data = view(&step.data, memory);
    let output = match step.mode {
        SendMode::Standard => comm.send(data, step.to, step.tag),
        SendMode::Synchronous => comm.ssend(data, step.to, step.tag),
        SendMode::Buffered => comm.bsend(data, step.to, step.tag),
        SendMode::Ready => comm.rsend(data, step.to, step.tag),
    };
    output.map(M::request)
}

pub fn send_init<E: Carried>(comm: &Comm, step: &Send, memory: Vec<E>) -> Result<Persistent<E>> {
    match step.mode {
        SendMode::Synchronous => comm.ssend_init(memory, step.to, step.tag),
        SendMode::Buffered => comm.bsend_init(memory, step.to, step.tag),
        _ => comm.send_init(memory, step.to, step.tag),
    }
}

/// The status that step `index` must end with.
pub fn status_of(steps: &[Step], index: usize) -> Status {
    let Step::Receive(Receive { send: Some(send), .. }) = steps[index] else { return Status::default() };
    let Step::Send(send) = &steps[send] else { unreachable!("receives are paired with sends") };
    Status { source: Some(send.from), tag: send.tag, count: send.data.count }
}

pub fn tag_for(step: &Receive, expected: Status) -> Tag {
    if step.any_tag { ANY_TAG } else { expected.tag.into() }
}

/// Probes on `comm`, and receives on `issuer`, which is the same communicator in some mode.
pub fn receive<'b, M: Issuer<'b>, E: Carried>(
    (comm, issuer): (&Comm, &Comm<M>),
    step: &'b Receive,
    expected: Status,
    memory: &'b mut [E],
) -> Result<M::Output<Status>> {
    let (from, tag, buffer) = (expected.source, tag_for(step, expected), view_mut(&step.buffer, memory));
    let (seen, matched) = match step.probe {
        None => (None, None),
        Some(Probe::Wait) => (Some(comm.probe::<E>(from, tag)?), None),
        Some(Probe::Poll) => (Some(poll(|| comm.iprobe::<E>(from, tag))?), None),
        Some(Probe::Match) => (None, Some(comm.mprobe::<E>(from, tag)?)),
        Some(Probe::PollMatch) => (None, Some(poll(|| comm.improbe::<E>(from, tag))?)),
    };
    if let Some(status) = seen.or(matched.as_ref().map(|matched| matched.status())) {
        assert_eq!(status, expected, "probed");
    }
    match matched {
        Some(matched) => issuer.mrecv(buffer, matched),
        None => issuer.recv(buffer, from, tag),
    }
}

/// Completes all `requests`, and gives their statuses in order.
pub fn complete(by: Completion, requests: &mut [&mut Request]) -> Result<Vec<Status>> {
    let mut done = Vec::new();
    while done.len() < requests.len() {
        let next = done.len();
        match by {
            Completion::Wait => done.push((next, wait_all([&mut requests[next]])?[0])),
            Completion::WaitAll => return wait_all(requests),
            Completion::WaitAny => done.push(wait_any(requests)?.expect("a request is open")),
            Completion::WaitSome => done.extend(ampi::wait_some(requests)?),
            Completion::Test => done.push((next, poll(|| requests[next].test())?)),
            Completion::TestAll => return poll(|| ampi::test_all(requests)),
            Completion::TestAny => done.push(poll(|| ampi::test_any(requests))?),
            Completion::TestSome => {
                done.extend(poll(|| Ok(Some(ampi::test_some(requests)?).filter(|some| !some.is_empty())))?);
            }
        }
    }
    done.sort_by_key(|&(index, _)| index);
    assert!(done.iter().map(|&(index, _)| index).eq(0..requests.len()), "each completes once: {done:?}");
    Ok(done.into_iter().map(|(_, status)| status).collect())
}
