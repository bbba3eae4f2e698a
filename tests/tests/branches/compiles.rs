//! Code that compiles without the attribute compiles with it, and does the same.

#![allow(clippy::all)]

use ampi::prelude::*;

use crate::support::{check, functions};

struct Reader {
    position: usize,
    limit: usize,
}

impl Reader {
    fn advance(&mut self) -> usize {
        self.position += 1;
        self.limit
    }
}

struct Rows<T>(Vec<[T; 2]>);

impl<T> Rows<T> {
    fn row(&self, k: usize) -> &[T] {
        &self.0[k]
    }

    fn into_first(mut self) -> [T; 2] {
        self.0.swap_remove(0)
    }
}

#[derive(PartialEq, PartialOrd)]
enum Scheme {
    Upwind,
    Central(u8),
}

macro_rules! skip_if {
    ($condition:expr) => {
        if $condition {
            continue;
        }
    };
}

#[ampi::branches]
trait Shape<T: Real> {
    fn size(&self) -> T;

    fn bounded(&self, low: T) -> T {
        if self.size() < low { low } else { self.size() }
    }
}

impl<T: Real> Shape<T> for [T] {
    fn size(&self) -> T {
        self[0]
    }
}

#[ampi::branches]
mod items {
    use ampi::prelude::*;

    pub const LIMIT: f64 = if 1.0 < 2.0 { 1.0 } else { 2.0 };

    pub const fn least(a: f64, b: f64) -> f64 {
        if a < b { a } else { b }
    }

    #[ampi::branches]
    pub fn greater<'a, T: Real>(a: &'a T, b: &'a T) -> &'a T {
        if a > b {
            return a;
        }
        b
    }

    pub fn signs<T: Real>(x: T) -> impl Iterator<Item = f64> {
        if x < 0.0 {
            return [-1.0; 2].into_iter();
        }
        [1.0; 2].into_iter()
    }

    pub fn named<T: Real>(x: T) -> Box<dyn std::fmt::Display> {
        if x < 0.0 { Box::new("below") } else { Box::new(x) }
    }

    pub fn largest<P: PartialOrd + Clone>(all: &[P]) -> P {
        let mut best = all[0].clone();
        for item in all {
            if *item > best {
                best = item.clone();
            }
        }
        best
    }

    pub async fn later<T: Real>(x: T) -> T {
        if x < 0.0 { std::future::ready(-x).await } else { x }
    }
}

functions! { check;
    values_that_are_moved |x| {
        let (a, b, rows) = (x[..2].to_vec(), x[2..].to_vec(), Rows(vec![[x[0], x[1]]]));
        let chosen = if x[0] < x[1] { a } else { b };
        let [first, _] = if x[2] > 0.0 { rows.into_first() } else { [x[3]; 2] };
        let total: T = if x[3] > 0.0 { chosen.into_iter().sum() } else { Default::default() };
        total + first
    }
    references_and_coercions |x| {
        let (owned, array, rows) = (x.to_vec(), [x[0]; 3], &Rows(vec![[x[0], x[1]], [x[2], x[3]]]));
        let slice: &[T] = if x[0] > 0.0 { &owned } else { &array };
        let row = if x[1] > 0.0 { rows.row(0) } else { rows.row(1) };
        let function: fn(T) -> T = if x[2] > 0.0 { T::sin } else { T::cos };
        let mut best = &x[0];
        for y in x {
            if y > best {
                best = y;
            }
        }
        let inner = if x[3] > 0.0 { let row = rows.row(1); row[0] * row[1] } else { x[4] };
        function(slice[1]) + row[1] + *best + inner + *items::greater(&x[4], &x[5]) + x.bounded(x[1])
    }
    types_that_are_inferred_late |x| {
        let (mut best, mut names, mut scale) = (None, Vec::new(), 1.0);
        for (k, &y) in x.iter().enumerate() {
            if y > 0.0 {
                best = Some((k, y));
            } else if y < -1.0 {
                names.push(k.to_string());
            }
            if y > 1.0 {
                scale *= 2.0;
            }
        }
        let label: String = if x[0] > 0.0 { "up".into() } else { names.concat().into() };
        best.map_or(x[0], |(_, y)| y) * (scale + label.len() as f64)
    }
    comparisons_of_other_types |x| {
        let (mut reader, scheme, other) = (Reader { position: 0, limit: 1 }, Scheme::Central(2), Scheme::Upwind);
        let (name, words) = (String::from("b"), ["a", "b"]);
        let mut y = x[0];
        if reader.position < reader.advance() && scheme > other && name == words[1] && x[..2] != x[2..4] {
            y *= x[1];
        }
        if words[..1] < words[1..] || y > 0.0 {
            y += items::largest(x) * items::least(items::LIMIT, 2.0);
        }
        y
    }
    jumps_and_labels |x| {
        let mut total = T::zero();
        'rows: for &a in x {
            for &b in x {
                if a > b {
                    skip_if!(b < -1.0);
                    total += a;
                } else if a < 0.0 {
                    if b > 1.5 {
                        continue 'rows;
                    }
                    if b > 1.0 {
                        break;
                    }
                    total -= b;
                }
            }
        }
        let y = 'found: { if total > 9.0 { break 'found x[0]; } x[1] };
        let z = loop { if y > 0.0 { break y; } else { break y * y; } };
        total + z
    }
    patterns_items_and_attributes |x| {
        let (maybe, mut y) = (x.first(), x[1]);
        if let Some(&first) = maybe && first > 0.0 {
            y += first;
        }
        if y > 0.0 {
            const HALF: f64 = 0.5;
            let [a, b, ..] = x else { return y };
            y = if let Some(first) = maybe { *first * *a * *b } else { y * HALF };
        }
        #[cfg(test)]
        if y < 1.0 {
            #[cfg(not(test))]
            missing();
            fn double<T: Real>(y: T) -> T { y + y }
            y = double(y);
        }
        y + T::constant(items::signs(y).sum::<f64>() + items::named(y).to_string().len().min(1) as f64)
    }
    names_that_are_shadowed |x| {
        let (y, truth, hint) = (x[0], x[1], x[2]);
        if x.len() > 1 {
            let y = x[3];
            if y > 0.0 {
                return y * truth;
            }
        }
        let mut turn = y;
        if hint > 0.0 {
            turn *= 2.0;
            let mut turn = truth;
            if turn > 0.0 {
                turn += hint;
            }
            return turn;
        }
        turn
    }
    variables_that_may_have_no_value |x| {
        let mut scratch;
        let mut total = T::zero();
        for &y in x {
            if y > 0.0 {
                scratch = y * y;
                total += scratch;
            }
            if y < 1.0 {
                scratch = y.sin();
                total *= scratch;
            }
        }
        let late;
        let value = if total > 0.0 { late = x[0]; x[1] } else { late = x[2]; x[3] };
        drop(items::later(late));
        total + late * value
    }
    closures_that_capture |x| {
        let (owned, count) = (x.to_vec(), std::cell::Cell::new(0.0));
        let (counted, consume) = (|y: T| y + count.replace(1.0), move || owned.into_iter().sum::<T>());
        let y = if x[0] > 0.0 { counted(x[1]) } else { consume() };
        let scale = if y > 0.0 { x.iter().map(move |&z| z * y).sum() } else { y };
        scale + count.get()
    }
}
