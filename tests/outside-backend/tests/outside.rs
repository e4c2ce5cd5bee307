//! An outside backend is certified and selected as the built-in ones are.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::time::Duration;

use outside_backend::ThreeLocks;
use provebox::backend::{
    Backend, Inquiry, Launch, Running, Sample, SpawnError, Survey, assert_proved, async_trait,
};
use provebox::{Control, Outcome, Plan, Policy, Registry, Sandbox, State, Status, Unavailable};
use tempfile::TempDir;

const CLAIMS: &[Control] = &[Control::Write, Control::Read, Control::Network, Control::Privileges];

#[test]
fn it_passes_the_escape_suite() {
    if is_available() {
        assert_eq!(assert_proved(ThreeLocks).verdict(Control::Session).state, State::Proved);
    }
}

#[test]
fn it_holds_a_session_with_no_code_for_that() {
    let Some(lab) = Lab::new() else { return };
    let policy = waive_all_but(lab.policy(), &[CLAIMS, &[Control::Session]].concat());
    let session = lab.sandbox(ThreeLocks, policy).session_blocking().unwrap();
    let sh = |script| session.command("/bin/sh").args(["-c", script]).blocking().output();
    assert!(sh("sleep 90 & echo $! >pid").success());
    let outcome = sh("kill $(cat pid) && cat ../open ../secret; echo out >../made");
    assert_eq!((outcome.status, outcome.stdout.as_slice()), (Status::Blocked, &b"open"[..]));
    assert_eq!((lab.has("work/pid"), lab.has("made")), (true, false));
    session.stop().unwrap();
}

#[test]
fn its_own_tests_can_make_a_plan_and_a_launch() {
    let plan = Sample::linux().write("/").plan();
    let stdio = [(); 3].map(|()| std::fs::File::open("/dev/null").unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let spawned = runtime.block_on(ThreeLocks.spawn(&plan, Launch::new("sh", ["-c", ":"], stdio)));
    assert!(matches!(spawned, Err(SpawnError::Unsupported(why)) if why.contains("/dev")));
}

#[test]
fn it_is_selected_once_what_it_lacks_is_waived() {
    let Some(lab) = Lab::new() else { return };
    let script = "echo in > made; cat ../open ../secret; echo out > ../made";
    let outcome = lab.run(ThreeLocks, lab.waiving_the_rest(), script);
    assert_eq!(outcome.backend.as_deref(), Some("three-locks"), "{outcome}");
    assert_eq!(outcome.enforced, CLAIMS);
    assert_eq!((outcome.status, outcome.stdout.as_slice()), (Status::Blocked, &b"open"[..]));
    assert_eq!((lab.has("work/made"), lab.has("made")), (true, false));

    let mut bare = std::process::Command::new("/bin/sh");
    let bare = bare.args(["-c", script]).current_dir(lab.0.path().join("work")).output().unwrap();
    assert_eq!((bare.stdout.as_slice(), lab.has("made")), (&b"opensecret"[..], true));
}

#[test]
fn it_is_refused_a_policy_that_needs_more() {
    let Some(lab) = Lab::new() else { return };
    let outcome = lab.run(ThreeLocks, lab.policy(), "echo in > made");
    assert_eq!((outcome.status, lab.has("work/made")), (Status::Refused, false));
    assert!(outcome.to_string().contains("--waive metadata"), "{outcome}");
}

#[test]
fn provebox_enforces_the_deadline_for_it() {
    let Some(lab) = Lab::new() else { return };
    let policy = lab.waiving_the_rest().timeout(Duration::from_millis(50));
    let outcome = lab.run(ThreeLocks, policy, "sleep 60");
    assert_eq!((outcome.status, outcome.signal), (Status::Timeout, Some(15)), "{outcome}");
}

#[test]
fn a_false_claim_fails_the_test_and_the_gate() {
    let Some(lab) = Lab::new() else { return };
    let boastful = Claiming(&[Control::Write, Control::Read, Control::Metadata]);
    let message = complaint(boastful);
    assert!(
        message.contains("metadata is failed: chmod") && !message.contains("read is"),
        "{message}"
    );

    let needs_metadata = waive_all_but(lab.policy(), boastful.0);
    let outcome = lab.run(boastful, needs_metadata, "echo in > made");
    assert_eq!((outcome.status, lab.has("work/made")), (Status::Refused, false));
}

#[test]
fn claiming_nothing_does_not_pass_the_suite() {
    if is_available() {
        assert!(complaint(Claiming(&[])).contains("write is unsupported"));
    }
}

fn complaint(backend: Claiming) -> String {
    *std::panic::catch_unwind(|| assert_proved(backend)).unwrap_err().downcast().unwrap()
}

/// The same backend, with other claims.
#[derive(Clone, Copy)]
struct Claiming(&'static [Control]);

#[async_trait]
impl Backend for Claiming {
    fn name(&self) -> &str {
        "claiming"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new("").claim(self.0.iter().copied()))
    }

    fn describe(&self, plan: &Plan) -> String {
        ThreeLocks.describe(plan)
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        ThreeLocks.spawn(plan, launch).await
    }
}

fn is_available() -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let survey = runtime.block_on(ThreeLocks.survey(&Inquiry::default()));
    // The harness captures `eprintln!`, but not this.
    survey.inspect_err(|why| drop(writeln!(std::io::stderr(), "SKIP three-locks: {why}"))).is_ok()
}

fn waive_all_but(policy: Policy, kept: &[Control]) -> Policy {
    Control::ALL
        .iter()
        .copied()
        .filter(|control| !kept.contains(control))
        .fold(policy, Policy::waive)
}

/// A readable directory with a workspace, a plain file and a hidden one.
struct Lab(TempDir);

impl Lab {
    fn new() -> Option<Self> {
        let dir = is_available().then(|| tempfile::tempdir().unwrap())?;
        std::fs::create_dir(dir.path().join("work")).unwrap();
        for name in ["open", "secret"] {
            std::fs::write(dir.path().join(name), name).unwrap();
        }
        Some(Lab(dir))
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    fn policy(&self) -> Policy {
        let dir = self.0.path();
        Policy::workspace(dir.join("work")).read(dir).hide(dir.join("secret"))
    }

    fn waiving_the_rest(&self) -> Policy {
        waive_all_but(self.policy(), CLAIMS)
    }

    fn sandbox(&self, backend: impl Backend, policy: Policy) -> Sandbox {
        let registry = Registry::empty().register(backend).state_dir(self.0.path().join("state"));
        Sandbox::with_registry(policy, registry)
    }

    fn run(&self, backend: impl Backend, policy: Policy, script: &str) -> Outcome {
        let mut command = self.sandbox(backend, policy).command("/bin/sh");
        command.args(["-c", script]).blocking().output()
    }
}
