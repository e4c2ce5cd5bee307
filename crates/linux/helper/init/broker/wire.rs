//! What the library tells the broker. Both compile this file.
#![allow(dead_code, reason = "each side uses its own half")]

/// What the broker does for a call, and the arguments that it takes. The library's table maps each
/// system call to one of these, so the broker knows no call numbers.
///
/// An object is three arguments: a directory's descriptor, a path, and `AT_` flags. With a null
/// path it is the descriptor's own file.
pub(crate) mod act {
    /// Directory, path, flags, mode.
    pub(crate) const OPEN: i16 = 1;
    /// Directory, path, mode.
    pub(crate) const MKDIR: i16 = 2;
    /// Directory, path, mode.
    pub(crate) const MKNOD: i16 = 3;
    /// Directory, path, text.
    pub(crate) const SYMLINK: i16 = 4;
    /// Directory, path, flags.
    pub(crate) const UNLINK: i16 = 5;
    /// Directory and path, twice, and flags.
    pub(crate) const RENAME: i16 = 6;
    /// The same.
    pub(crate) const LINK: i16 = 7;
    /// Object, length.
    pub(crate) const TRUNCATE: i16 = 8;
    /// Object, mode.
    pub(crate) const CHMOD: i16 = 9;
    /// Object, user, group.
    pub(crate) const CHOWN: i16 = 10;
    /// Object, two times, and the nanoseconds in their smaller unit (0 if they have none).
    pub(crate) const TIMES: i16 = 11;
    /// Object, name, value, size, flags.
    pub(crate) const SET_XATTR: i16 = 12;
    /// Object, name.
    pub(crate) const REMOVE_XATTR: i16 = 13;
    /// Object, request, argument.
    pub(crate) const SET_FLAGS: i16 = 14;
    /// Socket, address, length.
    pub(crate) const BIND: i16 = 15;
    /// Socket, backlog.
    pub(crate) const LISTEN: i16 = 16;
    /// Socket, address, length.
    pub(crate) const CONNECT: i16 = 17;
    /// Process or group, signal, information or null.
    pub(crate) const KILL: i16 = 18;
    /// Thread, signal, and its process or 0.
    pub(crate) const KILL_THREAD: i16 = 19;
    /// Descriptor, signal, information or null.
    pub(crate) const KILL_BY_FD: i16 = 20;
    /// A thread, which must be one of the caller's.
    pub(crate) const OWN_THREAD: i16 = 21;
    /// None: the caller is adding a Landlock layer of its own.
    pub(crate) const NEST: i16 = 22;
    /// The attributes of a ruleset that it is making for such a layer, and their size.
    pub(crate) const RULESET: i16 = 23;
    /// A kind of System V object (memory, semaphores or a queue, from 0), its key, size and flags.
    pub(crate) const GET_OBJECT: i16 = 24;
    /// Such a kind, an id, and a control command or -1.
    pub(crate) const USE_OBJECT: i16 = 25;
    /// None: the caller wants a socket with which to ask about interfaces.
    pub(crate) const INTERFACES: i16 = 26;
    /// As for `RENAME`, of which we heed only one onto a git config.
    pub(crate) const PROPOSE: i16 = 27;
}

/// The most arguments that an act takes.
pub(crate) const ARGS: usize = 7;
/// A row of the table is the call's number, the act, and where each argument comes from, as 16-bit
/// numbers. `ARG + n` stands for the call's argument `n`, and any other number for itself.
pub(crate) const ARG: i16 = 0x7000;

/// The kinds in the list of places. After each comes a length in four bytes, and then a path, unless
/// noted. Zones come parents first, and the deepest decides.
pub(crate) mod place {
    /// A zone that Landlock lets the command write.
    pub(crate) const GRANTED: u8 = b'G';
    /// A zone that only the broker can write, because a guard lies beneath it.
    pub(crate) const WITHHELD: u8 = b'W';
    /// A device that may be used, but not changed.
    pub(crate) const DEVICE: u8 = b'D';
    /// A zone that may not be changed.
    pub(crate) const CLOSED: u8 = b'C';
    /// Nor read.
    pub(crate) const HIDDEN: u8 = b'H';
    /// A Unix socket of the host that may be reached.
    pub(crate) const SOCKET: u8 = b's';
    /// A port of the host's 127.0.0.1 that may be reached, in decimal.
    pub(crate) const PORT: u8 = b'p';
    /// The directory that stands in for `/dev/shm`.
    pub(crate) const SHARED_MEMORY: u8 = b'm';
    /// A held git config, for which the command may propose a new text.
    pub(crate) const SETTINGS: u8 = b'g';
    /// The directory for the locks of those, where the broker sees to all files.
    pub(crate) const LOCKS: u8 = b'l';
}

/// What the kernel does by itself, and what else is asked for.
pub(crate) mod flag {
    /// Report denials.
    pub(crate) const TRACE: u64 = 1;
    /// Open what is only read, too: nothing else holds a hidden file that the host replaces.
    pub(crate) const READS: u64 = 2;
    /// The kernel denies truncation where it denies writing.
    pub(crate) const KERNEL_TRUNCATES: u64 = 4;
    /// The kernel lets a file move between granted directories.
    pub(crate) const KERNEL_MOVES: u64 = 8;
    /// The kernel keeps the host's abstract sockets out of reach.
    pub(crate) const KERNEL_SCOPES: u64 = 16;
    /// `/dev/pts` is the host's.
    pub(crate) const TERMINALS: u64 = 32;
}

/// Which IP addresses are in reach.
pub(crate) mod reach {
    pub(crate) const ALL: u64 = 0;
    /// All, in a network namespace that leads nowhere.
    pub(crate) const NAMESPACE: u64 = 1;
    pub(crate) const LOOPBACK: u64 = 2;
    /// The run's own servers, and the listed ports.
    pub(crate) const OWN: u64 = 3;
}

/// What a reported denial is about, and the bytes that follow the report.
pub(crate) mod denied {
    /// A real path.
    pub(crate) const WRITE: u64 = 1;

    /// A real path, or a NUL and an abstract name.
    pub(crate) const SOCKET: u64 = 3;
    /// An IPv6 address, into which IPv4 is mapped, and a big-endian port.
    pub(crate) const ADDRESS: u64 = 4;
    /// The real path of a name that was to be made, moved or removed.
    pub(crate) const ENTRY: u64 = 5;
    /// The same, for a new directory.
    pub(crate) const DIRECTORY: u64 = 6;
    /// Added to a kind: the path is as the command wrote it, and leads nowhere in its view.
    pub(crate) const UNSEEN: u64 = 8;
    /// The most that follow a report.
    pub(crate) const MAX_BYTES: usize = 4608;
}
