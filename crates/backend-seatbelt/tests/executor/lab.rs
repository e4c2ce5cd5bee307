//! A workspace, a state directory and a stand-in for `sandbox-exec`.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use provebox_core::{Host, Input, Invocation, Outcome, Output, Plan, Policy, Request};
use provebox_seatbelt::Seatbelt;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Checks its options as `sandbox-exec` would, records them, and runs the rest unconfined.
pub(crate) const FAITHFUL: &str = r#"
printf '%s\0' "$@" >"$0.args"; env >"$0.env"
[ "$1" = -p ] || exit 64; shift 2
while [ "$1" = -D ]; do shift 2; done
[ "$1" = -- ] || exit 64; shift
exec "$@""#;

pub(crate) struct Lab {
    pub(crate) root: PathBuf,
    pub(crate) ws: PathBuf,
    _dir: Option<TempDir>,
}

impl Lab {
    pub(crate) fn new(stand_in: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let lab = Lab::at(dir.path().canonicalize().unwrap());
        fs::create_dir(&lab.ws).unwrap();
        lab.executable("sandbox-exec", format!("#!/bin/sh\n{stand_in}\n"));
        Lab { _dir: Some(dir), ..lab }
    }

    /// One that another process made.
    pub(crate) fn at(root: PathBuf) -> Self {
        Lab { ws: root.join("ws"), root, _dir: None }
    }

    /// Another process writes it, so that no child of a neighbouring test holds it open.
    pub(crate) fn executable(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (self.root.join("draft"), self.root.join(name));
        fs::write(&draft, content).unwrap();
        assert!(Command::new("install").args([&draft, &path]).status().unwrap().success());
        path
    }

    pub(crate) fn backend(&self) -> Seatbelt {
        Seatbelt::with_stand_in(self.root.join("sandbox-exec"))
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy::workspace(&self.ws).timeout(Duration::from_secs(60))
    }

    pub(crate) fn plan(&self, policy: &Policy) -> Plan {
        provebox_core::resolve(policy, &Host::current(Some(&self.root.join("state")))).unwrap()
    }

    pub(crate) async fn run(&self, policy: &Policy, line: &[impl AsRef<OsStr>]) -> Outcome {
        let (_sender, requests) = unbounded_channel();
        self.obey(policy, line, requests).await
    }

    pub(crate) async fn sh(&self, script: &str) -> Outcome {
        self.run(&self.policy(), &["sh", "-c", script]).await
    }

    pub(crate) async fn obey(
        &self,
        policy: &Policy,
        line: &[impl AsRef<OsStr>],
        requests: UnboundedReceiver<Request>,
    ) -> Outcome {
        provebox_core::run(&self.backend(), &self.plan(policy), invocation(line), requests).await
    }
}

pub(crate) fn invocation(line: &[impl AsRef<OsStr>]) -> Invocation {
    Invocation {
        program: line[0].as_ref().into(),
        args: line[1..].iter().map(Into::into).collect(),
        stdin: Input::Bytes(b"input".into()),
        stdout: Output::Capture,
        stderr: Output::Capture,
        terminal: Default::default(),
    }
}

pub(crate) fn stdout(outcome: &Outcome) -> &str {
    assert!(outcome.success(), "{outcome}: {}", outcome.stderr.escape_ascii());
    str::from_utf8(&outcome.stdout).unwrap()
}

pub(crate) async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
