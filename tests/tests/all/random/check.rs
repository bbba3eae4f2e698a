//! Compares everything that the ranks can compute from a program with what the oracle gives.

use std::array::from_fn;
use std::cell::Cell;
use std::path::Path;

use ampi::tape::file::{self, DEFAULT_LOAD_LIMIT};
use ampi::{Comm, Driver, Options, Result, Sum, Tape, Var, record};

use super::arithmetic::weight;
use super::execute::{self, REFUSAL, nap_if};
use super::expected::Expected;
use super::program::{Formula, INPUTS, Modes, Program, Reduction, Step, Trust};

#[track_caller]
fn assert_close(what: &str, actual: f64, expected: f64, scale: f64) {
    let is_close = (actual - expected).abs() <= 1e-10 * scale.max(expected.abs()).max(1.0);
    assert!(is_close, "{what}: got {actual:?}, expected {expected:?}");
}

/// One rank's checks of one program.
struct Checks<'a> {
    world: &'a Comm,
    program: &'a Program,
    /// For each gradient: its name, the sum of this rank's terms of its slope and of their sizes, and the slope.
    slopes: Vec<(String, [f64; 2], f64)>,
}

/// Collective. Panics on a rank whose results are wrong. If there is a `file`, the last call's tape is saved there.
pub fn agrees_with_the_oracle(calls: &[Expected], world: &Comm, file: Option<&Path>) -> Result<()> {
    let last = calls.last().expect("there are calls");
    let mut checks = Checks { world, program: last.program, slopes: Vec::new() };
    let modes = last.program.settings.modes;
    let record = || checks.driver().record(&last.input(world.rank()), |x| checks.objective(x, last));
    if modes != Modes::Compiled
        && let Some(tape) = unless_refused(record(), last)?
    {
        checks.gradient("scalar tape", last, checks.late().driver().sweep(&tape))?;
        checks.sweeps(&tape, last)?;
        file.map(|file| world.save(&tape, file)).transpose()?;
    }
    if modes != Modes::Sweeps {
        checks.compiled(calls)?;
    }
    checks.conclude()
}

/// Sweeps the tape in `file`; if `bare`, as one from before collectives synchronised, with nothing after its table.
pub fn agrees_when_loaded(expected: &Expected, world: &Comm, file: &Path, bare: bool) -> Result<()> {
    let part = file::open(file)?.whole()?.swap_remove(world.rank());
    let tape = part.load(DEFAULT_LOAD_LIMIT, |saved| {
        let is_whole = |&length: &usize| record::Table::decode(&saved.table[..length]).is_ok();
        let length = (0..saved.table.len()).find(is_whole).filter(|_| bare).unwrap_or(saved.table.len());
        Ok(Some(record::attach(world, &saved.table[..length])?))
    })?;
    let mut checks = Checks { world, program: expected.program, slopes: Vec::new() };
    checks.sweeps(&tape, expected)?;
    checks.conclude()
}

/// Checks that `outcome` is the program's error if the oracle's is, and passes other errors on.
fn unless_refused<V>(outcome: Result<V>, expected: &Expected) -> Result<Option<V>> {
    match outcome {
        Err(error) if expected.parts.is_none() && error.to_string().contains(REFUSAL) => Ok(None),
        Ok(_) if expected.parts.is_none() => panic!("the program's error was lost"),
        other => other.map(Some),
    }
}

impl Checks<'_> {
    fn driver(&self) -> Driver {
        let settings = self.program.settings;
        let options = settings.chunk_bytes.into_iter().fold(Options::default(), Options::chunk_bytes);
        let driver = self.world.driver().options(options).shared(settings.shared.into());
        if settings.allreduced { driver } else { driver.summed() }
    }

    fn objective(&self, x: &[Var], call: &Expected) -> Result<Var> {
        let own = execute::output(self.program, self.world, x, call.capture(self.world.rank()))?;
        if self.program.settings.allreduced { self.world.allreduce_one(own, Sum) } else { Ok(own) }
    }

    fn late(&self) -> &Self {
        nap_if(self.program.settings.laggard == Some(self.world.rank()));
        self
    }

    /// Notes that `gradient`, with the other ranks' parts, has this `slope` in the second direction.
    fn slope(&mut self, what: &str, call: &Expected, gradient: &[f64], slope: f64) {
        assert_eq!(gradient.len(), INPUTS, "{what}");
        let terms =
            gradient.iter().zip(call.direction(1, self.world.rank())).map(|(entry, step)| entry * step);
        self.slopes.push((what.into(), [terms.clone().sum(), terms.map(f64::abs).sum()], slope));
    }

    fn conclude(self) -> Result<()> {
        let own: Vec<_> = self.slopes.iter().map(|(_, terms, _)| *terms).collect();
        let mut sums = own.clone();
        self.world.allreduce(&own, &mut sums, Sum)?;
        for ((what, _, expected), [slope, size]) in self.slopes.iter().zip(sums) {
            assert_close(what, slope, *expected, size);
        }
        Ok(())
    }

    fn gradient(&mut self, what: &str, call: &Expected, outcome: Result<(f64, Vec<f64>)>) -> Result<()> {
        let Some((value, mut gradient)) = unless_refused(outcome, call)? else { return Ok(()) };
        assert_close(&format!("{what}, value"), value, call.total().value, 0.0);
        if self.program.settings.shared {
            gradient[0] /= self.program.ranks as f64;
        }
        self.slope(what, call, &gradient, call.total().slopes[1]);
        Ok(())
    }

    fn compiled(&mut self, calls: &[Expected]) -> Result<()> {
        let (program, current) = (self.program, Cell::new(&calls[0]));
        let runner = Checks { slopes: Vec::new(), ..*self };
        let compiled = self.driver().compile(|x| runner.objective(x, current.get())).always();
        let mut compiled =
            if program.settings.trust == Trust::Pure { compiled.assume_pure() } else { compiled };
        let mut make = |index: usize| {
            current.set(&calls[index]);
            let (before, x) = (compiled.usage().replays, calls[index].input(runner.late().world.rank()));
            self.gradient(&format!("compiled call {index}"), &calls[index], compiled.gradient(&x))?;
            Result::<_>::Ok(compiled.usage().replays > before)
        };
        let mut was_replayed = false;
        for (index, call) in calls.iter().enumerate() {
            was_replayed = make(index)?;
            let is_bound_to_hold = index > 0 && call.era == 0 && !branches(program);
            assert!(was_replayed || !is_bound_to_hold, "call {index}, at a new point, is no replay");
        }
        // What a failed solver led to is never compiled, nor is a function that keeps changing.
        if !was_replayed && !program.may_fail() && program.settings.trust != Trust::Changing {
            assert!(make(calls.len() - 1)?, "a call at the same point is no replay");
        }
        Ok(())
    }

    fn sweeps(&mut self, tape: &Tape, call: &Expected) -> Result<()> {
        let rank = self.late().world.rank();
        let along = call.direction(0, rank);
        assert_close("tangent", tape.tangent(&along)?[0], call.output(rank).slopes[0], 0.0);
        if self.program.settings.wide { self.many::<8>(tape, call) } else { self.many::<3>(tape, call) }?;
        if !self.program.has_solver() {
            let (gradient, product) = tape.hessian_vector(&[Expected::seed(0, rank)], &along)?;
            self.slope("gradient beside the Hessian", call, &gradient, call.seeded(0).slopes[1]);
            self.slope("Hessian-vector product", call, &product, call.seeded(0).curvature);
        }
        Ok(())
    }

    /// Sweeps both ways, in `W` directions at once.
    fn many<const W: usize>(&mut self, tape: &Tape, call: &Expected) -> Result<()> {
        let rank = self.late().world.rank();
        let (along, across) = (call.direction(0, rank), call.direction(1, rank));
        let mix =
            |[first, second]: [f64; 2]| from_fn::<_, W, _>(|k| weight(0, k) * first + weight(1, k) * second);
        let tangents =
            tape.tangent_many(&from_fn::<_, INPUTS, _>(|index| mix([along[index], across[index]])))?[0];
        let slopes = call.output(rank).slopes;
        for (tangent, expected) in tangents.into_iter().zip(mix(slopes)) {
            assert_close("several tangents", tangent, expected, slopes[0].abs());
        }

        self.late();
        let gradients = tape.reverse_many::<W>(&[from_fn(|which| Expected::seed(which, rank))])?;
        for which in 0..W {
            let gradient: Vec<_> = gradients.iter().map(|lanes| lanes[which]).collect();
            self.slope("several gradients", call, &gradient, call.seeded(which).slopes[1]);
        }
        Ok(())
    }
}

/// Whether it compares active values, so that a new point may need a new recording.
fn branches(program: &Program) -> bool {
    program.may_fail()
        || program.steps().any(|step| match step {
            Step::Compute { formula, .. } => *formula == Formula::Branch,
            Step::Collective(collective) => {
                matches!(collective.call.reduction(), Some(Reduction::MinLoc | Reduction::MaxLoc))
            }
            _ => false,
        })
}
