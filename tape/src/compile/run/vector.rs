//! The vector loops. They are inlined into callers that are compiled once for each instruction set.

use std::cell::Cell;

/// Loops take this many lanes a turn, and columns are padded to a multiple of it.
pub(crate) const WIDTH: usize = 16;

pub(crate) type Vector = [Cell<f64>; WIDTH];

/// A number for each lane of a block. A single vector stands for itself repeated.
pub(crate) type Lanes<'a> = &'a [Vector];

#[inline(always)]
pub(super) fn lane(lanes: Lanes<'_>, lane: usize) -> &Cell<f64> {
    &lanes[(lane / WIDTH).min(lanes.len() - 1)][lane % WIDTH]
}

/// `to = f(operands)`, lane by lane.
#[inline(always)]
pub(super) fn map<const N: usize>(to: Lanes<'_>, operands: [Lanes<'_>; N], f: impl Fn([f64; N]) -> f64) {
    assert!(operands.iter().all(|lanes| !lanes.is_empty()));
    for (index, to) in to.iter().enumerate() {
        // Reading everything before writing lets this vectorise, although `to` may be an operand.
        let mut results = [0.0; WIDTH];
        for (lane, result) in results.iter_mut().enumerate() {
            let mut numbers = [0.0; N];
            for (number, lanes) in numbers.iter_mut().zip(operands) {
                *number = lanes[index.min(lanes.len() - 1)][lane].get();
            }
            *result = f(numbers);
        }
        for (cell, result) in to.iter().zip(results) {
            cell.set(result);
        }
    }
}

/// `to[k] = f(to[k], from[k])`, where the two do not overlap.
#[inline(always)]
pub(super) fn combine(to: &[Cell<f64>], from: &[Cell<f64>], f: impl Fn(f64, f64) -> f64) {
    let ((to, to_rest), (from, from_rest)) = (to.as_chunks::<WIDTH>(), from[..to.len()].as_chunks::<WIDTH>());
    for (to, from) in to.iter().zip(from) {
        // Or the compiler vectorises across turns too, with AVX-512's slow gathers.
        std::hint::black_box(());
        let results: [f64; WIDTH] = std::array::from_fn(|lane| f(to[lane].get(), from[lane].get()));
        to.iter().zip(results).for_each(|(cell, result)| cell.set(result));
    }
    to_rest.iter().zip(from_rest).for_each(|(to, from)| to.set(f(to.get(), from.get())));
}

#[inline(always)]
pub(super) fn fill(to: &[Cell<f64>], value: f64) {
    to.iter().for_each(|cell| cell.set(value));
}

/// Adds in any order.
#[inline(always)]
pub(super) fn total(numbers: &[Cell<f64>]) -> f64 {
    let (vectors, rest) = numbers.as_chunks::<WIDTH>();
    let mut sums = [0.0; WIDTH];
    for vector in vectors {
        sums.iter_mut().zip(vector).for_each(|(sum, cell)| *sum += cell.get());
    }
    let quarters: [f64; 4] = std::array::from_fn(|k| (sums[k] + sums[k + 4]) + (sums[k + 8] + sums[k + 12]));
    quarters.iter().sum::<f64>() + rest.iter().map(Cell::get).sum::<f64>()
}
