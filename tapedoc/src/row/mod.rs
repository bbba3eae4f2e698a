//! The rows of a tape: the one model that every format of `dump` and `graph` is written from.

mod mpi;
mod values;
mod walk;

use std::fmt;

use ampi::record::CallSite;
use serde::Serialize;
use tape::record::{Op, Operand, Run, Section};

pub use mpi::{Link, Mpi, Side};
pub(crate) use values::Values;
pub use walk::{Selection, walk};
pub(crate) use walk::{row_of_id, rows_between};

use crate::Number;

/// A record of a tape, or its start, its end, or the end of a chunk.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// Whose tape.
    pub rank: usize,
    /// Its number from the start, counted from 1.
    pub forward: u64,
    /// Its number from the end, counted from 1.
    pub reverse: u64,
    /// The name of the operation, MPI call, external or marker.
    pub op: String,
    /// The operation, if it is an elementary one.
    #[serde(skip)]
    pub step: Option<Op>,
    /// What it reads.
    pub operands: Vec<Span>,
    /// What it makes.
    pub result: Option<Span>,
    /// The values of its first few operands.
    pub operand_values: Vec<Number>,
    /// The values of its first few results.
    pub values: Vec<Number>,
    /// If asked for, the adjoints of those results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adjoints: Option<Vec<Number>>,
    /// The innermost section that it is in, begins or ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    #[serde(skip)]
    pub(crate) section_tag: Option<u32>,
    /// What a marker, a selection or a user's external says of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The communication that it stands for.
    #[serde(flatten)]
    pub mpi: Option<Box<Mpi>>,
    /// The line of the MPI call, section or branch.
    #[serde(flatten)]
    pub source: Option<Source>,
    /// A branch's column in that line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// Whether a branch's condition was true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<bool>,
}

impl Row {
    /// How many operands it has.
    pub fn operand_count(&self) -> u64 {
        self.operands.iter().map(Span::count).sum()
    }

    /// How many results it has.
    pub fn result_count(&self) -> u64 {
        self.result.as_ref().map_or(0, Span::count)
    }
}

/// A line of the user's program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Source {
    /// The file.
    pub file: String,
    /// The line in it.
    pub line: u32,
}

impl From<&Section> for Source {
    fn from(section: &Section) -> Self {
        Source { file: section.file.clone(), line: section.line }
    }
}

impl From<&CallSite> for Source {
    fn from(site: &CallSite) -> Self {
        Source { file: site.file.clone(), line: site.line }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Consecutive operands or results.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Span {
    /// Values of the tape, with ids in arithmetic progression.
    Ids {
        /// The first id.
        id: u64,
        /// How many.
        count: u64,
        /// The step from one id to the next.
        stride: i64,
    },
    /// A constant, repeated.
    Constants {
        /// Its value.
        constant: Number,
        /// How many times.
        count: u64,
    },
}

impl Span {
    /// How many values it stands for.
    pub fn count(&self) -> u64 {
        let (Span::Ids { count, .. } | Span::Constants { count, .. }) = self;
        *count
    }

    pub(crate) fn last_id(id: u64, count: u64, stride: i64) -> u64 {
        id.wrapping_add_signed((count as i64 - 1) * stride)
    }
}

impl From<Run> for Span {
    fn from(Run { first, len, stride }: Run) -> Self {
        match first {
            Operand::Active(id) => {
                Span::Ids { id, count: len.into(), stride: if len > 1 { stride.into() } else { 1 } }
            }
            Operand::Constant(value) => Span::Constants { constant: Number(Some(value)), count: len.into() },
        }
    }
}

/// `v7`, `v7..v12`, `v7..v13 by 2`, `0.5` or `0.5 (3 times)`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Span::Ids { id, count, stride } if count > 1 && stride != 0 => {
                write!(f, "v{id}..v{}", Span::last_id(id, count, stride))?;
                return if stride == 1 { Ok(()) } else { write!(f, " by {stride}") };
            }
            Span::Ids { id, .. } => write!(f, "v{id}")?,
            Span::Constants { constant, .. } => constant.fmt(f)?,
        }
        if self.count() > 1 { write!(f, " ({} times)", self.count()) } else { Ok(()) }
    }
}
