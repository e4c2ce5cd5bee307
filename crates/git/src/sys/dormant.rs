//! A watcher that costs a short run almost nothing.
//!
//! It must exist before the command does, or a caller that is killed at once would leave nobody to
//! disarm. But executing it takes a fifth as long as a whole run of `true`. So it begins as a bare
//! process that shares our memory and only waits. If it has not been dismissed some milliseconds
//! later, it executes the real program from a memory file.
//!
//! Until then it also shares a thread's `errno` and locks, so it calls nothing but the kernel.
#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

const DORMANT_NANOSECONDS: usize = 30_000_000;

/// A call's number on x86-64, and on AArch64.
type Call = [usize; 2];
const READ: Call = [0, 63];
const WRITE: Call = [1, 64];
const RT_SIGPROCMASK: Call = [14, 135];
const WAIT4: Call = [61, 260];
const FCNTL: Call = [72, 25];
const SETPGID: Call = [109, 154];
const PPOLL: Call = [271, 73];
const DUP3: Call = [292, 24];
const MEMFD_CREATE: Call = [319, 279];
const EXECVEAT: Call = [322, 281];
const CLOSE_RANGE: Call = [436, 436];

unsafe extern "C" {
    fn clone(
        run: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        arg: *mut c_void,
        ...
    ) -> c_int;
}

/// What the process uses of our memory.
#[repr(C, align(16))]
struct Shared {
    stack: [MaybeUninit<u8>; 16 << 10],
    /// It lies just above the stack, which grows downwards.
    orders: Orders,
}

#[derive(Clone, Copy)]
struct Orders {
    executable: &'static [u8],
    socket: usize,
    journal: usize,
}

/// If it is dropped and not waited for, its memory is never freed.
#[derive(Debug)]
pub(super) struct Process {
    pid: usize,
    shared: usize,
}

pub(super) fn start(
    executable: &'static [u8],
    socket: UnixStream,
    journal: &File,
    _state_dir: Option<&Path>,
) -> io::Result<Process> {
    const CLONE_VM: c_int = 0x100;
    let orders = Orders {
        executable,
        socket: socket.as_raw_fd() as usize,
        journal: journal.as_raw_fd() as usize,
    };
    let shared = Box::into_raw(Box::<Shared>::new_uninit());
    let top = shared.cast::<u8>().wrapping_add(std::mem::offset_of!(Shared, orders));
    // SAFETY: `top` is the field `orders` of the block that was just allocated.
    unsafe { top.cast::<Orders>().write(orders) };
    // None of the caller's signal handlers may run in it.
    let before = block_signals(!0);
    // SAFETY: the stack below `top` and the orders at it are its own until it has been waited for,
    // and `lie_dormant` touches no other memory that can change.
    let pid = unsafe { clone(lie_dormant, top.cast(), CLONE_VM, top.cast()) };
    let error = io::Error::last_os_error();
    block_signals(before);
    let process = Process { pid: pid.max(0) as usize, shared: shared.expose_provenance() };
    if pid < 0 {
        process.free();
        return Err(error);
    }
    // So that killing the caller's process group spares it.
    plain(SETPGID, [process.pid, process.pid]);
    Ok(process)
}

impl Process {
    pub(super) fn wait(self) {
        const EINTR: isize = -4;
        const ALL_CHILDREN: usize = 0x4000_0000;
        // Any other error means that the caller has reaped it already.
        while plain(WAIT4, [self.pid, 0, ALL_CHILDREN]) == EINTR {}
        self.free();
    }

    fn free(self) {
        let shared = std::ptr::with_exposed_provenance_mut::<MaybeUninit<Shared>>(self.shared);
        // SAFETY: `start` made it from a box, and the process that used it is gone.
        drop(unsafe { Box::from_raw(shared) });
    }
}

/// The new process. If it returns without having been dismissed, the caller sees its socket end.
extern "C" fn lie_dormant(orders: *mut c_void) -> c_int {
    const F_DUPFD_CLOEXEC: usize = 1030;
    const POLLIN: usize = 1;
    // SAFETY: `start` passes the orders, and keeps them until we are gone.
    let Orders { executable, socket, journal } = unsafe { orders.cast::<Orders>().read() };
    // Either may have a standard stream's number, if the caller has closed that. Only then is it
    // moved, since our copy of the caller's table may be full.
    let moved = |fd| if fd < 3 { plain(FCNTL, [fd, F_DUPFD_CLOEXEC, 3]) as usize } else { fd };
    let (socket, journal) = (moved(socket), moved(journal));
    if plain(DUP3, [socket, 0]) != 0
        || plain(DUP3, [journal, 1]) != 1
        || plain(DUP3, [socket, 2]) != 2
    {
        return 1;
    }
    // Our copies of the caller's descriptors would keep other runs' pipes open. Where a container
    // denies this call, executing at once closes them.
    if plain(CLOSE_RANGE, [3, u32::MAX as usize]) == 0 {
        let (mut poll, mut timeout, mut byte) = (POLLIN << 32, [0, DORMANT_NANOSECONDS], 0u8);
        // SAFETY: these are a writable `struct pollfd` for descriptor 0, and a `struct timespec`.
        let is_ready =
            unsafe { call(PPOLL, [(&raw mut poll) as usize, 1, (&raw mut timeout) as usize]) } == 1;
        // SAFETY: the one byte is writable.
        if is_ready && unsafe { call(READ, [0, (&raw mut byte) as usize, 1]) } == 1 {
            return 0;
        }
    }
    execute(executable);
    1
}

fn execute(mut executable: &[u8]) {
    const MFD_CLOEXEC: usize = 0x1;
    const MFD_EXEC: usize = 0x10;
    const AT_EMPTY_PATH: usize = 0x1000;
    let name = c"git-watcher".as_ptr() as usize;
    // SAFETY: the name is terminated.
    let create = |flags| unsafe { call(MEMFD_CREATE, [name, flags]) };
    // Kernels before 6.3 do not know the flag, and need none.
    let file = match create(MFD_CLOEXEC | MFD_EXEC) {
        ..0 => create(MFD_CLOEXEC),
        file => file,
    } as usize;
    while !executable.is_empty() {
        // SAFETY: the bytes are readable for that length.
        let count = unsafe { call(WRITE, [file, executable.as_ptr() as usize, executable.len()]) };
        let Some(rest) = executable.get(count as usize..).filter(|_| count > 0) else { return };
        executable = rest;
    }
    let (args, empty) = ([name, 0], c"".as_ptr() as usize);
    let (args, environment) = (args.as_ptr() as usize, args[1..].as_ptr() as usize);
    // SAFETY: the strings are terminated, and both lists end with a null pointer.
    unsafe { call(EXECVEAT, [file, empty, args, environment, AT_EMPTY_PATH]) };
}

/// Sets this thread's blocked signals, and returns those before.
fn block_signals(signals: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut before = 0u64;
    // SAFETY: both sets have the 8 bytes that are given as their size.
    unsafe {
        call(
            RT_SIGPROCMASK,
            [SIG_SETMASK, (&raw const signals) as usize, (&raw mut before) as usize, 8],
        )
    };
    before
}

/// A call that takes no pointer, or only null ones.
fn plain<const N: usize>(number: Call, args: [usize; N]) -> isize {
    // SAFETY: it touches no memory of ours, and closes descriptors only in the new process.
    unsafe { call(number, args) }
}

/// The call's result, or its error number negated.
///
/// # Safety
///
/// Each pointer among `args` must be valid for what the call does with it.
unsafe fn call<const N: usize>(number: Call, args: [usize; N]) -> isize {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    let result;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for the arguments; the kernel clobbers only rcx and r11.
    unsafe {
        asm!("syscall", inlateout("rax") number[0] => result, in("rdi") arg(0), in("rsi") arg(1),
            in("rdx") arg(2), in("r10") arg(3), in("r8") arg(4), lateout("rcx") _, lateout("r11") _,
            options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller vouches for the arguments; the kernel changes only x0.
    unsafe {
        asm!("svc 0", in("x8") number[1], inlateout("x0") arg(0) => result, in("x1") arg(1),
            in("x2") arg(2), in("x3") arg(3), in("x4") arg(4), options(nostack));
    }
    result
}
