//! The statistics as tables, which the terminal and the report both show.

use std::io::{self, Write};

use tabwriter::{Alignment, TabWriter};

use super::{Share, Size, Stats, Traffic};
use crate::printable;

/// Up to this many ranks, traffic is shown as a matrix.
const MATRIX_RANKS: usize = 12;

/// Numbers first, then at most one label, so that the columns can be aligned to the right.
pub(crate) struct Table {
    pub title: &'static str,
    /// The first is the heading.
    pub rows: Vec<(Vec<String>, String)>,
}

pub(crate) fn bytes(count: u64) -> String {
    humansize::format_size(count, humansize::BINARY.decimal_places(1))
}

impl Table {
    pub fn new(
        title: &'static str,
        heading: &str,
        label: &str,
        rows: impl Iterator<Item = (Vec<String>, String)>,
    ) -> Self {
        let heading = (heading.split(',').map(String::from).collect(), label.into());
        Table { title, rows: std::iter::once(heading).chain(rows).collect() }
    }

    /// Writes nothing if there is only the heading.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        if self.rows.len() == 1 {
            return Ok(());
        }
        let mut out = TabWriter::new(out).alignment(Alignment::Right);
        writeln!(out, "\n{}", self.title)?;
        for (numbers, label) in &self.rows {
            let gap = if label.is_empty() { "" } else { "  " };
            writeln!(out, "{}\t{gap}{}", numbers.join("\t"), printable(label))?;
        }
        out.flush()
    }
}

fn cells<const N: usize>(numbers: [u64; N]) -> Vec<String> {
    numbers.iter().map(u64::to_string).collect()
}

impl Share {
    pub(crate) fn label(&self) -> String {
        match &self.source {
            Some(source) => format!("{} ({source})", self.name),
            None if self.name.is_empty() => "(outside any section)".into(),
            None => self.name.clone(),
        }
    }
}

impl Stats {
    pub(crate) fn rank_table(&self) -> Table {
        let rows = self.ranks.iter().map(|own| {
            let numbers = [
                own.rank as u64,
                own.rows,
                own.size.ops,
                own.inputs,
                own.outputs as u64,
                own.chunks,
                own.size.bytes,
            ];
            (cells(numbers), String::new())
        });
        Table::new("By rank", "rank,rows,ops,inputs,outputs,chunks,bytes", "", rows)
    }

    pub(crate) fn kind_table(&self) -> Table {
        self.shares("By kind", "kind", &self.kinds)
    }

    fn section_table(&self) -> Table {
        self.shares("By section", "section", &self.sections)
    }

    pub(crate) fn guard_table(&self) -> Table {
        let rows = self
            .guards
            .iter()
            .map(|own| (cells([own.outcomes.guards, own.outcomes.held]), own.site.to_string()));
        Table::new("Guards", "guards,true", "place", rows)
    }

    pub(crate) fn call_table(&self) -> Table {
        let rows = self.calls.iter().map(|own| {
            let label =
                if own.call == own.role { own.call.clone() } else { format!("{} ({})", own.call, own.role) };
            (cells([own.calls, own.bytes, own.reverse_bytes]), label)
        });
        Table::new("MPI calls", "calls,bytes sent,in reverse", "call", rows)
    }

    pub(crate) fn time_table(&self) -> Table {
        let rows = self.times.iter().map(|own| {
            let numbers = vec![own.events.to_string(), format!("{:.3}", own.nanoseconds as f64 / 1e6)];
            (numbers, format!("{} ({})", own.call, own.direction))
        });
        Table::new("Time in calls, summed over ranks", "events,ms", "call", rows)
    }

    fn shares(&self, title: &'static str, label: &str, shares: &[Share]) -> Table {
        let rows = shares.iter().map(|share| {
            let Size { records, ops, bytes } = share.size;
            let percent = format!("{:.1}%", 100.0 * bytes as f64 / self.total.bytes as f64);
            ([cells([records, ops, bytes]), vec![percent]].concat(), share.label())
        });
        Table::new(title, "records,ops,bytes,share", label, rows)
    }

    /// Writes the tables.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_text(&self, mut out: impl Write) -> io::Result<()> {
        let Size { records, ops, bytes: total } = self.total;
        writeln!(out, "{records} records, of which {ops} ops, in {}", bytes(total))?;
        let forward = traffic_table("Forward: bytes (messages)", &self.forward);
        let reverse = traffic_table("Reverse: bytes (messages)", &self.reverse);
        let tables = [
            self.rank_table(),
            self.kind_table(),
            self.section_table(),
            self.guard_table(),
            self.call_table(),
            self.time_table(),
            forward,
            reverse,
        ];
        tables.iter().try_for_each(|table| table.write(&mut out))
    }
}

fn traffic_table(title: &'static str, traffic: &[Traffic]) -> Table {
    let amount = |cell: &Traffic| format!("{} ({})", cell.bytes, cell.messages);
    let ranks = traffic
        .iter()
        .map(|cell| (cell.from + cell.senders).max(cell.to + cell.receivers))
        .max()
        .unwrap_or(0);
    if ranks > MATRIX_RANKS || traffic.iter().any(|cell| cell.senders * cell.receivers > 1) {
        let run = |first: usize, len| {
            if len == 1 { first.to_string() } else { format!("{first}-{}", first + len - 1) }
        };
        let row = |cell: &Traffic| {
            (vec![run(cell.from, cell.senders), run(cell.to, cell.receivers), amount(cell)], String::new())
        };
        return Table::new(title, "from,to,sent", "", traffic.iter().map(row));
    }
    let row = |from| {
        let cell =
            |to| traffic.iter().find(|cell| (cell.from, cell.to) == (from, to)).map_or("-".into(), amount);
        (std::iter::once(format!("from {from}")).chain((0..ranks).map(cell)).collect(), String::new())
    };
    Table::new(title, &(0..ranks).map(|to| format!(",to {to}")).collect::<String>(), "", (0..ranks).map(row))
}
