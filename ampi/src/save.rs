//! One file for the tapes of all ranks.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use tape::Tape;
use tape::file::{Attachment, Owner, Writer};

use crate::call::Call;
use crate::error::ensure;
use crate::transport::{Address, Filter, Op};
use crate::{Comm, Error, Result};

/// The most that rank 0 holds of another rank's tape.
const PIECE: usize = 1 << 20;
const TAG: i32 = 0;

impl Comm {
    /// Saves every rank's `tape` in one file, which the communicator's rank 0 writes. Collective.
    ///
    /// The parts pass through that rank in small pieces. An existing file is replaced only once the new
    /// one is whole.
    ///
    /// # Errors
    /// On every rank, if the file cannot be written.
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
    /// If the file cannot be written.
    #[track_caller]
    pub fn save_alone(&self, tape: &Tape, path: impl AsRef<Path>) -> Result<()> {
        self.call("save", |_| Ok(tape.save_as(path, self.owner(), &self.attachments())?))
    }

    fn owner(&self) -> Owner {
        Owner { rank: self.group.job.index as u32, ranks: self.group.job.size as u32 }
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.group.job.profile.iter().map(|profile| profile.borrow().to_attachment()).collect()
    }

    fn write_all(&self, call: Call, tape: &Tape, path: &Path) -> Result<()> {
        let mut file = Writer::create(path, self.size() as u32).and_then(|mut file| {
            tape.write_part(&mut file, self.owner(), &self.attachments())?;
            Ok(file)
        });
        // The other ranks' parts are received even after a failure, or they would wait for ever.
        let mut piece = vec![0; PIECE];
        for from in 1..self.size() {
            let op = Op::Receive(Filter { from: Some(from), tag: Some(TAG) });
            while let bytes @ 1.. =
                call.transport()?.run(call.message_route::<u8>(), op, &[], &mut piece)?.bytes
            {
                file = file.and_then(|mut file| {
                    file.write_all(&piece[..bytes]).map(|()| file).map_err(tape::Error::Write)
                });
            }
        }
        Ok(file?.commit()?)
    }

    fn send_part(&self, call: Call, tape: &Tape) -> Result<()> {
        let mut pieces = BufWriter::with_capacity(PIECE, ToFirstRank(call));
        let sent = tape.write_part(&mut pieces, self.owner(), &self.attachments());
        pieces.into_inner().map_err(|error| Error::from(error.into_error()))?.send(&[])?;
        Ok(sent?)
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
