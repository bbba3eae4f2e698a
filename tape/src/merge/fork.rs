//! Tries both arms of an `if`, each from the same state, and merges what they assign and yield.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::Location;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::flag::{Flag, Merged};
use super::gate::Hint;
use super::path;
use super::select::Selector;
use super::truth::Truth;
use super::words::{Show, Value, Visitor, Word};
use crate::record::guards::{Source, Steering, Tally};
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
        self.value.expect("every arm yields").into_inner()
    }

    fn words(&self) -> Option<&[Word]> {
        self.value.as_ref().map(|value| &value.words[..])
    }
}

type Body<'a, V> = &'a mut dyn FnMut(Turn<'_, '_>) -> Exit<V>;

/// An assignment on trial.
#[derive(Clone)]
struct Write {
    site: usize,
    key: usize,
    /// How many arms enclose the variable's declaration.
    level: usize,
    old: SmallVec<[Word; 1]>,
}

thread_local! {
    static WRITES: RefCell<Vec<Write>> = const { RefCell::new(Vec::new()) };
}

/// Called before an assignment to a variable from outside the arm. The numbers are those of [`Turn::Visit`],
/// and how many arms enclose the variable's declaration.
pub(super) fn note<V>([site, key, level]: [usize; 3], show: Show<V>, place: &mut V) {
    let mut old = SmallVec::new();
    show(place, &mut |_, word| old.push(*word));
    WRITES.with_borrow_mut(|writes| writes.push(Write { site, key, level, old }));
}

impl Truth {
    /// Merges an `if` of the running program, or leaves everything as it was.
    #[track_caller]
    pub fn region<V>(self, _: Hint<V>, body: Body<'_, V>) -> Option<Exit<V>> {
        let (source, first) = (Location::caller(), WRITES.with_borrow(Vec::len));
        if trial::depth() == 0 && is_given_up(source) {
            return None;
        }
        let outcome = both(self, source, 0, body);
        WRITES.with_borrow_mut(|writes| writes.truncate(first));
        match outcome {
            Err(obstacle) if trial::depth() > 0 => obstacle.raise(),
            outcome => outcome.ok(),
        }
    }

    /// Merges an `if` that is within `level` arms.
    #[track_caller]
    pub fn fork<V>(self, level: usize, _: Hint<V>, body: Body<'_, V>) -> Exit<V> {
        match self.fixed() {
            Some(holds) => body(if holds { Turn::Then } else { Turn::Else }),
            None => both(self, Location::caller(), level, body).unwrap_or_else(|obstacle| obstacle.raise()),
        }
    }
}

/// The part of the work that depends on the type of the value.
fn both<V>(truth: Truth, source: Source, level: usize, body: Body<'_, V>) -> Result<Exit<V>, Obstacle> {
    let mut fork = Fork::new(truth, source, level);
    let mut exits = [Exit::NONE, Exit::NONE];
    fork.try_arms(&mut |turn| match turn {
        Turn::Then => exits[0] = body(turn),
        Turn::Else => exits[1] = body(turn),
        Turn::Visit(..) => drop(body(turn)),
    })?;
    let kept = fork.kept;
    let merged =
        fork.merge(exits.each_ref().map(|exit| (exit.yielded, exit.words())), &mut |turn| drop(body(turn)));
    let [then, otherwise] = exits;
    let (taken, other) = if kept == 0 { (then, otherwise) } else { (otherwise, then) };
    Ok(match merged {
        None => taken,
        Some((yielded, None)) => Exit { yielded, value: taken.value.or(other.value) },
        Some((yielded, Some(words))) => {
            Exit { yielded, value: taken.value.map(|value| Value { words, ..value }) }
        }
    })
}

type Erased<'a> = &'a mut dyn FnMut(Turn<'_, '_>);
type Words = SmallVec<[Word; 4]>;

struct Fork {
    truth: Truth,
    source: Source,
    level: usize,
    selector: Selector,
    /// Where its writes start among the thread's.
    first: usize,
    /// By address, the words that an arm assigns to.
    changes: IndexMap<usize, Change, FxBuildHasher>,
    /// The arm that stands if the other is given up: the one that is taken, if the program is here at all.
    kept: usize,
    /// Why the other was given up.
    obstacle: Option<Obstacle>,
}

struct Change {
    old: Word,
    arms: [Option<Word>; 2],
}

fn is_given_up(source: Source) -> bool {
    let mut count = 0;
    at_place(source, Steering::Condition, |tally| count = tally.given_up);
    count >= MOST_GIVEN_UP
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
        let (first, selector) = (WRITES.with_borrow(Vec::len), Selector::new(truth));
        Fork {
            truth,
            source,
            level,
            selector,
            first,
            changes: IndexMap::default(),
            kept: usize::from(!truth.holds),
            obstacle: None,
        }
    }

    /// Runs each arm, and takes back its assignments. Fails if the program's own arm does, or both.
    fn try_arms(&mut self, body: Erased<'_>) -> Result<(), Obstacle> {
        for (arm, turn) in [Turn::Then, Turn::Else].into_iter().enumerate() {
            let own = if arm == 0 { self.truth } else { self.truth.opposite() };
            if own.fixed() == Some(false) {
                continue;
            }
            let (start, mut turn) = (WRITES.with_borrow(Vec::len), Some(turn));
            let outcome = if !own.holds && is_given_up(self.source) {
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
                    WRITES.with_borrow_mut(|writes| writes.truncate(self.first));
                    at_place(self.source, Steering::Condition, |tally| give_up(tally, obstacle));
                    return Err(obstacle);
                }
                Err(obstacle) => (self.kept, self.obstacle) = (1 - arm, Some(obstacle)),
            }
        }
        Ok(())
    }

    /// Shows `visit` the words that some writes wrote, last write first, each with what it was before.
    fn revisit(&self, writes: Range<usize>, body: Erased<'_>, mut visit: impl FnMut(usize, &mut Word, Word)) {
        for index in writes.rev() {
            let Write { site, key, level, old } = WRITES.with_borrow(|writes| writes[index].clone());
            // The others are to variables of an arm, which are gone.
            if level <= self.level {
                let mut old = old.into_iter();
                let visitor = &mut |address, word: &mut Word| {
                    visit(address, word, old.next().expect("a place keeps its words"))
                };
                body(Turn::Visit(site, key, visitor));
            }
        }
    }

    fn take_back(&mut self, arm: usize, start: usize, body: Erased<'_>) {
        let mut changes = std::mem::take(&mut self.changes);
        self.revisit(start..WRITES.with_borrow(Vec::len), body, |address, word, old| {
            let change = changes.entry(address).or_insert(Change { old, arms: [None; 2] });
            change.arms[arm].get_or_insert(*word);
            (change.old, *word) = (old, old);
        });
        self.changes = changes;
    }

    /// Assigns the merged words, and merges the arms' exits. If they cannot be merged, the condition becomes a
    /// guard, and the kept arm stands alone.
    fn merge(
        mut self,
        exits: [(Truth, Option<&[Word]>); 2],
        body: Erased<'_>,
    ) -> Option<(Truth, Option<Words>)> {
        let (taken, values) = (self.kept, exits[0].1.zip(exits[1].1));
        let sides = |change: &Change| change.arms.map(|word| word.unwrap_or(change.old));
        let agrees = self.changes.values().map(sides).all(|[a, b]| can_merge(&[a], &[b]))
            && values.is_none_or(|(a, b)| can_merge(a, b));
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
                Word::Flag(Flag::merge([a, b], &numbers, &mut self.selector))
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
        let words = values.map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| pick([a, b], None)).collect());
        self.revisit(self.first..WRITES.with_borrow(Vec::len), body, |address, word, _| {
            *word = self.changes[&address].old
        });
        if let Some(obstacle) = obstacle.filter(|_| self.truth.fixed().is_none()) {
            path::require(self.truth, taken == 0, (self.source, Steering::Condition), |tally| {
                give_up(tally, obstacle);
                self.truth.count_in(tally);
            });
        } else if is_merged {
            at_place(self.source, Steering::Condition, |tally| tally.was_merged = true);
        }
        is_merged.then(|| (self.selector.either([exits[0].0, exits[1].0]), words))
    }
}
