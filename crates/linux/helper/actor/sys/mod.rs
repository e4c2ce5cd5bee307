//! The actor's system calls, and the constants that both architectures share.
#![allow(unsafe_code, reason = "this is the actor's `sys` layer")]

pub mod ring;

use core::ffi::CStr;

use crate::rt::{Result, nr, syscall};

pub const O_RDONLY: usize = 0;
pub const O_WRONLY: usize = 1;
pub const O_RDWR: usize = 2;
/// The access mode that allows neither reading nor writing, only `ioctl`.
pub const O_CONTROL: usize = 3;
pub const O_CREAT: usize = 0o100;
pub const O_EXCL: usize = 0o200;
pub const O_NOCTTY: usize = 0o400;
pub const O_TRUNC: usize = 0o1000;
pub const O_APPEND: usize = 0o2000;
pub const O_NONBLOCK: usize = 0o4000;

pub const POLLIN: u32 = 1;

const CWD: isize = -100;
const SIGCHLD: usize = 17;
/// Where a bystander maps a page for others to write. No other program has anything there, so the
/// write is harmless if the pid names some other process.
const MAILBOX: usize = 0x3_7072_0000;

macro_rules! calls {
    ($($name:ident($($param:ident: $type:ty),*) = $number:ident($($arg:expr),*);)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "the arguments have many types")]
        pub fn $name($($param: $type),*) -> Result {
            // SAFETY: in each row a pointer comes from a reference that outlives the call, has the
            // size that the kernel uses, and is mutable if the kernel writes through it. No row
            // replaces or removes a mapping.
            unsafe { syscall(nr::$number, [$($arg as usize),*]) }
        }
    )*};
}

calls! {
    open(path: &CStr, flags: usize) = OPENAT(CWD, path.as_ptr(), flags, 0o600);
    // `how` is a `struct open_how`: flags, mode and rules for resolving.
    open2(path: &CStr, how: &[u64; 3]) = OPENAT2(CWD, path.as_ptr(), how.as_ptr(), 24);
    close(fd: usize) = CLOSE(fd);
    read(fd: usize, into: &mut [u8]) = READ(fd, into.as_mut_ptr(), into.len());
    write(fd: usize, bytes: &[u8]) = WRITE(fd, bytes.as_ptr(), bytes.len());
    pipe(ends: &mut [u32; 2]) = PIPE2(ends.as_mut_ptr());
    flock(fd: usize, operation: usize) = FLOCK(fd, operation);
    take_read_lease(fd: usize) = FCNTL(fd, 1024, 0);
    umask(mask: usize) = UMASK(mask);
    truncate(path: &CStr) = TRUNCATE(path.as_ptr(), 0);
    unlink(path: &CStr) = UNLINKAT(CWD, path.as_ptr());
    mkdir(path: &CStr) = MKDIRAT(CWD, path.as_ptr(), 0o700);
    rename(from: &CStr, to: &CStr) = RENAMEAT2(CWD, from.as_ptr(), CWD, to.as_ptr());
    link(from: &CStr, to: &CStr) = LINKAT(CWD, from.as_ptr(), CWD, to.as_ptr());
    symlink(target: &CStr, path: &CStr) = SYMLINKAT(target.as_ptr(), CWD, path.as_ptr());
    readlink(path: &CStr, into: &mut [u8]) =
        READLINKAT(CWD, path.as_ptr(), into.as_mut_ptr(), into.len());

    chmod(path: &CStr, mode: usize) = FCHMODAT(CWD, path.as_ptr(), mode);
    fchmod(fd: usize, mode: usize) = FCHMOD(fd, mode);
    chown_to_same(path: &CStr) = FCHOWNAT(CWD, path.as_ptr(), u32::MAX, u32::MAX);
    set_times(path: &CStr, times: &[u64; 4]) = UTIMENSAT(CWD, path.as_ptr(), times.as_ptr());
    set_xattr(path: &CStr, name: &CStr, value: &[u8]) =
        SETXATTR(path.as_ptr(), name.as_ptr(), value.as_ptr(), value.len());
    get_flags(fd: usize, flags: &mut [u64; 1]) = IOCTL(fd, 0x8008_6601_u32, flags.as_mut_ptr());
    set_flags(fd: usize, flags: &[u64; 1]) = IOCTL(fd, 0x4008_6602, flags.as_ptr());

    socket(family: usize, kind: usize, protocol: usize) = SOCKET(family, kind, protocol);
    unix_pair(kind: usize, ends: &mut [u32; 2]) = SOCKETPAIR(1, kind, 0, ends.as_mut_ptr());
    set_send_timeout(fd: usize, time: &[u64; 2]) = SETSOCKOPT(fd, 1, 21, time.as_ptr(), 16);
    reuse_address(fd: usize, on: &[u32; 1]) = SETSOCKOPT(fd, 1, 2, on.as_ptr(), 4);
    send_at_once(fd: usize, on: &[u32; 1]) = SETSOCKOPT(fd, 6, 1, on.as_ptr(), 4);
    bind(fd: usize, address: &[u8]) = BIND(fd, address.as_ptr(), address.len());
    listen(fd: usize) = LISTEN(fd, 4);
    accept(fd: usize) = ACCEPT(fd);
    connect(fd: usize, address: &[u8]) = CONNECT(fd, address.as_ptr(), address.len());
    send_to(fd: usize, bytes: &[u8], flags: usize, address: &[u8]) =
        SENDTO(fd, bytes.as_ptr(), bytes.len(), flags, address.as_ptr(), address.len());
    // With MSG_NOSIGNAL.
    send_quietly(fd: usize, bytes: &[u8]) = SENDTO(fd, bytes.as_ptr(), bytes.len(), 0x4000, 0, 0);
    shm_create() = SHMGET(0, 4096, 0o600);
    shm_attach(id: usize) = SHMAT(id, 0, 0);
    shm_remove(id: usize) = SHMCTL(id, 0, 0);
    mq_open(name: &CStr, flags: usize, attributes: &[u64; 8]) =
        MQ_OPEN(name.as_ptr(), flags, 0o600, attributes.as_ptr());
    mq_send(fd: usize, bytes: &[u8]) = MQ_TIMEDSEND(fd, bytes.as_ptr(), bytes.len());
    mq_receive(fd: usize, into: &mut [u8]) = MQ_TIMEDRECEIVE(fd, into.as_mut_ptr(), into.len());
    mq_unlink(name: &CStr) = MQ_UNLINK(name.as_ptr());
    // `entry` is a `struct pollfd`.
    poll(entry: &mut [u32; 2], time: &mut [u64; 2]) = PPOLL(entry.as_mut_ptr(), 1, time.as_mut_ptr());
    poll_two(entries: &mut [u32; 4], time: &mut [u64; 2]) = PPOLL(entries.as_mut_ptr(), 2, time.as_mut_ptr());

    add_key(name: &CStr, value: &[u8], keyring: usize) =
        ADD_KEY(c"user".as_ptr(), name.as_ptr(), value.as_ptr(), value.len(), keyring);
    // KEYCTL_GET_KEYRING_ID of KEY_SPEC_PROCESS_KEYRING, which makes it. No process inherits one.
    new_process_keyring() = KEYCTL(0, -2_isize, 1);
    update_key(key: usize, value: &[u8]) = KEYCTL(2, key, value.as_ptr(), value.len());
    // KEYCTL_SETPERM, with every right for the possessor and the user.
    share_key(key: usize) = KEYCTL(5, key, 0x3f3f_0000);
    // KEYCTL_READ with no buffer.
    key_size(key: usize) = KEYCTL(11, key);

    fork() = CLONE(SIGCHLD);
    wait(pid: usize, status: &mut [u32; 1]) = WAIT4(pid, status.as_mut_ptr());
    sleep(time: &mut [u64; 2]) = PPOLL(0, 0, time.as_mut_ptr());
    getpid() = GETPID();
    getppid() = GETPPID();
    geteuid() = GETEUID();
    getegid() = GETEGID();
    setsid() = SETSID();
    block_signals(set: &[u64; 1]) = RT_SIGPROCMASK(0, set.as_ptr(), 0, 8);
    pending_signals(set: &mut [u64; 1]) = RT_SIGPENDING(set.as_mut_ptr(), 8);
    kill(pid: usize, signal: usize) = KILL(pid, signal);
    tgkill(pid: usize, signal: usize) = TGKILL(pid, pid, signal);
    pidfd_open(pid: usize) = PIDFD_OPEN(pid);
    pidfd_signal(fd: usize, signal: usize) = PIDFD_SEND_SIGNAL(fd, signal);
    // RLIMIT_LOCKS, which no kernel since 2.4 enforces.
    get_limit(limit: &mut [u64; 2]) = PRLIMIT64(0, 10, 0, limit.as_mut_ptr());
    set_limit(pid: usize, limit: &[u64; 2]) = PRLIMIT64(pid, 10, limit.as_ptr());
    lift_limit(resource: usize, limit: &[u64; 2]) = PRLIMIT64(0, resource, limit.as_ptr());
    read_limit(resource: usize, limit: &mut [u64; 2]) = PRLIMIT64(0, resource, 0, limit.as_mut_ptr());
    // The sampled time that a limit on CPU time is compared with.
    cpu_time(time: &mut [u64; 2]) = CLOCK_GETTIME(-8_isize, time.as_mut_ptr());
    seek(fd: usize, offset: usize) = LSEEK(fd, offset, 0);
    // Anonymous and private: out of reach, or writable and with MAP_POPULATE.
    reserve(bytes: usize) = MMAP(0, bytes, 0, 0x22, usize::MAX);
    occupy(bytes: usize) = MMAP(0, bytes, 3, 0x8022, usize::MAX);
    get_priority() = GETPRIORITY(0, 0);
    set_nice(pid: usize, nice: isize) = SETPRIORITY(0, pid, nice);
    get_affinity(mask: &mut [u64; 128]) = SCHED_GETAFFINITY(0, 1024, mask.as_mut_ptr());
    set_affinity(pid: usize, mask: &[u64; 128]) = SCHED_SETAFFINITY(pid, 1024, mask.as_ptr());
    adopt_orphans() = PRCTL(36, 1);
    allow_any_tracer() = PRCTL(0x5961_6d61, usize::MAX);
    // Anonymous, private, and MAP_FIXED_NOREPLACE.
    map_mailbox() = MMAP(MAILBOX, 4096, 3, 0x10_0022, usize::MAX);
    take_terminal(fd: usize) = IOCTL(fd, 0x540e, 0);
    resize_terminal(fd: usize, size: &[u16; 4]) = IOCTL(fd, 0x5414, size.as_ptr());
    push_input(fd: usize, byte: &[u8; 1]) = IOCTL(fd, 0x5412, byte.as_ptr());

    no_new_privs() = PRCTL(39);
    capget(header: &mut [u32; 2], sets: &mut [u32; 6]) =
        CAPGET(header.as_mut_ptr(), sets.as_mut_ptr());
    unshare(flags: usize) = UNSHARE(flags);
    change_mount(path: &CStr, flags: usize) = MOUNT(0, path.as_ptr(), 0, flags);
    mount_setattr(path: &CStr, change: &[u64; 4]) =
        MOUNT_SETATTR(CWD, path.as_ptr(), 0, change.as_ptr(), 32);
}

/// Writes a byte to the mailbox of process `pid`.
pub fn poke(pid: usize) -> Result {
    let (local, remote) = ([b"x".as_ptr() as usize, 1], [MAILBOX, 1]);
    let args = [pid, local.as_ptr() as usize, 1, remote.as_ptr() as usize, 1];
    // SAFETY: both vectors and the local byte are readable, and no Rust value is at `MAILBOX`.
    unsafe { syscall(nr::PROCESS_VM_WRITEV, args) }
}

/// A page that other processes may write, and that stays mapped.
pub struct Page(*mut u8);

impl Page {
    pub fn mailbox() -> Result<Page> {
        map_mailbox().map(|address| Page(address as *mut u8))
    }

    pub fn segment(id: usize) -> Result<Page> {
        shm_attach(id).map(|address| Page(address as *mut u8))
    }

    pub fn mark(&self) {
        // SAFETY: the kernel mapped it writable, and nothing unmaps it.
        unsafe { self.0.write_volatile(1) }
    }

    pub fn is_marked(&self) -> bool {
        // SAFETY: the kernel mapped it readable, and nothing unmaps it.
        unsafe { self.0.read_volatile() != 0 }
    }
}
