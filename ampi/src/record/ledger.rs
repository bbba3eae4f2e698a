//! A recording's one external for communication: it writes the records, and keeps what they point to.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use postcard::ser_flavors::Flavor;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tape::external::{External, Flow, Handle, Operands, Origin, Pass, Results};

use super::agree;
use super::line::{Line, Step};
use super::survey::Survey;
use super::{Action, Blocks, CallSite, Collective, Communicator, NAME, Pattern, Phase, Record, Table, Tally};
use crate::call::Call;
use crate::data::Element;
use crate::error::ensure;
use crate::job::Rank;
use crate::job::group::Group;
use crate::site::Site;
use crate::{Comm, Error, ErrorKind, Result};

struct Ledger {
    job: Rc<Rank>,
    /// Tells this recording from the rank's others.
    serial: u64,
    /// The table that it was loaded from, if it was.
    loaded: Option<Table>,
    entries: RefCell<Entries>,
}

#[derive(Default)]
struct Entries {
    /// Where the current sweep's messages begin among the rank's. It waits only for those: an enclosing
    /// sweep's may not be received until this one has ended.
    first_message: usize,
    /// Whether the current sweep's messages wait for room.
    is_paced: bool,
    survey: Option<Survey>,
    lines: Vec<Line>,
    line_of_communicator: FxHashMap<u64, u32>,
    /// Tells each line's communicator that a tape holds it.
    holds: Vec<Rc<()>>,
    sites: Vec<Site>,
    /// The latest record, encoded.
    payload: Vec<u8>,
    /// By the addresses of the name and the location, which is enough to keep the list short.
    site_numbers: FxHashMap<(usize, usize, bool), u32>,
}

impl Entries {
    fn line(&mut self, group: &Rc<Group>) -> u32 {
        if self.lines.first().is_some_and(|line| line.group.id == group.id) {
            return 0;
        }
        *self.line_of_communicator.entry(group.id).or_insert_with(|| {
            self.holds.push(group.tapes.clone());
            self.lines.push(Line::new(group.clone(), Tally::default()));
            self.lines.len() as u32 - 1
        })
    }

    fn site(&mut self, site: &Site) -> u32 {
        let location = site.location.map_or(0, |location| std::ptr::from_ref(location).addr());
        *self
            .site_numbers
            .entry((site.name.as_ptr().addr() ^ site.name.len() << 48, location, site.nonblocking))
            .or_insert_with(|| {
                self.sites.push(*site);
                self.sites.len() as u32 - 1
            })
    }
}

/// The current recording's ledger, if there is a recording.
fn ledger(call: &Call) -> Result<Option<(Handle, Rc<Ledger>)>> {
    let job = &call.group.job;
    let create = || {
        let entries = RefCell::new(Entries { survey: Some(Survey::default()), ..Entries::default() });
        Ledger { job: job.clone(), serial: job.serial(), loaded: None, entries }
    };
    let found = Handle::shared(create);
    let same_job = found.as_ref().is_none_or(|(_, ledger)| Rc::ptr_eq(&ledger.job, job));
    ensure!(same_job, Argument, "one recording cannot hold the calls of two jobs");
    Ok(found)
}

/// A number that identifies the current recording, if there is one.
pub(crate) fn current(call: &Call) -> Result<Option<u64>> {
    Ok(ledger(call)?.map(|(_, ledger)| ledger.serial))
}

/// Writes the record that `action` describes, given the tally of the call's communicator.
fn write<'p>(
    call: &Call,
    (element_bytes, element_vars): (usize, usize),
    mut operands: Operands,
    results: usize,
    action: impl FnOnce(&mut Tally) -> Action<'p>,
) -> Result<Option<(u64, Results)>> {
    let Some((handle, ledger)) = ledger(call)? else { return Ok(None) };
    let entries = &mut *ledger.entries.borrow_mut();
    let (site, communicator) = (entries.site(&call.site), entries.line(call.group));
    let action = action(&mut entries.lines[communicator as usize].tally);
    if !matches!(&action, Action::Collective { pattern, .. } if pattern.collective.reduces()) {
        operands.only_copy();
    }
    entries.survey.get_or_insert_default().add(call.group, communicator as usize, &action, element_vars);
    let record = Record { site, communicator, element_bytes, element_vars, action };
    entries.payload.clear();
    postcard::serialize_with_flavor(&record, Appender(&mut entries.payload))
        .map_err(|error| Error::new(ErrorKind::Tape, error))?;
    Ok(Some((ledger.serial, operands.push(handle, &entries.payload, results))))
}

/// Appends byte by byte. Most numbers take one, and postcard's own writers would call `memcpy` for each.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Writes a record, if there is a recording.
pub(crate) fn push<T: Element>(
    call: &Call,
    operands: Operands,
    results: usize,
    action: Action,
) -> Result<Option<Results>> {
    Ok(write(call, (T::SIZE, T::VARS), operands, results, |_| action)?.map(|(_, results)| results))
}

/// Writes a record that is only there to be shown, unless the elements are plain.
pub(crate) fn note<T: Element>(call: &Call, action: Action) -> Result<()> {
    if T::VARS > 0 {
        push::<T>(call, Operands::new(), 0, action)?;
    }
    Ok(())
}

pub(crate) fn barrier(call: &Call) -> Result<()> {
    write(call, (0, 0), Operands::new(), 0, |_| Action::Barrier).map(drop)
}

/// Writes the record that starts a collective. Gives the recording and the collective's index in it.
pub(crate) fn push_collective<T: Element>(
    call: &Call,
    operands: Operands,
    pattern: &Pattern,
    phase: Phase,
) -> Result<Option<((u64, u64), Results)>> {
    let results = if phase == Phase::Whole { pattern.receive.total(call.group.size) * T::VARS } else { 0 };
    let mut index = 0;
    let written = write(call, (T::SIZE, T::VARS), operands, results, |tally| {
        let own = if matches!(pattern.send, Blocks::Unused) { &pattern.receive } else { &pattern.send };
        let size = if pattern.varying { 0 } else { own.count(0) * T::VARS };
        tally.digest = FxBuildHasher.hash_one((tally.digest, pattern.collective, size));
        tally.scans |= matches!(pattern.collective, Collective::Scan { .. });
        (index, tally.count) = (tally.count, tally.count + 1);
        call.group.recorded.set(call.group.recorded.get() + 1);
        Action::Collective { pattern: pattern.borrowed(), phase, index }
    })?;
    Ok(written.map(|(recording, results)| ((recording, index), results)))
}

/// Makes the external that sweeps one rank's loaded tape, from its `table`.
///
/// `world` is that rank of a job on [`Threads`](crate::Threads) as large as the one recorded. Every
/// rank whose tape has a table attaches it. A job takes one tape.
///
/// # Errors
/// If the table is damaged or is another rank's, or if the job has one already or is not on threads.
pub fn attach(world: &Comm, table: &[u8]) -> Result<Rc<dyn External>> {
    let ((table, survey), job) = (Survey::decode_after_table(table)?, &world.group.job);
    let Table { rank, size, .. } = table;
    let (own, ranks) = (job.index, job.size);
    ensure!(
        (rank, size) == (own, ranks),
        Argument,
        "the tape is of rank {rank} of {size}, not of rank {own} of {ranks}"
    );
    ensure!(!job.attached.replace(true), Argument, "a job sweeps one loaded tape; start another job");
    let restore = |Communicator { id, members, collectives }: &Communicator| {
        Ok(Line::new(Group::restore(job, *id, members, collectives.count > 0)?, *collectives))
    };
    let lines = table.communicators.iter().map(restore).collect::<Result<_>>()?;
    job.racy.set(job.racy.get() || table.racy);
    survey.iter().flat_map(|it| it.traffic.keys()).for_each(|&peer| job.mail.correspond_with(peer));
    let entries = RefCell::new(Entries { lines, survey, ..Entries::default() });
    Ok(Rc::new(Ledger { job: job.clone(), serial: job.serial(), loaded: Some(table), entries }))
}

fn site_in(pass: Pass, site: Option<&Site>) -> Site {
    let sweep = match pass {
        Pass::Replay => "replay",
        Pass::Tangent => "tangent",
        Pass::Reverse => "reverse",
    };
    Site { sweep: Some(sweep), ..site.copied().unwrap_or(Site::internal("the tape")) }
}

impl Ledger {
    #[inline]
    fn carry(&self, flow: &mut Flow, pass: Pass) -> tape::Result<()> {
        let mut record = Record::decode(flow.payload())?;
        let entries = &mut *self.entries.borrow_mut();
        let site = site_in(pass, entries.sites.get(record.site as usize));
        let outcome = match entries.lines.get_mut(record.communicator as usize) {
            Some(line) => {
                line.carry(&mut record, flow, Step { pass, is_paced: entries.is_paced, site: &site })
            }
            None => {
                Err(Error::new(ErrorKind::Tape, "a record names a communicator that is not in the table"))
            }
        };
        Ok(outcome.map_err(|error| error.at(&site).on(self.job.index))?)
    }
}

impl External for Ledger {
    fn name(&self) -> &str {
        NAME
    }

    fn pop(&self, flow: &mut Flow) -> tape::Result<()> {
        self.carry(flow, Pass::Reverse)
    }

    fn tangent(&self, flow: &mut Flow) -> tape::Result<()> {
        self.carry(flow, Pass::Tangent)
    }

    fn can_replay(&self) -> bool {
        true
    }

    fn replay(&self, flow: &mut Flow) -> tape::Result<()> {
        self.carry(flow, Pass::Replay)
    }

    /// Messages are numbered through the whole job, so here they count from the first with each peer.
    fn outline(&self, payloads: &[&[u8]]) -> Option<Vec<u8>> {
        let (lines, mut firsts) = (&self.entries.borrow().lines, FxHashMap::default());
        let mut bytes = Vec::new();
        for payload in payloads {
            let mut record = Record::decode(payload).ok()?;
            let (id, is_send) =
                (lines[record.communicator as usize].group.id, matches!(record.action, Action::Send(_)));
            if let Action::Send(message) | Action::Receive(message) = &mut record.action {
                let first = firsts.entry((id, message.peer, is_send)).or_insert(message.sequence);
                message.sequence = message.sequence.wrapping_sub(*first);
            }
            postcard::serialize_with_flavor(&(id, record), Appender(&mut bytes)).ok()?;
        }
        Some(bytes)
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn origin(&self, payload: &[u8]) -> Origin {
        let Ok(Record { communicator, action: Action::Collective { pattern, index, .. }, .. }) =
            Record::decode(payload)
        else {
            return Origin::Own;
        };
        let name =
            FxBuildHasher.hash_one((self.entries.borrow().lines[communicator as usize].group.id, index));
        match pattern.collective {
            Collective::Bcast(_) if matches!(pattern.receive, Blocks::Unused) => Origin::Operands(name),
            Collective::Bcast(_) | Collective::Allgather | Collective::Allreduce => Origin::Results(name),
            _ => Origin::Own,
        }
    }

    fn finish(&self) -> tape::Result<()> {
        let open = self
            .job
            .requests
            .ensure_none("the recording finished", |info| info.recording == Some(self.serial));
        Ok(open.map_err(|error| error.on(self.job.index))?)
    }

    fn begin(&self, pass: Pass, width: usize) -> tape::Result<()> {
        let site = site_in(pass, None);
        let entries = &mut *self.entries.borrow_mut();
        entries.first_message = self.job.mail.under_way.mark();
        let sweep = agree::Sweep { job: &self.job, tape: self.serial, pass, width, site: &site };
        let begun = sweep.begin(&mut entries.lines, entries.survey.as_ref());
        entries.is_paced = begun.map_err(|error| error.at(&site).on(self.job.index))?;
        Ok(())
    }

    fn end(&self, pass: Pass) -> tape::Result<()> {
        let (job, first) = (&self.job, self.entries.borrow().first_message);
        let finished =
            job.mail.close(job, self.serial).and_then(|()| job.mail.under_way.finish_since(job, first));
        Ok(finished.map_err(|error| error.at(&site_in(pass, None)).on(self.job.index))?)
    }

    fn table(&self) -> Vec<u8> {
        let entries = self.entries.borrow();
        let communicator = |Line { group, tally, .. }: &Line| Communicator {
            id: group.id,
            members: group.members.clone(),
            collectives: *tally,
        };
        let table = self.loaded.clone().unwrap_or_else(|| Table {
            rank: self.job.index,
            size: self.job.size,
            racy: self.job.racy.get(),
            communicators: entries.lines.iter().map(communicator).collect(),
            sites: entries.sites.iter().map(CallSite::from).collect(),
        });
        let bytes = match &entries.survey {
            Some(survey) => postcard::to_stdvec(&(table, survey)),
            None => postcard::to_stdvec(&table),
        };
        bytes.expect("a table is plain data")
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.job.mail.forget(self.serial);
    }
}
