//! What pyo3 has no safe call for.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

/// Whether Python knows this thread, whether or not it holds the GIL.
pub(crate) fn is_pythons_thread() -> bool {
    // SAFETY: it only reads a thread-local value, and needs no GIL.
    !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null()
}

/// A copy of `fd` that is ours to close.
pub(crate) fn duplicate(fd: RawFd) -> io::Result<File> {
    // SAFETY: it takes no pointer, and fails on a number that is not open.
    match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}
