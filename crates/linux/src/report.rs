//! What passes on the init's socket after the recipe: its reports, and our orders.

use std::time::Duration;

use provebox_core::{Exit, Order, Signal};

use crate::wire::{self, order, report};

/// The bytes of one report.
pub const REPORT_BYTES: usize = wire::REPORT_WORDS * 8;

/// What the init said.
#[derive(Debug)]
pub enum Report {
    /// The command did not start; [`Encoded::explain`](crate::Encoded::explain) says why.
    Failed(Failure),
    /// The command's process waits to be put in its cgroups.
    Joining,
    /// The program is executing.
    Started,
    /// A command with a terminal has stopped, or goes on.
    Paused(bool),
    /// The broker denied something of this kind, which so many bytes after the report name.
    Denied(u64, usize),
    /// The command would replace the git config of this index with so many bytes, which follow.
    Proposed(usize, usize),
    /// The whole tree is gone.
    Ended(Exit),
}

/// The id of a step that failed, and Linux's error number.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub(crate) step: u64,
    pub(crate) errno: i32,
}

/// `order` as the init reads it.
pub fn order_bytes(order: Order) -> [u8; 2] {
    let (whom, signal) = match order {
        Order::Signal(signal @ (Signal::Interrupt | Signal::Quit)) => (order::FOREGROUND, signal),
        Order::Signal(signal) => (order::COMMAND, signal),
        Order::Terminate => (order::TREE, Signal::Terminate),
        _ => (order::TREE, Signal::Kill),
    };
    [whom, signal.number() as u8]
}

/// The order that stops the command's group, or continues it.
pub fn pause_bytes(paused: bool) -> [u8; 2] {
    const SIGCONT: u8 = 18;
    const SIGTSTP: u8 = 20;
    [order::GROUP, if paused { SIGTSTP } else { SIGCONT }]
}

impl Report {
    /// Reads one report.
    pub fn decode(bytes: &[u8; REPORT_BYTES]) -> Option<Self> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Some(match word(0) {
            report::FAILED => Report::Failed(Failure { step: word(1), errno: word(2) as i32 }),
            report::JOINING => Report::Joining,
            report::STARTED => Report::Started,
            report::PAUSED => Report::Paused(word(1) != 0),
            report::DENIED if word(2) <= crate::broker::wire::denied::MAX_BYTES as u64 => {
                Report::Denied(word(1), word(2) as usize)
            }
            report::PROPOSED if word(2) <= report::MAX_PROPOSAL as u64 => {
                Report::Proposed(word(1) as usize, word(2) as usize)
            }
            report::ENDED => {
                let mut exit = Exit::from_status(word(1) as u32);
                exit.ended_processes = word(1) >> 32;
                exit.wall = Some(Duration::from_micros(word(2)));
                exit.cpu = Some(Duration::from_micros(word(3)));
                exit.peak_memory = Some(word(4).saturating_mul(1024));
                Report::Ended(exit)
            }
            _ => return None,
        })
    }
}
