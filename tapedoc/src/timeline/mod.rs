//! The ranks' profiles on one clock, with each message's two ends joined.

mod align;
mod trace;

use std::collections::BTreeMap;

use ampi::profile::{self, Activity, Profile, Tie};
use serde::Serialize;

use crate::{Job, Result};

/// What a job that ran with `AMPI_PROFILE=1` spent in communication.
#[derive(Debug)]
pub struct Timeline {
    pub(crate) lanes: Vec<Lane>,
    /// From the event that sent to the one that received.
    pub(crate) messages: Vec<[Spot; 2]>,
}

/// One rank's events.
#[derive(Debug)]
pub(crate) struct Lane {
    pub rank: usize,
    pub profile: Profile,
    /// Added to its events' times, gives nanoseconds since the job's first event.
    pub offset: i128,
}

/// A lane, and one of its events.
pub(crate) type Spot = (usize, usize);

/// The time in one call and direction, summed over the ranks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Time {
    /// The lower-case MPI name. The wait for a request counts towards the call that started it.
    pub call: String,
    /// `forward`, `reverse`, `replay` or `tangent`.
    pub direction: String,
    /// The starts and waits that it took.
    pub events: u64,
    /// Their time.
    pub nanoseconds: u64,
}

impl Lane {
    pub fn activity(&self, event: usize) -> &Activity {
        &self.profile.activities[self.profile.events[event].activity as usize]
    }

    /// When an event starts and ends.
    pub fn span(&self, event: usize) -> [i128; 2] {
        let event = &self.profile.events[event];
        [0, event.duration].map(|passed| self.offset + i128::from(event.start) + i128::from(passed))
    }
}

pub(crate) fn name(activity: &Activity) -> String {
    let sweep =
        if activity.direction == "forward" { String::new() } else { format!("{} of ", activity.direction) };
    format!("{sweep}{}{}", activity.site.call, if activity.waits { " (wait)" } else { "" })
}

fn lanes(job: &Job) -> impl Iterator<Item = Result<Lane>> {
    let lane = |rank: &crate::job::Rank| {
        let Some(bytes) = rank.part.attachment(profile::ATTACHMENT)? else { return Ok(None) };
        let profile = Profile::decode(&bytes).map_err(|error| rank.fault(error))?;
        if profile.events.iter().any(|event| event.activity as usize >= profile.activities.len()) {
            return Err(rank.fault("its profile has an event without an activity"));
        }
        Ok(Some(Lane { rank: rank.number, offset: profile.epoch.into(), profile }))
    };
    job.ranks.iter().filter_map(move |rank| lane(rank).transpose())
}

/// Most time first.
pub(crate) fn times(job: &Job) -> Result<Vec<Time>> {
    let mut sums: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for lane in lanes(job) {
        let lane = lane?;
        for (index, event) in lane.profile.events.iter().enumerate() {
            let activity = lane.activity(index);
            let sum = sums.entry((activity.site.call.clone(), activity.direction.clone())).or_default();
            *sum = (sum.0 + 1, sum.1.saturating_add(event.duration));
        }
    }
    let time = |((call, direction), (events, nanoseconds))| Time { call, direction, events, nanoseconds };
    let mut times: Vec<_> = sums.into_iter().map(time).collect();
    times.sort_by_key(|time| std::cmp::Reverse(time.nanoseconds));
    Ok(times)
}

impl Timeline {
    /// Reads the profiles into memory.
    ///
    /// # Errors
    /// If a file is damaged, or no rank has a profile.
    pub fn of(job: &Job) -> Result<Self> {
        let advice =
            "it holds no profile; run the program with AMPI_PROFILE=1, and save the tape after the sweep";
        Self::if_any(job)?.ok_or_else(|| job.fault(None, advice))
    }

    pub(crate) fn if_any(job: &Job) -> Result<Option<Self>> {
        job.ensure_undamaged()?;
        let lanes: Vec<_> = lanes(job).collect::<Result<_>>()?;
        let (messages, meetings) = ties(&lanes);
        let mut timeline = Timeline { lanes, messages };
        align::align(&mut timeline, &meetings);
        Ok((!timeline.lanes.is_empty()).then_some(timeline))
    }

    pub(crate) fn span(&self, (lane, event): Spot) -> [i128; 2] {
        self.lanes[lane].span(event)
    }

    pub(crate) fn spots(&self) -> impl Iterator<Item = Spot> {
        let lanes = self.lanes.iter().enumerate();
        lanes.flat_map(|(index, lane)| (0..lane.profile.events.len()).map(move |event| (index, event)))
    }
}

/// The messages, and the events that begin and that end each meeting.
fn ties(lanes: &[Lane]) -> (Vec<[Spot; 2]>, Vec<[Vec<Spot>; 2]>) {
    let mut queues: BTreeMap<_, [Vec<(u64, Spot)>; 2]> = BTreeMap::new();
    let mut meetings: BTreeMap<_, [Vec<Spot>; 2]> = BTreeMap::new();
    for (index, lane) in lanes.iter().enumerate() {
        for (number, event) in lane.profile.events.iter().enumerate() {
            for (side, tie) in [event.begins, event.ends].into_iter().enumerate() {
                match tie {
                    Some(Tie::Message { channel, peer, tag, posted }) => {
                        let ranks = if side == 0 { (lane.rank, peer) } else { (peer, lane.rank) };
                        queues.entry((ranks, channel, tag)).or_default()[side]
                            .push((posted, (index, number)));
                    }
                    Some(Tie::Meeting { channel, index: count }) => {
                        meetings.entry((channel, count)).or_default()[side].push((index, number))
                    }
                    None => {}
                }
            }
        }
    }
    let messages = queues.into_values().flat_map(|[sends, mut receives]| {
        receives.sort_unstable();
        sends.into_iter().zip(receives).map(|((_, send), (_, receive))| [send, receive])
    });
    (messages.collect(), meetings.into_values().collect())
}
