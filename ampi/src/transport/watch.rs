//! A transport wrapped for debugging: `AMPI_LOG` prints every operation, and `AMPI_STUCK` reports long waits.

use std::cell::RefCell;
use std::fmt;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::{Address, Channel, Claim, Envelope, Filter, Finished, Op, Route, Ticket, Transport};
use crate::pattern::Members;
use crate::{Error, ErrorKind, Result};

/// Writes a line to standard error in one piece, so that ranks' lines do not mix.
pub(crate) fn say(line: fmt::Arguments) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Whether an environment variable turns something on.
pub(super) fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Wraps `inner` if the environment asks for it. `open_requests` describes the rank's open requests.
pub(crate) fn from_environment(
    inner: Box<dyn Transport>,
    rank: usize,
    open_requests: impl Fn() -> String + 'static,
) -> Result<Box<dyn Transport>> {
    let log = is_set("AMPI_LOG");
    let watchdog = match std::env::var("AMPI_STUCK") {
        Ok(text) => {
            let patience = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let complaint =
                || Error::new(ErrorKind::Argument, format!("AMPI_STUCK={text:?} is not a number of seconds"));
            Some(spawn_watchdog(rank, patience.ok_or_else(complaint)?)?)
        }
        Err(_) => None,
    };
    if !log && watchdog.is_none() {
        return Ok(inner);
    }
    let open_requests = Box::new(open_requests);
    Ok(Box::new(Watched { inner, rank, log, watchdog, open_requests, flights: RefCell::default() }))
}

/// A blocking MPI call cannot time out, so a thread is told of each wait and of its end.
fn spawn_watchdog(rank: usize, patience: Duration) -> Result<mpsc::Sender<Option<String>>> {
    let (sender, news) = mpsc::channel();
    std::thread::Builder::new().name("ampi watchdog".into()).spawn(move || {
        while let Ok(wait) = news.recv() {
            if let Some(wait) = wait
                && news.recv_timeout(patience) == Err(RecvTimeoutError::Timeout)
            {
                say(format_args!("[rank {rank}] has waited {patience:?} in {wait}"));
            }
        }
    })?;
    Ok(sender)
}

struct Watched {
    inner: Box<dyn Transport>,
    rank: usize,
    log: bool,
    watchdog: Option<mpsc::Sender<Option<String>>>,
    open_requests: Box<dyn Fn() -> String>,
    flights: RefCell<FxHashMap<Ticket, String>>,
}

impl Watched {
    fn note(&self, what: &str) {
        if self.log {
            say(format_args!("[rank {}] {what}", self.rank));
        }
    }

    fn waiting<V>(&self, what: String, wait: impl FnOnce() -> V) -> V {
        self.note(&what);
        let Some(watchdog) = &self.watchdog else { return wait() };
        let _ = watchdog.send(Some(what + &(self.open_requests)()));
        let value = wait();
        let _ = watchdog.send(None);
        value
    }
}

fn describe(route: Route, op: Op, send: &[u8]) -> String {
    match op {
        Op::Send(_) => format!("{}: {op}, {} bytes", route.site, send.len()),
        _ => format!("{}: {op}", route.site),
    }
}

impl Transport for Watched {
    fn world(&self) -> Channel {
        self.inner.world()
    }

    fn largest_tag(&self) -> i32 {
        self.inner.largest_tag()
    }

    fn create(&self, parent: Channel, id: u64, members: &Members, rank: usize) -> Result<Channel> {
        let what = format!("making a communicator of {} ranks", members.size());
        self.waiting(what, || self.inner.create(parent, id, members, rank))
    }

    fn creates_locally(&self) -> bool {
        self.inner.creates_locally()
    }

    fn free(&self, channel: Channel) {
        self.inner.free(channel);
    }

    fn close(&self) -> Result<()> {
        self.waiting("leaving the job".into(), || self.inner.close())
    }

    fn run(&self, route: Route, op: Op, send: &[u8], receive: &mut [u8]) -> Result<Envelope> {
        self.waiting(describe(route, op, send), || self.inner.run(route, op, send, receive))
    }

    fn exchange(
        &self,
        route: Route,
        to: Address,
        send: &[u8],
        from: Filter,
        receive: &mut [u8],
    ) -> Result<Envelope> {
        let what = format!("{}; receive {from}", describe(route, Op::Send(to), send));
        self.waiting(what, || self.inner.exchange(route, to, send, from, receive))
    }

    fn start(&self, route: Route, op: Op, send: Memory, receive: Memory) -> Result<Ticket> {
        let what = describe(route, op, send.bytes());
        self.note(&format!("{what} (started)"));
        let ticket = self.inner.start(route, op, send, receive)?;
        self.flights.borrow_mut().insert(ticket, what);
        Ok(ticket)
    }

    fn test(&self, ticket: Ticket) -> Result<bool> {
        self.inner.test(ticket)
    }

    fn wait_any(&self, tickets: &[Ticket], listen: Option<Channel>) -> Result<()> {
        let each: Vec<_> = tickets.iter().map(|ticket| self.flights.borrow()[ticket].clone()).collect();
        self.waiting(format!("{} (awaited)", each.join(", or ")), || self.inner.wait_any(tickets, listen))
    }

    fn finish(&self, ticket: Ticket) -> Result<Finished> {
        let what = self.flights.borrow_mut().remove(&ticket).unwrap_or_default();
        self.waiting(format!("{what} (awaited)"), || self.inner.finish(ticket))
    }

    fn probe(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<Envelope>> {
        let probe = || self.inner.probe(route, filter, wait);
        if wait { self.waiting(format!("{}: probe {filter}", route.site), probe) } else { probe() }
    }

    fn claim(&self, route: Route, filter: Filter, wait: bool) -> Result<Option<(Envelope, Claim)>> {
        let claim = || self.inner.claim(route, filter, wait);
        if wait { self.waiting(format!("{}: probe {filter}", route.site), claim) } else { claim() }
    }

    fn abort(&self, error: Error) {
        self.inner.abort(error);
    }
}
