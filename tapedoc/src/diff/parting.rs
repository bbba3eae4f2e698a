//! Walks two tapes side by side, to their first difference.

use ampi::record::{Action, Message};
use tape::file::Page;
use tape::record::{Frame, FrameKind, Op, Operand, Record, Records, Run, Step, Tables};

use super::Cause;
use crate::Result;
use crate::call::Call;
use crate::guard::{Expectation, Reader};
use crate::job::{Rank, rows_before};

/// The two rows that first differ, and how.
pub(super) fn find(ranks: [&Rank; 2]) -> Result<Option<([u64; 2], Cause)>> {
    let [mut left, mut right] = ranks.map(Side::new);
    let (mut left_page, mut right_page) = (Page::default(), Page::default());
    let (mut lefts, mut rights) = (left_page.chunk().records(), right_page.chunk().records());
    loop {
        // Each tape ends in its outputs, so neither can end before a difference unless both do.
        if left.is_at_page_end(&mut lefts) {
            if !left.turn_page(&mut left_page)? {
                return Ok(None);
            }
            lefts = left_page.chunk().records();
        } else if right.is_at_page_end(&mut rights) {
            if !right.turn_page(&mut right_page)? {
                return Ok(None);
            }
            rights = right_page.chunk().records();
        } else if let Some((a, b)) = lefts.next().zip(rights.next()) {
            (left.row, right.row) = (left.row + 1, right.row + 1);
            let cause = match (a, b) {
                (Record::Step(a), Record::Step(b)) => compare_steps((&mut left, &a), (&mut right, &b)),
                (Record::Frame(a), Record::Frame(b)) => compare_frames((&mut left, &a), (&mut right, &b))?,
                _ => Some(Cause::Operation),
            };
            if let Some(cause) = cause {
                return Ok(Some(([left.row, right.row], cause)));
            }
        }
    }
}

struct Side<'a> {
    rank: &'a Rank,
    pages_read: usize,
    /// The forward count of the latest record.
    row: u64,
    guards: Reader,
    /// The id of each copy, and what it stands for. Where copies fall depends on the ends of chunks.
    copies: Vec<(u64, Operand)>,
    tables: Tables,
}

impl<'a> Side<'a> {
    fn new(rank: &'a Rank) -> Self {
        Side {
            rank,
            pages_read: 0,
            row: 1,
            guards: Reader::default(),
            copies: Vec::new(),
            tables: Tables::default(),
        }
    }

    fn turn_page(&mut self, page: &mut Page) -> Result<bool> {
        let Some(head) = self.rank.part.head(self.pages_read) else { return Ok(false) };
        self.rank.part.read_page(self.pages_read, page)?;
        (self.pages_read, self.row) = (self.pages_read + 1, rows_before(head.start));
        Ok(true)
    }

    /// Passes over the copies that come next.
    #[inline]
    fn is_at_page_end(&mut self, records: &mut Records<'_>) -> bool {
        while let Some(frame) = records.clone().frame().filter(|frame| frame.kind == FrameKind::Copy) {
            let original = frame.runs().next().map(|run| self.plain(run.first));
            self.copies.extend(original.map(|original| (frame.id, original)));
            self.row += 1;
            records.next();
        }
        Records::is_empty(records)
    }

    /// The operand as it would be if there were no copies.
    #[inline]
    fn plain(&self, operand: Operand) -> Operand {
        let Operand::Active(id) = operand else { return operand };
        match self.copies.binary_search_by_key(&id, |copy| copy.0) {
            Ok(index) => self.copies[index].1,
            Err(earlier) => Operand::Active(id - earlier as u64),
        }
    }

    /// A look-up reads its whole table: which entry it picks follows from the inputs.
    #[inline]
    fn operands(&self, step: &Step) -> impl Iterator<Item = Operand> {
        step.operands().enumerate().map(move |(side, operand)| match (step.op(), side) {
            (Op::LookUp, 0) => {
                Operand::Active(self.tables.read_by(step).map_or(u64::MAX, |table| table as u64))
            }
            _ => self.plain(operand),
        })
    }

    /// That of a section or external.
    fn label(&self, frame: &Frame<'_>) -> &'a str {
        match frame.kind {
            FrameKind::Enter | FrameKind::Leave => &self.rank.description().sections[frame.tag as usize].name,
            _ => self.rank.name_of(frame),
        }
    }
}

#[inline]
fn compare_operands(a: Operand, b: Operand) -> Option<Cause> {
    match (a, b) {
        (Operand::Constant(a), Operand::Constant(b)) => {
            (a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan())).then_some(Cause::Constant)
        }
        _ => (a != b).then_some(Cause::Operands),
    }
}

#[inline]
fn compare_steps((left, a): (&mut Side, &Step), (right, b): (&mut Side, &Step)) -> Option<Cause> {
    let expectations = left.guards.read(a).zip(right.guards.read(b));
    let mut operands = left.operands(a).zip(right.operands(b)).map(|(a, b)| compare_operands(a, b));
    match expectations {
        // The rest of a guard is its place, which an edit of the program moves.
        Some((a, b)) => operands.next().flatten().or((a != b).then_some(match a {
            Expectation::Outcome(_) => Cause::Outcome,
            Expectation::Value(_) => Cause::GuardedValue,
        })),
        // Older files have another `max` and `min`.
        None if a.op() != b.op() && a.op().name() != b.op().name() => Some(Cause::Operation),
        None => match operands.flatten().next() {
            Some(Cause::Constant) if a.op() == Op::Same => Some(Cause::GuardedValue),
            cause => cause,
        },
    }
}

/// Payloads other than communication hold values, and are not compared.
fn compare_frames((left, a): (&mut Side, &Frame), (right, b): (&mut Side, &Frame)) -> Result<Option<Cause>> {
    if a.kind != b.kind || left.label(a) != right.label(b) {
        return Ok(Some(Cause::Operation));
    }
    if left.rank.call(a)?.as_ref().map(arguments) != right.rank.call(b)?.as_ref().map(arguments) {
        return Ok(Some(Cause::Communication));
    }
    if (a.results, a.operand_count()) != (b.results, b.operand_count()) {
        return Ok(Some(Cause::Operands));
    }
    left.tables.pass(a);
    right.tables.pass(b);
    // A run can stand for billions of operands.
    let is_same_run = |(a, b): (Run, Run)| {
        (a.len, a.stride) == (b.len, b.stride) && compare_operands(a.first, b.first).is_none()
    };
    if left.copies.len() <= a.operand_count()
        && left.copies == right.copies
        && a.runs().zip(b.runs()).all(is_same_run)
    {
        return Ok(None);
    }
    let mut operands = a.runs().flat_map(Run::operands).zip(b.runs().flat_map(Run::operands));
    Ok(operands.find_map(|(a, b)| compare_operands(left.plain(a), right.plain(b))))
}

/// All of a call but its line, and the numbers that depend on what the job did before the recording.
fn arguments<'a>(call: &Call<'a>) -> impl PartialEq + use<'a> {
    let action = match call.record.action.clone() {
        Action::Send(message) => Action::Send(Message { sequence: 0, ..message }),
        Action::Receive(message) => Action::Receive(Message { sequence: 0, ..message }),
        action => action,
    };
    (&call.site.call, call.digest, call.record.element_bytes, action)
}
