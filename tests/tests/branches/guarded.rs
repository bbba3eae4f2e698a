//! What cannot be merged stays a guard, has its effect just as often as before, and is explained.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use ampi::prelude::*;

use crate::support::{assert_guarded, functions};

struct Counter(f64);

impl Counter {
    fn next(&mut self) -> f64 {
        self.0 += 1.0;
        self.0
    }
}

fn bump(count: &Cell<f64>) -> f64 {
    count.replace(count.get() + 1.0)
}

fn leave(code: i32) -> ! {
    std::process::exit(code)
}

fn root<T: Real>(x: T) -> Option<T> {
    (x >= 0.0).then(|| x.sqrt())
}

#[ampi::branches]
fn halved<T: Real>(x: T) -> T {
    if x.abs() > 1.0 { halved(x * 0.5) } else { x }
}

thread_local! {
    static CALLS: Cell<f64> = const { Cell::new(0.0) };
}

fn calls() -> f64 {
    CALLS.replace(CALLS.get() + 1.0)
}

#[ampi::branches]
fn counted<T: Real>(x: T) -> T {
    CALLS.set(CALLS.get() + 1.0);
    x * x
}

#[ampi::branches(skip)]
fn ramp<T: Real>(x: T) -> T {
    if x > 0.0 { x } else { T::zero() }
}

functions! { assert_guarded;
    a_counter("sets an integer") |x| {
        let mut count = 0;
        for &y in x {
            if y > 0.0 {
                count += 1;
            }
        }
        x[0] * f64::from(count)
    }
    a_call_as_a_statement("for its effect") |x| {
        let mut kept = Vec::new();
        for &y in x {
            if y > 0.0 {
                kept.push(y);
            }
        }
        kept.iter().sum()
    }
    a_method_that_changes_its_receiver("`&mut self`") |x| {
        let counter = &mut Counter(1.0);
        let y = if x[0] > 0.0 { x[1] * counter.next() } else { x[2] };
        y * counter.next()
    }
    a_copy_that_would_change_instead("`&mut self`") |x| {
        let mut items = x.iter().copied();
        let items = &mut items;
        let y = if x[0] > 0.0 { items.next().unwrap() } else { x[2] };
        y * items.next().unwrap()
    }
    a_cell("`Cell`") |x| {
        let count = Cell::new(1.0);
        let y = if x[0] > 0.0 { x[1] * bump(&count) } else { x[2] };
        y * count.get()
    }
    an_atomic("seems to have an effect") |x| {
        let count = &AtomicUsize::new(1);
        let y = if x[0] > 0.0 { x[1] * count.fetch_add(1, Ordering::Relaxed) as f64 } else { x[2] };
        y * count.load(Ordering::Relaxed) as f64
    }
    a_function_with_no_arguments("seems to have an effect") |x| {
        CALLS.set(1.0);
        let y = if x[0] > 0.0 { x[1] * calls() } else { x[2] };
        y * CALLS.get()
    }
    a_callee_that_counts_its_calls("that has an effect") |x| {
        CALLS.set(1.0);
        let y = if x[0] > 0.0 { counted(x[1]) } else { x[2] };
        y * CALLS.get()
    }
    a_closure_with_state("change its state") |x| {
        let mut count = 1.0;
        let mut next = move || { count += 1.0; count };
        let y = if x[0] > 0.0 { x[1] * next() } else { x[2] };
        y * next()
    }
    an_index_that_is_in_range_only_in_its_arm("integer") |x| {
        if x[0] >= 0.0 { x[x[0].to_usize().unwrap() + 1] } else { x[0] }
    }
    a_break("leaves a loop") |x| {
        let mut total = T::zero();
        for &y in x {
            if y < 0.0 {
                break;
            }
            total += y;
        }
        total
    }
    a_question_mark("`?`") |x| {
        let attempt = || Some(if x[0] > 0.0 { root(x[1])? } else { x[2] });
        attempt().unwrap_or(x[3])
    }
    a_function_that_ends_the_process("for its effect") |x| {
        let y = if x[0] > 9.0 { leave(3) } else { x[1] };
        let (mut z, mut other) = (x[2], x[3]);
        if y > 0.0 { std::mem::swap(&mut z, &mut other) }
        z
    }
    a_comparison_without_the_attribute("Put `#[branches]`") |x| {
        ramp(x[0]) + x[1]
    }
    a_callee_without_the_attribute("outside an `if` that has the attribute") |x| {
        if x[1] > 0.0 { ramp(x[0]) } else { x[2] }
    }
    endless_recursion_where_the_arm_is_not_taken("recurses") |x| {
        halved(x[0] * 1e16)
    }
    a_reference_into_what_is_assigned("a reference into it") |x| {
        let mut y = x.to_vec();
        let first = &y[0];
        if x[1] > 0.0 {
            let old = *first;
            y[0] = old * old;
        }
        y[0]
    }
}
