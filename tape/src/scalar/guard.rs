//! Comparisons, and other ways in which a value steers the program. Each leaves a guard on the tape.

use std::cmp::Ordering;
use std::panic::Location;

use super::Var;
use crate::op::Op;
use crate::record::code::mark;
use crate::record::guards::{Source, Steering, Tally};
use crate::record::recorder;
use crate::trial;

impl Var {
    /// The plain number, whose further use has no derivative. Records a guard on the exact value.
    #[inline]
    #[track_caller]
    pub fn value(self) -> f64 {
        self.leave_tape(Steering::Value)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn leave_tape(self, steering: Steering) -> f64 {
        let value = self.unguarded();
        if !self.is_constant() {
            trial::refuse("takes a plain number or an integer from an active value");
            let same = self.against(Op::Same, value);
            same.guard(Location::caller(), steering, |tally| tally.count(value.to_bits()));
        }
        value
    }

    /// Has replays check that this truth value stays what it is. `note` gets the tally of the place.
    #[inline(always)]
    pub(crate) fn guard(self, source: Source, steering: Steering, note: impl FnOnce(&mut Tally)) {
        if !self.is_constant()
            && let Some(place) = at_place(source, steering, note)
        {
            self.with_constant(Op::Branch, mark(place, self.unguarded() > 0.0));
        }
    }

    /// The outcome of a comparison.
    #[inline(always)]
    #[track_caller]
    fn holds(self) -> bool {
        #[inline(never)]
        #[track_caller]
        fn guard(truth: Var) {
            trial::refuse("compares active values outside an `if` that has the attribute");
            truth.guard(Location::caller(), Steering::Comparison, |tally| {
                tally.count(u64::from(truth.unguarded() > 0.0))
            });
        }
        if !self.is_constant() {
            guard(self);
        }
        self.unguarded() > 0.0
    }
}

/// Gives `note` the tally of a place in the current recording, and returns the place's index.
#[inline(always)]
pub(crate) fn at_place(source: Source, steering: Steering, note: impl FnOnce(&mut Tally)) -> Option<u32> {
    recorder::with_current(|recorder| {
        let guards = &mut *recorder.guards.borrow_mut();
        let (place, tally) = guards.at(source, steering);
        note(tally);
        place
    })
}

/// Compares, to a truth value on the tape.
trait Compare<Right> {
    fn compare<const OP: u8>(self, other: Right) -> Var;
}

macro_rules! comparisons {
    ($(|$a:ident: $left:ty, $b:ident: $right:ty| $truth:expr;)*) => {$(
        impl Compare<$right> for $left {
            #[inline(always)]
            fn compare<const OP: u8>(self, $b: $right) -> Var {
                let $a = self;
                $truth
            }
        }

        #[allow(clippy::partialeq_ne_impl, reason = "the default would lose the caller's place")]
        impl PartialEq<$right> for $left {
            comparisons!(@ $right: eq |a, b| a.compare::<{ Op::Eq as u8 }>(*b).holds(), ne |a, b| !a.eq(b));
        }

        impl PartialOrd<$right> for $left {
            #[inline]
            #[track_caller]
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                if self.lt(other) {
                    Some(Ordering::Less)
                } else if self.gt(other) {
                    Some(Ordering::Greater)
                } else {
                    self.eq(other).then_some(Ordering::Equal)
                }
            }

            comparisons!(@ $right:
                lt |a, b| a.compare::<{ Op::Lt as u8 }>(*b).holds(),
                le |a, b| a.compare::<{ Op::Le as u8 }>(*b).holds(),
                gt |a, b| b.lt(a),
                ge |a, b| b.le(a)
            );
        }
    )*};
    (@ $right:ty: $($name:ident |$a:ident, $b:ident| $body:expr),*) => {$(
        #[inline]
        #[track_caller]
        fn $name(&self, $b: &$right) -> bool {
            let $a = self;
            $body
        }
    )*};
}
comparisons! {
    |a: Var, b: Var| a.binary::<OP>(b);
    |a: Var, b: f64| a.with_constant(const { Op::ALL[OP as usize] }, b);
    |a: f64, b: Var| b.after_constant(const { Op::ALL[OP as usize] }, a);
}
