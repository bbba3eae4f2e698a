//! Each kind of `if` that is merged.

#![allow(clippy::collapsible_if, clippy::needless_late_init, clippy::needless_range_loop)]

use ampi::prelude::*;
use ampi::tape::record::{Op, Record};
use ampi::{Options, State, Table};

use crate::support::{assert_merged, functions};

#[derive(Clone, Copy, State)]
struct Side<T> {
    density: T,
    speeds: [T; 2],
}

struct Law<T> {
    floor: T,
    samples: Vec<T>,
}

#[ampi::branches]
impl<T: Real> Law<T> {
    fn sample(&self, k: usize) -> T {
        self.samples[k]
    }

    fn pressure(&self, density: T) -> Result<T, String> {
        if density > 100.0 {
            return Err(format!("{density} is too dense"));
        }
        assert!(density > -100.0);
        if density < self.floor {
            return Ok(self.floor * self.sample(0));
        }
        Ok(density * density)
    }

    fn raise_floor(&mut self, to: T) {
        if to <= self.floor {
            return;
        }
        self.floor = to + self.sample(1);
        self.samples[0] *= to;
    }
}

#[ampi::branches]
mod limiter {
    use ampi::prelude::*;

    pub fn minmod<T: Real>(a: T, b: T) -> T {
        if a * b <= 0.0 {
            return T::zero();
        }
        if a.abs() < b.abs() { a } else { b }
    }
}

functions! { assert_merged;
    a_chain_of_conditions |x| {
        if x[0] > 1.0 && x[1] < 0.0 || !(x[2] >= x[3]) { x[0] * x[1] } else if 0.0 < x[4] { x[4].sqrt() } else { x[5] }
    }
    assignments_at_indices |x| {
        let mut y = x.to_vec();
        for i in 1..y.len() {
            if y[i] < y[i - 1] {
                (y[i - 1], y[i]) = (y[i], y[i - 1]);
                for j in 0..i {
                    y[j] *= 1.5;
                }
            } else {
                y[0] -= x[i] * x[i];
            }
        }
        y[0] + y[2] * y[5]
    }
    assignments_through_references |x| {
        let mut y = x.to_vec();
        for (own, other) in y.iter_mut().zip(&x[1..]) {
            if other > &x[0] {
                *own *= *other;
            }
        }
        y.iter().sum()
    }
    tuples_arrays_and_structs |x| {
        let (low, [a, b]) = if x[0] < x[1] { (x[0], [x[2], x[3]]) } else { (x[1], [x[3] * 2.0, T::one()]) };
        let (left, right) = (Side { density: x[4], speeds: [a, b] }, Side { density: x[5], speeds: [b, low] });
        let mut side = if low > 0.0 { left } else { Side { density: a, ..right } };
        if a < b {
            side = right;
        }
        side.density * side.speeds[0] + side.speeds[1]
    }
    variables_that_get_their_value_in_the_arms |x| {
        let (a, b);
        let unused_later;
        if x[0] > 0.0 {
            unused_later = x[1] * x[1];
            (a, b) = (unused_later, x[2]);
        } else if x[1] > 0.0 {
            a = x[3];
            b = a * a;
        } else {
            (a, b) = (T::zero(), x[4]);
        }
        a * b + b
    }
    continue_and_early_returns |x| {
        let mut total = T::zero();
        for (k, &term) in x.iter().enumerate() {
            if k > 0 {
                if term < -1.0 {
                    continue;
                }
                total *= 0.5;
            }
            if term > 0.0 {
                if term > 1.5 {
                    continue;
                }
                total += term;
            }
            total += term * term;
        }
        if total > 3.0 {
            if x[0] > 0.0 {
                return total.ln();
            }
            total -= x[1];
        }
        total * x[2]
    }
    calls_of_functions_methods_and_formulas |x| {
        let mut law = Law { floor: x[0], samples: x[1..3].to_vec() };
        law.raise_floor(x[3]);
        let (law, twice) = (&law, |y: T| y + y + x[0]);
        if x[4] > 0.0 {
            limiter::minmod(x[5], twice(x[1])) + law.pressure(x[5]).unwrap()
        } else {
            x.iter().map(|&y| if y < 0.0 { y * y } else { y }).sum()
        }
    }
    an_error_check_within_an_arm |x| {
        let mut y = x[1];
        if x[0] > 0.0 {
            // This fails where the arm is not taken.
            if x[0] + 0.1 < 0.0 {
                panic!("impossible");
            }
            assert!(x[0] > -0.5, "{}", x[0]);
            y *= x[0];
        }
        y
    }
    a_panic_where_the_arm_is_not_taken |x| {
        let mut total = T::zero();
        for k in 0..x.len() {
            // Only the last turn stays a guard.
            if x[k] > 0.0 && (k < 5 || x[k] > 9.0) {
                total += x[k + 1];
            }
        }
        total
    }
    a_match_within_an_arm |x| {
        let term = |k: usize| if x[k] > 0.0 {
            match k { 0 => x[1], 1 | 2 if x.len() > 3 => x[k] * x[k], _ => -x[k] }
        } else {
            x[0]
        };
        (0..6).map(term).sum()
    }
    a_look_up_that_is_in_range_only_in_its_arm |x| {
        let table = Table::new(&x[..2]);
        if x[2] >= 0.0 && x[2] < 1.0 { table.at(x[2] * 2.0) * x[2] } else { x[3] }
    }
    conditions_kept_in_variables |x| {
        let is_low = x[0] < x[1];
        let mut any_high = false;
        for &y in &x[2..] {
            if y > 1.7 {
                any_high = true;
            }
        }
        if any_high && !is_low { x[2] * x[3] } else { x[4] }
    }
    a_minimum_that_notes_whether_it_was_found |x| {
        let (mut result, mut least) = (x[0] * x[0], x[0]);
        let mut at = -1;
        for k in 1..x.len() {
            if x[k] > -1.5 {
                if x[k] < least {
                    least = x[k];
                    at = k as isize;
                }
            }
        }
        if at != -1 {
            result = least * 3.0;
        }
        result
    }
}

#[test]
#[ampi::branches]
fn running_extrema_and_sums_stay_folds() {
    let recording = Recording::with(&Options::default().merge_branches(true));
    let x = recording.inputs(&[3.0, 1.0, 2.0, -1.0]);
    let (mut least, mut total) = (x[0], x[0]);
    let mut found = false;
    for &term in &x[1..] {
        if term + 1.0 < least {
            least = term + 1.0;
            found = true;
        }
        if term > 0.0 {
            total += term;
        }
    }
    let result = if found { least } else { total };
    let mut ops = Vec::new();
    let note = |record: Record<'_>| if let Record::Step(step) = record { Some(step.op()) } else { None };
    let tape = recording.finish(&[result]).unwrap();
    tape.for_each_chunk(|chunk| {
        ops.extend(chunk.records().filter_map(note));
        Ok(())
    })
    .unwrap();
    let turn = [Op::Add, Op::Add, Op::TakeLess, Op::Add, Op::Lt, Op::Select, Op::Add];
    assert_eq!(ops, [&turn.repeat(3)[..], &[Op::Lt, Op::Lt, Op::Select]].concat());
    assert_eq!(tape.values(), [0.0]);
}
