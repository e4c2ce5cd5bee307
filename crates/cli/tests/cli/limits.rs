//! The flags of limits, and the cgroups that runs leave.

use std::fs;
use std::path::{Path, PathBuf};

use provebox::Control;
use provebox_tests::{Lab, backends_with, eventually};

use crate::{End, provebox, run};

#[test]
fn a_limit_that_makes_no_sense_is_named_and_nothing_runs() {
    let lab = Lab::default();
    for flag in ["--cpu-time", "--memory", "--address-space", "--file-size", "--processes"] {
        for value in ["0", "-1", "99999999999999999999999", "lots"] {
            let ended = provebox(&lab, &["run", flag, value, "-c", ": >ran"]).end();
            assert!(ended.status == 125 && ended.stderr.contains(flag), "{value}: {ended:?}");
        }
    }
    assert_eq!(lab.text("ws/ran"), None);
}

/// The memory cgroup that the lab's command wrote down, where the hierarchies usually are.
fn noted_cgroup(lab: &Lab) -> PathBuf {
    let memberships = lab.text("ws/cgroups").unwrap();
    let line = memberships.lines().find(|line| line.contains("/provebox-run-")).unwrap();
    let (controllers, path) = line.split_once(':').unwrap().1.split_once(":/").unwrap();
    Path::new("/sys/fs/cgroup").join(controllers).join(path)
}

#[test]
fn a_cgroup_goes_with_its_run_or_after_a_crash_with_the_next() {
    for backend in backends_with(&[Control::LimitMemory]).filter(|b| !b.is_container()) {
        let lab = Lab::default();
        let limited = |then: &str| {
            let script = format!("cat /proc/self/cgroup >draft; mv draft cgroups; {then}");
            run(&lab, backend, &["--memory", "64M", "-c", &script])
        };
        let mut doomed = limited("sleep 60").spawn().unwrap();
        eventually("it has started", || lab.text("ws/cgroups").is_some());
        let left = noted_cgroup(&lab);
        assert_eq!(limited("").end().status, 0);
        assert!(left.exists(), "{left:?} was swept while in use");
        eventually("its own is gone", || !noted_cgroup(&lab).exists());

        doomed.kill().and_then(|()| doomed.wait()).unwrap();
        let members = || fs::read_to_string(left.join("cgroup.procs")).unwrap_or_default();
        eventually("the tree has ended", || members().is_empty());
        eventually("a later run has swept", || limited("").end().status == 0 && !left.exists());
    }
}

#[test]
fn a_grant_that_would_let_the_command_leave_its_cgroup_is_refused() {
    for backend in backends_with(&[Control::LimitMemory]).filter(|b| !b.is_container()) {
        let lab = Lab::default();
        let args = ["--memory", "64M", "--write", "/sys/fs", "-c", ": >ran"];
        let ended = run(&lab, backend, &args).end();
        assert!(ended.status == 125 && ended.stderr.contains("leave its cgroup"), "{ended:?}");
        assert_eq!(lab.text("ws/ran"), None);
    }
}
