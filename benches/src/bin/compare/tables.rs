//! The Markdown tables, and the targets they are held against.

use benches::Mode::{Compiled, Plain, Steps, Tape};
use benches::markdown::{figure, heading, row};
use benches::report::{MessageReport, Report};

use crate::runs::Entrant::{Ampi, PlainMpi, Pure, TwoRanks};
use crate::runs::{Entrant, Results};

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}
use Target::{AtLeast, AtMost};

impl Target {
    fn text(self) -> String {
        match self {
            AtLeast(bound) => format!("≥ {bound}"),
            AtMost(bound) => format!("≤ {bound}"),
            Self::None => String::new(),
        }
    }

    fn cell(self, value: Option<f64>) -> String {
        let Some(value) = value else { return "not measured".into() };
        let met = match self {
            AtLeast(bound) => value >= bound,
            AtMost(bound) => value <= bound,
            Self::None => true,
        };
        if met { figure(value) } else { format!("{} (missed)", figure(value)) }
    }
}

type Ratio = fn(&Results) -> Option<f64>;

const TARGETS: &[(&str, Target, Ratio)] = &[
    ("compiled: speed over the fastest peer", AtLeast(3.0), |r| {
        Some(r.fastest_peer_ms()? / r.of(Ampi(Compiled))?.best_ms)
    }),
    ("compiled and pure: the same", AtLeast(3.0), |r| Some(r.fastest_peer_ms()? / r.of(Pure)?.best_ms)),
    ("compiled: memory once compiled over Adept's peak", AtMost(0.25), |r| {
        Some(r.of(Ampi(Compiled))?.resident_mb? / r.peer("adept")?.peak_mb?)
    }),
    ("compiling: ns an op", AtMost(15.0), |r| {
        let compiled = r.of(Ampi(Compiled)).filter(|report| report.replays > Some(0))?;
        Some(compiled.compile_ms? * 1e6 / r.of(Ampi(Tape))?.ops? as f64)
    }),
    ("compiling: peak memory over the scalar tape's", AtMost(2.0), |r| {
        Some(r.of(Ampi(Compiled))?.peak_mb? / r.of(Ampi(Tape))?.peak_mb?)
    }),
    ("compiling: gradients until it beats the scalar tape", Target::None, |r| {
        let (compiled, tape) = (r.of(Ampi(Compiled))?, r.of(Ampi(Tape))?);
        let compiling = compiled.compile_ms?;
        let saving = Some(tape.best_ms - compiled.best_ms).filter(|&ms| ms > 0.0)?;
        Some(compiled.recordings? as f64 + (compiling / saving).ceil())
    }),
    ("steps: speed over Adept", AtLeast(1.0), |r| {
        Some(r.peer("adept")?.best_ms / r.of(Ampi(Steps))?.best_ms)
    }),
    ("steps: share that is replayed", AtLeast(0.9), |r| {
        let Report { recordings, replays, .. } = *r.of(Ampi(Steps))?;
        Some(replays? as f64 / (replays? + recordings?) as f64)
    }),
    ("scalar tape: speed over the fastest peer", AtLeast(0.7), |r| {
        Some(r.fastest_peer_ms()? / r.of(Ampi(Tape))?.best_ms)
    }),
    ("scalar tape: speed over ADOL-C's replay", AtLeast(2.0), |r| {
        Some(r.peer("adolc-replay")?.best_ms / r.of(Ampi(Tape))?.best_ms)
    }),
    ("scalar tape: peak memory over Adept's", AtMost(1.0), |r| {
        Some(r.of(Ampi(Tape))?.peak_mb? / r.peer("adept")?.peak_mb?)
    }),
    ("compiled: speed of two ranks over one", AtLeast(1.7), |r| {
        Some(r.of(Ampi(Compiled))?.best_ms / r.of(TwoRanks(Compiled))?.best_ms)
    }),
    ("scalar tape: speed of two ranks over one", AtLeast(1.7), |r| {
        Some(r.of(Ampi(Tape))?.best_ms / r.of(TwoRanks(Tape))?.best_ms)
    }),
    ("generic code on `f64`: time over plain MPI", AtMost(1.05), |r| {
        Some(r.of(TwoRanks(Plain))?.best_ms / r.of(PlainMpi)?.best_ms)
    }),
];

pub fn measurements(entrants: &[Entrant], results: &[Results]) {
    let table = |title, measure: fn(&Report) -> Option<f64>| {
        heading([title], results.iter().map(|r| r.case));
        for entrant in entrants {
            let cell = |r: &Results| Target::None.cell(r.of(entrant.clone()).and_then(measure));
            row([entrant.label()], results.iter().map(cell));
        }
    };
    table("ms an evaluation", |report| Some(report.best_ms));
    table("ms for the first", |report| Some(report.first_ms));
    table("mean ms, the first included", |report| report.mean_ms);
    table("peak MiB", |report| report.peak_mb);
}

pub fn targets(results: &[Results]) {
    heading(["ratio", "target"], results.iter().map(|r| r.case.name));
    for &(what, target, ratio) in TARGETS {
        row([what, &target.text()], results.iter().map(|r| target.cell(ratio(r))));
    }
}

pub fn messages(results: &[(String, Vec<MessageReport>)]) {
    const OPS: [&str; 4] = ["exchange", "allreduce", "allgatherv", "bcast"];
    heading(["(record + reverse) / plain call", "doubles", "target"], OPS);
    for (n, bounds) in [(1, [3.0; 4]), (1024, [3.0; 4]), (262_144, [8.0, 4.0, 8.0, 8.0])] {
        for (k, (name, reports)) in results.iter().enumerate() {
            let target = |bound| if k == 0 { AtMost(bound) } else { Target::None };
            let mut texts = Vec::from(bounds.map(|bound| target(bound).text()));
            if bounds.iter().all(|&bound| bound == bounds[0]) || k > 0 {
                texts.truncate(1);
            }
            let cells = OPS.iter().zip(bounds).map(|(op, bound)| {
                let rounds = || reports.iter().filter(|r| r.op == *op && r.n == n);
                let active = rounds().map(|r| r.record_us + r.reverse_us).reduce(f64::min);
                let plain = rounds().map(|r| r.plain_us).reduce(f64::min);
                target(bound).cell(active.zip(plain).map(|(active, plain)| active / plain))
            });
            row([name, &n.to_string(), &texts.join(", ")], cells);
        }
    }
}
