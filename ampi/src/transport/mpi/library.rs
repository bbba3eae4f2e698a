//! The MPI library as a whole: starting and ending it, and how far it can be relied on.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use mpi_sys::*;

use super::Endpoint;
use super::calls::check;
use crate::error::ensure;
use crate::transport::watch::say;
use crate::{Error, ErrorKind, Result};

/// Keeps MPI running, and finalises it if it was not running before.
pub(crate) struct Library {
    ours: bool,
}

/// Whether some thread holds a [`Library`].
static IN_USE: AtomicBool = AtomicBool::new(false);

impl Library {
    pub fn initialised() -> bool {
        let mut flag = 0;
        // SAFETY: this may be called at any time, from any thread.
        unsafe { MPI_Initialized(&mut flag) };
        flag != 0
    }

    pub fn open() -> Result<Self> {
        ensure!(!IN_USE.swap(true, Ordering::AcqRel), Mpi, "`run` is already running in this MPI process");
        let mut library = Self { ours: false };
        let (mut finalised, mut provided, mut main) = (0, 0, 0);
        // SAFETY: MPI_Finalized may be called at any time; MPI is initialised at most once, under `IN_USE`.
        unsafe {
            MPI_Finalized(&mut finalised);
            ensure!(
                finalised == 0,
                Mpi,
                "MPI has been finalised and cannot start again: call `run` only once"
            );
            if !Self::initialised() {
                check(MPI_Init_thread(null_mut(), null_mut(), RSMPI_THREAD_FUNNELED, &mut provided))?;
                library.ours = true;
                check(MPI_Comm_set_errhandler(RSMPI_COMM_WORLD, RSMPI_ERRORS_RETURN))?;
            }
            check(MPI_Query_thread(&mut provided))?;
            check(MPI_Is_thread_main(&mut main))?;
            let allowed = main != 0 || provided == RSMPI_THREAD_MULTIPLE;
            ensure!(allowed, Mpi, "`run` must be called on the thread that initialised MPI");
        }
        Ok(library)
    }

    /// The number of processes that MPI knows of.
    pub fn size(&self) -> Result<usize> {
        let mut size = 0;
        // SAFETY: MPI is running, and `open` checked that this thread may call it.
        check(unsafe { MPI_Comm_size(RSMPI_COMM_WORLD, &mut size) })?;
        Ok(size as usize)
    }

    pub fn world(&self) -> Result<Endpoint> {
        // SAFETY: as above.
        unsafe { Endpoint::new(RSMPI_COMM_WORLD, !self.ours) }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        if self.ours {
            // SAFETY: `open` initialised MPI on this thread, and the job has ended.
            unsafe { MPI_Finalize() };
        }
        IN_USE.store(false, Ordering::Release);
    }
}

/// Whether the library is known to stop at the end of a buffer that is too short for its message.
pub(super) fn truncates() -> bool {
    let (mut text, mut length) = (vec![0u8; MPI_MAX_LIBRARY_VERSION_STRING as usize], 0);
    // SAFETY: this may be called at any time, and the text has the room that the standard requires.
    unsafe { MPI_Get_library_version(text.as_mut_ptr().cast(), &mut length) };
    is_trusted(&String::from_utf8_lossy(&text), std::env::var("OMPI_MCA_pml").ok().as_deref())
}

/// MPICH checks lengths in its two devices from 4.0 on; libraries derived from it have devices of their own.
/// Open MPI's `ob1` layer fetches a long message whole, in version 5 as in 4. Its `ucx` layer does not, but only
/// this variable shows that it is the one in use.
fn is_trusted(version: &str, open_mpi_layer: Option<&str>) -> bool {
    let field = |name| version.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("").trim_start();
    let major = field("MPICH Version:").split('.').next().and_then(|major| major.parse::<u32>().ok());
    major >= Some(4) && ["ch3:", "ch4:"].iter().any(|device| field("MPICH Device:").starts_with(device))
        || version.starts_with("Open MPI") && open_mpi_layer == Some("ucx")
}

/// The error handler of `MPI_COMM_WORLD`, to which MPICH reports a failed wait on any communicator.
pub(super) struct WorldHandler {
    /// Whether it may end the process, and can be set aside without affecting other threads.
    in_the_way: bool,
}

impl WorldHandler {
    /// # Safety
    /// This thread must be allowed to call MPI, now and in every call of [`set_aside`](Self::set_aside).
    pub unsafe fn inspect() -> Result<Self> {
        // SAFETY: the pointers are to live values, and the handle that is freed is this function's own.
        unsafe {
            let (mut handler, mut threads) = (RSMPI_ERRORS_RETURN, 0);
            check(MPI_Query_thread(&mut threads))?;
            check(MPI_Comm_get_errhandler(RSMPI_COMM_WORLD, &mut handler))?;
            let in_the_way = handler != RSMPI_ERRORS_RETURN && threads != RSMPI_THREAD_MULTIPLE;
            check(MPI_Errhandler_free(&mut handler))?;
            Ok(Self { in_the_way })
        }
    }

    /// Has errors return during `call`.
    #[inline]
    pub fn set_aside(&self, call: impl FnOnce() -> c_int) -> c_int {
        if !self.in_the_way {
            return call();
        }
        // SAFETY: as in `inspect`, whose caller vouches for the thread.
        unsafe {
            let mut handler = RSMPI_ERRORS_RETURN;
            MPI_Comm_get_errhandler(RSMPI_COMM_WORLD, &mut handler);
            MPI_Comm_set_errhandler(RSMPI_COMM_WORLD, RSMPI_ERRORS_RETURN);
            let code = call();
            MPI_Comm_set_errhandler(RSMPI_COMM_WORLD, handler);
            MPI_Errhandler_free(&mut handler);
            code
        }
    }
}

/// Aborts the job if other code finalises MPI, which begins by deleting the attributes of `MPI_COMM_SELF`.
pub(crate) struct Tripwire {
    key: c_int,
    /// The attribute. It names the rank while the wire is armed.
    rank: *mut Option<usize>,
}

impl Tripwire {
    /// # Safety
    /// This thread must be allowed to call MPI, now and when the wire is dropped.
    pub unsafe fn set(rank: usize) -> Result<Self> {
        unsafe extern "C" fn copy(
            _: MPI_Comm,
            _: c_int,
            _: *mut c_void,
            _: *mut c_void,
            _: *mut c_void,
            copied: *mut c_int,
        ) -> c_int {
            // SAFETY: MPI passes a pointer to its flag.
            unsafe { *copied = 0 };
            MPI_SUCCESS as c_int
        }
        unsafe extern "C" fn delete(_: MPI_Comm, _: c_int, rank: *mut c_void, _: *mut c_void) -> c_int {
            // SAFETY: the attribute is the box that `set` made, and is deleted once.
            if let Some(rank) = *unsafe { Box::from_raw(rank.cast::<Option<usize>>()) } {
                let cause = "MPI was finalised inside `run`; keep what finalises it, such as the `Universe` of \
                    the `mpi` crate, until `run` has returned";
                abort(Error::new(ErrorKind::Mpi, cause).on(rank));
            }
            MPI_SUCCESS as c_int
        }
        let (mut key, rank) = (0, Box::into_raw(Box::new(Some(rank))));
        // SAFETY: the callbacks have the signatures that MPI asks for.
        unsafe {
            check(MPI_Comm_create_keyval(Some(copy), Some(delete), &mut key, null_mut()))?;
            check(MPI_Comm_set_attr(RSMPI_COMM_SELF, key, rank.cast()))?;
        }
        Ok(Self { key, rank })
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        // SAFETY: the attribute is still there, or the process would have ended.
        unsafe {
            *self.rank = None;
            MPI_Comm_delete_attr(RSMPI_COMM_SELF, self.key);
            MPI_Comm_free_keyval(&mut self.key);
        }
    }
}

/// Prints the error, and ends all processes. MPI must be running.
pub(super) fn abort(error: Error) -> ! {
    say(format_args!("ampi: {error}"));
    // MPICH's launcher drops output that it has not yet passed on when the job is aborted.
    std::thread::sleep(std::time::Duration::from_millis(100));
    // SAFETY: the world communicator is valid while MPI is running.
    unsafe { MPI_Abort(RSMPI_COMM_WORLD, 1) };
    std::process::abort();
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_libraries_known_to_truncate_are_trusted() {
        for (version, layer, trusted) in [
            ("MPICH Version:\t4.0.2\nMPICH Release date:\nMPICH Device:\tch4:ucx\n", None, true),
            ("MPICH Version:      5.0.1\nMPICH Device:       ch3:nemesis\n", None, true),
            ("MPICH Version:\t4.1.2\nMPICH Device:\tpsp\n", None, false),
            ("MPICH Version:\t3.4.3\nMPICH Device:\tch4:ofi\n", None, false),
            ("Open MPI v5.0.11, package:", None, false),
            ("Open MPI v4.1.4, package:", Some("ucx"), true),
            ("Open MPI v4.1.4, package:", Some("^ucx"), false),
            ("Open MPI v4.1.4, package:", Some("ucx,ob1"), false),
            ("MPI VERSION    : CRAY MPICH version 8.1.28", None, false),
            ("Intel(R) MPI Library 2021.12 for Linux* OS", Some("ucx"), false),
        ] {
            assert_eq!(super::is_trusted(version, layer), trusted, "{version} with {layer:?}");
        }
    }
}
