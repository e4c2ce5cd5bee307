//! The mechanisms that the two backends share, taken from each in turn.

use provebox_core::Control;
use provebox_linux::landlock::ABI_SOCKET_FILES;
use provebox_linux::seccomp::Group;
use provebox_linux::{Confine, Isolate, Prepare, host};

use crate::{Edit, keep_capabilities, landlock, remove_landlock, ruleset, unfilter, unshare};

async fn leaks(control: Control, probe: &str, edit: Edit) {
    unshare::leaks(control, probe, edit).await;
    landlock::leaks(control, probe, edit).await;
}

#[tokio::test]
async fn env_needs_a_fresh_environment() {
    leaks(Control::Env, "own environment", |_, recipe| {
        for step in &mut recipe.confine {
            if let Confine::Environment(env) = step {
                env.extend(std::env::vars_os());
            }
        }
    })
    .await;
}

#[tokio::test]
async fn descriptors_needs_them_closed() {
    leaks(Control::Descriptors, "inherited descriptor", |_, recipe| {
        recipe.isolate.retain(|step| *step != Isolate::CloseInherited);
    })
    .await;
}

#[tokio::test]
async fn privileges_needs_capabilities_dropped() {
    // An ordinary user has none left once the command is executed.
    if host::ids().0 == 0 {
        leaks(Control::Privileges, "keep capabilities", |_, recipe| {
            keep_capabilities(recipe);
        })
        .await;
    }
}

#[tokio::test]
async fn privileges_needs_no_new_privs() {
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("NoNewPrivs:\t1") {
        return eprintln!("SKIP: no_new_privs is set already, and cannot be taken away");
    }
    leaks(Control::Privileges, "gain by setuid", |_, recipe| {
        // The kernel applies neither Landlock nor a filter without it.
        remove_landlock(recipe);
        recipe.prepare.retain(|step| *step != Prepare::NoNewPrivileges);
        recipe.confine.retain(|step| !matches!(step, Confine::Filter(_)));
    })
    .await;
}

#[tokio::test]
async fn ipc_needs_socket_files_denied() {
    leaks(Control::Ipc, "stream socket", |_, recipe| {
        unfilter(recipe, Group::UnixSockets);
        if let Some(ruleset) = ruleset(recipe) {
            ruleset.abi = ruleset.abi.min(ABI_SOCKET_FILES - 1);
        }
    })
    .await;
}

#[tokio::test]
async fn host_processes_needs_the_terminal_filter() {
    if host::setting("dev/tty/legacy_tiocsti") == Some(0) {
        return eprintln!("SKIP: this kernel denies TIOCSTI by itself");
    }
    leaks(Control::HostProcesses, "TIOCSTI", |_, recipe| unfilter(recipe, Group::Terminal)).await;
}

#[tokio::test]
async fn host_processes_needs_leases_denied() {
    leaks(Control::HostProcesses, "lease", |_, recipe| unfilter(recipe, Group::Leases)).await;
}

#[tokio::test]
async fn a_ruleset_that_is_built_and_never_entered_starts_nothing() {
    let abi = host::landlock_abi();
    if abi == 0 {
        return eprintln!("SKIP: this kernel has no Landlock");
    }
    let original = crate::Original::Landlock { abi, broker: host::broker_support() };
    let edit: Edit = |_, recipe| recipe.confine.retain(|step| *step != Confine::EnterRuleset);
    let mutant = crate::Mutant { original, claims: vec![Control::Write], edit };
    let verdict = crate::certify(mutant).await.unwrap().verdict(Control::Write).clone();
    assert!(verdict.detail.contains("cannot start a process"), "{verdict:?}");
}
