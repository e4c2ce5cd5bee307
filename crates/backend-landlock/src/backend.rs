//! Surveying the host, and starting commands.

use std::path::Path;

use async_trait::async_trait;
use provebox_core::{
    Access, Backend, Control, Inquiry, Launch, Plan, Rule, Running, Scratch, SpawnError, Survey,
    Unavailable,
};
use provebox_linux::cgroup::{self, Users};
use provebox_linux::host;
use provebox_linux::landlock::ABI_SCOPES;

use crate::render;

/// The backend named `landlock`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Landlock;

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
                Ok(cgroup::survey(claims(abi, host::can_list_children()), inquiry, Users::Shared))
            }
        }
    }

    fn describe(&self, plan: &Plan) -> String {
        let mut recipe = render(plan, host::landlock_abi(), Path::new("/tmp/SCRATCH"));
        let limited = cgroup::limit(&mut recipe, plan, Users::Shared);
        limited.map_or_else(|error| error.to_string(), |()| recipe.to_string())
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        provebox_linux::network::check_sockets(plan, host::landlock_abi())?;
        let in_proc = |rule: &&Rule| rule.access == Access::None && rule.path.starts_with("/proc");
        if let Some(rule) =
            plan.rules().iter().filter(in_proc).find(|rule| rule.path != Path::new("/proc"))
        {
            return Err(SpawnError::Unsupported(format!(
                "landlock cannot hide {} and still show new processes; hide all of /proc, or use a backend with namespaces",
                provebox_core::text::word(&rule.path)
            )));
        }
        let scratch = Scratch::new().map_err(|error| {
            SpawnError::Failed(format!(
                "cannot make a temp directory: {error}; set TMPDIR to a writable one"
            ))
        })?;
        let mut recipe = render(plan, host::landlock_abi(), scratch.path());
        cgroup::limit(&mut recipe, plan, Users::Shared)?;
        provebox_linux::launch(&recipe, launch, Some(scratch)).await
    }
}

fn claims(abi: u32, can_list_children: bool) -> Survey {
    const GUARDS: &str =
        "Landlock cannot withhold a path inside a write grant; use a backend with namespaces";
    let mut survey = Survey::new(format!("ABI {abi}"))
        .claim(Control::BASELINE.iter().copied())
        .claim(provebox_linux::limits::PER_PROCESS)
        .lack(
            Control::Metadata,
            "Landlock does not control modes, owners or times; use a backend with namespaces",
        )
        .lack(Control::Protect, GUARDS)
        .lack(Control::HideInWrite, GUARDS)
        .lack(Control::ProtectLink, GUARDS)
        .lack(Control::ProtectAbsent, GUARDS);
    if !can_list_children {
        survey = survey.lack(
            Control::TreeKill,
            "/proc does not list our children; mount this PID namespace's own /proc",
        );
    }
    if abi < ABI_SCOPES {
        // A command that can signal outside can also kill the init that would end its tree.
        let why = format!("Landlock ABI {abi} lets signals out; use Linux 6.12 or later");
        survey = survey.lack(Control::HostProcesses, &why).lack(Control::TreeKill, why);
    }
    survey
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_claims_only_what_the_abi_gives() {
        let lacking = |abi, children| {
            let survey = claims(abi, children);
            Control::BASELINE
                .iter()
                .copied()
                .filter(|&control| !survey.claims(control))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            lacking(5, true),
            [Control::Metadata, Control::HostProcesses, Control::TreeKill]
        );
        assert_eq!(lacking(6, true), [Control::Metadata]);
        assert_eq!(lacking(6, false), [Control::Metadata, Control::TreeKill]);
    }
}
