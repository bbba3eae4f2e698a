//! Statements and expressions in which no jump is merged, as code of the same type.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, ExprMatch, Item, Local, Macro, Pat, Stmt, Token, parse_quote_spanned};

use super::super::condition::Condition;
use super::super::scope::bindings;
use super::super::syntax::{self, Jump, bare};
use super::super::{Obstacle, Result, blocked, flags, own};
use super::Shadow;
use super::flow::End;

impl Shadow<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Result {
        self.expression(expr, false)
    }

    pub(super) fn statement(&mut self, statement: &Stmt) -> Result {
        let text = statement.to_token_stream();
        if text.to_string().starts_with('#') && syntax::mentions(text.clone(), "cfg") {
            return blocked("has a statement that is compiled on a condition", statement);
        }
        let code = self.with_hoisted(|this| match statement {
            Stmt::Local(local) => this.declaration(local),
            Stmt::Item(Item::Use(_) | Item::Const(_)) => Ok(text),
            Stmt::Item(item) => blocked("declares an item", item),
            Stmt::Macro(call) => this.assertion(&call.mac).map(|code| quote!(#code;)),
            Stmt::Expr(expr, _) => this.expression(expr, true).map(|code| quote!(#code;)),
        });
        self.scope.pass(statement);
        code
    }

    fn declaration(&mut self, Local { pat, init, .. }: &Local) -> Result {
        let Some(init) = init else { return Ok(quote!(let #pat;)) };
        // Its type may come only from a statement that is not copied.
        let is_empty = matches!(bare(&init.expr), Expr::Call(call) if call.args.is_empty())
            && syntax::callee(&init.expr).is_some_and(|name| name == "new")
            || syntax::ident(&init.expr).is_some_and(|name| name == "None");
        if is_empty && !matches!(pat, Pat::Type(_)) {
            return blocked("declares an empty variable without its type", pat);
        }
        let value = self.matched(&init.expr, [pat], init.diverge.is_some())?;
        let otherwise = init.diverge.as_ref().map(|(word, _)| {
            let stop = self.stop(&Obstacle { why: "leaves by `let ... else`", at: word.span });
            quote!(else { #stop })
        });
        Ok(quote!(let #pat = (#value) #otherwise;))
    }

    /// A value for patterns to take apart. It is a copy, so they may not refer into it.
    fn matched<'p>(
        &mut self,
        expr: &Expr,
        patterns: impl IntoIterator<Item = &'p Pat>,
        may_fail: bool,
    ) -> Result {
        for pattern in patterns {
            let is_slice = may_fail && matches!((pattern, bare(expr)), (Pat::Slice(_), Expr::Unary(_)));
            if is_slice || bindings(pattern).iter().any(|name| name.by_ref.is_some()) {
                return blocked("has a pattern that borrows", pattern);
            }
        }
        self.value(expr)
    }

    fn assertion(&mut self, call: &Macro) -> Result {
        let Some(arguments) = syntax::assertion(call) else { return blocked("calls a macro", &call.path) };
        let (holds, at) = (&arguments[0], call.path.span());
        let test = self.expression(&parse_quote_spanned!(at=> if #holds {} else { panic!() }), true)?;
        Ok(if call.path.is_ident("assert") {
            test
        } else {
            quote!(if ::core::cfg!(debug_assertions) { #test })
        })
    }

    /// The value of a statement is dropped.
    pub(super) fn expression(&mut self, expr: &Expr, is_statement: bool) -> Result {
        match expr {
            Expr::Lit(_) | Expr::Const(_) => Ok(expr.to_token_stream()),
            Expr::Paren(_) | Expr::Group(_) => {
                self.expression(bare(expr), is_statement).map(|code| quote!((#code)))
            }
            Expr::Path(_) => self.read(expr),
            _ if syntax::base(expr).is_some() => self.read(expr),
            Expr::Reference(reference) if reference.mutability.is_some() => self.borrow_mut(&reference.expr),
            Expr::Reference(reference) => self.borrow(&reference.expr),
            Expr::Assign(assignment) => self.assign(&assignment.left, None, &assignment.right),
            Expr::Binary(binary) if syntax::is_assignment(binary.op) => {
                self.assign(&binary.left, Some(binary.op), &binary.right)
            }
            Expr::Binary(binary) if syntax::is_comparison(binary.op) => {
                let (a, op, b) = (self.borrow(&binary.left)?, binary.op, self.borrow(&binary.right)?);
                Ok(quote_spanned!(op.span()=> *#a #op *#b))
            }
            Expr::Call(_) | Expr::MethodCall(_) if is_statement => {
                blocked("calls a function for its effect", expr)
            }
            Expr::Call(call) => {
                let (function, arguments) = (self.function(&call.func)?, self.arguments(expr, &call.args)?);
                Ok(quote!(#function(#(#arguments),*)))
            }
            Expr::MethodCall(call) => {
                let syn::ExprMethodCall { method, turbofish, .. } = call;
                let (receiver, arguments) = (self.receiver(call)?, self.arguments(expr, &call.args)?);
                Ok(quote_spanned!(method.span()=> #receiver.#method #turbofish(#(#arguments),*)))
            }
            Expr::Block(block) if block.label.is_none() => self.block(&block.block.stmts, is_statement),
            Expr::If(node) => match Condition::of(&node.cond, &self.scope) {
                Some(condition) => self.branch(node, &condition, is_statement),
                None => {
                    let (arms, is_statement) =
                        (syntax::arms(node), is_statement || node.else_branch.is_none());
                    self.plain_if(&node.cond, |this, arm| this.block(&arms[arm], is_statement))
                }
            },
            Expr::Match(choice) => {
                self.choice(choice, |this, body| this.block(&[Stmt::Expr(body.clone(), None)], is_statement))
            }
            Expr::ForLoop(each) => self.each(each),
            Expr::Closure(closure) if closure.capture.is_none() && closure.asyncness.is_none() => self
                .within(|this| {
                    closure.inputs.iter().for_each(|input| _ = this.scope.bind(input, None));
                    let (syn::ExprClosure { inputs, output, .. }, body) =
                        (closure, this.value(&closure.body)?);
                    Ok(quote!(|#inputs| #output { #body }))
                }),
            Expr::Repeat(array) => {
                let (item, len) = (self.value(&array.expr)?, &array.len);
                Ok(quote!([#item; #len]))
            }
            Expr::Array(_) | Expr::Tuple(_) | Expr::Struct(_) | Expr::Range(_) => self.operands(expr),
            Expr::Unary(_) | Expr::Binary(_) | Expr::Cast(_) => self.operands(expr),
            Expr::Macro(call) => self.assertion(&call.mac),
            Expr::Try(attempt) => blocked("may return an error by `?`", &attempt.question_token),
            Expr::Return(jump) if jump.expr.as_deref().is_some_and(syntax::is_no_number) => {
                blocked("returns an error, or something other than numbers", expr)
            }
            Expr::Return(_) => blocked("returns from within a loop or an expression", expr),
            Expr::Break(_) | Expr::Continue(_) => blocked("leaves a loop", expr),
            Expr::While(_) | Expr::Loop(_) => {
                blocked("has a loop that may not end; only `for` is merged", expr)
            }
            _ => blocked("has unsafe or asynchronous code, a label, or a `move` closure", expr),
        }
    }

    /// The same expression, of the shadows of its operands.
    fn operands(&mut self, expr: &Expr) -> Result {
        struct Operands<'s, 'a>(&'s mut Shadow<'a>, Result<()>);
        impl VisitMut for Operands<'_, '_> {
            fn visit_expr_mut(&mut self, expr: &mut Expr) {
                self.1 =
                    self.1.clone().and_then(|()| self.0.value(expr)).map(|code| *expr = Expr::Verbatim(code));
            }

            fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
                field.colon_token.get_or_insert_default();
                self.visit_expr_mut(&mut field.expr);
            }

            fn visit_type_mut(&mut self, _: &mut syn::Type) {}
            fn visit_path_mut(&mut self, _: &mut syn::Path) {}
        }
        let (mut copy, mut operands) = (expr.clone(), Operands(self, Ok(())));
        visit_mut::visit_expr_mut(&mut operands, &mut copy);
        operands.1.map(|()| copy.into_token_stream())
    }

    pub(super) fn arguments(
        &mut self,
        call: &Expr,
        all: &Punctuated<Expr, Token![,]>,
    ) -> Result<Vec<TokenStream>> {
        let has_text =
            all.iter().any(syntax::is_text) && syntax::callee(call).is_some_and(|name| name != "expect");
        if has_text || syntax::is_action(call) {
            return blocked("calls a function that seems to have an effect", call);
        }
        all.iter().map(|argument| self.value(argument)).collect()
    }

    fn block(&mut self, statements: &[Stmt], is_statement: bool) -> Result {
        let has_tail = !is_statement && matches!(statements.last(), Some(Stmt::Expr(_, None)));
        self.within(|this| {
            let (mut code, mut statements, sites) =
                (TokenStream::new(), statements.to_vec(), this.sites.len());
            for index in 0..statements.len() - usize::from(has_tail) {
                flags::promote(this.merge, &mut statements, index, &this.scope);
                code.extend(this.statement(&statements[index])?);
            }
            // The tail may yield a reference, so what it hoists leaves the block, unless writes are in the way.
            let tail = match statements.last().filter(|_| has_tail) {
                Some(Stmt::Expr(tail, _)) if this.sites.len() > sites => {
                    this.with_hoisted(|this| this.value(tail))?
                }
                Some(Stmt::Expr(tail, _)) => this.value(tail)?,
                _ => TokenStream::new(),
            };
            Ok(quote!(({ #code #tail })))
        })
    }

    /// An `if` that no replay can change.
    pub(super) fn plain_if(
        &mut self,
        condition: &Expr,
        mut arm: impl FnMut(&mut Self, usize) -> Result,
    ) -> Result {
        let (test, then) =
            self.within(|this| Ok((this.test(condition)?, this.within(|this| arm(this, 0)))))?;
        let otherwise = self.within(|this| arm(this, 1));
        let arms = self.alternatives(vec![then, otherwise])?;
        Ok(quote!((if #test #({ #arms })else*)))
    }

    /// A condition that may bind names.
    fn test(&mut self, condition: &Expr) -> Result {
        match condition {
            Expr::Let(test) => {
                let (pattern, value) = (&test.pat, self.matched(&test.expr, [&*test.pat], true)?);
                self.scope.bind(pattern, Some(&test.expr));
                Ok(quote_spanned!(test.let_token.span=> let #pattern = (#value)))
            }
            Expr::Binary(syn::ExprBinary { left, op: op @ BinOp::And(_), right, .. }) => {
                let (first, second) = (self.test(left)?, self.test(right)?);
                Ok(quote!(#first #op #second))
            }
            _ => self.value(condition).map(|holds| quote!((#holds))),
        }
    }

    pub(super) fn choice(
        &mut self,
        choice: &ExprMatch,
        mut body: impl FnMut(&mut Self, &Expr) -> Result,
    ) -> Result {
        let value = self.matched(&choice.expr, choice.arms.iter().map(|arm| syntax::head(arm).0), true)?;
        let (mut heads, mut bodies) = (Vec::new(), Vec::new());
        for arm @ syn::Arm { attrs, body: own, .. } in &choice.arms {
            let (pat, guard) = syntax::head(arm);
            self.within(|this| {
                this.scope.bind(pat, Some(&choice.expr));
                let guard = guard.map(|guard| this.test(guard)).transpose()?.into_iter();
                heads.push(quote!(#(#attrs)* #pat #(if #guard)*));
                bodies.push(this.within(|this| body(this, own)));
                Ok(())
            })?;
        }
        let bodies = self.alternatives(bodies)?;
        Ok(quote!((match (#value) { #(#heads => { #bodies })* })))
    }

    fn each(&mut self, each: &syn::ExprForLoop) -> Result {
        let (merge, pattern, hint) = (self.merge, &each.pat, own("hint"));
        let items = self.value(&each.expr)?;
        let body = self.within(|this| {
            this.scope.enter_loop(Some((pattern, &each.expr)));
            this.jump = Some(Jump::Continue);
            this.flow(&each.body.stmts, End::Fall)
        })?;
        Ok(quote!((for #pattern in (#items) { let #hint = #merge::Hint::<()>::ANY; #hint.exit(#body); })))
    }
}
