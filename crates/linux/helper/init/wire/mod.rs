//! What the library and the init say to each other. Both compile this module.
//!
//! They share one stream socket. The library sends a [`Recipe`] after its length, and later orders
//! of two bytes each. The init answers with reports.
#![allow(dead_code, reason = "each side uses its own half")]

#[macro_use]
mod codec;
mod steps;

pub(crate) use self::codec::{Steps, Wire};
pub(crate) use self::steps::*;

/// The init's descriptor for the socket.
pub(crate) const CONTROL_FD: usize = 3;

/// The socket channel is a packet socket on which the library asks for sockets in the run's network.
/// The library sends one of these bytes. The init answers a family with the same byte, an error
/// number and, if that is 0, a new TCP socket.
pub(crate) mod channel {
    /// The listeners are served, so the command may start.
    pub(crate) const SERVING: u8 = 0xff;
    pub(crate) const IPV4: u8 = 2;
    pub(crate) const IPV6: u8 = 10;
}

/// An order's first byte: who gets the signal in its second.
pub(crate) mod order {
    pub(crate) const COMMAND: u8 = 1;
    pub(crate) const GROUP: u8 = 2;
    pub(crate) const TREE: u8 = 3;
    /// No signal: a socket comes with the next byte, and the init sends its mount namespace on it.
    pub(crate) const LEND_VIEW: u8 = 4;
    /// The terminal's foreground group, or without one the command's.
    pub(crate) const FOREGROUND: u8 = 5;
    /// No signal: the broker is to report again what it has reported before.
    pub(crate) const FORGET_DENIALS: u8 = 6;
    /// In the place of a signal, 1 if what was [proposed](super::report::PROPOSED) has been applied.
    pub(crate) const SETTLE: u8 = 7;
}

/// A report is this many little-endian numbers, the first of which is its kind.
pub(crate) const REPORT_WORDS: usize = 5;

/// Kinds of report, with the numbers that follow.
pub(crate) mod report {
    /// The id of the step, or one of [`failed`](super::failed), and the error number.
    pub(crate) const FAILED: u64 = 1;
    pub(crate) const STARTED: u64 = 2;
    /// The wait status, wall and CPU time in microseconds, and peak memory in KiB. The tree is gone.
    /// The upper half of the status counts the other processes that were killed. Its bits 16 and 17
    /// say that sampling found too much memory, and too many processes.
    pub(crate) const ENDED: u64 = 3;
    /// 1 if a command with a terminal has stopped, and 0 if it goes on.
    pub(crate) const PAUSED: u64 = 4;
    /// See [`Confine::JoinCgroups`](super::Confine::JoinCgroups).
    pub(crate) const JOINING: u64 = 5;
    /// What the broker denied, as in `broker::wire::denied`, and how many bytes follow.
    pub(crate) const DENIED: u64 = 6;
    /// Which of the broker's git configs the command would replace, and how many bytes of the new one follow.
    pub(crate) const PROPOSED: u64 = 7;
    pub(crate) const MAX_PROPOSAL: usize = 64 << 10;
}

/// What can fail and is no step.
pub(crate) mod failed {
    /// Making the command's process.
    pub(crate) const FORK: u64 = u64::MAX;
    /// Executing its program.
    pub(crate) const EXECUTE: u64 = u64::MAX - 1;
}
