//! Ids that no two recordings ever share.
//!
//! An id's top 16 bits are a *lane*, which one recording holds at a time; the rest only grow. So one
//! comparison tells a recording's own values from all others, and id 0 is free to mean "constant".

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const LANE_SHIFT: u32 = 48;
const LANES: usize = 1 << (64 - LANE_SHIFT);
/// A lane is retired half full, which leaves any one recording this many ids.
pub(crate) const MAX_IDS: u64 = 1 << (LANE_SHIFT - 1);

struct Supply {
    /// The next id of each idle lane.
    idle: Vec<u64>,
    opened: usize,
}

static SUPPLY: Mutex<Supply> = Mutex::new(Supply { idle: Vec::new(), opened: 0 });
/// Where each lane's live recording starts, or 0.
static LIVE: [AtomicU64; LANES] = [const { AtomicU64::new(0) }; LANES];

fn live_start(id: u64) -> &'static AtomicU64 {
    &LIVE[(id >> LANE_SHIFT) as usize]
}

/// Claims a lane and returns the id from which the new recording counts.
pub(crate) fn claim() -> u64 {
    let mut supply = SUPPLY.lock().unwrap_or_else(|poison| poison.into_inner());
    let start = supply.idle.pop().unwrap_or_else(|| {
        assert!(supply.opened + 2 < LANES, "more than {} recordings are live at once", LANES - 2);
        supply.opened += 1;
        (supply.opened as u64) << LANE_SHIFT
    });
    live_start(start).store(start, Ordering::Release);
    start
}

/// Ends the recording whose final id is `last`.
pub(crate) fn release(last: u64) {
    live_start(last).store(0, Ordering::Release);
    if last & MAX_IDS == 0 {
        SUPPLY.lock().unwrap_or_else(|poison| poison.into_inner()).idle.push(last + 1);
    }
}

/// The id within its tape of a value of the recording that counts from `start`; `None` for a constant
/// or a value of a finished recording.
///
/// # Panics
/// If the value belongs to another live recording, whose derivative would silently lose this path.
#[inline]
pub(crate) fn local(id: u64, start: Option<u64>) -> Option<u64> {
    if id == 0 {
        return None;
    }
    if let Some(local) = start.map(|start| id.wrapping_sub(start)).filter(|&local| local < MAX_IDS) {
        return Some(local);
    }
    let other = live_start(id).load(Ordering::Acquire);
    assert!(
        other == 0 || id < other,
        "this `Var` belongs to a recording that is live on another thread, or that encloses the current one; \
         compute with it where it is recorded, or pass it in as an input"
    );
    None
}
