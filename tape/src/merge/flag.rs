//! A local `bool`, or an integer that is only ever tested one way, as a truth value that a replay can change.
//!
//! In `if v < least { least = v; found = true }` each turn's comparison needs the turn before. But `found` is
//! just `least < first`, where `first` is what `least` started as. So a flag is *tied* to such a number if it can be.

use std::cell::RefCell;

use super::select::Selector;
use super::truth::{Form, Truth};
use super::words::{Merge, Visitor, Word};
use crate::Var;
use crate::op::Op;

/// What the attribute puts in place of such a variable.
#[derive(Clone, Copy)]
pub struct Flag {
    pub(super) truth: Truth,
    tie: Option<Tie>,
}

/// The flag is `set` where a number has moved from `first`. It moves only one way.
#[derive(Clone, Copy)]
struct Tie {
    first: Var,
    falls: bool,
    set: bool,
}

/// A number in each arm of an `if`, and merged.
pub(super) struct Merged {
    pub arms: [Var; 2],
    pub merged: Var,
}

thread_local! {
    /// The flags that the words of the trials under way stand for.
    static SHELF: RefCell<Vec<Flag>> = const { RefCell::new(Vec::new()) };
}

impl Tie {
    fn sides(self, number: Var) -> [Var; 2] {
        if self.falls { [number, self.first] } else { [self.first, number] }
    }

    fn holds_for(self, flag: Flag, number: Var) -> bool {
        match (flag.tie, flag.truth.form) {
            (Some(own), Form::Compared(_, sides)) => {
                (own.falls, own.set) == (self.falls, self.set)
                    && sides.iter().zip(self.sides(number)).all(|(own, side)| own.is(side))
            }
            _ => flag.truth.fixed() == Some(!self.set) && number.is(self.first),
        }
    }
}

impl Flag {
    /// One that no replay changes.
    #[inline(always)]
    pub fn of(holds: bool) -> Self {
        Flag { truth: Truth::plain(holds), tie: None }
    }

    /// Positive where it holds.
    #[inline(always)]
    pub fn number(self) -> Var {
        #[inline(never)]
        fn record(mut truth: Truth) -> Var {
            let number = truth.record();
            if truth.negated { 1.0 - number } else { number }
        }
        self.truth.fixed().map_or_else(|| record(self.truth), |holds| Var::constant(f64::from(holds)))
    }

    pub(super) fn shelve(self) -> Word {
        SHELF.with_borrow_mut(|shelf| {
            shelf.push(self);
            Word::Flag(shelf.len() - 1)
        })
    }

    pub(super) fn shelved(index: usize) -> Self {
        SHELF.with_borrow(|shelf| shelf[index])
    }

    /// Called when no trial is under way.
    pub(super) fn clear_shelf() {
        SHELF.with_borrow_mut(Vec::clear);
    }

    /// Merges the flags of two arms, given the `numbers` that those arms assign to.
    pub(super) fn merge(arms: [Flag; 2], numbers: &[Merged], selector: &mut Selector) -> Flag {
        let tied = numbers.iter().find_map(|number| {
            let tie = Self::tie(arms, number.arms, selector)?;
            let [less, greater] = tie.sides(number.merged);
            let holds = (less.unguarded() < greater.unguarded()) == tie.set;
            let truth = Truth { holds, form: Form::Compared(Op::Lt, [less, greater]), negated: !tie.set };
            Some(Flag { truth, tie: Some(tie) })
        });
        tied.unwrap_or_else(|| Flag { truth: selector.either(arms.map(|flag| flag.truth)), tie: None })
    }

    fn tie(flags: [Flag; 2], numbers: [Var; 2], selector: &Selector) -> Option<Tie> {
        let holds_in = |tie: &Tie, arm: usize| tie.holds_for(flags[arm], numbers[arm]);
        let known = flags.iter().filter_map(|flag| flag.tie).find(|tie| holds_in(tie, 0) && holds_in(tie, 1));
        known.or_else(|| {
            let (arm, falls) = selector.improves(numbers)?;
            let set = flags[arm].truth.fixed()?;
            let tie = Tie { first: flags[1 - arm].tie.map_or(numbers[1 - arm], |tie| tie.first), falls, set };
            holds_in(&tie, 1 - arm).then_some(tie)
        })
    }
}

impl Merge for Flag {
    fn show(&mut self, visitor: &mut Visitor<'_>) {
        let mut word = self.shelve();
        visitor(std::ptr::from_mut(self).addr(), &mut word);
        if let Word::Flag(changed) = word {
            *self = Flag::shelved(changed);
        }
    }
}
