//! Limits as data: those of each process, and the cgroups that limit a whole tree.

use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{Access, Control, Limits, Plan, Survey};

use crate::Confine;

/// What a refusal offers for a limit that needs a cgroup, and the gap that comes of taking that.
pub const IF_WAIVED: &str =
    "Waived, the limit is sampled from /proc instead, so a command can pass it for a moment";

/// Adds the limits that every backend with the init gives.
pub fn claim(survey: Survey) -> Survey {
    use Control::{LimitAddressSpace, LimitCpu, LimitFileSize, LimitTotalCpu};
    survey.claim([LimitCpu, LimitFileSize, LimitAddressSpace, LimitTotalCpu]).caveat(
        LimitTotalCpu,
        "a child that nobody waits for counts only up to the last sample, taken every 10 ms",
    )
}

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
pub(crate) fn per_process(limits: &Limits) -> impl Iterator<Item = Confine> + use<> {
    let all = [
        (Resource::Cpu, limits.cpu_seconds()),
        (Resource::FileSize, limits.file_size),
        (Resource::AddressSpace, limits.address_space),
    ];
    // The kernel compares a file's size with a signed number.
    let step = |resource, most: u64| Confine::Limit(resource, most.min(i64::MAX as u64));
    all.into_iter().filter_map(move |(resource, most)| Some(step(resource, most?)))
}

/// The limits on a whole tree, as this host can give them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TreeLimits {
    /// The command's processes, where `RLIMIT_NPROC` counts those of one run alone.
    pub processes: Option<u64>,
    /// The cgroups that give the rest.
    pub cgroups: Vec<Allotment>,
    /// What is left to the init.
    pub sampled: Sampled,
}

/// The limits that the init keeps by adding up what `/proc` tells of a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampled {
    pub(crate) cpu_micros: Option<u64>,
    pub(crate) memory: Option<u64>,
    pub(crate) processes: Option<u64>,
}

impl Sampled {
    /// Those of `plan`, given whether the kernel limits memory and processes.
    pub fn of(plan: &Plan, has_memory: bool, has_processes: bool) -> Self {
        let (limits, has_proc) = (plan.limits(), plan.rule_for("/proc").access != Access::None);
        let is_waived = |control| has_proc && plan.waived().contains(&control);
        let is_required = plan.required().contains(&Control::LimitTotalCpu);
        Sampled {
            cpu_micros: limits.total_cpu_micros().filter(|_| has_proc || is_required),
            memory: limits.memory.filter(|_| !has_memory && is_waived(Control::LimitMemory)),
            processes: (limits.processes)
                .filter(|_| !has_processes && is_waived(Control::LimitProcesses)),
        }
    }
}

impl fmt::Display for Sampled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = [
            self.cpu_micros.map(|micros| format!("{} ms of CPU time", micros / 1000)),
            self.memory.map(|bytes| format!("{bytes} bytes of memory")),
            self.processes.map(|count| format!("{count} processes")),
        ];
        f.write_str(&Vec::from_iter(amounts.into_iter().flatten()).join(" or "))
    }
}

/// One cgroup to make for a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allotment {
    /// Where.
    pub home: Home,
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u64>,
}

/// Where a cgroup can be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// In this directory of a v1 hierarchy.
    V1(PathBuf),
    /// In this directory of the v2 hierarchy.
    V2(PathBuf),
    /// In a scope that the user's systemd makes beneath this directory of its own.
    Systemd(PathBuf),
}

impl Home {
    /// The directory.
    pub fn dir(&self) -> &Path {
        let (Home::V1(dir) | Home::V2(dir) | Home::Systemd(dir)) = self;
        dir
    }
}

impl fmt::Display for Allotment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self.memory.map(|bytes| format!("{bytes} bytes of memory"));
        let processes = self.processes.map(|count| format!("{count} processes"));
        let amounts = Vec::from_iter(memory.into_iter().chain(processes)).join(" and ");
        write!(f, "a new cgroup of {amounts} beneath {}", word(self.home.dir()))
    }
}
