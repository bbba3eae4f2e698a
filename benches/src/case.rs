//! A workload at a size, and the known answers.

use std::fmt;

use anyhow::{Context, ensure};
use clap::{Args, Parser, ValueEnum};

use crate::report::Report;

/// Which simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Name {
    /// A stencil with nonblocking halo exchange.
    Burgers,
    /// An unstructured edge loop with ghosts by alltoallv.
    Euler,
    /// All pairs, with scatterv, allgatherv and gatherv.
    Nbody,
    /// Conjugate gradients, with sendrecv and allreduce.
    Cg,
    /// Gas dynamics that branches on its data, until an end time of 0.14 STEPS.
    Shock,
    /// Reaction and diffusion, with a table look-up, exp and pow.
    React,
}

impl Name {
    /// Whether the path that it takes depends on its inputs.
    pub fn branches(self) -> bool {
        matches!(self, Name::Shock | Name::React)
    }

    /// Whether it has the mode [`Mode::Steps`].
    pub fn is_time_loop(self) -> bool {
        self != Name::Cg
    }
}

/// What a peer exits with if it lacks the workload, or the mode for it.
pub const NOT_OFFERED: i32 = 3;

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How a simulation is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// On `f64`, with no gradient.
    Plain,
    /// Recorded and swept back each time.
    Tape,
    /// Compiled, and replayed for as long as its branches hold.
    Compiled,
    /// As a time loop: compiled steps, and checkpoints.
    Steps,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The arguments that `workload` and all its peers take.
#[derive(Clone, Copy, Debug, Parser)]
pub struct Run {
    /// What to run.
    #[command(flatten)]
    pub case: Case,
    /// How to evaluate it
    #[arg(long, value_enum, default_value_t = Mode::Tape)]
    pub mode: Mode,
    /// Evaluations after the first. The inputs change by about 0.1% each time; the last has the listed ones
    #[arg(long, value_name = "K", default_value_t = 3)]
    pub repeat: u32,
}

/// A simulation and its size.
#[derive(Clone, Copy, Debug, Args)]
pub struct Case {
    /// The simulation
    pub name: Name,
    /// Cells along a side of the grid, or bodies
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1 << 20))]
    pub n: usize,
    /// Time steps or iterations
    pub steps: usize,
}

impl Case {
    /// Checks that the simulation exists at this size.
    ///
    /// # Errors
    /// If it does not.
    pub fn check(&self) -> Result<(), String> {
        if self.name == Name::Euler && !self.n.is_multiple_of(8) {
            return Err(format!("euler needs N to be a multiple of 8, not {}", self.n));
        }
        Ok(())
    }

    /// The case as command-line arguments.
    pub fn args(&self) -> [String; 3] {
        [self.name.to_string(), self.n.to_string(), self.steps.to_string()]
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.args().join(" "))
    }
}

/// A case with the answer on which CoDiPack 3.1.1 and Adept 2 agree.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    /// What to run.
    pub case: Case,
    value: f64,
    grad_norm: f64,
    grad_dot: f64,
}

const fn reference(name: Name, n: usize, steps: usize, [value, grad_norm, grad_dot]: [f64; 3]) -> Reference {
    Reference { case: Case { name, n, steps }, value, grad_norm, grad_dot }
}

/// The smallest size of each workload.
pub const SMALL: [Reference; 6] = [
    reference(Name::Burgers, 12, 3, [1.516086693939644e1, 9.91140976370907e-1, -6.239116339894259e-2]),
    reference(Name::Euler, 8, 2, [9.060014100793461, 6.068249714485695, -1.200027977426125e-1]),
    reference(Name::Nbody, 7, 2, [3.140732326596669e-3, 4.611053258280482e-3, 3.337059505404211e-3]),
    reference(Name::Cg, 9, 4, [2.0670332634446e2, 2.292051707316823e1, 1.804033942438239e-1]),
    reference(Name::Shock, 13, 4, [4.859834974163077e2, 5.501165947391891e1, 9.029700250266504]),
    reference(Name::React, 11, 3, [1.243595499119057e2, 6.63950792976774e1, -2.010405454151299e1]),
];

/// A size of each workload that takes milliseconds.
pub const MEDIUM: [Reference; 6] = [
    reference(Name::Burgers, 50, 10, [6.383798752588956e1, 9.983621882517936e-1, 1.865178142545138e-3]),
    reference(Name::Euler, 40, 6, [2.509932248371426e2, 3.069319480943414e1, -1.591526499201614e1]),
    reference(Name::Nbody, 101, 5, [7.307992108738839e-1, 5.262224694331058e-1, -3.517607656043762e-1]),
    reference(Name::Cg, 50, 15, [2.116067117754688e2, 4.232250684467991, 1.672480884814493e-1]),
    reference(Name::Shock, 50, 11, [7.799848737292032e3, 2.411462577673713e2, -1.57770181719934e1]),
    reference(Name::React, 50, 10, [3.047572316265179e3, 4.85532851609155e2, 3.311129789827255e1]),
];

/// The benchmark size of each workload.
pub const LARGE: [Reference; 6] = [
    reference(Name::Burgers, 512, 32, [6.557371457135293e2, 1.000161438481968, 5.386682737870415e-4]),
    reference(Name::Euler, 192, 16, [6.331119848208752e3, 1.442085557783875e2, 6.764265339025098]),
    reference(Name::Nbody, 768, 8, [1.437026594744686e1, 2.754949585301995, -1.047961529756692]),
    reference(Name::Cg, 384, 40, [2.115751708270471e2, 5.509808127306549e-1, 2.129705101739428e-3]),
    reference(Name::Shock, 128, 24, [4.851462552945097e4, 4.976122948695624e2, -9.375574565818951]),
    reference(Name::React, 192, 32, [6.098959897511518e4, 3.821841346997028e3, -2.300205881401962e3]),
];

impl Reference {
    /// Checks a report's value and, unless the run was plain, its gradient, to 1e-10 relative.
    ///
    /// # Errors
    /// Names the figure that is missing or wrong.
    pub fn check(&self, report: &Report, mode: Mode) -> anyhow::Result<()> {
        let close = |what, got: Option<f64>, expected: f64, scale: f64| {
            let got = got.with_context(|| format!("{}: no {what}", self.case))?;
            ensure!(
                (got - expected).abs() <= 1e-10 * scale,
                "{}: {what} is {got}, not {expected}",
                self.case
            );
            Ok(())
        };
        close("value", Some(report.value), self.value, self.value)?;
        if mode != Mode::Plain {
            close("grad_norm", report.grad_norm, self.grad_norm, self.grad_norm)?;
            close("grad_dot", report.grad_dot, self.grad_dot, self.grad_norm)?;
        }
        Ok(())
    }
}
