//! The attribute `branches`.
//!
//! Each `if` stays as it was written. Beside it goes a *shadow*: a copy of its arms that can only compute, and
//! that a recording runs instead where it merges branches. `tape::merge` is what the shadow calls.
//!
//! [`rewrite`] finds the `if`s, and [`shadow`] copies their arms. Both ask [`syntax`] what some code looks like,
//! and [`scope`] what is known of a variable.

mod condition;
mod flags;
mod rewrite;
mod scope;
mod shadow;
mod syntax;

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, Item, ItemMod, Safety};

/// `merge` is the path of `tape::merge`.
pub fn expand(arguments: &TokenStream, input: TokenStream, merge: &TokenStream) -> TokenStream {
    let refuse = |error: Error| [error.into_compile_error(), input.clone()].into_iter().collect();
    match arguments.to_string().as_str() {
        "" => {}
        "skip" => return input,
        _ => return refuse(Error::new_spanned(arguments, "`branches` takes no argument but `skip`")),
    }
    let mut item = match syn::parse2(input.clone()) {
        Ok(item) => item,
        Err(error) => return refuse(error),
    };
    let misplaced = |why| refuse(Error::new(Span::call_site(), why));
    match &item {
        Item::Fn(function) if function.sig.constness.is_some() => {
            misplaced("`branches` cannot go on a `const fn`, which records nothing")
        }
        Item::Fn(function) if matches!(function.sig.safety, Safety::Unsafe(_)) => {
            misplaced("`branches` cannot go on an `unsafe fn`, whose `if`s may be what keeps it sound")
        }
        Item::Mod(ItemMod { content: None, .. }) => {
            misplaced("`branches` cannot see into another file: put it on that file's items")
        }
        Item::Fn(_) | Item::Impl(_) | Item::Trait(_) | Item::Mod(_) => {
            rewrite::Items { merge }.visit_item_mut(&mut item);
            item.into_token_stream()
        }
        _ => misplaced("`branches` goes on a function with a body, an `impl` block, a trait or a module"),
    }
}

/// A name that the user's code cannot see.
fn own(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Why some code cannot run on trial. It completes "an arm ...".
#[derive(Clone)]
struct Obstacle {
    why: &'static str,
    at: Span,
}

type Result<T = TokenStream> = std::result::Result<T, Obstacle>;

fn blocked<T>(why: &'static str, code: &impl Spanned) -> Result<T> {
    Err(Obstacle { why, at: code.span() })
}
