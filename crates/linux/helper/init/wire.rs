//! What the library and the init say to each other. Both compile this file.
//!
//! They share one stream socket. The library sends a recipe (its length as eight bytes, then its
//! records) and later orders of two bytes each. The init answers with reports. Numbers are
//! little-endian.
#![allow(dead_code, reason = "each side uses its own half")]

/// The init's descriptor for the socket.
pub(crate) const CONTROL_FD: usize = 3;

/// A record is five numbers (operation, `x`, `y`, and the lengths of `a` and `b`), then `a` and
/// `b`, each with a NUL after it.
pub(crate) const RECORD_HEADER: usize = 40;

/// Operations, with the fields that each reads.
pub(crate) mod op {
    /// Close every descriptor from `x` up, but for the caller's pidfd.
    pub(crate) const CLOSE_INHERITED: u64 = 1;
    /// End the tree when process `x` ends.
    pub(crate) const WATCH_CALLER: u64 = 2;
    /// Continue in a child in the new namespaces `x`. A new network has its loopback up.
    pub(crate) const ISOLATE: u64 = 3;
    /// Write `b` to the file `a`.
    pub(crate) const WRITE_FILE: u64 = 4;
    pub(crate) const ADOPT_ORPHANS: u64 = 5;
    /// Enter the new namespaces `x` in this process.
    pub(crate) const UNSHARE: u64 = 6;
    pub(crate) const BEGIN_VIEW: u64 = 7;
    /// Make `a` on the stage, with the file type and permissions `x`. A link's text is `b`.
    pub(crate) const STAGE: u64 = 8;
    /// Mount `a` at `b`, with the mount attributes `x` and the `mount` flags `y`.
    pub(crate) const MOUNT: u64 = 9;
    pub(crate) const ENTER_VIEW: u64 = 10;
    pub(crate) const REOPEN_NULL: u64 = 11;
    /// Begin a Landlock ruleset that handles the rights `x` and the scopes `y`.
    pub(crate) const RULESET: u64 = 12;
    /// Grant the rights `x` beneath `a`. Unless `y` is set, `a` must exist.
    pub(crate) const ALLOW: u64 = 13;
    /// Grant the rights `x` beneath each entry of `a`, but for the list of names `b`.
    pub(crate) const ALLOW_ENTRIES: u64 = 14;
    /// Grant the rights `x` on each standard stream that is a terminal.
    pub(crate) const ALLOW_TERMINAL: u64 = 15;
    pub(crate) const DROP_CAPABILITIES: u64 = 16;
    pub(crate) const NO_NEW_PRIVILEGES: u64 = 17;
    /// Install the seccomp program `a`.
    pub(crate) const FILTER: u64 = 18;
    /// Start in the directory `a`.
    pub(crate) const DIRECTORY: u64 = 19;
    /// The environment is the list `a`.
    pub(crate) const ENVIRONMENT: u64 = 20;
    /// Execute the first of the list `a` that exists, with the arguments `b`.
    pub(crate) const EXECUTE: u64 = 21;
    /// Check that `a` is the root of a mount and, unless `y` is 0, is inode `y` of device `x`.
    pub(crate) const VERIFY: u64 = 22;
    /// Check that we are the init of a PID namespace. Descriptor 4 is a pidfd of the caller, and
    /// 5 to 7 become the standard streams.
    pub(crate) const TAKE_OVER: u64 = 23;
    /// Make the mount at `a` read-only, if there is one.
    pub(crate) const SEAL: u64 = 24;
    /// Mount each symbolic link of the list `a` on itself.
    pub(crate) const HOLD_LINKS: u64 = 25;
    /// End the recipe's opening. The standard streams come next, with one byte, and then the rest
    /// of the recipe, with its own length. Records are counted on through both.
    pub(crate) const GO_ON: u64 = 26;

    /// Join the mount namespace that arrives on descriptor 0, mount `a` on itself read-only there,
    /// report `STARTED` and exit. See `order::LEND_VIEW`.
    pub(crate) const GUARD_AGAIN: u64 = 27;

    /// Lower the command's soft and hard limits on resource `x` to `y`.
    pub(crate) const LIMIT: u64 = 30;
    /// The command's process reports `JOINING`, answers one byte with another, which carries its
    /// credentials, and goes on after a second byte.
    pub(crate) const JOIN: u64 = 31;

    /// Take the gate, which comes with one byte after the recipe, and send `x` IPv4 sockets on it.
    pub(crate) const OPEN_GATE: u64 = 40;
    /// Wait for `gate::SERVING`.
    pub(crate) const AWAIT_GATE: u64 = 41;

    /// Make the terminal on stdio the controlling one, with the command as its foreground job.
    pub(crate) const TERMINAL: u64 = 50;

    /// Make the directory `a`, if the command's own confinement allows that.
    pub(crate) const MAKE_CACHE: u64 = 51;
    /// Like `RULESET`, for the broker's own layer.
    pub(crate) const BROKER_RULESET: u64 = 60;
    /// Be a broker with the flags `x`, the reach `y`, the places `a` and the table `b`, all as in
    /// `broker::wire`, and in the ruleset so far if there is one. The filter then gets a listener.
    pub(crate) const BROKER: u64 = 61;
}

/// The gate is a packet socket. The library sends one of these bytes. The init answers a family
/// with the same byte, an error number and, if that is 0, a new TCP socket.
pub(crate) mod gate {
    /// The listeners are served, so the command may start.
    pub(crate) const SERVING: u8 = 0xff;
    pub(crate) const IPV4: u8 = 2;
    pub(crate) const IPV6: u8 = 10;
}

/// The flags of a mount.
pub(crate) mod mount {
    /// `a` is a path on the stage, not on the host.
    pub(crate) const STAGED: u64 = 1;
    /// `a` is the type of a new file system.
    pub(crate) const FRESH: u64 = 2;
    /// Both paths name symbolic links.
    pub(crate) const LINK: u64 = 4;
    /// A path that is missing or out of reach is no error.
    pub(crate) const OPTIONAL: u64 = 8;
}

/// An order's first byte: who gets the signal in its second.
pub(crate) mod order {
    pub(crate) const COMMAND: u8 = 1;
    pub(crate) const GROUP: u8 = 2;
    pub(crate) const TREE: u8 = 3;
    /// No signal: a socket comes with the next byte, and the init sends its mount namespace on it.
    pub(crate) const LEND_VIEW: u8 = 4;
    /// The terminal's foreground group, or without one the command's.
    pub(crate) const FOREGROUND: u8 = 50;
}

/// A report is this many numbers, the first of which is its kind.
pub(crate) const REPORT_WORDS: usize = 5;

/// Kinds of report, with the numbers that follow.
pub(crate) mod report {
    /// The record's index and the error number.
    pub(crate) const FAILED: u64 = 1;
    pub(crate) const STARTED: u64 = 2;
    /// The wait status, wall and CPU time in microseconds, and peak memory in KiB. The tree is gone.
    pub(crate) const ENDED: u64 = 3;
    /// 1 if a command with a terminal has stopped, and 0 if it goes on.
    pub(crate) const PAUSED: u64 = 50;

    /// See `op::JOIN`.
    pub(crate) const JOINING: u64 = 30;
    /// What the broker denied, as in `broker::wire::denied`, and how many bytes follow.
    pub(crate) const DENIED: u64 = 6;
}
