//! The outcome of a condition, which may be one that a replay can change.

use castaway::cast;

use crate::Var;
use crate::op::Op;
use crate::record::recorder;

/// A comparison operator.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Comparison {
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
}

/// What is known of an `if` from its text: why it cannot be merged, if so, and which arms do more than compute.
#[allow(missing_docs)]
pub struct Arms {
    pub obstacle: Option<&'static str>,
    pub act: [bool; 2],
}

/// The outcome of a condition.
#[derive(Clone, Copy)]
pub struct Truth {
    pub(super) holds: bool,
    pub(super) form: Form,
    /// Whether it is the opposite of what `form` says.
    pub(super) negated: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// No active value had a part in it.
    Plain,
    /// Those that had are guarded.
    Guarded,
    /// A comparison that is not on the tape yet, since a selection may take it in.
    Compared(Op, [Var; 2]),
    /// 1 or 0, on the tape.
    Recorded(Var),
}

#[inline(always)]
fn number<A: ?Sized>(a: &A) -> Option<Var> {
    cast!(a, &Var).ok().copied().or_else(|| cast!(a, &f64).ok().copied().map(Var::constant))
}

impl Truth {
    /// One that no replay changes.
    #[inline(always)]
    pub const fn plain(holds: bool) -> Self {
        Truth { holds, form: Form::Plain, negated: false }
    }

    /// `None` unless both are `Var`s or `f64`s, which is known when this is compiled.
    #[inline(always)]
    pub fn compare<A: ?Sized, B: ?Sized>(comparison: Comparison, (a, b): (&A, &B)) -> Option<Self> {
        let (a, b) = (number(a)?, number(b)?);
        let (op, [a, b]) = match comparison {
            Comparison::Lt => (Op::Lt, [a, b]),
            Comparison::Le => (Op::Le, [a, b]),
            Comparison::Gt => (Op::Lt, [b, a]),
            Comparison::Ge => (Op::Le, [b, a]),
            Comparison::Eq | Comparison::Ne => (Op::Eq, [a, b]),
        };
        let negated = matches!(comparison, Comparison::Ne);
        let holds = (op.value(a.unguarded(), b.unguarded()) > 0.0) != negated;
        let is_plain = a.is_constant() && b.is_constant();
        Some(if is_plain {
            Truth::plain(holds)
        } else {
            Truth { holds, form: Form::Compared(op, [a, b]), negated }
        })
    }

    pub(crate) fn recorded(truth: Var) -> Self {
        let form = if truth.is_constant() { Form::Plain } else { Form::Recorded(truth) };
        Truth { holds: truth.unguarded() > 0.0, form, negated: false }
    }

    /// Its opposite.
    #[inline(always)]
    #[must_use]
    pub fn opposite(self) -> Self {
        Truth { holds: !self.holds, negated: !self.negated, ..self }
    }

    /// Itself, as the rest of a condition whose first part has been decided.
    #[inline(always)]
    #[must_use]
    pub fn after(self, first: Truth) -> Self {
        match (self.form, first.form) {
            (Form::Plain, Form::Guarded | Form::Compared(..) | Form::Recorded(_)) => {
                Truth { form: Form::Guarded, ..self }
            }
            _ => self,
        }
    }

    /// Whether a replay may change it, and the current recording merges branches.
    #[inline(always)]
    pub fn is_open(self) -> bool {
        cfg!(panic = "unwind") && self.fixed().is_none() && recorder::is_merging()
    }

    /// Its outcome, if no replay changes that.
    #[inline(always)]
    pub(super) fn fixed(self) -> Option<bool> {
        matches!(self.form, Form::Plain | Form::Guarded).then_some(self.holds)
    }

    /// What `form` says, as 1 or 0 on the tape.
    #[inline(always)]
    pub(super) fn record(&mut self) -> Var {
        let truth = match self.form {
            Form::Plain | Form::Guarded => return Var::constant(f64::from(self.holds != self.negated)),
            Form::Recorded(truth) => truth,
            Form::Compared(op, [a, b]) => a.apply(op, b),
        };
        self.form = Form::Recorded(truth);
        truth
    }

    /// `a` where it holds, else `b`.
    pub(super) fn choose(&mut self, a: Var, b: Var) -> Var {
        let truth = self.record();
        if self.negated { truth.choose(b, a) } else { truth.choose(a, b) }
    }

    /// The same for truths.
    pub(super) fn either(&mut self, mut a: Truth, mut b: Truth) -> Truth {
        match (self.fixed(), a.fixed(), b.fixed()) {
            (Some(holds), ..) => {
                if holds {
                    a
                } else {
                    b
                }
            }
            (_, Some(first), Some(second)) if first == second => a,
            (_, Some(first), Some(_)) => {
                if first {
                    *self
                } else {
                    self.opposite()
                }
            }
            _ => {
                // Both are brought to the sign of one that is open, which mostly spares a negation.
                let negated = if a.fixed().is_none() { a.negated } else { b.negated };
                let [a, b] = [&mut a, &mut b].map(|truth| match truth.record() {
                    same if truth.negated == negated => same,
                    other => other.apply(Op::Eq, Var::constant(0.0)),
                });
                let chosen = Truth::recorded(self.choose(a, b));
                if negated { chosen.opposite() } else { chosen }
            }
        }
    }
}
