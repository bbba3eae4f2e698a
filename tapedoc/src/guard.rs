//! Guards: where in the source they are, and how they went.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tape::record::{Op, Step};

use crate::Result;
use crate::job::Rank;
use crate::row::Source;

/// A place in the program. A version 1 file has only the section.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The line of the comparison, `if` or conversion.
    #[serde(flatten)]
    pub source: Option<Source>,
    /// The column in that line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// The innermost section.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
}

/// The file, line, column and section, or as much of that as is known.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.source, self.column) {
            (Some(source), Some(column)) => write!(f, "{source}:{column}")?,
            _ => f.write_str("an unrecorded line")?,
        }
        self.section.iter().try_for_each(|section| write!(f, " in section `{section}`"))
    }
}

impl Rank {
    /// From indices into the description's places and sections.
    pub(crate) fn site(&self, place: Option<usize>, section: Option<u32>) -> Site {
        let own = self.description();
        let place = place.map(|index| &own.places[index]);
        Site {
            source: place.map(|place| Source { file: place.file.clone(), line: place.line }),
            column: place.map(|place| place.column),
            section: section.map(|tag| own.sections[tag as usize].name.clone()),
        }
    }
}

/// How the guards of one place went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outcomes {
    /// How many there are.
    pub guards: u64,
    /// How many of their conditions were true. That of a guard on an exact value always is.
    pub held: u64,
    /// A hash of the outcomes and exact values, in order.
    #[serde(skip)]
    digest: u64,
}

impl std::ops::AddAssign for Outcomes {
    fn add_assign(&mut self, later: Outcomes) {
        self.guards += later.guards;
        self.held += later.held;
        self.digest = (self.digest.rotate_left(29) ^ later.digest).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}

/// What a guard holds a replay to. It is the same for a comparison in either version of the format.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expectation {
    Outcome(bool),
    /// The bits of a number that left the tape.
    Value(u64),
}

/// Reads guards from a tape's steps, which must come in order: what a guard means depends on the step before it.
#[derive(Default)]
pub(crate) struct Reader {
    /// The id of the latest comparison.
    comparison: u64,
    /// The id of the latest `same`, and the bits of its constant.
    same: (u64, u64),
}

impl Reader {
    #[inline(always)]
    pub fn read(&mut self, step: &Step) -> Option<Expectation> {
        let (operand, constant) = (step.operand_ids()[0], step.values()[1].unwrap_or(0.0));
        match step.op() {
            Op::Lt | Op::Le | Op::Eq => self.comparison = step.id(),
            Op::Same => self.same = (step.id(), constant.to_bits()),
            Op::Branch if operand == self.same.0 => return Some(Expectation::Value(self.same.1)),
            Op::Branch => return step.branch().map(|(_, outcome)| Expectation::Outcome(outcome)),
            Op::Guard if operand == self.comparison => return Some(Expectation::Outcome(constant != 0.0)),
            Op::Guard => return Some(Expectation::Value(constant.to_bits())),
            _ => {}
        }
        None
    }
}

/// Counts one rank's guards.
pub(crate) struct Tally<'a> {
    rank: &'a Rank,
    reader: Reader,
    /// Whether guards count for their lines, or only for their sections.
    by_line: bool,
    /// One for each place, then one for each section, then one for outside.
    outcomes: Vec<Outcomes>,
}

impl<'a> Tally<'a> {
    pub fn new(rank: &'a Rank, by_line: bool) -> Self {
        let own = rank.description();
        let outcomes = vec![Outcomes::default(); own.places.len() + own.sections.len() + 1];
        Tally { rank, reader: Reader::default(), by_line, outcomes }
    }

    /// Reads every page.
    pub fn of(rank: &'a Rank, by_line: bool) -> Result<BTreeMap<Site, Outcomes>> {
        let mut tally = Tally::new(rank, by_line);
        rank.for_each_stretch(
            &mut tally,
            |tally, records, section| {
                records.steps(
                    #[inline(always)]
                    |step| tally.step(&step, section),
                )
            },
            |_, _, _| Ok(()),
        )?;
        Ok(tally.finish())
    }

    #[inline(always)]
    pub fn step(&mut self, step: &Step, section: Option<u32>) {
        let Some(expectation) = self.reader.read(step) else { return };
        let index = match (step.branch().filter(|_| self.by_line), section) {
            (Some((place, _)), _) => place,
            (None, Some(tag)) => self.rank.description().places.len() + tag as usize,
            (None, None) => self.outcomes.len() - 1,
        };
        let (held, digest) = match expectation {
            Expectation::Outcome(outcome) => (outcome, 1 + u64::from(outcome)),
            Expectation::Value(bits) => (true, !bits),
        };
        self.outcomes[index] += Outcomes { guards: 1, held: held.into(), digest };
    }

    pub fn finish(self) -> BTreeMap<Site, Outcomes> {
        let (own, mut sites) = (self.rank.description(), BTreeMap::new());
        let places = own.places.iter().enumerate().map(|(index, place)| (Some(index), place.section));
        let sections = (0..own.sections.len() as u32).map(Some).chain([None]).map(|tag| (None, tag));
        for ((place, section), outcomes) in places.chain(sections).zip(self.outcomes) {
            if outcomes.guards > 0 {
                *sites.entry(self.rank.site(place, section)).or_default() += outcomes;
            }
        }
        sites
    }
}
