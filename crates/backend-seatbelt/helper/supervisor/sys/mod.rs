//! The POSIX calls that the standard library lacks. Layouts are those of 64-bit little-endian
//! machines, the only ones that `build.rs` compiles for. A session's server compiles this module too.
#![allow(unsafe_code, reason = "this is the program's `sys` module")]

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
pub mod os;
pub mod terminal;

use std::ffi::{CString, OsString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::os::{SIGSTOP, may_look_up, processes};
pub use self::terminal::{foreground, pause_of, set_foreground, take_terminal};

pub const ENOENT: i32 = 2;
pub const ENOEXEC: i32 = 8;
pub const SIGKILL: i32 = 9;

/// Room for a `sigset_t`, a `siginfo_t` or a `struct rusage` of either system.
pub type Buffer = [i64; 32];

pub mod c {
    use super::{Buffer, c_char, c_int};

    unsafe extern "C" {
        pub safe fn setsid() -> c_int;
        pub safe fn getsid(pid: c_int) -> c_int;
        pub safe fn getpgid(pid: c_int) -> c_int;
        pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub fn close(fd: c_int) -> c_int;
        pub fn dup2(from: c_int, to: c_int) -> c_int;
        pub fn signal(signal: c_int, handler: usize) -> usize;
        pub fn sigprocmask(how: c_int, set: *const Buffer, old: *mut Buffer) -> c_int;
        pub fn waitid(kind: c_int, id: u32, info: *mut Buffer, options: c_int) -> c_int;
        pub fn getrusage(who: c_int, usage: *mut Buffer) -> c_int;
        pub fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
        pub fn setrlimit(resource: c_int, limits: *const [u64; 2]) -> c_int;
        pub fn execve(
            path: *const c_char,
            argv: *const *const c_char,
            envp: *const *const c_char,
        ) -> c_int;
    }
}

/// A process that has not ended.
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    /// When it started, in the system's own unit.
    pub birth: u64,
}

pub fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn lead_session() -> io::Result<()> {
    check(c::setsid()).map(drop)
}

pub fn group_of(pid: i32) -> Option<i32> {
    Some(c::getpgid(pid)).filter(|&group| group > 1)
}

/// A process that is gone already is no error.
pub fn kill(pid: i32, signal: i32) {
    c::kill(pid, signal);
}

/// Closes a descriptor that was inherited.
pub fn close(fd: i32) {
    // SAFETY: no value of this program owns an inherited descriptor above the standard three.
    unsafe { c::close(fd) };
}

/// Closes what was inherited above `last`. It must be called before anything is opened.
pub fn close_above(last: i32) -> io::Result<()> {
    let names = std::fs::read_dir("/dev/fd")?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let open = names.iter().filter_map(|name| name.to_str()?.parse().ok());
    open.filter(|&fd| fd > last).for_each(close);
    Ok(())
}

/// Makes the inherited descriptor `from` the standard stream `to`.
pub fn move_descriptor(from: i32, to: i32) -> io::Result<()> {
    // SAFETY: a standard stream may be replaced, so long as it stays open.
    check(unsafe { c::dup2(from, to) })?;
    close(from);
    Ok(())
}

/// Undoes the library's blocking of signals, and Rust's ignoring of SIGPIPE.
pub fn reset_signals() -> io::Result<()> {
    const SIGPIPE: c_int = 13;
    const SIG_DFL: usize = 0;
    // SAFETY: the default disposition runs none of our code.
    unsafe { c::signal(SIGPIPE, SIG_DFL) };
    // SAFETY: zeroes are the empty set, and the old set need not be asked for.
    check(unsafe { c::sigprocmask(os::SIG_SETMASK, &[0; 32], std::ptr::null_mut()) }).map(drop)
}

/// A limit that is lower already stays.
pub fn lower_limit(resource: i32, most: u64) -> io::Result<()> {
    let mut limits = [0; 2];
    // SAFETY: the pair is a writable `struct rlimit`.
    check(unsafe { c::getrlimit(resource, &mut limits) })?;
    // SAFETY: the pair is a `struct rlimit`.
    check(unsafe { c::setrlimit(resource, &limits.map(|limit| limit.min(most))) }).map(drop)
}

/// Waits for the child to end, and does not reap it. It may return early.
pub fn await_end(pid: u32) {
    const P_PID: c_int = 1;
    const WEXITED: c_int = 4;
    // SAFETY: the buffer is larger than a `siginfo_t`.
    unsafe { c::waitid(P_PID, pid, &mut [0; 32], WEXITED | os::WNOWAIT) };
}

/// The CPU time in microseconds and the peak memory in bytes of the descendants that were reaped.
pub fn usage_of_children() -> (i64, i64) {
    const RUSAGE_CHILDREN: c_int = -1;
    let mut usage = [0; 32];
    // SAFETY: the buffer is larger than a `struct rusage`.
    unsafe { c::getrusage(RUSAGE_CHILDREN, &mut usage) };
    // On macOS the upper half of each count of microseconds is padding.
    let micros = |at: usize| usage[at] * 1_000_000 + i64::from(usage[at + 1] as i32);
    (micros(0) + micros(2), usage[4] * os::PEAK_MEMORY_UNIT)
}

/// Returns only an error.
pub fn execute(path: &Path, argv: &[OsString], environment: &[OsString]) -> io::Error {
    let attempt = || -> io::Result<c_int> {
        let strings = |words: &[OsString]| -> Result<Vec<_>, _> {
            words.iter().map(|word| CString::new(word.as_bytes())).collect()
        };
        let pointers = |strings: &[CString]| -> Vec<_> {
            strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
        };
        let path = CString::new(path.as_os_str().as_bytes())?;
        let (argv, environment) = (strings(argv)?, strings(environment)?);
        let (argv, envp) = (pointers(&argv), pointers(&environment));
        // SAFETY: both lists end in a null pointer, and their strings live until we return.
        check(unsafe { c::execve(path.as_ptr(), argv.as_ptr(), envp.as_ptr()) })
    };
    attempt().err().unwrap_or(io::ErrorKind::Other.into())
}
