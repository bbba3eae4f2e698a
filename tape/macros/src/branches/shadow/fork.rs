//! An `if` on active values, as a closure that runs either arm, or shows what they assigned to.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, ExprIf, Stmt, parse_quote};

use super::super::condition::{self, Condition};
use super::super::{Result, blocked, own, syntax};
use super::flow::End;
use super::{Form, Obstacles, Shadow};

pub struct Fork {
    /// Declarations that the closure needs.
    pub before: TokenStream,
    pub closure: TokenStream,
    /// An arm with one ends the trial.
    pub obstacles: Obstacles,
}

impl Shadow<'_> {
    /// `arm` gives the `Exit` of arm 0 or 1. `text` is all the user's code in them.
    pub(super) fn fork(
        &mut self,
        text: &TokenStream,
        mut arm: impl FnMut(&mut Self, usize) -> Result,
    ) -> Result<Fork> {
        let (merge, sites, accesses) = (self.merge, self.sites.len(), self.accesses.len());
        // Each arm has its own variables for those that are still to be set.
        let unset = self.scope.unset_in(text)?;
        let (mut before, mut declared) = (TokenStream::new(), TokenStream::new());
        for name in &unset {
            let kind = format_ident!("type_of_{}", name, span = Span::mixed_site());
            let link = self.for_types(&quote!(#name = #kind.example()));
            before.extend(quote!(let #kind = #merge::Hint::ANY; #link));
            declared.extend(quote!(let mut #name; #link));
        }
        let arms = [0, 1].map(|index| {
            self.within(|this| {
                this.scope.level += 1;
                unset.iter().for_each(|name| this.scope.add_unset(name));
                this.with_hoisted(|this| arm(this, index))
            })
        });
        self.scope.check_borrows(text, &self.accesses[accesses..])?;
        let obstacles = arms.each_ref().map(|arm| arm.as_ref().err().cloned());
        let [then, otherwise] = arms.map(|arm| arm.unwrap_or_else(|obstacle| self.stop(&obstacle)));
        let (turn, visit) = (own("turn"), self.visit(sites));
        // The visit is last, so that the arms have settled its types.
        let closure = quote! {
            &mut |#turn| match #turn {
                #merge::Turn::Then => { #declared #then }
                #merge::Turn::Else => { #declared #otherwise }
                #visit
            }
        };
        Ok(Fork { before, closure, obstacles })
    }

    pub(super) fn fork_of(&mut self, arms: &[Vec<Stmt>; 2], end: End) -> Result<Fork> {
        let all = arms.iter().flatten();
        self.fork(&quote!(#(#all)*), |this, arm| this.flow(&arms[arm], end))
    }

    /// One whose first arm evaluates the right side of `&&`.
    pub(super) fn fork_on(&mut self, second: &Condition<'_>, text: &Expr) -> Result<Fork> {
        let merge = self.merge;
        self.fork(&text.to_token_stream(), |this, arm| match arm {
            0 => this.truth(second).map(|truth| quote!(#merge::Exit::when(#truth))),
            _ => Ok(quote!(#merge::Exit::NONE)),
        })
    }

    /// Runs a fork that is within another, to its `Exit`.
    pub(super) fn nested(&self, fork: Fork, found: &TokenStream, at: Span) -> Result {
        let (merge, level, [truth, hint]) = (self.merge, self.scope.level, ["truth", "hint"].map(own));
        let Fork { before, closure, obstacles } = fork;
        let found = match obstacles.each_ref().map(Option::as_ref) {
            [Some(obstacle), Some(_)] => return Err(obstacle.clone()),
            [None, None] => found.clone(),
            one => {
                let holds = condition::decide(merge, found, at, one);
                quote!(#merge::Truth::plain(#holds))
            }
        };
        let call = quote_spanned!(at=> #truth.fork(#level, #hint, #closure));
        Ok(quote!(({ let #truth = #found; #before #call })))
    }

    /// The arms of an `if` that stands by itself. They yield its value, or the variables that it sets first.
    pub(super) fn arms_alone(&self, node: &ExprIf, is_statement: bool) -> Result<(Form, [Vec<Stmt>; 2])> {
        let (mut names, arms) = (self.scope.unset_in(&node.to_token_stream())?, syntax::arms(node));
        if !is_statement {
            return match names.first() {
                Some(name) => blocked("both yields a value and gives a variable its first", name),
                None => Ok((Form::Value, arms)),
            };
        }
        let whole = Stmt::Expr(Expr::If(node.clone()), None);
        names.retain(|name| syntax::assigns(&whole, name));
        let yielded = (!names.is_empty()).then(|| Stmt::Expr(parse_quote!((#(#names,)*)), None));
        let arms = arms.map(|arm| [syntax::enclosed(arm)].into_iter().chain(yielded.clone()).collect());
        Ok((Form::Statement(names), arms))
    }

    /// An `if` on active values in which no jump is merged.
    pub(super) fn branch(&mut self, node: &ExprIf, condition: &Condition<'_>, is_statement: bool) -> Result {
        let (merge, hint, truth) = (self.merge, own("hint"), self.truth(condition)?);
        let (form, arms) = self.arms_alone(node, is_statement || node.else_branch.is_none())?;
        let fork = self.within(|this| {
            this.jump = None;
            this.fork_of(&arms, if form.has_value() { End::Yield } else { End::Fall })
        })?;
        let exit = self.nested(fork, &truth, node.if_token.span)?;
        // The first alternative passes on the type that is expected.
        let value = quote!(({
            let #hint = #merge::Hint::ANY;
            if #merge::never() { #hint.example() } else { #exit.value() }
        }));
        Ok(match form {
            Form::Value => value,
            Form::Statement(names) if !names.is_empty() => quote!(((#(#names,)*) = #value)),
            _ => quote!(({ let #hint = #merge::Hint::<()>::ANY; #exit; })),
        })
    }

    pub(super) fn truth(&mut self, condition: &Condition<'_>) -> Result {
        let merge = self.merge;
        Ok(match condition {
            Condition::Plain(expr) => self.value(expr).map(|holds| quote!(#merge::Truth::plain(#holds)))?,
            Condition::Comparison(binary) => condition::compare(
                merge,
                binary.op,
                [self.borrow(&binary.left)?, self.borrow(&binary.right)?],
            ),
            Condition::Not(inner) => self.truth(inner).map(|inner| quote!(#inner.opposite()))?,
            Condition::And(sides, text, at) => {
                let (first, hint) = (self.truth(&sides[0])?, own("hint"));
                let fork = self.fork_on(&sides[1], text)?;
                let exit = self.nested(fork, &first, *at)?;
                quote!(({ let #hint = #merge::Hint::<()>::ANY; #exit.yielded() }))
            }
        })
    }
}
