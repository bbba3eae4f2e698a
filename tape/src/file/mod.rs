//! Saved tapes. `docs/file-format.md` gives the bytes.
//!
//! A file holds one [`Part`] for each of its ranks. A part is a [`Description`], then [`Page`]s of records,
//! then [`Attachment`]s. Pages are read one at a time and in any order, and each is checked before use.
//!
//! ```
//! use tape::{Recording, file};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("tape.bin");
//! let recording = Recording::start();
//! let x = recording.input(3.0);
//! recording.finish(&[x * x])?.save(&path)?;
//!
//! let parts = file::open(&path)?.whole()?;
//! let tape = parts[0].load(file::DEFAULT_LOAD_LIMIT, |_| Ok(None))?;
//! assert_eq!(tape.reverse(&[1.0])?, [6.0]);
//! # Ok::<(), tape::Error>(())
//! ```

mod block;
mod index;
mod load;
mod part;
mod validate;
mod write;

use serde::{Deserialize, Serialize};

pub use index::{Contents, open, read};
pub use load::DEFAULT_LOAD_LIMIT;
pub use part::{Page, Part};
pub use write::Writer;

use crate::record::{Place, Section};

/// The version of the format that is written, and the latest that is read.
pub const VERSION: u32 = 2;

/// Whose tape a part is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The rank within the job.
    pub rank: u32,
    /// How many ranks the job has.
    pub ranks: u32,
}

impl Owner {
    /// The one rank of a serial program.
    pub const ALONE: Owner = Owner { rank: 0, ranks: 1 };
}

/// A place between two records, by what precedes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many records.
    pub records: u64,
    /// How many whole chunks.
    pub chunks: u64,
    /// How many inputs.
    pub inputs: u64,
    /// The id of the next record.
    pub id: u64,
}

impl Position {
    /// The start of a tape.
    pub const START: Position = Position { records: 0, chunks: 0, inputs: 0, id: 1 };
}

/// What a part says about its tape as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// Whose tape it is.
    pub owner: Owner,
    /// The end of the tape, and so its totals.
    pub end: Position,
    /// The values of the outputs.
    pub values: Vec<f64>,
    /// The seeds of the latest reverse sweep, if there was one.
    pub seeds: Option<Vec<f64>>,
    /// What the tags of section frames index.
    pub sections: Vec<Section>,
    /// What the tags of external frames index.
    pub externals: Vec<SavedExternal>,
    /// False if active values were used while the recording was paused.
    pub replayable: bool,
    /// What branches index. In a file this follows the other fields, and in version 1 it is missing.
    #[serde(skip)]
    pub places: Vec<Place>,
}

/// What a file keeps of an [`External`](crate::external::External).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedExternal {
    /// Its name.
    pub name: String,
    /// The data that its records share.
    pub table: Vec<u8>,
}

/// Where a page lies in its tape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageHead {
    /// Before its first record.
    pub start: Position,
    /// After its last record. If that ends a chunk, the chunk is counted here.
    pub end: Position,
    /// The sections open at its start, outermost first.
    pub sections: Vec<u32>,
    floor: u64,
    data_bytes: u64,
}

/// Named bytes that travel with one rank's tape. Readers skip the names that they do not know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    /// What the bytes are.
    pub name: String,
    /// The bytes.
    pub bytes: Vec<u8>,
}

/// Why a file cannot be read or written. Offsets count bytes from the start of the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file is something else.
    #[error("not a tape file")]
    Foreign,
    /// The file has this version.
    #[error("the file has format version {0}, but this program reads up to version {VERSION}; update it")]
    Newer(u32),
    /// The file ends early, at this offset.
    #[error("the file is cut short at byte {0}")]
    Cut(u64),
    /// The block at this offset does not have its checksum.
    #[error("the file was altered: wrong checksum in the block at byte {0}")]
    Altered(u64),
    /// The block at this offset has its checksum, but is not what a recording writes.
    #[error("invalid block at byte {0}: {1}")]
    Invalid(u64, &'static str),
    /// Loading was refused.
    #[error("rank {rank}'s tape needs more than the {} MiB of memory allowed for it", limit >> 20)]
    TooLarge {
        /// Whose tape.
        rank: u32,
        /// The limit, in bytes.
        limit: u64,
    },
}

impl Fault {
    fn at(self, path: &std::path::Path) -> crate::Error {
        crate::Error::File { path: path.to_owned(), fault: self }
    }
}
