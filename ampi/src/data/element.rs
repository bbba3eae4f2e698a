//! The types that messages can hold.

use tape::Var;

use super::{Numeric, Packer, Unpacker};
use crate::transport::Number;

/// A type that calls can carry: a primitive number, `bool`, [`Var`], an array, pair or triple of
/// elements, or a struct named in [`element!`](crate::element).
pub trait Element: Copy + 'static {
    /// Its bytes in a message.
    #[doc(hidden)]
    const SIZE: usize;
    /// How many `Var`s it holds.
    #[doc(hidden)]
    const VARS: usize;
    /// What MPI is told that it consists of.
    #[doc(hidden)]
    const NUMBER: Number = Number::U64;

    #[doc(hidden)]
    fn pack(elements: &[Self], packer: &mut Packer);

    #[doc(hidden)]
    fn unpack(elements: &mut [Self], unpacker: &mut Unpacker);

    /// The elements' own memory, if that is how they travel.
    #[doc(hidden)]
    fn as_wire(_: &[Self]) -> Option<&[u8]> {
        None
    }

    #[doc(hidden)]
    fn as_wire_mut(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }
}

/// A scalar that can be computed with, sent and reduced: `f64` or [`Var`].
pub trait Real: tape::Real + Numeric {}

impl<T: tape::Real + Numeric> Real for T {}

macro_rules! primitives {
    ($($type:ty => $number:expr),*) => {$(
        impl Element for $type {
            const SIZE: usize = size_of::<Self>();
            const VARS: usize = 0;
            const NUMBER: Number = $number;

            #[inline]
            fn pack(elements: &[Self], packer: &mut Packer) {
                packer.bytes(bytemuck::cast_slice(elements));
            }

            #[inline]
            fn unpack(elements: &mut [Self], unpacker: &mut Unpacker) {
                unpacker.bytes(bytemuck::cast_slice_mut(elements));
            }

            #[inline]
            fn as_wire(elements: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice(elements))
            }

            #[inline]
            fn as_wire_mut(elements: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(elements))
            }
        }
    )*};
}

primitives!(
    u8 => Number::U8, u16 => Number::U16, u32 => Number::U32, u64 => Number::U64,
    i8 => Number::I8, i16 => Number::I16, i32 => Number::I32, i64 => Number::I64,
    usize => if usize::BITS == 64 { Number::U64 } else { Number::U32 },
    isize => if isize::BITS == 64 { Number::I64 } else { Number::I32 },
    f32 => Number::F32, f64 => Number::F64
);

impl Element for bool {
    const SIZE: usize = 1;
    const VARS: usize = 0;
    const NUMBER: Number = Number::U8;

    fn pack(elements: &[Self], packer: &mut Packer) {
        packer.bytes(bytemuck::cast_slice(elements));
    }

    fn unpack(elements: &mut [Self], unpacker: &mut Unpacker) {
        for element in elements {
            let mut byte = [0];
            unpacker.bytes(&mut byte);
            *element = byte != [0];
        }
    }
}

impl Element for Var {
    const SIZE: usize = 8;
    const VARS: usize = 1;
    const NUMBER: Number = Number::F64;

    #[inline]
    fn pack(elements: &[Self], packer: &mut Packer) {
        packer.vars(elements);
    }

    #[inline]
    fn unpack(elements: &mut [Self], unpacker: &mut Unpacker) {
        unpacker.vars(elements);
    }
}

impl<T: Element, const N: usize> Element for [T; N] {
    const SIZE: usize = N * T::SIZE;
    const VARS: usize = N * T::VARS;
    const NUMBER: Number = T::NUMBER;

    fn pack(elements: &[Self], packer: &mut Packer) {
        T::pack(elements.as_flattened(), packer);
    }

    fn unpack(elements: &mut [Self], unpacker: &mut Unpacker) {
        T::unpack(elements.as_flattened_mut(), unpacker);
    }

    fn as_wire(elements: &[Self]) -> Option<&[u8]> {
        T::as_wire(elements.as_flattened())
    }

    fn as_wire_mut(elements: &mut [Self]) -> Option<&mut [u8]> {
        T::as_wire_mut(elements.as_flattened_mut())
    }
}

/// Makes a `Copy` struct an [`Element`], given all of its fields. Active and plain fields can mix.
///
/// ```
/// #[derive(Clone, Copy)]
/// struct Particle<T> { position: [T; 3], mass: f64, id: u32 }
///
/// ampi::element!(Particle<T> { position: [T; 3], mass: f64, id: u32 });
/// ```
///
/// Leaving a field out does not compile:
///
/// ```compile_fail
/// #[derive(Clone, Copy)]
/// struct Cell { density: f64, id: u32 }
///
/// ampi::element!(Cell { density: f64 });
/// ```
#[macro_export]
macro_rules! element {
    ($name:ident $(<$($parameter:ident $(: $bound:path)?),+>)? { $($field:tt: $type:ty),+ $(,)? }) => {
        impl $(<$($parameter: $crate::Element $(+ $bound)?),+>)? $crate::Element for $name $(<$($parameter),+>)? {
            $crate::element!(@fields $($field: $type),+);
        }
        const _: () = {
            #[allow(dead_code, clippy::init_numbered_fields)]
            fn lists_every_field $(<$($parameter: $crate::Element $(+ $bound)?),+>)? (
                element: $name $(<$($parameter),+>)?,
            ) -> $name $(<$($parameter),+>)? {
                $name { $($field: element.$field),+ }
            }
        };
    };
    (@fields $($field:tt: $type:ty),+) => {
        const SIZE: usize = 0 $(+ $crate::macro_support::field_size::<$type>())+;
        const VARS: usize = 0 $(+ <$type as $crate::Element>::VARS)+;

        fn pack(elements: &[Self], packer: &mut $crate::macro_support::Packer) {
            for element in elements {
                $(packer.field::<$type>(&element.$field);)+
            }
        }

        fn unpack(elements: &mut [Self], unpacker: &mut $crate::macro_support::Unpacker) {
            for element in elements {
                $(unpacker.field::<$type>(&mut element.$field);)+
            }
        }
    };
}

impl<A: Element, B: Element> Element for (A, B) {
    element!(@fields 0: A, 1: B);
}

impl<A: Element, B: Element, C: Element> Element for (A, B, C) {
    element!(@fields 0: A, 1: B, 2: C);
}
