//! What can go wrong.

use std::path::PathBuf;

/// The result of reading or showing a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job cannot be read or shown.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read.
    #[error(transparent)]
    File(#[from] tape::Error),
    /// A file can be read, but what it holds is wrong or cannot be swept.
    #[error("{}: {cause}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// What was asked for does not fit the job.
    #[error("{0}")]
    Usage(String),
    /// The output cannot be written.
    #[error("cannot write the output: {0}")]
    Output(#[from] std::io::Error),
}
