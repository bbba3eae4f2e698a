//! One self-contained HTML page about a job. It has no script, and loads nothing.

mod lanes;
mod matrix;

use std::io::{self, Write};

use crate::check::{self, Outcome};
use crate::stats::{self, Share, Stats, Table, bytes};
use crate::text::plural;
use crate::timeline::Timeline;
use crate::{Job, Result, printable};

/// Longer tables are cut; `stats` has them whole.
const MOST_ROWS: usize = 16;

/// Everything that the page shows.
#[derive(Debug)]
pub struct Report {
    title: String,
    /// What the check found.
    pub outcome: Outcome,
    stats: Stats,
    ranks: usize,
    timeline: Option<Timeline>,
}

/// Safe between tags and within a quoted attribute.
fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}

impl Report {
    /// Checks and counts the job.
    ///
    /// # Errors
    /// If a file is damaged.
    pub fn of(job: &Job) -> Result<Self> {
        let (outcome, stats, timeline) = (check::run(job)?, stats::gather(job)?, Timeline::if_any(job)?);
        Ok(Report { title: job.title(), outcome, stats, ranks: job.size, timeline })
    }

    /// Writes the page.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_html(&self, mut out: impl Write) -> io::Result<()> {
        let (out, stats, title) = (&mut out, &self.stats, escape(&self.title));
        writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(
            out,
            "<title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>",
            include_str!("style.css")
        )?;
        self.summary(out)?;
        writeln!(out, "<main>")?;
        card(out, "Check", "wide", |out| self.findings(out))?;
        card(out, "Memory by section", "", |out| bars(out, &stats.sections, stats.total.bytes))?;
        card(out, "Bytes from rank to rank", "", |out| matrix::write(out, stats, self.ranks))?;
        card(out, "Timeline", "wide", |out| match &self.timeline {
            Some(timeline) => lanes::write(out, timeline),
            None => writeln!(
                out,
                "<p>Run the program with <code>AMPI_PROFILE=1</code> to see its calls here.</p>"
            ),
        })?;
        for table in [
            stats.guard_table(),
            stats.call_table(),
            stats.time_table(),
            stats.rank_table(),
            stats.kind_table(),
        ] {
            if table.rows.len() > 1 {
                card(out, table.title, "", |out| write_table(out, &table))?;
            }
        }
        writeln!(out, "</main>\n</html>")
    }

    fn summary(&self, out: &mut impl Write) -> io::Result<()> {
        let stats = &self.stats;
        let sent = stats.calls.iter().fold(0, |sum: u64, call| sum.saturating_add(call.bytes));
        let figures = [
            ("ranks", stats.ranks.len().to_string()),
            ("inputs", stats.ranks.iter().map(|rank| rank.inputs).sum::<u64>().to_string()),
            ("operations", stats.total.ops.to_string()),
            ("tape memory", bytes(stats.total.bytes)),
            ("sent forwards", bytes(sent)),
        ];
        let figures = figures.map(|(name, figure)| format!("<div><dt>{name}</dt><dd>{figure}</dd></div>"));
        writeln!(out, "<dl>\n{}\n</dl>", figures.join("\n"))
    }

    fn findings(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = if self.outcome.is_fine() { "fine" } else { "fault" };
        writeln!(out, r#"<p class="finding {verdict}">{}</p>"#, self.outcome)?;
        for finding in self.outcome.findings.iter().take(MOST_ROWS) {
            writeln!(out, r#"<p class="finding {}">{}</p>"#, finding.severity, escape(&finding.to_string()))?;
        }
        more(out, self.outcome.findings.len(), "check")
    }
}

fn card<W: Write>(
    out: &mut W,
    title: &str,
    class: &str,
    body: impl FnOnce(&mut W) -> io::Result<()>,
) -> io::Result<()> {
    writeln!(out, "<section class=\"{class}\">\n<h2>{title}</h2>")?;
    body(out)?;
    writeln!(out, "</section>")
}

fn more(out: &mut impl Write, rows: usize, command: &str) -> io::Result<()> {
    match rows.saturating_sub(MOST_ROWS) {
        0 => Ok(()),
        rest => writeln!(out, "<p><code>tapedoc {command}</code> lists {}.</p>", plural(rest, "more row")),
    }
}

fn bars(out: &mut impl Write, shares: &[Share], total: u64) -> io::Result<()> {
    for share in shares.iter().take(MOST_ROWS) {
        let (percent, size) = (100.0 * share.size.bytes as f64 / total as f64, bytes(share.size.bytes));
        write!(
            out,
            r#"<div class="bar"><span>{}</span><b>{size}, {percent:.0}%</b>"#,
            escape(&share.label())
        )?;
        writeln!(out, r#"<i style="width:{percent:.1}%"></i></div>"#)?;
    }
    more(out, shares.len(), "stats")
}

fn write_table(out: &mut impl Write, table: &Table) -> io::Result<()> {
    writeln!(out, "<table>")?;
    for (index, (numbers, label)) in table.rows.iter().take(1 + MOST_ROWS).enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let label = (!table.rows[0].1.is_empty())
            .then(|| format!(r#"<{tag} class="label">{}</{tag}>"#, escape(label)));
        let cells = numbers.iter().map(|number| format!("<{tag}>{number}</{tag}>"));
        writeln!(out, "<tr>{}</tr>", label.into_iter().chain(cells).collect::<String>())?;
    }
    writeln!(out, "</table>")?;
    more(out, table.rows.len() - 1, "stats")
}
