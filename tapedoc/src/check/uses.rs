//! What becomes of each value.

use tape::record::{Op, Step};

/// How much of a value gets to an output, on the way that lets most through.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    None,
    /// Nothing, as a selection drops it. At other inputs it might not.
    Dropped,
    /// It has a say in the output, but gets no derivative, as in a comparison.
    Value,
    Derivative,
}

/// Two bits for each id. Ids beyond its length have no use.
#[derive(Default)]
pub(super) struct Uses(Vec<u64>);

impl Uses {
    pub fn new(ids: u64) -> Self {
        Uses(vec![0; ids.div_ceil(32) as usize])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> Use {
        match self.0.get((id / 32) as usize).map_or(0, |word| word >> (id % 32 * 2) & 3) {
            0 => Use::None,
            1 => Use::Dropped,
            2 => Use::Value,
            _ => Use::Derivative,
        }
    }

    #[inline(always)]
    pub fn set(&mut self, id: u64, to: Use) {
        if let Some(word) = self.0.get_mut((id / 32) as usize) {
            *word = *word & !(3 << (id % 32 * 2)) | (to as u64) << (id % 32 * 2);
        }
    }

    /// Takes in one more use. Constants, whose id is 0, have none.
    #[inline(always)]
    pub fn raise(&mut self, id: u64, to: Use) {
        if id != 0 {
            self.set(id, self.get(id).max(to));
        }
    }
}

/// What a step makes of each operand, going by the values that the tape keeps.
#[inline(always)]
pub(super) fn of_operands(step: &Step) -> [Use; 3] {
    use Use::{Derivative, Dropped, Value};
    let [a, b, c, result] = step.values();
    let is_positive = |value: Option<f64>| value.is_some_and(|value| value > 0.0);
    let taken_if = |is_taken: bool| if is_taken { Derivative } else { Dropped };
    let [first, second] = match step.op() {
        Op::Select => [taken_if(is_positive(c)), taken_if(!is_positive(c))],
        Op::When => [Value, taken_if(is_positive(a))],
        Op::Unless => [Value, taken_if(!is_positive(a))],
        Op::Copysign => [Derivative, Value],
        Op::WithSlope => [Value, Derivative],
        Op::Greatest => {
            [c != Some(1.0), c != Some(0.0)].map(|shares| if shares { Derivative } else { Value })
        }
        Op::Max | Op::Min if a == b => [Derivative; 2],
        op if is_stepwise(op) || op.is_guard() || matches!(op, Op::StopGradient | Op::Fused) => [Value; 2],
        op if is_extremum(op) => {
            let result = result.or_else(|| Some(op.value(a?, b?)));
            if a.map(f64::to_bits) == result.map(f64::to_bits) {
                [Derivative, Value]
            } else {
                [Value, Derivative]
            }
        }
        _ => [Derivative; 2],
    };
    [first, second, Value]
}

/// Whether its result stays the same under small changes of its operands, except at a tie.
#[inline(always)]
pub(super) fn is_stepwise(op: Op) -> bool {
    use Op::*;
    matches!(op, Lt | Le | Eq | Same | Within | Floor | Ceil | Round | Trunc | Signum | Sign)
}

#[inline(always)]
pub(super) fn is_extremum(op: Op) -> bool {
    use Op::*;
    matches!(op, Max | Min | LeftMax | LeftMin | Greatest)
        || matches!(op, TakeLess | TakeGreater | TakeLessOrEqual | TakeGreaterOrEqual)
}
