//! Files and descriptors.

use core::ffi::CStr;

use super::{EINVAL, Fd, RawFd, input, output, plain, terminated};
use crate::rt::{Result, nr, syscall};

const X86: bool = cfg!(target_arch = "x86_64");
pub const O_WRONLY: usize = 1;
pub const O_RDWR: usize = 2;
pub const O_DIRECTORY: usize = if X86 { 0o200_000 } else { 0o40_000 };
pub const O_NOFOLLOW: usize = if X86 { 0o400_000 } else { 0o100_000 };
pub const O_CREAT: usize = 0o100;
pub const O_NOCTTY: usize = 0o400;
pub const O_NONBLOCK: usize = 0o4000;
pub const O_PATH: usize = 0o10_000_000;
pub(super) const O_CLOEXEC: usize = 0o2_000_000;
pub(super) const AT_FDCWD: usize = -100isize as usize;
pub const AT_SYMLINK_NOFOLLOW: usize = 0x100;
pub const AT_REMOVEDIR: usize = 0x200;
pub const AT_SYMLINK_FOLLOW: usize = 0x400;
pub const AT_EMPTY_PATH: usize = 0x1000;
const RESOLVE_NO_SYMLINKS: usize = 0x04;
const RESOLVE_IN_ROOT: usize = 0x10;

pub fn open(path: &CStr, flags: usize) -> Result<Fd> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::OPENAT, [AT_FDCWD, input(path), flags | O_CLOEXEC]) }.map(Fd)
}

/// Opens `path`, and fails if that would follow a link.
pub fn open_exactly(path: &CStr, flags: usize) -> Result<Fd> {
    open_with(AT_FDCWD, path, flags, RESOLVE_NO_SYMLINKS)
}

/// Like [`open_exactly`], for a path that may start at `dir`.
pub fn open_linkless(dir: Option<&Fd>, path: &CStr, flags: usize) -> Result<Fd> {
    open_with(dir.map_or(AT_FDCWD, |dir| dir.0), path, flags, RESOLVE_NO_SYMLINKS)
}

/// Like [`open_exactly`], with `root` in the place of `/`.
pub fn open_beneath(root: &Fd, path: &CStr, flags: usize) -> Result<Fd> {
    open_with(root.0, path, flags, RESOLVE_NO_SYMLINKS | RESOLVE_IN_ROOT)
}

fn open_with(dir: usize, path: &CStr, flags: usize, resolve: usize) -> Result<Fd> {
    let how = [flags | O_CLOEXEC, 0, resolve];
    // SAFETY: the path is terminated, and `how` is a `struct open_how` of the size given.
    unsafe { syscall(nr::OPENAT2, [dir, input(path), input(&how), size_of_val(&how)]) }.map(Fd)
}

/// What the calls that take a directory read as the current one.
pub fn current_directory() -> core::mem::ManuallyDrop<Fd> {
    core::mem::ManuallyDrop::new(Fd(AT_FDCWD))
}

pub fn exists(path: &CStr) -> bool {
    open(path, O_PATH).is_ok()
}

pub fn read(fd: RawFd, buffer: &mut [u8]) -> Result {
    // SAFETY: the buffer is writable for the length given.
    unsafe { syscall(nr::READ, [fd.0, output(buffer), buffer.len()]) }
}

pub fn write(fd: RawFd, bytes: &[u8]) -> Result {
    // SAFETY: the buffer is readable for the length given.
    unsafe { syscall(nr::WRITE, [fd.0, input(bytes), bytes.len()]) }
}

/// Fills `buffer`. The end of the file is an error.
pub fn read_exactly(fd: RawFd, mut buffer: &mut [u8]) -> Result<()> {
    while !buffer.is_empty() {
        match read(fd, buffer)? {
            0 => return Err(EINVAL),
            count => buffer = &mut buffer[count..],
        }
    }
    Ok(())
}

pub fn write_all(fd: RawFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[write(fd, bytes)?..];
    }
    Ok(())
}

pub fn position(file: &Fd) -> Result {
    const SEEK_CUR: usize = 1;
    plain(nr::LSEEK, [file.0, 0, SEEK_CUR])
}

/// How many bytes wait in a pipe.
pub fn unread(pipe: RawFd) -> usize {
    const FIONREAD: usize = 0x541b;
    let mut count = 0u32;
    // SAFETY: the request writes one int.
    let _ = unsafe { syscall(nr::IOCTL, [pipe.0, FIONREAD, output(&mut count)]) };
    count as usize
}

pub fn shrink_to_one_page(pipe: &Fd) -> Result {
    const F_SETPIPE_SZ: usize = 1031;
    plain(nr::FCNTL, [pipe.0, F_SETPIPE_SZ, 1])
}

pub fn close(fd: RawFd) {
    let _ = plain(nr::CLOSE, [fd.0]);
}

pub fn close_after(last: RawFd) -> Result {
    plain(nr::CLOSE_RANGE, [last.0 + 1, u32::MAX as usize])
}

pub fn close_on_exec(fd: RawFd) -> Result {
    const F_SETFD: usize = 2;
    plain(nr::FCNTL, [fd.0, F_SETFD, 1])
}

/// Makes descriptor `fd` a copy of `with`.
pub fn replace(fd: RawFd, with: RawFd) -> Result {
    plain(nr::DUP3, [with.0, fd.0])
}

/// Calls `visit` with the name and type of each entry but `.` and `..`.
pub fn each_entry(dir: &Fd, mut visit: impl FnMut(&CStr, u8)) -> Result<()> {
    let mut buffer = [0u8; 4096];
    loop {
        // SAFETY: the buffer is writable for the length given.
        let count = unsafe { syscall(nr::GETDENTS64, [dir.0, output(&mut buffer), buffer.len()]) }?;
        if count == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..count];
        // A `struct linux_dirent64`: its length is at 16, the type at 18 and the name at 19.
        while let Some(&[low, high, kind]) = rest.get(16..19) {
            let name = terminated(&rest[19..]);
            if name != c"." && name != c".." {
                visit(name, kind);
            }
            rest = &rest[usize::from(u16::from_le_bytes([low, high]))..];
        }
    }
}

pub fn make_directory(dir: &Fd, path: &CStr, mode: usize) -> Result<()> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::MKDIRAT, [dir.0, input(path), mode]) }.map(drop)
}

pub fn make_private_directory(path: &CStr) -> Result<()> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::MKDIRAT, [AT_FDCWD, input(path), 0o700]) }.map(drop)
}

pub fn make_file(dir: &Fd, path: &CStr, mode: usize) -> Result<()> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::MKNODAT, [dir.0, input(path), mode]) }.map(drop)
}

pub fn make_link(dir: &Fd, path: &CStr, text: &CStr) -> Result<()> {
    // SAFETY: both strings are terminated.
    unsafe { syscall(nr::SYMLINKAT, [input(text), dir.0, input(path)]) }.map(drop)
}

/// Sets the mask, and returns the one before.
pub fn umask(mask: usize) -> usize {
    plain(nr::UMASK, [mask]).unwrap_or(0o022)
}

pub fn change_directory(path: &CStr) -> Result<()> {
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::CHDIR, [input(path)]) }.map(drop)
}

pub fn is_null_device(fd: RawFd) -> bool {
    const CHARACTER_DEVICE: u32 = 0o020_000;
    const NULL: u32 = 0x103;
    type_and_device(fd) == Ok((CHARACTER_DEVICE, NULL))
}

pub fn is_directory(file: &Fd) -> bool {
    const DIRECTORY: u32 = 0o040_000;
    matches!(type_and_device(file.raw()), Ok((DIRECTORY, _)))
}

fn type_and_device(fd: RawFd) -> Result<(u32, u32)> {
    let mut stat = [0u32; 36];
    let (mode, device) = if X86 { (6, 10) } else { (4, 8) };
    // SAFETY: the buffer is as large as `struct stat` on either architecture.
    unsafe { syscall(nr::FSTAT, [fd.0, output(&mut stat)]) }?;
    Ok((stat[mode] & 0o170_000, stat[device]))
}

pub const POLLIN: u16 = 1;
pub const POLLOUT: u16 = 4;
pub const POLLERR: u16 = 8;

/// A `struct pollfd`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Watch {
    fd: i32,
    wanted: u16,
    seen: u16,
}

impl Watch {
    pub fn new(fd: Option<RawFd>, wanted: u16) -> Self {
        Watch { fd: fd.map_or(-1, |fd| fd.0 as i32), wanted, seen: 0 }
    }

    pub fn seen(self) -> u16 {
        self.seen
    }
}

/// Waits until one of `watches` has seen something.
pub fn poll(watches: &mut [Watch], microseconds: Option<u64>) -> Result {
    let mut timeout = microseconds.map(|all| [all / 1_000_000, all % 1_000_000 * 1000]);
    let args = [output(watches), watches.len(), timeout.as_mut().map_or(0, output)];
    // SAFETY: the table has that many entries, the timeout is null or a writable `struct
    // timespec`, and the mask is null.
    unsafe { syscall(nr::PPOLL, args) }
}

/// Waits until some of `fds` can be read or have closed, and gives the events of each.
pub fn poll_readable<const N: usize>(
    fds: [Option<RawFd>; N],
    microseconds: Option<u64>,
) -> Result<[u16; N]> {
    let mut watches = fds.map(|fd| Watch::new(fd, POLLIN));
    poll(&mut watches, microseconds).map(|_| watches.map(Watch::seen))
}
