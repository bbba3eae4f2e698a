//! Copies the arms of an `if` into code that can run whether or not the program would have run them.
//!
//! A shadow compiles whenever the original does, only reads what is outside it, and notes each assignment so
//! that it can be taken back. What it cannot do so is an [`Obstacle`], and the `if` stays a guard.
//!
//! | module | copies |
//! |---|---|
//! | `fork` | an `if`, as a closure with both arms |
//! | `flow` | statements that may jump or yield, as an `Exit` |
//! | `value` | other statements and expressions |
//! | `place` | uses of the variables outside the closure |

mod flow;
mod fork;
mod place;
mod value;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, ExprIf, Stmt};

use super::condition::Condition;
use super::scope::{Access, Scope};
use super::syntax::Jump;
use super::{Obstacle, Result, own};
use flow::End;
use fork::Fork;
use place::Site;

/// What a merged `if` stands for.
pub enum Form {
    Value,
    /// A statement that gives these variables their first values.
    Statement(Vec<Ident>),
    /// Itself and the rest of the body.
    Rest(Jump),
}

impl Form {
    pub fn has_value(&self) -> bool {
        match self {
            Form::Statement(names) => !names.is_empty(),
            Form::Rest(jump) => *jump == Jump::Return,
            Form::Value => true,
        }
    }
}

/// Code that reads `truth` and `hint`, and gives the `Exit` of an `if` that could be merged.
pub struct Region {
    pub form: Form,
    pub code: TokenStream,
}

/// Those of the two arms.
type Obstacles = [Option<Obstacle>; 2];

pub struct Shadow<'a> {
    merge: &'a TokenStream,
    scope: Scope,
    /// The jump that can be merged here.
    jump: Option<Jump>,
    sites: Vec<Site>,
    accesses: Vec<Access>,
    /// Declarations that must come before the current statement.
    hoisted: TokenStream,
    /// How many have been made up.
    names: usize,
}

impl<'a> Shadow<'a> {
    pub fn new(merge: &'a TokenStream, scope: &Scope) -> Self {
        let (sites, accesses, hoisted) = (Vec::new(), Vec::new(), TokenStream::new());
        Shadow { merge, scope: scope.clone(), jump: None, sites, accesses, hoisted, names: 0 }
    }

    /// That of an `if` in which no jump is merged.
    pub fn alone(mut self, node: &ExprIf, is_statement: bool) -> std::result::Result<Region, Obstacles> {
        let found = self.arms_alone(node, is_statement).and_then(|(form, arms)| {
            let end = if form.has_value() { End::Yield } else { End::Fall };
            Ok((form, self.fork_of(&arms, end)?))
        });
        self.region(found, &own("truth"), node.if_token.span)
    }

    /// That of an `if` and the `rest` of the body that it may jump out of.
    pub fn with_rest(
        mut self,
        node: &ExprIf,
        is_statement: bool,
        jump: Jump,
        rest: &[Stmt],
    ) -> std::result::Result<Region, Obstacles> {
        self.jump = Some(jump);
        let (at, form, truth) = (node.if_token.span, Form::Rest(jump), own("truth"));
        let end = if form.has_value() { End::Yield } else { End::Fall };
        if let Some(arms) =
            if is_statement { flow::split(node, rest) } else { Some(super::syntax::arms(node)) }
        {
            let fork = self.fork_of(&arms, end);
            return self.region(fork.map(|fork| (form, fork)), &truth, at);
        }
        // Both arms may go on to the rest, which must not be copied twice. So it is a second fork in one trial.
        let (merge, whole) = (self.merge, Expr::If(node.clone()));
        let fork = self.fork(&quote!(#node #(#rest)*), |this, arm| match arm {
            0 => {
                let first = this.fork_of(&super::syntax::arms(node), End::Fall)?;
                let first = this.nested(first, &quote!(#truth), at)?;
                this.unless_jumped(&whole, &first, rest, end)
            }
            _ => Ok(quote!(#merge::Exit::NONE)),
        });
        self.region(fork.map(|fork| (form, fork)), &quote!(#merge::Truth::plain(true)), at)
    }

    /// That of the right side of `&&`.
    pub fn second_part(mut self, second: &Condition<'_>, text: &Expr, at: Span) -> Result {
        let fork = self.fork_on(second, text).map(|fork| (Form::Value, fork));
        let (merge, hint) = (self.merge, own("hint"));
        let region = self.region(fork, &own("truth"), at);
        let code = region.map_err(|[a, b]| a.or(b).expect("an arm has an obstacle"))?.code;
        Ok(quote!({ let #hint = #merge::Hint::ANY; #code }))
    }

    fn region(
        &self,
        found: Result<(Form, Fork)>,
        truth: &impl quote::ToTokens,
        at: Span,
    ) -> std::result::Result<Region, Obstacles> {
        let (form, fork) = found.map_err(|obstacle| [Some(obstacle.clone()), Some(obstacle)])?;
        if fork.obstacles.iter().any(Option::is_some) {
            return Err(fork.obstacles);
        }
        let (Fork { before, closure, .. }, merge, hint) = (fork, self.merge, own("hint"));
        let stores = self.sites.iter().filter_map(|site| site.store.as_ref());
        let call = quote_spanned!(at=> #truth.region(#hint, #closure));
        Ok(Region { form, code: quote!(({ #(let mut #stores = #merge::Vec::new();)* #before #call })) })
    }

    /// Runs `work` in a scope of its own. If it fails, it leaves no trace.
    fn within<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (scope, jump, hoisted) = (self.scope.clone(), self.jump, self.hoisted.clone());
        let (sites, accesses) = (self.sites.len(), self.accesses.len());
        let outcome = work(self);
        (self.scope, self.jump) = (scope, jump);
        if outcome.is_err() {
            self.sites.truncate(sites);
            self.accesses.truncate(accesses);
            self.hoisted = hoisted;
        }
        outcome
    }

    /// The code of `work`, after the declarations that it hoists.
    fn with_hoisted(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let outer = std::mem::take(&mut self.hoisted);
        let code = work(self);
        let hoisted = std::mem::replace(&mut self.hoisted, outer);
        code.map(|code| quote!(#hoisted #code))
    }

    /// The arms' code, where one with an obstacle ends the trial. Fails if all have one.
    fn alternatives(&self, arms: Vec<Result>) -> Result<Vec<TokenStream>> {
        match arms.first() {
            Some(Err(obstacle)) if arms.iter().all(Result::is_err) => Err(obstacle.clone()),
            _ => {
                Ok(arms.into_iter().map(|arm| arm.unwrap_or_else(|obstacle| self.stop(&obstacle))).collect())
            }
        }
    }

    fn stop(&self, Obstacle { why, at }: &Obstacle) -> TokenStream {
        let merge = self.merge;
        quote_spanned!(*at=> #merge::Stop(#why).here())
    }

    /// Code that ties types together. It is unreachable, so it ties no lifetimes, and moves nothing.
    fn for_types(&self, code: &TokenStream) -> TokenStream {
        let merge = self.merge;
        quote!(if #merge::never() { loop {}; #code; })
    }
}
