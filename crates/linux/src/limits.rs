//! The limits that the kernel keeps for each process.

use std::fmt;

use provebox_core::{Control, Limits};

use crate::Step;

/// What every backend with the init gives.
pub const PER_PROCESS: [Control; 3] =
    [Control::LimitCpu, Control::LimitFileSize, Control::LimitAddressSpace];

/// A resource, by its `RLIMIT_` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the kernel's names")]
pub enum Resource {
    Cpu = 0,
    FileSize = 1,
    Processes = 6,
    AddressSpace = 9,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Resource::Cpu => "each process's seconds of CPU time",
            Resource::FileSize => "each file's bytes",
            Resource::Processes => "the user namespace's processes, with the init,",
            Resource::AddressSpace => "each process's bytes of address space",
        })
    }
}

/// Soft and hard limits are the same, so CPU time ends in SIGKILL, which cannot be ignored.
pub(crate) fn per_process(limits: &Limits) -> impl Iterator<Item = Step> + use<> {
    let all = [
        (Resource::Cpu, limits.cpu_seconds()),
        (Resource::FileSize, limits.file_size),
        (Resource::AddressSpace, limits.address_space),
    ];
    // The kernel compares a file's size with a signed number.
    let step = |resource, most: u64| Step::Limit(resource, most.min(i64::MAX as u64));
    all.into_iter().filter_map(move |(resource, most)| Some(step(resource, most?)))
}
