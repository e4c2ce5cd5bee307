//! What is denied, and why. A call that no row matches is allowed.

use super::Arch;
use super::Group::{self, *};

/// The last call that was reviewed (`file_setattr`). Later ones, and all of x32, get ENOSYS.
pub(super) const LAST_REVIEWED: u32 = 469;

/// What becomes of a call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// It fails with this error. With 0 it does nothing, and seems to succeed.
    Fail(u32),
    /// It waits for this act of the broker, with these sources for the act's arguments.
    Broker(i16, &'static [i16]),
}

/// One rule: `action` applies to `call` if every test holds.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) group: Group,
    #[cfg_attr(not(test), expect(dead_code, reason = "tests check the numbers against it"))]
    pub(super) call: &'static str,
    pub(super) x86_64: u32,
    pub(super) aarch64: u32,
    pub(super) tests: &'static [Test],
    pub(super) action: Action,
}

/// Whether 32 bits of an argument, under `mask`, are `value` (or, without `equal`, are not).
#[derive(Clone, Copy, Debug)]
pub(super) struct Test {
    /// Argument N has the words 2N (low) and 2N + 1 (high).
    pub(super) word: u32,
    pub(super) mask: u32,
    pub(super) value: u32,
    pub(super) equal: bool,
}

impl Row {
    pub(super) fn number(&self, arch: Arch) -> Option<u32> {
        Some(if arch == Arch::X86_64 { self.x86_64 } else { self.aarch64 }).filter(|&n| n != NONE)
    }
}

/// The kernel reads these arguments as 32 bits, so the upper half must not be compared.
pub(super) const fn is(arg: u32, value: u32) -> Test {
    masked(arg, !0, value)
}

pub(super) const fn masked(arg: u32, mask: u32, value: u32) -> Test {
    Test { word: arg * 2, mask, value, equal: true }
}

pub(super) const fn not(test: Test) -> Test {
    Test { equal: false, ..test }
}

pub(super) const fn upper(test: Test) -> Test {
    Test { word: test.word + 1, ..test }
}

pub(super) const NONE: u32 = u32::MAX;
const NOTHING: u32 = 0;
const EPERM: u32 = 1;
const EACCES: u32 = 13;
const EBUSY: u32 = 16;
const EINVAL: u32 = 22;
pub(super) const ENOSYS: u32 = 38;
const EPROTONOSUPPORT: u32 = 93;
const EOPNOTSUPP: u32 = 95;
const EAFNOSUPPORT: u32 = 97;
const NEWUSER: u32 = 0x1000_0000;
const UNIX: u32 = 1;
const INET: u32 = 2;
const INET6: u32 = 10;
const NETLINK: u32 = 16;
const STREAM: u32 = 1;
const SEQPACKET: u32 = 5;
const TCP: u32 = 6;
const FASTOPEN: u32 = 0x2000_0000;
const TRUNC: u32 = 0o1000;

macro_rules! rows {
    ($($group:ident: $call:ident $x86_64:tt $aarch64:tt $(if [$($test:expr),*])? => $errno:ident;)*) => {
        &[$(Row {
            group: $group,
            call: stringify!($call),
            x86_64: $x86_64,
            aarch64: $aarch64,
            tests: &[$($($test),*)?],
            action: Action::Fail($errno),
        }),*]
    };
}

pub(super) const ROWS: &[Row] = rows! {
    // A user namespace brings capabilities back.
    Privileges: clone 56 220 if [masked(0, NEWUSER, NEWUSER)] => EPERM;
    Privileges: unshare 272 97 if [masked(0, NEWUSER, NEWUSER)] => EPERM;
    Privileges: setns 308 268 => EPERM;
    // Its flags are behind a pointer. On ENOSYS, libc falls back to `clone`.
    Privileges: clone3 435 435 => ENOSYS;
    // These need a capability too; the filter is a second lock on the view.
    Privileges: mount 165 40 => EPERM;
    Privileges: umount2 166 39 => EPERM;
    Privileges: pivot_root 155 41 => EPERM;
    Privileges: chroot 161 51 => EPERM;
    Privileges: open_tree 428 428 => EPERM;
    Privileges: move_mount 429 429 => EPERM;
    Privileges: fsopen 430 430 => EPERM;
    Privileges: fsconfig 431 431 => EPERM;
    Privileges: fsmount 432 432 => EPERM;
    Privileges: fspick 433 433 => EPERM;
    Privileges: mount_setattr 442 442 => EPERM;
    Privileges: open_tree_attr 467 467 => EPERM;
    // Opens a file with no path, and so past every mask.
    Privileges: open_by_handle_at 304 265 => EPERM;
    // The caller's keyrings, with its tickets and passwords, are inherited.
    Privileges: add_key 248 217 => ENOSYS;
    Privileges: request_key 249 218 => ENOSYS;
    Privileges: keyctl 250 219 => ENOSYS;
    // These see the host, and are the usual first step of a kernel exploit.
    Privileges: bpf 321 280 => EPERM;
    Privileges: perf_event_open 298 241 => EPERM;
    Privileges: userfaultfd 323 282 => EPERM;
    Privileges: syslog 103 116 => EPERM;

    // TIOCSTI types, TIOCLINUX pastes, and TIOCSETD puts other kernel code on the line.
    Terminal: ioctl 16 29 if [is(1, 0x5412)] => EPERM;
    Terminal: ioctl 16 29 if [is(1, 0x541c)] => EPERM;
    Terminal: ioctl 16 29 if [is(1, 0x5423)] => EPERM;

    // F_SETLEASE and F_SETDELEG need only a descriptor for reading. This is the answer of a file
    // system that has no leases, which callers do without.
    Leases: fcntl 72 25 if [is(1, 1024)] => EINVAL;
    Leases: fcntl 72 25 if [is(1, 1040)] => EINVAL;

    // A ring makes sockets, and much else, with no system call to filter.
    OddSockets: io_uring_setup 425 425 => ENOSYS;
    OddSockets: io_uring_enter 426 426 => ENOSYS;
    OddSockets: io_uring_register 427 427 => ENOSYS;
    // Some families, such as vsock, reach out of a network namespace.
    OddSockets: socket 41 198
        if [not(is(0, UNIX)), not(is(0, INET)), not(is(0, INET6)), not(is(0, NETLINK))] => EAFNOSUPPORT;
    OddSockets: socketpair 53 199 if [not(is(0, UNIX))] => EAFNOSUPPORT;
    // Listing interfaces needs the routing protocol; others carry messages between processes.
    OddSockets: socket 41 198 if [is(0, NETLINK), not(is(2, 0))] => EPROTONOSUPPORT;

    // Landlock's port rules know no addresses, and miss MPTCP and unbound listeners.
    Internet: socket 41 198 if [is(0, INET)] => EACCES;
    Internet: socket 41 198 if [is(0, INET6)] => EACCES;

    // A connected pair stays connected, unless it is a datagram pair, which can send anywhere.
    UnixSockets: socket 41 198 if [is(0, UNIX)] => EACCES;
    UnixSockets: socketpair 53 199
        if [not(masked(1, 0xf, STREAM)), not(masked(1, 0xf, SEQPACKET))] => EACCES;

    // Ids can be guessed, so using an object is denied as well as finding one. PostgreSQL takes EACCES
    // to mean "try the next key", for ever. After this error callers stop, or use something else.
    IpcObjects: shmget 29 194 => ENOSYS;
    IpcObjects: shmat 30 196 => ENOSYS;
    IpcObjects: shmctl 31 195 => ENOSYS;
    IpcObjects: semget 64 190 => ENOSYS;
    IpcObjects: semop 65 193 => ENOSYS;
    IpcObjects: semctl 66 191 => ENOSYS;
    IpcObjects: semtimedop 220 192 => ENOSYS;
    IpcObjects: msgget 68 186 => ENOSYS;
    IpcObjects: msgsnd 69 189 => ENOSYS;
    IpcObjects: msgrcv 70 188 => ENOSYS;
    IpcObjects: msgctl 71 187 => ENOSYS;
    IpcObjects: mq_open 240 180 => EACCES;
    IpcObjects: mq_unlink 241 181 => EACCES;

    // Landlock's signal scope covers none of these, and a CPU limit kills. Id 0 is the caller.
    OtherProcesses: prlimit64 302 261 if [not(is(0, 0)), not(is(2, 0))] => EPERM;
    OtherProcesses: prlimit64 302 261 if [not(is(0, 0)), upper(not(is(2, 0)))] => EPERM;
    OtherProcesses: setpriority 141 140 if [not(is(0, 0))] => EPERM;
    OtherProcesses: setpriority 141 140 if [not(is(1, 0))] => EPERM;
    OtherProcesses: ioprio_set 251 30 if [not(is(0, 1))] => EPERM;
    OtherProcesses: ioprio_set 251 30 if [not(is(1, 0))] => EPERM;
    OtherProcesses: sched_setparam 142 118 if [not(is(0, 0))] => EPERM;
    OtherProcesses: sched_setscheduler 144 119 if [not(is(0, 0))] => EPERM;
    OtherProcesses: sched_setaffinity 203 122 if [not(is(0, 0))] => EPERM;
    OtherProcesses: sched_setattr 314 274 if [not(is(0, 0))] => EPERM;

    // Access modes 0 and 3 ask for no write right, and O_TRUNC empties the file all the same.
    Truncation: truncate 76 45 => EACCES;
    Truncation: open 2 NONE if [masked(1, TRUNC | 3, TRUNC)] => EACCES;
    Truncation: open 2 NONE if [masked(1, TRUNC | 3, TRUNC | 3)] => EACCES;
    Truncation: openat 257 56 if [masked(2, TRUNC | 3, TRUNC)] => EACCES;
    Truncation: openat 257 56 if [masked(2, TRUNC | 3, TRUNC | 3)] => EACCES;
    // Its flags are behind a pointer.
    Truncation: openat2 437 437 => ENOSYS;

    UnixDatagrams: socket 41 198
        if [is(0, UNIX), not(masked(1, 0xf, STREAM)), not(masked(1, 0xf, SEQPACKET))] => EACCES;
    UnixDatagrams: socketpair 53 199
        if [not(masked(1, 0xf, STREAM)), not(masked(1, 0xf, SEQPACKET))] => EACCES;

    // Go tries MPTCP first, and goes on after this error.
    OddInternet: socket 41 198
        if [not(is(0, UNIX)), not(is(0, NETLINK)), not(masked(1, 0xf, STREAM))] => EPROTONOSUPPORT;
    OddInternet: socket 41 198
        if [not(is(0, UNIX)), not(is(0, NETLINK)), not(is(2, 0)), not(is(2, TCP))] => EPROTONOSUPPORT;
    // TCP Fast Open connects as it sends.
    OddInternet: sendto 44 206 if [masked(3, FASTOPEN, FASTOPEN)] => EOPNOTSUPP;
    OddInternet: sendmsg 46 211 if [masked(2, FASTOPEN, FASTOPEN)] => EOPNOTSUPP;
    OddInternet: sendmmsg 307 269 if [masked(3, FASTOPEN, FASTOPEN)] => EOPNOTSUPP;

    // Once the broker has died, a listener of the command's own could let every call continue.
    Evasion: seccomp 317 277 if [is(0, 1), masked(1, 8, 8)] => EBUSY;
    // The broker cannot read a process that is not dumpable. All in a run trust each other.
    Evasion: prctl 157 167 if [is(0, 4), is(1, 0)] => NOTHING;

    // Callers fall back to the older calls.
    OddMetadata: setxattrat 463 463 => ENOSYS;
    OddMetadata: removexattrat 466 466 => ENOSYS;
    OddMetadata: file_setattr 469 469 => ENOSYS;
    // These need no descriptor that is open for writing. Generation numbers (generic and ext4),
    // encryption, verity, ext4's extents, and FAT's attributes.
    OddMetadata: ioctl 16 29 if [masked(1, 0xc000_ffff, 0x4000_7602)] => EPERM;
    OddMetadata: ioctl 16 29 if [masked(1, 0xc000_ffff, 0x4000_6604)] => EPERM;
    OddMetadata: ioctl 16 29 if [is(1, 0x800c_6613)] => EPERM;
    OddMetadata: ioctl 16 29 if [is(1, 0x4080_6685)] => EPERM;
    OddMetadata: ioctl 16 29 if [is(1, 0x6609)] => EPERM;
    OddMetadata: ioctl 16 29 if [is(1, 0x4004_7211)] => EPERM;
    // Btrfs makes and removes subvolumes that way. Cloning needs a writable descriptor.
    OddMetadata: ioctl 16 29
        if [masked(1, 0x4000_ff00, 0x4000_9400), not(is(1, 0x4004_9409)), not(is(1, 0x4020_940d))] => EPERM;

    // F_SETOWN_EX, FIOSETOWN and SIOCSPGRP name, behind a pointer, who gets a file's signals.
    OddSignals: fcntl 72 25 if [is(1, 15)] => EPERM;
    OddSignals: ioctl 16 29 if [is(1, 0x8901)] => EPERM;
    OddSignals: ioctl 16 29 if [is(1, 0x8902)] => EPERM;
    // O_ASYNC and FIOASYNC on a terminal aim its signals at whoever is in its foreground.
    OddSignals: fcntl 72 25 if [is(1, 4), masked(2, 0o20_000, 0o20_000)] => EPERM;
    OddSignals: ioctl 16 29 if [is(1, 0x5452)] => EPERM;

    // Landlock asks no right for access mode 3, which is enough to control a device.
    ControlOnly: open 2 NONE if [masked(1, 3, 3)] => EACCES;
    ControlOnly: openat 257 56 if [masked(2, 3, 3)] => EACCES;
    ControlOnly: openat2 437 437 => ENOSYS;

    // The init has the command's user id. A limit could end it, and a priority starve it.
    Init: prlimit64 302 261 if [is(0, 1), not(is(2, 0))] => EPERM;
    Init: prlimit64 302 261 if [is(0, 1), upper(not(is(2, 0)))] => EPERM;
    Init: setpriority 141 140 if [not(is(0, 0))] => EPERM;
    Init: setpriority 141 140 if [is(1, 1)] => EPERM;
    Init: sched_setscheduler 144 119 if [is(0, 1)] => EPERM;
    Init: sched_setattr 314 274 if [is(0, 1)] => EPERM;

    Bypass: openat2 437 437 => ENOSYS;
    // As on a kernel where it is switched off. Programs that confine themselves then do without.
    Bypass: landlock_create_ruleset 444 444 => EOPNOTSUPP;

    // TIOCGPTPEER. They open the terminal by its name instead.
    TerminalPeer: ioctl 16 29 if [is(1, 0x5441)] => EPERM;
};
