//! Makes a `Flag` of each local variable that only carries a condition to later `if`s.
//!
//! That is a `bool`, or an integer that is always compared with one constant, as in `if found != -1`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, ExprUnary, Lit, Local, Pat, Stmt, UnOp, parse_quote};

use super::condition::Condition;
use super::scope::Scope;
use super::syntax::{self, bare, is_comparison, mentions};

/// If the statement at `index` declares such a variable, rewrites it and those that follow.
pub fn promote(merge: &TokenStream, statements: &mut Vec<Stmt>, index: usize, scope: &Scope) {
    let Stmt::Local(Local { pat, init: Some(init), attrs, .. }) = &statements[index] else { return };
    let (pattern, kind) = match pat {
        Pat::Type(typed) => (&*typed.pat, typed.ty.to_token_stream()),
        other => (other, quote!(_)),
    };
    let Pat::Ident(binding) = pattern else { return };
    let is_open = Condition::of(&init.expr, scope).is_some();
    if !(is_open || is_constant(&init.expr)) || !attrs.is_empty() || binding.by_ref.is_some() {
        return;
    }
    let (name, rest) = (&binding.ident, &statements[index + 1..]);
    // The first pass finds the test, which the second needs for the assignments.
    let mut uses = Uses { merge, name, kind, scope, test: None, is_flag: true, is_open, depth: 0 };
    let mut rewritten = Vec::new();
    for _ in 0..2 {
        rewritten = rest.to_vec();
        rewritten.iter_mut().for_each(|statement| uses.visit_stmt_mut(statement));
        if !(uses.is_flag && uses.is_open && uses.test.is_some()) {
            return;
        }
    }
    let first = uses.flag(&init.expr);
    rewritten.insert(0, parse_quote!(let #binding = #first;));
    statements.splice(index.., rewritten);
}

fn is_constant(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Bool(_)),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => is_constant(expr),
        Expr::Path(name) => {
            syntax::is_among(&name.to_token_stream().to_string().replace(' ', ""), "usize::MAX u32::MAX")
        }
        _ => false,
    }
}

struct Uses<'a> {
    merge: &'a TokenStream,
    name: &'a Ident,
    kind: TokenStream,
    scope: &'a Scope,
    /// What follows the name in every test: nothing for a `bool`.
    test: Option<TokenStream>,
    /// Whether it has no other use.
    is_flag: bool,
    /// Whether active values may have a say in it.
    is_open: bool,
    /// How many `if`s that may be on active values enclose this place.
    depth: usize,
}

impl Uses<'_> {
    fn flag(&self, value: &Expr) -> Expr {
        let (merge, kind, test) = (self.merge, &self.kind, &self.test);
        match Condition::of(value, self.scope) {
            Some(_) => syn::parse_quote_spanned! {syn::spanned::Spanned::span(value)=>
                if #value { #merge::Flag::of(true) } else { #merge::Flag::of(false) }
            },
            None => parse_quote!(#merge::Flag::of(::core::convert::identity::<#kind>(#value) #test)),
        }
    }

    fn condition(&mut self, condition: &mut Expr) {
        let (merge, name) = (self.merge, self.name);
        let test = match condition {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Unary(ExprUnary { op: UnOp::Not(_), expr, .. }) => {
                return self.condition(expr);
            }
            Expr::Binary(both) if matches!(both.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.condition(&mut both.left);
                return self.condition(&mut both.right);
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. })
                if is_comparison(*op) && syntax::ident(left) == Some(name) && is_constant(right) =>
            {
                quote!(#op #right)
            }
            _ if syntax::ident(condition) == Some(name) => TokenStream::new(),
            _ => return self.visit_expr_mut(condition),
        };
        self.is_flag &= self.test.get_or_insert(test.clone()).to_string() == test.to_string();
        *condition = parse_quote!((#merge::Flag::number(#name) > 0.0));
    }
}

impl VisitMut for Uses<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::If(node) => {
                let depth = usize::from(Condition::of(&node.cond, self.scope).is_some());
                self.condition(&mut node.cond);
                self.depth += depth;
                self.visit_block_mut(&mut node.then_branch);
                node.else_branch.iter_mut().for_each(|(_, arm)| self.visit_expr_mut(arm));
                self.depth -= depth;
            }
            Expr::Assign(assignment) if syntax::ident(&assignment.left) == Some(self.name) => {
                self.visit_expr_mut(&mut assignment.right);
                self.is_open |= self.depth > 0 || Condition::of(&assignment.right, self.scope).is_some();
                self.is_flag &= !syntax::has_open_type(&assignment.right);
                *assignment.right = self.flag(&assignment.right);
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_ident_mut(&mut self, name: &mut Ident) {
        self.is_flag &= name != self.name;
    }

    /// A format string can name it too.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let name = self.name.to_string();
        self.is_flag &=
            !mentions(call.tokens.clone(), &name) && !call.tokens.to_string().contains(&format!("{{{name}"));
    }
}
