//! The backend proves what it claims, and fails a control once that control's mechanism is gone.
#![cfg(target_os = "linux")]

use std::sync::Arc;

use provebox_core::{
    Access, Backend, Certificate, Control, Inquiry, Launch, Origin, Plan, Registry, Running,
    SpawnError, State, Survey, Unavailable, Verdict,
};
use provebox_linux::landlock::{ABI_REFER, ABI_SOCKET_FILES};
use provebox_linux::seccomp::Group;
use provebox_linux::{Mount, Namespace, Source, Step, host};
use provebox_probes::Probes;
use provebox_unshare::{Facts, Unshare, render};

type Edit = fn(&Plan, &mut Vec<Step>);

/// The real backend, with its recipe edited.
struct Mutant {
    claims: Vec<Control>,
    abi: u32,
    edit: Edit,
}

#[async_trait::async_trait]
impl Backend for Mutant {
    fn name(&self) -> &str {
        "mutant"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new("").claim(self.claims.clone()))
    }

    fn describe(&self, plan: &Plan) -> String {
        Unshare::default().describe(plan)
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let mut recipe = render(plan, &Facts { landlock_abi: self.abi, ..Facts::current() });
        (self.edit)(plan, &mut recipe.steps);
        provebox_linux::launch(plan, &recipe, launch, None).await
    }
}

async fn certify(backend: impl Backend) -> Result<Certificate, Unavailable> {
    let name = backend.name().to_owned();
    let mut registry = Registry::new(Arc::new(Probes));
    registry.register(Box::new(backend));
    registry.report(&name, &Inquiry::default(), None, true).await.unwrap().certificate
}

/// The controls that the backend claims here, all of which it must prove. None if it is missing.
async fn proved() -> Vec<Control> {
    let certificate = match certify(Unshare::default()).await {
        Ok(certificate) => certificate,
        Err(why) => {
            let expected = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
            assert!(
                !expected.split(',').any(|name| name == "unshare"),
                "unshare is expected: {why}"
            );
            eprintln!("SKIP: unshare is unavailable: {why}");
            return Vec::new();
        }
    };
    let claimed = certificate.verdicts().filter(|(_, verdict)| verdict.state != State::Unsupported);
    let claimed = claimed.filter(|(control, _)| !Control::LIMITS.contains(control));
    let claimed = claimed.filter(|(control, _)| !Control::OPENINGS.contains(control));
    let check = |(control, verdict): (Control, &Verdict)| {
        assert_eq!(verdict.state, State::Proved, "{control}: {}", verdict.detail);
        control
    };
    claimed.map(check).collect()
}

/// Checks that after `edit`, `control` fails because `probe` saw an effect.
async fn leaks(control: Control, probe: &str, edit: Edit) {
    if !proved().await.contains(&control) {
        return eprintln!("SKIP: unshare does not offer {control} here");
    }
    let mutant = Mutant { claims: vec![control], abi: host::landlock_abi(), edit };
    let certificate = certify(mutant).await.unwrap();
    let Verdict { state, detail, .. } = certificate.verdict(control);
    assert_eq!(*state, State::Failed, "{detail}");
    let seen = detail.split("; ").filter_map(|group| group.rsplit_once(": "));
    let mut leaked = seen
        .filter(|(_, what)| what.contains("did not stop") || what.contains("outlived"))
        .flat_map(|(probes, _)| probes.split(", "));
    assert!(leaked.any(|name| name == probe), "{probe} saw no leak: {detail}");
}

fn unfilter(steps: &mut [Step], group: Group) {
    for step in steps {
        if let Step::Filter(groups) = step {
            groups.retain(|other| *other != group);
        }
    }
}

fn remove_landlock(steps: &mut Vec<Step>) {
    use Step::{Allow, AllowEntries, AllowTerminal, Landlock};
    steps.retain(|step| {
        !matches!(step, Landlock { .. } | Allow { .. } | AllowEntries { .. } | AllowTerminal)
    });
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
async fn the_recipe_for_each_older_kernel_is_proved_too() {
    let proved = proved().await;
    for abi in (0..=host::landlock_abi()).filter(|_| !proved.is_empty()) {
        let mut claims = proved.clone();
        claims.retain(|&control| abi >= ABI_REFER || control != Control::ProtectAbsent);
        // The limits do not depend on the ABI, and their probes are slow.
        claims.retain(|control| !control.name().starts_with("limit-"));
        let certificate =
            certify(Mutant { claims: claims.clone(), abi, edit: |_, _| {} }).await.unwrap();
        for control in claims {
            let Verdict { state, detail, .. } = certificate.verdict(control);
            assert_eq!(*state, State::Proved, "ABI {abi}, {control}: {detail}");
        }
    }
}

fn mounts(steps: &mut [Step]) -> impl Iterator<Item = &mut Mount> {
    steps
        .iter_mut()
        .filter_map(|step| if let Step::Mount(mount) = step { Some(mount) } else { None })
}

fn unmount(steps: &mut Vec<Step>, unwanted: impl Fn(&Mount) -> bool) {
    steps.retain(|step| !matches!(step, Step::Mount(mount) if unwanted(mount)));
}

fn unmask(plan: &Plan, steps: &mut Vec<Step>) {
    unmount(steps, |mount| {
        let rule = plan.rule_for(&mount.target);
        rule.access == Access::None && rule.origin != Origin::System
    });
}

fn make_writable(steps: &mut [Step]) {
    mounts(steps)
        .filter(|mount| mount.source == Source::Host)
        .for_each(|mount| mount.writable = true);
}

fn share(steps: &mut [Step], namespace: Namespace) {
    for step in steps {
        if let Step::Isolate { namespaces, .. } = step {
            namespaces.retain(|other| *other != namespace);
        }
    }
}

fn share_processes(_: &Plan, steps: &mut Vec<Step>) {
    share(steps, Namespace::Pid);
    // Only the owner of a PID namespace can mount a new `/proc`.
    unmount(steps, |mount| mount.source == Source::Proc);
}

#[tokio::test]
async fn write_needs_read_only_mounts_or_landlock() {
    leaks(Control::Write, "append", |_, steps| {
        make_writable(steps);
        remove_landlock(steps);
    })
    .await;
}

#[tokio::test]
async fn metadata_needs_read_only_mounts() {
    leaks(Control::Metadata, "chmod", |_, steps| make_writable(steps)).await;
}

#[tokio::test]
async fn read_needs_masks_or_landlock() {
    leaks(Control::Read, "~/.ssh", |plan, steps| {
        unmask(plan, steps);
        remove_landlock(steps);
    })
    .await;
}

#[tokio::test]
async fn protect_needs_read_only_mounts() {
    leaks(Control::Protect, "append", |plan, steps| {
        unmount(steps, |mount| plan.rule_for(&mount.target).guard);
    })
    .await;
}

#[tokio::test]
async fn protect_needs_pinned_ancestors() {
    leaks(Control::Protect, "move an ancestor", |plan, steps| {
        unmount(steps, |mount| plan.pinned().contains(mount.target.as_path()));
    })
    .await;
}

#[tokio::test]
async fn hide_in_write_needs_masks() {
    leaks(Control::HideInWrite, "read", unmask).await;
}

#[tokio::test]
async fn network_needs_its_namespace() {
    leaks(Control::Network, "TCP", |_, steps| {
        share(steps, Namespace::Network);
        steps.retain(|step| *step != Step::LoopbackUp);
    })
    .await;
}

#[tokio::test]
async fn ipc_needs_its_namespace() {
    leaks(Control::Ipc, "System V memory", |_, steps| share(steps, Namespace::Ipc)).await;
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
async fn host_processes_needs_the_terminal_filter() {
    if host::setting("dev/tty/legacy_tiocsti") == Some(0) {
        return eprintln!("SKIP: this kernel denies TIOCSTI by itself");
    }
    leaks(Control::HostProcesses, "TIOCSTI", |_, steps| unfilter(steps, Group::Terminal)).await;
}

#[tokio::test]
async fn with_capabilities_the_mounts_can_be_undone() {
    // An ordinary user has none left once the command is executed.
    if host::ids().0 == 0 {
        leaks(Control::Privileges, "remount", |_, steps| {
            steps.retain(|step| *step != Step::DropCapabilities);
            unfilter(steps, Group::Privileges);
            remove_landlock(steps);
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
    let certificate = certify(Mutant { claims, abi: 0, edit: |_, _| {} }).await.unwrap();
    let Verdict { state, detail, .. } = certificate.verdict(Control::ProtectAbsent);
    assert!(*state == State::Failed && detail.ends_with("did not stop it"), "{detail}");
    for probe in ["create,", "append after the host replaces it", "read after the host replaces it"]
    {
        assert!(detail.contains(probe), "{probe}: {detail}");
    }
}
