//! What can go wrong, with the rank and the call it happened in.

use std::fmt;

use crate::site::Site;

/// The result of every call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad count, rank, tag, layout or setting. Nothing was sent.
    Argument,
    /// The ranks disagree: about a message's size or type, a collective, or what to sweep. Or a gradient
    /// fails its check.
    Mismatch,
    /// A gradient was checked where the objective has a kink. It is right on both sides.
    Kink,
    /// A gradient was checked where the objective jumps. It is right on both sides.
    Jump,
    /// A gradient was checked where it or the objective is NaN or infinite.
    NotFinite,
    /// A request was started and never completed.
    OpenRequest,
    /// Every rank is waiting for another. Found on threads only.
    Deadlock,
    /// The job has ended, or another rank has failed.
    Ended,
    /// The MPI library reported an error, or cannot be used.
    Mpi,
    /// A rank panicked.
    Panic,
    /// Recording, sweeping or saving a tape failed.
    Tape,
    /// The program's own error, from [`Error::other`] or from input and output.
    Other,
}

/// An error that names its rank, call and cause.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    rank: Option<usize>,
    site: Option<Site>,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

impl Error {
    /// Wraps the program's own error or message, so that it can end the job.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::new(ErrorKind::Other, cause)
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rank of the whole job on which it happened, if known.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }

    /// The underlying error, for downcasting: a [`tape::Error`], for example.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0.cause
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Box::new(Details { kind, rank: None, site: None, cause: cause.into() }))
    }

    /// Names the rank, unless one is named already.
    #[cold]
    pub(crate) fn on(mut self, rank: usize) -> Self {
        self.0.rank.get_or_insert(rank);
        self
    }

    /// Names the call, unless one is named already.
    #[cold]
    pub(crate) fn at(mut self, site: &Site) -> Self {
        self.0.site.get_or_insert(*site);
        self
    }
}

/// Returns an error of the given kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = self.0.rank {
            write!(f, "rank {rank}: ")?;
        }
        if let Some(site) = &self.0.site {
            write!(f, "{site}: ")?;
        }
        write!(f, "{}", self.0.cause)
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl From<tape::Error> for Error {
    fn from(error: tape::Error) -> Self {
        match error {
            tape::Error::External(cause) => match cause.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(cause) => Self::new(ErrorKind::Tape, tape::Error::External(cause)),
            },
            tape::Error::Mismatch(_) => Self::new(ErrorKind::Mismatch, error),
            error => Self::new(ErrorKind::Tape, error),
        }
    }
}

impl From<Error> for tape::Error {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
