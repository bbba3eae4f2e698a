//! One file for the tapes of all ranks.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tape::Tape;
use tape::file::{Attachment, Owner, Writer};

use crate::call::Call;
use crate::error::ensure;
use crate::transport::{Address, Filter, Op};
use crate::{Comm, Error, ErrorKind, Result};

/// The most that rank 0 holds of another rank's tape.
const PIECE: usize = 1 << 20;
const TAG: i32 = 0;
/// The attachment that names the job, in a file that holds only some of its ranks.
const JOB: &str = "ampi.job";

impl Comm {
    /// Saves every rank's `tape` in one file, which the communicator's rank 0 writes. Collective.
    ///
    /// The parts pass through that rank in small pieces. An existing file is replaced only once the new
    /// one is whole.
    ///
    /// # Errors
    /// On every rank, if the file cannot be written, or another part of this job has saved there.
    #[track_caller]
    pub fn save(&self, tape: &Tape, path: impl AsRef<Path>) -> Result<()> {
        self.call("save", |call| {
            let written = match self.rank() {
                0 => self.write_all(call.internally(), tape, path.as_ref()),
                _ => self.send_part(call.internally(), tape),
            };
            let saved = self.bcast_one(written.is_ok(), 0)?;
            written?;
            ensure!(saved, Tape, "rank 0 could not write {}", path.as_ref().display());
            Ok(())
        })
    }

    /// Saves this rank's `tape` in a file of its own, without the other ranks.
    ///
    /// # Errors
    /// If the file cannot be written, or another rank of this job has saved there.
    #[track_caller]
    pub fn save_alone(&self, tape: &Tape, path: impl AsRef<Path>) -> Result<()> {
        self.call("save", |_| {
            let (_lock, attachments) = self.take_path(path.as_ref(), 1)?;
            Ok(tape.save_as(path, self.owner(), &attachments)?)
        })
    }

    /// Makes sure that a file of `parts` tapes replaces none that another rank of this job saved. Gives the lock
    /// to hold until it is written, and this rank's attachments.
    fn take_path(&self, path: &Path, parts: usize) -> Result<(Option<Lock>, Vec<Attachment>)> {
        let (job, mut attachments) = (&self.group.job, self.attachments());
        if parts == job.size {
            return Ok((None, attachments));
        }
        let taken = |whose: &str| {
            let cause = format!(
                "{whose} has taken {}, and its tape would be lost; put the rank in the name, or use `save` on all ranks",
                path.display()
            );
            Error::new(ErrorKind::Argument, cause)
        };
        let lock = match Lock::beside(path, job.stamp) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(taken("another rank")),
            // If the folder takes no lock, it takes no file either, and saving will say why.
            lock => lock.ok(),
        };
        if let Some(Owner { rank, .. }) = saved_in_job(path, job.stamp).filter(|&owner| owner != self.owner())
        {
            return Err(taken(&format!("rank {rank}")));
        }
        attachments.push(Attachment { name: JOB.into(), bytes: job.stamp.to_le_bytes().into() });
        Ok((lock, attachments))
    }

    fn owner(&self) -> Owner {
        Owner { rank: self.group.job.index as u32, ranks: self.group.job.size as u32 }
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.group.job.profile.iter().map(|profile| profile.borrow().to_attachment()).collect()
    }

    fn write_all(&self, call: Call, tape: &Tape, path: &Path) -> Result<()> {
        let mut file = self.take_path(path, self.size()).and_then(|(lock, attachments)| {
            let mut file = Writer::create(path, self.size() as u32)?;
            tape.write_part(&mut file, self.owner(), &attachments)?;
            Ok((file, lock))
        });
        // The other ranks' parts are received even after a failure, or they would wait for ever.
        let mut piece = vec![0; PIECE];
        for from in 1..self.size() {
            let op = Op::Receive(Filter { from: Some(from), tag: Some(TAG) });
            while let bytes @ 1.. =
                call.transport()?.run(call.message_route::<u8>(), op, &[], &mut piece)?.bytes
            {
                file = file.and_then(|(mut file, lock)| {
                    file.write_all(&piece[..bytes]).map_err(tape::Error::Write)?;
                    Ok((file, lock))
                });
            }
        }
        let (file, _lock) = file?;
        Ok(file.commit()?)
    }

    fn send_part(&self, call: Call, tape: &Tape) -> Result<()> {
        let mut pieces = BufWriter::with_capacity(PIECE, ToFirstRank(call));
        let sent = tape.write_part(&mut pieces, self.owner(), &self.attachments());
        pieces.into_inner().map_err(|error| Error::from(error.into_error()))?.send(&[])?;
        Ok(sent?)
    }
}

/// The rank that wrote the file at `path`, if it is one of the given job.
fn saved_in_job(path: &Path, stamp: u64) -> Option<Owner> {
    // Opening a pipe to read it would block.
    let first = tape::file::open(Some(path).filter(|path| path.is_file())?).ok()?.parts.into_iter().next()?;
    (first.attachment(JOB).ok()?? == stamp.to_le_bytes()).then(|| first.description().owner)
}

/// An empty file that keeps the job's other ranks from a path. One that a crash leaves hinders no later job.
struct Lock(PathBuf);

impl Lock {
    fn beside(path: &Path, stamp: u64) -> io::Result<Self> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let name = BuildHasherDefault::<DefaultHasher>::new().hash_one((stamp, target.file_name()));
        let lock = target.with_file_name(format!(".tape-{name:016x}.lock"));
        fs::File::create_new(&lock).map(|_| Self(lock))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If it stays, the next save to this path is refused, which loses nothing.
        let _ = fs::remove_file(&self.0);
    }
}

/// Bytes on their way to rank 0. An empty message ends them.
struct ToFirstRank<'a>(Call<'a>);

impl ToFirstRank<'_> {
    fn send(&self, piece: &[u8]) -> Result<()> {
        // Synchronous, so that pieces do not pile up at rank 0.
        let op = Op::Send(Address { to: 0, tag: TAG, synchronous: true });
        self.0.transport()?.run(self.0.message_route::<u8>(), op, piece, &mut []).map(drop)
    }
}

impl Write for ToFirstRank<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        if !piece.is_empty() {
            self.send(piece).map_err(io::Error::other)?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
