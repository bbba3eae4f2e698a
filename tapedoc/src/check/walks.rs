//! The walk from the start, and its comparison with the walk from the end.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tape::record::{Frame, Op, Record, Step, Tables};

use super::{Finding, Place, Severity};
use crate::Result;
use crate::job::{Rank, rows_before};

/// What a walk from one end saw.
#[derive(Debug, Default)]
pub(super) struct Walk {
    pub rows: u64,
    /// For each page, first to last, the sum of its records' digests.
    pub digests: Vec<u64>,
    /// Whether a value that the tape keeps is NaN or infinite.
    pub keeps_not_finite: bool,
    /// The row of the first look-up that does not fit its table.
    pub stray_look_up: Option<u64>,
}

/// Covers all that the walk decoded, and the row that it took the record for.
#[inline(always)]
pub(super) fn step_digest(row: u64, step: &Step) -> u64 {
    let ([a, b, c], [x, y, w, z]) = (step.operand_ids(), kept_values(step));
    let ids = (step.id() << 8 | step.op() as u64) ^ a.rotate_left(21) ^ b.rotate_left(42) ^ c.rotate_left(53);
    let values =
        x.to_bits() ^ y.to_bits().rotate_left(21) ^ z.to_bits().rotate_left(42) ^ w.to_bits().rotate_left(53);
    ids.wrapping_add(values).wrapping_mul(2 * row + 1)
}

/// With 0 for those that are not kept.
#[inline(always)]
fn kept_values(step: &Step) -> [f64; 4] {
    let [a, b, c, result] = step.values();
    [a.unwrap_or(0.0), b.unwrap_or(0.0), c.unwrap_or(0.0), result.unwrap_or(0.0)]
}

pub(super) fn frame_digest(row: u64, frame: &Frame<'_>) -> u64 {
    let Frame { kind, id, results, tag, payload, .. } = *frame;
    FxBuildHasher.hash_one((row, kind as u8, id, results, tag, payload, frame.operand_count()))
}

pub(super) fn forward(rank: &Rank) -> Result<Walk> {
    let mut walk = Walk { rows: 1, ..Walk::default() };
    let mut tables = Tables::default();
    rank.for_each_page(|head, page| {
        let (mut row, mut digest, mut is_finite) = (walk.rows, 0u64, true);
        let mut records = page.chunk().records();
        loop {
            records.steps(
                #[inline(always)]
                |step| {
                    row += 1;
                    digest = digest.wrapping_add(step_digest(row, &step));
                    let [a, b, _, result] = kept_values(&step);
                    is_finite &= a.is_finite() & b.is_finite() & result.is_finite();
                    if step.op() == Op::LookUp && tables.read_by(&step).is_none() {
                        walk.stray_look_up.get_or_insert(row);
                    }
                },
            );
            let Some(Record::Frame(frame)) = records.next() else { break };
            row += 1;
            tables.pass(&frame);
            digest = digest.wrapping_add(frame_digest(row, &frame));
        }
        walk.rows = row + (head.end.chunks - head.start.chunks);
        walk.keeps_not_finite |= !is_finite;
        walk.digests.push(digest);
        Ok(())
    })?;
    walk.rows += 1;
    Ok(walk)
}

pub(super) fn compare(rank: &Rank, forward: &Walk, backward: &Walk) -> Option<Finding> {
    let fault =
        |row, message| Finding::new(Severity::Fault, Place { rank: rank.number, row, source: None }, message);
    if let Some(row) = forward.stray_look_up {
        return Some(fault(row, "a look-up does not fit its table".into()));
    }
    let (rows, digests) = (rank.row_count(), forward.digests.iter().zip(&backward.digests));
    if (forward.rows, backward.rows) != (rows, rows) {
        let (forward, backward) = (forward.rows, backward.rows);
        return Some(fault(
            1,
            format!("of {rows} rows, the walk from the start saw {forward}, the other {backward}"),
        ));
    }
    let (head, _) = rank.part.heads().zip(digests).find(|(_, (forward, backward))| forward != backward)?;
    let message =
        format!("the walks from the two ends differ between here and row {}", rows_before(head.end));
    Some(fault(rows_before(head.start) + 1, message))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Job;

    #[test]
    fn walks_that_differ_are_a_fault() {
        let folder = tempfile::tempdir().unwrap();
        let job_of = |factor: f64| {
            let (recording, path) = (tape::Recording::start(), folder.path().join(factor.to_string()));
            let y = recording.input(2.0) * factor;
            recording.finish(&[y]).unwrap().save(&path).unwrap();
            Job::open(&[path]).unwrap()
        };
        let (job, other) = (job_of(3.0), job_of(4.0));
        let backward = |job| super::super::backward::walk(job, None).unwrap().0.remove(0).0;
        let (rank, forward) = (&job.ranks[0], forward(&job.ranks[0]).unwrap());
        assert_eq!(compare(rank, &forward, &backward(&job)), None);
        assert!(compare(rank, &forward, &backward(&other)).unwrap().message.contains("differ"));
        assert!(compare(rank, &forward, &Walk { rows: 5, ..backward(&job) }).is_some());
    }
}
