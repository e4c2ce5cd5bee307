//! Descriptors that Python passes as numbers.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

/// A copy of `fd` that is ours to close.
pub(crate) fn duplicate(fd: RawFd) -> io::Result<File> {
    // SAFETY: it takes no pointer, and fails on a number that is not open.
    match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}
