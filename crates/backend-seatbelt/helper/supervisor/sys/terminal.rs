//! The controlling terminal, and the stops of its job.

use std::ffi::{c_int, c_ulong};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd};

use super::{c, check, os};

unsafe extern "C" {
    safe fn tcgetpgrp(fd: c_int) -> c_int;
    safe fn tcsetpgrp(fd: c_int, group: c_int) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
}

/// Makes the first terminal among the inherited `streams` our session's, and returns a copy of it.
pub fn take_terminal(streams: [i32; 3]) -> io::Result<File> {
    // SAFETY: the streams stay open until the command has been started.
    let streams = streams.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
    let stream =
        streams.into_iter().find(IsTerminal::is_terminal).ok_or(io::ErrorKind::NotFound)?;
    let terminal = File::from(stream.try_clone_to_owned()?);
    control(&terminal).map(|()| terminal)
}

/// Makes it the controlling terminal of the session that we lead.
pub fn control(terminal: &File) -> io::Result<()> {
    // SAFETY: the request takes a plain number.
    check(unsafe { ioctl(terminal.as_raw_fd(), os::TIOCSCTTY, 0) }).map(drop)
}

pub fn set_foreground(terminal: &File, group: i32) -> io::Result<()> {
    check(tcsetpgrp(terminal.as_raw_fd(), group)).map(drop)
}

/// The foreground group, while its leader is in our session.
pub fn foreground(terminal: &File) -> Option<i32> {
    let is_ours = |&group: &i32| group > 1 && c::getsid(group) as u32 == std::process::id();
    Some(tcgetpgrp(terminal.as_raw_fd())).filter(is_ours)
}

/// Whether the child has stopped (true) or gone on (false) since this was last asked.
pub fn pause_of(pid: u32) -> Option<bool> {
    const P_PID: c_int = 1;
    const WNOHANG: c_int = 1;
    const CLD_STOPPED: i32 = 5;
    const CLD_CONTINUED: i32 = 6;
    let mut info = [0; 32];
    // SAFETY: the buffer is larger than a `siginfo_t`.
    unsafe { c::waitid(P_PID, pid, &mut info, os::WSTOPPED | os::WCONTINUED | WNOHANG) };
    // The code is the third int on both systems.
    match info[1] as i32 {
        CLD_STOPPED => Some(true),
        CLD_CONTINUED => Some(false),
        _ => None,
    }
}
