//! The limits on a whole tree: what this host can give, and how.

mod find;
mod made;
mod systemd;

use provebox_core::text::word;
use provebox_core::{Access, Control, Inquiry, Plan, SpawnError, Survey};

use self::find::{Controller, Hierarchies};
pub(crate) use self::made::Cgroup;
use crate::host;
use crate::limits::{Allotment, IF_WAIVED, Sampled, TreeLimits};

const NO_CGROUP: &str = "it needs a cgroup, and none can be made here; use cgroup v2 with your \
    user's systemd running or a delegated subtree, run as root, or use docker";

/// Whether a backend gives each run a user namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Users {
    /// It does, with the init inside.
    Own,
    /// The command is one more of the caller's processes.
    Shared,
}

impl Users {
    /// Whether `RLIMIT_NPROC` counts this run alone. It has since Linux 5.14, but never for root.
    fn are_counted(self) -> bool {
        let is_root = || {
            let map = std::fs::read_to_string("/proc/self/uid_map");
            map.map_or(true, |map| map.split_whitespace().take(2).eq(["0", "0"]))
        };
        self == Users::Own && !(host::ids().0 == 0 && is_root()) && host::kernel() >= [5, 14]
    }
}

/// Adds what can be claimed of `limit-memory` and `limit-processes`, if any limit matters.
pub fn survey(survey: Survey, inquiry: &Inquiry, users: Users) -> Survey {
    if inquiry.limits.is_empty() {
        return survey;
    }
    let (hierarchies, are_counted) = (Hierarchies::current(), users.are_counted());
    let [memory, pids] = [Controller::Memory, Controller::Pids]
        .map(|controller| hierarchies.home(&[controller]).as_ref().map(std::mem::discriminant));
    let offers = [
        (Control::LimitMemory, memory.is_some()),
        (Control::LimitProcesses, are_counted || pids.is_some()),
    ];
    let survey = survey.limiting_by(format!("{memory:?} {pids:?} {are_counted}"));
    offers.into_iter().fold(survey, |survey, (control, is_offered)| match is_offered {
        true => survey.claim([control]),
        false => survey.lack(control, format!("{NO_CGROUP}. {IF_WAIVED}")),
    })
}

/// How to give `plan`'s limits on memory and processes. One that is not required, and that this
/// host cannot give, is sampled if it is waived and left out otherwise. The outcome lists a gap.
pub fn limits(plan: &Plan, users: Users) -> Result<TreeLimits, SpawnError> {
    let (memory, mut processes) = (plan.limits().memory, plan.limits().processes);
    let (counted, mut cgroups) = (processes.take_if(|_| users.are_counted()), Vec::new());
    if memory.or(processes).is_some() {
        cgroups = Hierarchies::current().allot(memory, processes);
        check(plan, &cgroups, memory, processes)?;
    }
    let has_memory = cgroups.iter().any(|it| it.memory.is_some());
    let has_processes = counted.is_some() || cgroups.iter().any(|it| it.processes.is_some());
    let sampled = Sampled::of(plan, has_memory, has_processes);
    Ok(TreeLimits { processes: counted, cgroups, sampled })
}

fn check(
    plan: &Plan,
    allotments: &[Allotment],
    memory: Option<u64>,
    processes: Option<u64>,
) -> Result<(), SpawnError> {
    let unmet = [
        (Control::LimitMemory, memory.is_some() && allotments.iter().all(|a| a.memory.is_none())),
        (
            Control::LimitProcesses,
            processes.is_some() && allotments.iter().all(|a| a.processes.is_none()),
        ),
    ];
    if let Some((control, _)) =
        unmet.iter().find(|(c, unmet)| *unmet && plan.required().contains(c))
    {
        return Err(SpawnError::Unsupported(format!("{control}: {NO_CGROUP}")));
    }
    // Writing to any cgroup of the hierarchy may let a process move there.
    for dir in allotments.iter().map(|allotment| allotment.home.dir()) {
        let inside = plan.rules().iter().filter(|rule| rule.path.starts_with("/sys/fs/cgroup"));
        if let Some(rule) = inside.chain([plan.rule_for(dir)]).find(|r| r.access == Access::Write) {
            return Err(SpawnError::Unsupported(format!(
                "the write grant on {} would let the command leave its cgroup and its limits; narrow it",
                word(&rule.path)
            )));
        }
    }
    Ok(())
}
