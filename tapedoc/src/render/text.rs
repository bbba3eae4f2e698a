//! Aligned text.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use tabwriter::TabWriter;

use super::{DIGITS, Renderer, details, list};
use crate::row::{Row, Selection};
use crate::{Number, Result, printable};

/// Columns are aligned over this many rows at a time, so that output streams.
const BATCH: u64 = 1000;
const MOST_SPANS: usize = 3;

/// Writes a table for each rank.
pub struct Text<W: Write> {
    out: TabWriter<W>,
    colour: bool,
    reverse: bool,
    adjoints: bool,
    /// Of the two counts.
    width: usize,
    written: u64,
}

impl<W: Write> Text<W> {
    /// Writes the columns that `selection` asks for, with terminal colours if `colour`.
    pub fn new(out: W, selection: &Selection, colour: bool) -> Self {
        let (reverse, adjoints) = (selection.reverse, selection.adjoints.is_some());
        Text { out: TabWriter::new(out).ansi(colour), colour, reverse, adjoints, width: 0, written: 0 }
    }

    fn line(&mut self, style: Style, line: &str) -> Result<()> {
        let style = if self.colour { style } else { Style::new() };
        Ok(writeln!(self.out, "{style}{line}{style:#}")?)
    }
}

fn numbers(values: &[Number], total: u64) -> String {
    list(values.iter().map(|value| format!("{value:.DIGITS$}")), total, "...")
}

impl<W: Write> Renderer for Text<W> {
    fn begin_rank(&mut self, rank: usize, rows: u64) -> Result<()> {
        if self.width > 0 {
            writeln!(self.out)?;
        }
        (self.width, self.written) = (rows.to_string().len().max("fwd".len()), 0);
        let (width, adjoints) = (self.width, if self.adjoints { "adjoints\t" } else { "" });
        self.line(Style::new().bold(), &format!("rank {rank}: {rows} rows"))?;
        let columns = format!("op\toperands\tresult\toperand values\tvalues\t{adjoints}details");
        self.line(Style::new().bold(), &format!("{:>width$}  {:>width$}  {columns}", "fwd", "rev"))
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let spans = row.operands.iter().take(MOST_SPANS).map(|span| format!("{span:.DIGITS$}"));
        let mut cells = vec![
            format!("{:2$}  {:2$}  {3}", row.forward, row.reverse, self.width, printable(&row.op)),
            list(spans, row.operands.len() as u64, "..."),
            row.result.map(|span| span.to_string()).unwrap_or_default(),
            numbers(&row.operand_values, row.operand_count()),
            numbers(&row.values, row.result_count()),
        ];
        cells.extend(row.adjoints.as_ref().map(|adjoints| numbers(adjoints, row.result_count())));
        cells.push(printable(&details(row, self.reverse)).into());
        let mut numbers = row.values.iter().chain(row.adjoints.iter().flatten());
        let style = if numbers.any(|number| number.0.is_some_and(|value| !value.is_finite())) {
            AnsiColor::Red.on_default()
        } else if row.mpi.is_some() {
            AnsiColor::Cyan.on_default()
        } else {
            Style::new()
        };
        self.line(style, &cells.join("\t"))?;
        self.written += 1;
        if self.written.is_multiple_of(BATCH) { self.end() } else { Ok(()) }
    }

    fn end(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}
