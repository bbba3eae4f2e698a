//! Finds the `if`s of the user's own code, and puts each one's shadow beside it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, Expr, ExprIf, FnArg, Lifetime, Pat, ReceiverKind, ReturnType, Safety, Signature, Stmt,
};

use super::condition::{self, Condition};
use super::scope::{Kind, Scope, bindings};
use super::shadow::{Form, Region, Shadow};
use super::syntax::{self, Jump, Stem, mentions};
use super::{Obstacle, flags, own};

/// Walks items, and rewrites their functions.
pub struct Items<'a> {
    pub merge: &'a TokenStream,
}

/// An item with the attribute is left to that.
fn has_attribute(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        !attribute.path().is_ident("doc") && mentions(attribute.meta.to_token_stream(), "branches")
    })
}

impl Items<'_> {
    fn function(&self, attributes: &[Attribute], signature: &Signature, body: &mut Block) {
        if has_attribute(attributes)
            || signature.constness.is_some()
            || matches!(signature.safety, Safety::Unsafe(_))
        {
            return;
        }
        let mut scope = Scope::default();
        for input in &signature.inputs {
            match input {
                FnArg::Typed(typed) => _ = scope.bind(&Pat::Type(typed.clone()), None),
                FnArg::Receiver(receiver) => {
                    let kind = match receiver.kind {
                        ReceiverKind::Reference(..) => Kind::Reference,
                        _ => Kind::Unknown,
                    };
                    scope.add(&receiver.self_token.into(), false, kind);
                }
            }
        }
        let jump = match &signature.output {
            ReturnType::Default => Some(Jump::Leave),
            // These are no numbers, and their values may rely on being coerced.
            ReturnType::Type(_, kind) => {
                let text = kind.to_token_stream().to_string();
                (!["impl ", "dyn ", "&", "fn "].iter().any(|word| text.contains(word)))
                    .then_some(Jump::Return)
            }
        };
        let mut rewriter = Rewriter { merge: self.merge, scope, labels: 0 };
        rewriter.block(body, &Position::body(jump, &rewriter.scope));
    }
}

impl VisitMut for Items<'_> {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.function(&function.attrs, &function.sig, &mut function.block);
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        self.function(&function.attrs, &function.sig, &mut function.block);
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        if let Some(body) = &mut function.default {
            self.function(&function.attrs, &function.sig, body);
        }
    }

    fn visit_item_mut(&mut self, item: &mut syn::Item) {
        match item {
            syn::Item::Impl(syn::ItemImpl { attrs, .. })
            | syn::Item::Trait(syn::ItemTrait { attrs, .. })
            | syn::Item::Mod(syn::ItemMod { attrs, .. })
                if has_attribute(attrs) => {}
            _ => visit_mut::visit_item_mut(self, item),
        }
    }
}

/// Where an expression stands.
#[derive(Clone, Default)]
struct Position {
    /// Whether its value is dropped.
    is_statement: bool,
    rest: Option<Rest>,
}

/// What a jump from here would skip.
#[derive(Clone)]
struct Rest {
    jump: Jump,
    statements: Vec<Stmt>,
    /// How many variables they can see.
    visible: usize,
}

impl Position {
    fn body(jump: Option<Jump>, scope: &Scope) -> Self {
        let rest = jump.map(|jump| Rest { jump, statements: Vec::new(), visible: scope.variables.len() });
        Position { is_statement: jump.is_some_and(|jump| jump != Jump::Return), rest }
    }
}

impl Rest {
    /// With `inner` before it, unless a name of the inner scopes would hide one that it uses.
    fn after(&self, inner: &[Stmt], scope: &Scope) -> Option<Rest> {
        let outer = &self.statements;
        let later = inner.iter().flat_map(|statement| match statement {
            Stmt::Local(local) => bindings(&local.pat),
            _ => Vec::new(),
        });
        let mut names =
            later.map(|name| &name.ident).chain(scope.variables[self.visible..].iter().map(|v| &v.name));
        (!names.any(|name| mentions(quote!(#(#outer)*), &name.to_string()))).then(|| Rest {
            jump: self.jump,
            statements: [inner, outer].concat(),
            visible: scope.variables.len(),
        })
    }
}

struct Rewriter<'a> {
    merge: &'a TokenStream,
    scope: Scope,
    /// How many have been made up.
    labels: usize,
}

impl Rewriter<'_> {
    fn within(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        work(self);
        self.scope = outer;
    }

    fn block(&mut self, block: &mut Block, position: &Position) {
        self.within(|this| {
            for index in 0..block.stmts.len() {
                flags::promote(this.merge, &mut block.stmts, index, &this.scope);
                let (statement, later) = block.stmts[index..].split_first_mut().expect("it is in range");
                let original = statement.clone();
                match &mut *statement {
                    Stmt::Expr(expr, semicolon) => {
                        let rest = position.rest.as_ref().filter(|rest| rest.jump.is_in(expr));
                        let is_statement = position.is_statement || semicolon.is_some() || !later.is_empty();
                        let rest = rest.and_then(|rest| rest.after(later, &this.scope));
                        this.expression(expr, &Position { is_statement, rest });
                    }
                    other => this.visit_stmt_mut(other),
                }
                // The function may have been called by an arm on trial.
                if syntax::acts(&original) {
                    let merge = this.merge;
                    let check = quote_spanned!(original.span()=> #merge::refuse("calls a function that has an effect"));
                    *statement = Stmt::Expr(Expr::Verbatim(quote!(#check; #statement)), None);
                }
                this.scope.pass(&original);
            }
        });
    }

    fn expression(&mut self, expr: &mut Expr, position: &Position) {
        let body = |this: &mut Self, body: &mut Block| {
            this.block(body, &Position::body(Some(Jump::Continue), &this.scope));
        };
        match expr {
            Expr::If(node) => {
                if let Some(code) = self.branch(node, position) {
                    *expr = Expr::Verbatim(code);
                }
            }
            Expr::Block(block) if block.label.is_none() => self.block(&mut block.block, position),
            Expr::Match(choice) => {
                let matched = choice.expr.clone();
                self.visit_expr_mut(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.within(|this| {
                        this.scope.bind(syntax::head(arm).0, Some(&matched));
                        this.expression(&mut arm.body, position);
                    });
                }
            }
            Expr::ForLoop(each) => self.within(|this| {
                let items = each.expr.clone();
                this.visit_expr_mut(&mut each.expr);
                this.scope.enter_loop(Some((&each.pat, &items)));
                body(this, &mut each.body);
            }),
            Expr::While(repeat) => self.within(|this| {
                this.scope.enter_loop(None);
                this.scope.bind_condition(&repeat.cond);
                body(this, &mut repeat.body);
            }),
            Expr::Loop(repeat) => self.within(|this| {
                this.scope.enter_loop(None);
                body(this, &mut repeat.body);
            }),
            Expr::Closure(closure) => self.within(|this| {
                closure.inputs.iter().for_each(|input| _ = this.scope.bind(input, None));
                let jump = [Jump::Return, Jump::Leave].into_iter().find(|jump| jump.is_in(&closure.body));
                this.expression(&mut closure.body, &Position::body(jump, &this.scope));
            }),
            Expr::Repeat(array) => self.visit_expr_mut(&mut array.expr),
            // An `if` may be what keeps unsafe code sound, and constants record nothing.
            Expr::Unsafe(_) | Expr::Const(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    /// Rewrites the `if` in place, and returns what replaces it if that is more than an `if`.
    fn branch(&mut self, node: &mut ExprIf, position: &Position) -> Option<TokenStream> {
        let (merge, at, written) = (self.merge, node.if_token.span, node.cond.clone());
        let condition = Condition::of(&written, &self.scope);
        let is_statement = position.is_statement || node.else_branch.is_none();
        let position = &Position { is_statement, rest: position.rest.clone() };
        let region = condition.as_ref().map(|_| self.region(node, position));

        self.within(|this| {
            this.scope.bind_condition(&written);
            this.block(&mut node.then_branch, position);
        });
        if let Some((_, otherwise)) = &mut node.else_branch {
            self.expression(otherwise, position);
        }
        let Some((condition, region)) = condition.zip(region) else {
            self.visit_expr_mut(&mut node.cond);
            return None;
        };
        let found = self.truth(&condition);
        match region {
            Ok(region) => {
                *node.cond = Expr::Verbatim(condition::decide(
                    merge,
                    &own("truth").into_token_stream(),
                    at,
                    [None; 2],
                ));
                Some(self.assemble(node, &found, region))
            }
            Err(obstacles) => {
                let obstacles = obstacles.each_ref().map(Option::as_ref);
                *node.cond = Expr::Verbatim(condition::decide(merge, &found, at, obstacles));
                None
            }
        }
    }

    fn region(&self, node: &ExprIf, position: &Position) -> Result<Region, [Option<Obstacle>; 2]> {
        let (shadow, whole) = (|| Shadow::new(self.merge, &self.scope), Expr::If(node.clone()));
        let rest = position.rest.as_ref().filter(|rest| rest.jump.is_in(&whole));
        let with_rest = rest
            .and_then(|rest| rest.after(&[], &self.scope))
            .map(|rest| shadow().with_rest(node, position.is_statement, rest.jump, &rest.statements));
        let alone = || {
            let region = shadow().alone(node, position.is_statement)?;
            // `assemble` puts the `if` in a loop of its own.
            let obstacle = Obstacle { why: "has a `break`, or a macro that may", at: node.if_token.span };
            if syntax::may_leave_loop(&whole) {
                Err([Some(obstacle.clone()), Some(obstacle)])
            } else {
                Ok(region)
            }
        };
        match with_rest {
            Some(outcome) => outcome.or_else(|obstacles| alone().map_err(|_| obstacles)),
            None => alone(),
        }
    }

    fn assemble(
        &mut self,
        node: &mut ExprIf,
        found: &TokenStream,
        Region { form, code }: Region,
    ) -> TokenStream {
        let (merge, attributes) = (self.merge, std::mem::take(&mut node.attrs));
        let [truth, hint, exit, is_tried] = ["truth", "hint", "exit", "is_tried"].map(own);
        let label = Lifetime::new(&format!("'branch{}", self.labels), Span::mixed_site());
        self.labels += 1;
        let finish = |value: TokenStream| match &form {
            Form::Rest(Jump::Return) => quote!(return #value),
            Form::Rest(Jump::Leave) => quote!(return),
            Form::Rest(Jump::Continue) => quote!(continue),
            Form::Value => quote!(break #label #value),
            Form::Statement(names) if names.is_empty() => quote!(break #label),
            Form::Statement(names) => quote!((#(#names,)*) = #value; break #label),
        };
        let (example, merged) = (finish(quote!(#hint.example())), finish(quote!(#exit.value())));
        let kind = if form.has_value() { quote!(_) } else { quote!(()) };
        let attempt = unlinted(&quote! {
            let #hint = #merge::Hint::<#kind>::ANY;
            if #merge::never() { loop {}; #example; }
            if let ::core::option::Option::Some(#exit) = #code { #merged; }
        });
        let both = match form {
            Form::Rest(_) => quote!(if #truth.is_open() { #attempt } #node),
            _ => {
                let as_written = match form {
                    Form::Value => quote!(break #label #node;),
                    _ => quote!(#node; break #label;),
                };
                // The loop lets the `if` come first in the text, where it settles types, but last in time.
                quote! {
                    let mut #is_tried = !#truth.is_open();
                    #label: loop {
                        if #is_tried { #as_written }
                        #attempt
                        #is_tried = true;
                    }
                }
            }
        };
        quote!(#(#attributes)* { let #truth = #found; #both })
    }

    fn operand(&mut self, expr: &Expr) -> TokenStream {
        let mut expr = expr.clone();
        self.visit_expr_mut(&mut expr);
        expr.into_token_stream()
    }

    /// Evaluates a condition as it was written, to a `Truth`.
    fn truth(&mut self, condition: &Condition<'_>) -> TokenStream {
        let merge = self.merge;
        match condition {
            Condition::Plain(expr) => {
                let holds = self.operand(syntax::bare(expr));
                quote!(#merge::Truth::plain(#holds))
            }
            Condition::Comparison(binary) => {
                let [a, b] = [&binary.left, &binary.right].map(|side| self.operand(side));
                // Between integers, the right side may change the left.
                let is_copied =
                    Stem::of(&binary.left).is_some_and(|stem| mentions(b.clone(), &stem.root.to_string()));
                let a =
                    if is_copied { quote!(&*#merge::Probe::of(&(#a)).probe_held()) } else { quote!(&(#a)) };
                condition::compare(merge, binary.op, [a, quote!(&(#b))])
            }
            Condition::Not(inner) => {
                let inner = self.truth(inner);
                quote!(#inner.opposite())
            }
            Condition::And(sides, text, at) => {
                let [truth, both] = ["truth", "both"].map(own);
                let [first, second] = sides.each_ref().map(|side| self.truth(side));
                let attempt = Shadow::new(merge, &self.scope).second_part(&sides[1], text, *at).ok();
                let attempt = attempt.map(|code| unlinted(&quote!(if #truth.is_open() { #both = #code; })));
                let holds = quote_spanned!(*at=> #truth.decide_part());
                quote! {
                    ({
                        let #truth = #first;
                        #[allow(unused_mut)]
                        let mut #both = ::core::option::Option::<#merge::Exit<()>>::None;
                        #attempt
                        match #both {
                            ::core::option::Option::Some(#both) => #both.yielded(),
                            _ if #holds => #second.after(#truth),
                            _ => #merge::Truth::plain(false).after(#truth),
                        }
                    })
                }
            }
        }
    }
}

/// Whatever there is to say of the user's code is said where it stands as written.
fn unlinted(code: &TokenStream) -> TokenStream {
    quote! {
        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery)]
        { #code };
    }
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.expression(expr, &Position::default());
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.block(block, &Position::default());
    }

    fn visit_item_mut(&mut self, item: &mut syn::Item) {
        Items { merge: self.merge }.visit_item_mut(item);
    }

    /// An assertion is an `if` too, so a function that has one can still be called on trial.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let Some(arguments) = syntax::assertion(call) else { return };
        let Some(condition) = Condition::of(&arguments[0], &self.scope) else { return };
        let (at, written) = (call.path.span(), &arguments[0]);
        let failure = Obstacle { why: "fails an assertion", at };
        let holds = condition::decide(self.merge, &self.truth(&condition), at, [None, Some(&failure)]);
        let message = arguments.iter().skip(1);
        call.tokens = match arguments.len() {
            1 => quote!(#holds, "assertion failed: {}", ::core::stringify!(#written)),
            _ => quote!(#holds, #(#message),*),
        };
    }

    // These are evaluated when the program is compiled.
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
    fn visit_pat_mut(&mut self, _: &mut Pat) {}
}
