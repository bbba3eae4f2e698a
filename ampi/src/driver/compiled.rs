//! Many gradients of one function.

use tape::Var;

use crate::{Comm, Driver, Result};

/// A function that is recorded at its first calls and replayed, vectorised, at later ones. `P` is its form on `f64`.
pub type Compiled<F, P = fn(&[f64], &[f64]) -> Result<f64>> = tape::driver::Compiled<Driver, F, P>;

/// Prepares a generic objective for many gradients, on a [`Comm`] or a [`Driver`].
///
/// This is [`Driver::compile`], or with two arguments [`Driver::compile_with_data`], but the closure is expanded for
/// `f64` too, which checks replays several times faster. So what it captures is captured twice, and must be shared:
/// use a `Cell` for what changes.
///
/// ```
/// # use ampi::prelude::*;
/// fn misfit<T: Real>(world: &Comm, x: &[T], target: f64) -> ampi::Result<T> {
///     world.allreduce_one((x[0] - target).powi(2), Sum)
/// }
///
/// # ampi::run(|world| {
/// let target = std::cell::Cell::new(1.0);
/// let mut compiled = ampi::compile!(world, |x| misfit(world, x, target.get())).always();
/// assert_eq!(compiled.gradient(&[3.0])?.1, [4.0]);
/// target.set(2.0);
/// assert_eq!(compiled.gradient(&[3.0])?.1, [2.0]);
/// # Ok(()) }).unwrap();
/// ```
#[macro_export]
macro_rules! compile {
    ($on:expr, move |$x:pat_param $(, $data:pat_param)?| $body:expr $(,)?) => {
        $crate::compile!(@twice $on, move |$x, $crate::compile!(@data $($data)?)| $body)
    };
    ($on:expr, |$x:pat_param $(, $data:pat_param)?| $body:expr $(,)?) => {
        $crate::compile!(@twice $on, |$x, $crate::compile!(@data $($data)?)| $body)
    };
    (@data) => { _ };
    (@data $data:pat_param) => { $data };
    (@twice $on:expr, $($closure:tt)*) => {
        $on.compile_with_data($($closure)*).on_f64($($closure)*)
    };
}

impl Comm {
    /// Like [`gradient`](Self::gradient), for many gradients of one function: see [`Driver::compile`].
    pub fn compile<F: FnMut(&[Var]) -> Result<Var>>(
        &self,
        objective: F,
    ) -> Compiled<impl FnMut(&[Var], &[Var]) -> Result<Var> + use<F>> {
        self.driver().compile(objective)
    }

    /// See [`Driver::compile_with_data`].
    pub fn compile_with_data<F: FnMut(&[Var], &[Var]) -> Result<Var>>(&self, objective: F) -> Compiled<F> {
        self.driver().compile_with_data(objective)
    }
}

impl Driver {
    /// Prepares `objective` for many gradients, each of which is what [`gradient`](Self::gradient) would give. Each path
    /// through it that keeps coming is compiled to vectorised code. All ranks record again when a branch on any rank
    /// takes a new path, or what it captures has changed. For a generic objective, [`compile!`] is faster.
    pub fn compile<F: FnMut(&[Var]) -> Result<Var>>(
        self,
        mut objective: F,
    ) -> Compiled<impl FnMut(&[Var], &[Var]) -> Result<Var> + use<F>> {
        self.compile_with_data(move |x, _| objective(x))
    }

    /// Like [`compile`](Self::compile), with a second argument for data that changes between calls and
    /// needs no gradient. Call the result with `gradient_with`.
    pub fn compile_with_data<F: FnMut(&[Var], &[Var]) -> Result<Var>>(self, objective: F) -> Compiled<F> {
        let options = self.options.clone();
        Compiled::new(self, options, objective)
    }
}
