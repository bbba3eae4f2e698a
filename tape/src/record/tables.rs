//! Which table a look-up reads.

use std::ops::Range;

use super::{Frame, FrameKind, Step};

/// The tables that a walk from the start has passed.
#[derive(Default)]
pub struct Tables(Vec<Range<u64>>);

impl Tables {
    /// Remembers the frame if it is a table.
    pub fn pass(&mut self, frame: &Frame<'_>) {
        if frame.kind == FrameKind::Table {
            self.0.push(frame.id..frame.id + frame.results);
        }
    }

    /// How many tables precede the one that a look-up reads. `None` if its entry is in no table of the length
    /// that it states, which only a faulty file brings about.
    pub fn read_by(&self, look_up: &Step) -> Option<usize> {
        let (entry, len) = (look_up.ids[0], look_up.constant());
        let index = self.0.partition_point(|ids| ids.end <= entry);
        self.0
            .get(index)
            .filter(|ids| ids.start <= entry && (ids.end - ids.start) as f64 == len)
            .map(|_| index)
    }
}
