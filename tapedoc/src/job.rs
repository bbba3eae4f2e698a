//! The tapes of one run, from one file or from one for each rank.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use ampi::record::{self, Table};
use tape::file::{self, Contents, Description, Owner, Page, Part, Position, SavedExternal};
use tape::record::{Frame, FrameKind, Record, Records};

use crate::row::Source;
use crate::{Error, Result};

/// Collectives take time in proportion to the ranks, which a few bytes can declare.
const MOST_RANKS: usize = 1 << 20;

/// The saved tapes of some or all ranks of a job. Records stay in their files until they are needed.
#[derive(Debug)]
pub struct Job {
    /// By rising rank.
    pub(crate) ranks: Vec<Rank>,
    /// How many ranks the job had.
    pub(crate) size: usize,
    /// Whether it may be run again even if it is large.
    pub(crate) may_rerun: bool,
    paths: Vec<PathBuf>,
    /// The first damage to the structure of a file.
    damage: Option<(PathBuf, String)>,
}

#[derive(Debug)]
pub(crate) struct Rank {
    pub number: usize,
    pub job_size: usize,
    pub part: Part,
    /// For each external, its table if it is `ampi`.
    pub tables: Vec<Option<Table>>,
    /// For each external, this rank's seat in each communicator of that table.
    pub seats: Vec<Vec<Option<Seat>>>,
}

/// What would otherwise take a pass over a communicator's members at every call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    /// The rank's number within the communicator.
    pub member: usize,
    /// A hash of the members.
    pub digest: u64,
}

impl Seat {
    fn of(rank: usize, members: &record::Members) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        match members {
            record::Members::First(size) => size.hash(&mut hasher),
            record::Members::Listed(ranks) => ranks.hash(&mut hasher),
        }
        Some(Seat { member: members.position(rank)?, digest: hasher.finish() })
    }
}

impl Job {
    /// Opens the files of a job. Of a cut file, it keeps what precedes the cut.
    ///
    /// # Errors
    /// If a file is not a tape or holds nothing readable, or the files are not of one job.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Self::of(paths.iter().map(file::open).collect::<Result<_, _>>()?)
    }

    /// Like [`open`](Self::open), for files that are open already.
    ///
    /// # Errors
    /// As for `open`.
    pub fn of(files: Vec<Contents>) -> Result<Self> {
        let mut job = Job { ranks: Vec::new(), size: 0, may_rerun: false, paths: Vec::new(), damage: None };
        for Contents { parts, damage } in files {
            match damage {
                Some(tape::Error::File { path, fault }) if !parts.is_empty() => {
                    job.damage.get_or_insert((path, fault.to_string()));
                }
                Some(damage) => return Err(damage.into()),
                None => {}
            }
            job.paths.extend(parts.first().map(|part| part.path().to_owned()));
            for part in parts {
                job.ranks.push(Rank::new(part)?);
            }
        }
        job.ranks.sort_by_key(|rank| rank.number);
        job.size = job.ranks.first().ok_or_else(|| Error::Usage("no file was given".into()))?.job_size;
        for (before, rank) in job.ranks.iter().zip(&job.ranks[1..]) {
            let other = before.part.path().display();
            if rank.job_size != job.size {
                let (own, size) = (rank.job_size, job.size);
                return Err(
                    rank.fault(format_args!("its job has {own} ranks, but that of {other} has {size}"))
                );
            } else if rank.number == before.number {
                return Err(rank.fault(format_args!("it is also in {other}")));
            }
        }
        Ok(job)
    }

    /// The names of its files, for a heading.
    pub fn title(&self) -> String {
        match &self.paths[..] {
            [first, _, ..] => format!("{} and {} more", first.display(), self.paths.len() - 1),
            paths => paths[0].display().to_string(),
        }
    }

    /// The place of this rank in `ranks`, if its tape is here.
    pub(crate) fn position(&self, rank: usize) -> Option<usize> {
        self.ranks.binary_search_by_key(&rank, |rank| rank.number).ok()
    }

    pub(crate) fn has_all_ranks(&self) -> bool {
        self.ranks.len() == self.size
    }

    pub(crate) fn ensure_undamaged(&self) -> Result<()> {
        self.damage.clone().map_or(Ok(()), |(path, cause)| Err(Error::Content { path, cause }))
    }

    /// Blames the file of `rank`, or the first.
    pub(crate) fn fault(&self, rank: Option<usize>, cause: impl Display) -> Error {
        let rank = &self.ranks[rank.and_then(|rank| self.position(rank)).unwrap_or(0)];
        Error::Content { path: rank.part.path().to_owned(), cause: cause.to_string() }
    }
}

impl Rank {
    fn new(part: Part) -> Result<Self> {
        let owner = part.description().owner;
        let mut rank = Rank {
            number: owner.rank as usize,
            job_size: owner.ranks as usize,
            part,
            tables: Vec::new(),
            seats: Vec::new(),
        };
        let decode =
            |own: &SavedExternal| (own.name == record::NAME).then(|| Table::decode(&own.table)).transpose();
        let tables: ampi::Result<_> = rank.description().externals.iter().map(decode).collect();
        rank.tables = tables.map_err(|error| rank.fault(error))?;
        // `Tape::save` knows nothing of ranks, but the communication on the tape does.
        if let Some(table) = rank.tables.iter().flatten().next().filter(|_| owner == Owner::ALONE) {
            (rank.number, rank.job_size) = (table.rank, table.size);
        }
        if rank.number >= rank.job_size || rank.job_size > MOST_RANKS {
            return Err(rank.fault(format_args!("it is not one of a job of at most {MOST_RANKS} ranks")));
        }
        rank.tables.iter().flatten().try_for_each(|table| rank.check_table(table))?;
        let seats = |table: &Option<Table>| {
            let communicators = table.iter().flat_map(|table| &table.communicators);
            communicators.map(|own| Seat::of(rank.number, &own.members)).collect()
        };
        rank.seats = rank.tables.iter().map(seats).collect();
        Ok(rank)
    }

    fn check_table(&self, table: &Table) -> Result<()> {
        let size = self.job_size;
        if (table.rank, table.size) != (self.number, size) {
            return Err(self
                .fault(format_args!("its communication is that of rank {} of {}", table.rank, table.size)));
        }
        let is_possible = |members: &record::Members| match members {
            record::Members::First(count) => *count <= size,
            record::Members::Listed(ranks) => ranks.iter().all(|&rank| rank < size),
        };
        if !table.communicators.iter().all(|communicator| is_possible(&communicator.members)) {
            return Err(self.fault("a communicator has members outside the job"));
        }
        Ok(())
    }

    pub fn description(&self) -> &Description {
        self.part.description()
    }

    /// The records, the chunk ends, the start and the end.
    pub fn row_count(&self) -> u64 {
        rows_before(self.description().end) + 1
    }

    /// Visits the pages, first to last.
    pub fn for_each_page(&self, mut visit: impl FnMut(&file::PageHead, &Page) -> Result<()>) -> Result<()> {
        let mut page = Page::default();
        self.part.heads().enumerate().try_for_each(|(index, head)| {
            self.part.read_page(index, &mut page)?;
            visit(head, &page)
        })
    }

    /// Visits the records in order. `steps` takes the operations up to the next frame, and `frame` that frame. Both
    /// get the innermost section, which for a frame includes one that it begins or ends.
    pub fn for_each_stretch<S>(
        &self,
        state: &mut S,
        steps: impl Fn(&mut S, &mut Records<'_>, Option<u32>),
        mut frame: impl FnMut(&mut S, &Frame<'_>, Option<u32>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_page(|head, page| {
            let (mut open, mut records) = (head.sections.clone(), page.chunk().records());
            loop {
                steps(state, &mut records, open.last().copied());
                let Some(Record::Frame(next)) = records.next() else { return Ok(()) };
                open.extend((next.kind == FrameKind::Enter).then_some(next.tag));
                frame(state, &next, open.last().copied())?;
                open.pop_if(|_| next.kind == FrameKind::Leave);
            }
        })
    }

    /// The line on which a section begins.
    pub fn section_source(&self, tag: Option<u32>) -> Option<Source> {
        tag.map(|tag| (&self.description().sections[tag as usize]).into())
    }

    /// The name of a frame that is not communication.
    pub fn name_of(&self, frame: &Frame<'_>) -> &str {
        match frame.kind {
            FrameKind::Inputs => "inputs",
            FrameKind::Outputs => "outputs",
            FrameKind::External => &self.description().externals[frame.tag as usize].name,
            FrameKind::Copy => "copy",
            FrameKind::Enter => "begin_section",
            FrameKind::Leave => "end_section",
            FrameKind::Gap => "gap",
            FrameKind::Table => "table",
        }
    }

    pub fn fault(&self, cause: impl Display) -> Error {
        Error::Content { path: self.part.path().to_owned(), cause: format!("rank {}: {cause}", self.number) }
    }
}

/// How many rows precede a place, the start of the tape included.
pub(crate) fn rows_before(place: Position) -> u64 {
    1 + place.records + place.chunks
}
