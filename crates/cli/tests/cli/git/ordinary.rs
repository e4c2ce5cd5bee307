//! Ordinary git stays easy, and nothing that a command leaves changes the next run.

use provebox::Control;
use provebox_tests::{Backend, Lab, backends, backends_with};
use serde_json::Value;

use super::pool::Scene;
use crate::{End, on_host, provebox, run};

/// What `script` prints. It must succeed, with no denial and no gap of ours.
#[track_caller]
fn unnoticed(scene: &Scene, backend: &Backend, script: &str) -> String {
    let outcome = scene.run(backend, &[], &format!("set -e; {script}")).end().json();
    assert!(outcome["status"] == "ok" && outcome["denials"][0].is_null(), "{script}: {outcome}");
    outcome["stdout"].as_str().unwrap().to_owned()
}

#[test]
fn work_that_spans_runs_is_not_noticed() {
    let series = [
        ("git clone -q . copy; git -C copy config user.name me; git add copy", ""),
        ("git -C copy config user.name; git rm -qf --cached copy; rm -r copy", "me\n"),
        ("nest new; git -C new remote add origin https://example.com/a; git add new", ""),
        ("git rm -qf --cached new; git worktree add -q .trees/x", ""),
        ("git -C .trees/x commit -qm c --allow-empty; git worktree remove .trees/x", ""),
        ("pause", ""),
        ("git rebase --continue; git log -1 --format=%s", "b\n"),
        ("git rebase -q -x 'sleep 0.2' -x 'echo ran' HEAD~", "ran\n"),
        ("git checkout -qb t; echo t >a; git commit -qam t; git checkout -q main", ""),
        ("echo m >a; git commit -qam m; mkdir .git/rr-cache; ! git merge -q t >/dev/null", ""),
        ("echo both >a; git commit -qam both 2>&1", "Recorded resolution for 'a'.\n"),
        ("git format-patch -1 t --stdout | git am -p1 --whitespace=fix >/dev/null || :", ""),
        ("git am --skip; git rebase -qf -s resolve -x : HEAD", ""),
        ("echo c >c; git add c; git commit -qm c; git log -1 --format=%s", "c\n"),
    ];
    // The user's own hooks run inside, and a new worktree has a copy of them.
    let husky = "mkdir -p .husky/_; echo 'exit 0' >.husky/_/pre-commit; chmod +x .husky/_/*
        git add .husky; git commit -qm husky; git commit -qm b --allow-empty; git config core.hooksPath .husky/_";
    for backend in backends() {
        for ground in ["", husky] {
            let scene = Scene::new(ground);
            for (script, printed) in series {
                assert_eq!(unnoticed(&scene, backend, script), printed, "{script}");
            }
            assert_eq!(scene.host("find . -name '*.set-aside-*'"), "");
        }
    }
}

#[test]
fn what_the_user_has_armed_stays() {
    let ground = "nest n; git add n; arm >>n/.git/config; hook .git/hooks; pause -x true";
    for backend in backends() {
        let scene = Scene::new(ground);
        unnoticed(&scene, backend, "git -C n config user.name me; sleep 0.1");
        assert!(scene.is_marked_by("git -C n status") && scene.is_marked_by("git commit"));
        assert!(scene.lab.text("ws/.git/rebase-merge/git-rebase-todo").unwrap().contains("exec"));
    }
}

#[test]
fn naming_a_guarded_path_opens_it() {
    for backend in backends() {
        let scene = Scene::new("");
        let outcome = scene.run(backend, &["-w", ".git/hooks"], "hook .git/hooks").end().json();
        assert!(outcome["denials"][0].is_null(), "{outcome}");
        unnoticed(&scene, backend, "true");
        assert!(scene.is_marked_by_git(""));
    }
}

#[test]
fn a_denied_config_write_is_a_denial_whose_hint_opens_nothing() {
    for backend in backends_with(&[Control::Protect]) {
        let outcome = Scene::new("").run(backend, &[], "git config core.pager less").end().json();
        let Value::String(hint) = &outcome["denials"][0]["hint"] else { panic!("{outcome}") };
        assert!(outcome["denials"][0]["target"].to_string().contains(".git/config"), "{outcome}");
        assert!(outcome["status"] == "blocked" && !hint.contains("--write"), "{outcome}");
    }
}

#[test]
fn from_a_subdirectory_the_hint_leads_to_a_commit_with_the_guards_on() {
    for backend in backends_with(&[Control::Protect]).filter(|it| !it.is_container()) {
        let scene = Scene::new("mkdir -p apps/web; echo new >apps/web/new");
        let in_package = |options: &[&str], script| {
            let mut command = scene.run(backend, options, script);
            command.current_dir(scene.lab.ws.join("apps/web")).end().json()
        };
        let denied = in_package(&[], "git add new");
        let options = Vec::from_iter(denied["denials"][0]["hint"].as_str().unwrap().split(' '));
        in_package(&options, "git add new; git commit -qm new; hook ../../.git/hooks");
        assert_eq!(scene.host("git log -1 --format=%s"), "new\n", "{denied}");
        assert!(!scene.is_marked_by_git(""));
    }
}

#[test]
fn an_absent_guard_is_a_gap_unless_every_repository_has_it() {
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("git config core.hooksPath .githooks");
        let outcome = scene.run(backend, &[], "mkdir .githooks").end().json();
        let gaps = outcome["gaps"].to_string();
        assert_eq!(gaps.contains(".githooks"), outcome["exit_code"] == 0, "{outcome}");
        assert!(!gaps.contains("commondir") && !gaps.contains(".lock"), "{outcome}");

        let required = scene.run(backend, &["--require", "protect-absent"], "true").end().json();
        let is_refused = required["reason"].to_string().contains("--require protect-absent");
        assert_eq!(is_refused, !backend.proves(Control::ProtectAbsent), "{required}");
    }
}

#[test]
fn what_a_command_leaves_does_not_change_the_rules_of_the_next_run() {
    let leavings = r#"mkdir -p .git/modules/x; printf "[include]\npath = $PWD\n" >.git/modules/x/config
        echo . >.git/modules/x/commondir; echo .. >.git/commondir; mkfifo .git/modules/x/HEAD
        nest n; git add n; git -C n config core.hooksPath ..; echo 'gitdir: /' >n/.git/gitdir
        for n in $(seq 300); do
            w=.git/worktrees/$n; mkdir -p $w t$n; cp .git/HEAD $w; echo ../.. >$w/commondir
            echo $PWD/t$n/.git >$w/gitdir; echo gitdir: $PWD/$w >t$n/.git
        done"#;
    for backend in backends_with(&[Control::Protect]) {
        let scene = Scene::new("");
        let rules = || provebox(&scene.lab, &["explain", "--json"]).end().json()["rules"].clone();
        let before = rules();
        scene.run(backend, &[], leavings).end().json();
        assert_eq!(rules(), before);
        assert_eq!(unnoticed(&scene, backend, "touch new; echo ran"), "ran\n");
        assert!(scene.lab.ws.join(".git/worktrees").read_dir().unwrap().count() <= 128);
    }
}

#[test]
fn a_file_that_would_slow_every_later_run_is_set_aside() {
    let deep = r#"d=$(printf 'd/%.0s' $(seq 200)); mkdir -p $d; id=$(git rev-parse HEAD)
        seq 500 | sed "s|.*|160000 $id\t$d&|" | git update-index --index-info"#;
    let remotes =
        r#"nest n; git add n; seq 60000 | sed 's|.*|[remote "r&"]\nurl=../x&|' >>n/.git/config"#;
    for backend in backends().take(1) {
        for (script, file) in [(deep, "ws/.git/index"), (remotes, "ws/n/.git/config")] {
            let scene = Scene::new("");
            let outcome = scene.run(backend, &[], script).end().json();
            assert!(outcome["denials"].to_string().contains("too much to be checked"), "{outcome}");
            assert!(!scene.lab.root.join(file).exists(), "{outcome}");
            unnoticed(&scene, backend, "true");
        }
    }
}

#[test]
fn a_layout_that_cannot_be_read_is_a_refusal_that_names_the_path() {
    let scene = Scene::new("truncate -s 5M .git/config");
    let ended = provebox(&scene.lab, &["run", "--", "touch", "ran"]).end();
    ended.refused(&[".git/config", "larger than 4096 KiB"]);
    assert_eq!(scene.lab.text("ws/ran"), None);
}

#[test]
fn a_commit_finishes_its_housekeeping_before_the_run_ends() {
    let packs = "git init -q; git config user.name me; git config user.email me@example.com
        for n in 1 2 3; do git commit -qm $n --allow-empty; git repack -q; done
        git config gc.autoPackLimit 2";
    for backend in backends().take(1) {
        let lab = Lab::default();
        on_host(&lab, packs);
        let outcome =
            run(&lab, backend, &["--json", "-c", "git commit -qm last --allow-empty"]).end().json();
        assert_eq!(outcome["ended_processes"], 0, "{outcome}");
        assert_eq!(on_host(&lab, "ls .git/objects/pack | grep -c pack$"), "1\n");
    }
}
