//! The elements that a call sends or receives: a whole slice, or some of its elements.

use std::borrow::Cow;
use std::ops::Range;

use crate::Result;
use crate::error::ensure;

/// In a collective's send buffer's place: this rank's part is in the receive buffer already
/// (`MPI_IN_PLACE`). In a scatter it takes the place of the root's receive buffer.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

#[derive(Clone, Copy, Debug)]
enum Pick<'a> {
    All,
    Strided { start: usize, step: usize, count: usize },
    Indexed(&'a [usize]),
    InPlace,
}

impl Pick<'_> {
    #[inline]
    fn len(self, available: usize) -> usize {
        match self {
            Self::All | Self::InPlace => available,
            Self::Strided { count, .. } => count,
            Self::Indexed(indices) => indices.len(),
        }
    }

    #[inline]
    fn check(self, available: usize) -> Result<usize> {
        let last = match self {
            Self::All => return Ok(available),
            Self::InPlace => {
                return Err(crate::Error::new(crate::ErrorKind::Argument, "`InPlace` cannot be used here"));
            }
            Self::Strided { start, step, count } => {
                count.checked_sub(1).map(|steps| start.saturating_add(steps.saturating_mul(step)))
            }
            Self::Indexed(indices) => indices.iter().copied().max(),
        };
        if let Some(last) = last {
            ensure!(last < available, Argument, "the view reaches index {last} of a buffer of {available}");
        }
        Ok(self.len(available))
    }

    /// Calls `visit` with each contiguous piece of the picked elements numbered `range`.
    #[inline]
    fn pieces(self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        match self {
            _ if range.is_empty() => {}
            Self::All => visit(range),
            Self::InPlace => {}
            Self::Strided { start, step, .. } => {
                range.map(|i| start + i * step).for_each(|at| visit(at..at + 1))
            }
            Self::Indexed(indices) => {
                indices[range].chunk_by(|a, b| a + 1 == *b).for_each(|run| visit(run[0]..run[0] + run.len()));
            }
        }
    }
}

/// Elements to send. Slices, arrays and `Vec`s convert to views of all their elements.
#[derive(Clone, Debug)]
pub struct View<'a, T: Clone> {
    data: Cow<'a, [T]>,
    pick: Pick<'a>,
}

/// Where received elements go. Slices, arrays and `Vec`s convert to views of all their elements.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    data: &'a mut [T],
    pick: Pick<'a>,
}

impl<'a, T: Copy> View<'a, T> {
    /// `count` elements, from `data[start]` on, `step` apart: a matrix column, for example.
    pub fn strided(data: &'a [T], start: usize, step: usize, count: usize) -> Self {
        Self { data: data.into(), pick: Pick::Strided { start, step, count } }
    }

    /// The elements at `indices`, in that order: a ghost list, for example.
    pub fn indexed(data: &'a [T], indices: &'a [usize]) -> Self {
        Self { data: data.into(), pick: Pick::Indexed(indices) }
    }

    pub(crate) fn empty() -> Self {
        Vec::new().into()
    }

    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self.pick, Pick::InPlace)
    }

    /// The number of elements, if they are all within the buffer.
    #[inline]
    pub(crate) fn checked_len(&self) -> Result<usize> {
        self.pick.check(self.data.len())
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> Option<&[T]> {
        matches!(self.pick, Pick::All).then_some(&self.data)
    }

    /// The user's own slice, if the view is all of one.
    pub(crate) fn as_borrowed(&self) -> Option<&'a [T]> {
        match (&self.data, self.pick) {
            (Cow::Borrowed(data), Pick::All) => Some(data),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn pieces(&self, range: Range<usize>, mut visit: impl FnMut(&[T])) {
        self.pick.pieces(range, |piece| visit(&self.data[piece]));
    }

    pub(crate) fn to_vec(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<T> {
        let mut all = Vec::new();
        ranges.into_iter().for_each(|range| self.pieces(range, |piece| all.extend_from_slice(piece)));
        all
    }
}

impl<'a, T: Copy> ViewMut<'a, T> {
    /// `count` elements, from `data[start]` on, `step` apart.
    pub fn strided(data: &'a mut [T], start: usize, step: usize, count: usize) -> Self {
        Self { data, pick: Pick::Strided { start, step, count } }
    }

    /// The elements at `indices`, in that order. Where an index repeats, the last element stays.
    pub fn indexed(data: &'a mut [T], indices: &'a [usize]) -> Self {
        Self { data, pick: Pick::Indexed(indices) }
    }

    /// Whether what is received is dropped.
    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self.pick, Pick::InPlace)
    }

    /// The number of elements, if they are all within the buffer.
    #[inline]
    pub(crate) fn checked_len(&self) -> Result<usize> {
        self.pick.check(self.data.len())
    }

    #[inline]
    pub(crate) fn as_slice(&mut self) -> Option<&mut [T]> {
        matches!(self.pick, Pick::All).then_some(self.data)
    }

    /// Gives up the user's slice, if the view is all of one; the view then drops what it receives.
    pub(crate) fn take_slice(&mut self) -> Option<&'a mut [T]> {
        matches!(self.pick, Pick::All).then(|| std::mem::replace(self, InPlace.into()).data)
    }

    pub(crate) fn as_view(&self) -> View<'_, T> {
        View { data: Cow::Borrowed(self.data), pick: self.pick }
    }

    pub(crate) fn into_view(self) -> View<'a, T> {
        View { data: Cow::Borrowed(self.data), pick: self.pick }
    }

    #[inline]
    pub(crate) fn pieces(&mut self, range: Range<usize>, mut visit: impl FnMut(&mut [T])) {
        self.pick.pieces(range, |piece| visit(&mut self.data[piece]));
    }

    /// Overwrites the first elements.
    pub(crate) fn assign(&mut self, mut elements: &[T]) {
        self.pieces(0..elements.len(), |piece| {
            let (next, rest) = elements.split_at(piece.len());
            piece.copy_from_slice(next);
            elements = rest;
        });
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<'a, T: Copy, $($generics)*> From<&'a $type> for View<'a, T> {
            fn from(data: &'a $type) -> Self {
                Self { data: Cow::Borrowed(&data[..]), pick: Pick::All }
            }
        }

        impl<'a, T: Copy, $($generics)*> From<&'a mut $type> for ViewMut<'a, T> {
            fn from(data: &'a mut $type) -> Self {
                Self { data: &mut data[..], pick: Pick::All }
            }
        }
    )*};
}

conversions!([][T], [] Vec<T>, [const N: usize] [T; N]);

impl<T: Copy> From<Vec<T>> for View<'_, T> {
    fn from(data: Vec<T>) -> Self {
        Self { data: Cow::Owned(data), pick: Pick::All }
    }
}

impl<T: Copy> From<InPlace> for View<'_, T> {
    fn from(_: InPlace) -> Self {
        Self { data: Cow::Owned(Vec::new()), pick: Pick::InPlace }
    }
}

impl<T> From<InPlace> for ViewMut<'_, T> {
    fn from(_: InPlace) -> Self {
        Self { data: &mut [], pick: Pick::InPlace }
    }
}
