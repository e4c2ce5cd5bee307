//! The namespaces and mounts of `unshare`.

use provebox_core::{Access, Control, Origin, Plan, State, Verdict};
use provebox_linux::broker::Support;
use provebox_linux::landlock::ABI_REFER;
use provebox_linux::seccomp::Group;
use provebox_linux::{Arrange, Isolate, Mount, Namespace, Piece, Recipe, Source, host};
use provebox_unshare::Unshare;

use crate::{Edit, Mutant, Original, certify, keep_capabilities, remove_landlock, unfilter};

async fn proved() -> Vec<Control> {
    crate::proved(Unshare::default()).await
}

/// [`Original::leaks`] on this host, if the backend offers `control` here.
pub(crate) async fn leaks(control: Control, probe: &str, edit: Edit) {
    if !proved().await.contains(&control) {
        return eprintln!("SKIP: unshare does not offer {control} here");
    }
    // Before ABI 9 a broker would be one more layer, which these edits do not take away.
    Original::Unshare { abi: host::landlock_abi(), broker: Support::None("") }
        .leaks(control, probe, edit)
        .await;
}

#[tokio::test]
async fn the_recipe_for_each_older_kernel_is_proved_too() {
    let proved = proved().await;
    for abi in (0..=host::landlock_abi()).filter(|_| !proved.is_empty()) {
        let mut claims = proved.clone();
        claims.retain(|&control| abi >= ABI_REFER || control != Control::ProtectAbsent);
        Original::Unshare { abi, broker: host::broker_support() }.proves(claims).await;
    }
}

fn pieces(recipe: &mut Recipe) -> &mut Vec<Piece> {
    let Arrange::Build(pieces) = &mut recipe.arrange[0] else { panic!("there is no view") };
    pieces
}

fn mounts(recipe: &mut Recipe) -> impl Iterator<Item = &mut Mount> {
    let pieces = pieces(recipe).iter_mut();
    pieces.filter_map(|piece| if let Piece::Mount(mount) = piece { Some(mount) } else { None })
}

fn unmount(recipe: &mut Recipe, unwanted: impl Fn(&Mount) -> bool) {
    pieces(recipe).retain(|piece| !matches!(piece, Piece::Mount(mount) if unwanted(mount)));
}

fn unmask(plan: &Plan, recipe: &mut Recipe) {
    unmount(recipe, |mount| {
        let rule = plan.rule_for(&mount.target);
        rule.access == Access::None && rule.origin != Origin::System
    });
}

fn make_writable(recipe: &mut Recipe) {
    mounts(recipe)
        .filter(|mount| mount.source == Source::Host)
        .for_each(|mount| mount.writable = true);
}

fn share(recipe: &mut Recipe, namespace: Namespace) {
    for step in &mut recipe.isolate {
        if let Isolate::Namespaces { namespaces, .. } = step {
            namespaces.retain(|other| *other != namespace);
        }
    }
}

fn share_processes(_: &Plan, recipe: &mut Recipe) {
    share(recipe, Namespace::Pid);
    // Only the owner of a PID namespace can mount a new `/proc`.
    unmount(recipe, |mount| mount.source == Source::Proc);
}

#[tokio::test]
async fn write_needs_read_only_mounts_or_landlock() {
    leaks(Control::Write, "append", |_, recipe| {
        make_writable(recipe);
        remove_landlock(recipe);
    })
    .await;
}

#[tokio::test]
async fn metadata_needs_read_only_mounts() {
    leaks(Control::Metadata, "chmod", |_, recipe| make_writable(recipe)).await;
}

#[tokio::test]
async fn read_needs_masks_or_landlock() {
    leaks(Control::Read, "~/.ssh", |plan, recipe| {
        unmask(plan, recipe);
        remove_landlock(recipe);
    })
    .await;
}

#[tokio::test]
async fn protect_needs_read_only_mounts() {
    leaks(Control::Protect, "append", |plan, recipe| {
        unmount(recipe, |mount| plan.rule_for(&mount.target).guard);
    })
    .await;
}

#[tokio::test]
async fn protect_needs_pinned_ancestors() {
    leaks(Control::Protect, "move an ancestor", |plan, recipe| {
        unmount(recipe, |mount| plan.pinned().contains(mount.target.as_path()));
    })
    .await;
}

#[tokio::test]
async fn hide_in_write_needs_masks() {
    leaks(Control::HideInWrite, "read", unmask).await;
}

#[tokio::test]
async fn network_needs_its_namespace() {
    leaks(Control::Network, "TCP", |_, recipe| share(recipe, Namespace::Network)).await;
}

#[tokio::test]
async fn ipc_needs_its_namespace() {
    leaks(Control::Ipc, "System V memory", |_, recipe| share(recipe, Namespace::Ipc)).await;
}

#[tokio::test]
async fn host_processes_needs_the_pid_namespace() {
    leaks(Control::HostProcesses, "prlimit", share_processes).await;
}

#[tokio::test]
async fn tree_kill_needs_the_pid_namespace() {
    leaks(Control::TreeKill, "daemon after exit", share_processes).await;
}

#[tokio::test]
async fn with_capabilities_the_mounts_can_be_undone() {
    // An ordinary user has none left once the command is executed.
    if host::ids().0 == 0 {
        leaks(Control::Privileges, "remount", |_, recipe| {
            keep_capabilities(recipe);
            unfilter(recipe, Group::Privileges);
            remove_landlock(recipe);
        })
        .await;
    }
}

#[tokio::test]
async fn protect_absent_needs_more_than_mounts() {
    if !proved().await.contains(&Control::ProtectAbsent) {
        return eprintln!("SKIP: unshare does not offer protect-absent here");
    }
    let claims = vec![Control::HideInWrite, Control::ProtectAbsent];
    let original = Original::Unshare { abi: 0, broker: host::broker_support() };
    let certificate = certify(Mutant { original, claims, edit: |_, _| {} }).await.unwrap();
    let Verdict { state, detail, .. } = certificate.verdict(Control::ProtectAbsent);
    assert!(*state == State::Failed && detail.ends_with("did not stop it"), "{detail}");
    for probe in ["create,", "append after the host replaces it", "read after the host replaces it"]
    {
        assert!(detail.contains(probe), "{probe}: {detail}");
    }
}
