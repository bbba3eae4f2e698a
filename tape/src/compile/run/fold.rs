//! Runs long sums, maxima and minima, each in the order of its recording.

use std::cell::Cell;
use std::ops::Range;

use multiversion::multiversion;

use super::Memory;
use super::batch::{Constants, blocks};
use super::column::Column;
use super::vector::{self, WIDTH};
use crate::op::{Op, chain};

/// Terms are gathered, and adjoints scattered, through this many scratch numbers.
pub(crate) const FOLD_BLOCK: usize = 256;

pub(crate) struct Fold {
    /// Its lanes among the batch's terms.
    pub terms: Range<usize>,
    /// Without one, the first term is the start.
    pub start: Option<f64>,
}

pub(crate) struct Folds {
    pub op: Op,
    pub folds: Vec<Fold>,
    pub terms: Column,
    /// -1 for a term that a sum subtracts, or that is the left operand of a maximum or minimum; else 1.
    pub signs: Constants,
    /// Where the results start.
    pub results: usize,
    /// For maxima and minima, where the results' derivatives by their terms start.
    pub shares: usize,
}

impl Folds {
    #[inline(always)]
    fn sign(&self, term: usize) -> f64 {
        match &self.signs {
            Constants::Uniform(sign) => *sign,
            Constants::Varying(signs) => signs.as_flattened()[term].get(),
        }
    }

    /// Takes more terms into an extremum. Notes each step's derivative by its term.
    #[inline(always)]
    fn pick(
        &self,
        op: Op,
        total: f64,
        terms: impl Iterator<Item = (usize, f64)>,
        memory: &Memory<'_>,
    ) -> f64 {
        terms.fold(total, |total, (lane, term)| {
            let (a, b, side) = if self.sign(lane) < 0.0 { (term, total, 0) } else { (total, term, 1) };
            let result = op.value(a, b);
            memory.values[self.shares + lane].set(op.partials([a, b, 0.0, result])[side]);
            result
        })
    }
}

/// On its own, so that the total stays in a register: each addition waits for the one before.
#[inline(never)]
fn add_up(total: f64, terms: &[Cell<f64>]) -> f64 {
    terms.iter().fold(total, |total, term| total + term.get())
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn forward(batch: &Folds, memory: &Memory<'_>) {
    let (spare, mut reader) = (&memory.scratch[..FOLD_BLOCK], batch.terms.reader());
    for (fold, result) in batch.folds.iter().zip(&memory.values[batch.results..]) {
        // Adding to -0.0 changes no number.
        let mut total = fold.start.unwrap_or(-0.0);
        for lanes in blocks(fold.terms.clone(), FOLD_BLOCK) {
            let vectors = &spare.as_chunks().0[..lanes.len().div_ceil(WIDTH)];
            let mut terms = reader.view(lanes.clone(), memory.values, vectors).as_flattened();
            if terms.len() < lanes.len() {
                vector::fill(spare, terms[0].get());
                terms = spare;
            }
            if let (Op::Add, Constants::Uniform(1.0)) = (batch.op, &batch.signs) {
                total = add_up(total, &terms[..lanes.len()]);
                continue;
            }
            let starts_extremum =
                batch.op != Op::Add && fold.start.is_none() && lanes.start == fold.terms.start;
            let mut terms = lanes.zip(terms.iter().map(Cell::get));
            if starts_extremum && let Some((lane, first)) = terms.next() {
                memory.values[batch.shares + lane].set(1.0);
                total = first;
            }
            total = match batch.op {
                Op::Add => terms.fold(total, |total, (lane, term)| total + batch.sign(lane) * term),
                Op::Max => batch.pick(Op::Max, total, terms, memory),
                Op::Min => batch.pick(Op::Min, total, terms, memory),
                Op::TakeLess => batch.pick(Op::TakeLess, total, terms, memory),
                Op::TakeGreater => batch.pick(Op::TakeGreater, total, terms, memory),
                Op::TakeLessOrEqual => batch.pick(Op::TakeLessOrEqual, total, terms, memory),
                Op::TakeGreaterOrEqual => batch.pick(Op::TakeGreaterOrEqual, total, terms, memory),
                op => unreachable!("{op:?} makes no fold"),
            };
        }
        result.set(total);
        if batch.op != Op::Add {
            // A step passes on to the earlier terms what it does not give to its own.
            let mut rest = 1.0;
            for share in memory.values[batch.shares..][fold.terms.clone()].iter().rev() {
                share.set(share.get() * rest);
                rest -= share.get();
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn reverse(batch: &Folds, memory: &Memory<'_>) {
    let (spare, mut reader) = (&memory.scratch[..FOLD_BLOCK], batch.terms.reader());
    for (fold, adjoint) in batch.folds.iter().zip(&memory.adjoints[batch.results..]) {
        let adjoint = adjoint.take();
        for lanes in blocks(fold.terms.clone(), FOLD_BLOCK) {
            let spare = &spare[..lanes.len()];
            match &batch.signs {
                _ if batch.op != Op::Add => {
                    vector::combine(spare, &memory.values[batch.shares + lanes.start..], |_, share| {
                        chain(share, adjoint)
                    });
                }
                Constants::Uniform(sign) => vector::fill(spare, sign * adjoint),
                Constants::Varying(signs) => {
                    vector::combine(spare, &signs.as_flattened()[lanes.start..], |_, sign| sign * adjoint);
                }
            }
            reader.scatter_add(lanes, memory.adjoints, spare, 1.0);
        }
    }
}
