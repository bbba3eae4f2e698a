//! Compares everything that one rank can compute from a program with what the oracle gives.

use std::array::from_fn;

use ampi::{Comm, Options, Result, Sum, Tape, Var};

use super::arithmetic::{Number, weight};
use super::dual::Dual;
use super::program::{Formula, INPUTS, Program, Reduction, Step};
use super::{execute, oracle};

/// Keeps the weights here apart from those of the program's buffers.
const SALT: usize = 1 << 20;

fn input(program: &Program, point: usize, rank: usize) -> [f64; INPUTS] {
    from_fn(|index| {
        weight(SALT + point, if index == 0 && program.settings.shared { 0 } else { INPUTS * rank + index })
    })
}

fn direction(which: usize, rank: usize) -> [f64; INPUTS] {
    from_fn(|index| weight(2 * SALT + which, INPUTS * rank + index))
}

fn seed(which: usize, rank: usize) -> f64 {
    // A rank that seeds nothing must still take part.
    if which == 1 && rank.is_multiple_of(2) { 0.0 } else { weight(3 * SALT + which, rank) }
}

#[track_caller]
fn assert_close(what: &str, actual: &[f64], expected: &[f64]) {
    let scale = expected.iter().fold(1.0, |scale: f64, number| scale.max(number.abs()));
    let close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-10 * scale);
    assert!(close && actual.len() == expected.len(), "{what}: got {actual:?}, expected {expected:?}");
}

/// What the ranks return at one point, with derivatives by this rank's inputs.
struct Expected<'p> {
    program: &'p Program,
    outputs: Vec<Dual>,
    total: Dual,
}

impl<'p> Expected<'p> {
    fn new(program: &'p Program, point: usize, own: usize) -> Self {
        let inputs = |rank: usize| {
            from_fn(|index| Dual {
                partials: from_fn(|by| f64::from(by == index && rank == own || by == INPUTS && index == 0)),
                slope: direction(0, rank)[index],
                ..Dual::of(input(program, point, rank)[index])
            })
        };
        let mut outputs = oracle::outputs(program, &(0..program.ranks).map(inputs).collect::<Vec<_>>());
        let total = outputs.iter().fold(Dual::of(0.0), |sum, &output| sum + output);
        if program.settings.allreduced {
            outputs.fill(total);
        }
        Self { program, outputs, total }
    }

    fn seeded(&self, which: usize) -> Dual {
        let terms =
            self.outputs.iter().enumerate().map(|(rank, &output)| output * Dual::of(seed(which, rank)));
        terms.fold(Dual::of(0.0), |sum, term| sum + term)
    }

    #[track_caller]
    fn assert_gradient(&self, what: &str, (value, gradient): (f64, Vec<f64>)) {
        let mut expected = self.total.partials;
        if self.program.settings.shared {
            expected[0] = expected[INPUTS];
        }
        assert_close(&format!("{what} value"), &[value], &[self.total.value]);
        assert_close(&format!("{what} gradient"), &gradient, &expected[..INPUTS]);
    }
}

/// Collective. Panics on a rank whose results are wrong.
pub fn agrees_with_the_oracle(program: &Program, world: &Comm) -> Result<()> {
    let (rank, settings) = (world.rank(), program.settings);
    let objective = |x: &[Var]| {
        let own = execute::output(program, world, x)?;
        if settings.allreduced { world.allreduce_one(own, Sum) } else { Ok(own) }
    };
    let options = settings.chunk_bytes.into_iter().fold(Options::default(), Options::chunk_bytes);
    let driver = world.driver().options(options).shared(settings.shared.into());
    let driver = if settings.allreduced { driver } else { driver.summed() };

    let (x, expected) = (input(program, 0, rank), Expected::new(program, 0, rank));
    let tape = driver.record(&x, objective)?;
    expected.assert_gradient("scalar tape", driver.sweep(&tape)?);
    other_sweeps(&tape, &expected, world)?;

    let mut compiled = driver.compile(objective).always();
    compiled.gradient(&input(program, 1, rank))?;
    expected.assert_gradient("compiled", compiled.gradient(&x)?);
    if !branches(program) {
        assert_eq!(compiled.usage().replays, 1, "the call at a new point is a replay");
    }
    let replays = compiled.usage().replays;
    expected.assert_gradient("compiled again", compiled.gradient(&x)?);
    assert_eq!(compiled.usage().replays, replays + 1, "a call at the same point is a replay");
    Ok(())
}

fn other_sweeps(tape: &Tape, expected: &Expected, world: &Comm) -> Result<()> {
    let rank = world.rank();
    let own = expected.outputs[rank];
    let (along, across) = (direction(0, rank), direction(1, rank));
    assert_close("tangent", &tape.tangent(&along)?, &[own.slope]);

    let directions: [_; INPUTS] = from_fn(|index| [along[index], f64::from(index == 0), across[index]]);
    let tangents = tape.tangent_many(&directions)?[0];
    assert_close("several tangents", &tangents[..2], &[own.slope, own.partials[INPUTS]]);

    let gradients = tape.reverse_many::<3>(&[from_fn(|which| seed(which, rank))])?;
    for which in 0..3 {
        let gradient: Vec<_> = gradients.iter().map(|lanes| lanes[which]).collect();
        assert_close("several gradients", &gradient, &expected.seeded(which).partials[..INPUTS]);
    }

    let backward: f64 = gradients.iter().zip(across).map(|(lanes, component)| lanes[2] * component).sum();
    let [forward, backward] = world.allreduce_one([tangents[2] * seed(2, rank), backward], Sum)?;
    assert_close("dot-product identity", &[forward], &[backward]);

    let (gradient, product) = tape.hessian_vector(&[seed(0, rank)], &along)?;
    assert_close("gradient beside the Hessian", &gradient, &expected.seeded(0).partials[..INPUTS]);
    assert_close("Hessian-vector product", &product, &expected.seeded(0).curvature[..INPUTS]);
    Ok(())
}

/// Whether it compares active values, so that a new point may need a new recording.
fn branches(program: &Program) -> bool {
    program.rounds.iter().flat_map(|round| &round.steps).any(|step| match step {
        Step::Compute { formula, .. } => *formula == Formula::Branch,
        Step::Collective(collective) => {
            matches!(collective.call.reduction(), Some(Reduction::MinLoc | Reduction::MaxLoc))
        }
        _ => false,
    })
}
