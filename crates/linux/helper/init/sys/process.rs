//! Processes, signals and clocks.

use core::arch::asm;
use core::ffi::CStr;

use super::file::O_CLOEXEC;
use super::{EINVAL, Fd, allocate, input, output, plain};
use crate::rt::{self, Errno, Result, nr, syscall};

pub const SIGKILL: usize = 9;
const SIGCHLD: usize = 17;
pub const CLONE_VM: usize = 0x100;
pub const CLONE_FILES: usize = 0x400;
pub const WNOHANG: usize = 1;

/// Returns the child's id, and 0 in the child.
pub fn fork(flags: usize) -> Result {
    if flags & CLONE_VM != 0 {
        return Err(EINVAL);
    }
    // SAFETY: the child gets its own copy of our memory, and there is no other thread.
    unsafe { syscall(nr::CLONE, [flags | SIGCHLD]) }
}

/// Runs `work` in a child, and returns the child's id once that has executed a program or ended.
/// With `CLONE_VM` the child borrows our memory meanwhile, which saves copying it.
pub fn vfork<F: Fn()>(flags: usize, work: &F) -> Result {
    const CLONE_VFORK: usize = 0x4000;
    extern "C" fn enter<F: Fn()>(work: &F) -> ! {
        work();
        rt::exit(125)
    }
    let (flags, entry) = (flags | CLONE_VFORK | SIGCHLD, enter::<F> as extern "C" fn(&F) -> !);
    let result: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: we are suspended while the child runs. It uses only the stack below ours and a
    // shared reference, and never returns. No signal has a handler.
    unsafe {
        asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r13", "call r12", "2:",
            inlateout("rax") nr::CLONE => result, in("rdi") flags, in("rsi") 0usize,
            in("r12") entry, in("r13") work, lateout("rcx") _, lateout("r11") _);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        asm!("svc 0", "cbnz x0, 2f", "mov x0, x10", "blr x9", "2:", in("x8") nr::CLONE,
            inlateout("x0") flags => result, in("x1") 0usize, in("x9") entry, in("x10") work);
    }
    rt::checked(result)
}

/// Returns the child's id (0 if none has ended yet) and its wait status.
pub fn wait(pid: isize, options: usize) -> Result<(usize, u64)> {
    const ALL_KINDS: usize = 0x4000_0000;
    let mut status = 0u32;
    // SAFETY: the status is a writable int, and the usage is null.
    let pid =
        unsafe { syscall(nr::WAIT4, [pid as usize, output(&mut status), options | ALL_KINDS]) }?;
    Ok((pid, status.into()))
}

/// Asks without reaping.
pub fn is_child(pid: isize) -> bool {
    const P_PID: usize = 1;
    const EXITED_NOWAIT_ALL: usize = 4 | 0x0100_0000 | 0x4000_0000;
    let mut info = [0u64; 16];
    let args = [P_PID, pid as usize, output(&mut info), EXITED_NOWAIT_ALL | WNOHANG];
    // SAFETY: `info` is a writable `siginfo_t`, and the usage is null.
    unsafe { syscall(nr::WAITID, args) }.is_ok()
}

/// It fails only if the target has ended already.
pub fn kill(pid: isize, signal: usize) {
    let _ = plain(nr::KILL, [pid as usize, signal]);
}

pub fn group_of(pid: isize) -> Result {
    plain(nr::GETPGID, [pid as usize])
}

pub fn session_of(pid: usize) -> Result {
    plain(nr::GETSID, [pid])
}

pub fn own_session() -> Result {
    plain(nr::GETSID, [])
}

pub fn own_pid() -> usize {
    plain(nr::GETPID, []).unwrap_or(0)
}

pub fn set_name(name: &CStr) -> Result {
    const PR_SET_NAME: usize = 15;
    // SAFETY: the name is terminated.
    unsafe { syscall(nr::PRCTL, [PR_SET_NAME, input(name)]) }
}

pub fn new_session() -> Result {
    plain(nr::SETSID, [])
}

pub fn pidfd_open(pid: usize) -> Result<Fd> {
    plain(nr::PIDFD_OPEN, [pid]).map(Fd)
}

pub fn set_blocked_signals(mask: u64) -> Result {
    const SIG_SETMASK: usize = 2;
    // SAFETY: the mask is a signal set of the size given.
    unsafe { syscall(nr::RT_SIGPROCMASK, [SIG_SETMASK, input(&mask), 0, size_of_val(&mask)]) }
}

/// glibc's `posix_spawn` leaves its own two signals ignored, whatever it is asked.
pub fn reset_reserved_signals() {
    let default = [0u64; 4];
    for signal in [32, 33] {
        // SAFETY: `default` is a `struct sigaction` for SIG_DFL, with a mask of the size given.
        let _ = unsafe { syscall(nr::RT_SIGACTION, [signal, input(&default), 0, 8]) };
    }
}

/// A descriptor that can be read whenever a child has ended.
pub fn child_exits() -> Result<Fd> {
    let mask = 1u64 << (SIGCHLD - 1);
    // SAFETY: the mask is a signal set of the size given.
    unsafe { syscall(nr::SIGNALFD4, [usize::MAX, input(&mask), size_of_val(&mask), O_CLOEXEC]) }
        .map(Fd)
}

/// The soft and the hard limit. Thread 0 is the caller.
pub fn limit_of(thread: usize, resource: usize) -> Result<[u64; 2]> {
    let mut limit = [0; 2];
    // SAFETY: the new limit is null, and `limit` is a writable `struct rlimit64`.
    unsafe { syscall(nr::PRLIMIT64, [thread, resource, 0, output(&mut limit)]) }?;
    Ok(limit)
}

pub fn set_limit_of(thread: usize, resource: usize, limit: [u64; 2]) -> Result<()> {
    // SAFETY: `limit` is a `struct rlimit64`, and the old one is not asked for.
    unsafe { syscall(nr::PRLIMIT64, [thread, resource, input(&limit)]) }.map(drop)
}

/// A set of processors.
pub type Cores = [u64; 16];

pub fn cores_of(pid: usize) -> Result<Cores> {
    let mut cores = Cores::default();
    // SAFETY: the set is writable for the size given.
    unsafe { syscall(nr::SCHED_GETAFFINITY, [pid, size_of::<Cores>(), output(&mut cores)]) }?;
    Ok(cores)
}

pub fn set_cores_of(pid: usize, cores: &Cores) -> Result<()> {
    // SAFETY: the set is readable for the size given.
    unsafe { syscall(nr::SCHED_SETAFFINITY, [pid, size_of::<Cores>(), input(cores)]) }.map(drop)
}

pub fn own_core() -> Result {
    let mut core = 0u32;
    // SAFETY: `core` is a writable int, and the other pointers are null.
    unsafe { syscall(nr::GETCPU, [output(&mut core)]) }?;
    Ok(core as usize)
}

/// Monotonic time in microseconds.
pub fn now() -> u64 {
    const CLOCK_MONOTONIC: usize = 1;
    let mut time = [0u64; 2];
    // SAFETY: `time` is a writable `struct timespec`.
    let _ = unsafe { syscall(nr::CLOCK_GETTIME, [CLOCK_MONOTONIC, output(&mut time)]) };
    time[0] * 1_000_000 + time[1] / 1000
}

/// CPU time in microseconds of all that were reaped, and the largest resident set in KiB.
pub fn usage_of_children() -> (u64, u64) {
    const RUSAGE_CHILDREN: usize = usize::MAX;
    let mut usage = [0u64; 18];
    // SAFETY: `usage` is a writable `struct rusage`.
    let _ = unsafe { syscall(nr::GETRUSAGE, [RUSAGE_CHILDREN, output(&mut usage)]) };
    ((usage[0] + usage[2]) * 1_000_000 + usage[1] + usage[3], usage[4])
}

/// A null-terminated array of strings.
pub struct Pointers(&'static [usize]);

impl Pointers {
    pub fn new(strings: impl Iterator<Item = &'static CStr> + Clone) -> Result<Self> {
        let table = allocate(strings.clone().count() + 1)?;
        table.iter_mut().zip(strings).for_each(|(slot, string)| *slot = input(string));
        Ok(Pointers(table))
    }
}

/// Returns only on failure.
pub fn execute(path: &CStr, args: &Pointers, environment: &Pointers) -> Errno {
    // SAFETY: the path is terminated, and both tables end with a null and point to strings that
    // are never freed.
    let result = unsafe { syscall(nr::EXECVE, [input(path), input(args.0), input(environment.0)]) };
    result.err().unwrap_or(EINVAL)
}

pub fn unshare(namespaces: usize) -> Result<()> {
    plain(nr::UNSHARE, [namespaces]).map(drop)
}

pub fn join_namespace(process: &Fd, kind: usize) -> Result<()> {
    plain(nr::SETNS, [process.0, kind]).map(drop)
}

/// The reading end, then the writing end.
pub fn pipe() -> Result<[Fd; 2]> {
    let mut ends = [0u32; 2];
    // SAFETY: `ends` is two writable ints.
    unsafe { syscall(nr::PIPE2, [output(&mut ends), O_CLOEXEC]) }?;
    Ok(ends.map(|end| Fd(end as usize)))
}
