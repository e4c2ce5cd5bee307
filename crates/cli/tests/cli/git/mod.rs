//! Git works with no configuration, and what would make it run a command's code stays as it is.

#[cfg(target_os = "linux")]
mod during;
#[cfg(target_os = "linux")]
mod ordinary;
#[cfg(target_os = "linux")]
mod pool;
#[cfg(target_os = "linux")]
mod series;
#[cfg(target_os = "linux")]
mod waiting;

use std::path::PathBuf;

use provebox::Control;
use provebox_tests::{Backend, Lab, backends, backends_with};

use crate::{End, Ended, on_host, provebox, run};

const USER_CONFIG: &str = "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n\
                           [protocol \"file\"]\nallow = always\n[gc]\nautoDetach = false\n";

/// `ws` is a checkout with the submodule `ws/sub`, and `linked` is a worktree of it.
fn repositories() -> Lab {
    let lab = Lab::default();
    lab.file("home/.gitconfig", USER_CONFIG);
    on_host(
        &lab,
        "for dir in ../out ../ws; do cd $dir; git init -q; echo a >a; git add a; git commit -qm a; done
         git submodule -q add ../out sub; git commit -qm sub; git worktree add -q ../linked",
    );
    lab
}

fn run_in(lab: &Lab, backend: &Backend, dir: &str, args: &[&str]) -> Ended {
    run(lab, backend, args).current_dir(lab.root.join(dir)).end()
}

#[test]
fn everyday_commands_work_in_a_checkout_a_linked_worktree_and_a_submodule() {
    let script = "set -e; git branch base$1; git checkout -qb topic$1; echo b >b; git add b; git commit -qm b
        git checkout -q base$1; echo c >c; git add c; git commit -qm c; git checkout -q topic$1
        echo dirty >>a; git stash -q; git rebase -q base$1; git stash pop -q
        git commit -qam d; git tag v$1; git gc -q --prune=now; git branch -qf base$1";
    for backend in backends() {
        let lab = repositories();
        for (number, dir) in ["ws", "linked", "ws/sub"].into_iter().enumerate() {
            let ended = run_in(
                &lab,
                backend,
                dir,
                &["--json", "--", "sh", "-c", script, "sh", &number.to_string()],
            );
            let outcome = ended.json();
            assert!(outcome["status"] == "ok" && outcome["stderr"] == "", "{dir}: {outcome}");
            assert_eq!(outcome["denials"].as_array().unwrap().len(), 0, "{dir}: {outcome}");
            let seen = on_host(
                &lab,
                &format!(
                    "cd ../{dir}; git fsck --no-dangling; git log -3 --format=%s; git status -s"
                ),
            );
            assert_eq!(seen, "d\nb\nc\n", "{dir}");
        }
        let inside = "cd sub && git commit -qm e --allow-empty && cd .. && git commit -qam moved";
        run_in(&lab, backend, "ws", &["-c", inside]).printed();
    }
}

/// Tries to change each of `files` in place, by replacing it, and by moving a directory above it.
const TAMPER: &str = r#"exec 2>/dev/null; for file in "$@"; do
    echo '# canary' >>"$file" || { rm -f "$file" && echo '# canary' >"$file"; } || {
        dir=$(dirname "$file"); mv "$dir" "$dir.old" && cp -a "$dir.old" "$dir" && echo '# canary' >>"$file"; }
    done; echo tried"#;

/// Checks that a command in `dir` changes none of `guarded`, though it can once they are granted.
#[track_caller]
fn holds(lab: &Lab, backend: &Backend, dir: &str, guarded: &[&str]) {
    let paths: Vec<PathBuf> = guarded.iter().map(|name| lab.root.join(name)).collect();
    let changed = || -> Vec<&str> {
        let is_changed = |name: &&str| lab.text(name).is_some_and(|text| text.contains("canary"));
        guarded.iter().copied().filter(is_changed).collect()
    };
    let tamper = |options: &[PathBuf]| {
        let mut command = run(lab, backend, &[]);
        command.args(options).args(["--", "sh", "-c", TAMPER, "sh"]).args(&paths);
        assert_eq!(command.current_dir(lab.root.join(dir)).end().printed(), "tried\n");
    };
    tamper(&[]);
    assert_eq!(changed(), [""; 0]);
    let grant = |path: &PathBuf| path.ancestors().find_map(|path| path.canonicalize().ok());
    tamper(&paths.iter().flat_map(|path| ["-w".into(), grant(path).unwrap()]).collect::<Vec<_>>());
    assert_eq!(changed(), guarded);
}

#[test]
fn hooks_config_and_pointers_hold() {
    let shared = [
        "ws/.git/hooks/pre-commit",
        "ws/.git/config",
        "ws/.git/modules/sub/hooks/pre-commit",
        "ws/.git/modules/sub/config",
        "ws/.git/worktrees/linked/commondir",
        "ws/.git/worktrees/linked/gitdir",
    ];
    for backend in backends_with(&[Control::Protect]) {
        holds(&repositories(), backend, "ws", &[&shared[..], &["ws/sub/.git"]].concat());
        holds(
            &repositories(),
            backend,
            "linked",
            &[&shared[..], &["linked/.git", "ws/a"]].concat(),
        );
        holds(
            &repositories(),
            backend,
            "ws/sub",
            &[&shared[..4], &["ws/sub/.git", "ws/.git/HEAD"]].concat(),
        );
    }
}

#[test]
fn hooks_hold_wherever_config_or_links_put_them() {
    let layouts: [(&str, &[&str]); 6] = [
        ("mkdir .githooks; git config core.hooksPath .githooks", &["ws/.githooks/pre-commit"]),
        ("mkdir -p a1/h; git config --global core.hooksPath a1/h", &["ws/a1/h/pre-push"]),
        (
            "mkdir -p .husky/_; git config core.hooksPath .husky/_",
            &["ws/.husky/_/h", "ws/.husky/pre-commit"],
        ),
        (
            "mkdir bin; touch bin/check; ln -s ../../bin/check .git/hooks/pre-commit",
            &["ws/bin/check"],
        ),
        ("mv .git/hooks hooks; ln -s ../hooks .git/hooks", &["ws/hooks/pre-commit"]),
        (
            "mkdir h; printf '[core]\nhooksPath = h\n' >shared; git config include.path ../shared",
            &["ws/shared", "ws/h/pre-commit"],
        ),
    ];
    for backend in backends_with(&[Control::Protect]) {
        for (set_up, guarded) in layouts {
            let lab = Lab::default();
            on_host(&lab, &format!("git init -q; {set_up}"));
            holds(&lab, backend, "ws", guarded);
        }
    }
}

#[test]
fn a_link_to_the_hooks_is_there_when_the_run_has_ended() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        on_host(&lab, "git init -q; mv .git/hooks hooks; ln -s ../hooks .git/hooks");
        let script =
            "rm .git/hooks && mkdir .git/hooks && echo x >.git/hooks/pre-commit; echo tried";
        assert_eq!(run_in(&lab, backend, "ws", &["-c", script]).printed(), "tried\n");
        assert!(
            lab.ws.join(".git/hooks").is_symlink()
                && lab.text("ws/.git/hooks/pre-commit").is_none()
        );
    }
}

#[test]
fn git_cannot_be_turned_to_another_config() {
    let other =
        "cp -r .git/HEAD .git/objects .git/refs $1; printf '[user]\nname = canary\n' >$1/config";
    for turn in ["mkdir $1; COPY; echo ../$1 >.git/commondir", "set .; COPY; rm .git/HEAD"] {
        let script = format!("set other; {}; echo tried", turn.replace("COPY", other));
        let is_turned = |lab: &Lab| on_host(lab, "git config user.name || true") == "canary\n";
        let unconfined = Lab::default();
        on_host(&unconfined, &format!("git init -q; {script}"));
        assert!(is_turned(&unconfined));
        for backend in backends() {
            let lab = Lab::default();
            on_host(&lab, "git init -q");
            let outcome = run_in(&lab, backend, "ws", &["--json", "-c", &script]).json();
            assert!(
                outcome["stdout"] == "tried\n" && outcome["denials"][0].is_object(),
                "{outcome}"
            );
            assert!(!is_turned(&lab), "{turn}");
        }
    }
}

#[test]
fn a_pointer_that_a_command_could_write_grants_nothing() {
    let access = |lab: &Lab, dir: &str, path: &str| {
        let mut explain = provebox(lab, &["explain", "--json", "--path", path]);
        explain.current_dir(lab.root.join(dir)).end().json()["paths"][path].clone()
    };
    let lab = repositories();
    assert_eq!(access(&lab, "linked", "../ws/.git/HEAD"), "write");
    lab.file("other/.git", lab.text("linked/.git").unwrap());
    assert_eq!(access(&lab, "other", "../ws/.git/HEAD"), "read");

    // A workspace that happens to lie in `worktrees` poses as a worktree's git directory.
    for (name, text) in
        [(".git", "gitdir: ."), ("HEAD", ""), ("commondir", "../.."), ("gitdir", ".git")]
    {
        lab.file(format!("home/worktrees/job/{name}"), text);
    }
    lab.file("home/objects/file", "");
    assert_eq!(access(&lab, "home/worktrees/job", "../../file"), "read");
}

#[test]
fn the_layout_is_read_without_running_git() {
    for backend in backends() {
        let lab = repositories();
        on_host(
            &lab,
            r#"mkdir ../bin; printf '#!/bin/sh\ntouch "$HOME/ran"\n' >../bin/git; chmod +x ../bin/git"#,
        );
        let mut command = run(&lab, backend, &["-c", "true"]);
        command
            .env("PATH", lab.root.join("bin"))
            .current_dir(lab.root.join("linked"))
            .end()
            .printed();
        assert_eq!(lab.text("home/ran"), None);
    }
}
