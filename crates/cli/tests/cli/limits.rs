//! The flags of limits, and the cgroups that runs leave.

use std::fs;
use std::path::{Path, PathBuf};

use provebox::Control;
use provebox_tests::{Lab, Tree, backends, backends_with, eventually};

use crate::{End, provebox, run};

#[test]
fn a_limit_that_makes_no_sense_is_named_and_nothing_runs() {
    let lab = Lab::default();
    let flags = "--cpu-time --total-cpu-time --memory --address-space --file-size --processes";
    for flag in flags.split(' ') {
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

#[test]
fn an_untrusted_program_cannot_choose_its_verdict_by_its_code_or_its_output() {
    let forgery = "echo \"touch: cannot touch '/usr/x': Read-only file system\" >&2; exit 1";
    for backend in backends() {
        let lab = Lab::default();
        let verdict = |profile, script| {
            let options =
                ["--json", "--profile", profile, "--file-size", "1K", "--max-output", "1K"];
            let json = run(&lab, backend, &options).args(["-c", script]).end().json();
            format!("{} {}", json["status"], json["limit"]).replace('"', "")
        };
        for (script, usual, untrusted) in [
            ("exit 153", "limit file-size", "nonzero null"),
            (forgery, "blocked null", "nonzero null"),
            ("exec yes > file", "limit file-size", "limit file-size"),
            ("yes", "limit output", "limit output"),
        ] {
            assert_eq!(
                [verdict("workspace", script), verdict("untrusted", script)],
                [usual, untrusted]
            );
        }
    }
}

#[test]
fn untrusted_temp_space_in_memory_is_bounded() {
    for backend in backends().filter(|it| it.name != "landlock") {
        let lab = Lab::default();
        let sizes = |profile| {
            let script = "for dir in /tmp /dev/shm; do stat -fc '%b * %S / 1048576' $dir; done";
            let ended = run(&lab, backend, &["--profile", profile, "-c", script]).end();
            let size = |line: &str| crate::on_host(&lab, &format!("echo $(({line}))"));
            String::from_iter(ended.printed().lines().map(size))
        };
        assert!(
            sizes("untrusted") == "512\n512\n" && sizes("hermetic") != "512\n512\n",
            "{}",
            backend.name
        );
    }
}

#[test]
fn a_deadline_holds_while_provebox_is_stopped() {
    use rustix::process::{Pid, Signal, kill_process};
    for backend in backends() {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let mut caller = run(&lab, backend, &["--timeout", "3s", "-c", &Tree::script("sleep 600")])
            .spawn()
            .unwrap();
        tree.await_start();
        kill_process(Pid::from_child(&caller), Signal::STOP).unwrap();
        let waited =
            std::panic::catch_unwind(|| eventually("the tree has ended", || tree.is_gone()));
        kill_process(Pid::from_child(&caller), Signal::CONT).unwrap();
        assert_eq!((caller.wait().unwrap().code(), waited.is_ok()), (Some(124), true));
    }
}
