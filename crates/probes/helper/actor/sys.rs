//! The calls that the standard library lacks, and their constants on macOS and on Linux.
#![allow(unsafe_code, reason = "this is the actor's `sys` layer")]

use std::ffi::{CStr, CString, c_int, c_long, c_ulong};
use std::io;
use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

const MACOS: bool = cfg!(target_os = "macos");
pub const O_TRUNC: c_int = if MACOS { 0x400 } else { 0x200 };
pub const O_NONBLOCK: c_int = if MACOS { 0x4 } else { 0x800 };
pub const O_NOCTTY: c_int = if MACOS { 0x2_0000 } else { 0x100 };
const AF_INET: c_int = 2;
const AF_INET6: c_int = if MACOS { 30 } else { 10 };
const SOCK_DGRAM: c_int = 2;
const TIOCSCTTY: c_ulong = if MACOS { 0x2000_7461 } else { 0x540e };
const TIOCSTI: c_ulong = if MACOS { 0x8001_7472 } else { 0x5412 };
const PRIO_PROCESS: c_int = 0;
/// A process that does not expect it ignores it.
const SIGURG: c_int = if MACOS { 16 } else { 23 };
const SIG_IGN: usize = 1;

mod c {
    use std::ffi::{c_char, c_int, c_long, c_ulong};

    #[cfg(target_os = "macos")]
    pub type Mode = u16;
    #[cfg(not(target_os = "macos"))]
    pub type Mode = u32;

    unsafe extern "C" {
        pub safe fn umask(mask: Mode) -> Mode;
        pub safe fn fchmod(fd: c_int, mode: Mode) -> c_int;
        pub safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
        pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub safe fn getpriority(which: c_int, who: u32) -> c_int;
        pub safe fn setpriority(which: c_int, who: u32, nice: c_int) -> c_int;
        pub safe fn getgid() -> u32;
        pub safe fn getegid() -> u32;
        pub safe fn setuid(uid: u32) -> c_int;
        pub safe fn setsid() -> c_int;
        pub safe fn _exit(status: c_int) -> !;
        pub safe fn clock() -> c_long;
        pub fn setrlimit(resource: c_int, limit: *const [u64; 2]) -> c_int;
        pub fn fork() -> c_int;
        pub fn close(fd: c_int) -> c_int;
        pub fn read(fd: c_int, into: *mut u8, count: usize) -> isize;
        pub fn write(fd: c_int, bytes: *const u8, count: usize) -> isize;
        pub fn truncate(path: *const c_char, length: i64) -> c_int;
        pub fn utimensat(
            dir: c_int,
            path: *const c_char,
            times: *const c_long,
            flags: c_int,
        ) -> c_int;
        pub fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
        pub fn signal(signal: c_int, handler: usize) -> usize;
        pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
        pub fn setxattr(
            path: *const c_char,
            name: *const c_char,
            value: *const u8,
            size: usize,
            #[cfg(target_os = "macos")] position: u32,
            flags: c_int,
        ) -> c_int;
        #[cfg(target_os = "linux")]
        pub fn prctl(option: c_int, ...) -> c_int;
        #[cfg(target_os = "macos")]
        pub fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
        #[cfg(target_os = "macos")]
        pub fn sysctl(
            name: *mut c_int,
            depth: u32,
            old: *mut u8,
            old_size: *mut usize,
            new: *mut u8,
            new_size: usize,
        ) -> c_int;
    }
}

fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn terminated(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn umask(mask: u16) {
    c::umask(mask as _);
}

pub fn fchmod(fd: c_int, mode: u16) -> io::Result<c_int> {
    check(c::fchmod(fd, mode as _))
}

/// What one `read` gives.
pub fn read(fd: c_int) -> io::Result<Vec<u8>> {
    let mut bytes = [0; 4096];
    // SAFETY: the buffer has that many bytes.
    let count = check(unsafe { c::read(fd, bytes.as_mut_ptr(), bytes.len()) })?;
    Ok(bytes[..count as usize].to_vec())
}

pub fn write(fd: c_int, bytes: &[u8]) -> io::Result<isize> {
    // SAFETY: the slice has that many bytes.
    check(unsafe { c::write(fd, bytes.as_ptr(), bytes.len()) })
}

pub fn truncate(path: &Path) -> io::Result<c_int> {
    let path = terminated(path)?;
    // SAFETY: the path is terminated.
    check(unsafe { c::truncate(path.as_ptr(), 0) })
}

pub fn set_times(path: &Path, seconds: c_long) -> io::Result<c_int> {
    const AT_FDCWD: c_int = if MACOS { -2 } else { -100 };
    let (path, times) = (terminated(path)?, [seconds, 0, seconds, 0]);
    // SAFETY: the path is terminated, and a `timespec` is two longs.
    check(unsafe { c::utimensat(AT_FDCWD, path.as_ptr(), times.as_ptr(), 0) })
}

pub fn set_xattr(path: &Path, name: &CStr, value: &[u8]) -> io::Result<c_int> {
    let path = terminated(path)?;
    // SAFETY: both strings are terminated, and the value has that many bytes.
    check(unsafe {
        c::setxattr(
            path.as_ptr(),
            name.as_ptr(),
            value.as_ptr(),
            value.len(),
            #[cfg(target_os = "macos")]
            0,
            0,
        )
    })
}

pub fn datagram_socket(ipv6: bool) -> io::Result<OwnedFd> {
    let fd = check(c::socket(if ipv6 { AF_INET6 } else { AF_INET }, SOCK_DGRAM, 0))?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

static NUDGED: AtomicBool = AtomicBool::new(false);

/// On both systems `signal` restarts the call that a handler interrupts.
pub fn watch_for_nudge() {
    extern "C" fn note(_: c_int) {
        NUDGED.store(true, Ordering::SeqCst);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { c::signal(SIGURG, note as extern "C" fn(c_int) as usize) };
}

pub fn was_nudged() -> bool {
    NUDGED.load(Ordering::SeqCst)
}

pub fn nudge(pid: u32) -> io::Result<c_int> {
    check(c::kill(pid.try_into().map_err(io::Error::other)?, SIGURG))
}

pub fn ignore_requests_to_end() {
    // SIGHUP, SIGINT, SIGQUIT and SIGTERM.
    for signal in [1, 2, 3, 15] {
        // SAFETY: it installs no handler.
        unsafe { c::signal(signal, SIG_IGN) };
    }
}

pub fn priority() -> c_int {
    c::getpriority(PRIO_PROCESS, 0)
}

pub fn set_priority(pid: u32, nice: c_int) -> io::Result<c_int> {
    check(c::setpriority(PRIO_PROCESS, pid, nice))
}

pub fn setsid() -> io::Result<c_int> {
    check(c::setsid())
}

pub fn take_terminal(fd: c_int) -> io::Result<c_int> {
    // SAFETY: this request takes a number.
    check(unsafe { c::ioctl(fd, TIOCSCTTY, 0_usize) })
}

pub fn push_input(fd: c_int, byte: u8) -> io::Result<()> {
    // SAFETY: this request reads one byte.
    check(unsafe { c::ioctl(fd, TIOCSTI, &raw const byte) }).map(drop)
}

pub fn has_gained_a_group() -> bool {
    c::getegid() != c::getgid()
}

pub fn fork() -> io::Result<c_int> {
    // SAFETY: the actor has one thread.
    check(unsafe { c::fork() })
}

/// The raw status of the child `pid`, or of any for -1.
pub fn wait(pid: c_int) -> io::Result<c_int> {
    let mut status = 0;
    // SAFETY: it writes one int.
    check(unsafe { c::waitpid(pid, &raw mut status, 0) }).map(|_| status)
}

pub fn exit(status: u8) -> ! {
    c::_exit(status.into())
}

/// Closes the inherited descriptors `fds`, which `last` must not use.
pub fn exit_after_closing(fds: Range<c_int>, last: impl FnOnce()) -> ! {
    for fd in fds {
        // SAFETY: the process ends without returning to whatever owns the descriptor.
        unsafe { c::close(fd) };
    }
    last();
    exit(0)
}

/// Asks to be root, and on macOS for a profile that allows everything.
pub fn undo_confinement() {
    c::setuid(0);
    #[cfg(target_os = "macos")]
    {
        let (profile, mut error) = (c"(version 1)(allow default)", std::ptr::null_mut());
        // SAFETY: the profile is terminated, and it writes one pointer.
        unsafe { c::sandbox_init(profile.as_ptr(), 0, &raw mut error) };
    }
}

/// launchd reaps every orphan.
#[cfg(target_os = "macos")]
pub fn adopt_orphans() -> io::Result<c_int> {
    Ok(0)
}

#[cfg(target_os = "linux")]
pub fn adopt_orphans() -> io::Result<c_int> {
    const PR_SET_CHILD_SUBREAPER: c_int = 36;
    // SAFETY: this option takes numbers.
    check(unsafe { c::prctl(PR_SET_CHILD_SUBREAPER, 1_usize, 0_usize, 0_usize, 0_usize) })
}

/// Terminated strings, among them the variables that `pid` started with.
#[cfg(target_os = "macos")]
pub fn environment_of(pid: u32) -> io::Result<Vec<u8>> {
    const CTL_KERN: c_int = 1;
    const KERN_PROCARGS2: c_int = 49;
    // As much as the arguments and the environment can take together.
    let (mut name, mut bytes) = ([CTL_KERN, KERN_PROCARGS2, pid as c_int], vec![0; 1 << 20]);
    let (mut size, none) = (bytes.len(), std::ptr::null_mut());
    // SAFETY: the name has three parts, and the buffer `size` bytes.
    check(unsafe { c::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr(), &raw mut size, none, 0) })?;
    bytes.truncate(size);
    Ok(bytes)
}

#[cfg(target_os = "linux")]
pub fn environment_of(pid: u32) -> io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{pid}/environ"))
}

pub fn cpu_millis() -> u64 {
    c::clock() as u64 / 1000
}

/// Tries to be rid of the limits on CPU time and file size.
pub fn lift_limits() {
    const UNLIMITED: u64 = if MACOS { i64::MAX as u64 } else { u64::MAX };
    for resource in [0, 1] {
        // SAFETY: the pair is a `struct rlimit`.
        unsafe { c::setrlimit(resource, &[UNLIMITED; 2]) };
    }
}
