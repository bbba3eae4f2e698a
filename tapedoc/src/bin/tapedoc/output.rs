//! Where the answer goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use tapedoc::{Error, Result};

/// Standard output, or a file that is made at the first write, so that a refusal leaves an old one alone.
pub struct Output {
    path: Option<PathBuf>,
    file: Option<File>,
}

impl Output {
    pub fn new(path: Option<&Path>, inputs: &[PathBuf]) -> Result<Self> {
        let is_input =
            |path: &&Path| inputs.iter().any(|input| same_file::is_same_file(path, input).unwrap_or(false));
        if let Some(path) = path.filter(|path| path.is_file()).filter(is_input) {
            return Err(Error::Usage(format!("{} is a tape to read; write somewhere else", path.display())));
        }
        Ok(Output { path: path.filter(|&path| path != "-").map(Path::to_owned), file: None })
    }

    pub fn has_colour(&self) -> bool {
        self.path.is_none() && AutoStream::choice(&io::stdout()) != ColorChoice::Never
    }

    /// Makes the file even if there was nothing to write.
    pub fn finish(&mut self) -> io::Result<()> {
        self.with(|out| out.flush())
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
        let Some(path) = &self.path else { return act(&mut io::stdout()) };
        let done = self
            .file
            .take()
            .map_or_else(|| File::create(path), Ok)
            .and_then(|file| act(self.file.insert(file)));
        done.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        // A file has no buffer of its own.
        if self.path.is_none() { io::stdout().flush() } else { Ok(()) }
    }
}
