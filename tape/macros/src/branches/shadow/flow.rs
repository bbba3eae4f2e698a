//! Statements that may jump or yield, as code that gives an `Exit`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprIf, Stmt, parse_quote};

use super::super::condition::{self, Condition};
use super::super::syntax::{self, always, always_in, bare};
use super::super::{Result, blocked, flags, own};
use super::Shadow;

/// What statements do when they come to their end.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// The last is their value.
    Yield,
    /// The program goes on.
    Fall,
}

/// If an arm always jumps, the arms with `rest` at the end of the other.
pub fn split(node: &ExprIf, rest: &[Stmt]) -> Option<[Vec<Stmt>; 2]> {
    let mut arms = syntax::arms(node);
    let other = 1 - arms.iter().position(|arm| always_in(arm, &|_| false))?;
    // The rest must not see the names that the condition binds.
    (other == 1 || !condition::binds(&node.cond)).then_some(())?;
    arms[other] = [syntax::enclosed(std::mem::take(&mut arms[other]))].iter().chain(rest).cloned().collect();
    Some(arms)
}

impl Shadow<'_> {
    pub(super) fn flow(&mut self, statements: &[Stmt], end: End) -> Result {
        self.within(|this| {
            let (mut code, mut statements) = (TokenStream::new(), statements.to_vec());
            for index in 0..statements.len() {
                flags::promote(this.merge, &mut statements, index, &this.scope);
                let (statement, rest) = (&statements[index], &statements[index + 1..]);
                let last = match statement {
                    Stmt::Expr(expr, None) if rest.is_empty() && end == End::Yield => {
                        this.with_hoisted(|this| this.exit(expr, end))?
                    }
                    Stmt::Expr(expr, _) if this.jump.is_some_and(|jump| jump.is_in(expr)) => {
                        this.with_hoisted(|this| this.jump_or(expr, rest, end))?
                    }
                    _ => {
                        code.extend(this.statement(statement)?);
                        continue;
                    }
                };
                return Ok(quote!(({ #code #last })));
            }
            let last = match (end, this.jump) {
                (End::Yield, None) => this.yielded(&parse_quote!(()))?,
                // A function that returns a value never gets here.
                _ => this.no_exit(),
            };
            Ok(quote!(({ #code #last })))
        })
    }

    fn no_exit(&self) -> TokenStream {
        let merge = self.merge;
        quote!(#merge::Exit::NONE)
    }

    /// A statement that may jump over `rest`, and that rest.
    fn jump_or(&mut self, expr: &Expr, rest: &[Stmt], end: End) -> Result {
        if rest.is_empty() || always(expr, &|_| false) {
            return self.exit(expr, End::Fall);
        }
        match bare(expr) {
            Expr::If(node) if let Some(arms) = split(node, rest) => self.either(node, &arms, end),
            Expr::Block(block) if block.label.is_none() && block.block.stmts.len() == 1 => {
                let [Stmt::Expr(only, _)] = &block.block.stmts[..] else {
                    return blocked("jumps from within an expression", expr);
                };
                self.jump_or(only, rest, end)
            }
            _ => {
                let first = self.exit(expr, End::Fall)?;
                self.unless_jumped(expr, &first, rest, end)
            }
        }
    }

    /// Runs `rest` where the `Exit` of a statement, `first`, has not jumped.
    pub(super) fn unless_jumped(
        &mut self,
        text: &Expr,
        first: &TokenStream,
        rest: &[Stmt],
        end: End,
    ) -> Result {
        if let Some(name) = self.scope.unset_in(&text.to_token_stream())?.first() {
            return blocked("both jumps and gives a variable its first value", name);
        }
        let exit = own("exit");
        let fork = self.fork(&quote!(#(#rest)*), |this, arm| match arm {
            0 => Ok(quote!(#exit.take())),
            _ => this.flow(rest, end),
        })?;
        if let [_, Some(obstacle)] = fork.obstacles {
            return Err(obstacle);
        }
        let second = self.nested(fork, &quote!(#exit.yielded()), text.span())?;
        let (merge, hint) = (self.merge, own("hint"));
        Ok(quote!(({ let mut #exit: #merge::Exit<_> = #hint.exit(#first); #second })))
    }

    fn either(&mut self, node: &ExprIf, arms: &[Vec<Stmt>; 2], end: End) -> Result {
        match Condition::of(&node.cond, &self.scope) {
            Some(condition) => {
                let truth = self.truth(&condition)?;
                let fork = self.fork_of(arms, end)?;
                self.nested(fork, &truth, node.if_token.span)
            }
            None => self.plain_if(&node.cond, |this, arm| this.flow(&arms[arm], end)),
        }
    }

    /// The last expression of some statements.
    fn exit(&mut self, expr: &Expr, end: End) -> Result {
        let merge = self.merge;
        match bare(expr) {
            jump if self.jump.is_some_and(|kind| kind.is(jump)) => match jump {
                Expr::Return(syn::ExprReturn { expr: Some(value), .. }) => self.exit(value, End::Yield),
                _ => Ok(quote!(#merge::Exit::when(#merge::Truth::plain(true)))),
            },
            Expr::Block(block) if block.label.is_none() => self.flow(&block.block.stmts, end),
            Expr::If(node) => self.either(node, &syntax::arms(node), end),
            Expr::Match(choice) => {
                self.choice(choice, |this, body| this.with_hoisted(|this| this.exit(body, end)))
            }
            _ if end == End::Yield => self.yielded(expr),
            _ => {
                let (effect, exit) = (self.expression(expr, true)?, self.no_exit());
                Ok(quote!(({ #effect; #exit })))
            }
        }
    }

    /// The type is checked before the value is computed, so a call that gives no numbers is never made.
    fn yielded(&mut self, expr: &Expr) -> Result {
        if syntax::is_no_number(expr) {
            return blocked("yields an error, or something other than numbers", expr);
        }
        let (merge, [hint, kind, compute, function]) =
            (self.merge, ["hint", "kind", "compute", "function"].map(own));
        let is_call = syntax::callee(expr).is_some_and(|name| !syntax::is_capital(&name));
        let value = match bare(expr) {
            // One that never returns, such as one that ends the process, would take any type.
            Expr::Call(call) if is_call && !self.is_variable(&call.func) => {
                let (path, arguments) = (self.value(&call.func)?, self.arguments(expr, &call.args)?);
                let kinds = arguments.iter().map(|_| quote!(_));
                let check = (arguments.len() <= 12).then(|| {
                    quote_spanned!(expr.span()=> #merge::Callee::<_, (#(#kinds,)*)>::of(&#function).must_yield();)
                });
                quote!({ let #function = #path; #check #function(#(#arguments),*) })
            }
            _ => self.value(expr)?,
        };
        let gate = if syntax::has_open_type(expr) { "real_gate" } else { "probe_gate" };
        let gate = proc_macro2::Ident::new(gate, expr.span());
        let call = is_call.then(|| quote_spanned!(expr.span()=> .for_call()));
        let gate = quote_spanned!(expr.span()=> #kind.#gate() #call);
        let link = self.for_types(&quote!(#hint.is(#kind)));
        Ok(quote!(({
            let #kind = #merge::Hint::ANY;
            #link
            let #compute = #kind.later(|| #value);
            #merge::Exit::with(#gate.pass(#compute()))
        })))
    }
}
