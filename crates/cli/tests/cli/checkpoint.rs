//! `--checkpoint`, `diff`, `undo` and `checkpoints`. Odd trees are in the tests of their own crate.

use provebox::Control;
use provebox_tests::{Backend, Lab, Screen, backends, backends_with, eventually, state_dir};
use serde_json::json;

use crate::{End, Ended, on_host, provebox, run, sessions};

const REPOSITORY: &str =
    "git init -q; git config user.name me; git config user.email me@example.com
    echo old > a; echo .env > .gitignore; echo key > .env; git add .; git commit -qm first";
const PICTURE: &str = "find . -type f | sort | xargs cksum";

fn recorded(lab: &Lab, backend: &Backend, options: &[&str], script: &str) -> Ended {
    run(lab, backend, &["--checkpoint", "--json"]).args(options).args(["-c", script]).end()
}

#[test]
fn history_and_ignored_files_come_back_and_the_patch_applies() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        let before = on_host(&lab, &format!("{REPOSITORY}; mkdir sub node_modules; {PICTURE}"));
        let json = recorded(&lab, backend, &[], "echo new > a; rm -rf .env .git").json();
        let first =
            json!([{"path": ".env", "change": "removed"}, {"path": "a", "change": "modified"}]);
        assert_eq!(json["changes"].as_array().unwrap()[..2], first.as_array().unwrap()[..]);
        assert_eq!(
            json["not_covered"],
            json!([{"path": "node_modules", "reason": "it can be rebuilt"}])
        );
        assert_eq!(provebox(&lab, &["diff", "--json"]).end().json()["changes"], json["changes"]);
        assert_eq!(
            provebox(&lab, &["checkpoints", "--json"]).end().json()[0]["id"],
            json["checkpoint"]
        );

        let patch = provebox(&lab, &["diff", "../a"]).current_dir(lab.ws.join("sub")).end();
        assert!(patch.printed().ends_with("@@ -1,1 +1,1 @@\n-old\n+new\n"), "{patch:?}");
        lab.file("out/patch", provebox(&lab, &["diff"]).end().printed());
        provebox(&lab, &["undo"]).end().printed();
        assert_eq!(on_host(&lab, PICTURE), before);
        assert_eq!(
            on_host(&lab, "git fsck; git apply ../out/patch; cat a; test ! -e .env"),
            "new\n"
        );
        assert!(run(&lab, backend, &["--json", "--", "true"]).end().json()["changes"].is_null());
    }
}

#[test]
fn a_worktrees_git_directory_is_covered() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        on_host(&lab, &format!("cd ../out; {REPOSITORY}; git worktree add -q ../ws"));
        let json = recorded(&lab, backend, &[], "echo new > a; git commit -qam second").json();
        assert!(json["changes"].to_string().contains("../out/.git/refs/heads/ws"), "{json}");
        provebox(&lab, &["undo"]).end().printed();
        assert_eq!(on_host(&lab, "git status --short; git log --format=%s"), "first\n");

        recorded(&lab, backend, &[], "echo new > a; git commit -qam third").printed();
        on_host(&lab, "mv ../out ../moved");
        let ended = provebox(&lab, &["undo", "--force"]).end();
        assert!(ended.status == 1 && ended.stderr.contains("out/.git\": it is gone"), "{ended:?}");
        assert_eq!(lab.text("ws/a").unwrap(), "old\n");
        // That undo never saw the repository, so reversing it must not take that for new.
        let repository = on_host(&lab, &format!("mv ../moved ../out; cd ../out; {PICTURE}"));
        let latest = provebox(&lab, &["checkpoints", "--json"]).end().json()[0]["id"].take();
        provebox(&lab, &["undo", "--force", "--checkpoint", latest.as_str().unwrap()]).end();
        assert_eq!(on_host(&lab, &format!("cd ../out; {PICTURE}")), repository);
    }
}

#[test]
fn a_later_edit_and_a_killed_run_need_force() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/f", "old");
        let mut killed = run(&lab, backend, &["--checkpoint", "-c", "rm f; touch up; sleep 60"])
            .spawn()
            .unwrap();
        eventually("the command has started", || lab.ws.join("up").exists());
        killed.kill().and_then(|()| killed.wait()).unwrap();
        let refused = provebox(&lab, &["undo"]).end();
        assert!(
            refused.status == 1 && refused.stderr.contains("--force") && lab.text("ws/f").is_none()
        );
        provebox(&lab, &["undo", "--force"]).end().printed();
        lab.file("ws/f", "mine");
        let refused = provebox(&lab, &["undo"]).end();
        assert!(
            refused.status == 1 && refused.stderr.contains("\"f\": it has changed again"),
            "{refused:?}"
        );
        assert_eq!(lab.text("ws/f").unwrap(), "mine");
    }
}

#[test]
fn undo_gives_git_no_hook_or_setting_that_a_command_wrote() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        on_host(&lab, REPOSITORY);
        let commit =
            "git -c user.name=me -c user.email=me@example.com commit -q --allow-empty -m x";
        // Git does not enter it yet, so it is not set aside.
        let plant = format!(
            "git init -q lib; cd lib; {commit}; git config core.fsmonitor 'touch ../../out/ran; false'"
        );
        recorded(&lab, backend, &[], &plant).printed();
        let armed = lab.text("ws/lib/.git/config").unwrap();
        recorded(&lab, backend, &[], "git -C lib config --unset core.fsmonitor; git add lib")
            .printed();
        let undone = provebox(&lab, &["undo", "lib"]).end();
        assert!(undone.status == 0 && undone.stderr.contains("core.fsmonitor"), "{undone:?}");
        on_host(&lab, "git status");
        assert_eq!(lab.text("out/ran"), None);
        // Put back by hand, it does run.
        lab.file("ws/lib/.git/config", armed);
        on_host(&lab, "git status; test -e ../out/ran");
    }
}

#[test]
fn no_command_reads_the_store_and_no_hidden_file_enters_it() {
    for backend in backends() {
        let lab = Lab::default();
        let [kept, hidden] = ["kept", "hidden"].map(|it| format!("{it} in {}", lab.root.display()));
        let search = format!("grep -rls \"$0\" {:?} | wc -l", state_dir());
        lab.file("ws/f", &kept);
        lab.file("ws/.env", &hidden);
        let name = sessions::start(&lab, backend, &["--read", state_dir().to_str().unwrap()]);
        let options: &[&str] = if backend.proves(Control::HideInWrite) {
            &["--hide", ".env"]
        } else {
            &["--protect", ".env"]
        };
        if backend.proves(Control::Protect) {
            recorded(&lab, backend, options, "rm f").printed();
            let count = |text| on_host(&lab, &search.replace("$0", text));
            assert_eq!([count(&kept).trim(), count(&hidden).trim()], ["1", "0"]);
            let inside = provebox(&lab, &["exec", &name, "--", "sh", "-c", &search, &kept]).end();
            assert_eq!(inside.printed().trim(), "0");
        }
    }
}

#[test]
fn one_command_of_a_session_is_undone_while_another_goes_on() {
    for backend in backends() {
        let lab = Lab::default();
        let name = sessions::start(&lab, backend, &[]);
        let exec = |args: &[&str]| provebox(&lab, &["exec", &name]).args(args).end();
        exec(&["-c", "echo old > f; mkdir busy; (while :; do echo x >> busy/log; sleep 0.01; done) >/dev/null 2>&1 &"]).printed();
        let json = exec(&["--checkpoint", "--json", "-c", "echo new > f"]).json();
        assert!(
            json["changes"]
                .as_array()
                .unwrap()
                .contains(&json!({"path": "f", "change": "modified"}))
        );
        provebox(&lab, &["undo", "f"]).end().printed();
        assert_eq!(exec(&["--", "cat", "f"]).printed(), "old\n");
    }
}

#[test]
fn a_tree_past_the_limit_runs_nothing_and_a_huge_file_blocks_nothing() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let sparse = |name: &str, size| {
            std::fs::File::create(lab.file(name, "")).unwrap().set_len(size).unwrap()
        };
        sparse("ws/huge", 1 << 40);
        assert_eq!(recorded(&lab, backend, &[], "true").json()["not_covered"][0]["path"], "huge");
        (0..9).for_each(|at| sparse(&format!("ws/data/{at}"), 1 << 30));
        let refused = run(&lab, backend, &["--checkpoint", "--", "touch", "ran"]).end();
        refused.refused(&["\"data\" (9216 MiB", "--protect"]);
        assert_eq!(lab.text("ws/ran"), None);
        recorded(&lab, backend, &["--protect", "data"], "touch ran").printed();
        run(&lab, backend, &["--checkpoint", "--protect", "data", "--", "no-such-program"]).end();
        assert_eq!(provebox(&lab, &["checkpoints"]).end().printed().lines().count(), 2);
    }
    let lab = Lab::default();
    provebox(&lab, &["undo"]).end().refused(&["has no checkpoint"]);
    provebox(&lab, &["diff", "--checkpoint", "1"]).end().refused(&["provebox checkpoints"]);
}

#[test]
fn a_terminal_gets_a_closing_line_and_none_of_the_commands_controls() {
    for backend in backends().take(1) {
        let (lab, mut screen) = (Lab::default(), Screen::default());
        let script = r#"printf '\033]0;x\007\302\233\tb\r\n' > "$(printf '\033[2J')""#;
        let options = ["--checkpoint", "-c", script];
        assert_eq!(run(&Lab::default(), backend, &options).end().all(), (0, "", ""));
        screen.start(&mut run(&lab, backend, &options)).wait().unwrap();
        screen.until("1 added, 0 modified, 0 removed; see it with `provebox diff`");
        screen.until("`provebox undo`");
        screen.start(provebox(&lab, &["diff"]).env_remove("NO_COLOR")).wait().unwrap();
        let shown = screen.until("\x1b[32m+\\u{1b}]0;x\\u{7}\\u{9b}\tb\\r\x1b[m");
        assert!(shown.contains(r#""a/\033[2J""#) && !shown.contains("\x1b[2J"), "{shown:?}");
    }
}
