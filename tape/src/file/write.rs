//! Writing parts, and files that appear whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Attachment, Description, Fault, Owner, PageHead, Position, SavedExternal, block};
use crate::record::{Chunk, FrameKind, Record};
use crate::{Error, Result, Tape};

/// A page is an eighth of what precedes it, within these bounds. So a cut file loses little that came before
/// the cut, and a reader needs little memory whatever the size of a chunk.
const PAGE_BYTES: [usize; 2] = [256, 128 << 10];

impl Tape {
    /// Saves the tape as that of a serial program. An existing file is replaced only once the new one is whole.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(path, Owner::ALONE, &[])
    }

    /// Saves one rank's tape in a file of its own.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save_as(&self, path: impl AsRef<Path>, owner: Owner, attachments: &[Attachment]) -> Result<()> {
        let mut writer = Writer::create(&path, 1)?;
        match self.write_part(&mut writer, owner, attachments) {
            Err(Error::Write(error)) => Err(Fault::Io(error).at(path.as_ref())),
            written => written.and_then(|()| writer.commit()),
        }
    }

    /// Writes the tape as one part of a file, in many small writes. The bytes belong in a [`Writer`].
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_part(&self, mut out: impl Write, owner: Owner, attachments: &[Attachment]) -> Result<()> {
        let description = self.description(owner);
        block::write(&mut out, block::DESCRIPTION, &(&description, &description.places), &[])
            .map_err(Error::Write)?;
        let mut pager = Pager { tape: self, at: Position::START, sections: Vec::new(), written: 0 };
        self.for_each_chunk(|mut chunk| {
            while !chunk.codes.is_empty() {
                pager.write_page(&mut out, &mut chunk).map_err(Error::Write)?;
            }
            Ok(())
        })?;
        for Attachment { name, bytes } in attachments {
            block::write(&mut out, block::ATTACHMENT, name, &[bytes]).map_err(Error::Write)?;
        }
        block::write(&mut out, block::END, &(), &[]).map_err(Error::Write)
    }

    fn description(&self, owner: Owner) -> Description {
        let externals = self.externals.iter();
        Description {
            owner,
            end: Position {
                records: self.op_count() + self.frames,
                chunks: self.chunk_count() as u64,
                inputs: self.inputs as u64,
                id: self.end_id,
            },
            values: self.values.clone(),
            seeds: self.seeds.borrow().clone(),
            sections: self.sections.iter().cloned().collect(),
            externals: externals
                .map(|own| SavedExternal { name: own.name().into(), table: own.table() })
                .collect(),
            replayable: self.replayable,
            places: self.places.clone(),
        }
    }
}

/// Cuts chunks into pages.
struct Pager<'a> {
    tape: &'a Tape,
    at: Position,
    sections: Vec<u32>,
    written: usize,
}

impl Pager<'_> {
    /// Writes a page from the front of `chunk`, and leaves the rest there.
    fn write_page(&mut self, out: &mut impl Write, chunk: &mut Chunk<'_>) -> io::Result<()> {
        let enough = (self.written / 8).clamp(PAGE_BYTES[0], PAGE_BYTES[1]);
        let (start, sections) = (self.at, self.sections.clone());
        let (mut count, mut bytes, mut notes) = (0, 0, Vec::new());
        let mut records = chunk.records();
        while bytes < enough
            && let Some(record) = records.next()
        {
            count += 1;
            bytes += match record {
                Record::Step(step) => step.bytes(),
                Record::Frame(frame) => {
                    match frame.kind {
                        FrameKind::Inputs => self.at.inputs += frame.results,
                        FrameKind::Enter => self.sections.push(frame.tag),
                        FrameKind::Leave => _ = self.sections.pop(),
                        FrameKind::External => {
                            let note = self.tape.externals[frame.tag as usize].describe(frame.payload);
                            notes.extend(note.map(|note| (frame.id, note)));
                        }
                        _ => {}
                    }
                    frame.bytes()
                }
            };
        }
        self.written = self.written.saturating_add(bytes);
        self.at.records += count as u64;
        self.at.chunks += u64::from(records.is_empty());
        self.at.id = records.first_id();

        let (codes, later_codes) = chunk.codes.split_at(count);
        let (later_data, data) = chunk.data.split_at(chunk.data.len() - (bytes - count));
        let head =
            PageHead { start, end: self.at, sections, floor: chunk.floor, data_bytes: data.len() as u64 };
        *chunk = Chunk { codes: later_codes, data: later_data, first_id: self.at.id, ..*chunk };
        let notes = postcard::to_stdvec(&notes).map_err(io::Error::other)?;
        block::write(out, block::PAGE, &head, &[codes, data, &notes])
    }
}

/// A file being written, which takes the bytes of [`Tape::write_part`], one part after another.
///
/// Nothing is at its path until [`commit`](Self::commit). Dropping it leaves an existing file as it was.
#[derive(Debug)]
pub struct Writer {
    file: BufWriter<NamedTempFile>,
    /// As the user gave it.
    path: PathBuf,
    /// With links followed.
    target: PathBuf,
}

impl Writer {
    /// Starts a file of `parts` parts.
    ///
    /// # Errors
    /// If no file can be made in the path's folder, or the path names something other than a file.
    pub fn create(path: impl AsRef<Path>, parts: u32) -> Result<Self> {
        let path = path.as_ref();
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let start = || {
            let mut file = BufWriter::with_capacity(64 << 10, temporary_beside(&target)?);
            block::write_file_header(&mut file, parts).map(|()| file)
        };
        let file = start().map_err(|error| Fault::Io(error).at(path))?;
        Ok(Writer { file, path: path.to_owned(), target })
    }

    /// Puts the file in its place.
    ///
    /// # Errors
    /// If it cannot be written, or does not hold as many whole parts as were announced.
    pub fn commit(self) -> Result<()> {
        let failed = |error: io::Error| Fault::Io(error).at(&self.path);
        let file = self.file.into_inner().map_err(|error| failed(error.into_error()))?;
        super::read(&self.path, file.as_file().try_clone().map_err(failed)?)?.whole()?;
        file.as_file().sync_all().map_err(failed)?;
        file.persist(&self.target).map(drop).map_err(|error| failed(error.error))
    }
}

fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let old = fs::metadata(target).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("this exists and is not a regular file"));
    }
    // `tempfile`'s own files are private to their owner; this one gets what any new file gets.
    let file = tempfile::Builder::new()
        .prefix(".tape-")
        .make_in(target.parent().unwrap_or(Path::new(".")), |path| fs::File::create_new(path))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file)
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
