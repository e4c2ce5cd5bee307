//! The `provebox` binary, as a script uses it, on every backend.
#![cfg(unix)]

mod agent;
#[cfg(target_os = "linux")]
mod broker;
#[cfg(all(feature = "bwrap", target_os = "linux"))]
mod bwrap;
mod checkpoint;
#[cfg(all(feature = "docker", target_os = "linux"))]
mod docker;
mod doctor;
mod explain;
mod git;
mod hermetic;
mod hints;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
#[cfg(target_os = "linux")]
mod many;
#[cfg(feature = "mcp")]
mod mcp;
mod options;
mod outcome_file;
mod policy_files;
mod profiles;
mod results;
#[cfg(feature = "secrets")]
mod secrets;
mod sessions;
mod signals;
#[cfg(target_os = "linux")]
mod starting;
mod terminal;
mod usage;
mod verbose;
#[cfg(target_os = "linux")]
mod wsl;

use std::ffi::{OsStr, OsString};
use std::process::{Command, Output, Stdio};

use provebox_tests::{Backend, Lab, reset_signals, state_dir};
use serde_json::Value;

fn binary() -> OsString {
    match std::env::var_os("PROVEBOX_TEST_BINARY") {
        Some(path) => std::path::absolute(path).unwrap().into(),
        None => env!("CARGO_BIN_EXE_provebox").into(),
    }
}

/// `program`, started in the lab with the tests' own home and state.
fn in_lab(lab: &Lab, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&lab.ws).stdin(Stdio::null());
    command.env("HOME", &lab.home).env("PROVEBOX_STATE_DIR", state_dir());
    command.env("PATH", Lab::PATH).env("LC_ALL", "C").env_remove("XDG_CACHE_HOME");
    reset_signals(&mut command);
    command
}

fn provebox(lab: &Lab, args: &[&str]) -> Command {
    let mut command = in_lab(lab, binary());
    command.args(args);
    command
}

/// `provebox run` on `backend`, or for one that is in a session `provebox exec`.
fn run(lab: &Lab, backend: &Backend, args: &[&str]) -> Command {
    let mut command = provebox(lab, &[]);
    command.args(way_in(lab, backend)).args(args);
    command
}

/// The words that [`run`] begins with.
fn way_in(lab: &Lab, backend: &Backend) -> Vec<String> {
    if backend.in_session {
        return vec!["exec".into(), sessions::start(lab, backend, &[])];
    }
    ["run"].into_iter().chain(backend.flags()).map(String::from).collect()
}

/// What `script` prints outside any sandbox, started in the workspace. It must succeed.
#[track_caller]
fn on_host(lab: &Lab, script: &str) -> String {
    let ended = in_lab(lab, "/bin/sh").args(["-ec", script]).end();
    assert_eq!(ended.status, 0, "{script}: {ended:?}");
    ended.stdout
}

/// How an invocation ended.
#[derive(Debug)]
struct Ended {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Ended {
    #[track_caller]
    fn json(&self) -> Value {
        assert!(self.stdout.ends_with('\n') && self.stdout.lines().count() == 1, "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// What it printed, given that it must have succeeded.
    #[track_caller]
    fn printed(&self) -> &str {
        assert_eq!(self.status, 0, "{self:?}");
        &self.stdout
    }

    /// Checks that provebox ran nothing, and said why with all of `words`.
    #[track_caller]
    fn refused(&self, words: &[&str]) {
        let says = words.iter().all(|word| self.stderr.contains(word));
        assert!(self.status == 125 && self.stdout.is_empty() && says, "{self:?}");
    }

    fn all(&self) -> (i32, &str, &str) {
        (self.status, &self.stdout, &self.stderr)
    }
}

trait End {
    fn end(&mut self) -> Ended;
}

impl End for Command {
    #[track_caller]
    fn end(&mut self) -> Ended {
        let Output { status, stdout, stderr } = self.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended { status: status.code().expect("a signal ended provebox"), stdout, stderr }
    }
}
