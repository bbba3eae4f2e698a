//! One writer of [`Row`]s for each format. Each keeps the user's labels as text.

mod csv;
mod dot;
mod json;
mod latex;
mod text;

pub use self::csv::Csv;
pub use dot::Dot;
pub use json::Json;
pub use latex::Latex;
pub use text::Text;

use crate::Result;
use crate::row::Row;

/// Takes the rows of [`walk`](crate::row::walk).
///
/// # Errors
/// Every method fails if its output does.
pub trait Renderer {
    /// Comes first.
    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes before the selected rows of a rank, which has `rows` rows in all.
    fn begin_rank(&mut self, _rank: usize, _rows: u64) -> Result<()> {
        Ok(())
    }

    /// Writes a row.
    fn row(&mut self, row: &Row) -> Result<()>;

    /// Comes after the rows of a rank.
    fn end_rank(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes last, and flushes the output.
    fn end(&mut self) -> Result<()>;
}

/// The significant digits of the formats that people read.
const DIGITS: usize = 6;

/// Joins the first items of a list of `total`, and marks that there are more.
fn list(items: impl IntoIterator<Item = String>, total: u64, more: &str) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    items.extend(((items.len() as u64) < total).then(|| more.into()));
    items.join(", ")
}

fn remark(row: &Row) -> Option<String> {
    row.outcome.map(|outcome| format!("was {outcome}")).or_else(|| row.note.clone())
}

/// The MPI call, or in the reverse view its adjoint; or else the outcome or note. Then the source line.
fn details(row: &Row, reverse: bool) -> String {
    let what = match &row.mpi {
        Some(mpi) if reverse => Some(format!("adjoint: {}", mpi.adjoint_call.as_deref().unwrap_or("none"))),
        Some(mpi) => Some(mpi.summary.strip_prefix(&format!("{}, ", row.op)).unwrap_or(&mpi.summary).into()),
        None => remark(row),
    };
    what.into_iter()
        .chain(row.source.as_ref().map(|source| format!("({source})")))
        .collect::<Vec<_>>()
        .join(" ")
}
