//! What the text says of the variables in scope.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, Lit, Local, Pat, PatIdent, Stmt, Type};

use super::syntax::{self, Stem, bare, is_among};
use super::{Result, blocked};

#[derive(Clone)]
pub struct Variable {
    pub name: Ident,
    /// How many arms of a shadow enclose its declaration.
    pub level: usize,
    pub is_mut: bool,
    /// Whether it was declared before the innermost loop.
    pub outlasts_loop: bool,
    pub kind: Kind,
    state: State,
    /// What it plainly borrows.
    borrows: Vec<Borrow>,
}

#[derive(Clone)]
struct Borrow {
    stem: Stem,
    /// The index of the stem's variable.
    owner: Option<usize>,
    is_mutable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unknown,
    Integer,
    Reference,
    /// A closure that is nothing but a formula.
    Formula,
    Closure,
}

/// Whether a variable has a value yet.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Set,
    Unset,
    Unsure,
}

/// A use of a variable by a shadow.
pub struct Access {
    pub stem: Stem,
    pub writes: bool,
}

/// Innermost last. A block works on a clone.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<Variable>,
    /// That of the next declaration.
    pub level: usize,
}

/// The names that a pattern binds.
pub fn bindings(pattern: &Pat) -> Vec<&PatIdent> {
    struct Names<'a>(Vec<&'a PatIdent>);
    impl<'a> Visit<'a> for Names<'a> {
        fn visit_pat_ident(&mut self, name: &'a PatIdent) {
            self.0.push(name);
            visit::visit_pat_ident(self, name);
        }
    }
    let mut names = Names(Vec::new());
    names.visit_pat(pattern);
    names.0
}

pub fn kind_of(kind: &Type) -> Kind {
    match kind {
        Type::Reference(_) => Kind::Reference,
        _ if is_among(&kind.to_token_stream().to_string(), "u8 u16 u32 u64 usize i8 i16 i32 i64 isize") => {
            Kind::Integer
        }
        _ => Kind::Unknown,
    }
}

impl Scope {
    pub fn find(&self, name: &Ident) -> Option<&Variable> {
        self.position(name).map(|index| &self.variables[index])
    }

    fn position(&self, name: &Ident) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.name == *name)
    }

    fn borrow(&self, stem: Stem, is_mutable: bool) -> Borrow {
        Borrow { owner: self.position(&stem.root), stem, is_mutable }
    }

    pub fn add(&mut self, name: &Ident, is_mut: bool, kind: Kind) -> &mut Variable {
        let (name, level, borrows) = (name.clone(), self.level, Vec::new());
        let variable =
            Variable { name, level, is_mut, outlasts_loop: false, kind, state: State::Set, borrows };
        self.variables.push_mut(variable)
    }

    pub fn add_unset(&mut self, name: &Ident) {
        self.add(name, true, Kind::Unknown).state = State::Unset;
    }

    /// Declares the names of a pattern that takes `value` apart.
    pub fn bind(&mut self, pattern: &Pat, value: Option<&Expr>) -> &mut [Variable] {
        let first = self.variables.len();
        if let (Pat::Tuple(tuple), Some(parts)) = (pattern, value.and_then(syntax::parts))
            && tuple.elems.len() == parts.len()
        {
            let mut scope = self.clone();
            for (pattern, part) in tuple.elems.iter().zip(parts) {
                self.variables.extend_from_slice(scope.bind(pattern, Some(part)));
                scope.variables.truncate(first);
            }
            return &mut self.variables[first..];
        }
        let kind = match (pattern, value.map(bare)) {
            (_, Some(Expr::Closure(closure))) => {
                let is_formula = closure.capture.is_none() && is_formula(&closure.body);
                if is_formula { Kind::Formula } else { Kind::Closure }
            }
            (_, Some(value)) if self.holds_closure(value) => Kind::Closure,
            (Pat::Type(typed), _) if matches!(*typed.pat, Pat::Ident(_)) => kind_of(&typed.ty),
            (Pat::Ident(_), Some(Expr::Reference(_))) => Kind::Reference,
            (Pat::Ident(_), Some(value)) if self.is_passive(value) => Kind::Integer,
            _ => Kind::Unknown,
        };
        let borrows = value.map_or_else(Vec::new, |value| self.borrowed_by(value));
        for name in bindings(pattern) {
            let by_ref = name
                .by_ref
                .and(value)
                .and_then(Stem::of)
                .map(|stem| self.borrow(stem, name.mutability.is_some()));
            self.add(&name.ident, name.mutability.is_some(), kind).borrows =
                borrows.iter().cloned().chain(by_ref).collect();
        }
        &mut self.variables[first..]
    }

    fn holds_closure(&self, value: &Expr) -> bool {
        let keeps =
            |expr: &Expr| syntax::callee(expr).is_none_or(|name| name == "new" || syntax::is_capital(&name));
        syntax::contains(value, keeps, |expr| {
            let kind = syntax::ident(expr).and_then(|name| self.find(name)).map(|variable| variable.kind);
            matches!(expr, Expr::Closure(_)) || matches!(kind, Some(Kind::Closure | Kind::Formula))
        })
    }

    /// Declares the names of the `let`s in a condition.
    pub fn bind_condition(&mut self, condition: &Expr) {
        match bare(condition) {
            Expr::Let(test) => _ = self.bind(&test.pat, Some(&test.expr)),
            Expr::Binary(both) => [&both.left, &both.right].iter().for_each(|part| self.bind_condition(part)),
            _ => {}
        }
    }

    pub fn enter_loop(&mut self, turn: Option<(&Pat, &Expr)>) {
        self.variables.iter_mut().for_each(|variable| variable.outlasts_loop = true);
        if let Some((pattern, items)) = turn {
            // The iterator's borrows last through the body, so the body cannot be at odds with them.
            let kind = if matches!(bare(items), Expr::Range(_)) { Kind::Integer } else { Kind::Unknown };
            self.bind(pattern, None).iter_mut().for_each(|variable| variable.kind = kind);
        }
    }

    /// Moves past a statement.
    pub fn pass(&mut self, statement: &Stmt) {
        for variable in self.variables.iter_mut().filter(|variable| variable.state != State::Set) {
            if syntax::assigns(statement, &variable.name) {
                variable.state = State::Set;
            } else if syntax::mentions(statement.to_token_stream(), &variable.name.to_string()) {
                variable.state = State::Unsure;
            }
        }
        if let Stmt::Local(Local { pat, init, .. }) = statement {
            let state = if init.is_some() { State::Set } else { State::Unset };
            let declared = self.bind(pat, init.as_ref().map(|init| &*init.expr));
            declared.iter_mut().for_each(|variable| variable.state = state);
        }
    }

    fn mentioned_in<'a>(&'a self, code: &'a TokenStream) -> impl Iterator<Item = &'a Variable> {
        self.variables.iter().filter(|&variable| {
            (variable.state != State::Set || !variable.borrows.is_empty())
                && self.find(&variable.name).is_some_and(|visible| std::ptr::eq(visible, variable))
                && syntax::mentions(code.clone(), &variable.name.to_string())
        })
    }

    /// The variables of the code that have no value yet, and so cannot be captured.
    pub fn unset_in(&self, code: &TokenStream) -> Result<Vec<Ident>> {
        let late = self.mentioned_in(code).filter(|variable| variable.state != State::Set);
        late.map(|Variable { name, state, .. }| match state {
            State::Unset => Ok(name.clone()),
            _ => {
                blocked("uses a variable that may have no value yet; give it one where it is declared", name)
            }
        })
        .collect()
    }

    /// A closure holds all its variables at once, where the code may end one borrow before it starts another.
    pub fn check_borrows(&self, code: &TokenStream, accesses: &[Access]) -> Result<()> {
        // A name that has been declared again is no longer what was borrowed.
        let is_visible = |borrow: &&Borrow| self.position(&borrow.stem.root) == borrow.owner;
        let borrows = self.mentioned_in(code).flat_map(|variable| &variable.borrows).filter(is_visible);
        for Borrow { stem, is_mutable, .. } in borrows {
            let clashes = |access: &&Access| access.stem.overlaps(stem) && (access.writes || *is_mutable);
            if let Some(access) = accesses.iter().find(clashes) {
                return blocked("uses a variable, and also a reference into it", &access.stem);
            }
        }
        Ok(())
    }

    fn borrowed_by(&self, value: &Expr) -> Vec<Borrow> {
        let lends = "iter get first last windows chunks* split* as_* *_mut row column view slice borrow lock";
        let direct = |place: &Expr, is_mutable: bool| {
            let own = Stem::of(place).map(|stem| self.borrow(stem, is_mutable));
            let root = own.as_ref().and_then(|own| self.find(&own.stem.root));
            let inherited = root.map_or_else(|| self.borrowed_by(place), |root| root.borrows.clone());
            inherited.into_iter().chain(own).collect()
        };
        match bare(value) {
            Expr::Reference(reference) => direct(&reference.expr, reference.mutability.is_some()),
            Expr::MethodCall(call) => match call.method.to_string() {
                name if is_among(&name, lends) => direct(&call.receiver, name.ends_with("mut")),
                name if is_among(&name, "unwrap expect") => self.borrowed_by(&call.receiver),
                _ => Vec::new(),
            },
            Expr::Closure(closure) if closure.capture.is_none() => {
                let mut read = Vec::new();
                let enter = |expr: &Expr| Stem::exactly(expr).is_none();
                syntax::contains(&closure.body, enter, |expr| {
                    read.extend(Stem::exactly(expr).map(|stem| self.borrow(stem, false)));
                    false
                });
                let is_parameter =
                    |name| closure.inputs.iter().flat_map(bindings).any(|own| own.ident == name);
                read.retain(|borrow| !is_parameter(borrow.stem.root.clone()));
                read
            }
            other => match (syntax::parts(other), syntax::ident(other).and_then(|name| self.find(name))) {
                (Some(parts), _) => parts.iter().flat_map(|part| self.borrowed_by(part)).collect(),
                (_, variable) => variable.map_or_else(Vec::new, |variable| variable.borrows.clone()),
            },
        }
    }

    /// Whether it is plainly no floating-point number.
    pub fn is_passive(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::Lit(literal) => !matches!(literal.lit, Lit::Float(_)),
            Expr::Cast(cast) => kind_of(&cast.ty) == Kind::Integer,
            Expr::Unary(unary) => self.is_passive(&unary.expr),
            Expr::Binary(binary) => self.is_passive(&binary.left) || self.is_passive(&binary.right),
            Expr::MethodCall(call) => is_among(&call.method.to_string(), "len count rank size"),
            Expr::Path(name) => match name.path.get_ident().and_then(|name| self.find(name)) {
                Some(variable) => variable.kind == Kind::Integer,
                None => {
                    let name = syntax::last_name(&name.path);
                    syntax::is_capital(&name) && name.contains(char::is_lowercase)
                }
            },
            _ => false,
        }
    }
}

/// Whether a closure with this body neither changes nor consumes anything.
fn is_formula(body: &Expr) -> bool {
    let functions = "abs sqrt cbrt exp ln log10 pow powi powf sin cos tan tanh asin acos atan atan2 min max at_least \
                     at_most recip floor ceil hypot mul_add signum copysign constant zero one len at";
    !syntax::contains(
        body,
        |_| true,
        |expr| match expr {
            Expr::Macro(_) | Expr::Unsafe(_) | Expr::While(_) | Expr::Loop(_) => true,
            Expr::Call(call) if syntax::ident(&call.func).is_some() => true,
            _ => syntax::callee(expr).is_some_and(|name| !is_among(&name, functions)),
        },
    )
}
