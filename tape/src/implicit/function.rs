//! A function with a hand-written adjoint.

use crate::driver::opaque::{Caller, Point, Rule};
use crate::driver::team::AnyTeam;
use crate::external::no_rule;
use crate::{Real, Result};

type Value = Box<dyn Fn(&[f64]) -> Result<Vec<f64>>>;
type Derivative = Box<dyn Fn(&[f64], &[f64], &[f64]) -> Result<Vec<f64>>>;

/// A function on plain numbers, such as a library routine, with a hand-written adjoint.
///
/// Its closures may communicate, on plain numbers, if all ranks concerned call it together.
///
/// ```
/// use tape::implicit::Function;
///
/// let norm = Function::new(
///     "norm",
///     |x| Ok(vec![x[0].hypot(x[1])]),
///     |x, y, seeds| Ok(x.iter().map(|x| seeds[0] * x / y[0]).collect()),
/// );
///
/// let recording = tape::Recording::start();
/// let y = norm.call(&recording.inputs(&[3.0, 4.0]))?;
/// assert_eq!(recording.finish(&y)?.reverse(&[5.0])?, [3.0, 4.0]);
/// # Ok::<(), tape::Error>(())
/// ```
pub struct Function(Caller<Rules>);

struct Rules {
    name: String,
    value: Value,
    adjoint: Derivative,
    tangent: Option<Derivative>,
}

impl Function {
    /// `value` maps `x` to `y`. `adjoint` maps `x`, `y` and the adjoints of `y` to those of `x`.
    pub fn new(
        name: impl Into<String>,
        value: impl Fn(&[f64]) -> Result<Vec<f64>> + 'static,
        adjoint: impl Fn(&[f64], &[f64], &[f64]) -> Result<Vec<f64>> + 'static,
    ) -> Self {
        let (value, adjoint) = (Box::new(value), Box::new(adjoint));
        Function(Caller::new(Rules { name: name.into(), value, adjoint, tangent: None }))
    }

    /// Adds the rule for tangent sweeps, which maps `x`, `y` and the tangents of `x` to those of `y`.
    ///
    /// # Panics
    /// If a tape holds a call of the function.
    #[must_use]
    pub fn tangent(mut self, rule: impl Fn(&[f64], &[f64], &[f64]) -> Result<Vec<f64>> + 'static) -> Self {
        self.0.settings().tangent = Some(Box::new(rule));
        self
    }

    /// The function at `x`.
    ///
    /// # Errors
    /// Those of `value`.
    pub fn call<T: Real>(&self, x: &[T]) -> Result<Vec<T>> {
        self.0.call(x, &[])
    }
}

impl Rule for Rules {
    fn name(&self) -> &str {
        &self.name
    }

    fn team(&self) -> Option<&AnyTeam> {
        None
    }

    fn value(&self, [x, _]: [&[f64]; 2]) -> Result<Vec<f64>> {
        (self.value)(x)
    }

    fn adjoints(&self, at: Point<'_>, seeds: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        seeds.iter().map(|seeds| (self.adjoint)(at.operands[0], at.results, seeds)).collect()
    }

    fn tangents(&self, at: Point<'_>, directions: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        let rule = self.tangent.as_ref().ok_or_else(|| no_rule(&self.name, "tangents"))?;
        directions.iter().map(|direction| rule(at.operands[0], at.results, direction)).collect()
    }
}
