//! Stand-ins for the macros of ampi that the workloads use. They leave the code as it is written.

use proc_macro::TokenStream;

#[proc_macro_derive(State, attributes(state))]
pub fn state(_: TokenStream) -> TokenStream {
    TokenStream::new()
}

#[proc_macro_attribute]
pub fn branches(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}
