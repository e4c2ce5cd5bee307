//! Real tools under the default policy, on every backend.
#![cfg(unix)]

mod builds;
mod runtimes;
mod shells;
mod surroundings;

use std::path::Path;
use std::time::Duration;

use provebox::{Command, Control, Policy};
use provebox_tests::{Backend, Lab, backends, skip};

/// The system's tools, and no version manager's.
const PATH: &str = "/usr/bin:/bin:/usr/local/bin";

/// Whether all of `tools` are installed. `PROVEBOX_EXPECT_TOOLS` makes a missing one a failure.
fn have(tools: &[&str]) -> bool {
    let exists = |tool: &str| PATH.split(':').any(|dir| Path::new(dir).join(tool).exists());
    let Some(missing) = tools.iter().find(|tool| !exists(tool)) else { return true };
    assert!(std::env::var_os("PROVEBOX_EXPECT_TOOLS").is_none(), "{missing} is not installed");
    skip(&format!("{}: {missing} is not installed", test_name()));
    false
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

/// Only what a test must change in the default policy: the home, and how tools are found and speak.
fn policy(lab: &Lab) -> Policy {
    lab.policy().env("PATH", PATH).env("LC_ALL", "C.UTF-8").timeout(Duration::from_secs(300))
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
}

impl Work {
    #[track_caller]
    fn check(self) {
        if !have(self.tools) {
            return;
        }
        for backend in backends().filter(|backend| self.suits(backend)) {
            let lab = Lab::default();
            for (name, text) in self.files {
                lab.file(Path::new("ws").join(name), text);
            }
            prints(&backend.sh(policy(&lab), &format!("set -e; {}", self.script)), self.prints);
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
