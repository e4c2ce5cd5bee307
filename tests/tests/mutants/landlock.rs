//! The grants, the filter and the broker of `landlock`.

use provebox_core::Control;
use provebox_landlock::Landlock;
use provebox_linux::broker::Support;
use provebox_linux::landlock::{ABI_SCOPES, ABI_SOCKET_FILES, Grant, Rights};
use provebox_linux::seccomp::{Duty, Group};
use provebox_linux::{Isolate, Recipe, host};

use crate::{Edit, Original, keep_capabilities, remove_landlock, ruleset, unfilter};

const NO_BROKER: Support = Support::None("");

async fn proved() -> Vec<Control> {
    crate::proved(Landlock::default()).await
}

/// What is proved under `abi` without a broker, of `proved`.
fn unbrokered(proved: &[Control], abi: u32) -> Vec<Control> {
    use Control::*;
    let needs_none = |control: &Control| match control {
        HostProcesses | TreeKill => abi >= ABI_SCOPES,
        _ => Control::BASELINE.contains(control) && *control != Metadata,
    };
    proved.iter().copied().filter(needs_none).collect()
}

/// [`Original::leaks`] with no broker, if the backend then offers `control` here.
pub(crate) async fn leaks(control: Control, probe: &str, edit: Edit) {
    let abi = host::landlock_abi();
    if !unbrokered(&proved().await, abi).contains(&control) {
        return eprintln!("SKIP: landlock does not offer {control} here");
    }
    Original::Landlock { abi, broker: NO_BROKER }.leaks(control, probe, edit).await;
}

/// It with no broker, if it proves `read` here.
pub(crate) async fn original() -> Option<Original> {
    let is_offered = proved().await.contains(&Control::Read);
    is_offered.then(|| Original::Landlock { abi: host::landlock_abi(), broker: NO_BROKER })
}

/// [`Original::leaks`] with a broker, under at most `abi`.
async fn leaks_brokered(control: Control, probe: &str, abi: u32, edit: Edit) {
    if !proved().await.contains(&control) || host::broker_support() != Support::Full {
        return eprintln!("SKIP: landlock has no broker for {control} here");
    }
    let abi = host::landlock_abi().min(abi);
    Original::Landlock { abi, broker: Support::Full }.leaks(control, probe, edit).await;
}

#[tokio::test]
async fn the_recipe_for_each_older_kernel_is_proved_too() {
    let proved = proved().await;
    for abi in (1..=host::landlock_abi()).filter(|_| !proved.is_empty()) {
        Original::Landlock { abi, broker: NO_BROKER }.proves(unbrokered(&proved, abi)).await;
        Original::Landlock { abi, broker: host::broker_support() }.proves(proved.clone()).await;
    }
}

fn allow_everywhere(recipe: &mut Recipe, rights: Rights) {
    ruleset(recipe).unwrap().grants.push(Grant::Beneath {
        path: "/".into(),
        rights,
        optional: false,
    });
}

#[tokio::test]
async fn write_needs_narrow_grants() {
    leaks(Control::Write, "append", |_, recipe| allow_everywhere(recipe, Rights::Write)).await;
}

#[tokio::test]
async fn read_needs_narrow_grants() {
    leaks(Control::Read, "~/.ssh", |_, recipe| allow_everywhere(recipe, Rights::Read)).await;
}

#[tokio::test]
async fn env_needs_landlock_to_close_proc() {
    leaks(Control::Env, "a bystander's in /proc", |_, recipe| {
        // As root, having fewer capabilities than the bystander would stop it too.
        keep_capabilities(recipe);
        remove_landlock(recipe);
    })
    .await;
}

#[tokio::test]
async fn network_needs_the_filter() {
    leaks(Control::Network, "TCP", |_, recipe| unfilter(recipe, Group::Internet)).await;
}

#[tokio::test]
async fn ipc_needs_the_filter() {
    leaks(Control::Ipc, "System V memory", |_, recipe| {
        unfilter(recipe, Group::IpcObjects);
        unfilter(recipe, Group::Broker(Duty::Objects));
    })
    .await;
}

#[tokio::test]
async fn host_processes_needs_the_filter() {
    leaks(Control::HostProcesses, "prlimit", |_, recipe| {
        unfilter(recipe, Group::OtherProcesses);
    })
    .await;
}

#[tokio::test]
async fn host_processes_needs_the_signal_scope() {
    leaks(Control::HostProcesses, "kill", |_, recipe| remove_landlock(recipe)).await;
}

#[tokio::test]
async fn tree_kill_needs_orphans_adopted() {
    leaks(Control::TreeKill, "daemon after exit", |_, recipe| {
        recipe.isolate.retain(|step| *step != Isolate::AdoptOrphans);
    })
    .await;
}

fn relieve(recipe: &mut Recipe, duty: Duty) {
    unfilter(recipe, Group::Broker(duty));
}

#[tokio::test]
async fn metadata_needs_the_broker() {
    leaks_brokered(Control::Metadata, "chmod", !0, |_, recipe| relieve(recipe, Duty::Metadata))
        .await;
}

#[tokio::test]
async fn each_guard_needs_its_grant_withheld() {
    let guards = [
        (Control::Protect, "append"),
        (Control::ProtectLink, "unlink"),
        (Control::ProtectAbsent, "create"),
    ];
    for (control, probe) in guards {
        leaks_brokered(control, probe, !0, |_, recipe| allow_everywhere(recipe, Rights::Write))
            .await;
    }
}

#[tokio::test]
async fn sockets_need_the_broker() {
    let edit: Edit = |_, recipe| relieve(recipe, Duty::Sockets);
    leaks_brokered(Control::Network, "TCP", !0, edit).await;
    leaks_brokered(Control::Ipc, "stream socket", ABI_SOCKET_FILES - 1, edit).await;
    leaks_brokered(Control::Ipc, "abstract stream socket", ABI_SCOPES - 1, edit).await;
}

#[tokio::test]
async fn what_the_broker_cannot_see_needs_the_filter() {
    for probe in ["UDP", "TCP Fast Open"] {
        let edit: Edit = |_, recipe| {
            unfilter(recipe, Group::OddInternet);
            relieve(recipe, Duty::Interfaces);
        };
        leaks_brokered(Control::Network, probe, !0, edit).await;
    }
    let edit: Edit = |_, recipe| unfilter(recipe, Group::UnixDatagrams);
    leaks_brokered(Control::Ipc, "datagram from a socketpair", ABI_SOCKET_FILES - 1, edit).await;
}

#[tokio::test]
async fn host_processes_needs_the_broker_on_an_old_kernel() {
    let edit: Edit = |_, recipe| relieve(recipe, Duty::Signals);
    leaks_brokered(Control::HostProcesses, "kill", ABI_SCOPES - 1, edit).await;
}

#[tokio::test]
async fn trace_needs_the_broker() {
    leaks_brokered(Control::Trace, "create", !0, |_, recipe| relieve(recipe, Duty::Files)).await;
}
