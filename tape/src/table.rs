//! Tables that are read at computed indices.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};

use castaway::cast;

use crate::external::Operands;
use crate::merge::{Truth, path};
use crate::op::Op;
use crate::record::code::Source::{Constant, Offset};
use crate::record::guards::Steering;
use crate::record::{FrameKind, recorder};
use crate::{Real, Var};

/// Numbers to look up at an index that is computed from active values.
///
/// `entries[x.to_usize().unwrap()]` is a branch: a replay holds only while the integer stays the same. A
/// look-up in a table replays at any index. The entries may be active, or plain `f64`s.
///
/// ```
/// use tape::{Real, Table};
///
/// fn interpolate<T: Real>(table: &Table<T>, s: T) -> T {
///     let m = s.floor();
///     table.at(m) + (s - m) * (table.at(m + 1.0) - table.at(m))
/// }
/// assert_eq!(interpolate(&Table::new(&[0.0, 10.0, 30.0]), 1.5), 20.0);
/// ```
///
/// The first look-up of a recording copies the table to the tape, so make it outside your loops.
#[derive(Clone, Debug)]
pub struct Table<E> {
    entries: Vec<E>,
    /// What recordings know it by.
    serial: u64,
}

impl<E: Real> Table<E> {
    /// A table of a copy of `entries`.
    pub fn new(entries: &[E]) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Table { entries: entries.to_vec(), serial: SERIALS.fetch_add(1, Ordering::Relaxed) }
    }

    /// The entries.
    pub fn entries(&self) -> &[E] {
        &self.entries
    }

    /// The entry at `index`, rounded down. Its derivative by the index is zero.
    ///
    /// # Panics
    /// Unless the index is at least 0 and below the number of entries; if the entries are `Var`s and the index
    /// is an `f64`.
    #[inline]
    #[track_caller]
    pub fn at<T: Real>(&self, index: T) -> T {
        match cast!(index, Var) {
            Ok(index) => cast!(self.record(index), T).expect("`T` is `Var`"),
            Err(index) => cast!(self.entries[self.position(index.value())], T)
                .expect("a table of `Var`s is indexed by a `Var`"),
        }
    }

    #[inline]
    #[track_caller]
    fn position(&self, index: f64) -> usize {
        let len = self.entries.len();
        assert!(
            Op::Within.value(index, len as f64) > 0.0,
            "the index is {index}, but the table has {len} entries"
        );
        index as usize
    }

    fn entry(&self, position: usize) -> Var {
        cast!(self.entries[position], Var).unwrap_or_else(|plain| Var::constant(plain.value()))
    }

    #[track_caller]
    fn record(&self, index: Var) -> Var {
        let (index, len) = (index.current(), self.entries.len());
        if index.is_constant() || len == 0 {
            return self.entry(self.position(index.unguarded()));
        }
        // An arm that is not taken may ask for anything.
        let position = if path::is_taken() {
            self.position(index.unguarded())
        } else {
            (index.unguarded() as usize).min(len - 1)
        };
        let is_within = Truth::recorded(index.against(Op::Within, len as f64));
        path::require(is_within, true, (Location::caller(), Steering::Index), |_| {});
        let entry = Var::new(self.entry(position).unguarded(), self.first_id() + position as u64);
        Var::in_form(Op::LookUp, [Offset, Constant, Offset], [entry, Var::constant(len as f64), index])
    }

    /// The id of its first entry in the current recording.
    fn first_id(&self) -> u64 {
        let recorder = recorder::current().expect("an active index has a recording");
        // A look-up must name the entry itself, so a table that is too far back is recorded again.
        let known = recorder.tables.borrow().get(&self.serial).copied().filter(|&id| recorder.reaches(id, 4));
        known.unwrap_or_else(|| {
            let mut operands = Operands::of(Some(recorder.clone()));
            (0..self.entries.len()).for_each(|position| _ = operands.read_one(self.entry(position)));
            operands.refuse_stale("a table");
            let id = recorder.frame(FrameKind::Table, 0, operands.runs(), self.entries.len() as u64, &[]);
            recorder.tables.borrow_mut().insert(self.serial, id);
            id
        })
    }
}
