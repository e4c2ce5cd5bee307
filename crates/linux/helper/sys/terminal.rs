//! Controlling terminals and process groups.

use super::{Fd, Pid, RawFd, input, output, plain};
use crate::rt::{Result, nr, syscall};

pub fn control_terminal(fd: RawFd) -> Result {
    const TIOCSCTTY: usize = 0x540e;
    plain(nr::IOCTL, [fd.0, TIOCSCTTY, 0])
}

/// A copy that is closed on exec.
pub fn duplicate(fd: RawFd) -> Result<Fd> {
    const F_DUPFD_CLOEXEC: usize = 1030;
    plain(nr::FCNTL, [fd.0, F_DUPFD_CLOEXEC, 0]).map(Fd)
}

pub fn new_group() -> Result {
    plain(nr::SETPGID, [0, 0])
}

pub fn set_foreground(fd: RawFd, group: Pid) -> Result<()> {
    const TIOCSPGRP: usize = 0x5410;
    let group = group.number() as u32;
    // SAFETY: the request reads one int.
    unsafe { syscall(nr::IOCTL, [fd.0, TIOCSPGRP, input(&group)]) }.map(drop)
}

pub fn foreground(terminal: &Fd) -> Result<Pid> {
    const TIOCGPGRP: usize = 0x540f;
    let mut group = 0u32;
    // SAFETY: the request writes one int.
    unsafe { syscall(nr::IOCTL, [terminal.0, TIOCGPGRP, output(&mut group)]) }?;
    Ok(Pid::new(group as usize))
}
