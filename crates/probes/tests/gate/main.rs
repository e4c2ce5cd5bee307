//! The gate, with the real suite: what it must refuse, and what it may remember.
#![cfg(target_os = "linux")]

mod cache;
mod impostor;
mod refusal;

use std::path::Path;

use provebox_core::{Host, Input, Invocation, Outcome, Output, Policy, Registry, resolve};

/// Asks `registry` to run a command that makes a file, and tells whether the file was made.
async fn make_marker(registry: &Registry, state_dir: Option<&Path>) -> (Outcome, bool) {
    let workspace = tempfile::tempdir().unwrap();
    let plan = resolve(&Policy::workspace(workspace.path()), &Host::default()).unwrap();
    let (_keep_running, requests) = tokio::sync::mpsc::unbounded_channel();
    let outcome = registry.run(&plan, state_dir, marker_command(), requests).await;
    (outcome, workspace.path().join("marker").exists())
}

fn marker_command() -> Invocation {
    Invocation {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), ": > marker".into()],
        stdin: Input::Null,
        stdout: Output::Capture,
        stderr: Output::Capture,
    }
}
