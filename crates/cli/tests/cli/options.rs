//! Each option reaches the policy.

use std::io::ErrorKind;
use std::net::TcpListener;

use provebox::Control;
use provebox_tests::{Lab, backends, backends_with, eventually};

use crate::{End, on_host, run};

#[test]
fn read_write_and_hide() {
    let script = r#"cd; cat .ssh/key notes 2>/dev/null; echo new >new; true"#;
    for backend in backends() {
        for (options, read, writes) in [
            (&["-r", "~"][..], "notes", false),
            (&["-r", "~", "--read", "~/.ssh"], "keynotes", false),
            (&["-r", "~", "--hide", "~/notes"], "", false),
            (&["-w", "~", "--write", "../home/.ssh"], "keynotes", true),
        ] {
            let lab = Lab::default();
            lab.file("home/.ssh/key", "key");
            lab.file("home/notes", "notes");
            let ended = run(&lab, backend, options).args(["-c", script]).end();
            let seen = (ended.status, &*ended.stdout, lab.text("home/new").is_some());
            assert_eq!(seen, (0, read, writes), "{options:?}: {ended:?}");
        }
    }
}

#[test]
fn protect() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        let [kept, other] = ["ws/kept", "ws/other"].map(|name| lab.file(name, "old"));
        let ended =
            run(&lab, backend, &["--protect", "kept", "-c", "cat kept; rm -f kept other"]).end();
        assert_eq!((&*ended.stdout, kept.exists(), other.exists()), ("old", true, false));
    }
}

#[test]
fn workspace_and_cwd() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("out/sub/file", "");
        let options = ["--workspace", "../out", "--cwd", "../out/sub"];
        run(&lab, backend, &options).args(["-c", "touch here ../above ../../ws/left"]).end();
        let made = ["out/sub/here", "out/above", "ws/left"].map(|name| lab.text(name).is_some());
        assert_eq!(made, [true, true, false]);
    }
}

#[test]
fn a_workspace_behind_a_link_that_a_run_could_have_made_is_refused() {
    for backend in backends() {
        let lab = Lab::default();
        std::os::unix::fs::symlink(&lab.out, lab.ws.join("link")).unwrap();
        let touch = |workspace| {
            run(&lab, backend, &["-w", ".", "--workspace", workspace, "-c", "touch made"]).end()
        };
        touch("link").refused(&["could have made", "--workspace"]);
        assert_eq!(lab.text("out/made"), None);
        touch("../out").printed();
        assert!(lab.text("out/made").is_some());
    }
}

#[test]
fn variables_pass_only_by_name() {
    for backend in backends() {
        let lab = Lab::default();
        let options = ["-e", "ASKED", "-e", "UNSET", "--env", "SET=a=b", "--env=EMPTY="];
        let script = r#"echo "$ASKED ${UNSET-none} $SET ${EMPTY-none} ${SECRET-none}""#;
        let mut command = run(&lab, backend, &options);
        command.args(["-c", script]).env("ASKED", "yes").env("SECRET", "canary");
        assert_eq!(command.end().all(), (0, "yes none a=b  none\n", ""));
    }
}

#[test]
fn net() {
    for backend in backends_with(&[Control::Network]) {
        let lab = Lab::default();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let script =
            format!("echo tried; : >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        for (options, arrives) in
            [(&[][..], false), (&["--net", "none"], false), (&["--net", "open"], true)]
        {
            let ended = run(&lab, backend, options).args(["--", "bash", "-c", &script]).end();
            assert_eq!((&*ended.stdout, ended.status == 0), ("tried\n", arrives), "{ended:?}");
            let failure = listener.accept().err().map(|error| error.kind());
            assert_eq!(failure, (!arrives).then_some(ErrorKind::WouldBlock));
        }
    }
}

// Other systems refuse such names.
#[cfg(target_os = "linux")]
#[test]
fn paths_variables_and_arguments_are_bytes() {
    use std::os::unix::ffi::OsStrExt;

    let os = std::ffi::OsStr::from_bytes;
    for backend in backends() {
        let lab = Lab::default();
        let file = lab.file(os(b"out/\xff"), "");
        let mut command = run(&lab, backend, &["-w"]);
        command.arg(if backend.is_container() { &lab.out } else { &file });
        command.arg(os(b"--env=ODD=\xfe"));
        command.args(["--", "sh", "-c", r#"printf %s "$ODD" "$2" "$3" >"$1""#, "sh"]);
        assert_eq!(command.arg(&file).args([os(b"\xfd"), os(b"--help")]).end().all(), (0, "", ""));
        assert_eq!(std::fs::read(file).unwrap(), b"\xfe\xfd--help");
    }
}

#[test]
fn a_hidden_path_that_the_host_makes_later_is_unreadable_or_a_gap() {
    let script = ": >up; until [ -e go ]; do sleep 0.01; done; cat plain ~/.netrc late";
    for backend in backends_with(&[Control::ProtectAbsent]) {
        for (options, name) in [(["-w", "~"], "home/.netrc"), (["--hide", "late"], "ws/late")] {
            let lab = Lab::default();
            let outcome = std::thread::scope(|scope| {
                scope.spawn(|| {
                    eventually("it has started", || lab.text("ws/up").is_some());
                    for (name, text) in [(name, "canary"), ("ws/plain", "plain"), ("ws/go", "")] {
                        lab.file(name, text);
                    }
                });
                run(&lab, backend, &options).args(["--json", "-c", script]).end().json()
            });
            let stdout = outcome["stdout"].as_str().unwrap();
            assert!(stdout.starts_with("plain"), "{outcome}");
            let is_admitted = outcome["gaps"].to_string().contains(name);
            assert!(is_admitted || !stdout.contains("canary"), "{outcome}");
        }
    }
}

#[test]
fn a_link_that_matches_a_pattern_takes_neither_the_workspace_nor_the_system_away() {
    for backend in backends_with(&[Control::HideInWrite]).take(1) {
        let lab = Lab::default();
        lab.file("out/key", "secret");
        let links = "mkdir a b c d; ln -s .. a/.env; ln -s /usr b/.env; ln -s /bin/sh c/.env
            ln -s ../../out/key d/.env; ln -s .. a/.vscode";
        on_host(&lab, links);
        let globs = ["--hide-glob", "**/.env", "--protect-glob", "**/.vscode", "--read", "../out"];
        let script = "cat d/.env 2>/dev/null; rm a/.env a/.vscode && echo x > work && cat work";
        assert_eq!(run(&lab, backend, &globs).args(["-c", script]).end().printed(), "x\n");
        // A file of data may be a secret wherever it is kept.
        if cfg!(target_os = "linux") {
            on_host(&lab, "ln -s /usr/lib/os-release .env");
            let read = |options| run(&lab, backend, options).args(["--", "cat", ".env"]).end();
            assert!(read(&[]).printed().contains("ID="));
            assert_eq!(read(&globs).printed(), "");
        }
    }
}
