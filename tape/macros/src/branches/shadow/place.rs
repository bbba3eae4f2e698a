//! Uses of the variables that are outside the closure of an arm. Their types decide, through probes.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprMethodCall, parse_quote};

use super::super::scope::{Access, Kind};
use super::super::syntax::{self, Stem, bare, is_among};
use super::super::{Result, blocked, own};
use super::Shadow;

/// Methods that, by convention, do not consume their receiver.
const BORROWING: &str =
    "at len is_* as_* iter get first last clone contains chunks* windows entries rank size dot norm";

/// An assignment to a variable from outside.
pub struct Site {
    /// The variable's.
    level: usize,
    /// With names in place of its indices.
    place: TokenStream,
    indices: Vec<Ident>,
    /// The vector that keeps their values, each time.
    pub store: Option<Ident>,
}

type Index<'i, 'a> = &'i mut dyn FnMut(&mut Shadow<'a>, &Expr) -> Result;

impl<'a> Shadow<'a> {
    pub(super) fn is_variable(&self, expr: &Expr) -> bool {
        !matches!(bare(expr), Expr::Path(_))
            || syntax::ident(expr).is_some_and(|name| self.scope.find(name).is_some())
    }

    /// The stem of a place that is declared outside the innermost arm. Notes that it is used.
    fn outer(&mut self, place: &Expr, writes: bool) -> Result<Option<Stem>> {
        let Some(stem) = Stem::of(place) else { return Ok(None) };
        match self.scope.find(&stem.root) {
            Some(variable) if variable.level == self.scope.level => Ok(None),
            // What a closure captures is not known until the function has been checked.
            Some(variable) if matches!(variable.kind, Kind::Closure | Kind::Formula) => {
                blocked("uses a closure that is more than a formula; make it a function", place)
            }
            _ => {
                self.accesses.push(Access { stem: stem.clone(), writes });
                Ok(Some(stem))
            }
        }
    }

    /// The place, with `stem` for its stem if that is given, and `index` applied to each index.
    fn place(&mut self, place: &Expr, stem: Option<&TokenStream>, index: Index<'_, 'a>) -> Result {
        if Stem::exactly(place).is_some() || matches!(bare(place), Expr::Path(_)) {
            return Ok(stem.cloned().unwrap_or_else(|| place.to_token_stream()));
        }
        let Some(base) = syntax::base(place) else { return self.value(place).map(|value| quote!((#value))) };
        let base = self.place(base, stem, index)?;
        Ok(match bare(place) {
            Expr::Field(syn::ExprField { member, .. }) => quote!(#base.#member),
            Expr::Index(indexed) => index(self, &indexed.index).map(|index| quote!(#base[#index]))?,
            _ => quote!((*#base)),
        })
    }

    fn plain_place(&mut self, place: &Expr) -> Result {
        self.place(place, None, &mut Self::value)
    }

    fn probe(&self, place: &impl ToTokens, method: &str, at: Span) -> TokenStream {
        let (merge, method) = (self.merge, Ident::new(method, at));
        quote_spanned!(at=> #merge::Probe::of(&#place).#method())
    }

    /// Uses a place by value.
    pub(super) fn read(&mut self, place: &Expr) -> Result {
        if matches!(bare(place), Expr::Index(slice) if matches!(bare(&slice.index), Expr::Range(_))) {
            return blocked("has a pattern that borrows", place);
        }
        let is_constant = |stem: &Stem| syntax::is_capital(&stem.root.to_string());
        let (stem, code) = (self.outer(place, false)?, self.plain_place(place)?);
        Ok(if stem.is_none_or(|stem| is_constant(&stem)) {
            code
        } else {
            self.probe(&code, "probe_value", place.span())
        })
    }

    /// A shared reference to it.
    pub(super) fn borrow(&mut self, expr: &Expr) -> Result {
        let (stem, code) = (self.outer(expr, false)?, self.plain_place(expr)?);
        Ok(if stem.is_none() { quote!((&#code)) } else { self.probe(&code, "probe_shared", expr.span()) })
    }

    pub(super) fn borrow_mut(&mut self, expr: &Expr) -> Result {
        match self.outer(expr, true)? {
            Some(_) => blocked("takes `&mut` of a variable from outside it", expr),
            None => self.plain_place(expr).map(|code| quote!((&mut #code))),
        }
    }

    /// What is called.
    pub(super) fn function(&mut self, function: &Expr) -> Result {
        match syntax::ident(function).and_then(|name| self.scope.find(name)) {
            Some(variable) if variable.is_mut => {
                blocked("calls a closure that may change its state", function)
            }
            Some(variable) if variable.kind == Kind::Formula => Ok(function.to_token_stream()),
            _ if self.is_variable(function) => self.value(function).map(|code| quote!((#code))),
            _ => Ok(function.to_token_stream()),
        }
    }

    /// A method may take its receiver in any way, so one from outside is watched.
    pub(super) fn receiver(&mut self, call: &ExprMethodCall) -> Result {
        let (merge, at) = (self.merge, call.method.span());
        let Some(stem) = self.outer(&call.receiver, false)? else { return self.plain_place(&call.receiver) };
        let cannot_move = |variable: &super::super::scope::Variable| {
            variable.kind == Kind::Reference || (variable.outlasts_loop && !variable.is_mut)
        };
        let is_kept = Stem::exactly(&call.receiver).is_none()
            || is_among(&call.method.to_string(), BORROWING)
            || self.scope.find(&stem.root).is_some_and(cannot_move);
        let (shared, watch) = (self.probe(&stem, "probe_shared", at), self.numbered("watch"));
        let target =
            if is_kept { quote!(#merge::Watch(&#stem)) } else { self.probe(&stem, "probe_target", at) };
        // What the method returns may borrow the watch.
        self.hoisted.extend(quote!(#shared; let mut #watch = #target;));
        self.place(&call.receiver, Some(&quote_spanned!(at=> (*#watch))), &mut Self::value)
    }

    fn numbered(&mut self, name: &str) -> Ident {
        self.names += 1;
        format_ident!("{}{}", name, self.names, span = Span::mixed_site())
    }

    /// `place = value`, or `place op value` for a compound assignment.
    pub(super) fn assign(&mut self, place: &Expr, op: Option<BinOp>, value: &Expr) -> Result {
        if let Some(parts) = syntax::parts(place) {
            return self.assign_parts(parts.iter().collect(), matches!(bare(place), Expr::Array(_)), value);
        }
        if matches!(place, Expr::Infer(_)) || Stem::of(place).is_none() {
            return blocked("assigns to what a call returns, or to a pattern", place);
        }
        let sign = op.map_or(quote!(=), |op| op.to_token_stream());
        let Some(stem) = self.outer(place, true)? else {
            let (value, place) = (self.value(value)?, self.plain_place(place)?);
            return Ok(quote!((#place #sign #value)));
        };
        if op.is_none()
            && (syntax::is_no_number(value) || syntax::callee(value).is_some_and(|name| name == "Some"))
        {
            return blocked("assigns something other than numbers", place);
        }
        let (merge, at, value) = (self.merge, place.span(), self.value(value)?);
        let (mut indices, mut values) = (Vec::new(), Vec::new());
        let place = self.place(place, None, &mut |this, index| {
            if let Expr::Lit(literal) = index {
                return Ok(literal.to_token_stream());
            }
            values.push(this.value(index)?);
            Ok(indices.push_mut(this.numbered("index")).to_token_stream())
        })?;
        let [new, key, gate] = ["new", "key", "gate"].map(own);
        let store = (!indices.is_empty()).then(|| self.numbered("indices"));
        let keep = store.as_ref().map(|store| {
            let copy = self.probe(&quote!(#store[#key]), "probe_value", at);
            quote!(let #key = #store.len(); #store.push((#(#values,)*)); let (#(#indices,)*) = #copy;)
        });
        let keep = keep.unwrap_or(quote!(let #key = 0;));
        let (site, level) =
            (self.sites.len(), self.scope.find(&stem.root).map_or(0, |variable| variable.level));
        let note = quote_spanned! {at=>
            let #gate = #merge::Hint::of(&#place).probe_gate();
            #gate.note([#site, #key, #level], &mut #place);
        };
        let write = match op {
            Some(_) => quote!(#place #sign #new;),
            None => [self.for_types(&quote!(#place = #new)), quote!(#place = #gate.admit(#new);)]
                .into_iter()
                .collect(),
        };
        self.sites.push(Site { level, place, indices, store });
        Ok(quote!(({ let #new = #value; #keep #note #write })))
    }

    fn assign_parts(&mut self, parts: Vec<&Expr>, is_array: bool, value: &Expr) -> Result {
        let names: Vec<_> = parts.iter().map(|_| self.numbered("part")).collect();
        let pattern = if is_array { quote!([#(#names),*]) } else { quote!((#(#names,)*)) };
        self.value(&parse_quote!({ let #pattern = #value; #(#parts = #names;)* }))
    }

    /// The last arm of a fork's closure, for the sites from `first` on.
    pub(super) fn visit(&self, first: usize) -> TokenStream {
        let (merge, [number, key, visitor]) = (self.merge, ["site", "key", "visitor"].map(own));
        let sites =
            self.sites.iter().enumerate().skip(first).filter(|(_, site)| site.level <= self.scope.level);
        let sites = sites.map(|(site, Site { place, indices, store, .. })| {
            let indices = store.as_ref().map(|store| {
                let copy = self.probe(&quote!(#store[#key]), "probe_value", Span::call_site());
                quote!(let (#(#indices,)*) = #copy;)
            });
            quote!(#site => { #indices #merge::Hint::of(&#place).probe_gate().visit(&mut #place, #visitor) })
        });
        quote! {
            #merge::Turn::Visit(#number, #key, #visitor) => {
                match #number { #(#sites)* _ => {} }
                #merge::Exit::NONE
            }
        }
    }
}
