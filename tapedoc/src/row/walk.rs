//! Makes rows of pages, reading only the pages that hold selected rows.

use std::ops::RangeInclusive;

use tape::file::{Page, PageHead};
use tape::record::{Frame, FrameKind, Op, Operand, Record, Run, Step};

use super::{Mpi, Row, Span, Values};
use crate::job::{Rank, rows_before};
use crate::render::Renderer;
use crate::sweep::Trace;
use crate::text::plural;
use crate::{Error, Job, Number, Result, Sweep};

/// Which rows to show, and what of them. Rows keep their numbers whatever is left out.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Only these ranks, unless it is empty.
    pub ranks: Vec<usize>,
    /// Only these forward counts.
    pub rows: RangeInclusive<u64>,
    /// Only reverse counts up to this.
    pub last: u64,
    /// Only rows within a section of this name.
    pub section: Option<String>,
    /// Only communication.
    pub communication: bool,
    /// Last row first.
    pub reverse: bool,
    /// The sweep whose adjoints to show.
    pub adjoints: Option<Sweep>,
    /// The most values to list of one row's operands, and of its results.
    pub most_values: usize,
}

impl Default for Selection {
    fn default() -> Self {
        Selection {
            ranks: Vec::new(),
            rows: 1..=u64::MAX,
            last: u64::MAX,
            section: None,
            communication: false,
            reverse: false,
            adjoints: None,
            most_values: 4,
        }
    }
}

/// Hands the selected rows to `renderer`, rank by rank.
///
/// # Errors
/// If the selection names a rank or section that the job lacks, the sweep fails, or the output does. Damage
/// is reported after the rows that precede it, and the output is still well-formed.
pub fn walk(job: &Job, selection: &Selection, renderer: &mut dyn Renderer) -> Result<()> {
    if let Some(missing) = selection.ranks.iter().find(|&&rank| job.position(rank).is_none()) {
        job.ensure_undamaged()?;
        return Err(Error::Usage(format!("{} has no rank {missing}", job.title())));
    }
    let mut sections = job.ranks.iter().flat_map(|rank| &rank.description().sections);
    if let Some(name) = selection.section.as_ref().filter(|&name| !sections.any(|own| own.name == *name)) {
        job.ensure_undamaged()?;
        return Err(Error::Usage(format!("{} has no section `{name}`", job.title())));
    }
    let adjoints = selection.adjoints.as_ref().map(|sweep| sweep.adjoints(job)).transpose()?;
    let replay = job.replayed_values();
    renderer.begin()?;
    let walked = job.ranks.iter().enumerate().try_for_each(|(index, rank)| {
        if !selection.ranks.is_empty() && !selection.ranks.contains(&rank.number) {
            return Ok(());
        }
        let mut maker = Maker::new(rank, selection, replay.as_ref().map(|all| &all[index]));
        maker.adjoints = adjoints.as_ref().map(|all| &all[index]);
        renderer.begin_rank(rank.number, rank.row_count())?;
        let walked = maker.walk(|row| renderer.row(&row));
        renderer.end_rank()?;
        walked
    });
    renderer.end()?;
    walked.and_then(|()| job.ensure_undamaged())
}

/// The rows with these forward counts.
pub(crate) fn rows_between(
    rank: &Rank,
    rows: RangeInclusive<u64>,
    replay: Option<&Trace>,
) -> Result<Vec<Row>> {
    let mut found = Vec::new();
    Maker::new(rank, &Selection { rows, ..Selection::default() }, replay).walk(|row| {
        found.push(row);
        Ok(())
    })?;
    Ok(found)
}

/// The row that makes the value `id`.
pub(crate) fn row_of_id(rank: &Rank, id: u64, replay: Option<&Trace>) -> Result<Option<Row>> {
    let Some((index, head)) = rank.part.heads().enumerate().find(|(_, head)| id < head.end.id) else {
        return Ok(None);
    };
    let mut page = Page::default();
    rank.part.read_page(index, &mut page)?;
    let begun = page.chunk().records().take_while(|record| match record {
        Record::Step(step) => step.id() <= id,
        Record::Frame(frame) => frame.id <= id,
    });
    let forward = rows_before(head.start) + begun.count() as u64;
    Ok(rows_between(rank, forward..=forward, replay)?.pop())
}

/// Makes one rank's rows.
struct Maker<'a> {
    rank: &'a Rank,
    selection: &'a Selection,
    rows: RangeInclusive<u64>,
    values: Values<'a>,
    adjoints: Option<&'a Trace>,
    /// The open sections, outermost first.
    sections: Vec<u32>,
}

impl<'a> Maker<'a> {
    fn new(rank: &'a Rank, selection: &'a Selection, replay: Option<&'a Trace>) -> Self {
        let first = (rank.row_count() + 1).saturating_sub(selection.last).max(*selection.rows.start());
        let (rows, values) = (first..=*selection.rows.end(), Values::new(rank.description(), replay));
        Maker { rank, selection, rows, values, adjoints: None, sections: Vec::new() }
    }

    fn walk(&mut self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let (part, own) = (&self.rank.part, self.rank.description());
        let sizes = format!("{}, {}", plural(own.end.inputs, "input"), plural(own.values.len(), "output"));
        let mut ends = [
            self.marker(1, "start_of_tape", Some(sizes)),
            self.marker(self.rank.row_count(), "end_of_tape", None).filter(|_| part.is_whole()),
        ];
        let mut pages: Vec<_> = (part.heads().enumerate())
            .filter(|(_, head)| {
                rows_before(head.start) < *self.rows.end() && rows_before(head.end) >= *self.rows.start()
            })
            .collect();
        if self.selection.reverse {
            ends.reverse();
            pages.reverse();
        }
        let ([first, last], mut page) = (ends, Page::default());
        first.into_iter().try_for_each(&mut visit)?;
        for (index, head) in pages {
            part.read_page(index, &mut page)?;
            let mut rows = self.rows_of(head, &page)?;
            if self.selection.reverse {
                rows.reverse();
            }
            rows.into_iter().try_for_each(&mut visit)?;
        }
        last.into_iter().try_for_each(visit)
    }

    fn rows_of(&mut self, head: &PageHead, page: &Page) -> Result<Vec<Row>> {
        self.sections.clone_from(&head.sections);
        let mut rows = Vec::new();
        for (forward, record) in (rows_before(head.start) + 1..).zip(page.chunk().records()) {
            let frame = if let Record::Frame(frame) = &record { Some(frame) } else { None };
            self.sections.extend(frame.filter(|frame| frame.kind == FrameKind::Enter).map(|frame| frame.tag));
            let call = frame.map(|frame| self.rank.call(frame)).transpose()?.flatten();
            if let Some(mut row) = self.blank(forward, call.is_some()) {
                if rows.is_empty() {
                    self.values.learn(page.chunk());
                }
                match &record {
                    Record::Step(step) => self.fill_step(&mut row, step),
                    Record::Frame(frame) => self.fill_frame(&mut row, frame, page),
                }
                if let Some(call) = call {
                    row.op.clone_from(&call.site.call);
                    row.source = Some(call.site.into());
                    row.mpi = Some(Box::new(Mpi::from(&call)));
                }
                rows.push(row);
            }
            self.sections.pop_if(|_| frame.is_some_and(|frame| frame.kind == FrameKind::Leave));
        }
        if head.end.chunks > head.start.chunks {
            let note = format!("chunk {} of {}", head.end.chunks, self.rank.description().end.chunks);
            rows.extend(self.marker(rows_before(head.end), "end_of_chunk", Some(note)));
        }
        Ok(rows)
    }

    /// A row with only its place filled in, if it is selected.
    fn blank(&self, forward: u64, is_communication: bool) -> Option<Row> {
        let name = |&tag: &u32| &self.rank.description().sections[tag as usize].name;
        let is_selected = self.rows.contains(&forward)
            && (is_communication || !self.selection.communication)
            && self
                .selection
                .section
                .iter()
                .all(|wanted| self.sections.iter().any(|tag| name(tag) == wanted));
        is_selected.then(|| Row {
            rank: self.rank.number,
            forward,
            reverse: self.rank.row_count() + 1 - forward,
            section: self.sections.last().map(name).cloned(),
            section_tag: self.sections.last().copied(),
            adjoints: self.adjoints.map(|_| Vec::new()),
            ..Row::default()
        })
    }

    fn marker(&self, forward: u64, op: &str, note: Option<String>) -> Option<Row> {
        self.blank(forward, false).map(|row| Row { op: op.into(), note, ..row })
    }

    fn fill_step(&self, row: &mut Row, step: &Step) {
        let values = self.values.of_step(step).map(Number);
        row.op = step.op().name().into();
        row.step = Some(step.op());
        row.operands = step.operands().map(|first| Run { first, len: 1, stride: 0 }.into()).collect();
        if let Some((place, outcome)) = step.branch() {
            // Its constant is only these two, and nothing reads its result.
            let site = self.rank.site(Some(place), None);
            (row.source, row.column, row.outcome) = (site.source, site.column, Some(outcome));
            row.operands.truncate(1);
        } else {
            row.values = vec![values[3]];
            self.fill_result(row, step.id(), 1);
        }
        row.operand_values = values[..row.operands.len()].to_vec();
        row.note = match (step.op(), &row.operands[..]) {
            (Op::Select, [a, b, c]) => Some(format!("if {c} > 0 then {a:.6} else {b:.6}")),
            (Op::LookUp, [_, entries, index]) => Some(format!("entry {index} of {entries}")),
            _ => None,
        };
    }

    fn fill_frame(&self, row: &mut Row, frame: &Frame<'_>, page: &Page) {
        let (own, most) = (self.rank.description(), self.selection.most_values);
        let known = |value| Number(Some(value));
        let value = |operand| Number(self.values.get(operand));
        row.operands = frame.runs().map(Span::from).collect();
        row.operand_values = frame.runs().flat_map(Run::operands).take(most).map(value).collect();
        row.values =
            (frame.id..frame.id + frame.results).map(Operand::Active).take(most).map(value).collect();
        row.op = self.rank.name_of(frame).into();
        match frame.kind {
            FrameKind::Inputs => row.values = frame.input_values().take(most).map(known).collect(),
            FrameKind::Outputs => {
                row.operand_values = own.values.iter().copied().take(most).map(known).collect()
            }
            FrameKind::External => row.note = page.note(frame.id).map(String::from),
            FrameKind::Enter | FrameKind::Leave => {
                let section = &own.sections[frame.tag as usize];
                (row.note, row.source) = (Some(section.name.clone()), Some(section.into()));
            }
            FrameKind::Gap => (row.note, row.values) = (Some(plural(frame.results, "unused id")), Vec::new()),
            FrameKind::Copy | FrameKind::Table => {}
        }
        if frame.results > 0 && frame.kind != FrameKind::Gap {
            self.fill_result(row, frame.id, frame.results);
        }
    }

    fn fill_result(&self, row: &mut Row, id: u64, count: u64) {
        row.result = Some(Span::Ids { id, count, stride: 1 });
        row.adjoints =
            self.adjoints.map(|all| (id..).take(row.values.len()).map(|id| Number(all.get(id))).collect());
    }
}
