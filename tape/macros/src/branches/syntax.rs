//! What can be told of some code from its text alone.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Arm, BinOp, Block, Expr, ExprIf, ExprUnary, Lit, Macro, Pat, Path, Stmt, Token, UnOp};

/// Without its parentheses.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// The pattern of a `match` arm, and its `if`.
pub fn head(arm: &Arm) -> (&Pat, Option<&Expr>) {
    match &arm.pat {
        Pat::Guard(guarded) => (&guarded.pat, Some(&guarded.guard)),
        pattern => (pattern, None),
    }
}

pub fn last_name(path: &Path) -> String {
    path.segments.last().map_or_else(String::new, |segment| segment.ident.to_string())
}

/// Whether it is, by convention, that of a constant or a constructor.
pub fn is_capital(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

pub fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| match (known.strip_prefix('*'), known.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == known,
    })
}

/// The name of the function or method that it calls.
pub fn callee(expr: &Expr) -> Option<String> {
    match bare(expr) {
        Expr::MethodCall(call) => Some(call.method.to_string()),
        Expr::Call(call) => match bare(&call.func) {
            Expr::Path(function) => Some(last_name(&function.path)),
            _ => Some(String::new()),
        },
        _ => None,
    }
}

pub fn ident(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(name) if name.qself.is_none() => name.path.get_ident(),
        _ => None,
    }
}

/// What a field, an index or a dereference is taken of.
pub fn base(expr: &Expr) -> Option<&Expr> {
    match bare(expr) {
        Expr::Field(field) => Some(&field.base),
        Expr::Index(index) => Some(&index.expr),
        Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => Some(expr),
        _ => None,
    }
}

/// A name and some fields: as much of a place as a closure captures, and a borrow covers.
#[derive(Clone)]
pub struct Stem {
    pub root: Ident,
    pub fields: Vec<syn::Member>,
}

impl Stem {
    /// If the expression is nothing else.
    pub fn exactly(expr: &Expr) -> Option<Stem> {
        match bare(expr) {
            Expr::Field(field) => {
                let mut stem = Stem::exactly(&field.base)?;
                stem.fields.push(field.member.clone());
                Some(stem)
            }
            other => ident(other).map(|root| Stem { root: root.clone(), fields: Vec::new() }),
        }
    }

    /// That of a place, as `a.b` is of `a.b[i].c`.
    pub fn of(place: &Expr) -> Option<Stem> {
        Stem::exactly(place).or_else(|| Stem::of(base(place)?))
    }

    pub fn overlaps(&self, other: &Stem) -> bool {
        self.root == other.root && self.fields.iter().zip(&other.fields).all(|(a, b)| a == b)
    }
}

impl ToTokens for Stem {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Stem { root, fields } = self;
        tokens.extend(quote::quote!(#root #(.#fields)*));
    }
}

/// Whether the name is anywhere in the code, macros included, other than as a field or method.
pub fn mentions(code: TokenStream, name: &str) -> bool {
    let mut dots = 0;
    code.into_iter().any(|token| {
        let found = match &token {
            TokenTree::Ident(ident) => dots != 1 && ident == name,
            TokenTree::Group(group) => mentions(group.stream(), name),
            _ => false,
        };
        dots = if matches!(&token, TokenTree::Punct(dot) if dot.as_char() == '.') { dots + 1 } else { 0 };
        found
    })
}

pub fn is_comparison(op: BinOp) -> bool {
    matches!(op, BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_) | BinOp::Eq(_) | BinOp::Ne(_))
}

pub fn is_assignment(op: BinOp) -> bool {
    !is_comparison(op) && op.to_token_stream().to_string().ends_with('=')
}

pub fn is_text(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Lit(syn::ExprLit { lit: Lit::Str(_), .. }))
}

/// Whether it is plainly no number, nor made of numbers alone.
pub fn is_no_number(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Reference(_) | Expr::Closure(_) => true,
        Expr::Path(name) => name.path.is_ident("None"),
        Expr::Tuple(tuple) => tuple.elems.iter().any(is_no_number),
        Expr::Array(array) => array.elems.iter().any(is_no_number),
        Expr::Struct(fields) => fields.fields.iter().any(|field| is_no_number(&field.expr)),
        Expr::Cast(cast) => is_no_number(&cast.expr),
        Expr::Call(call) => callee(expr)
            .is_some_and(|name| name == "Err" || (is_capital(&name) && call.args.iter().any(is_no_number))),
        other => is_text(other),
    }
}

/// Whether its names say that it has an effect, even if it has a value too.
pub fn is_action(expr: &Expr) -> bool {
    let name = callee(expr).unwrap_or_default();
    is_among(&name, "exit abort fetch_* compare_exchange* store lock try_lock write* send recv random* rand")
        || match expr {
            Expr::Macro(call) => is_among(&last_name(&call.mac.path), "print* eprint* dbg"),
            // These are a `thread_local`'s.
            Expr::MethodCall(call) => {
                ident(&call.receiver).is_some_and(|name| is_capital(&name.to_string()))
                    && is_among(&name, "with* set replace take update swap")
            }
            // With no arguments, a function that belongs to no type must get its result from somewhere.
            Expr::Call(call) if call.args.is_empty() => matches!(&*call.func, Expr::Path(function)
                if function.qself.is_none() && function.path.segments.iter().all(|segment| {
                    segment.arguments.is_none() && !is_capital(&segment.ident.to_string())
                }) && !is_among(&name, "zero one")),
            _ => false,
        }
}

/// Whether the statement itself does, and not only a block within it.
pub fn acts(statement: &Stmt) -> bool {
    let is_own =
        |expr: &Expr| !matches!(expr, Expr::If(_) | Expr::Match(_) | Expr::Block(_)) && is_same_loop(expr);
    match statement {
        Stmt::Local(local) => local.init.as_ref().is_some_and(|init| contains(&init.expr, is_own, is_action)),
        Stmt::Expr(expr, _) => contains(expr, is_own, is_action),
        Stmt::Macro(call) => is_action(&macro_of(call)),
        Stmt::Item(_) => false,
    }
}

fn macro_of(statement: &syn::StmtMacro) -> Expr {
    Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: statement.mac.clone() })
}

/// Whether its type comes from where it is used.
pub fn has_open_type(expr: &Expr) -> bool {
    callee(expr).is_some_and(|name| is_among(&name, "into sum product collect default"))
}

/// Whether `test` holds for it, or for any expression in it. `enter` says which to look into.
pub fn contains(expr: &Expr, enter: impl Fn(&Expr) -> bool, test: impl FnMut(&Expr) -> bool) -> bool {
    struct Search<E, T>(E, T, bool);
    impl<E: Fn(&Expr) -> bool, T: FnMut(&Expr) -> bool> Visit<'_> for Search<E, T> {
        fn visit_expr(&mut self, expr: &Expr) {
            self.2 |= self.1(expr);
            if self.0(expr) {
                visit::visit_expr(self, expr);
            }
        }

        fn visit_stmt_macro(&mut self, statement: &syn::StmtMacro) {
            self.visit_expr(&macro_of(statement));
        }

        fn visit_item(&mut self, _: &syn::Item) {}
    }
    let mut search = Search(enter, test, false);
    search.visit_expr(expr);
    search.2
}

fn is_same_function(expr: &Expr) -> bool {
    !matches!(expr, Expr::Closure(_) | Expr::Async(_))
}

fn is_same_loop(expr: &Expr) -> bool {
    is_same_function(expr) && !matches!(expr, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_))
}

/// A way to skip the rest of a body. It is an `if` whose other arm is that rest.
#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    /// With a value.
    Return,
    /// From a function that has none.
    Leave,
    Continue,
}

impl Jump {
    pub fn is(self, expr: &Expr) -> bool {
        match (self, expr) {
            (Jump::Return, Expr::Return(jump)) => {
                jump.expr.as_ref().is_some_and(|value| !is_no_number(value))
            }
            (Jump::Leave, Expr::Return(jump)) => jump.expr.is_none(),
            (Jump::Continue, Expr::Continue(jump)) => jump.label.is_none(),
            _ => false,
        }
    }

    pub fn is_in(self, expr: &Expr) -> bool {
        contains(expr, is_same_loop, |expr| self.is(expr))
    }
}

/// Whether it might mean something else inside one more loop.
pub fn may_leave_loop(expr: &Expr) -> bool {
    let standard = "assert* debug_assert* print* eprint* write* format* panic unreachable todo unimplemented \
                    vec matches dbg cfg trace debug info warn error bail ensure anyhow";
    contains(expr, is_same_loop, |expr| match expr {
        Expr::Break(syn::ExprBreak { label, .. }) | Expr::Continue(syn::ExprContinue { label, .. }) => {
            label.is_none()
        }
        Expr::Macro(call) => {
            !is_among(&last_name(&call.mac.path), standard)
                || ["break", "continue"].iter().any(|word| mentions(call.mac.tokens.clone(), word))
        }
        _ => false,
    })
}

/// Whether every path through it jumps away, panics, or passes `test`.
pub fn always(expr: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    test(bare(expr))
        || match bare(expr) {
            Expr::Return(_) | Expr::Continue(_) | Expr::Break(_) => true,
            Expr::Macro(call) => is_panic(&call.mac),
            Expr::Block(block) => block.label.is_none() && always_in(&block.block.stmts, test),
            Expr::If(node) => arms(node).iter().all(|arm| always_in(arm, test)),
            Expr::Match(choice) => choice.arms.iter().all(|arm| always(&arm.body, test)),
            _ => false,
        }
}

pub fn always_in(statements: &[Stmt], test: &dyn Fn(&Expr) -> bool) -> bool {
    statements.iter().any(|statement| match statement {
        Stmt::Expr(expr, _) => always(expr, test),
        Stmt::Macro(call) => is_panic(&call.mac),
        _ => false,
    })
}

fn is_panic(call: &Macro) -> bool {
    is_among(&last_name(&call.path), "panic unreachable todo unimplemented bail")
}

/// Whether every path through the statement that goes on has assigned to the variable.
pub fn assigns(statement: &Stmt, name: &Ident) -> bool {
    fn is_target(place: &Expr, name: &Ident) -> bool {
        parts(place)
            .map_or(ident(place) == Some(name), |parts| parts.iter().any(|part| is_target(part, name)))
    }
    let test = |expr: &Expr| matches!(expr, Expr::Assign(assignment) if is_target(&assignment.left, name));
    always_in(std::slice::from_ref(statement), &test)
}

/// Those of a tuple or an array.
pub fn parts(expr: &Expr) -> Option<&Punctuated<Expr, Token![,]>> {
    match bare(expr) {
        Expr::Tuple(tuple) => Some(&tuple.elems),
        Expr::Array(array) => Some(&array.elems),
        _ => None,
    }
}

/// The statements of an `if`'s two arms.
pub fn arms(node: &ExprIf) -> [Vec<Stmt>; 2] {
    let otherwise = match node.else_branch.as_ref().map(|(_, arm)| &**arm) {
        Some(Expr::Block(block)) => block.block.stmts.clone(),
        other => other.map(|arm| Stmt::Expr(arm.clone(), None)).into_iter().collect(),
    };
    [node.then_branch.stmts.clone(), otherwise]
}

/// The statements as one, with a scope of its own.
pub fn enclosed(stmts: Vec<Stmt>) -> Stmt {
    let block = Block { brace_token: Default::default(), stmts };
    Stmt::Expr(
        Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block }),
        Some(Default::default()),
    )
}

/// The arguments of `assert!` or `debug_assert!`.
pub fn assertion(call: &Macro) -> Option<Punctuated<Expr, Token![,]>> {
    let is_one = call.path.is_ident("assert") || call.path.is_ident("debug_assert");
    is_one.then(|| call.parse_body_with(Punctuated::parse_terminated).ok())?.filter(|all| !all.is_empty())
}
