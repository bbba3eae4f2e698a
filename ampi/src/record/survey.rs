//! What a recording notes about its messages as a whole, so that sweeps know whether a rank could run far ahead.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Phase, Table, decode};
use crate::Result;
use crate::error::ensure;
use crate::job::group::Group;
use crate::job::mail::windows;

/// A saved tape has it after its [`Table`], unless the tape is from before recorded collectives synchronised.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Survey {
    /// By rank in the job.
    pub traffic: BTreeMap<usize, Traffic>,
    /// Counts the collectives that no member gets past, in a sweep, before the others have reached them.
    #[serde(skip)]
    meetings: u64,
    /// The number of the latest on each of the table's communicators.
    #[serde(skip)]
    latest_of_line: Vec<u64>,
    #[serde(skip)]
    latest_of_job: u64,
}

impl Survey {
    /// Notes a record on the table's communicator `line`, whose elements hold so many `vars`.
    #[inline]
    pub fn add(&mut self, group: &Group, line: usize, action: &Action, vars: usize) {
        if line >= self.latest_of_line.len() {
            self.latest_of_line.resize(line + 1, 0);
        }
        match action {
            Action::Send(message) | Action::Receive(message) => {
                let peer = group.members.at(message.peer);
                let traffic = self.traffic.entry(peer).or_insert_with(|| {
                    group.job.mail.correspond_with(peer);
                    Traffic::default()
                });
                let meeting = self.latest_of_line[line].max(self.latest_of_job);
                traffic.add(meeting, matches!(action, Action::Send(_)), message.count * vars);
            }
            Action::Collective { phase: Phase::Whole, pattern, .. } if !pattern.is_one_way() => {
                self.meetings += 1;
                self.latest_of_line[line] = self.meetings;
                if group.size == group.job.size {
                    self.latest_of_job = self.meetings;
                }
            }
            _ => {}
        }
    }

    /// Reads a saved table, and the survey after it if there is one.
    pub fn decode_after_table(bytes: &[u8]) -> Result<(Table, Option<Self>)> {
        if let Ok((table, [])) = postcard::take_from_bytes::<Table>(bytes) {
            return Ok((table, None));
        }
        let (table, survey): (Table, Self) = decode("table", bytes)?;
        let fits = survey.traffic.keys().all(|&peer| peer < table.size);
        ensure!(fits, Tape, "bad communication table: it names ranks that do not exist");
        Ok((table, Some(survey)))
    }
}

/// A tape's messages with one rank.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Traffic {
    sends: bool,
    receives: bool,
    /// The most by which the messages one way outnumber those the other way, anywhere between two meetings.
    imbalance: u64,
    /// The `Var`s in the largest.
    largest: usize,
    /// The latest meeting that both ranks were in.
    #[serde(skip)]
    meeting: u64,
    /// The imbalance of the messages that end here: in favour of sends, and of receives.
    #[serde(skip)]
    leads: [u64; 2],
}

/// A halo exchange may send many fields before it receives any. Up to so many windows, that is left alone.
const BURST: u64 = 8;

impl Traffic {
    #[inline]
    fn add(&mut self, meeting: u64, is_send: bool, vars: usize) {
        if meeting > self.meeting {
            (self.meeting, self.leads) = (meeting, [0; 2]);
        }
        let (this_way, other_way) = (usize::from(!is_send), usize::from(is_send));
        self.leads[this_way] += 1;
        self.leads[other_way] = self.leads[other_way].saturating_sub(1);
        (self.sends, self.receives) = (self.sends || is_send, self.receives || !is_send);
        (self.imbalance, self.largest) = (self.imbalance.max(self.leads[this_way]), self.largest.max(vars));
    }

    /// Whether each sweep needs an answer from the other rank.
    pub fn is_mutual(&self) -> bool {
        self.sends && self.receives
    }

    /// Whether one sweep could run far ahead.
    pub fn is_one_sided(&self, width: usize) -> bool {
        windows(self.imbalance, self.largest.saturating_mul(width)) > if self.is_mutual() { BURST } else { 1 }
    }
}
