//! The one seccomp table of all Linux backends, and its compiler.

mod bpf;
mod brokered;
#[cfg(all(test, target_os = "linux"))]
mod oracle;
mod table;
#[cfg(test)]
mod tests;

use self::table::{Action, Row};
use crate::broker::wire::ARGS;
use crate::landlock::ABI_SOCKET_FILES;

/// A set of rows that a backend needs or does not need as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Ways to gain privileges or undo the confinement, and rarely needed kernel surface.
    Privileges,
    /// Pushing input into a terminal.
    Terminal,
    /// Leases, which stall whoever opens the file next.
    Leases,
    /// Ways to the network that namespaces and the other groups do not see.
    OddSockets,
    /// IP sockets, where there is no network namespace.
    Internet,
    /// Unix sockets that can be pointed at an address, where the kernel cannot tell whose it is.
    UnixSockets,
    /// System V and POSIX objects, where there is no IPC namespace.
    IpcObjects,
    /// Limits and priorities of other processes, where there is no PID namespace.
    OtherProcesses,
    /// Truncating without opening for writing, where neither Landlock nor a mount stops it.
    Truncation,
    /// Unix datagram sockets, whose every message can name an address that the broker does not see.
    UnixDatagrams,
    /// IP sockets other than plain TCP, for the same reason.
    OddInternet,
    /// Ways around the broker, or out of its sight.
    Evasion,
    /// Changes of metadata that the broker does not perform.
    OddMetadata,
    /// Ways to aim a signal that the broker does not check.
    OddSignals,
    /// Opening a file only to control it, where Landlock does not stop what that can do to a device.
    ControlOnly,
    /// Limits and priorities of the first process, in a PID namespace.
    Init,
    /// Opening that the broker does not perform, and Landlock, whose layers it would get around.
    Bypass,
    /// Opening a terminal through its master, which Landlock denies with an error that libraries
    /// do not fall back from.
    TerminalPeer,
    /// Not a denial: these calls wait for the broker, whatever other groups say of them.
    Broker(Duty),
}

/// A kind of call that the broker can take on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Whatever makes, changes, moves or removes a file.
    Files,
    /// Renaming alone, which is how git replaces a config.
    Settings,
    /// Opening a file to read it.
    Reads,
    /// Modes, owners, times, attributes and flags.
    Metadata,
    /// Binding, listening and connecting.
    Sockets,
    /// Sending signals.
    Signals,
    /// Limits and priorities of a thread that is named by its id.
    Threads,
    /// Making and using System V objects.
    Objects,
    /// Making a UDP socket only to list interfaces, where UDP is denied.
    Interfaces,
    /// Entering a Landlock domain.
    Nesting,
}

/// The groups that every backend needs on a kernel with Landlock ABI `abi` (0 for none).
pub fn common(abi: u32) -> Vec<Group> {
    let mut groups = vec![Group::Privileges, Group::Terminal, Group::Leases, Group::OddSockets];
    groups.extend((abi < ABI_SOCKET_FILES).then_some(Group::UnixSockets));
    groups
}

/// The architectures that the table has numbers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    const OURS: Arch = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };

    /// How seccomp names it.
    fn audit(self) -> u32 {
        match self {
            Arch::X86_64 => 0xc000_003e,
            Arch::Aarch64 => 0xc000_00b7,
        }
    }
}

/// The filter that denies `groups`, as the kernel takes it.
pub(crate) fn program(groups: &[Group]) -> Vec<u8> {
    bpf::compile(groups, Arch::OURS).into_iter().flat_map(bpf::Instruction::bytes).collect()
}

/// What the broker does for each call that `duties` send to it, as `broker::wire` describes.
pub(crate) fn acts(duties: &[Duty]) -> Vec<u8> {
    let is_sent = |row: &&Row| matches!(row.group, Group::Broker(duty) if duties.contains(&duty));
    let mut bytes = Vec::new();
    for row in brokered::ROWS.iter().filter(is_sent) {
        if let (Some(number), Action::Broker(act, args)) = (row.number(Arch::OURS), row.action) {
            let args = args.iter().copied().chain(std::iter::repeat(0)).take(ARGS);
            bytes.extend([number as i16, act].into_iter().chain(args).flat_map(i16::to_le_bytes));
        }
    }
    bytes
}

/// Every row. The first that matches a call decides.
fn rows() -> impl Iterator<Item = &'static Row> + Clone {
    brokered::ROWS.iter().chain(table::ROWS)
}
