//! Surveying the host, and starting commands.

use std::path::Path;

use async_trait::async_trait;
use provebox_core::{
    Access, Backend, Control, Inquiry, Launch, Plan, Rule, Running, Scratch, SpawnError, Survey,
    Unavailable,
};
use provebox_linux::broker::{self, Support};
use provebox_linux::cgroup::{self, Users};
use provebox_linux::host;
use provebox_linux::landlock::ABI_SCOPES;
use provebox_linux::network::HostProxy;

use crate::{Facts, render};

/// The backend named `landlock`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Landlock;

impl<'a> Facts<'a> {
    /// The facts of this host.
    pub fn current(temp: &'a Path) -> Self {
        let broker = support(host::broker_support(), host::can_list_children());
        Facts { abi: host::landlock_abi(), broker, temp }
    }
}

#[async_trait]
impl Backend for Landlock {
    fn name(&self) -> &str {
        "landlock"
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        host::check_init()?;
        match host::landlock_abi() {
            0 => Err(Unavailable::new(
                "this kernel has no Landlock, or a container blocks it",
                "use Linux 5.13 or later with `landlock` in the `lsm=` boot option",
            )),
            abi => {
                let survey = claims(abi, host::broker_support(), host::can_list_children());
                Ok(cgroup::survey(survey, inquiry, Users::Shared))
            }
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let facts = Facts::current(Path::new("/tmp/SCRATCH"));
        match cgroup::limits(plan, Users::Shared) {
            Ok(tree) => render(plan, &facts, &tree, None).to_string(),
            Err(error) => error.to_string(),
        }
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        provebox_linux::network::check_sockets(plan, host::landlock_abi(), host::broker_support())?;
        let in_proc = |rule: &&Rule| rule.access == Access::None && rule.path.starts_with("/proc");
        if let Some(rule) =
            plan.rules().iter().filter(in_proc).find(|rule| rule.path != Path::new("/proc"))
        {
            return Err(SpawnError::Unsupported(format!(
                "landlock cannot hide {} and still show new processes; hide all of /proc, or use a backend with namespaces",
                provebox_core::text::word(&rule.path)
            )));
        }
        let scratch = Scratch::new().map_err(|error| SpawnError::Failed(error.to_string()))?;
        let proxy = HostProxy::start(plan, &launch, true)?;
        let tree = cgroup::limits(plan, Users::Shared)?;
        let recipe = render(plan, &Facts::current(scratch.path()), &tree, proxy.address());
        Ok(proxy.around(provebox_linux::launch(plan, &recipe, launch, Some(scratch)).await?))
    }
}

const FOREIGN_PROC: &str = "/proc does not list our children; mount this PID namespace's own /proc";

fn support(offered: Support, can_list_children: bool) -> Support {
    if can_list_children { offered } else { Support::None(FOREIGN_PROC) }
}

fn claims(abi: u32, offered: Support, can_list_children: bool) -> Survey {
    use Control::{HostProcesses, Metadata, Protect, ProtectAbsent, ProtectLink, TreeKill};

    let support = support(offered, can_list_children);
    let survey = provebox_linux::limits::claim(Survey::new(format!("ABI {abi} {support:?}")))
        .claim(Control::BASELINE.iter().copied())
        .holding_absent_guards()
        .lack(
            Control::HideInWrite,
            "Landlock cannot hide a path inside a write grant; use a backend with namespaces",
        );
    let mut brokered = vec![Metadata, Protect, ProtectLink, ProtectAbsent];
    if abi < ABI_SCOPES {
        // A command that can signal outside can also kill the init that would end its tree.
        brokered.extend([HostProcesses, TreeKill]);
    }
    // Landlock's port rules know no addresses.
    let survey = broker::claim_with_sockets(
        broker::claim(survey, support, &brokered),
        support,
        Control::Egress,
    );
    if can_list_children { survey } else { survey.lack(TreeKill, FOREIGN_PROC) }
}

#[cfg(test)]
mod tests {
    use Control::{HostProcesses, Metadata, TreeKill};

    use super::*;

    #[test]
    fn it_claims_only_what_the_abi_and_the_broker_give() {
        let lacking = |abi, support, children| {
            let survey = claims(abi, support, children);
            Control::BASELINE.iter().copied().filter(|&it| !survey.claims(it)).collect::<Vec<_>>()
        };
        assert_eq!(lacking(1, Support::WithoutSockets, true), []);
        assert_eq!(lacking(5, Support::None(""), true), [Metadata, HostProcesses, TreeKill]);
        assert_eq!(lacking(6, Support::None(""), true), [Metadata]);
        assert_eq!(lacking(6, Support::Full, false), [Metadata, TreeKill]);
    }
}
