//! A complete LaTeX document, with a long table for each rank.

use std::io::Write;

use super::{DIGITS, Renderer, details, list};
use crate::row::{Row, Selection, Span};
use crate::{Number, Result, printable};

const PREAMBLE: &str = r"\documentclass[10pt]{article}
\usepackage[T1]{fontenc}
\usepackage[utf8]{inputenc}
\usepackage{lmodern,textcomp,array,longtable,booktabs}
\usepackage[a4paper,landscape,margin=14mm,includefoot]{geometry}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{#1\linewidth}}
\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{#1em}}
\newcommand{\brk}{\penalty999 }
\setlength{\tabcolsep}{4pt}
\setlength{\LTleft}{0pt}
\renewcommand{\arraystretch}{1.15}
\begin{document}";

/// A table cell cannot break across pages, so its text and lists are cut to these lengths.
const MOST_CHARACTERS: usize = 800;
const MOST_ITEMS: usize = 24;
const MOST_SPANS: usize = 6;

/// Writes a document that pdflatex accepts.
pub struct Latex<W> {
    out: W,
    title: String,
    reverse: bool,
    adjoints: bool,
}

impl<W: Write> Latex<W> {
    /// Writes the columns that `selection` asks for, under `title`.
    pub fn new(out: W, selection: &Selection, title: &str) -> Self {
        Latex {
            out,
            title: escape(title),
            reverse: selection.reverse,
            adjoints: selection.adjoints.is_some(),
        }
    }
}

/// Characters that the fonts lack are written as their code points.
fn escape(text: &str) -> String {
    let (mut escaped, mut unbroken) = (String::new(), 0);
    for (index, c) in printable(text).chars().enumerate() {
        if index == MOST_CHARACTERS {
            return escaped + r"\dots{}";
        }
        unbroken = if c == ' ' { 0 } else { unbroken + 1 };
        match c {
            '_' | '%' | '&' | '#' | '$' | '{' | '}' => escaped.extend(['\\', c]),
            '\\' => escaped += r"\textbackslash{}",
            '^' => escaped += r"\textasciicircum{}",
            '~' => escaped += r"\textasciitilde{}",
            '"' => escaped += r"\textquotedbl{}",
            '\'' => escaped += r"\textquotesingle{}",
            '`' => escaped += r"\textasciigrave{}",
            // These would join in ligatures.
            '<' | '>' | '-' => escaped.extend([c, '{', '}']),
            ',' if escaped.ends_with(',') => escaped += "{},",
            ' '..='~' | 'À'..='ĥ' | 'Ĩ'..='ķ' | 'Ĺ'..='ľ' | 'Ł'..='ň' | 'Ŋ'..='ť' | 'Ũ'..='ž' => {
                escaped.push(c)
            }
            _ => escaped += &format!(r"\allowbreak{{}}[U+{:04X}]", u32::from(c)),
        }
        if matches!(c, '/' | '_') {
            escaped += r"\allowbreak{}";
        } else if unbroken > 6 {
            escaped += r"\brk{}";
        }
    }
    escaped
}

/// In math mode, as are the next two.
fn number(value: Number) -> String {
    let text = format!("{value:.DIGITS$}").replace("NaN", r"\mathrm{NaN}").replace("inf", r"\infty");
    match text.split_once('e') {
        Some((mantissa, exponent)) => format!(r"{mantissa}{{\cdot}}10^{{{exponent}}}"),
        None => text,
    }
}

fn span(span: &Span) -> String {
    let times = if span.count() > 1 { format!(r"\,(\times {})", span.count()) } else { String::new() };
    match *span {
        Span::Ids { id, count, stride } if count > 1 && stride != 0 => {
            let second =
                (stride != 1 && count > 2).then(|| format!("v_{{{}}},", Span::last_id(id, 2, stride)));
            let dots = if count > 2 { r"\dots," } else { "" };
            format!(
                "v_{{{id}}},{}{dots}v_{{{}}}",
                second.unwrap_or_default(),
                Span::last_id(id, count, stride)
            )
        }
        Span::Ids { id, .. } => format!("v_{{{id}}}{times}"),
        Span::Constants { constant, .. } => number(constant) + &times,
    }
}

fn formula(template: &str, operands: &[Span]) -> String {
    // Math breaks at no space unless it is told that it may.
    let template = template.replace(r"\ ", r"\allowbreak\ ");
    operands.iter().zip(["#1", "#2", "#3"]).fold(template, |formula, (operand, place)| {
        let text = span(operand);
        let is_compound = text.starts_with('-') || text.contains('^');
        formula.replace(place, &if is_compound { format!("({text})") } else { text })
    })
}

fn numbers(values: &[Number], total: u64) -> String {
    list(values.iter().take(MOST_ITEMS).map(|&value| format!("${}$", number(value))), total, r"\dots")
}

impl<W: Write> Renderer for Latex<W> {
    fn begin(&mut self) -> Result<()> {
        let view = if self.reverse { ", reverse sweep" } else { "" };
        Ok(writeln!(self.out, "{PREAMBLE}\n\\section*{{Tape \\texttt{{{}}}{view}}}\n\\small", self.title)?)
    }

    fn begin_rank(&mut self, rank: usize, rows: u64) -> Result<()> {
        let (count, widths, adjoints) = match self.adjoints {
            true => (8, "L{.09}L{.15}L{.13}L{.12}L{.12}L{.2}", "adjoints & "),
            false => (7, "L{.09}L{.17}L{.15}L{.13}L{.28}", ""),
        };
        // Fixed widths let the table line up in one run of pdflatex.
        let digits = 0.55 * f64::from(rows.ilog10().max(2) + 1);
        let columns = format!("R{{{digits:.2}}}R{{{digits:.2}}}{widths}");
        let heading = |suffix: &str| {
            format!(
                "\\multicolumn{{{count}}}{{l}}{{\\textbf{{Rank {rank}}}, {rows} rows{suffix}}} \\\\ \\toprule\n\
                 fwd & rev & op & formula & operand values & values & {adjoints}details \\\\ \\midrule"
            )
        };
        writeln!(self.out, "\\begin{{longtable}}{{{columns}}}\n{}\n\\endfirsthead", heading(""))?;
        Ok(writeln!(self.out, "{}\n\\endhead\n\\bottomrule\n\\endfoot", heading(" (continued)"))?)
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let result = row.result.as_ref().map(span);
        let spans = row.operands.iter().take(MOST_SPANS).map(|own| format!("${}$", span(own)));
        let operands = list(spans, row.operands.len() as u64, r"\dots");
        let formula = match (row.step, result) {
            (Some(op), Some(result)) => format!("${result} = {}$", formula(op.latex(), &row.operands)),
            (Some(op), None) => format!("${}$", formula(op.latex(), &row.operands)),
            (_, Some(result)) if operands.is_empty() => format!("${result}$"),
            (_, Some(result)) => format!(r"${result} \leftarrow$ {operands}"),
            (_, None) => operands,
        };
        let mut cells = vec![
            row.forward.to_string(),
            row.reverse.to_string(),
            if row.mpi.is_some() { format!(r"\textbf{{{}}}", escape(&row.op)) } else { escape(&row.op) },
            formula,
            numbers(&row.operand_values, row.operand_count()),
            numbers(&row.values, row.result_count()),
        ];
        cells.extend(row.adjoints.as_ref().map(|adjoints| numbers(adjoints, row.result_count())));
        cells.push(escape(&details(row, self.reverse)));
        Ok(writeln!(self.out, r"{} \\", cells.join(" & "))?)
    }

    fn end_rank(&mut self) -> Result<()> {
        Ok(writeln!(self.out, r"\end{{longtable}}")?)
    }

    fn end(&mut self) -> Result<()> {
        writeln!(self.out, r"\end{{document}}")?;
        Ok(self.out.flush()?)
    }
}
