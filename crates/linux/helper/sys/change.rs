//! What the broker does to files on the command's behalf.

use core::ffi::CStr;

use super::file::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_FOLLOW, O_CLOEXEC};
use super::{EINVAL, Fd, input, output, plain};
use crate::rt::{Result, nr, syscall};

pub const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;

pub struct Status {
    /// The device and the inode.
    pub identity: (u64, u64),
    pub links: u32,
    /// When it was made, or else last written, in seconds and nanoseconds.
    pub born: (i64, u32),
    kind: u64,
}

impl Status {
    pub fn is_fifo(&self) -> bool {
        self.kind == 0o010_000
    }

    pub fn is_socket(&self) -> bool {
        self.kind == 0o140_000
    }

    /// Whether it is a regular file or a directory.
    pub fn is_plain(&self) -> bool {
        matches!(self.kind, 0o100_000 | 0o040_000)
    }
}

pub fn status(file: &Fd) -> Result<Status> {
    const BASIC: usize = 0x7ff;
    const BIRTH: usize = 0x800;
    let mut words = [0u64; 32];
    let args = [file.0, input(c""), AT_EMPTY_PATH, BASIC | BIRTH, output(&mut words)];
    // SAFETY: the empty path is terminated, and `words` is a writable `struct statx`.
    unsafe { syscall(nr::STATX, args) }?;
    let time = if words[0] & BIRTH as u64 != 0 { 10 } else { 14 };
    Ok(Status {
        identity: (words[17], words[4]),
        links: words[2] as u32,
        born: (words[time] as i64, words[time + 1] as u32),
        kind: words[3] >> 32 & 0o170_000,
    })
}

/// The mode, the size, and the seconds and nanoseconds of the last change of content.
pub fn describe(dir: &Fd, path: &CStr, flags: usize) -> Result<[u64; 4]> {
    let words = statx(dir, path, flags)?;
    Ok([words[3] >> 32 & 0xffff, words[5], words[14], words[15] & 0xffff_ffff])
}

pub fn link_count(dir: &Fd, path: &CStr) -> Result<u32> {
    statx(dir, path, 0).map(|words| words[2] as u32)
}

fn statx(dir: &Fd, path: &CStr, flags: usize) -> Result<[u64; 32]> {
    const BASIC: usize = 0x7ff;
    let mut words = [0u64; 32];
    // SAFETY: the path is terminated, and `words` is a writable `struct statx`.
    unsafe { syscall(nr::STATX, [dir.0, input(path), flags, BASIC, output(&mut words)]) }?;
    Ok(words)
}

/// The time that a file made now would have, at the earliest.
pub fn file_time() -> (i64, u32) {
    const CLOCK_REALTIME_COARSE: usize = 5;
    let mut time = [i64::MAX, 0];
    // SAFETY: `time` is a writable `struct timespec`.
    let _ = unsafe { syscall(nr::CLOCK_GETTIME, [CLOCK_REALTIME_COARSE, output(&mut time)]) };
    (time[0], time[1] as u32)
}

pub fn is_on_proc(file: &Fd) -> Result<bool> {
    const PROC_SUPER_MAGIC: u64 = 0x9fa0;
    Ok(file_system_of(file)?[0] == PROC_SUPER_MAGIC)
}

pub fn is_on_read_only_mount(file: &Fd) -> Result<bool> {
    const FLAGS: usize = 10;
    const ST_RDONLY: u64 = 1;
    Ok(file_system_of(file)?[FLAGS] & ST_RDONLY != 0)
}

/// The words of a `struct statfs`.
fn file_system_of(file: &Fd) -> Result<[u64; 16]> {
    let mut words = [0u64; 16];
    // SAFETY: `words` is larger than that structure.
    unsafe { syscall(nr::FSTATFS, [file.0, output(&mut words)]) }.map(|_| words)
}

pub fn open_at(dir: &Fd, path: &CStr, flags: usize, mode: usize) -> Result<Fd> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::OPENAT, [dir.0, input(path), flags | O_CLOEXEC, mode]) }.map(Fd)
}

pub fn read_link(dir: &Fd, name: &CStr, text: &mut [u8]) -> Result {
    // SAFETY: the name is terminated, and the buffer is writable for the length given.
    unsafe { syscall(nr::READLINKAT, [dir.0, input(name), output(text), text.len()]) }
}

pub fn enter(dir: &Fd) -> Result<()> {
    plain(nr::FCHDIR, [dir.0]).map(drop)
}

pub fn remove(dir: &Fd, name: &CStr, flags: usize) -> Result<()> {
    // SAFETY: the name is terminated.
    unsafe { syscall(nr::UNLINKAT, [dir.0, input(name), flags]) }.map(drop)
}

pub fn rename(from: (&Fd, &CStr), to: (&Fd, &CStr), flags: usize) -> Result<()> {
    let args = [from.0.0, input(from.1), to.0.0, input(to.1), flags];
    // SAFETY: both names are terminated.
    unsafe { syscall(nr::RENAMEAT2, args) }.map(drop)
}

/// Gives a new name to what `alias` leads to.
pub fn hard_link(alias: &CStr, dir: &Fd, name: &CStr) -> Result<()> {
    let args = [AT_FDCWD, input(alias), dir.0, input(name), AT_SYMLINK_FOLLOW];
    // SAFETY: both paths are terminated.
    unsafe { syscall(nr::LINKAT, args) }.map(drop)
}

pub fn set_status_flags(file: &Fd, flags: usize) -> Result<()> {
    const F_SETFL: usize = 4;
    const O_ASYNC: usize = 0o20_000;
    plain(nr::FCNTL, [file.0, F_SETFL, flags & !O_ASYNC]).map(drop)
}

pub fn set_length(file: &Fd, length: usize) -> Result<()> {
    plain(nr::FTRUNCATE, [file.0, length]).map(drop)
}

pub fn set_mode(dir: &Fd, name: &CStr, mode: usize) -> Result<()> {
    // SAFETY: the name is terminated.
    unsafe { syscall(nr::FCHMODAT, [dir.0, input(name), mode]) }.map(drop)
}

pub fn set_owner(file: &Fd, user: usize, group: usize) -> Result<()> {
    // SAFETY: the empty path is terminated.
    unsafe { syscall(nr::FCHOWNAT, [file.0, input(c""), user, group, AT_EMPTY_PATH]) }.map(drop)
}

pub fn set_times(file: &Fd, times: Option<&[i64; 4]>) -> Result<()> {
    let args = [file.0, input(c""), times.map_or(0, input), AT_EMPTY_PATH];
    // SAFETY: the empty path is terminated, and the times are null or two `struct timespec`.
    unsafe { syscall(nr::UTIMENSAT, args) }.map(drop)
}

pub fn set_attribute(path: &CStr, name: &CStr, value: &[u8], flags: usize) -> Result<()> {
    let args = [input(path), input(name), input(value), value.len(), flags];
    // SAFETY: both strings are terminated, and the value is readable for the length given.
    unsafe { syscall(nr::SETXATTR, args) }.map(drop)
}

pub fn remove_attribute(path: &CStr, name: &CStr) -> Result<()> {
    // SAFETY: both strings are terminated.
    unsafe { syscall(nr::REMOVEXATTR, [input(path), input(name)]) }.map(drop)
}

pub fn set_file_flags(file: &Fd, request: u32, flags: &[u8; 32]) -> Result<()> {
    if !matches!(request, FS_IOC_SETFLAGS | FS_IOC_FSSETXATTR) {
        return Err(EINVAL);
    }
    // SAFETY: each of those two requests only reads, and at most 28 bytes.
    unsafe { syscall(nr::IOCTL, [file.0, request as usize, input(flags)]) }.map(drop)
}

/// The number under `/dev/pts` of a master's other end.
pub fn terminal_number(master: &Fd) -> Result {
    const TIOCGPTN: usize = 0x8004_5430;
    let mut number = 0u32;
    // SAFETY: the request writes one int.
    unsafe { syscall(nr::IOCTL, [master.0, TIOCGPTN, output(&mut number)]) }?;
    Ok(number as usize)
}
