//! Whether a communicator's calls block, or return requests.

use super::{Comm, Request};
use crate::call::{Call, Operation};
use crate::transport::memory::Loan;
use crate::{Error, ErrorKind, Result};

/// How the calls of a [`Comm`] finish, for buffers sent from `'s` and received into `'r`.
pub trait Mode<'s, 'r>: sealed::Sealed {
    /// What a call returns whose blocking form returns `V`: `V` itself, or a [`Request`].
    type Output<V>;

    #[doc(hidden)]
    const NONBLOCKING: bool;

    #[doc(hidden)]
    fn perform<O: Operation<'s, 'r>>(&self, operation: O, call: Call) -> Result<Self::Output<O::Value>>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Blocking {}
    impl Sealed for super::Nonblocking {}
    impl Sealed for super::Scoped<'_> {}
}

/// Calls return when they are complete.
#[derive(Clone, Copy, Debug)]
pub struct Blocking;

/// Calls return requests, and work on copies of the buffers. See [`Comm::nonblocking`].
#[derive(Clone, Copy, Debug)]
pub struct Nonblocking;

/// Calls return requests, and work on plain buffers where they are. See [`Comm::scope`].
pub struct Scoped<'buffers>(Loan<'buffers, 'buffers>);

impl<'s, 'r> Mode<'s, 'r> for Blocking {
    type Output<V> = V;
    const NONBLOCKING: bool = false;

    #[inline]
    fn perform<O: Operation<'s, 'r>>(&self, operation: O, call: Call) -> Result<O::Value> {
        operation.run(call)
    }
}

impl<'s, 'r> Mode<'s, 'r> for Nonblocking {
    type Output<V> = Request<'r>;
    const NONBLOCKING: bool = true;

    fn perform<O: Operation<'s, 'r>>(&self, operation: O, call: Call) -> Result<Request<'r>> {
        operation.start(call, None)
    }
}

impl<'b> Mode<'b, 'b> for Scoped<'b> {
    type Output<V> = Request<'b>;
    const NONBLOCKING: bool = true;

    fn perform<O: Operation<'b, 'b>>(&self, operation: O, call: Call) -> Result<Request<'b>> {
        operation.start(call, Some(&self.0))
    }
}

impl Comm {
    /// The same communicator, with calls that start an operation and return a [`Request`]:
    /// `world.nonblocking().allreduce(..)` is `MPI_Iallreduce`.
    ///
    /// What is sent is copied at the start, and what is received is copied out at the wait, so a
    /// request can be dropped or forgotten safely. [`scope`](Self::scope) avoids the copies.
    pub fn nonblocking(&self) -> Comm<Nonblocking> {
        Comm { group: self.group.clone(), mode: Nonblocking }
    }

    /// Runs `body` with a nonblocking communicator that gives contiguous plain numbers to MPI where
    /// they are. Buffers stay borrowed until the scope ends.
    ///
    /// Leaving the scope while such a request is open, by an error or a panic too, ends the job.
    ///
    /// ```
    /// # use ampi::prelude::*;
    /// # ampi::run(|world| {
    /// let (own, mut total) = ([1.0], [0.0]);
    /// world.scope(|scope| scope.allreduce(&own, &mut total, Sum)?.wait())?;
    /// assert_eq!(total[0], world.size() as f64);
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// A buffer that does not outlive the scope is refused:
    ///
    /// ```compile_fail
    /// # use ampi::prelude::*;
    /// # ampi::run(|world| {
    /// world.scope(|scope| {
    ///     let mut short_lived = [0.0];
    ///     std::mem::forget(scope.recv(&mut short_lived, 0, 0)?);
    ///     Ok(())
    /// })
    /// # }).unwrap();
    /// ```
    ///
    /// # Errors
    /// Those of `body`.
    pub fn scope<'buffers, R>(&self, body: impl FnOnce(&Comm<Scoped<'buffers>>) -> Result<R>) -> Result<R> {
        let job = &self.group.job;
        let complaint = |result: Option<&Result<R>>| {
            let open = job.requests.describe(|_| true);
            let how = match result {
                Some(Ok(_)) => String::new(),
                Some(Err(error)) => format!(" by an error ({error})"),
                None => " by a panic".into(),
            };
            Error::new(ErrorKind::OpenRequest, format!("a scope was left{how} with requests open:{open}"))
                .on(job.index)
        };
        let lend = |loan| body(&Comm { group: self.group.clone(), mode: Scoped(loan) });
        Loan::scope(job.transport()?, lend, complaint)
    }
}
