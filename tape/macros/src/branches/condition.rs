//! A condition, as the comparisons in it that may be on active values.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{BinOp, Expr, ExprBinary, ExprUnary, UnOp};

use super::scope::Scope;
use super::syntax::{bare, is_comparison};
use super::{Obstacle, own};

pub enum Condition<'a> {
    /// A `bool` like any other.
    Plain(&'a Expr),
    Comparison(&'a ExprBinary),
    Not(Box<Self>),
    /// Both hold. The expression is the second's.
    And(Box<[Self; 2]>, &'a Expr, Span),
}

impl<'a> Condition<'a> {
    /// `None` if no active value can be compared in it, or if it binds names.
    pub fn of(expr: &'a Expr, scope: &Scope) -> Option<Self> {
        let not = |inner| Condition::Not(Box::new(inner));
        match bare(expr) {
            Expr::Unary(ExprUnary { op: UnOp::Not(_), expr, .. }) => Condition::of(expr, scope).map(not),
            Expr::Binary(binary) if is_comparison(binary.op) => {
                let is_passive = scope.is_passive(&binary.left) || scope.is_passive(&binary.right);
                (!is_passive).then_some(Condition::Comparison(binary))
            }
            Expr::Binary(ExprBinary { left, op: op @ (BinOp::And(_) | BinOp::Or(_)), right, .. }) => {
                let [a, b] = [left, right].map(|side| Condition::of(side, scope));
                ((a.is_some() || b.is_some()) && !binds(expr)).then_some(())?;
                let sides = [a.unwrap_or(Condition::Plain(left)), b.unwrap_or(Condition::Plain(right))];
                Some(match op {
                    BinOp::Or(or) => not(Condition::And(Box::new(sides.map(not)), right, or.spans[0])),
                    _ => Condition::And(Box::new(sides), right, syn::spanned::Spanned::span(op)),
                })
            }
            _ => None,
        }
    }
}

pub fn binds(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(both) => binds(&both.left) || binds(&both.right),
        _ => false,
    }
}

/// The `Truth` of a comparison, given references to its sides.
pub fn compare(merge: &TokenStream, op: BinOp, sides: [TokenStream; 2]) -> TokenStream {
    let name = match op {
        BinOp::Lt(_) => quote!(Lt),
        BinOp::Le(_) => quote!(Le),
        BinOp::Gt(_) => quote!(Gt),
        BinOp::Ge(_) => quote!(Ge),
        BinOp::Eq(_) => quote!(Eq),
        _ => quote!(Ne),
    };
    let [a, b, plain] = ["a", "b", "plain"].map(own);
    quote! {
        (match (#(#sides),*) {
            (#a, #b) => {
                // This comes first, as it may be what gives a side its type.
                let #plain = || #merge::Truth::plain(*#a #op *#b);
                #merge::Truth::compare(#merge::Comparison::#name, #merge::Pair::of(#a, #b).probe_sides())
                    .unwrap_or_else(#plain)
            }
        })
    }
}

/// Guards a `Truth`, and gives its `bool`. Each arm may have an obstacle.
pub fn decide(
    merge: &TokenStream,
    truth: &TokenStream,
    at: Span,
    arms: [Option<&Obstacle>; 2],
) -> TokenStream {
    let obstacle = match arms[0].or(arms[1]) {
        Some(Obstacle { why, at }) => {
            let why = format!("{why} (line {})", at.unwrap().line());
            quote!(::core::option::Option::Some(#why))
        }
        None => quote!(::core::option::Option::None),
    };
    let act = arms.map(|arm| arm.is_some());
    let arms = quote!(&#merge::Arms { obstacle: #obstacle, act: [#(#act),*] });
    quote_spanned!(at=> #truth.decide(#arms))
}
