//! Where in the source a recording's guards are, and how the branches there went.

use std::panic::Location;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::trial::Obstacle;

/// Where a guard was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The column in that.
    pub column: u32,
    /// The innermost open section, as an index into the tape's sections.
    pub section: Option<u32>,
}

pub(crate) type Source = &'static Location<'static>;

/// How active values steer the program at a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Steering {
    Comparison,
    /// A condition under the attribute.
    Condition,
    /// A number leaves the tape.
    Value,
    /// A number leaves the tape as an integer.
    Integer,
    /// The index of a look-up is within its table.
    Index,
}

/// The outcomes at one place.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub source: Source,
    pub steering: Steering,
    /// What kept an `if` here from being merged.
    pub obstacle: Option<Obstacle>,
    /// How many trials of it were given up.
    pub given_up: u32,
    /// Whether any succeeded.
    pub was_merged: bool,
    /// The bits that some outcome had, and those that all had.
    any: u64,
    all: u64,
    /// A hash of the outcomes in order.
    digest: u64,
}

impl Tally {
    #[inline(always)]
    pub fn count(&mut self, outcome: u64) {
        (self.any, self.all) = (self.any | outcome, self.all & outcome);
        self.digest = (self.digest.rotate_left(29) ^ outcome ^ 2).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub fn is_empty(&self) -> bool {
        self.all & !self.any != 0
    }

    /// Whether there was only ever one outcome, as there is at a check for errors.
    pub fn is_uniform(&self) -> bool {
        self.any == self.all
    }

    /// Whether two runs cannot have parted here first. A place that one only reached more often is not to blame.
    pub fn agrees_with(&self, other: &Tally) -> bool {
        self.digest == other.digest || (self.is_uniform() && (self.any, self.all) == (other.any, other.all))
    }
}

const RECENT: usize = 256;

#[derive(Default)]
pub(crate) struct Guards {
    /// The innermost open section.
    pub section: Option<u32>,
    tallies: IndexMap<(Source, Option<u32>), Tally, FxBuildHasher>,
    /// Spares most guards the hashing of their file's name. Each is a source's address, a section and an index.
    recent: Vec<(usize, Option<u32>, u32)>,
}

impl Guards {
    /// The index and the tally of a source, in the open section.
    #[inline(always)]
    pub fn at(&mut self, source: Source, steering: Steering) -> (u32, &mut Tally) {
        let address = std::ptr::from_ref(source).addr();
        let slot = (address / 8 + self.section.map_or(0, |tag| 97 * tag as usize + 1)) % RECENT;
        let index = match self.recent.get(slot) {
            Some(&(known, section, index)) if (known, section) == (address, self.section) => index,
            _ => self.find(source, steering, (slot, address)),
        };
        (index, &mut self.tallies[index as usize])
    }

    #[cold]
    fn find(&mut self, source: Source, steering: Steering, (slot, address): (usize, usize)) -> u32 {
        let entry = self.tallies.entry((source, self.section));
        let index = entry.index() as u32;
        entry.or_insert(Tally {
            source,
            steering,
            obstacle: None,
            given_up: 0,
            was_merged: false,
            any: 0,
            all: u64::MAX,
            digest: 0,
        });
        self.recent.resize(RECENT, (0, None, 0));
        self.recent[slot] = (address, self.section, index);
        index
    }

    pub fn finish(self) -> (Vec<Place>, Vec<Tally>) {
        let place = |source: Source, section| Place {
            file: source.file().to_owned(),
            line: source.line(),
            column: source.column(),
            section,
        };
        self.tallies.into_iter().map(|((source, section), tally)| (place(source, section), tally)).unzip()
    }
}
