//! Who runs, and in what order. Programs take turns, so a slow minute on the machine hits them all.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use benches::Mode;
use benches::case::{Case, Reference};
use benches::launch::{mpirun, reports, reports_if_offered};
use benches::report::{MessageReport, Report};

use crate::Options;

const TIME_LIMIT_S: u32 = 600;
/// Plain runs are short, and are compared to a few percent.
const PLAIN_REPEAT: u32 = 30;

/// One program in one mode.
#[derive(Clone, PartialEq)]
pub enum Entrant {
    /// `workload` on one thread.
    Ampi(Mode),
    /// The same, compiled and promised to be pure.
    Pure,
    /// `workload` under `mpirun -n 2`.
    TwoRanks(Mode),
    /// `plain-mpi` under `mpirun -n 2`.
    PlainMpi,
    Peer {
        name: String,
        path: PathBuf,
        mode: Mode,
    },
}

impl Entrant {
    pub fn label(&self) -> String {
        match self {
            Self::Ampi(mode) => format!("ampi {mode}"),
            Self::Pure => "ampi compiled, pure".into(),
            Self::TwoRanks(mode) => format!("ampi {mode}, 2 ranks"),
            Self::PlainMpi => "plain MPI, 2 ranks".into(),
            Self::Peer { name, .. } => name.clone(),
        }
    }

    /// `None` if it lacks the workload.
    fn run(&self, reference: &Reference, repeat: u32) -> anyhow::Result<Option<Report>> {
        let (mut command, mode) = match *self {
            Self::Ampi(mode) => (Command::new(sibling("workload")?), mode),
            Self::Pure => (Command::new(sibling("workload")?), Mode::Compiled),
            Self::TwoRanks(mode) => (mpirun(2, TIME_LIMIT_S, sibling("workload")?), mode),
            Self::PlainMpi => (mpirun(2, TIME_LIMIT_S, sibling("plain-mpi")?), Mode::Plain),
            Self::Peer { ref path, mode, .. } => (Command::new(path), mode),
        };
        if mode == Mode::Steps && !reference.case.name.is_time_loop() {
            return Ok(None);
        }
        let repeat = if mode == Mode::Plain { PLAIN_REPEAT } else { repeat };
        command.args(reference.case.args()).args([
            "--mode",
            &mode.to_string(),
            "--repeat",
            &repeat.to_string(),
        ]);
        command.args((*self == Self::Pure).then_some("--pure"));
        let Some(mut reports) = reports_if_offered(&mut command)? else { return Ok(None) };
        let report = reports.remove(0);
        reference.check(&report, mode).with_context(|| format!("{} gave a wrong answer", self.label()))?;
        Ok(Some(report))
    }
}

fn sibling(program: &str) -> std::io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(program))
}

/// Each entrant's fastest round on one workload.
pub struct Results {
    pub case: Case,
    pub reports: Vec<(Entrant, Report)>,
}

impl Results {
    pub fn of(&self, wanted: Entrant) -> Option<&Report> {
        self.reports.iter().find(|(entrant, _)| *entrant == wanted).map(|(_, report)| report)
    }

    pub fn peers(&self) -> impl Iterator<Item = (&str, &Report)> {
        self.reports.iter().filter_map(|(entrant, report)| match entrant {
            Entrant::Peer { name, .. } => Some((name.as_str(), report)),
            _ => None,
        })
    }

    pub fn peer(&self, wanted: &str) -> Option<&Report> {
        self.peers().find(|&(name, _)| name == wanted).map(|(_, report)| report)
    }

    pub fn fastest_peer_ms(&self) -> Option<f64> {
        self.peers().map(|(_, report)| report.best_ms).reduce(f64::min)
    }
}

pub fn entrants(options: &Options) -> Vec<Entrant> {
    let modes = [Mode::Plain, Mode::Compiled, Mode::Steps, Mode::Tape];
    let mut entrants = Vec::from(modes.map(Entrant::Ampi));
    entrants.insert(2, Entrant::Pure);
    for (peers, mode) in [(&options.peer, Mode::Tape), (&options.replay_peer, Mode::Compiled)] {
        entrants.extend(peers.iter().cloned().map(|(name, path)| Entrant::Peer { name, path, mode }));
    }
    entrants.push(Entrant::PlainMpi);
    entrants.extend(modes.map(Entrant::TwoRanks));
    entrants
}

pub fn workload(options: &Options, reference: &Reference) -> anyhow::Result<Results> {
    let mut reports: Vec<(Entrant, Report)> = Vec::new();
    for round in 1..=options.rounds {
        for entrant in entrants(options) {
            let Some(report) = entrant.run(reference, options.repeat)? else { continue };
            eprintln!("{}, round {round}: {} {:.1} ms", reference.case, entrant.label(), report.best_ms);
            match reports.iter_mut().find(|(known, _)| *known == entrant) {
                None => reports.push((entrant, report)),
                Some((_, best)) if report.best_ms < best.best_ms => *best = report,
                Some(_) => {}
            }
        }
    }
    Ok(Results { case: reference.case, reports })
}

/// For ampi and each peer, the reports of all rounds.
pub fn messages(options: &Options) -> anyhow::Result<Vec<(String, Vec<MessageReport>)>> {
    let mut programs = vec![("ampi".to_owned(), sibling("messages")?)];
    programs.extend_from_slice(&options.messages_peer);
    let mut results: Vec<_> = programs.iter().map(|(name, _)| (name.clone(), Vec::new())).collect();
    for _ in 0..options.rounds {
        for ((_, path), (_, all)) in programs.iter().zip(&mut results) {
            all.extend(reports(&mut mpirun(2, TIME_LIMIT_S, path))?);
        }
    }
    Ok(results)
}
