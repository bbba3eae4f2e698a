//! Chunks on disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, mpsc};

use super::Chunk;
use crate::{Error, Result};

/// One is being swept while the others are read.
const BUFFERS: usize = 3;

/// Consecutive chunks in a file with no name, which nothing can collide with or leave behind.
pub(crate) struct Spill {
    folder: PathBuf,
    /// Arithmetic cannot fail, so the first error waits here for the end of the recording.
    file: io::Result<Mutex<File>>,
    entries: Vec<Entry>,
}

struct Entry {
    /// In the file: the codes, then the data.
    bytes: Range<u64>,
    records: usize,
    ids: Range<u64>,
    floor: u64,
}

impl Spill {
    pub fn new(folder: PathBuf) -> Self {
        Spill { file: tempfile::tempfile_in(&folder).map(Mutex::new), folder, entries: Vec::new() }
    }

    pub fn chunk_count(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.bytes.end)
    }

    /// Appends a chunk. After a failure the tape is lost, so its disk space is freed and chunks are dropped.
    pub fn push(&mut self, chunk: Chunk<'_>) {
        let start = self.bytes();
        let Ok(file) = &mut self.file else { return };
        let file = file.get_mut().unwrap_or_else(PoisonError::into_inner);
        match file.write_all(chunk.codes).and_then(|()| file.write_all(chunk.data)) {
            Ok(()) => self.entries.push(Entry {
                bytes: start..start + chunk.bytes() as u64,
                records: chunk.codes.len(),
                ids: chunk.first_id..chunk.end_id,
                floor: chunk.floor,
            }),
            Err(error) => self.file = Err(error),
        }
    }

    /// Itself, if it holds every chunk that it was given.
    pub fn checked(self) -> Result<Self> {
        match self.file {
            Ok(_) => Ok(self),
            Err(cause) => Err(Error::Spill { folder: self.folder, cause }),
        }
    }

    /// Visits the chunks, while another thread reads those to come.
    pub fn for_each(&self, backwards: bool, visit: &mut dyn FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        let file = self.file.as_ref().expect("a finished tape's spill was checked");
        let failed = |cause| Error::Spill { folder: self.folder.clone(), cause };
        let count = self.entries.len();
        let entries = (0..count).map(|k| &self.entries[if backwards { count - 1 - k } else { k }]);
        std::thread::scope(|scope| {
            // When `visit` fails or panics these channels close, which ends the reader.
            let ((recycle, empty), (deliver, full)) = (mpsc::channel(), mpsc::channel());
            let buffers = std::iter::repeat_n(Vec::new(), BUFFERS).chain(empty);
            let wanted = entries.clone().zip(buffers);
            let reader = move || {
                wanted.map(|(entry, bytes)| entry.read(file, bytes)).all(|read| deliver.send(read).is_ok())
            };
            std::thread::Builder::new().spawn_scoped(scope, reader).map_err(failed)?;
            for (entry, bytes) in entries.zip(full) {
                let bytes = bytes.map_err(failed)?;
                let (codes, data) = bytes.split_at(entry.records);
                visit(Chunk {
                    codes,
                    data,
                    first_id: entry.ids.start,
                    end_id: entry.ids.end,
                    floor: entry.floor,
                })?;
                // The reader may have finished.
                let _ = recycle.send(bytes);
            }
            Ok(())
        })
    }
}

impl Entry {
    fn read(&self, file: &Mutex<File>, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        bytes.resize((self.bytes.end - self.bytes.start) as usize, 0);
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.bytes.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::record::recorder;
    use crate::{Options, Recording};

    #[test]
    fn a_full_disk_is_an_error_that_names_the_folder() {
        let recording = Recording::with(&Options::default().chunk_bytes(64).memory_limit(0));
        let file = File::options().write(true).open("/dev/full").map(Mutex::new);
        let full = Spill { folder: "scratch".into(), file, entries: Vec::new() };
        recorder::current().unwrap().tape.borrow_mut().spill = Some(full);
        let y = (0..100).fold(recording.input(1.0), |y, _| y * y);
        let error = recording.finish(&[y]).unwrap_err();
        assert!(error.to_string().contains("in scratch: No space left"), "{error}");
    }
}
