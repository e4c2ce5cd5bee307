//! Real tools under the default policy, on every backend, in single runs and in sessions.
#![cfg(unix)]

mod builds;
mod runtimes;
mod services;
mod shells;
mod surroundings;

use std::path::Path;
use std::time::Duration;

use provebox::{Command, Control, Network, Policy};
use provebox_tests::{Backend, Lab, backends_and_sessions, skip};

const ON_MACOS: bool = cfg!(target_os = "macos");
/// The system's tools, and no version manager's.
const PATH: &str = match ON_MACOS {
    true => "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin",
    false => "/usr/bin:/bin:/usr/local/bin",
};
const LOCALE: &str = if ON_MACOS { "en_US.UTF-8" } else { "C.UTF-8" };

/// Whether all of `tools` are installed. `PROVEBOX_EXPECT_TOOLS` makes a missing one a failure.
fn have(tools: &[&str]) -> bool {
    let exists = |tool: &str| match tool {
        // macOS has stubs by these names even where no JDK is installed.
        "java" | "javac" if ON_MACOS => works(&format!("/usr/bin/{tool}"), &["-version"]),
        "python3-venv" => works("/usr/bin/python3", &["-c", "import ensurepip"]),
        _ => PATH.split(':').any(|dir| Path::new(dir).join(tool).exists()),
    };
    let Some(missing) = tools.iter().find(|tool| !exists(tool)) else { return true };
    assert!(std::env::var_os("PROVEBOX_EXPECT_TOOLS").is_none(), "{missing} is not installed");
    skip(&format!("{}: {missing} is not installed", test_name()));
    false
}

/// Whether `program` succeeds outside any sandbox.
fn works(program: &str, args: &[&str]) -> bool {
    std::process::Command::new(program).args(args).output().is_ok_and(|it| it.status.success())
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

/// Only what a test must change in the default policy: the home, and how tools are found and speak.
fn policy(lab: &Lab) -> Policy {
    lab.policy().env("PATH", PATH).env("LC_ALL", LOCALE).timeout(Duration::from_secs(300))
}

/// Runs `command`, which must succeed and print `expected`.
#[track_caller]
fn prints(command: &Command, expected: &str) {
    let outcome = command.blocking().output();
    let [out, err] = [&outcome.stdout, &outcome.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(outcome.success() && out.trim() == expected, "{outcome}\n{out}\n{err}");
}

/// One piece of ordinary work.
#[derive(Default)]
struct Work {
    tools: &'static [&'static str],
    /// The workspace's files.
    files: &'static [(&'static str, &'static str)],
    script: &'static str,
    prints: &'static str,
    /// Whether it makes servers or semaphores. Landlock alone allows neither, and what adds them
    /// there also proves `metadata`.
    shares: bool,
    /// Whether it has a TCP server. A run on macOS has no network of its own to hold one.
    listens: bool,
}

impl Work {
    #[track_caller]
    fn check(self) {
        if !have(self.tools) {
            return;
        }
        for backend in backends_and_sessions().filter(|backend| self.suits(backend)) {
            let lab = Lab::default();
            for (name, text) in self.files {
                lab.file(Path::new("ws").join(name), text);
            }
            let mut policy = policy(&lab);
            if self.listens && ON_MACOS {
                policy = policy.network(Network::Loopback);
            }
            prints(&backend.sh(policy, &format!("set -e; {}", self.script)), self.prints);
        }
    }

    fn suits(&self, backend: &Backend) -> bool {
        let suits = !self.shares || backend.proves(Control::Metadata);
        if !suits {
            skip(&format!("{} on {}, which has not proved metadata", test_name(), backend.name));
        }
        suits
    }
}
