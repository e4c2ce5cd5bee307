//! The calls that wait for the broker, and what it does for each.

use super::Duty::*;
use super::Group;
use super::table::{Action, NONE, Row, is, masked, not, upper};
use crate::broker::wire::ARG;
use crate::broker::wire::act::*;

const A: i16 = ARG;
const B: i16 = ARG + 1;
const C: i16 = ARG + 2;
const D: i16 = ARG + 3;
const E: i16 = ARG + 4;
const CWD: i16 = -100;
const NOFOLLOW: i16 = 0x100;
const REMOVEDIR: i16 = 0x200;
/// The access mode, `O_CREAT` and `O_TRUNC`.
const CHANGES: u32 = 0o1103;
const CREATE: i16 = 0o1101;
const MEMORY: i16 = 0;
const SEMAPHORES: i16 = 1;
const QUEUE: i16 = 2;

macro_rules! rows {
    ($($duty:ident: $call:ident $x86_64:tt $aarch64:tt $(if [$($test:expr),*])? => $act:ident($($arg:expr),*);)*) => {
        &[$(Row {
            group: Group::Broker($duty),
            call: stringify!($call),
            x86_64: $x86_64,
            aarch64: $aarch64,
            tests: &[$($($test),*)?],
            action: Action::Broker($act, &[$($arg),*]),
        }),*]
    };
}

/// `O_NOFOLLOW | O_CLOEXEC`, with which glibc's `shm_open` reads.
const SHM: u32 = if cfg!(target_arch = "aarch64") { 0o2_100_000 } else { 0o2_400_000 };
const PATH: u32 = 0o10_000_000;

/// `A` to `E` are the call's own arguments.
pub(super) const ROWS: &[Row] = rows! {
    Files: open 2 NONE if [not(masked(1, CHANGES, 0))] => OPEN(CWD, A, B, C);
    Files: openat 257 56 if [not(masked(2, CHANGES, 0))] => OPEN(A, B, C, D);
    Files: openat 257 56 if [is(2, SHM), is(0, CWD as u32)] => OPEN(A, B, C, D);
    Files: creat 85 NONE => OPEN(CWD, A, CREATE, B);
    Files: truncate 76 45 => TRUNCATE(CWD, A, 0, B);
    Files: mkdir 83 NONE => MKDIR(CWD, A, B);
    Files: mkdirat 258 34 => MKDIR(A, B, C);
    Files: mknod 133 NONE => MKNOD(CWD, A, B);
    Files: mknodat 259 33 => MKNOD(A, B, C);
    Files: symlink 88 NONE => SYMLINK(CWD, B, A);
    Files: symlinkat 266 36 => SYMLINK(B, C, A);
    Files: unlink 87 NONE => UNLINK(CWD, A, 0);
    Files: rmdir 84 NONE => UNLINK(CWD, A, REMOVEDIR);
    Files: unlinkat 263 35 => UNLINK(A, B, C);
    Files: rename 82 NONE => RENAME(CWD, A, CWD, B, 0);
    Files: renameat 264 38 => RENAME(A, B, C, D, 0);
    Files: renameat2 316 276 => RENAME(A, B, C, D, E);
    Files: link 86 NONE => LINK(CWD, A, CWD, B, 0);
    Files: linkat 265 37 => LINK(A, B, C, D, E);

    Settings: rename 82 NONE => PROPOSE(CWD, A, CWD, B);
    Settings: renameat 264 38 => PROPOSE(A, B, C, D);
    Settings: renameat2 316 276 => PROPOSE(A, B, C, D);

    Reads: open 2 NONE if [masked(1, PATH, 0)] => OPEN(CWD, A, B, C);
    Reads: openat 257 56 if [masked(2, PATH, 0)] => OPEN(A, B, C, D);

    Metadata: chmod 90 NONE => CHMOD(CWD, A, 0, B);
    Metadata: fchmod 91 52 => CHMOD(A, 0, 0, B);
    Metadata: fchmodat 268 53 => CHMOD(A, B, 0, C);
    Metadata: fchmodat2 452 452 => CHMOD(A, B, D, C);
    Metadata: chown 92 NONE => CHOWN(CWD, A, 0, B, C);
    Metadata: lchown 94 NONE => CHOWN(CWD, A, NOFOLLOW, B, C);
    Metadata: fchown 93 55 => CHOWN(A, 0, 0, B, C);
    Metadata: fchownat 260 54 => CHOWN(A, B, E, C, D);
    Metadata: utime 132 NONE => TIMES(CWD, A, 0, B, 0);
    Metadata: utimes 235 NONE => TIMES(CWD, A, 0, B, 1000);
    Metadata: futimesat 261 NONE => TIMES(A, B, 0, C, 1000);
    Metadata: utimensat 280 88 => TIMES(A, B, D, C, 1);
    Metadata: setxattr 188 5 => SET_XATTR(CWD, A, 0, B, C, D, E);
    Metadata: lsetxattr 189 6 => SET_XATTR(CWD, A, NOFOLLOW, B, C, D, E);
    Metadata: fsetxattr 190 7 => SET_XATTR(A, 0, 0, B, C, D, E);
    Metadata: removexattr 197 14 => REMOVE_XATTR(CWD, A, 0, B);
    Metadata: lremovexattr 198 15 => REMOVE_XATTR(CWD, A, NOFOLLOW, B);
    Metadata: fremovexattr 199 16 => REMOVE_XATTR(A, 0, 0, B);
    // FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR.
    Metadata: ioctl 16 29 if [is(1, 0x4008_6602)] => SET_FLAGS(A, 0, 0, B, C);
    Metadata: ioctl 16 29 if [is(1, 0x401c_5820)] => SET_FLAGS(A, 0, 0, B, C);

    Sockets: bind 49 200 => BIND(A, B, C);
    Sockets: listen 50 201 => LISTEN(A, B);
    Sockets: connect 42 203 => CONNECT(A, B, C);

    Signals: kill 62 129 => KILL(A, B, 0);
    Signals: rt_sigqueueinfo 129 138 => KILL(A, B, C);
    Signals: tkill 200 130 => KILL_THREAD(A, B, 0);
    Signals: tgkill 234 131 => KILL_THREAD(B, C, A);
    Signals: rt_tgsigqueueinfo 297 240 => KILL_THREAD(B, C, A);
    Signals: pidfd_send_signal 424 424 => KILL_BY_FD(A, B, C);
    // F_SETOWN.
    Signals: fcntl 72 25 if [is(1, 8), not(is(2, 0))] => OWN_THREAD(C);

    Threads: prlimit64 302 261 if [not(is(0, 0)), not(is(2, 0))] => OWN_THREAD(A);
    Threads: prlimit64 302 261 if [not(is(0, 0)), upper(not(is(2, 0)))] => OWN_THREAD(A);
    Threads: setpriority 141 140 if [is(0, 0), not(is(1, 0))] => OWN_THREAD(B);
    Threads: ioprio_set 251 30 if [is(0, 1), not(is(1, 0))] => OWN_THREAD(B);
    Threads: sched_setparam 142 118 if [not(is(0, 0))] => OWN_THREAD(A);
    Threads: sched_setscheduler 144 119 if [not(is(0, 0))] => OWN_THREAD(A);
    Threads: sched_setaffinity 203 122 if [not(is(0, 0))] => OWN_THREAD(A);
    Threads: sched_setattr 314 274 if [not(is(0, 0))] => OWN_THREAD(A);

    Objects: shmget 29 194 => GET_OBJECT(MEMORY, A, B, C);
    Objects: shmat 30 196 => USE_OBJECT(MEMORY, A, -1);
    Objects: shmctl 31 195 => USE_OBJECT(MEMORY, A, B);
    Objects: semget 64 190 => GET_OBJECT(SEMAPHORES, A, B, C);
    Objects: semop 65 193 => USE_OBJECT(SEMAPHORES, A, -1);
    Objects: semtimedop 220 192 => USE_OBJECT(SEMAPHORES, A, -1);
    Objects: semctl 66 191 => USE_OBJECT(SEMAPHORES, A, C);
    Objects: msgget 68 186 => GET_OBJECT(QUEUE, A, 0, B);
    Objects: msgsnd 69 189 => USE_OBJECT(QUEUE, A, -1);
    Objects: msgrcv 70 188 => USE_OBJECT(QUEUE, A, -1);
    Objects: msgctl 71 187 => USE_OBJECT(QUEUE, A, B);

    // A UDP socket with no flags is how Java and `ifconfig` ask. They get one that can send nothing.
    Interfaces: socket 41 198 if [is(0, 2), is(1, 2), is(2, 0)] => INTERFACES();
    Interfaces: socket 41 198 if [is(0, 10), is(1, 2), is(2, 0)] => INTERFACES();

    Nesting: landlock_create_ruleset 444 444 if [is(2, 0)] => RULESET(A, B);
    Nesting: landlock_restrict_self 446 446 => NEST();
};
