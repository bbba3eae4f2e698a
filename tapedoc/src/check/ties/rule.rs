//! Where each operation has no derivative.

use tape::record::{Op, Step};

use crate::check::uses::{is_extremum, is_stepwise};

/// Whether a record sits on a tie or singular point. The greater of two is their "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tied {
    No,
    Unknown,
    Yes,
}

impl From<Option<bool>> for Tied {
    #[inline(always)]
    fn from(answer: Option<bool>) -> Self {
        answer.map_or(Tied::Unknown, |is_tied| if is_tied { Tied::Yes } else { Tied::No })
    }
}

/// The three operands and the result, where they are known.
pub(super) type Values = [Option<f64>; 4];

/// Which operand is the condition or index. Whether it is at a tie depends on the records that made it.
#[inline(always)]
pub(super) fn steering_side(op: Op) -> Option<usize> {
    match op {
        Op::Branch | Op::Guard | Op::When | Op::Unless => Some(0),
        Op::Select | Op::LookUp => Some(2),
        _ => None,
    }
}

/// For an operation that no other operand steers. `are_one` says that `a` and `b` are the same value of the tape.
#[inline(always)]
pub(super) fn is_tied(step: &Step, [a, b, c, result]: Values, are_one: bool) -> Tied {
    use Op::*;
    let (op, [a_id, b_id, _]) = (step.op(), step.operand_ids());
    let is = |value: Option<f64>, test: fn(f64) -> bool| Tied::from(value.map(test));
    let is_zero = |value| is(value, |value| value == 0.0);
    let if_active = |id: u64, tied: Tied| if id == 0 { Tied::No } else { tied };
    match op {
        Greatest => is(c, |share| share.fract() != 0.0),
        _ if is_extremum(op) || matches!(op, Lt | Le | Eq) => match (a, b, result) {
            _ if are_one => Tied::No,
            (Some(a), Some(b), _) => Some(a == b && a.is_finite()).into(),
            (Some(a), None, Some(result)) if is_extremum(op) && a != result => Tied::No,
            _ => Tied::Unknown,
        },
        Abs | Signum | Sign | Ln | Log2 | Log10 => is_zero(a),
        Sqrt | Cbrt | Hypot => is_zero(result),
        Copysign => if_active(a_id, is_zero(a)).max(if_active(b_id, is_zero(b))),
        Recip => is(result, f64::is_infinite),
        Div => if_active(b_id, is_zero(b)),
        Pow | Powi if b_id == 0 => is_zero(a).min(is(b, |b| b < 0.0 || b.fract() != 0.0)),
        Pow => is_zero(a),
        // The origin, and the cut.
        Atan2 => is_zero(a).min(is(b, |b| b <= 0.0)),
        Ln1p => is(a, |a| a == -1.0),
        Asin | Acos | Acosh | Atanh => is(a, |a| a.abs() == 1.0),
        Floor | Ceil => is(a, |a| a.fract() == 0.0),
        Trunc => is(a, |a| a.fract() == 0.0 && a != 0.0),
        Round => is(a, |a| a.fract().abs() == 0.5),
        Rem => is_zero(result).min(is(a, |a| a != 0.0)),
        _ => Tied::No,
    }
}

/// What a tie in this operation is called.
pub(super) fn noun(op: Op) -> &'static str {
    use Op::*;
    match op {
        _ if is_extremum(op) || steering_side(op).is_some() => "tie",
        Abs | Hypot => "kink",
        _ if is_stepwise(op) || matches!(op, Rem | Copysign) => "step",
        _ => "singular point",
    }
}
