//! How the members of a distributed computation agree.

/// The value to report for a computation, and one member's seed for its own output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objective {
    /// The objective of the whole team.
    pub value: f64,
    /// The derivative of that by this member's output.
    pub seed: f64,
}

/// Those whose tapes together make one computation. Every member makes each call, in the same order.
pub trait Team {
    /// What its calls, and the functions that it differentiates, fail with.
    type Error: From<crate::Error>;

    /// Replaces each number by its sum over the members.
    ///
    /// # Errors
    /// If the members cannot communicate.
    fn sum(&self, numbers: &mut [f64]) -> Result<(), Self::Error>;

    /// Whether this holds on every member.
    ///
    /// # Errors
    /// If the members cannot communicate.
    fn all(&self, holds: bool) -> Result<bool, Self::Error> {
        let mut failures = [f64::from(!holds)];
        self.sum(&mut failures)?;
        Ok(failures == [0.0])
    }

    /// Makes one objective of the members' outputs.
    ///
    /// # Errors
    /// If the outputs do not make one.
    fn objective(&self, output: f64) -> Result<Objective, Self::Error>;

    /// Completes the gradient by any inputs that the members share.
    ///
    /// # Errors
    /// If the members cannot communicate.
    fn share(&self, _gradient: &mut [f64]) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// The team of a serial program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Solo;

impl Team for Solo {
    type Error = crate::Error;

    fn sum(&self, _numbers: &mut [f64]) -> crate::Result<()> {
        Ok(())
    }

    fn objective(&self, output: f64) -> crate::Result<Objective> {
        Ok(Objective { value: output, seed: 1.0 })
    }
}
