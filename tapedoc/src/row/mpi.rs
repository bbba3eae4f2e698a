//! What a row shows of a communication record.

use ampi::record::{Action, Blocks, Message, Pattern, Phase};
use serde::Serialize;

use crate::call::{Call, block_starts, describe_blocks};

/// The arguments of an MPI call. Ranks are those of its communicator, and counts are of elements.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Mpi {
    /// What the row does: `send`, `receive`, a collective's name, or for a request `post`, `sent`, `start`
    /// or `complete`.
    pub role: &'static str,
    /// The communicator's id, which is 0 for the whole job.
    pub communicator: u64,
    /// The rank at the other end of a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<usize>,
    /// The root of a collective.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<usize>,
    /// The tag of a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<i32>,
    /// The blocks that it sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send: Option<Side>,
    /// The blocks that it receives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receive: Option<Side>,
    /// The size of an element.
    pub element_bytes: usize,
    /// The call, in words.
    #[serde(skip)]
    pub summary: String,
    /// What the reverse sweep does here, in words.
    pub adjoint_call: Option<String>,
    /// What ties it to rows of other ranks.
    #[serde(skip)]
    pub link: Option<Link>,
}

/// The blocks of a send or receive buffer: one, or one for each rank.
#[derive(Clone, Debug, Serialize)]
pub struct Side {
    /// Their sizes.
    pub counts: Vec<usize>,
    /// Where they start.
    pub displacements: Vec<usize>,
}

/// Names a message or collective throughout a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Link {
    /// The sender's rank in the job, and its number for the message.
    Message(usize, u64),
    /// The communicator, and the collective's number on it.
    Collective(u64, u64),
}

impl Side {
    fn of(blocks: &Blocks<'_>, ranks: usize) -> Option<Self> {
        let (ranks, given) = match blocks {
            Blocks::Unused => return None,
            Blocks::One(_) => (1, None),
            Blocks::Each(_) => (ranks, None),
            Blocks::Varying { displacements, .. } => (ranks, displacements.as_deref()),
        };
        let counts = (0..ranks).map(|peer| blocks.count(peer)).collect();
        Some(Side { counts, displacements: given.map_or_else(|| block_starts(blocks, ranks), Vec::from) })
    }
}

impl Call<'_> {
    pub(crate) fn link(&self) -> Option<Link> {
        match &self.record.action {
            Action::Send(message) => Some(Link::Message(self.rank_of(self.member), message.sequence)),
            Action::Receive(message) => Some(Link::Message(self.rank_of(message.peer), message.sequence)),
            Action::Collective { index, .. } => Some(Link::Collective(self.communicator.id, *index)),
            _ => None,
        }
    }

    /// The call in words, and its adjoint.
    pub(crate) fn summaries(&self) -> (String, Option<String>) {
        let message = |verb: &str, Message { peer, tag, count, .. }: &Message| {
            format!("{verb} {peer}, tag {tag}, count {count}")
        };
        let any = |number: Option<String>| number.unwrap_or_else(|| "any".into());
        let (forward, adjoint) = match &self.record.action {
            Action::Send(sent) => (message("send to", sent), Some(message("recv and add from", sent))),
            Action::Receive(received) => (message("recv from", received), Some(message("send to", received))),
            Action::Collective { pattern, phase, .. } => {
                let (own, mirrored) = match phase {
                    Phase::Whole => ("", ""),
                    Phase::Start => ("start ", "complete "),
                    Phase::Wait => ("complete ", "start "),
                };
                (collective(own, pattern), Some(collective(mirrored, &pattern.clone().transpose())))
            }
            Action::Posted { peer, tag } => {
                let (peer, tag) = (peer.map(|it| it.to_string()), tag.map(|it| it.to_string()));
                (format!("post recv from {}, tag {}", any(peer), any(tag)), None)
            }
            Action::Sent { peer, tag } => (format!("complete send to {peer}, tag {tag}"), None),
            Action::Barrier => ("barrier".into(), None),
        };
        let on = |text: String| format!("{text}, comm {}", self.communicator.id);
        (on(forward), adjoint.map(on))
    }
}

fn collective(prefix: &str, pattern: &Pattern<'_>) -> String {
    let backward = matches!(pattern.collective, ampi::record::Collective::Scan { backward: true, .. });
    let mut words =
        vec![format!("{prefix}{}{}", pattern.name(), if backward { " from the last rank" } else { "" })];
    words.extend(pattern.collective.root().map(|root| format!("root {root}")));
    words.extend(describe_blocks(pattern));
    words.join(", ")
}

impl From<&Call<'_>> for Mpi {
    fn from(call: &Call<'_>) -> Self {
        let (summary, adjoint_call) = call.summaries();
        let base = Mpi {
            role: call.role(),
            communicator: call.communicator.id,
            element_bytes: call.record.element_bytes,
            link: call.link(),
            summary,
            adjoint_call,
            ..Mpi::default()
        };
        let side = |blocks| Side::of(blocks, call.size());
        match call.record.action {
            Action::Send(Message { peer, tag, count, .. }) => {
                Mpi { peer: Some(peer), tag: Some(tag), send: side(&Blocks::One(count)), ..base }
            }
            Action::Receive(Message { peer, tag, count, .. }) => {
                Mpi { peer: Some(peer), tag: Some(tag), receive: side(&Blocks::One(count)), ..base }
            }
            Action::Collective { ref pattern, .. } => Mpi {
                root: pattern.collective.root(),
                send: side(&pattern.send),
                receive: side(&pattern.receive),
                ..base
            },
            Action::Posted { peer, tag } => Mpi { peer, tag, ..base },
            Action::Sent { peer, tag } => Mpi { peer: Some(peer), tag: Some(tag), ..base },
            Action::Barrier => base,
        }
    }
}
