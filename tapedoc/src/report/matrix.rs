//! The traffic between ranks as heat maps.

use std::io::{self, Write};

use crate::stats::{Stats, Traffic, bytes};
use crate::text::plural;

/// With more ranks than this, a cell sums a group of neighbours.
const MOST_CELLS: usize = 32;
const SIDE: f64 = 220.0;
const MARGIN: f64 = 26.0;

pub(super) fn write(out: &mut impl Write, stats: &Stats, ranks: usize) -> io::Result<()> {
    if stats.forward.is_empty() {
        return writeln!(out, "<p>The tapes hold no communication.</p>");
    }
    writeln!(out, r#"<div class="maps">"#)?;
    map(out, "forward", &stats.forward, ranks)?;
    map(out, "reverse", &stats.reverse, ranks)?;
    writeln!(out, "</div>\n<p>Rows send and columns receive.</p>")
}

fn map(out: &mut impl Write, direction: &str, traffic: &[Traffic], ranks: usize) -> io::Result<()> {
    let group = ranks.div_ceil(MOST_CELLS);
    let count = ranks.div_ceil(group);
    let mut cells = vec![(0u64, 0u64); count * count];
    // The groups that a run of ranks meets, with how many of it are in each.
    let groups = |first: usize, len: usize| {
        let within = move |index: usize| ((index + 1) * group).min(first + len) - (index * group).max(first);
        (first / group..(first + len).div_ceil(group)).map(move |index| (index, within(index) as u64))
    };
    for run in traffic {
        for (from, senders) in groups(run.from, run.senders) {
            for (to, receivers) in groups(run.to, run.receivers) {
                let (cell, pairs) = (&mut cells[from * count + to], senders * receivers);
                *cell =
                    (cell.0.saturating_add(run.bytes.saturating_mul(pairs)), cell.1 + run.messages * pairs);
            }
        }
    }
    let most = cells.iter().map(|cell| cell.0).max().unwrap_or(0);
    let (step, whole) = (SIDE / count as f64, SIDE + MARGIN);
    let middle = |index: usize| MARGIN + step * (index as f64 + 0.5);
    let who = |index: usize| match group {
        1 => format!("rank {index}"),
        _ => format!("ranks {} to {}", index * group, ranks.min((index + 1) * group) - 1),
    };
    writeln!(
        out,
        r#"<figure><svg viewBox="0 0 {whole} {whole}" role="img" aria-label="{direction} traffic">"#
    )?;
    for index in (0..count).step_by(count.div_ceil(8)) {
        let (at, edge, rank) = (middle(index), MARGIN / 2.0, index * group);
        writeln!(
            out,
            r#"<text x="{at:.1}" y="{edge}">{rank}</text><text x="{edge}" y="{at:.1}">{rank}</text>"#
        )?;
    }
    for (index, &(sent, messages)) in cells.iter().enumerate() {
        let (from, to) = (index / count, index % count);
        let (x, y, side) = (middle(to), middle(from), step - 1.0);
        let (class, shade) = if messages == 0 {
            ("idle", 1.0)
        } else {
            (direction, 0.15 + 0.55 * sent as f64 / most.max(1) as f64)
        };
        write!(out, r#"<rect class="{class}" x="{:.1}" y="{:.1}" "#, x - side / 2.0, y - side / 2.0)?;
        write!(out, r#"width="{side:.1}" height="{side:.1}" fill-opacity="{shade:.2}">"#)?;
        writeln!(
            out,
            "<title>{} sends {} to {} in {}</title></rect>",
            who(from),
            bytes(sent),
            who(to),
            plural(messages, "message")
        )?;
        if count <= 4 && messages > 0 {
            writeln!(out, r#"<text class="amount" x="{x:.1}" y="{y:.1}">{}</text>"#, bytes(sent))?;
        }
    }
    writeln!(out, "</svg><figcaption>{direction}; the darkest is {}</figcaption></figure>", bytes(most))
}
