//! The solver calls that a run of the user's function made, for a replay to take its results from.
//!
//! So a checked call of a compiled function solves once, and only the user's code sees a solver fail.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Point, Rule};
use crate::driver::likeness::Likeness;

pub(super) struct Entry {
    pub rule: Rc<dyn Rule>,
    /// Those of a [`Point`].
    pub numbers: Vec<f64>,
}

#[derive(Default)]
pub(crate) struct Journal {
    entries: Vec<Entry>,
    pub has_failure: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Writing(Journal),
    Reading {
        entries: Rc<Journal>,
        next: usize,
        likeness: Likeness,
    },
}

thread_local! {
    static STATE: RefCell<State> = const { RefCell::new(State::Closed) };
}

/// Gives what `work` gave, and the state that it left.
fn within<R>(state: State, work: impl FnOnce() -> R) -> (R, State) {
    /// Also after a panic.
    struct Restore(State);
    impl Drop for Restore {
        fn drop(&mut self) {
            STATE.set(std::mem::take(&mut self.0));
        }
    }
    let _outer = Restore(STATE.replace(state));
    (work(), STATE.take())
}

impl Journal {
    /// Runs the user's function.
    pub fn write<R>(work: impl FnOnce() -> R) -> (R, Rc<Journal>) {
        let (result, State::Writing(journal)) = within(State::Writing(Journal::default()), work) else {
            unreachable!("every state is restored")
        };
        (result, Rc::new(journal))
    }

    /// Runs a replay. Gives how like the journal's its solvers' operands were.
    pub fn read<R>(self: &Rc<Self>, work: impl FnOnce() -> R) -> (R, Likeness) {
        let state = State::Reading { entries: self.clone(), next: 0, likeness: Likeness::Same };
        let (result, State::Reading { likeness, .. }) = within(state, work) else {
            unreachable!("every state is restored")
        };
        (result, likeness)
    }
}

pub(super) fn is_writing() -> bool {
    STATE.with_borrow(|state| matches!(state, State::Writing(_)))
}

/// Makes a call, and notes it. The solvers that it calls in turn are its own affair.
pub(super) fn call(
    rule: Rc<dyn Rule>,
    operands: [&[f64]; 2],
    solve: impl FnOnce() -> crate::Result<Vec<f64>>,
) -> crate::Result<Vec<f64>> {
    if !is_writing() {
        return solve();
    }
    let results = within(State::Closed, solve).0;
    STATE.with_borrow_mut(|state| match (state, &results) {
        (State::Writing(journal), Ok(results)) => {
            journal.entries.push(Entry { rule, numbers: Point { operands, results }.to_numbers() });
        }
        (State::Writing(journal), Err(_)) => journal.has_failure = true,
        _ => unreachable!("every state is restored"),
    });
    results
}

pub(super) fn is_reading() -> bool {
    STATE.with_borrow(|state| matches!(state, State::Reading { .. }))
}

/// Gives `take` the next call of this name on these operands, in the journal that is being read.
pub(super) fn look_up<R>(
    name: &str,
    operands: [&[f64]; 2],
    take: impl FnOnce(&Entry) -> Option<R>,
) -> Option<R> {
    STATE.with_borrow_mut(|state| {
        let State::Reading { entries, next, likeness } = state else { return None };
        let compare = |entry: &Entry| {
            let known = Point::from_numbers(&entry.numbers).operands;
            // A guess changes from call to call, and has no derivative.
            let first = match entry.rule.takes_guess() && known[0].len() == operands[0].len() {
                true => Likeness::Same,
                false => Likeness::of(operands[0], known[0]),
            };
            first.max(Likeness::of(operands[1], known[1]))
        };
        let later =
            entries.entries.iter().enumerate().skip(*next).filter(|(_, entry)| entry.rule.name() == name);
        let found =
            later.map(|(index, entry)| (index, entry, compare(entry))).find(|it| it.2 != Likeness::Unlike);
        let taken = found.and_then(|(index, entry, found)| {
            (*next, *likeness) = (index + 1, found.max(*likeness));
            take(entry)
        });
        if taken.is_none() {
            *likeness = Likeness::Unlike;
        }
        taken
    })
}
