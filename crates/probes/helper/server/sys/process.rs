//! Children and signals.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use super::shared::c::{signal, sigprocmask};
use super::{MACOS, check, os, write_to};

pub const SIGCONT: i32 = if MACOS { 19 } else { 18 };
const SIGCHLD: i32 = if MACOS { 20 } else { 17 };
const WNOHANG: c_int = 1;
const WUNTRACED: c_int = 2;

mod c {
    use std::ffi::c_int;

    unsafe extern "C" {
        pub safe fn setpgid(pid: c_int, group: c_int) -> c_int;
        pub safe fn _exit(status: c_int) -> !;
        pub fn fork() -> c_int;
        pub fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    }
}

/// This system's number for the signal that Linux gives `number`, if it has that signal.
pub fn signal_of(number: u32) -> Option<i32> {
    const ON_MACOS: [u8; 32] = [
        0, 1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, 0, 20, 19, 17, 18, 21, 22, 16, 24,
        25, 26, 27, 28, 23, 0, 12,
    ];
    let theirs = ON_MACOS.get(number as usize).filter(|&&signal| signal != 0)?;
    Some(if MACOS { i32::from(*theirs) } else { number as i32 })
}

/// Blocks all that can be, but for SIGCHLD.
pub fn block_signals() {
    let mut set = [!0; 32];
    set[0] &= !(1 << (SIGCHLD - 1));
    // SAFETY: the buffer is larger than a `sigset_t`, and the old set need not be asked for.
    unsafe { sigprocmask(os::SIG_SETMASK, &set, std::ptr::null_mut()) };
}

/// The child's id, or `None` in the child.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: this program has one thread, so the child finds no lock held.
    check(unsafe { c::fork() }).map(|pid| (pid != 0).then_some(pid))
}

pub fn exit(code: i32) -> ! {
    c::_exit(code)
}

pub fn lead_group() -> io::Result<()> {
    check(c::setpgid(0, 0)).map(drop)
}

/// The child's wait status, if it has ended.
pub fn reap(pid: i32, may_wait: bool) -> io::Result<Option<i32>> {
    Ok(wait(pid, if may_wait { 0 } else { WNOHANG })?.map(|(_, status)| status))
}

/// A child that has ended or stopped, and its wait status.
pub fn news_of_a_child(may_wait: bool) -> io::Result<Option<(i32, i32)>> {
    wait(-1, WUNTRACED | if may_wait { 0 } else { WNOHANG })
}

fn wait(pid: i32, options: c_int) -> io::Result<Option<(i32, i32)>> {
    let mut status = 0;
    // SAFETY: the status is a writable int.
    let pid = check(unsafe { c::waitpid(pid, &mut status, options) })?;
    Ok((pid != 0).then_some((pid, status)))
}

/// Where the handler of SIGCHLD writes, or -1.
static BELL: AtomicI32 = AtomicI32::new(-1);
/// Whether its byte is unread. With one at most, the write never blocks or changes `errno`.
static HAS_RUNG: AtomicBool = AtomicBool::new(false);

/// A pipe that becomes readable when a child ends or stops.
pub struct Exits {
    reader: PipeReader,
    _writer: PipeWriter,
}

impl Exits {
    /// It takes the place of one that was inherited.
    pub fn watch() -> io::Result<Self> {
        extern "C" fn ring(_: c_int) {
            if BELL.load(SeqCst) >= 0 && !HAS_RUNG.swap(true, SeqCst) {
                write_to(BELL.load(SeqCst), &[0]);
            }
        }
        let (reader, writer) = io::pipe()?;
        BELL.store(writer.as_raw_fd(), SeqCst);
        HAS_RUNG.store(false, SeqCst);
        // SAFETY: the handler uses only atomics and `write`, which may interrupt anything.
        unsafe { signal(SIGCHLD, ring as extern "C" fn(c_int) as usize) };
        Ok(Exits { reader, _writer: writer })
    }

    /// Call it when the pipe is readable, and then look at the children.
    pub fn clear(&self) -> io::Result<()> {
        (&self.reader).read_exact(&mut [0]).map(|()| HAS_RUNG.store(false, SeqCst))
    }
}

impl AsFd for Exits {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for Exits {
    fn drop(&mut self) {
        BELL.store(-1, SeqCst);
    }
}
