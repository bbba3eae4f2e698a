//! What a function did while it was recorded that its records do not show.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::fmt::Display;

use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// A file does not keep this.
#[derive(Default)]
pub(crate) struct Conduct {
    /// The first use of a value of a finished recording, in words.
    pub stale: Option<String>,
    /// By an external record's id: the position and value of each such value that it only copied.
    pub stale_copies: FxHashMap<u64, Vec<(usize, f64)>>,
    /// One of those that the current sweep has brought a derivative to.
    reached: Cell<Option<f64>>,
    /// Of its [`Traffic`].
    pub balance: u64,
    pub has_solver: bool,
    pub has_communicating_solver: bool,
    /// What followed is right only at inputs where the solver fails too.
    pub has_failed_solver: bool,
}

impl Conduct {
    #[cold]
    pub fn note_stale(&mut self, value: f64, user: &dyn Display) {
        self.stale.get_or_insert_with(|| {
            let trace = Backtrace::capture();
            let place = match trace.status() {
                BacktraceStatus::Captured => format!("It was used here:\n{trace}"),
                _ => "RUST_BACKTRACE=1 shows where it was used".into(),
            };
            format!(
                "{user} takes a `Var` of a finished recording (its value is {value}). {STALE_CURE}. {place}"
            )
        });
    }

    /// Sees the adjoints of the operands of the external record with this id.
    #[inline]
    pub fn note_adjoints<const W: usize>(&self, id: u64, adjoints: &[[f64; W]]) {
        if !self.stale_copies.is_empty() {
            let mut copies = self.stale_copies.get(&id).into_iter().flatten();
            let reached = copies.find(|&&(position, _)| adjoints[position] != [0.0; W]);
            self.reached.update(|earlier| earlier.or(reached.map(|&(_, value)| value)));
        }
    }

    /// Ends a reverse sweep.
    pub fn check_copies(&self) -> Result<()> {
        self.reached.take().map_or(Ok(()), |value| {
            Err(Error::Stale(format!(
                "a `Var` of a finished recording (its value is {value}) was sent, and computed with. {STALE_CURE}"
            )))
        })
    }

    pub fn check_fresh(&self) -> Result<()> {
        self.stale.clone().map_or(Ok(()), |stale| Err(Error::Stale(stale)))
    }
}

pub(crate) const STALE_CURE: &str = "Its derivative is lost, so compute it again in each recording, or make it a \
                                     constant with `stop_gradient()` or `Var::constant(v.value())`";

/// A thread's communication so far. Both numbers wrap.
#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub calls: u64,
    pub balance: u64,
}

thread_local! {
    static TRAFFIC: Cell<Traffic> = const { Cell::new(Traffic { calls: 0, balance: 0 }) };
}

impl Traffic {
    pub fn now() -> Self {
        TRAFFIC.get()
    }

    /// What there has been since then.
    pub fn elapsed(self) -> Self {
        let now = Self::now();
        Traffic { calls: now.calls.wrapping_sub(self.calls), balance: now.balance.wrapping_sub(self.balance) }
    }
}

/// Tells the drivers of a message or collective, recorded or not.
///
/// The wrapping sum of the `weight`s that its participants give must be zero, and that of only some of them must
/// not. A function whose communication does not add up to zero over its team is never replayed or run twice.
#[inline(always)]
pub fn note_traffic(weight: u64) {
    TRAFFIC.with(|traffic| {
        traffic.update(|Traffic { calls, balance }| Traffic {
            calls: calls.wrapping_add(1),
            balance: balance.wrapping_add(weight),
        });
    });
}
