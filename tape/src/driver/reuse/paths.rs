//! Which ways through a function its recordings have taken, and when one is worth compiling.
//!
//! Paths are told apart by the tallies that recording keeps anyway, so a function that never settles pays next
//! to nothing for being watched. Two paths that look alike cost a failed replay, never a wrong result.

use rustc_hash::FxHashSet;

use crate::Tape;
use crate::record::Section;
use crate::record::guards::{Source, Steering, Tally};

/// Names a path or a shape.
pub(super) type Id = u64;

/// How many are remembered.
const MOST_PATHS: usize = 32;

/// A place where active values steered a recording.
#[derive(Clone)]
pub(super) struct Steer {
    pub tally: Tally,
    pub section: Option<Section>,
}

impl Steer {
    pub fn all(tape: &Tape) -> Vec<Steer> {
        let section = |index: Option<u32>| index.map(|index| tape.sections[index as usize].clone());
        let all = tape.tallies.iter().zip(&tape.places);
        all.map(|(tally, place)| Steer { tally: tally.clone(), section: section(place.section) }).collect()
    }

    pub fn is_at(&self, other: &Steer) -> bool {
        (std::ptr::eq(self.tally.source, other.tally.source) || self.tally.source == other.tally.source)
            && self.section == other.section
    }
}

pub(super) struct Path {
    pub id: Id,
    pub frame: u64,
    steers: Vec<Steer>,
    pub sightings: u64,
    /// Why it cannot be compiled, or would not gain.
    pub refusal: Option<&'static str>,
}

impl Path {
    /// Those of a recording's guards that went another way here.
    pub fn flips<'a>(&self, guards: &[&'a Steer]) -> impl Iterator<Item = &'a Steer> {
        // Places mostly come in the same order, so each search starts where the last one ended.
        let mut next = 0;
        guards.iter().copied().filter(move |steer| {
            let mut order = (next..self.steers.len()).chain(0..next);
            order.find(|&index| self.steers[index].is_at(steer)).is_some_and(|index| {
                next = index;
                !self.steers[index].tally.is_empty() && !self.steers[index].tally.agrees_with(&steer.tally)
            })
        })
    }
}

/// The same list on every member, the latest last.
#[derive(Default)]
pub(super) struct Paths {
    pub list: Vec<Path>,
    latest_id: Id,
    /// The `if`s under the attribute that merging has been found not to free.
    stubborn: FxHashSet<Source>,
    /// Rises when compiling has not paid, and falls when it has.
    pub doubt: u32,
}

impl Paths {
    /// Whether it would be a guard even in a recording that merges branches.
    pub fn is_guard(&self, tally: &Tally) -> bool {
        !tally.is_empty() && (tally.steering != Steering::Condition || self.stubborn.contains(&tally.source))
    }

    pub fn learn(&mut self, steers: &[Steer]) {
        let stubborn =
            steers.iter().filter(|steer| steer.tally.obstacle.is_some() && !steer.tally.was_merged);
        self.stubborn.extend(stubborn.map(|steer| steer.tally.source));
    }

    pub fn blame(&mut self, steer: &Steer) {
        self.stubborn.insert(steer.tally.source);
    }

    /// Counts a recording that took the path at the index `known`, or a new one.
    pub fn sight(&mut self, known: Option<usize>, frame: u64, steers: Vec<Steer>) -> &Path {
        let path = match known {
            Some(index) => Path { steers, ..self.list.remove(index) },
            None => {
                self.list.drain(..self.list.len().saturating_sub(MOST_PATHS - 1));
                self.latest_id += 1;
                Path { id: self.latest_id, frame, steers, sightings: 0, refusal: None }
            }
        };
        self.list.push_mut(Path { sightings: path.sightings + 1, ..path })
    }

    pub fn latest(&mut self) -> &mut Path {
        self.list.last_mut().expect("a recording was sighted")
    }

    /// Keeps a path that is being replayed from being forgotten.
    pub fn touch(&mut self, id: Id) {
        if let Some(index) = self.list.iter().rposition(|path| path.id == id) {
            self.list[index..].rotate_left(1);
        }
    }

    /// How often a path must be seen before it is compiled: twice, unless the function has been restless.
    pub fn sightings_needed(&self) -> u64 {
        let seen_once = self.list.iter().filter(|path| path.sightings == 1).count() as u64;
        2 + seen_once / 8 + 6 * ((1 << self.doubt.min(32)) - 1)
    }
}
