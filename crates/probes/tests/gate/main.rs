//! The gate, with the real suite: what it must refuse, and what it may remember.
#![cfg(target_os = "linux")]

mod absent;
mod cache;
mod features;
mod impostor;
mod limits;
mod macos;
mod openings;
mod refusal;

use std::path::Path;
use std::sync::Arc;

use provebox_core::{
    Backend, Control, Exam, Finding, Host, Input, Inquiry, Invocation, Outcome, Output, Policy,
    Registry, Suite, Survey, resolve,
};
use provebox_probes::Probes;
use provebox_unshare::Unshare;

/// Asks `registry` to run a command that makes a file, and tells whether the file was made.
async fn make_marker(registry: &Registry, state_dir: Option<&Path>) -> (Outcome, bool) {
    let workspace = tempfile::tempdir().unwrap();
    let plan = resolve(&Policy::workspace(workspace.path()), &Host::default()).unwrap();
    let (_keep_running, requests) = tokio::sync::mpsc::unbounded_channel();
    let outcome = registry.run(&plan, state_dir, marker_command(), requests).await;
    (outcome, workspace.path().join("marker").exists())
}

/// What `suite` finds on `backend`, for the controls in `claims`.
async fn examine(suite: &dyn Suite, backend: &dyn Backend, claims: &[Control]) -> Vec<Finding> {
    let (inquiry, survey) = (&Inquiry::default(), &Survey::new("").claim(claims.iter().copied()));
    suite.examine(Exam { backend, inquiry, survey, state_dir: None }).await.unwrap()
}

/// A real backend and what it proves, if this host allows it.
async fn unshare() -> Option<(Unshare, Vec<Control>)> {
    let mut registry = Registry::new(Arc::new(Probes));
    registry.register(Box::<Unshare>::default());
    let report = registry.report("unshare", &Inquiry::default(), None, true).await.unwrap();
    let certificate = report.certificate.inspect_err(|why| {
        let expected = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
        assert!(!expected.split(',').any(|name| name == "unshare"), "unshare is expected: {why}");
        eprintln!("SKIP: unshare is unavailable: {why}");
    });
    let certificate = certificate.ok()?;
    let proved = certificate.verdicts().filter(|(_, verdict)| verdict.state.holds());
    Some((Unshare::default(), proved.map(|(control, _)| control).collect()))
}

fn marker_command() -> Invocation {
    Invocation {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), ": > marker".into()],
        stdin: Input::Null,
        terminal: Default::default(),
        stdout: Output::Capture,
        stderr: Output::Capture,
    }
}
