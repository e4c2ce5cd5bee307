//! The mechanisms that the two backends share, taken from each in turn.

use provebox_core::Control;
use provebox_linux::landlock::ABI_SOCKET_FILES;
use provebox_linux::seccomp::Group;
use provebox_linux::{Step, host};

use crate::{Edit, landlock, remove_landlock, unfilter, unshare};

async fn leaks(control: Control, probe: &str, edit: Edit) {
    unshare::leaks(control, probe, edit).await;
    landlock::leaks(control, probe, edit).await;
}

#[tokio::test]
async fn env_needs_a_fresh_environment() {
    leaks(Control::Env, "own environment", |_, steps| {
        for step in steps {
            if let Step::Environment(env) = step {
                env.extend(std::env::vars_os());
            }
        }
    })
    .await;
}

#[tokio::test]
async fn descriptors_needs_them_closed() {
    leaks(Control::Descriptors, "inherited descriptor", |_, steps| {
        steps.retain(|step| *step != Step::CloseInherited);
    })
    .await;
}

#[tokio::test]
async fn privileges_needs_capabilities_dropped() {
    // An ordinary user has none left once the command is executed.
    if host::ids().0 == 0 {
        leaks(Control::Privileges, "keep capabilities", |_, steps| {
            steps.retain(|step| *step != Step::DropCapabilities);
        })
        .await;
    }
}

#[tokio::test]
async fn privileges_needs_no_new_privs() {
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("NoNewPrivs:\t1") {
        return eprintln!("SKIP: no_new_privs is set already, and cannot be taken away");
    }
    leaks(Control::Privileges, "gain by setuid", |_, steps| {
        // The kernel applies neither Landlock nor a filter without it.
        remove_landlock(steps);
        steps.retain(|step| !matches!(step, Step::NoNewPrivileges | Step::Filter(_)));
    })
    .await;
}

#[tokio::test]
async fn ipc_needs_socket_files_denied() {
    leaks(Control::Ipc, "stream socket", |_, steps| {
        unfilter(steps, Group::UnixSockets);
        for step in steps {
            if let Step::Landlock { abi } = step {
                *abi = (ABI_SOCKET_FILES - 1).min(*abi);
            }
        }
    })
    .await;
}

#[tokio::test]
async fn host_processes_needs_the_terminal_filter() {
    if host::setting("dev/tty/legacy_tiocsti") == Some(0) {
        return eprintln!("SKIP: this kernel denies TIOCSTI by itself");
    }
    leaks(Control::HostProcesses, "TIOCSTI", |_, steps| unfilter(steps, Group::Terminal)).await;
}

#[tokio::test]
async fn host_processes_needs_leases_denied() {
    leaks(Control::HostProcesses, "lease", |_, steps| unfilter(steps, Group::Leases)).await;
}
