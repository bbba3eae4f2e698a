//! The ties and singular points that a gradient passes through. The walk from the end counts them.

mod rule;
mod survey;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tape::file::{Page, PageHead};
use tape::record::{Frame, FrameKind, Op, Record, Step};

use super::uses::Use;
use super::{Finding, Place, Severity};
use crate::guard::Site;
use crate::job::Rank;
use crate::sweep::Trace;
use crate::text::plural;
use crate::{Job, Result};
use rule::Tied;

const MOST_LISTED: usize = 20;

/// One rank's ties.
pub(super) struct Ties<'a> {
    rank: &'a Rank,
    /// By id, if the job is small. Otherwise only the values that each record keeps are looked at.
    surveyed: Option<Vec<Tied>>,
    /// Those open at the walk's place, outermost first.
    sections: Vec<u32>,
    /// By operation, guard's place and section.
    groups: FxHashMap<(Op, Option<usize>, Option<u32>), Group>,
    /// How many records may or may not sit on one.
    unknown: u64,
}

#[derive(Default)]
struct Group {
    count: u64,
    first_row: u64,
}

impl<'a> Ties<'a> {
    pub fn new(job: &Job, rank: &'a Rank, replay: Option<&Trace>) -> Result<Self> {
        let surveyed = job.is_small().then(|| survey::survey(rank, replay)).transpose()?;
        Ok(Ties { rank, surveyed, sections: Vec::new(), groups: FxHashMap::default(), unknown: 0 })
    }

    /// A recording can end within sections.
    pub fn enter_last_page(&mut self, head: &PageHead, page: &Page) {
        self.sections.clone_from(&head.sections);
        for record in page.chunk().records() {
            if let Record::Frame(frame) = record {
                self.cross(&frame, [FrameKind::Enter, FrameKind::Leave]);
            }
        }
    }

    pub fn frame(&mut self, frame: &Frame<'_>) {
        self.cross(frame, [FrameKind::Leave, FrameKind::Enter]);
    }

    fn cross(&mut self, frame: &Frame<'_>, [opens, closes]: [FrameKind; 2]) {
        self.sections.extend((frame.kind == opens).then_some(frame.tag));
        self.sections.pop_if(|_| frame.kind == closes);
    }

    /// Counts the step if it is tied and matters.
    #[inline(always)]
    pub fn step(&mut self, step: &Step, row: u64, used: Use) {
        let (op, carries) = (step.op(), used == Use::Derivative);
        // Nothing reads a guard, but it chose the records after it. `unless` is the other half of a `when`.
        if !(carries || op.is_guard()) || matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Unless) {
            return;
        }
        let tied = match &self.surveyed {
            Some(all) => all[step.id() as usize],
            // A kept condition of zero may be just a comparison that is false.
            None if rule::steering_side(op).is_some() => Tied::Unknown,
            None => rule::is_tied(step, step.values(), step.operand_ids()[0] == step.operand_ids()[1]),
        };
        self.unknown += u64::from(tied == Tied::Unknown);
        if tied == Tied::Yes {
            self.count(op, step.branch().map(|(place, _)| place), row);
        }
    }

    #[inline(never)]
    fn count(&mut self, op: Op, place: Option<usize>, row: u64) {
        let group = self.groups.entry((op, place, self.sections.last().copied())).or_default();
        *group = Group { count: group.count + 1, first_row: row };
    }
}

/// A note for each operation and place, over all ranks, and another if there may be more.
pub(super) fn findings(job: &Job, ranks: &[Ties]) -> Vec<Finding> {
    let mut merged: BTreeMap<(Op, Site, _), (u64, Place)> = BTreeMap::new();
    for Ties { rank, groups, .. } in ranks {
        for (&(op, place, section), group) in groups {
            let site = rank.site(place, section);
            let source = site.source.clone().or_else(|| rank.section_source(section));
            let first = Place { rank: rank.number, row: group.first_row, source: source.clone() };
            merged.entry((op, site, source)).or_insert((0, first)).0 += group.count;
        }
    }
    let mut merged: Vec<_> = merged.into_iter().collect();
    merged.sort_by_key(|(_, (count, first))| (std::cmp::Reverse(*count), first.rank, first.row));
    let rest = merged.split_off(merged.len().min(MOST_LISTED));
    let note = |((op, site, _), (count, first)): ((Op, Site, _), (u64, Place))| {
        let what = match op {
            _ if op.is_guard() => "a guarded comparison".into(),
            Op::Greatest => "a `Max` or `Min` reduction".into(),
            _ => format!("`{}`", op.name()),
        };
        let section = site.section.map(|name| format!(" in section `{name}`")).unwrap_or_default();
        let (ties, which) =
            (plural(count, rule::noun(op)), if count > 1 { "; this is the first" } else { "" });
        Finding::new(
            Severity::Note,
            first,
            format!("the gradient passes through {ties} of {what}{section}{which}"),
        )
    };
    let mut findings: Vec<_> = merged.into_iter().map(note).collect();
    if !rest.is_empty() {
        let count: u64 = rest.iter().map(|(_, (count, _))| count).sum();
        let message =
            format!("and {count} more ties and singular points, at {}", plural(rest.len(), "place"));
        findings.push(Finding::new(Severity::Note, None, message));
    }
    let unknown: u64 = ranks.iter().map(|own| own.unknown).sum();
    if unknown > 0 {
        let why = match (job.is_small(), job.may_rerun) {
            (true, _) => "cannot be run again",
            (false, true) => "is too large to run again",
            (false, false) => "is too large to run again without --rerun",
        };
        let message = format!(
            "not all ties are known: the job {why}, and the tape lacks the values to tell for {}",
            plural(unknown, "record")
        );
        findings.push(Finding::new(Severity::Note, None, message));
    }
    findings
}
