//! The one seccomp table of all Linux backends, and its compiler.

mod bpf;
mod table;
#[cfg(test)]
mod tests;

use crate::landlock::ABI_SOCKET_FILES;

/// A set of rows that a backend needs or does not need as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Ways to gain privileges or undo the confinement, and rarely needed kernel surface.
    Privileges,
    /// Pushing input into a terminal.
    Terminal,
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
}

/// The groups that every backend needs on a kernel with Landlock ABI `abi` (0 for none).
pub fn common(abi: u32) -> Vec<Group> {
    let mut groups = vec![Group::Privileges, Group::Terminal, Group::OddSockets];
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
