//! What calls carry: element types, views of buffers, layouts and reductions.

#[cfg(feature = "num-complex")]
mod complex;
mod element;
mod layout;
mod reduction;
mod view;
mod wire;

pub use element::{Element, Real};
pub use layout::Layout;
pub(crate) use reduction::Ties;
pub use reduction::{Max, MaxLoc, Min, MinLoc, Numeric, Product, Reduction, Sum};
pub use view::{InPlace, View, ViewMut};
pub use wire::{Packer, Unpacker, field_size};
pub(crate) use wire::{pack, unit, unpack};
