//! The macros that `ampi-tape` and `ampi` export, and document.
//!
//! Each has two entry points, because its code must name the crate that the user depends on.

mod branches;
mod state;

use proc_macro::TokenStream;
use quote::quote;

/// Makes a struct the state or the parameters of a time loop. The trait `State` says which fields it may have.
#[proc_macro_derive(TapeState, attributes(state))]
pub fn tape_state(input: TokenStream) -> TokenStream {
    state::derive(input.into(), &quote!(::tape)).into()
}

/// Makes a struct the state or the parameters of a time loop. The trait `State` says which fields it may have.
#[proc_macro_derive(AmpiState, attributes(state))]
pub fn ampi_state(input: TokenStream) -> TokenStream {
    state::derive(input.into(), &quote!(::ampi::tape)).into()
}

/// Lets the `if`s on active values of a function, an `impl` block, a trait or an inline module flip in a replay.
///
/// A recording that is to be compiled runs both arms, and selects between the numbers that they yield and assign.
/// An `if` whose arm does more than compute stays a guard. Values and gradients do not change, and on `f64` the code
/// runs as written. A function that an arm calls for its numbers may run although that arm is not taken.
///
/// `#[branches(skip)]` leaves an item within another as it is. The manual's page on branches has all the rules.
#[proc_macro_attribute]
pub fn tape_branches(arguments: TokenStream, item: TokenStream) -> TokenStream {
    branches::expand(&arguments.into(), item.into(), &quote!(::tape::merge)).into()
}

/// Lets the `if`s on active values of a function, an `impl` block, a trait or an inline module flip in a replay.
///
/// A recording that is to be compiled runs both arms, and selects between the numbers that they yield and assign.
/// An `if` whose arm does more than compute stays a guard. Values and gradients do not change, and on `f64` the code
/// runs as written. A function that an arm calls for its numbers may run although that arm is not taken.
///
/// `#[branches(skip)]` leaves an item within another as it is. The manual's page on branches has all the rules.
#[proc_macro_attribute]
pub fn ampi_branches(arguments: TokenStream, item: TokenStream) -> TokenStream {
    branches::expand(&arguments.into(), item.into(), &quote!(::ampi::tape::merge)).into()
}
