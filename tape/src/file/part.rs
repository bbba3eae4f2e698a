//! One rank's share of an open file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::block::{Body, Input};
use super::{Description, Fault, PageHead, validate};
use crate::Result;
use crate::record::Chunk;

/// An open file, which its parts share.
pub(super) struct Source {
    pub path: PathBuf,
    pub version: u32,
    pub input: Mutex<Input>,
}

impl Source {
    pub fn lock(&self) -> MutexGuard<'_, Input> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One rank's tape, still in its file. Parts can be read from several threads at once.
pub struct Part {
    source: Arc<Source>,
    description: Description,
    pub(super) pages: Vec<(PageHead, Body)>,
    pub(super) attachments: Vec<(String, Body)>,
}

/// Consecutive records of one chunk, read and checked: no walk over them can fail.
#[derive(Default)]
pub struct Page {
    bytes: Vec<u8>,
    /// `None` until a read succeeds.
    head: Option<PageHead>,
    /// By rising id.
    notes: Vec<(u64, String)>,
}

impl Page {
    /// The records.
    pub fn chunk(&self) -> Chunk<'_> {
        match &self.head {
            Some(head) => view(head, &self.bytes).0,
            None => Chunk { codes: &[], data: &[], first_id: 1, end_id: 1, floor: 0 },
        }
    }

    /// What its external [described](crate::external::External::describe) the record with this id as.
    pub fn note(&self, id: u64) -> Option<&str> {
        self.notes.binary_search_by_key(&id, |note| note.0).ok().map(|found| self.notes[found].1.as_str())
    }
}

/// Splits a body into the records and the notes.
fn view<'a>(head: &PageHead, body: &'a [u8]) -> (Chunk<'a>, &'a [u8]) {
    let (codes, rest) = body.split_at((head.end.records - head.start.records) as usize);
    let (data, notes) = rest.split_at(head.data_bytes as usize);
    (Chunk { codes, data, first_id: head.start.id, end_id: head.end.id, floor: head.floor }, notes)
}

impl Part {
    pub(super) fn new(source: Arc<Source>, description: Description) -> Self {
        Part { source, description, pages: Vec::new(), attachments: Vec::new() }
    }

    /// The file that it is in.
    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The version of that file's format.
    pub fn version(&self) -> u32 {
        self.source.version
    }

    /// What it says about its tape.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Where each page lies in the tape.
    pub fn heads(&self) -> impl DoubleEndedIterator<Item = &PageHead> + ExactSizeIterator {
        self.pages.iter().map(|(head, _)| head)
    }

    /// Where the page at `index` lies in the tape, if there is one.
    pub fn head(&self, index: usize) -> Option<&PageHead> {
        self.pages.get(index).map(|(head, _)| head)
    }

    /// Whether the file holds all its pages.
    pub fn is_whole(&self) -> bool {
        self.heads().next_back().is_some_and(|head| head.end == self.description.end)
    }

    /// Reads the page at `index` into `page`, whose memory is reused.
    ///
    /// # Errors
    /// If the page is damaged. `page` is then empty.
    ///
    /// # Panics
    /// If there is no such page.
    pub fn read_page(&self, index: usize, page: &mut Page) -> Result<()> {
        let (head, body) = &self.pages[index];
        let invalid = |why| Fault::Invalid(body.block, why).at(self.path());
        page.head = None;
        self.read_body(body, &mut page.bytes)?;
        let (chunk, notes) = view(head, &page.bytes);
        validate::page(chunk, head, &self.description).map_err(invalid)?;
        page.notes = postcard::from_bytes(notes).map_err(|_| invalid("its notes cannot be decoded"))?;
        page.head = Some(head.clone());
        Ok(())
    }

    /// The names of its attachments.
    pub fn attachment_names(&self) -> impl Iterator<Item = &str> {
        self.attachments.iter().map(|(name, _)| name.as_str())
    }

    /// The bytes attached under `name`, if any.
    ///
    /// # Errors
    /// If they are damaged.
    pub fn attachment(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, body)) = self.attachments.iter().find(|(own, _)| own == name) else { return Ok(None) };
        let mut bytes = Vec::new();
        self.read_body(body, &mut bytes)?;
        Ok(Some(bytes))
    }

    pub(super) fn file_len(&self) -> u64 {
        self.source.lock().len
    }

    fn read_body(&self, body: &Body, bytes: &mut Vec<u8>) -> Result<()> {
        let read = self.source.lock().read(body.start, body.len, bytes);
        read.and_then(|()| body.verify(bytes)).map_err(|fault| fault.at(self.path()))
    }
}

impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Part")
            .field("path", &self.path())
            .field("owner", &self.description.owner)
            .finish_non_exhaustive()
    }
}
