//! Starting and ending a job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::error::ensure;
use crate::job::Rank;
use crate::launcher::Choice;
use crate::transport::threads::{Endpoint, Hub};
use crate::transport::{Place, Transport};
use crate::{Comm, Error, ErrorKind, Result};

/// Runs `program` on every rank: as this process's rank under `mpirun`, `srun` or another launcher, and
/// otherwise on as many threads as the environment variable `AMPI_RANKS` says, 4 by default.
/// `AMPI_TRANSPORT=mpi` or `AMPI_TRANSPORT=threads` overrides that choice.
///
/// Gives this process's result under MPI, and rank 0's on threads. MPI is initialised and finalised
/// here, unless the program has initialised it already.
///
/// # Errors
/// An error or panic on any rank ends the job. On threads it is returned; under MPI it is printed and
/// all processes are aborted. Being launched is an error without the feature `mpi`, or if MPI finds fewer
/// processes than the launcher started.
pub fn run<R: Send>(program: impl Fn(&Comm) -> Result<R> + Sync) -> Result<R> {
    let ranks = match std::env::var("AMPI_RANKS") {
        Ok(text) => text
            .parse()
            .map_err(|_| Error::new(ErrorKind::Argument, format!("AMPI_RANKS={text:?} is not a number")))?,
        Err(_) => 4,
    };
    run_with(Threads::new(ranks), program)
}

/// Like [`run`], on the given `threads` when not under MPI.
///
/// # Errors
/// As for [`run`].
pub fn run_with<R: Send>(threads: Threads, program: impl Fn(&Comm) -> Result<R> + Sync) -> Result<R> {
    let launch = match Choice::from_environment()? {
        Choice::Threads => return Ok(threads.run(program)?.swap_remove(0)),
        Choice::Mpi(launch) => Some(launch),
        Choice::Open => None,
    };
    #[cfg(feature = "mpi")]
    if launch.is_some() || crate::transport::mpi::Library::initialised() {
        let library = crate::transport::mpi::Library::open()?;
        launch.map(|launch| launch.check(Some(library.size()?))).transpose()?;
        return on_mpi(library.world()?, program);
    }
    launch.map(|launch| launch.check(None)).transpose()?;
    Ok(threads.run(program)?.swap_remove(0))
}

/// Runs `program` on a communicator of a program that has initialised MPI itself. Collective.
///
/// The job works on a duplicate, so the program's other MPI code is undisturbed, inside `program` too.
/// With the `mpi` crate (rsmpi), pass `communicator.as_raw()`.
///
/// # Safety
/// `communicator` must be a valid handle. Until this returns, MPI must stay initialised and this
/// thread must be allowed to call it.
///
/// # Errors
/// If it is an intercommunicator. An error or panic in `program` is printed and aborts all processes.
#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
pub unsafe fn run_on<R>(
    communicator: mpi_sys::MPI_Comm,
    program: impl FnOnce(&Comm) -> Result<R>,
) -> Result<R> {
    // SAFETY: the caller's promises are those that `new` needs.
    on_mpi(unsafe { crate::transport::mpi::Endpoint::new(communicator, true) }?, program)
}

#[cfg(feature = "mpi")]
fn on_mpi<R>(
    endpoint: crate::transport::mpi::Endpoint,
    program: impl FnOnce(&Comm) -> Result<R>,
) -> Result<R> {
    let (place, _tripwire) = (endpoint.place, endpoint.tripwire()?);
    Ok(live(Box::new(endpoint), place, program)?.expect("aborting MPI does not return"))
}

/// One rank's life, from joining the job to leaving it. `None` if it aborted the job.
fn live<R>(
    transport: Box<dyn Transport>,
    place: Place,
    program: impl FnOnce(&Comm) -> Result<R>,
) -> Result<Option<R>> {
    let world = Comm::new(Rank::join(transport, place).map_err(|error| error.on(place.rank))?);
    let job = &world.group.job;
    let outcome =
        catch_unwind(AssertUnwindSafe(|| program(&world).and_then(|result| job.leave().map(|()| result))));
    let outcome = outcome.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(ErrorKind::Panic, format!("panicked: {}", message.unwrap_or("no message"))))
    });
    Ok(outcome.map_err(|error| job.abort(error)).ok())
}

/// A job whose ranks are threads of this process. It needs no MPI.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    ranks: usize,
    synchronous: bool,
    seed: Option<u64>,
}

impl Threads {
    const MOST: usize = 4096;
    /// As much as a process's main thread usually has.
    const STACK: usize = 8 << 20;

    /// A job of `ranks` ranks, from 1 to 4096.
    pub fn new(ranks: usize) -> Self {
        Self { ranks, synchronous: false, seed: None }
    }

    /// Makes every standard send wait for its receive, as MPI may. Programs that rely on buffering
    /// then report a deadlock.
    pub fn synchronous(self, synchronous: bool) -> Self {
        Self { synchronous, ..self }
    }

    /// Delays ranks and picks among wildcard matches at random, to bring other schedules about.
    pub fn perturbed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Runs `program` on each rank, and gives the results in rank order.
    ///
    /// # Errors
    /// The first error or panic on any rank, or a report of who waits for whom if all are blocked.
    pub fn run<R: Send>(self, program: impl Fn(&Comm) -> Result<R> + Sync) -> Result<Vec<R>> {
        let Self { ranks, synchronous, seed } = self;
        ensure!(
            (1..=Self::MOST).contains(&ranks),
            Argument,
            "a job on threads has 1 to {} ranks, not {ranks}",
            Self::MOST
        );
        let (hub, job) = (Arc::new(Hub::new(ranks)), Place::new_job());
        let rank = |index| {
            let endpoint = Endpoint::new(hub.clone(), index, synchronous, seed);
            let place = Place { job, rank: index, size: ranks };
            live(Box::new(endpoint), place, &program).map_err(|error| hub.fail(error)).ok()?
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let spawn = |index| {
                let builder =
                    std::thread::Builder::new().name(format!("rank {index}")).stack_size(Self::STACK);
                builder.spawn_scoped(scope, move || rank(index)).map_err(|error| hub.fail(error.into())).ok()
            };
            let threads: Vec<_> = (0..ranks).map_while(spawn).collect();
            let join = |thread: std::thread::ScopedJoinHandle<_>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            threads.into_iter().filter_map(join).collect()
        });
        hub.take_failure().map_or(Ok(results), Err)
    }
}
