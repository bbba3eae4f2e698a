//! Merges two numbers in the form that compiles best.
//!
//! `if c { total += x }` as a selection between two totals would tie each turn of a loop to the one before. So
//! the selection moves into the term, `total + (if c { x } else { -0.0 })`, which changes no bit. Running
//! extrema get the same, and `if v < t { t = v }` becomes one operation.

use smallvec::SmallVec;

use super::truth::{Form, Truth};
use crate::Var;
use crate::op::Op;
use crate::record::{Step, recorder};

/// How far back operations are looked at, and how far before the `if`.
const MOST_STEPS: u64 = 4096;
const STEPS_BEFORE: u64 = 32;
/// The most operations that one search visits.
const PATIENCE: u32 = 64;

/// One term of a running total.
type Link = (Op, Var);

/// Merges the numbers of one `if`.
pub(super) struct Selector {
    truth: Truth,
    /// The condition as it was before it went on the tape.
    form: Form,
    /// The `Var` id before the first of the arms'.
    before: u64,
    /// The recording's first id.
    start: u64,
}

impl Selector {
    /// Made before the arms run.
    pub fn new(truth: Truth) -> Self {
        let (before, start) =
            recorder::with_current(|recorder| (recorder.last(), recorder.start)).unwrap_or_default();
        Selector { truth, form: truth.form, before, start }
    }

    pub fn either(&mut self, [a, b]: [Truth; 2]) -> Truth {
        self.truth.either(a, b)
    }

    /// The first of the `arms` where the condition holds, else the second. Either may have come from `old`.
    pub fn merge(&mut self, arms: [Var; 2], old: Option<Var>) -> Var {
        if arms[0].is(arms[1]) {
            return arms[0];
        }
        let earlier = if arms[0].id() < arms[1].id() { arms[0] } else { arms[1] };
        let merged = (self.extremum(arms))
            .or_else(|| self.total(arms, old.unwrap_or(earlier)))
            .unwrap_or_else(|| self.truth.choose(arms[0], arms[1]));
        Var::new(arms[usize::from(!self.truth.holds)].unguarded(), merged.id())
    }

    /// If the arms are the two sides of the comparison.
    fn extremum(&self, mut arms: [Var; 2]) -> Option<Var> {
        let Form::Compared(op @ (Op::Lt | Op::Le), [less, greater]) = self.form else { return None };
        if self.truth.negated {
            arms.reverse();
        }
        let are = |sides: [Var; 2]| {
            sides.iter().all(|side| !side.current().is_constant()) && self.are_same(sides, arms)
        };
        if are([less, greater]) {
            Some(greater.apply(if op == Op::Lt { Op::TakeLess } else { Op::TakeLessOrEqual }, less))
        } else if are([greater, less]) {
            Some(less.apply(if op == Op::Lt { Op::TakeGreater } else { Op::TakeGreaterOrEqual }, greater))
        } else {
            None
        }
    }

    /// If one of the `arms` is taken just where its number is strictly beyond the other's: which, and whether below.
    pub fn improves(&self, arms: [Var; 2]) -> Option<(usize, bool)> {
        let Form::Compared(Op::Lt, sides) = self.form else { return None };
        let arm = usize::from(self.truth.negated);
        let falls = [true, false].into_iter().find(|&falls| {
            let [less, greater] = if falls { [arm, 1 - arm] } else { [1 - arm, arm] };
            self.are_same(sides, [arms[less], arms[greater]])
        });
        Some((arm, falls?))
    }

    fn are_same(&self, a: [Var; 2], b: [Var; 2]) -> bool {
        (0..2).all(|k| a[k].unguarded().to_bits() == b[k].unguarded().to_bits())
            && (0..2).all(|k| self.is_same(a[k].id(), b[k].id(), &mut { PATIENCE }))
    }

    /// Whether two values were computed alike, as in `if a + b > top { top = a + b }`.
    fn is_same(&self, a: u64, b: u64, patience: &mut u32) -> bool {
        if a == b || *patience == 0 {
            return a == b;
        }
        *patience -= 1;
        let (Some(a), Some(b)) = (self.step(a), self.step(b)) else { return false };
        a.op() == b.op()
            && (0..a.op().arity()).all(|side| match (a.is_active(side), b.is_active(side)) {
                (true, true) => self.is_same(self.start + a.ids[side], self.start + b.ids[side], patience),
                (false, false) => a.values[side].to_bits() == b.values[side].to_bits(),
                _ => false,
            })
    }

    /// If each arm is `old` with some more terms.
    fn total(&mut self, arms: [Var; 2], old: Var) -> Option<Var> {
        (old.id() <= self.before).then_some(())?;
        let mut links: [SmallVec<Link, 4>; 2] = Default::default();
        for (arm, links) in arms.iter().zip(&mut links) {
            (!old.current().is_constant() && self.find_links(old.id(), arm.id(), links, &mut { PATIENCE }))
                .then_some(())?;
        }
        let mut folds = links.iter().flatten().map(|link| link.0.fold());
        let fold = folds.next()?;
        folds.all(|other| other == fold).then_some(())?;
        // A condition on values of a finished recording leaves the terms constant.
        (!self.truth.record().is_constant()).then_some(())?;
        let mut total = old;
        for (arm, links) in links.into_iter().enumerate() {
            for (op, term) in links {
                let mut terms = [Var::constant(if op == Op::Add {
                    -0.0
                } else if op == Op::Sub {
                    0.0
                } else {
                    f64::NAN
                }); 2];
                terms[arm] = term;
                total = total.apply(op, self.truth.choose(terms[0], terms[1]));
            }
        }
        Some(total)
    }

    /// Lists, first to last, the links by which an arm got from one id to another.
    fn find_links(&self, from: u64, to: u64, links: &mut SmallVec<Link, 4>, patience: &mut u32) -> bool {
        if from == to || to <= self.before || *patience == 0 {
            return from == to;
        }
        *patience -= 1;
        let Some(step) = self.step(to).filter(|step| step.op().fold().is_some()) else { return false };
        // Only a sum has a term that changes nothing on its left too.
        let sides = if step.op() == Op::Add { 2 } else { 1 };
        let start = self.start;
        let Some(own) = (0..sides).find(|&side| {
            step.is_active(side) && self.find_links(from, start + step.ids[side], links, patience)
        }) else {
            return false;
        };
        // Where the tape lacks the term's value, no derivative reads it, or the result serves as well.
        let [value, result] = [1 - own, 3].map(|which| step.values()[which]);
        let id = if step.is_active(1 - own) { start + step.ids[1 - own] } else { 0 };
        links.push((step.op(), Var::new(value.or(result).unwrap_or(0.0), id)));
        true
    }

    /// The operation that gave the `Var` id, if it is recent.
    fn step(&self, id: u64) -> Option<Step> {
        (id > self.start && id + STEPS_BEFORE > self.before).then_some(())?;
        recorder::with_current(|recorder| {
            (recorder.last().checked_sub(id)? < MOST_STEPS).then(|| recorder.look_back(id - self.start))?
        })?
    }
}
