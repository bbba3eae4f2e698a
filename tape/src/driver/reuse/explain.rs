//! Why calls were recorded and not replayed, in words.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::paths::Steer;
use crate::record::guards::Steering;

/// How a function that is recorded once and replayed has served its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// How many calls no compiled code could serve.
    pub recordings: u64,
    /// How often a recording was compiled.
    pub compilations: u64,
    /// How many calls compiled code served.
    pub replays: u64,
    /// How many of those were also recorded and swept on the scalar tape, to check it.
    pub audits: u64,
    /// The operations in the latest recording.
    pub ops: u64,
    /// The time spent compiling.
    pub compile_time: std::time::Duration,
}

/// Why the calls of a function, or the steps of a loop, were not all replayed. Print it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// How they were served.
    pub usage: Usage,
    /// The commonest first.
    pub reasons: Vec<Reason>,
}

/// One cause of recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// For a branch: its file, line and column.
    pub place: Option<String>,
    /// The innermost [`section`](crate::section) that the branch is in.
    pub section: Option<String>,
    /// The ranks on which the branch flipped.
    pub ranks: Vec<usize>,
    /// How many recordings it had a part in; of several ranks, the most.
    pub recordings: u64,
    /// What happened, and what to do about it.
    pub text: String,
}

impl Explanation {
    /// Takes in another rank's.
    pub fn join(&mut self, other: Explanation) {
        for reason in other.reasons {
            let is_same = |own: &&mut Reason| {
                (&own.place, &own.section, &own.text) == (&reason.place, &reason.section, &reason.text)
            };
            match self.reasons.iter_mut().find(is_same) {
                Some(own) => {
                    own.recordings = own.recordings.max(reason.recordings);
                    own.ranks.extend(reason.ranks);
                }
                None => self.reasons.push(reason),
            }
        }
        if self.reasons.iter().any(|reason| reason.place.is_some()) {
            self.reasons.retain(|reason| reason.text != Cause::Elsewhere.text());
        }
        self.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.recordings));
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Usage { recordings, replays, compilations, .. } = self.usage;
        write!(f, "{replays} replayed, {recordings} recorded, {compilations} compiled")?;
        for Reason { place, section, ranks, recordings, text } in &self.reasons {
            write!(f, "\n{recordings:>6} x ")?;
            if let Some(place) = place {
                let section =
                    section.as_ref().map(|name| format!(" in section {name:?}")).unwrap_or_default();
                let ranks: Vec<_> = ranks.iter().map(usize::to_string).collect();
                let plural = if ranks.len() > 1 { "s" } else { "" };
                write!(f, "{place}{section}, rank{plural} {}: ", ranks.join(", "))?;
            }
            f.write_str(text)?;
        }
        Ok(())
    }
}

/// A cause that is no branch of this rank.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    First,
    Frame,
    Elsewhere,
    Unconfirmed,
    Context,
    Crowded,
    Changed,
    Failed,
    Audited,
    Refused(&'static str),
}

impl Cause {
    fn text(self) -> String {
        match self {
            Cause::First => "the first recording",
            Cause::Frame => "a length, or a plain field of a loop's state or parameters, changed",
            Cause::Elsewhere => "a branch flipped on another rank; `world.explain` gathers every rank's reasons",
            Cause::Unconfirmed => "a path was seen again; it is compiled once it has come often enough to pay",
            Cause::Context => {
                "a step had an index, a phase or plain scalars in its state that were new. Each is recorded once \
                 and replayed when it comes again; `moment.number`, `moment.data` and fields of `T` need no recording"
            }
            Cause::Crowded => "the steps differ too much in their plain data to share compiled code; use `moment.data`",
            Cause::Changed => {
                "it gave other numbers than its compiled code, so what it captures has changed. Numbers that change \
                 often are best passed as data"
            }
            Cause::Failed => "a solver or hand-written function failed in it",
            Cause::Audited => {
                "a replay was checked against a recording, as its value would prove little: it was the first, or had \
                 the same inputs again, a new or weighted zero among them, or a round or unchanged result"
            }
            Cause::Refused(why) => return format!("it stays on the scalar tape: {why}"),
        }
        .to_owned()
    }
}

fn advice(steer: &Steer) -> String {
    match (steer.tally.steering, steer.tally.obstacle) {
        (Steering::Comparison, _) => {
            "a comparison flipped. Put `#[branches]` on its function, and make it the condition of an `if`".into()
        }
        (Steering::Condition, Some(obstacle)) => {
            format!("an `if` flipped that cannot be merged, since an arm {obstacle}. Change that, or move it out of the `if`")
        }
        (Steering::Condition, None) => {
            "an `if` flipped that was not merged. Merging needs `panic = \"unwind\"`, and a right side of `&&` or \
             `||` that only computes"
                .into()
        }
        (Steering::Value, _) => "a number taken off the tape changed. Keep it a `T`, or use `stop_gradient`".into(),
        (Steering::Integer, _) => "an integer taken from an active value changed. Look it up in a `Table`".into(),
        (Steering::Index, _) => "an index left its table. Keep it within the table".into(),
    }
}

/// Counts the causes of recordings. Words are made only when they are asked for.
#[derive(Default)]
pub(super) struct Causes {
    flips: Vec<(Steer, u64)>,
    causes: Vec<(Cause, u64)>,
}

impl Causes {
    /// Gives the cause to note if there are none.
    pub fn flipped<'a>(&mut self, steers: impl Iterator<Item = &'a Steer>) -> Option<Cause> {
        let mut cause = Some(Cause::Elsewhere);
        for steer in steers {
            cause = None;
            match self.flips.iter_mut().find(|(known, _)| known.is_at(steer)) {
                Some((_, count)) => *count += 1,
                None => self.flips.push((steer.clone(), 1)),
            }
        }
        cause
    }

    /// Only a recording that merges finds what is in the way.
    pub fn learn(&mut self, steers: &[Steer]) {
        for steer in steers.iter().filter(|steer| steer.tally.obstacle.is_some()) {
            let known = self.flips.iter_mut().find(|(known, _)| known.is_at(steer));
            known
                .into_iter()
                .for_each(|(known, _)| known.tally.obstacle = known.tally.obstacle.or(steer.tally.obstacle));
        }
    }

    pub fn note(&mut self, cause: Cause) {
        match self.causes.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, count)) => *count += 1,
            None => self.causes.push((cause, 1)),
        }
    }

    pub fn explain(&self, usage: Usage, rank: usize) -> Explanation {
        let flips = self.flips.iter().map(|(steer, recordings)| Reason {
            place: Some(steer.tally.source.to_string()),
            section: steer.section.as_ref().map(|section| section.name.clone()),
            ranks: vec![rank],
            recordings: *recordings,
            text: advice(steer),
        });
        let causes = self.causes.iter().map(|&(cause, recordings)| Reason {
            place: None,
            section: None,
            ranks: Vec::new(),
            recordings,
            text: cause.text(),
        });
        let mut reasons: Vec<_> = flips.chain(causes).collect();
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.recordings));
        Explanation { usage, reasons }
    }
}
