//! Inherited descriptors and forking, for which there is no safe wrapper.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};

use nix::unistd::{self, ForkResult};

/// A copy of the descriptor `fd`, which we have inherited.
pub(crate) fn duplicate(fd: RawFd) -> io::Result<File> {
    // SAFETY: it takes no pointer, and fails on a number that is not open.
    match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

/// Forks, and tells whether this is the child. No other thread may exist yet.
pub(crate) fn fork() -> io::Result<bool> {
    // SAFETY: with one thread, no lock is held that the child could wait for.
    Ok(matches!(unsafe { unistd::fork() }?, ForkResult::Child))
}

/// Leaves the caller's terminal, and every descriptor but stderr and `kept`. Nothing else in this
/// process may own one.
pub(crate) fn detach(kept: &[BorrowedFd<'_>]) -> io::Result<()> {
    unistd::setsid()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null))?;
    drop(null);
    let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let names = fs::read_dir(listing)?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<io::Result<Vec<_>>>()? {
        let number = name.to_str().and_then(|name| name.parse().ok());
        if let Some(fd @ 3..) = number.filter(|&fd| kept.iter().all(|it| it.as_raw_fd() != fd)) {
            // SAFETY: it was inherited, so nothing uses it. The listing's own is closed already.
            unsafe { libc::close(fd) };
        }
    }
    Ok(())
}
