//! `#[derive(State)]`: walks, loads and builds a struct field by field.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Data, DeriveInput, Error, Field, GenericParam, Ident, Member, Path, Result, parse_quote};

/// `tape` is the path of that crate.
pub fn derive(input: TokenStream, tape: &TokenStream) -> TokenStream {
    syn::parse2(input).and_then(|input| expand(&input, tape)).unwrap_or_else(Error::into_compile_error)
}

fn expand(input: &DeriveInput, tape: &TokenStream) -> Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(name, "`State` can be derived only for a struct"));
    };
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new_spanned(
            lifetime,
            "a `State` owns its fields, since checkpoints outlive borrows",
        ));
    }
    let Some(number) = input.generics.type_params().next().map(|parameter| &parameter.ident) else {
        return Err(Error::new_spanned(
            name,
            format!("a `State` is generic over its number, as in `{name}<T>`"),
        ));
    };

    let mut generics = input.generics.clone();
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    generics.make_where_clause().predicates.push(parse_quote!(#number: #tape::Real));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let plain_arguments = generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) if parameter.ident == *number => quote!(::core::primitive::f64),
        GenericParam::Type(syn::TypeParam { ident, .. })
        | GenericParam::Const(syn::ConstParam { ident, .. }) => {
            quote!(#ident)
        }
        GenericParam::Lifetime(_) => unreachable!("lifetimes were refused"),
    });

    let state = quote!(#tape::state);
    let (mut walks, mut loads, mut blanks) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let [walk, load, blank] = calls(field, &member, number, &state)?;
        let label = quote!(#member).to_string();
        walks.push(quote!(#walk.map_err(|change| change.within(#label))?;));
        loads.push(quote!(#load;));
        blanks.push(quote!(#member: #blank,));
    }

    // The `for` keeps a field that cannot be merged from being an error.
    let (merge, members) = (quote!(#tape::merge), data.fields.members());
    let (kinds, predicates): (Vec<_>, _) =
        (data.fields.iter().map(|field| &field.ty).collect(), bounds.map(|bounds| bounds.predicates.iter()));
    let predicates = predicates.into_iter().flatten();

    Ok(quote! {
        #[automatically_derived]
        impl #parameters #merge::Merge for #name #arguments where #(#predicates,)* #(for<'any> #kinds: #merge::Merge),* {
            const IS_FLAT: bool = true #(&& <#kinds as #merge::Merge>::IS_FLAT)*;

            fn show(&mut self, visitor: &mut #merge::Visitor<'_>) {
                #(#merge::Merge::show(&mut self.#members, visitor);)*
            }
        }

        #[automatically_derived]
        impl #parameters #state::On<#number> for #name<#(#plain_arguments),*> #bounds {
            type Is = #name #arguments;
            type Owned = #name #arguments;
        }

        #[automatically_derived]
        impl #parameters #state::Fields<#number> for #name #arguments #bounds {
            fn walk(&self, walker: &mut #state::Walker<'_, #number>) -> ::core::result::Result<(), #state::Change> {
                #(#walks)*
                ::core::result::Result::Ok(())
            }

            fn load(&mut self, loader: &mut #state::Loader<'_, #number>) {
                #(#loads)*
            }

            fn blank(builder: &mut #state::Builder<'_, #number>) -> Self {
                Self { #(#blanks)* }
            }
        }
    })
}

/// The calls that walk, load and build one field. Their errors point at its type.
fn calls(field: &Field, member: &Member, number: &Ident, state: &TokenStream) -> Result<[TokenStream; 3]> {
    let (kind, span) = (&field.ty, field.ty.span());
    // These keep the derive's hygiene, which differs from the type's if a macro wrote the struct.
    let [own, walker, loader, builder] =
        [quote!(self.#member), quote!(walker), quote!(loader), quote!(builder)];
    let fields = quote_spanned!(span=> <#kind as #state::Fields<#number>>);
    let blank = quote_spanned!(span=> #fields::blank(#builder));
    let mut search = Mentions { number, found: false };
    search.visit_type(kind);
    match (search.found, is_work(field)?) {
        (true, false) => {
            Ok([quote!(#fields::walk(&#own, #walker)), quote!(#fields::load(&mut #own, #loader)), blank])
        }
        (true, true) => Ok([quote!(#walker.work(&#own)), quote!(#loader.work(&mut #own)), blank]),
        (false, false) => Ok([
            quote_spanned!(span=> #walker.plain::<#kind>(&#own)),
            quote!(#loader.plain(&mut #own)),
            quote_spanned!(span=> #builder.plain::<#kind>()),
        ]),
        (false, true) => Err(Error::new_spanned(kind, format!("only a field of `{number}`s can be `work`"))),
    }
}

fn is_work(field: &Field) -> Result<bool> {
    let mut work = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("state")) {
        attribute.parse_nested_meta(|option| {
            work = option.path.is_ident("work");
            if work { Ok(()) } else { Err(option.error("the only option is `#[state(work)]`")) }
        })?;
    }
    Ok(work)
}

/// Looks for the number in a type.
struct Mentions<'a> {
    number: &'a Ident,
    found: bool,
}

impl Visit<'_> for Mentions<'_> {
    fn visit_path(&mut self, path: &Path) {
        self.found |= path.is_ident(self.number) || path.is_ident("Self");
        visit::visit_path(self, path);
    }
}
