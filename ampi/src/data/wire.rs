//! Elements to bytes and back. Only values travel; the tape is told which `Var`s they were.

use std::mem::take;
use std::ops::Range;

use tape::Var;
use tape::external::{Operands, Results};

use super::{Element, View, ViewMut};
use crate::transport::Unit;

/// The bytes of a struct's field. Fields begin at multiples of 8, so that values stay aligned.
pub const fn field_size<T: Element>() -> usize {
    T::SIZE.next_multiple_of(8)
}

#[inline]
pub(crate) const fn unit<T: Element>() -> Unit {
    const { assert!(T::SIZE > 0, "elements of size zero cannot be counted") };
    Unit { number: T::NUMBER, bytes: T::SIZE }
}

/// Writes elements into a message.
pub struct Packer<'a> {
    rest: &'a mut [u8],
    operands: &'a mut Operands,
}

impl<'a> Packer<'a> {
    #[inline]
    fn next(&mut self, bytes: usize) -> &'a mut [u8] {
        let next;
        (next, self.rest) = take(&mut self.rest).split_at_mut(bytes);
        next
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.next(bytes.len()).copy_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn vars(&mut self, vars: &[Var]) {
        match *vars {
            [] => {}
            [var] => {
                let value = self.operands.read_one(var);
                self.bytes(&value.to_ne_bytes());
            }
            _ => {
                let values = bytemuck::cast_slice_mut(self.next(8 * vars.len()));
                self.operands.read(vars, values);
            }
        }
    }

    /// Writes one field of a struct.
    #[inline]
    pub fn field<T: Element>(&mut self, field: &T) {
        T::pack(std::slice::from_ref(field), self);
        self.next(field_size::<T>() - T::SIZE).fill(0);
    }
}

/// Reads elements from a message.
pub struct Unpacker<'a> {
    rest: &'a [u8],
    results: Results,
    vars_read: usize,
}

impl<'a> Unpacker<'a> {
    #[inline]
    fn next(&mut self, bytes: usize) -> &'a [u8] {
        let next;
        (next, self.rest) = self.rest.split_at(bytes);
        next
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &mut [u8]) {
        bytes.copy_from_slice(self.next(bytes.len()));
    }

    #[inline]
    pub(crate) fn vars(&mut self, vars: &mut [Var]) {
        let (first, bytes) = (self.vars_read, self.next(8 * vars.len()));
        self.vars_read += vars.len();
        match vars {
            [] => {}
            [var] => *var = self.results.var(first, bytemuck::pod_read_unaligned(bytes)),
            _ => self.results.fill(first, bytemuck::cast_slice(bytes), vars),
        }
    }

    /// Reads one field of a struct.
    #[inline]
    pub fn field<T: Element>(&mut self, field: &mut T) {
        T::unpack(std::slice::from_mut(field), self);
        self.next(field_size::<T>() - T::SIZE);
    }
}

/// Writes the view's elements in `ranges` side by side.
#[inline]
pub(crate) fn pack<T: Element>(
    view: &View<T>,
    ranges: impl IntoIterator<Item = Range<usize>>,
    to: &mut [u8],
) -> Operands {
    let mut operands = Operands::new();
    let mut packer = Packer { rest: to, operands: &mut operands };
    ranges.into_iter().for_each(|range| view.pieces(range, |piece| T::pack(piece, &mut packer)));
    operands
}

/// The inverse of [`pack`]. Without `results`, the `Var`s are constants.
#[inline]
pub(crate) fn unpack<T: Element>(
    view: &mut ViewMut<T>,
    ranges: impl IntoIterator<Item = Range<usize>>,
    from: &[u8],
    results: Option<Results>,
) {
    let results = results.unwrap_or(Results::constants(from.len() / 8));
    let mut unpacker = Unpacker { rest: from, results, vars_read: 0 };
    ranges.into_iter().for_each(|range| view.pieces(range, |piece| T::unpack(piece, &mut unpacker)));
}
