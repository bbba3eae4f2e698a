//! One end of a message or collective.

use ampi::record::{Action, Message, Pattern};

use super::Place;
use crate::call::Call;
use crate::row::Link;

/// One rank's record of a message or collective.
#[derive(Clone)]
pub(super) struct End<'a> {
    pub rank: usize,
    pub row: u64,
    pub call: Call<'a>,
}

impl End<'_> {
    pub fn place(&self) -> Place {
        Place { rank: self.rank, row: self.row, source: Some(self.call.site.into()) }
    }

    pub fn link(&self) -> Link {
        self.call.link().expect("only messages and collectives are paired")
    }

    pub fn words(&self) -> String {
        format!("`{}`", self.call.summaries().0)
    }

    /// Whether it sends, and what.
    pub fn message(&self) -> (bool, Message) {
        match self.call.record.action {
            Action::Send(message) => (true, message),
            Action::Receive(message) => (false, message),
            _ => unreachable!("the link is a message's"),
        }
    }

    pub fn pattern(&self) -> &Pattern<'static> {
        let Action::Collective { pattern, .. } = &self.call.record.action else {
            unreachable!("the link is a collective's")
        };
        pattern
    }

    pub fn peer(&self) -> usize {
        self.call.rank_of(self.message().1.peer)
    }

    /// What all ends must agree on.
    pub fn context(&self) -> impl PartialEq {
        let Call { communicator, digest, record, .. } = &self.call;
        (communicator.id, *digest, record.element_bytes, record.element_vars)
    }
}
