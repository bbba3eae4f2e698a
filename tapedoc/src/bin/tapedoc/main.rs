//! The `tapedoc` command.

mod args;
mod output;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use clap::{CommandFactory, Parser};
use tapedoc::check::{self, Outcome, Severity};
use tapedoc::render::{Csv, Dot, Json, Latex, Renderer, Text};
use tapedoc::report::Report;
use tapedoc::timeline::Timeline;
use tapedoc::{Error, Job, Result, Sweep, diff, gradient, printable, row, stats};

use args::{Cli, Command, Question};
use output::Output;

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    match run(&Cli::parse(), &mut status) {
        Ok(()) => status,
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => status,
        Err(error) => {
            tell(&error.to_string());
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

fn tell(message: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "tapedoc: {}", printable(message));
}

/// `status` is set apart from the result, so that a fault is not lost to a closed pipe.
fn run(cli: &Cli, status: &mut ExitCode) -> Result<()> {
    let inputs = match &cli.command {
        Command::Read(question) => question.files().to_vec(),
        Command::Diff { a, b, .. } => vec![a.clone(), b.clone()],
        Command::Completions { .. } => Vec::new(),
    };
    let output = Output::new(cli.output.as_deref(), &inputs)?;
    let colour = output.has_colour();
    let out = &mut BufWriter::with_capacity(64 << 10, output);
    match &cli.command {
        Command::Read(question) => answer(question, out, colour, status)?,
        Command::Diff { a, b, json } => {
            let diff = diff::run(&Job::open(&[a])?, &Job::open(&[b])?)?;
            *status = ExitCode::from(u8::from(!diff.is_same()));
            if *json { write_json(out, &diff)? } else { diff.write_text(&mut *out, colour)? }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "tapedoc", &mut script);
            out.write_all(&script)?;
        }
    }
    out.flush()?;
    Ok(out.get_mut().finish()?)
}

fn answer(question: &Question, out: &mut impl Write, colour: bool, status: &mut ExitCode) -> Result<()> {
    let mut job = Job::open(question.files())?;
    match question {
        Question::Dump(dump) => {
            let selection = dump.selection();
            selection.adjoints.iter().for_each(|sweep| tell_default_seed(&job, sweep));
            let mut renderer: Box<dyn Renderer> = match dump {
                _ if dump.latex => Box::new(Latex::new(&mut *out, &selection, &job.title())),
                _ if dump.json => Box::new(Json(&mut *out)),
                _ if dump.csv => Box::new(Csv::new(&mut *out)),
                _ => Box::new(Text::new(&mut *out, &selection, colour)),
            };
            row::walk(&job, &selection, &mut *renderer)?;
        }
        Question::Graph { filter, .. } => row::walk(&job, &filter.selection(), &mut Dot::new(&mut *out))?,
        Question::Check { summary, rerun } => {
            if *rerun {
                job.allow_rerun();
            }
            let outcome = check::run(&job)?;
            *status = ExitCode::from(u8::from(!outcome.is_fine()));
            if summary.json { write_json(out, &outcome) } else { write_outcome(out, &outcome, colour) }?;
        }
        Question::Trace(_) => Timeline::of(&job)?.write_trace(&mut *out)?,
        Question::Report(_) => {
            let report = Report::of(&job)?;
            *status = ExitCode::from(u8::from(!report.outcome.is_fine()));
            report.write_html(&mut *out)?;
        }
        Question::Stats(summary) => {
            let stats = stats::gather(&job)?;
            if summary.json { write_json(out, &stats) } else { stats.write_text(&mut *out) }?;
        }
        Question::Grad { summary, sweep, shared } => {
            let shares = gradient::run(&job, &sweep.sweep(), *shared)?;
            tell_default_seed(&job, &sweep.sweep());
            if summary.json { write_json(out, &shares) } else { gradient::write_text(&shares, &mut *out) }?;
        }
    }
    Ok(())
}

fn tell_default_seed(job: &Job, sweep: &Sweep) {
    if sweep.seeds.is_empty() && !job.has_seeds() {
        tell("the tape was saved before any sweep, so rank 0's first output has weight 1; see --seed");
    }
}

fn write_json(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

fn write_outcome(out: &mut impl Write, outcome: &Outcome, colour: bool) -> io::Result<()> {
    for finding in &outcome.findings {
        let style = match finding.severity {
            Severity::Fault if colour => AnsiColor::Red.on_default(),
            Severity::Warning if colour => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        writeln!(out, "{style}{finding}{style:#}")?;
    }
    writeln!(out, "{outcome}")
}
