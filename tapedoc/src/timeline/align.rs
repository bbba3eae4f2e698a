//! Puts the ranks on one clock without having asked them to communicate for it.
//!
//! Each starts at its own machine's wall clock. A rank that would then finish a message or meeting before
//! another began it is moved later, by just enough. Clocks that drift apart leave some of those behind.

use super::{Spot, Timeline};

/// Each round settles at least one more rank along the longest chain, and usually many.
const MOST_ROUNDS: usize = 64;

pub(super) fn align(timeline: &mut Timeline, meetings: &[[Vec<Spot>; 2]]) {
    for _ in 0..MOST_ROUNDS.min(timeline.lanes.len()) {
        let mut moved = false;
        for index in 0..timeline.messages.len() {
            let [send, receive] = timeline.messages[index];
            moved |= order(timeline, &[send], &[receive]);
        }
        for [begins, ends] in meetings {
            moved |= order(timeline, begins, ends);
        }
        if !moved {
            break;
        }
    }
    let first = timeline.spots().map(|spot| timeline.span(spot)[0]).min().unwrap_or(0);
    timeline.lanes.iter_mut().for_each(|lane| lane.offset -= first);
}

/// Tells whether a lane had to move.
fn order(timeline: &mut Timeline, begins: &[Spot], ends: &[Spot]) -> bool {
    let Some(begun) = begins.iter().map(|&spot| timeline.span(spot)[0]).max() else { return false };
    ends.iter().fold(false, |moved, &spot| {
        let early = (begun - timeline.span(spot)[1]).max(0);
        timeline.lanes[spot.0].offset += early;
        moved || early > 0
    })
}
