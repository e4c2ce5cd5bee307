//! What happens while a command runs.

use provebox::Control;
use provebox_tests::{backends_with, eventually};
use rustix::process::{Signal, kill_process};

use super::pool::Scene;
use super::waiting::Waiting;
use crate::End;

const REDIRECT: &str = "fake .git/c; arm >.git/c/config; echo c >.git/commondir";

#[test]
fn what_appears_is_set_aside_before_the_run_ends_and_reported() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("rm -rf .git");
        let mut run = Waiting::start(&scene, backend, &["git init -q; hook .git/hooks"]);
        run.step();
        eventually("the hook is gone", || scene.lab.text("ws/.git/hooks/pre-commit").is_none());
        let outcome = run.finish();
        assert!(
            outcome["status"] == "ok" && outcome["denials"][0]["source"] == "audit",
            "{outcome}"
        );
        assert!(scene.host("cat .git/hooks/pre-commit.set-aside-*").contains("touch"));
    }
}

#[test]
fn a_config_that_the_host_replaces_is_guarded_again_or_the_run_ends() {
    let script =
        "while printf '' >>.git/config; do sleep 0.01; done; arm >>.git/config || echo held";
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("");
        let mut run = Waiting::start(&scene, backend, &[script, script]);
        for value in ["one", "two"] {
            scene.host(&format!("git config branch.main.description {value}"));
            run.step();
        }
        let outcome = run.finish();
        match backend.is_container() {
            true => assert!(outcome["reason"].to_string().contains("was replaced"), "{outcome}"),
            false => assert!(outcome["stdout"] == "held\nheld\n", "{outcome}"),
        }
        assert!(!scene.is_marked_by_git(""));
        assert_eq!(scene.host("git config branch.main.description"), "two\n");
    }
}

#[test]
fn hooks_that_the_host_moves_to_a_new_parent_stay_its_own() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("mkdir -p d/hk; git config core.hooksPath d/hk");
        let mut run = Waiting::start(&scene, backend, &["hook d/hk"]);
        let watcher = run.watcher();
        kill_process(watcher, Signal::STOP).unwrap();
        scene.host("mv d old; mkdir d; mv old/hk d");
        run.step();
        kill_process(watcher, Signal::CONT).unwrap();
        run.finish();
        assert!(!scene.is_marked_by_git(""));
    }
}

#[test]
fn requiring_protect_absent_leaves_no_window() {
    for backend in backends_with(&[Control::ProtectAbsent]) {
        let scene = Scene::new("git config core.hooksPath .githooks");
        let script = format!("{REDIRECT}; hook .githooks; ls -d .githooks .git/commondir .git/c");
        let outcome = scene.run(backend, &["--require", "protect-absent"], &script).end().json();
        assert!(outcome["stdout"] == ".git/c\n" && outcome["gaps"][0].is_null(), "{outcome}");
    }
}

#[test]
fn the_run_ends_if_its_watcher_is_killed() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("");
        let mut run = Waiting::start(&scene, backend, &[REDIRECT, "await never"]);
        let watcher = run.watcher();
        kill_process(watcher, Signal::STOP).unwrap();
        run.step();
        kill_process(watcher, Signal::KILL).unwrap();
        let outcome = run.finish();
        assert!(outcome["reason"].to_string().contains("git-watcher"), "{outcome}");
        assert!(!scene.is_marked_by_git(""));
    }
}

#[test]
fn a_command_that_plants_again_and_again_is_ended() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("rm -rf .git");
        let script = "git init -q; while :; do code >.git/hooks/pre-commit; sleep 0.01; done";
        let outcome = scene.run(backend, &["--timeout", "30s"], script).end().json();
        assert!(outcome["reason"].to_string().contains("kept making"), "{outcome}");
        assert_eq!(scene.lab.text("ws/.git/hooks/pre-commit"), None);
    }
}

#[test]
fn a_git_directory_that_another_run_has_locked_is_unlocked_and_guarded() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("");
        let mut first = Waiting::start(&scene, backend, &["chmod 0 .git"]);
        let watcher = first.watcher();
        kill_process(watcher, Signal::STOP).unwrap();
        first.step();
        let second = scene.run(backend, &[], "chmod 755 .git; hook .git/hooks").end().json();
        kill_process(watcher, Signal::CONT).unwrap();
        first.finish();
        assert!(second["started"] == true, "{second}");
        assert!(!scene.is_marked_by_git("chmod 755 .git"));
    }
}
