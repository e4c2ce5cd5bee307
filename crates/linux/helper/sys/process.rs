//! Processes, signals and clocks.

use core::arch::asm;
use core::ffi::CStr;

use super::file::O_CLOEXEC;
use super::{EINVAL, Fd, allocate, input, output, plain};
use crate::rt::{self, Errno, Result, nr, syscall};

pub const SIGKILL: usize = 9;
const SIGCHLD: usize = 17;
pub const SIGCONT: usize = 18;
pub const CLONE_VM: usize = 0x100;
pub const CLONE_FILES: usize = 0x400;
pub const CLONE_NEWNS: usize = 0x2_0000;
pub const CLONE_NEWUTS: usize = 0x400_0000;
pub const CLONE_NEWIPC: usize = 0x800_0000;
pub const CLONE_NEWUSER: usize = 0x1000_0000;
pub const CLONE_NEWNET: usize = 0x4000_0000;
pub const WNOHANG: usize = 1;
pub const WUNTRACED: usize = 2;
pub const WCONTINUED: usize = 8;
const WALL: usize = 0x4000_0000;

/// The id of a process, a thread, a process group or a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(u32);

impl Pid {
    /// To the calls that take an id, this means the caller.
    pub const SELF: Pid = Pid(0);
    /// The first process of our PID namespace.
    pub const FIRST: Pid = Pid(1);

    /// The kernel too reads only the lower 32 bits.
    pub fn new(number: usize) -> Self {
        Pid(number as u32)
    }

    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// Who gets a signal.
#[derive(Clone, Copy)]
pub enum Target {
    Process(Pid),
    Group(Pid),
    OwnGroup,
    /// Every other process of our PID namespace, if we are its first. Otherwise nobody.
    Namespace,
}

impl Target {
    /// As `kill` takes it. An id that would mean a wider target there gives `None`.
    fn number(self, own: impl FnOnce() -> Pid) -> Option<i32> {
        match self {
            Target::Process(Pid(pid)) => i32::try_from(pid).ok().filter(|&pid| pid > 0),
            Target::Group(Pid(group)) => Some(-i32::try_from(group).ok().filter(|&it| it > 1)?),
            Target::OwnGroup => Some(0),
            Target::Namespace => (own() == Pid::FIRST).then_some(-1),
        }
    }
}

/// Returns the child's id, and `None` in the child.
pub fn fork(flags: usize) -> Result<Option<Pid>> {
    if flags & CLONE_VM != 0 {
        return Err(EINVAL);
    }
    // SAFETY: the child gets its own copy of our memory, and there is no other thread.
    let child = unsafe { syscall(nr::CLONE, [flags | SIGCHLD]) }?;
    Ok((child != 0).then_some(Pid::new(child)))
}

/// Runs `work` in a child, and returns the child's id once that has executed a program or ended.
/// With `CLONE_VM` the child borrows our memory meanwhile, which saves copying it.
pub fn vfork<F: Fn()>(flags: usize, work: &F) -> Result<Pid> {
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
    rt::checked(result).map(Pid::new)
}

/// Waits for `child`, or for any. Returns its id and its wait status, or with `WNOHANG` perhaps none.
pub fn wait(child: Option<Pid>, options: usize) -> Result<Option<(Pid, u64)>> {
    let (child, mut status) = (child.map_or(usize::MAX, Pid::number), 0u32);
    // SAFETY: the status is a writable int, and the usage is null.
    let pid = unsafe { syscall(nr::WAIT4, [child, output(&mut status), options | WALL]) }?;
    Ok((pid != 0).then_some((Pid::new(pid), status.into())))
}

/// Asks without reaping.
pub fn is_child(pid: Pid) -> bool {
    const P_PID: usize = 1;
    const WEXITED: usize = 4;
    const WNOWAIT: usize = 0x0100_0000;
    let mut info = [0u64; 16];
    let args = [P_PID, pid.number(), output(&mut info), WEXITED | WNOWAIT | WALL | WNOHANG];
    // SAFETY: `info` is a writable `siginfo_t`, and the usage is null.
    unsafe { syscall(nr::WAITID, args) }.is_ok()
}

/// It fails only if the target has ended already.
pub fn kill(target: Target, signal: usize) {
    if let Some(target) = target.number(own_pid) {
        let _ = plain(nr::KILL, [target as usize, signal]);
    }
}

pub fn group_of(pid: Pid) -> Result<Pid> {
    plain(nr::GETPGID, [pid.number()]).map(Pid::new)
}

pub fn session_of(pid: Pid) -> Result<Pid> {
    plain(nr::GETSID, [pid.number()]).map(Pid::new)
}

pub fn own_pid() -> Pid {
    plain(nr::GETPID, []).map_or(Pid::SELF, Pid::new)
}

pub fn set_name(name: &CStr) -> Result {
    const PR_SET_NAME: usize = 15;
    // SAFETY: the name is terminated.
    unsafe { syscall(nr::PRCTL, [PR_SET_NAME, input(name)]) }
}

/// Ends this process if its parent is killed.
pub fn die_with_parent() -> Result<()> {
    const PR_SET_PDEATHSIG: usize = 1;
    super::prctl(PR_SET_PDEATHSIG, SIGKILL)
}

/// Makes this process the parent of every orphan among its descendants.
pub fn adopt_orphans() -> Result<()> {
    const PR_SET_CHILD_SUBREAPER: usize = 36;
    super::prctl(PR_SET_CHILD_SUBREAPER, 1)
}

pub fn new_session() -> Result {
    plain(nr::SETSID, [])
}

pub fn pidfd_open(pid: Pid) -> Result<Fd> {
    plain(nr::PIDFD_OPEN, [pid.number()]).map(Fd)
}

/// Before Linux 6.9 it works only for the first thread of a process.
pub fn pidfd_of_thread(thread: Pid) -> Result<Fd> {
    const PIDFD_THREAD: usize = 0o200;
    plain(nr::PIDFD_OPEN, [thread.number(), PIDFD_THREAD]).map(Fd).or_else(|_| pidfd_open(thread))
}

pub fn set_blocked_signals(mask: u64) -> Result {
    const SIG_SETMASK: usize = 2;
    // SAFETY: the mask is a signal set of the size given.
    unsafe { syscall(nr::RT_SIGPROCMASK, [SIG_SETMASK, input(&mask), 0, size_of_val(&mask)]) }
}

/// Gives each of `signals` its default action.
pub fn reset_signals(signals: core::ops::RangeInclusive<usize>) {
    let default = [0u64; 4];
    for signal in signals {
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

/// A limit that is lower already stays.
pub fn lower_limit(resource: usize, most: u64) -> Result<()> {
    set_limit_of(Pid::SELF, resource, limit_of(Pid::SELF, resource)?.map(|limit| limit.min(most)))
}

/// The soft and the hard limit.
pub fn limit_of(thread: Pid, resource: usize) -> Result<[u64; 2]> {
    let mut limit = [0; 2];
    // SAFETY: the new limit is null, and `limit` is a writable `struct rlimit64`.
    unsafe { syscall(nr::PRLIMIT64, [thread.number(), resource, 0, output(&mut limit)]) }?;
    Ok(limit)
}

pub fn set_limit_of(thread: Pid, resource: usize, limit: [u64; 2]) -> Result<()> {
    // SAFETY: `limit` is a `struct rlimit64`, and the old one is not asked for.
    unsafe { syscall(nr::PRLIMIT64, [thread.number(), resource, input(&limit)]) }.map(drop)
}

/// Raises our limit on open files as far as we may.
pub fn allow_many_files() {
    const RLIMIT_NOFILE: usize = 7;
    if let Ok([_, most]) = limit_of(Pid::SELF, RLIMIT_NOFILE) {
        let _ = set_limit_of(Pid::SELF, RLIMIT_NOFILE, [most, most]);
    }
}

/// A set of processors.
pub type Cores = [u64; 16];

pub fn cores_of(pid: Pid) -> Result<Cores> {
    let mut cores = Cores::default();
    // SAFETY: the set is writable for the size given.
    unsafe {
        syscall(nr::SCHED_GETAFFINITY, [pid.number(), size_of::<Cores>(), output(&mut cores)])
    }?;
    Ok(cores)
}

pub fn set_cores_of(pid: Pid, cores: &Cores) -> Result<()> {
    // SAFETY: the set is readable for the size given.
    unsafe { syscall(nr::SCHED_SETAFFINITY, [pid.number(), size_of::<Cores>(), input(cores)]) }
        .map(drop)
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
pub struct Pointers<'a>(&'a [usize]);

impl<'a> Pointers<'a> {
    pub fn new(strings: impl Iterator<Item = &'a CStr> + Clone) -> Result<Self> {
        let table = allocate(strings.clone().count() + 1)?;
        table.iter_mut().zip(strings).for_each(|(slot, string)| *slot = input(string));
        Ok(Pointers(table))
    }
}

/// Returns only on failure.
pub fn execute(path: &CStr, args: &Pointers<'_>, environment: &Pointers<'_>) -> Errno {
    // SAFETY: the path is terminated, and both tables end with a null and point to strings that
    // outlive them.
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

/// Gives `thread` back the cores that it was `allowed`. One that never chose its cores also gets
/// those that its cgroup gains later, so all are tried first.
pub fn restore_cores_of(thread: Pid, allowed: &Cores) -> Result<()> {
    set_cores_of(thread, &Cores::default().map(|_| !0))?;
    if cores_of(thread)? == *allowed { Ok(()) } else { set_cores_of(thread, allowed) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_can_turn_a_signal_into_one_for_everyone() {
        let number = |target: Target, own| target.number(|| Pid(own));
        for id in [0, u32::MAX, 1 << 31] {
            assert_eq!(number(Target::Process(Pid(id)), 1), None);
            assert_eq!(number(Target::Group(Pid(id)), 1), None);
        }
        assert_eq!([1, 2].map(|id| number(Target::Group(Pid(id)), 1)), [None, Some(-2)]);
        assert_eq!([1, 2].map(|own| number(Target::Namespace, own)), [Some(-1), None]);
    }
}
