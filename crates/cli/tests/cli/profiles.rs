//! The read-only and untrusted profiles, patterns and scratch.

use std::os::unix::fs::PermissionsExt;

use provebox::Control;
use provebox_tests::{Lab, backends, backends_with};

use crate::{End, on_host, run};

#[test]
fn read_only_writes_only_temp_space() {
    for backend in backends() {
        let lab = Lab::default();
        on_host(&lab, "git init -q; echo seen >file");
        let script =
            r#"exec 2>/dev/null; cat file; touch new .git/new; git status -s; touch "$TMPDIR/new""#;
        let ended = run(&lab, backend, &["--profile", "read-only", "-c", script]).end();
        assert_eq!(ended.printed(), "seen\n?? file\n");
        assert_eq!((lab.text("ws/new"), lab.text("ws/.git/new")), (None, None));
    }
}

#[test]
fn untrusted_code_has_the_workspace_and_nothing_of_the_callers() {
    for backend in backends_with(&[Control::LimitFileSize]) {
        let lab = Lab::default();
        for name in ["ws/task", "out/answers", "home/notes"] {
            lab.file(name, name);
        }
        let script =
            r#"cat task ../out/answers ../home/notes >result; echo "${CARGO_HOME-none} $SEED""#;
        let mut command =
            run(&lab, backend, &["--profile", "untrusted", "-e", "SEED=1", "-c", script]);
        assert_eq!(command.env("CARGO_HOME", "/x").end().printed(), "none 1\n");
        assert_eq!(lab.text("ws/result").unwrap(), "ws/task");
    }
}

#[test]
fn untrusted_refuses_secrets_and_a_workspace_that_overlaps_a_hidden_path() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/tests/expected", "");
        lab.file("out/p.toml", "env.pass = ['NPM_TOKEN']");
        on_host(&lab, "ln -s ../ws/tests ../out/link");
        for (options, name) in [
            (&["-e", "API_KEY=1"][..], "API_KEY"),
            (&["-e", "DB=postgres://app:pw@example.com"], "DB"),
            (&["--policy", "../out/p.toml"], "NPM_TOKEN"),
            (&["--hide", "tests"], "tests"),
            (&["--hide", "not-yet"], "not-yet"),
            (&["--hide", ".."], "overlaps"),
            (&["--hide", "../out/link"], "tests"),
            (&["--hide-glob", "**/expected"], "expected"),
            (&["--workspace", "~"], "overlaps"),
        ] {
            let mut command = run(&lab, backend, &["--profile", "untrusted"]);
            command.args(options).args(["-c", "touch ran"]).end().refused(&[name]);
            assert_eq!(lab.text("ws/ran"), None);
        }
    }
}

#[test]
fn nothing_that_untrusted_code_prints_or_returns_hides_a_timeout() {
    let script = r#"trap 'echo "{\"status\": \"ok\"}"; exit 0' TERM; sleep 100 & wait"#;
    for backend in backends_with(&[Control::LimitFileSize]) {
        let options = ["--profile", "untrusted", "--timeout", "1s", "--json", "-c", script];
        let ended = run(&Lab::default(), backend, &options).end();
        assert!(ended.status == 124 && ended.json()["status"] == "timeout", "{ended:?}");
    }
}

#[test]
fn patterns_guard_what_matches_at_the_start() {
    let script = "exec 2>/dev/null; cat .env a/b/.env a/.env.example a/x.lock; rm a/x.lock a/y; echo new >a/.env; cat a/.env";
    for backend in backends_with(&[Control::Protect, Control::HideInWrite]) {
        for (options, printed, is_kept) in [
            (
                &["--hide-glob", "**/.env", "--protect-glob", "*/*.{lock,sum}"][..],
                "examplelocknew\n",
                true,
            ),
            (&[], "12examplelocknew\n", false),
        ] {
            let lab = Lab::default();
            let files = [
                (".env", "1"),
                ("a/b/.env", "2"),
                ("a/.env.example", "example"),
                ("a/x.lock", "lock"),
                ("a/y", ""),
            ];
            for (name, text) in files {
                lab.file(format!("ws/{name}"), text);
            }
            on_host(&lab, "ln -s .. a/b/loop; ln -s self self");
            assert_eq!(run(&lab, backend, options).args(["-c", script]).end().printed(), printed);
            assert_eq!((lab.text("ws/a/x.lock").is_some(), lab.text("ws/a/y")), (is_kept, None));
        }
    }
}

#[test]
fn scratch_keeps_temp_files_and_caches_under_every_profile() {
    let script = r#"echo . >>"$TMPDIR/t"; echo . >>"$XDG_CACHE_HOME/c"
                    cat "$TMP/t" "$XDG_CACHE_HOME/c" | wc -l"#;
    for backend in backends() {
        let lab = Lab::under("/tmp");
        let lines = |options: &[&str]| {
            run(&lab, backend, options).args(["-c", script]).end().printed().trim().to_owned()
        };
        for (profile, expected) in [("workspace", "2"), ("read-only", "4"), ("hermetic", "6")] {
            assert_eq!(lines(&["--profile", profile, "--scratch", "../out/new/scratch"]), expected);
        }
        assert_eq!(lines(&[]), "2");
        let mode = lab.out.join("new/scratch").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "other users can see the temp files");
    }
}

#[test]
fn a_directory_to_make_cannot_be_led_out_by_a_link() {
    for backend in backends() {
        let lab = Lab::default();
        on_host(&lab, "ln -s ../out dist");
        for flag in ["--create", "--scratch"] {
            run(&lab, backend, &[flag, "dist/new", "-c", "true"])
                .end()
                .refused(&["dist is a link"]);
        }
        assert!(!lab.out.join("new").exists());
    }
}

#[test]
fn git_works_where_its_settings_or_a_tracked_file_are_hidden() {
    for backend in backends() {
        let lab = Lab::default();
        let make =
            "git config --global user.name marker; git config --global user.email a@example.com
            git init -q; echo marker > key; git add key; git commit -qm first";
        crate::on_host(&lab, make);
        let git = |hidden, script| run(&lab, backend, &["--hide", hidden, "-c", script]).end();
        for hidden in ["~", "~/.gitconfig"] {
            assert_eq!(
                git(hidden, "git log --format=%s && ! git config user.name").printed(),
                "first\n"
            );
        }
        if backend.proves(provebox::Control::HideInWrite) && cfg!(target_os = "linux") {
            assert_eq!(
                git("key", "cat key && git diff --name-only && ! (echo > key)").printed(),
                "key\n"
            );
            assert_eq!(lab.text("ws/key").unwrap(), "marker\n");
        }
    }
}
