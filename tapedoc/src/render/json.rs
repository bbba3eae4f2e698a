//! JSON Lines.

use std::io::{self, Write};

use super::Renderer;
use crate::Result;
use crate::row::Row;

/// Writes one object a line.
pub struct Json<W>(pub W);

impl<W: Write> Renderer for Json<W> {
    fn row(&mut self, row: &Row) -> Result<()> {
        serde_json::to_writer(&mut self.0, row).map_err(io::Error::from)?;
        Ok(writeln!(self.0)?)
    }

    fn end(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
