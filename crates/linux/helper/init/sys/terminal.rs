//! Controlling terminals and process groups.

use super::{Fd, input, output, plain};
use crate::rt::{Result, nr, syscall};

pub fn control_terminal(fd: usize) -> Result {
    const TIOCSCTTY: usize = 0x540e;
    plain(nr::IOCTL, [fd, TIOCSCTTY, 0])
}

/// A copy that is closed on exec.
pub fn duplicate(fd: usize) -> Result<Fd> {
    const F_DUPFD_CLOEXEC: usize = 1030;
    plain(nr::FCNTL, [fd, F_DUPFD_CLOEXEC, 0]).map(Fd)
}

pub fn new_group() -> Result {
    plain(nr::SETPGID, [0, 0])
}

pub fn set_foreground(fd: usize, group: usize) -> Result<()> {
    const TIOCSPGRP: usize = 0x5410;
    let group = group as u32;
    // SAFETY: the request reads one int.
    unsafe { syscall(nr::IOCTL, [fd, TIOCSPGRP, input(&group)]) }.map(drop)
}

pub fn foreground(terminal: &Fd) -> Result {
    const TIOCGPGRP: usize = 0x540f;
    let mut group = 0u32;
    // SAFETY: the request writes one int.
    unsafe { syscall(nr::IOCTL, [terminal.0, TIOCGPGRP, output(&mut group)]) }?;
    Ok(group as usize)
}
