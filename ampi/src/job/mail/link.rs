//! What a rank knows of its mail with one other rank, and the signals that keep the two in step.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::transport::Claim;

/// The weight of the messages that may be sent to one rank and not yet used by it.
pub(super) const WINDOW: u64 = 4 << 20;

/// A message's bytes, bent so that a window holds at least 4 messages and at most 256.
#[inline]
pub(super) fn weight(bytes: usize) -> u64 {
    (bytes as u64).clamp(WINDOW / 256, WINDOW / 4)
}

/// How many windows so many messages of so many doubles take.
pub(crate) fn windows(messages: u64, doubles: usize) -> u64 {
    messages.saturating_mul(weight(doubles.saturating_mul(8))).div_ceil(WINDOW)
}

/// Totals are weights, and count from the start of the job.
#[derive(Default)]
pub(super) struct Link {
    pub sent: u64,
    /// How much of that the peer has said it used.
    pub acknowledged: u64,
    /// Up to this total the window does not apply, since waiting would have been a deadlock.
    pub excused: u64,
    pub arrived: u64,
    pub used: u64,
    /// How much of that the peer has been told of.
    pub reported: u64,
    /// Messages that have arrived and are still the transport's, with their bytes.
    pub claimed: VecDeque<(Claim, usize)>,
    /// Whether the peer may be in a call in which it reads no mail.
    pub is_away: bool,
    pub has_left: bool,
    /// Whether the peer takes this rank to be away.
    pub told_away: bool,
    /// How often the peer was told of a return since anything was heard from it.
    pub unanswered: u8,
}

impl Link {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.sent - self.acknowledged >= WINDOW && self.sent >= self.excused
    }

    /// Whether the peer's signals may be piling up, because this rank never has to wait for mail.
    #[inline]
    pub fn owes_answers(&self) -> bool {
        self.sent - self.acknowledged >= 16 * WINDOW
    }

    /// Whether the peer, having begun to wait for this rank, must still be waiting.
    pub fn keeps_waiting(&self, wait: Wait) -> bool {
        match wait {
            Wait::Message { arrived } => arrived == self.sent,
            Wait::Room { acknowledged } => acknowledged == self.reported,
        }
    }
}

/// What one rank waits for from another, with the total that would end the wait by growing.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Wait {
    Message { arrived: u64 },
    Room { acknowledged: u64 },
}

/// One occasion on which a rank waits for room.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stall {
    pub rank: usize,
    pub number: u64,
    /// How many sweeps it is in, one within the other.
    pub depth: usize,
}

/// Mail that holds no numbers of a sweep.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Signal {
    /// The sender has used this much.
    Used(u64),
    /// The sender waits for the receiver, and so does the stall, through it.
    Waiting(Stall, Wait),
    /// The receiver's stall might never end.
    GoOn(Stall),
    Away,
    Back,
    /// The sender has left the job.
    Goodbye,
}
