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

/// Moves this process to `group`, which is in its session.
pub fn join_group(group: Pid) -> Result {
    plain(nr::SETPGID, [0, group.number()])
}

/// A `struct termios`. The first word has the input modes.
pub type Modes = [u32; 9];

pub fn modes(terminal: RawFd) -> Result<Modes> {
    const TCGETS: usize = 0x5401;
    let mut modes = Modes::default();
    // SAFETY: the request writes one `struct termios`, which is that large.
    unsafe { syscall(nr::IOCTL, [terminal.0, TCGETS, output(&mut modes)]) }.map(|_| modes)
}

pub fn set_modes(terminal: RawFd, modes: &Modes) -> Result {
    const TCSETS: usize = 0x5402;
    // SAFETY: the request reads one `struct termios`.
    unsafe { syscall(nr::IOCTL, [terminal.0, TCSETS, input(modes)]) }
}

pub fn is_terminal(fd: RawFd) -> bool {
    modes(fd).is_ok()
}

/// `size` has the rows in its lower half, and the columns above.
pub fn resize(terminal: &Fd, size: u32) -> Result {
    const TIOCSWINSZ: usize = 0x5414;
    let size = [size as u16, (size >> 16) as u16, 0, 0];
    // SAFETY: the request reads one `struct winsize`.
    unsafe { syscall(nr::IOCTL, [terminal.0, TIOCSWINSZ, input(&size)]) }
}

/// Lets the other end of a new `master` be opened.
pub fn unlock_terminal(master: &Fd) -> Result {
    const TIOCSPTLCK: usize = 0x4004_5431;
    // SAFETY: the request reads one int.
    unsafe { syscall(nr::IOCTL, [master.0, TIOCSPTLCK, input(&0u32)]) }
}
