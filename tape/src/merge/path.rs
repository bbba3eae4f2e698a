//! The conditions of the arms that are on trial, and guards that count only where those hold.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use super::truth::{Arms, Form, Truth};
use crate::Var;
use crate::record::guards::{Source, Steering, Tally};
use crate::scalar::guard::at_place;
use crate::trial::{self, Obstacle};

/// An arm that is not taken may get numbers at which it never ends. These limits stop it.
const DEEPEST: usize = 48;
const MOST_IDLE_BRANCHES: u32 = 100_000;

/// An arm on trial.
struct Level {
    /// When its `if` takes it.
    own: Truth,
    /// When the program gets there, once that has been asked.
    whole: Option<Truth>,
    is_taken: bool,
}

thread_local! {
    static LEVELS: RefCell<Vec<Level>> = const { RefCell::new(Vec::new()) };
    /// The branches met since the program's own path was left.
    static IDLE_BRANCHES: Cell<u32> = const { Cell::new(0) };
}

/// Whether the program itself is where the trials are.
pub(crate) fn is_taken() -> bool {
    trial::depth() == 0 || LEVELS.with_borrow(|levels| levels.last().is_none_or(|level| level.is_taken))
}

fn check_progress() -> Result<(), Obstacle> {
    IDLE_BRANCHES.set(if is_taken() { 0 } else { IDLE_BRANCHES.get() + 1 });
    if trial::depth() > DEEPEST || IDLE_BRANCHES.get() > MOST_IDLE_BRANCHES {
        return Err(Obstacle { why: "recurses or loops for too long", at: None });
    }
    Ok(())
}

/// Runs, on trial, an arm that is taken where `own` holds.
pub(super) fn within(own: Truth, arm: &mut dyn FnMut()) -> Result<(), Obstacle> {
    check_progress()?;
    let is_taken = own.holds && is_taken();
    LEVELS.with_borrow_mut(|levels| levels.push(Level { own, whole: None, is_taken }));
    let outcome = trial::attempt(arm);
    LEVELS.with_borrow_mut(Vec::pop);
    outcome
}

/// Has replays check that `truth` is `expected` wherever the program gets here.
pub(crate) fn require(
    mut truth: Truth,
    expected: bool,
    (source, steering): (Source, Steering),
    note: impl FnOnce(&mut Tally),
) {
    if trial::depth() > 0 {
        let mut whole = LEVELS.with_borrow_mut(|levels| {
            levels.iter_mut().fold(Truth::plain(true), |mut outer, level| {
                *level.whole.get_or_insert_with(|| {
                    let mut whole = outer.either(level.own, Truth::plain(false));
                    whole.record();
                    whole
                })
            })
        });
        truth = whole.either(truth, Truth::plain(expected));
    }
    truth.record().guard(source, steering, note);
}

impl Arms {
    #[inline(always)]
    fn note_in(&self, tally: &mut Tally) {
        if let Some(why) = self.obstacle {
            tally.obstacle.get_or_insert(Obstacle { why, at: None });
        }
    }
}

impl Truth {
    /// Guards the outcome of an `if` that is not merged, and returns it.
    #[inline(always)]
    #[track_caller]
    pub fn decide(mut self, arms: &'static Arms) -> bool {
        /// The usual case, which is as quick as a comparison without the attribute.
        #[inline(never)]
        fn outside_trials(truth: Var, holds: bool, source: Source, arms: &Arms) {
            truth.guard(source, Steering::Condition, |tally| {
                arms.note_in(tally);
                tally.count(holds.into());
            });
        }
        match self.form {
            Form::Plain => {}
            Form::Compared(..) if trial::depth() == 0 => {
                outside_trials(self.record(), self.holds, Location::caller(), arms)
            }
            _ => return self.guard(Location::caller(), arms),
        }
        self.holds
    }

    #[inline(never)]
    fn guard(self, source: Source, arms: &Arms) -> bool {
        let (obstacle, mut outcome) = (arms.obstacle.map(|why| Obstacle { why, at: None }), self.holds);
        if trial::depth() > 0 {
            check_progress().unwrap_or_else(|obstacle| obstacle.raise());
            if let Some(obstacle) = obstacle.filter(|_| arms.act[usize::from(!outcome)]) {
                // Where the program is not, either arm will do.
                outcome = !outcome;
                if is_taken() || self.fixed().is_some() || arms.act[usize::from(!outcome)] {
                    Obstacle { at: Some(source), ..obstacle }.raise();
                }
            }
        }
        let note = |tally: &mut Tally| {
            arms.note_in(tally);
            self.count_in(tally);
        };
        match self.form {
            Form::Guarded => _ = at_place(source, Steering::Condition, note),
            _ => require(self, outcome, (source, Steering::Condition), note),
        }
        outcome
    }

    /// The same for the left side of `&&` or `||`.
    #[inline(always)]
    #[track_caller]
    pub fn decide_part(self) -> bool {
        #[inline(never)]
        fn guard(truth: Truth, source: Source) {
            trial::refuse("has a condition whose right side cannot be tried");
            require(truth, truth.holds, (source, Steering::Condition), |_| {});
        }
        if self.fixed().is_none() {
            guard(self, Location::caller());
        }
        self.holds
    }

    /// Only what happens on the program's own path counts.
    pub(super) fn count_in(self, tally: &mut Tally) {
        if is_taken() {
            tally.count(self.holds.into());
        }
    }
}
