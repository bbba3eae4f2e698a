//! Tries both arms of an `if`, each from the same state, and merges what they assign and yield.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::Location;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::flag::{Flag, Merged};
use super::gate::Hint;
use super::path;
use super::select::Selector;
use super::truth::Truth;
use super::words::{Show, Value, Visitor, Word, Words};
use crate::record::guards::{Source, Steering, Tally};
use crate::record::recorder;
use crate::record::recording::Merging;
use crate::scalar::guard::at_place;
use crate::trial::{self, Obstacle};

/// Giving up a trial is slow, so after this many at one place a recording tries no more there.
const MOST_GIVEN_UP: u32 = 64;

/// What the closure of an `if` is asked to do. It is one closure, as all three need the same variables.
pub enum Turn<'a, 'b> {
    /// Run the first arm.
    Then,
    /// Run the second.
    Else,
    /// Show the place that the assignment with this number wrote, at the indices with that number.
    Visit(usize, usize, &'a mut Visitor<'b>),
}

/// How some code ends: whether it has yielded its value, and which.
pub struct Exit<V> {
    yielded: Truth,
    value: Option<Value<V>>,
}

impl<V> Exit<V> {
    /// It goes on.
    pub const NONE: Self = Exit { yielded: Truth::plain(false), value: None };

    /// It yields.
    pub fn with(value: Value<V>) -> Self {
        Exit { yielded: Truth::plain(true), value: Some(value) }
    }

    /// A condition's outcome, for `&&` and `||`.
    pub fn when(yielded: Truth) -> Self {
        Exit { yielded, value: None }
    }

    /// Whether it has yielded.
    pub fn yielded(&self) -> Truth {
        self.yielded
    }

    /// Itself, where it has yielded.
    pub fn take(&mut self) -> Self {
        Exit { yielded: Truth::plain(true), value: self.value.take() }
    }

    /// The value of code that always yields.
    pub fn value(self) -> V {
        self.value.expect("every arm yields").value
    }
}

type Body<'a, V> = &'a mut dyn FnMut(Turn<'_, '_>) -> Exit<V>;

/// An assignment on trial.
#[derive(Clone, Copy)]
struct Write {
    site: usize,
    key: usize,
    /// How many arms enclose the variable's declaration.
    level: usize,
    /// Where what it overwrote starts among the journal's words.
    old: usize,
}

struct Journal {
    writes: Vec<Write>,
    old: Vec<Word>,
    /// Empty, and kept for their memory.
    spare: Vec<Changes>,
}

impl Journal {
    fn len() -> usize {
        JOURNAL.with_borrow(|journal| journal.writes.len())
    }

    fn truncate(len: usize) {
        JOURNAL.with_borrow_mut(|Journal { writes, old, .. }| {
            old.truncate(writes.get(len).map_or(old.len(), |write| write.old));
            writes.truncate(len);
        });
    }
}

thread_local! {
    static JOURNAL: RefCell<Journal> =
 const { RefCell::new(Journal { writes: Vec::new(), old: Vec::new(), spare: Vec::new() }) };
}

/// Called before an assignment to a variable from outside the arm. The numbers are those of [`Turn::Visit`],
/// and how many arms enclose the variable's declaration.
pub(super) fn note<V>([site, key, level]: [usize; 3], show: Show<V>, place: &mut V) {
    JOURNAL.with_borrow_mut(|Journal { writes, old, .. }| {
        writes.push(Write { site, key, level, old: old.len() });
        show(place, &mut |_, word| old.push(*word));
    });
}

impl Truth {
    /// Merges an `if` of the running program, or leaves everything as it was.
    #[track_caller]
    pub fn region<V>(self, _: Hint<V>, body: Body<'_, V>) -> Option<Exit<V>> {
        let (mut fork, is_outermost) = (Fork::new(self, Location::caller(), 0), trial::depth() == 0);
        if is_outermost && fork.is_given_up {
            fork.stop_if_hopeless();
            return None;
        }
        let outcome = fork.run(body);
        Journal::truncate(fork.first);
        if is_outermost {
            Flag::clear_shelf();
        }
        match outcome {
            Err(obstacle) if !is_outermost => obstacle.raise(),
            outcome => outcome.ok(),
        }
    }

    /// Merges an `if` that is within `level` arms.
    #[track_caller]
    pub fn fork<V>(self, level: usize, _: Hint<V>, body: Body<'_, V>) -> Exit<V> {
        match self.fixed() {
            Some(holds) => body(if holds { Turn::Then } else { Turn::Else }),
            None => Fork::new(self, Location::caller(), level)
                .run(body)
                .unwrap_or_else(|obstacle| obstacle.raise()),
        }
    }
}

type Erased<'a> = &'a mut dyn FnMut(Turn<'_, '_>);

struct Fork {
    truth: Truth,
    source: Source,
    level: usize,
    selector: Selector,
    /// Where its writes start among the thread's.
    first: usize,
    /// By address, the words that an arm assigns to.
    changes: Changes,
    /// The arm that stands if the other is given up: the one that is taken, if the program is here at all.
    kept: usize,
    /// Why the other was given up.
    obstacle: Option<Obstacle>,
    /// What the tally of its place says.
    is_given_up: bool,
    was_merged: bool,
}

impl Drop for Fork {
    fn drop(&mut self) {
        // A large one would be slow to clear each time.
        if (1..64).contains(&self.changes.capacity()) {
            self.changes.clear();
            JOURNAL.with_borrow_mut(|journal| journal.spare.push(std::mem::take(&mut self.changes)));
        }
    }
}

type Changes = IndexMap<usize, Change, FxBuildHasher>;

struct Change {
    old: Word,
    arms: [Option<Word>; 2],
}

fn give_up(tally: &mut Tally, obstacle: Obstacle) {
    tally.obstacle.get_or_insert(obstacle);
    tally.given_up += 1;
}

fn can_merge(a: &[Word], b: &[Word]) -> bool {
    a.len() == b.len()
        && a.iter().zip(b).all(|pair| match pair {
            (Word::Plain(a), Word::Plain(b)) => a == b,
            (a, b) => matches!((a, b), (Word::Number(_), Word::Number(_)) | (Word::Flag(_), Word::Flag(_))),
        })
}

impl Fork {
    fn new(truth: Truth, source: Source, level: usize) -> Self {
        let (first, selector) = (Journal::len(), Selector::new(truth));
        let (mut is_given_up, mut was_merged) = (false, false);
        at_place(source, Steering::Condition, |tally| {
            (is_given_up, was_merged) = (tally.given_up >= MOST_GIVEN_UP, tally.was_merged);
        });
        Fork {
            truth,
            source,
            level,
            selector,
            first,
            changes: JOURNAL.with_borrow_mut(|journal| journal.spare.pop()).unwrap_or_default(),
            kept: usize::from(!truth.holds),
            obstacle: None,
            is_given_up,
            was_merged,
        }
    }

    /// A guard that goes both ways will probably keep the recording from being compiled. Merging is slow, so
    /// one that merges only on the chance of that stops here.
    fn stop_if_hopeless(&self) {
        let mut is_hopeless = false;
        at_place(self.source, Steering::Condition, |tally| {
            is_hopeless = !(tally.was_merged || tally.is_empty() || tally.is_uniform());
        });
        recorder::with_current(|recorder| {
            if is_hopeless && recorder.merging.get() == Merging::Tentative {
                recorder.merging.set(Merging::Off);
            }
        });
    }

    /// The part of the work that depends on the type of the value.
    fn run<V>(&mut self, body: Body<'_, V>) -> Result<Exit<V>, Obstacle> {
        let mut exits = [Exit::NONE, Exit::NONE];
        self.try_arms(&mut |turn| match turn {
            Turn::Then => exits[0] = body(turn),
            Turn::Else => exits[1] = body(turn),
            Turn::Visit(..) => drop(body(turn)),
        })?;
        let (mut words, mut others) = (Words::new(), Words::new());
        if let [Some(then), Some(otherwise)] = exits.each_mut().map(|exit| &mut exit.value) {
            then.read(&mut words);
            otherwise.read(&mut others);
        }
        let yielded = self
            .merge([exits[0].yielded, exits[1].yielded], (&mut words, &others), &mut |turn| drop(body(turn)));
        exits.swap(0, self.kept);
        let [mut kept, other] = exits;
        if let Some(yielded) = yielded {
            kept.value.iter_mut().filter(|_| !words.is_empty()).for_each(|value| value.write(&words));
            kept = Exit { yielded, value: kept.value.or(other.value) };
        }
        Ok(kept)
    }

    /// Runs each arm, and takes back its assignments. Fails if the program's own arm does, or both.
    fn try_arms(&mut self, body: Erased<'_>) -> Result<(), Obstacle> {
        for (arm, turn) in [Turn::Then, Turn::Else].into_iter().enumerate() {
            let own = if arm == 0 { self.truth } else { self.truth.opposite() };
            if own.fixed() == Some(false) {
                continue;
            }
            let (start, mut turn) = (Journal::len(), Some(turn));
            let outcome = if !own.holds && self.is_given_up {
                Err(Obstacle { why: "was given up before", at: None })
            } else {
                path::within(own, &mut || turn.take().map_or((), &mut *body))
            };
            self.take_back(arm, start, body);
            match outcome {
                Ok(()) => {}
                Err(obstacle)
                    if self.obstacle.is_some()
                        || own.fixed().is_some()
                        || (own.holds && path::is_taken()) =>
                {
                    Journal::truncate(self.first);
                    at_place(self.source, Steering::Condition, |tally| give_up(tally, obstacle));
                    return Err(obstacle);
                }
                Err(obstacle) => (self.kept, self.obstacle) = (1 - arm, Some(obstacle)),
            }
        }
        Ok(())
    }

    /// Shows `visit` the words that some writes wrote, last write first, each with what it was before.
    fn revisit(
        own_level: usize,
        writes: Range<usize>,
        body: Erased<'_>,
        mut visit: impl FnMut(usize, &mut Word, Word),
    ) {
        for index in writes.rev() {
            let Write { site, key, level, mut old } = JOURNAL.with_borrow(|journal| journal.writes[index]);
            // The others are to variables of an arm, which are gone.
            if level <= own_level {
                let visitor = &mut |address, word: &mut Word| {
                    visit(address, word, JOURNAL.with_borrow(|journal| journal.old[old]));
                    old += 1;
                };
                body(Turn::Visit(site, key, visitor));
            }
        }
    }

    fn take_back(&mut self, arm: usize, start: usize, body: Erased<'_>) {
        let changes = &mut self.changes;
        Self::revisit(self.level, start..Journal::len(), body, |address, word, old| {
            let change = changes.entry(address).or_insert(Change { old, arms: [None; 2] });
            change.arms[arm].get_or_insert(*word);
            (change.old, *word) = (old, old);
        });
    }

    /// Assigns the merged words, merges the second arm's value into the first's, and gives whether it has yielded.
    /// If they cannot be merged, the condition becomes a guard, and the kept arm stands alone.
    fn merge(
        &mut self,
        yielded: [Truth; 2],
        (values, others): (&mut [Word], &[Word]),
        body: Erased<'_>,
    ) -> Option<Truth> {
        let taken = self.kept;
        let sides = |change: &Change| change.arms.map(|word| word.unwrap_or(change.old));
        let agrees =
            self.changes.values().map(sides).all(|[a, b]| can_merge(&[a], &[b])) && can_merge(values, others);
        let why =
            "sets an integer, a `bool` or an `f64` otherwise than the other arm, where only a `T` can differ";
        let obstacle = self.obstacle.or((!agrees).then_some(Obstacle { why, at: None }));
        let is_merged = obstacle.is_none() && self.truth.fixed().is_none();
        // Flags come last, as one may be tied to a number.
        let has_flag = self.changes.values().any(|change| matches!(change.old, Word::Flag(_)));
        let mut numbers = Vec::new();
        let mut pick = |words: [Word; 2], old: Option<Word>| match words {
            [Word::Number(a), Word::Number(b)] if is_merged => {
                let old = old.and_then(|old| if let Word::Number(old) = old { Some(old) } else { None });
                let merged = self.selector.merge([a, b], old);
                numbers.extend(has_flag.then_some(Merged { arms: [a, b], merged }));
                Word::Number(merged)
            }
            [Word::Flag(a), Word::Flag(b)] if is_merged => {
                Flag::merge([a, b].map(Flag::shelved), &numbers, &mut self.selector).shelve()
            }
            _ => words[taken],
        };
        for flags in [false, true] {
            for change in
                self.changes.values_mut().rev().filter(|change| matches!(change.old, Word::Flag(_)) == flags)
            {
                change.old = pick(sides(change), Some(change.old));
            }
        }
        values.iter_mut().zip(others).for_each(|(value, &other)| *value = pick([*value, other], None));
        Self::revisit(self.level, self.first..Journal::len(), body, |address, word, _| {
            *word = self.changes[&address].old
        });
        if let Some(obstacle) = obstacle.filter(|_| self.truth.fixed().is_none()) {
            path::require(self.truth, taken == 0, (self.source, Steering::Condition), |tally| {
                give_up(tally, obstacle);
                self.truth.count_in(tally);
            });
        } else if is_merged && !self.was_merged {
            at_place(self.source, Steering::Condition, |tally| tally.was_merged = true);
        }
        is_merged.then(|| self.selector.either(yielded))
    }
}
