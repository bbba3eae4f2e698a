//! Comma-separated values.

use std::fmt::Display;
use std::io::{self, Write};

use super::{Renderer, list};
use crate::row::{Row, Side};
use crate::{Result, printable};

/// Writes a heading, and a line for each row.
pub struct Csv<W: Write>(csv::Writer<W>);

impl<W: Write> Csv<W> {
    /// Writes to `out`.
    pub fn new(out: W) -> Self {
        Csv(csv::Writer::from_writer(out))
    }

    fn line(&mut self, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        // Keeps the kind of the cause, by which a closed pipe is known.
        Ok(self.0.write_record(cells).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })?)
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn label(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}

fn cell<T: Display>(items: impl IntoIterator<Item = T>, total: u64) -> String {
    list(items.into_iter().map(|item| item.to_string()), total, "...")
}

fn columns(row: &Row) -> [(&'static str, String); 25] {
    let (mpi, source) = (row.mpi.as_deref(), row.source.as_ref());
    let text = |text: Option<&String>| text.map(|text| label(text)).unwrap_or_default();
    let counts = |side: Option<&Side>| cell(side.iter().flat_map(|side| &side.counts), 0);
    let displacements = |side: Option<&Side>| cell(side.iter().flat_map(|side| &side.displacements), 0);
    let (send, receive) = (mpi.and_then(|mpi| mpi.send.as_ref()), mpi.and_then(|mpi| mpi.receive.as_ref()));
    [
        ("rank", row.rank.to_string()),
        ("forward", row.forward.to_string()),
        ("reverse", row.reverse.to_string()),
        ("op", label(&row.op)),
        ("operands", cell(&row.operands, 0)),
        ("result", cell(row.result, 0)),
        ("operand_values", cell(&row.operand_values, row.operand_count())),
        ("values", cell(&row.values, row.result_count())),
        ("adjoints", cell(row.adjoints.iter().map(|adjoints| cell(adjoints, row.result_count())), 0)),
        ("section", text(row.section.as_ref())),
        ("note", text(row.note.as_ref())),
        ("role", cell(mpi.map(|mpi| mpi.role), 0)),
        ("communicator", cell(mpi.map(|mpi| mpi.communicator), 0)),
        ("peer", cell(mpi.and_then(|mpi| mpi.peer), 0)),
        ("root", cell(mpi.and_then(|mpi| mpi.root), 0)),
        ("tag", cell(mpi.and_then(|mpi| mpi.tag), 0)),
        ("send_counts", counts(send)),
        ("send_displacements", displacements(send)),
        ("receive_counts", counts(receive)),
        ("receive_displacements", displacements(receive)),
        ("adjoint_call", text(mpi.and_then(|mpi| mpi.adjoint_call.as_ref()))),
        ("file", text(source.map(|source| &source.file))),
        ("line", cell(source.map(|source| source.line), 0)),
        ("column", cell(row.column, 0)),
        ("outcome", cell(row.outcome, 0)),
    ]
}

impl<W: Write> Renderer for Csv<W> {
    fn begin(&mut self) -> Result<()> {
        self.line(columns(&Row::default()).map(|(heading, _)| heading))
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.line(columns(row).map(|(_, cell)| cell))
    }

    fn end(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
