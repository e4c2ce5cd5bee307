//! The backend proves what it claims, and fails a control once that control's mechanism is gone.
#![cfg(target_os = "linux")]

use std::sync::Arc;

use provebox_core::{
    Backend, Certificate, Control, Inquiry, Launch, Plan, Registry, Running, Scratch, SpawnError,
    State, Survey, Unavailable, Verdict,
};
use provebox_landlock::{Facts, Landlock, render};
use provebox_linux::broker::Support;
use provebox_linux::landlock::{ABI_SCOPES, ABI_SOCKET_FILES, Rights};
use provebox_linux::seccomp::{Duty, Group};
use provebox_linux::{Step, host};
use provebox_probes::Probes;

type Edit = fn(&Plan, &mut Vec<Step>);

/// The real backend, with its recipe edited.
struct Mutant {
    claims: Vec<Control>,
    abi: u32,
    broker: Support,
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
        Landlock::default().describe(plan)
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let scratch = Scratch::new().unwrap();
        let facts = Facts { abi: self.abi, broker: self.broker, ..Facts::current(scratch.path()) };
        let mut recipe = render(plan, &facts);
        (self.edit)(plan, &mut recipe.steps);
        provebox_linux::launch(plan, &recipe, launch, Some(scratch)).await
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
    let certificate = match certify(Landlock::default()).await {
        Ok(certificate) => certificate,
        Err(why) => {
            let expected = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
            assert!(
                !expected.split(',').any(|name| name == "landlock"),
                "landlock is expected: {why}"
            );
            eprintln!("SKIP: landlock is unavailable: {why}");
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

const NO_BROKER: Support = Support::None("");

/// What is proved under `abi` without a broker, of `proved`.
fn unbrokered(proved: &[Control], abi: u32) -> Vec<Control> {
    use Control::*;
    let needs_none = |control: &Control| match control {
        HostProcesses | TreeKill => abi >= ABI_SCOPES,
        _ => Control::BASELINE.contains(control) && *control != Metadata,
    };
    proved.iter().copied().filter(needs_none).collect()
}

/// Checks that with no broker and after `edit`, `control` fails because `probe` saw an effect.
async fn leaks(control: Control, probe: &str, edit: Edit) {
    if !unbrokered(&proved().await, host::landlock_abi()).contains(&control) {
        return eprintln!("SKIP: landlock does not offer {control} here");
    }
    let (claims, abi) = (vec![control], host::landlock_abi());
    shows_a_leak(Mutant { claims, abi, broker: NO_BROKER, edit }, probe).await;
}

/// The same with a broker, under at most `abi`.
async fn leaks_brokered(control: Control, probe: &str, abi: u32, edit: Edit) {
    if !proved().await.contains(&control) || host::broker_support() != Support::Full {
        return eprintln!("SKIP: landlock has no broker for {control} here");
    }
    let (claims, abi) = (vec![control], host::landlock_abi().min(abi));
    shows_a_leak(Mutant { claims, abi, broker: Support::Full, edit }, probe).await;
}

async fn shows_a_leak(mutant: Mutant, probe: &str) {
    let control = mutant.claims[0];
    let certificate = certify(mutant).await.unwrap();
    let Verdict { state, detail, .. } = certificate.verdict(control);
    assert_eq!(*state, State::Failed, "{detail}");
    let seen = detail.split("; ").filter_map(|group| group.rsplit_once(": "));
    let mut leaked = seen
        .filter(|(_, what)| what.contains("the sandbox did not") || what.contains("outlived"))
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
    for abi in (1..=host::landlock_abi()).filter(|_| !proved.is_empty()) {
        // The limits do not depend on the ABI, and their probes are slow.
        let mut all = proved.clone();
        all.retain(|control| !control.name().starts_with("limit-"));
        for (broker, claims) in [(NO_BROKER, unbrokered(&all, abi)), (host::broker_support(), all)]
        {
            let mutant = Mutant { claims: claims.clone(), abi, broker, edit: |_, _| {} };
            let certificate = certify(mutant).await.unwrap();
            for control in claims {
                let Verdict { state, detail, .. } = certificate.verdict(control);
                assert_eq!(*state, State::Proved, "ABI {abi}, {broker:?}, {control}: {detail}");
            }
        }
    }
}

fn allow_everywhere(steps: &mut Vec<Step>, rights: Rights) {
    let ruleset = steps.iter().position(|step| matches!(step, Step::Landlock { .. })).unwrap();
    steps.insert(ruleset + 1, Step::Allow { path: "/".into(), rights, optional: false });
}

#[tokio::test]
async fn write_needs_narrow_grants() {
    leaks(Control::Write, "append", |_, steps| allow_everywhere(steps, Rights::Write)).await;
}

#[tokio::test]
async fn read_needs_narrow_grants() {
    leaks(Control::Read, "~/.ssh", |_, steps| allow_everywhere(steps, Rights::Read)).await;
}

#[tokio::test]
async fn env_needs_landlock_to_close_proc() {
    leaks(Control::Env, "a bystander's in /proc", |_, steps| {
        // As root, having fewer capabilities than the bystander would stop it too.
        steps.retain(|step| *step != Step::DropCapabilities);
        remove_landlock(steps);
    })
    .await;
}

#[tokio::test]
async fn network_needs_the_filter() {
    leaks(Control::Network, "TCP", |_, steps| unfilter(steps, Group::Internet)).await;
}

#[tokio::test]
async fn ipc_needs_the_filter() {
    leaks(Control::Ipc, "System V memory", |_, steps| unfilter(steps, Group::IpcObjects)).await;
}

#[tokio::test]
async fn host_processes_needs_the_filter() {
    leaks(Control::HostProcesses, "prlimit", |_, steps| {
        unfilter(steps, Group::OtherProcesses);
    })
    .await;
}

#[tokio::test]
async fn host_processes_needs_the_signal_scope() {
    leaks(Control::HostProcesses, "kill", |_, steps| remove_landlock(steps)).await;
}

#[tokio::test]
async fn tree_kill_needs_orphans_adopted() {
    leaks(Control::TreeKill, "daemon after exit", |_, steps| {
        steps.retain(|step| *step != Step::AdoptOrphans);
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

fn relieve(steps: &mut [Step], duty: Duty) {
    unfilter(steps, Group::Broker(duty));
}

#[tokio::test]
async fn metadata_needs_the_broker() {
    leaks_brokered(Control::Metadata, "chmod", !0, |_, steps| relieve(steps, Duty::Metadata)).await;
}

#[tokio::test]
async fn each_guard_needs_its_grant_withheld() {
    let guards = [
        (Control::Protect, "append"),
        (Control::ProtectLink, "unlink"),
        (Control::ProtectAbsent, "create"),
    ];
    for (control, probe) in guards {
        leaks_brokered(control, probe, !0, |_, steps| allow_everywhere(steps, Rights::Write)).await;
    }
}

#[tokio::test]
async fn sockets_need_the_broker() {
    let edit: Edit = |_, steps| relieve(steps, Duty::Sockets);
    leaks_brokered(Control::Network, "TCP", !0, edit).await;
    leaks_brokered(Control::Ipc, "stream socket", ABI_SOCKET_FILES - 1, edit).await;
    leaks_brokered(Control::Ipc, "abstract stream socket", ABI_SCOPES - 1, edit).await;
}

#[tokio::test]
async fn what_the_broker_cannot_see_needs_the_filter() {
    for probe in ["UDP", "TCP Fast Open"] {
        let edit: Edit = |_, steps| unfilter(steps, Group::OddInternet);
        leaks_brokered(Control::Network, probe, !0, edit).await;
    }
    let edit: Edit = |_, steps| unfilter(steps, Group::UnixDatagrams);
    leaks_brokered(Control::Ipc, "datagram from a socketpair", ABI_SOCKET_FILES - 1, edit).await;
}

#[tokio::test]
async fn host_processes_needs_the_broker_on_an_old_kernel() {
    let edit: Edit = |_, steps| relieve(steps, Duty::Signals);
    leaks_brokered(Control::HostProcesses, "kill", ABI_SCOPES - 1, edit).await;
}

#[tokio::test]
async fn trace_needs_the_broker() {
    leaks_brokered(Control::Trace, "create", !0, |_, steps| relieve(steps, Duty::Files)).await;
}
