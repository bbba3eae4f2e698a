//! Name, formula, value and partial derivatives of every operation.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::reads::{A, B, C, NONE, R};
use super::{Number, Term, chain};

// `value` and `partials` shrink to one arm where they are inlined, but only when optimised. In a debug build,
// forced inlining would copy every arm to every use.
macro_rules! operations {
    (
        |$a:ident, $b:ident, $c:ident, $r:ident|
        $($op:ident $(steered by $steering:ident)? $name:literal $latex:literal = $value:expr;
            [$ra:expr] $da:expr $(, [$rb:expr] $db:expr)?;)*
    ) => {
        /// An elementary operation on `a`, or on `a` and `b`. A few are steered by a third operand, `c`, which
        /// gets no derivative.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = concat!("`", stringify!($value), "`")] $op,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// The lower-case name.
            pub const fn name(self) -> &'static str {
                match self { $(Op::$op => $name,)* }
            }

            /// The formula in LaTeX, with `#1`, `#2` and `#3` standing for the operands.
            pub const fn latex(self) -> &'static str {
                match self { $(Op::$op => $latex,)* }
            }

            /// The number of operands.
            #[inline(always)]
            pub const fn arity(self) -> usize {
                match self { $(Op::$op => [$ra $(, $rb)?].len() $(+ stringify!($steering).len())?,)* }
            }

            /// The result on plain numbers. Operands beyond the arity are ignored.
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub fn value_of(self, [$a, $b, $c]: [f64; 3]) -> f64 {
                match self { $(Op::$op => $value,)* }
            }

            /// Which of the operands and the result `r` each partial reads; the tape keeps just those.
            #[inline(always)]
            pub(crate) const fn reads(self) -> [u8; 2] {
                match self { $(Op::$op => [$ra, NONE $(| $rb)?],)* }
            }

            /// The derivatives of the result `r` by `a` and by `b`.
            #[cfg_attr(not(debug_assertions), inline(always))]
            pub(crate) fn partials<N: Number>(self, [$a, $b, $c, $r]: [N; 4]) -> [N; 2] {
                use Op::*;
                let ($a, $b, $c, $r) = (Term($a), Term($b), Term($c), Term($r));
                match self { $($op => [Term::<N>::from($da).0, operations!(@second $($db)?)],)* }
            }
        }
    };
    (@second) => { N::constant(0.0) };
    (@second $db:expr) => { Term::<N>::from($db).0 };
}

// The order is part of the file format: see `record::code`.
operations! { |a, b, c, r|
    Add "add" "#1 + #2" = a + b; [NONE] 1.0, [NONE] 1.0;
    Sub "sub" "#1 - #2" = a - b; [NONE] 1.0, [NONE] -1.0;
    Mul "mul" r"#1 \cdot #2" = a * b; [B] b, [A] a;
    Div "div" "#1 / #2" = a / b; [B] b.of(Recip), [B | R] -(r * b.of(Recip));
    // Only older files have these two. They do not keep `b`, and so give the whole of a tie to `a`.
    LeftMax "max" r"\max(#1, #2)" = if (b > a) | a.is_nan() { b } else { a };
        [A | R] first_if(r.with(Same, a)), [A | R] second_if(r.with(Same, a));
    LeftMin "min" r"\min(#1, #2)" = if (b < a) | a.is_nan() { b } else { a };
        [A | R] first_if(r.with(Same, a)), [A | R] second_if(r.with(Same, a));
    Lt "lt" "[#1 < #2]" = truth(a < b); [NONE] 0.0, [NONE] 0.0;
    Le "le" r"[#1 \le #2]" = truth(a <= b); [NONE] 0.0, [NONE] 0.0;
    Eq "eq" "[#1 = #2]" = truth(a == b); [NONE] 0.0, [NONE] 0.0;
    // The guard of version 1 files: 1 where a replay finds another value than the recording saw.
    Guard "guard" r"#1 \stackrel{!}{=} #2" = truth(!is_same(a, b)); [NONE] 0.0, [NONE] 0.0;
    // The halves of a selection, as derivatives and version 1 files have them. Adding -0.0 changes no number.
    When "when" r"[#1 > 0] \cdot #2" = if a > 0.0 { b } else { -0.0 }; [NONE] 0.0, [A] first_if(a);
    Unless "unless" r"[#1 \not> 0] \cdot #2" = if a > 0.0 { -0.0 } else { b }; [NONE] 0.0, [A] second_if(a);
    Pow "pow" "{#1}^{#2}" = a.powf(b); [A | B] b.with(Chain, Term(N::lower_power([a.0, b.0, r.0]))),
        [A | R] r.with(Chain, a.of(Ln));
    Powi "powi" "{#1}^{#2}" = if b < f64::from(i32::MIN) { a.powf(b) } else { a.powi(b as i32) };
        [A | B] b.with(Chain, a.with(Powi, b - 1.0)), [NONE] 0.0;
    Hypot "hypot" r"\mathrm{hypot}(#1, #2)" = a.hypot(b);
        [A | R] a.with(Chain, r.of(Recip)), [B | R] b.with(Chain, r.of(Recip));
    Atan2 "atan2" r"\mathrm{atan2}(#1, #2)" = a.atan2(b);
        [A | B] over_square(b, a.with(Hypot, b)), [A | B] -over_square(a, a.with(Hypot, b));
    // Rounding (a - r) / b gives the quotient that the remainder really used.
    Rem "rem" r"#1 \bmod #2" = a % b; [NONE] 1.0, [A | B | R] ((r - a) / b).of(Round);
    Copysign "copysign" r"\mathrm{copysign}(#1, #2)" = a.copysign(b); [A | R] a.of(Sign) * r.of(Sign), [NONE] 0.0;
    Chain "chain" r"#1 \odot #2" = chain(a, b); [B] b, [A] a;

    Neg "neg" "-#1" = -a; [NONE] -1.0;
    Square "square" "{#1}^2" = a * a; [A] a * 2.0;
    Sqrt "sqrt" r"\sqrt{#1}" = a.sqrt(); [R] 0.5 / r;
    Abs "abs" "|#1|" = a.abs(); [A] a.of(Sign);
    Recip "recip" "1 / #1" = 1.0 / a; [R] -r.of(Square);
    Exp "exp" "e^{#1}" = a.exp(); [R] r;
    Ln "ln" r"\ln #1" = a.ln(); [A] a.of(NonNegative).of(Recip);
    Sin "sin" r"\sin #1" = a.sin(); [A] a.of(Cos);
    Cos "cos" r"\cos #1" = a.cos(); [A] -a.of(Sin);
    Tan "tan" r"\tan #1" = a.tan(); [R] 1.0 + r.of(Square);
    Cbrt "cbrt" r"\sqrt[3]{#1}" = a.cbrt(); [R] (r.of(Square) * 3.0).of(Recip);
    Exp2 "exp2" "2^{#1}" = a.exp2(); [R] r * LN_2;
    ExpM1 "exp_m1" "e^{#1} - 1" = a.exp_m1(); [A] a.of(Exp);
    Log2 "log2" r"\log_2 #1" = a.log2(); [A] LOG2_E / a.of(NonNegative);
    Log10 "log10" r"\log_{10} #1" = a.log10(); [A] LOG10_E / a.of(NonNegative);
    Ln1p "ln_1p" r"\ln(1 + #1)" = a.ln_1p(); [A] (1.0 + a).of(NonNegative).of(Recip);
    Asin "asin" r"\arcsin #1" = a.asin(); [A] ((1.0 - a) * (1.0 + a)).of(Sqrt).of(Recip);
    Acos "acos" r"\arccos #1" = a.acos(); [A] -((1.0 - a) * (1.0 + a)).of(Sqrt).of(Recip);
    Atan "atan" r"\arctan #1" = a.atan(); [A] (1.0 + a.of(Square)).of(Recip);
    Sinh "sinh" r"\sinh #1" = a.sinh(); [A] a.of(Cosh);
    Cosh "cosh" r"\cosh #1" = a.cosh(); [A] a.of(Sinh);
    // 1 - r^2 would lose every digit in the tails.
    Tanh "tanh" r"\tanh #1" = a.tanh(); [A] a.of(Cosh).of(Recip).of(Square);
    Asinh "asinh" r"\mathrm{asinh}\, #1" = a.asinh(); [A] a.with(Hypot, 1.0).of(Recip);
    Acosh "acosh" r"\mathrm{acosh}\, #1" = a.acosh(); [A] ((a - 1.0).of(Sqrt) * (a + 1.0).of(Sqrt)).of(Recip);
    Atanh "atanh" r"\mathrm{atanh}\, #1" = a.atanh(); [A] ((1.0 - a) * (1.0 + a)).of(NonNegative).of(Recip);
    Floor "floor" r"\lfloor #1 \rfloor" = a.floor(); [NONE] 0.0;
    Ceil "ceil" r"\lceil #1 \rceil" = a.ceil(); [NONE] 0.0;
    Round "round" r"\mathrm{round}(#1)" = a.round(); [NONE] 0.0;
    Trunc "trunc" r"\mathrm{trunc}(#1)" = a.trunc(); [NONE] 0.0;
    Signum "signum" r"\mathrm{signum}(#1)" = a.signum(); [NONE] 0.0;
    // Unlike `signum`, 0 at 0: the slope that `abs` takes at its kink.
    Sign "sign" r"\mathrm{sign}(#1)" = if a.abs() > 0.0 { 1f64.copysign(a) } else { a }; [NONE] 0.0;
    // Keeps a logarithm's slope NaN wherever its value is.
    NonNegative "non_negative" r"{#1}_{\ge 0}" = if a < 0.0 { f64::NAN } else { a.abs() }; [A] a.of(NonNegative).of(Signum);
    StopGradient "stop_gradient" r"\mathrm{stop}(#1)" = a; [NONE] 0.0;

    // A guard. The sign of `b` is the outcome that was recorded, and its size names a place in the source.
    Branch "branch" r"\mathrm{branch}(#1)" = if (a > 0.0) == (b > 0.0) { 0.0 } else { b.abs() };
        [NONE] 0.0, [NONE] 0.0;
    Same "same" r"[#1 \equiv #2]" = truth(is_same(a, b)); [NONE] 0.0, [NONE] 0.0;
    Select steered by c "select" r"\mathrm{if}\ #3\ \mathrm{then}\ #1\ \mathrm{else}\ #2" = if c > 0.0 { a } else { b };
        [C] first_if(c), [C] second_if(c);
    // `a` is the entry that the index `c` picked from a table of `b` entries. Compiled code picks it anew.
    LookUp steered by c "look_up" r"\mathrm{entry}_{#3}(#1)" = a; [NONE] 1.0, [NONE] 0.0;
    Within "within" r"[0 \le #1 < #2]" = truth((a >= 0.0) & (a < b)); [NONE] 0.0, [NONE] 0.0;
    // `if b < a { a = b }` and its kin, which differ from `min` and `max` at ties and NaNs.
    TakeLess "take_less" r"\min\nolimits_{<}(#1, #2)" = if b < a { b } else { a };
        [A | B] second_if(b.with(Lt, a)), [A | B] first_if(b.with(Lt, a));
    TakeGreater "take_greater" r"\max\nolimits_{>}(#1, #2)" = if b > a { b } else { a };
        [A | B] second_if(a.with(Lt, b)), [A | B] first_if(a.with(Lt, b));
    TakeLessOrEqual "take_less_or_equal" r"\min\nolimits_{\le}(#1, #2)" = if b <= a { b } else { a };
        [A | B] second_if(b.with(Le, a)), [A | B] first_if(b.with(Le, a));
    TakeGreaterOrEqual "take_greater_or_equal" r"\max\nolimits_{\ge}(#1, #2)" = if b >= a { b } else { a };
        [A | B] second_if(a.with(Le, b)), [A | B] first_if(a.with(Le, b));
    // A NaN loses. Of 0.0 and -0.0 the value is `b`, as `f64` mostly has it.
    Max "max" r"\max(#1, #2)" = if (a > b) | b.is_nan() { a } else { b };
        [A | B] a.with(MaxShare, b), [A | B] 1.0 - a.with(MaxShare, b);
    Min "min" r"\min(#1, #2)" = if (a < b) | b.is_nan() { a } else { b };
        [A | B] a.with(MinShare, b), [A | B] 1.0 - a.with(MinShare, b);
    MaxShare "max_share" r"\partial_1 \max(#1, #2)" = share((a > b) | b.is_nan(), a == b); [NONE] 0.0, [NONE] 0.0;
    MinShare "min_share" r"\partial_1 \min(#1, #2)" = share((a < b) | b.is_nan(), a == b); [NONE] 0.0, [NONE] 0.0;
    // A step of a reduction. Its value does not depend on the order, and `c` is the share that goes to `b`.
    Greatest steered by c "greatest" r"\max\nolimits_{#3}(#1, #2)" =
        if a == b { f64::from_bits(a.to_bits() & b.to_bits()) } else if (a > b) | b.is_nan() { a } else { b };
        [C] 1.0 - c, [C] c;
    // The two halves of `mul_add`. A replay of the scalar tape takes `c` from the record.
    Fused steered by c "fused" r"\mathrm{fma}(#1, #2, #3)" = a.mul_add(b, c); [C] 0.0, [C] 0.0;
    WithSlope "with_slope" r"{#1}_{\partial #2}" = a; [NONE] 0.0, [NONE] 1.0;
}

impl Op {
    /// The result of an operation on one or two operands.
    #[inline(always)]
    pub fn value(self, a: f64, b: f64) -> f64 {
        self.value_of([a, b, 0.0])
    }

    /// Whether a replay is valid only where its result is zero.
    #[inline(always)]
    pub fn is_guard(self) -> bool {
        matches!(self, Op::Guard | Op::Branch)
    }

    /// The kind of running total that it can be a link of: a sum, or one of the extrema.
    #[inline(always)]
    pub(crate) fn fold(self) -> Option<Op> {
        use Op::*;
        match self {
            Add | Sub => Some(Add),
            Max | Min | TakeLess | TakeGreater | TakeLessOrEqual | TakeGreaterOrEqual => Some(self),
            _ => None,
        }
    }
}

#[inline(always)]
fn is_same(a: f64, b: f64) -> bool {
    (a.to_bits() == b.to_bits()) | (a.is_nan() & b.is_nan())
}

/// The slope by the operand that is picked where `condition` is positive.
#[inline(always)]
fn first_if<N: Number>(condition: Term<N>) -> Term<N> {
    condition.with(Op::When, 1.0)
}

/// The slope by the other one.
#[inline(always)]
fn second_if<N: Number>(condition: Term<N>) -> Term<N> {
    condition.with(Op::Unless, 1.0)
}

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

#[inline(always)]
fn share(wins: bool, ties: bool) -> f64 {
    truth(wins) + if ties { 0.5 } else { 0.0 }
}

/// `x / h^2` without overflow, and 0 at the origin.
#[inline(always)]
fn over_square<N: Number>(x: Term<N>, h: Term<N>) -> Term<N> {
    x.with(Op::Chain, h.of(Op::Recip)).with(Op::Chain, h.of(Op::Recip))
}
