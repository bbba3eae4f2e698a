//! Graphviz DOT: a cluster for each rank, with data flow inside and messages between.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use super::{DIGITS, Renderer, remark};
use crate::row::{Link, Row, Span};
use crate::{Error, Result, printable};

/// Far more than Graphviz lays out in an hour.
const MOST_NODES: usize = 100_000;
const MESSAGE: &str = r##"color="#0969da", fontcolor="#0969da", penwidth=2"##;

/// Writes a node for each row that reads or makes a value, or communicates. Rows must come first to last.
pub struct Dot<W> {
    out: W,
    nodes: usize,
    /// The rank's nodes that make values, by their last id: their first id and their name.
    makers: BTreeMap<u64, (u64, String)>,
    latest_call: Option<String>,
    links: BTreeMap<Link, Ends>,
}

/// The nodes at the two ends of a message or collective.
#[derive(Default)]
struct Ends {
    label: String,
    senders: Vec<String>,
    receivers: Vec<String>,
}

impl<W: Write> Dot<W> {
    /// Writes to `out`.
    pub fn new(out: W) -> Self {
        Dot { out, nodes: 0, makers: BTreeMap::new(), latest_call: None, links: BTreeMap::new() }
    }

    /// The nodes that make the values of these operands.
    fn sources(&self, operands: &[Span]) -> BTreeSet<String> {
        let mut sources = BTreeSet::new();
        for span in operands {
            let Span::Ids { id, count, stride } = *span else { continue };
            let (last, step) = (Span::last_id(id, count, stride), stride.unsigned_abs().max(1));
            let (low, high) = (id.min(last), id.max(last));
            for (&end, (start, name)) in self.makers.range(low..).take_while(|(_, (start, _))| *start <= high)
            {
                if low + start.saturating_sub(low).next_multiple_of(step) <= end.min(high) {
                    sources.insert(name.clone());
                }
            }
        }
        sources
    }
}

/// Graphviz reads backslashes and HTML entities in a label, and refuses a long one.
fn escape(text: &str) -> String {
    let short: String = printable(text).chars().take(200).collect();
    short.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl<W: Write> Renderer for Dot<W> {
    fn begin(&mut self) -> Result<()> {
        let font = r#"fontname="Helvetica", fontsize=10"#;
        Ok(writeln!(
            self.out,
            "digraph tape {{\n  graph [{font}, newrank=true];\n  node [{font}, shape=box];\n  edge [{font}];"
        )?)
    }

    fn begin_rank(&mut self, rank: usize, _rows: u64) -> Result<()> {
        (self.makers, self.latest_call) = Default::default();
        Ok(writeln!(self.out, "  subgraph cluster_{rank} {{\n    label=\"rank {rank}\";")?)
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        if row.operands.is_empty() && row.result.is_none() && row.mpi.is_none() {
            return Ok(());
        }
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            let advice = "narrow it with --mpi, --rank, --rows or --section";
            return Err(Error::Usage(format!("the graph has more than {MOST_NODES} nodes; {advice}")));
        }
        let name = format!("r{}_{}", row.rank, row.forward);
        let mut lines = vec![format!("{}: {}", row.forward, row.op)];
        lines.extend(row.result.map(|result| match row.values[..] {
            [value] if result.count() == 1 => format!("{result} = {value:.DIGITS$}"),
            _ => result.to_string(),
        }));
        lines.extend(row.source.iter().map(ToString::to_string).chain(remark(row)));
        let label = lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join(r"\n");
        let style = match (&row.mpi, row.step) {
            (Some(_), _) => r##"style=filled, fillcolor="#ddf4ff""##,
            (_, Some(op)) if op.is_guard() => r##"style="rounded,filled", fillcolor="#fff8c5""##,
            (_, Some(_)) => "style=rounded",
            _ => "style=bold",
        };
        writeln!(self.out, "    {name} [label=\"{label}\", {style}];")?;
        // An operation's third operand only steers it.
        let (read, steering) =
            row.operands.split_at_checked(2).filter(|_| row.step.is_some()).unwrap_or((&row.operands, &[]));
        for (operands, style) in [(read, ""), (steering, " [style=dashed]")] {
            for source in self.sources(operands) {
                writeln!(self.out, "    {source} -> {name}{style};")?;
            }
        }
        if let Some(Span::Ids { id, count, .. }) = row.result {
            self.makers.insert(id + count - 1, (id, name.clone()));
        }
        let Some(mpi) = &row.mpi else { return Ok(()) };
        if let Some(before) = self.latest_call.replace(name.clone()) {
            writeln!(self.out, "    {before} -> {name} [style=dotted, arrowhead=none];")?;
        }
        if let Some(link) = mpi.link {
            let ends = self.links.entry(link).or_default();
            if ends.label.is_empty() {
                ends.label = mpi.tag.map_or_else(|| escape(&row.op), |tag| format!("tag {tag}"));
            }
            ends.senders.extend((!row.operands.is_empty()).then(|| name.clone()));
            ends.receivers.extend(row.result.map(|_| name));
        }
        Ok(())
    }

    fn end_rank(&mut self) -> Result<()> {
        Ok(writeln!(self.out, "  }}")?)
    }

    fn end(&mut self) -> Result<()> {
        for (link, Ends { label, senders, receivers }) in &self.links {
            if let Link::Collective(communicator, index) = link {
                let hub = format!("c{communicator}_{index}");
                writeln!(self.out, "  {hub} [label=\"{label}\", shape=ellipse, {MESSAGE}];")?;
                let edges =
                    senders.iter().map(|from| (from, &hub)).chain(receivers.iter().map(|to| (&hub, to)));
                for (from, to) in edges {
                    writeln!(self.out, "  {from} -> {to} [{MESSAGE}];")?;
                }
            } else if let Some((from, to)) = senders.first().zip(receivers.first()) {
                writeln!(self.out, "  {from} -> {to} [label=\"{label}\", {MESSAGE}];")?;
            }
        }
        writeln!(self.out, "}}")?;
        Ok(self.out.flush()?)
    }
}
