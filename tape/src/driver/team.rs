//! How the members of a distributed computation agree.

/// The value to report for a computation, and one member's seed for its own output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objective {
    /// The objective of the whole team.
    pub value: f64,
    /// The derivative of that by this member's output.
    pub seed: f64,
}

/// What the members of a team have said of their computation, which the drivers check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    /// So many of the first inputs are equal on all members.
    pub shared: usize,
    /// All members return one function of the inputs, and only one of them seeds it.
    pub same_function: bool,
}

/// Those whose tapes together make one computation. Every member makes each call, in the same order.
pub trait Team {
    /// What its calls, and the functions that it differentiates, fail with.
    type Error: From<crate::Error> + Into<crate::Error>;

    /// This member's number, from 0, and how many members there are.
    fn place(&self) -> (usize, usize);

    /// Replaces each number, none of which is NaN, by its greatest value among the members.
    ///
    /// # Errors
    /// If the members cannot communicate.
    fn max(&self, numbers: &mut [f64]) -> Result<(), Self::Error>;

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

    /// By default, none.
    fn claims(&self) -> Claims {
        Claims::default()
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

    /// Checks that this member has no recorded communication under way, as it starts `work` whose
    /// derivative communicates on its own.
    ///
    /// # Errors
    /// If it has.
    fn check_idle(&self, _work: &str) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// The least and the greatest of each number among the members.
pub(crate) fn ranges<T: Team + ?Sized, const N: usize>(
    team: &T,
    numbers: [f64; N],
) -> Result<[[f64; 2]; N], T::Error> {
    let mut bounds = numbers.map(|number| [-number, number]);
    team.max(bounds.as_flattened_mut())?;
    Ok(bounds.map(|[least, most]| [-least, most]))
}

/// Numbers that a team can compare and add exactly.
pub(crate) fn halves(word: u64) -> [f64; 2] {
    [word >> 32, word & 0xffff_ffff].map(|half| half as f64)
}

/// The wrapping sum of each word over the members.
pub(crate) fn sum_words<T: Team + ?Sized, const N: usize>(
    team: &T,
    words: [u64; N],
) -> Result<[u64; N], T::Error> {
    let mut halves = words.map(halves);
    team.sum(halves.as_flattened_mut())?;
    Ok(halves.map(|[high, low]| ((high as u64) << 32).wrapping_add(low as u64)))
}

/// Whether the members' traffic, of which each has this balance, was all among themselves.
pub(crate) fn is_balanced<T: Team + ?Sized>(team: &T, balance: u64) -> Result<bool, T::Error> {
    Ok(sum_words(team, [balance])? == [0])
}

/// Any team, so that the drivers which a tape keeps are compiled once.
pub(crate) type AnyTeam = Box<dyn Team<Error = crate::Error>>;

pub(crate) fn erase(team: impl Team + 'static) -> AnyTeam {
    Box::new(Erased(team))
}

struct Erased<T>(T);

impl<T: Team> Team for Erased<T> {
    type Error = crate::Error;

    fn place(&self) -> (usize, usize) {
        self.0.place()
    }

    fn max(&self, numbers: &mut [f64]) -> crate::Result<()> {
        self.0.max(numbers).map_err(Into::into)
    }

    fn sum(&self, numbers: &mut [f64]) -> crate::Result<()> {
        self.0.sum(numbers).map_err(Into::into)
    }

    fn objective(&self, output: f64) -> crate::Result<Objective> {
        self.0.objective(output).map_err(Into::into)
    }

    fn check_idle(&self, work: &str) -> crate::Result<()> {
        self.0.check_idle(work).map_err(Into::into)
    }
}

/// The team of a serial program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Solo;

impl Team for Solo {
    type Error = crate::Error;

    fn place(&self) -> (usize, usize) {
        (0, 1)
    }

    fn max(&self, _numbers: &mut [f64]) -> crate::Result<()> {
        Ok(())
    }

    fn sum(&self, _numbers: &mut [f64]) -> crate::Result<()> {
        Ok(())
    }

    fn objective(&self, output: f64) -> crate::Result<Objective> {
        Ok(Objective { value: output, seed: 1.0 })
    }
}
