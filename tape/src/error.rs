//! What can go wrong.

/// The result of a tape operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in recording, sweeping or compiling.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice does not fit the tape.
    #[error("expected {expected} {what}, got {got}")]
    Length {
        /// What the slice holds.
        what: &'static str,
        /// The length that the tape needs.
        expected: usize,
        /// The length given.
        got: usize,
    },
    /// An external record has no rule for this kind of sweep.
    #[error("the external record `{external}` has no rule for {missing}")]
    NoRule {
        /// The external's name.
        external: String,
        /// The kind of sweep.
        missing: &'static str,
    },
    /// The tape cannot be run at other inputs.
    #[error("this tape cannot be compiled: {0}")]
    NotCompilable(&'static str),
    /// A tape file cannot be read or written.
    #[error("{}: {fault}", path.display())]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// The cause.
        fault: crate::file::Fault,
    },
    /// The destination of a tape's bytes failed.
    #[error("cannot write the tape: {0}")]
    Write(std::io::Error),
    /// A compiled program has no values to differentiate at.
    #[error("a compiled program is reversed only after a replay whose guards held")]
    NotReplayed,
    /// The part of a tape beyond its memory limit cannot be written or read back.
    #[error("cannot keep the tape on disk in {}: {cause}", folder.display())]
    Spill {
        /// Where its file is.
        folder: std::path::PathBuf,
        /// The cause.
        cause: std::io::Error,
    },
    /// A solver did not reach its tolerance.
    #[error("{what} did not converge: its relative error is {error:.1e}, and the tolerance {tolerance:.1e}")]
    NotConverged {
        /// The solver, and for an iteration how far it went.
        what: String,
        /// How far it is from a solution.
        error: f64,
        /// How far it may be.
        tolerance: f64,
    },
    /// A recording has computed with a value of a finished one.
    #[error("{0}")]
    Stale(String),
    /// The members of a team differ in what a driver needs them to agree on.
    #[error("{0}")]
    Mismatch(String),
    /// A driver was given something that it cannot work with.
    #[error("{0}")]
    Driver(String),
    /// An external record's callback failed.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps the error of an external record's callback.
    pub fn external(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::External(error.into())
    }

    pub(crate) fn check_length(what: &'static str, expected: usize, got: usize) -> Result<()> {
        if expected == got { Ok(()) } else { Err(Self::Length { what, expected, got }) }
    }
}
