//! Pipes and terminals, and waiting for them.

use std::ffi::{c_int, c_short, c_ulong};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::time::Duration;

use super::{MACOS, check};

/// The most that a pipe on macOS takes in one piece, whoever else writes to it.
pub const PIPE_BUF: usize = 512;
pub const O_NONBLOCK: c_int = if MACOS { 0x4 } else { 0x800 };
pub const O_NOCTTY: c_int = if MACOS { 0x2_0000 } else { 0x100 };
const F_SETFL: c_int = 4;
const FIONREAD: c_ulong = if MACOS { 0x4004_667f } else { 0x541b };
const TIOCSWINSZ: c_ulong = if MACOS { 0x8008_7467 } else { 0x5414 };
const TCSANOW: c_int = 0;
const POLLIN: c_short = 1;
const POLLOUT: c_short = 4;

/// Room for a `struct termios` of either system, which begins with the input flags.
pub type Modes = [u64; 16];

mod c {
    use std::ffi::{c_int, c_ulong, c_void};

    use super::{Modes, Watch};

    #[cfg(target_os = "macos")]
    pub type Count = std::ffi::c_uint;
    #[cfg(not(target_os = "macos"))]
    pub type Count = c_ulong;

    unsafe extern "C" {
        pub fn poll(watches: *mut Watch, count: Count, milliseconds: c_int) -> c_int;
        pub fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
        pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
        pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
        pub fn tcgetattr(fd: c_int, modes: *mut Modes) -> c_int;
        pub fn tcsetattr(fd: c_int, when: c_int, modes: *const Modes) -> c_int;
        pub fn openpty(
            master: *mut c_int,
            slave: *mut c_int,
            name: *mut c_void,
            modes: *mut c_void,
            size: *mut c_void,
        ) -> c_int;
    }
}

/// `struct pollfd`. One with no descriptor is never ready.
#[repr(C)]
pub struct Watch {
    fd: c_int,
    wanted: c_short,
    seen: c_short,
}

impl Watch {
    pub fn input(fd: Option<&impl AsFd>) -> Self {
        Watch { fd: fd.map_or(-1, |fd| fd.as_fd().as_raw_fd()), wanted: POLLIN, seen: 0 }
    }

    pub fn room(fd: Option<&impl AsFd>) -> Self {
        Watch { wanted: POLLOUT, ..Watch::input(fd) }
    }
}

/// Which of `watches` are ready. A signal ends the wait early, with none.
pub fn poll<const N: usize>(
    mut watches: [Watch; N],
    patience: Option<Duration>,
) -> io::Result<[bool; N]> {
    let milliseconds = patience.map_or(-1, |patience| patience.as_millis() as c_int);
    // SAFETY: the array has that many entries.
    match check(unsafe { c::poll(watches.as_mut_ptr(), N as c::Count, milliseconds) }) {
        // The call cannot wait for less than a millisecond.
        Ok(0) if milliseconds == 0 => std::thread::sleep(patience.unwrap_or_default()),
        Ok(_) => {}
        Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok([false; N]),
        Err(error) => return Err(error),
    }
    Ok(watches.map(|watch| watch.seen != 0))
}

/// One write to stdout. It fails only if nobody reads that, and then stdin is about to close.
pub fn write_out(bytes: &[u8]) {
    write_to(1, bytes);
}

pub(super) fn write_to(fd: c_int, bytes: &[u8]) {
    // SAFETY: the slice has that many bytes.
    unsafe { c::write(fd, bytes.as_ptr(), bytes.len()) };
}

pub fn never_block(file: &File) -> io::Result<()> {
    // SAFETY: the command takes a plain number.
    check(unsafe { c::fcntl(file.as_raw_fd(), F_SETFL, O_NONBLOCK) }).map(drop)
}

/// How many bytes wait in the pipe of which this is the reading end.
pub fn unread(file: &File) -> usize {
    let mut count: c_int = 0;
    // SAFETY: the request writes one int.
    unsafe { c::ioctl(file.as_raw_fd(), FIONREAD, &raw mut count) };
    count as usize
}

/// A new terminal's master and slave.
pub fn open_terminal() -> io::Result<[File; 2]> {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: both ints are writable, and the other three may be left out.
    check(unsafe { c::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()) })?;
    // SAFETY: each was opened just now, and has no other owner.
    let [master, slave] = [master, slave].map(|fd| unsafe { File::from_raw_fd(fd) });
    // Unlike these, their copies close when a program is executed.
    Ok([master.try_clone()?, slave.try_clone()?])
}

/// The rows are in the lower half of `size`, and the columns above.
pub fn resize(terminal: &File, size: u32) -> io::Result<()> {
    let size = [size as u16, (size >> 16) as u16, 0, 0];
    // SAFETY: the request reads a `struct winsize`, which is those four numbers.
    check(unsafe { c::ioctl(terminal.as_raw_fd(), TIOCSWINSZ, size.as_ptr()) }).map(drop)
}

pub fn modes(terminal: &File) -> io::Result<Modes> {
    let mut modes = [0; 16];
    // SAFETY: the buffer is larger than a `struct termios`.
    check(unsafe { c::tcgetattr(terminal.as_raw_fd(), &mut modes) }).map(|_| modes)
}

pub fn set_modes(terminal: &File, modes: &Modes) -> io::Result<()> {
    // SAFETY: the buffer is larger than a `struct termios`.
    check(unsafe { c::tcsetattr(terminal.as_raw_fd(), TCSANOW, modes) }).map(drop)
}
