//! `--outcome FILE`.

use std::os::unix::fs::symlink;

use provebox::Control;
use provebox_tests::{Lab, backends, backends_and_sessions, backends_with};
use serde_json::Value;

use crate::{End, on_host, provebox, run, sessions};

#[track_caller]
fn outcome(lab: &Lab, name: &str) -> Value {
    serde_json::from_str(&lab.text(name).unwrap()).unwrap()
}

#[test]
fn the_streams_pass_through_and_the_file_gets_every_ending() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        lab.file("out/o", "earlier ".repeat(1000));
        let script = "echo out; echo err >&2; exit 4";
        let ended = run(&lab, backend, &["--outcome", "../out/o", "-c", script]).end();
        assert_eq!(
            (ended.all(), &outcome(&lab, "out/o")["exit_code"]),
            ((4, "out\n", "err\n"), &4.into())
        );
        run(&lab, backend, &["--outcome", "../out/o", "--cwd", "absent", "-c", ":"])
            .end()
            .refused(&["absent"]);
        assert_eq!(outcome(&lab, "out/o")["status"], "error");
        let ended = run(&lab, backend, &["--outcome", "/dev/stdout", "-c", "echo live"]).end();
        assert!(ended.printed().starts_with("live\n{\"status\":\"ok\""), "{ended:?}");

        run(&lab, backend, &["--outcome", "../absent/o", "-c", ": >ran"])
            .end()
            .refused(&["--outcome"]);
        assert_eq!(lab.text("ws/ran"), None);
    }
    let lab = Lab::default();
    provebox(&lab, &["exec", "absent", "--outcome", "o", "-c", ":"]).end().refused(&["absent"]);
    assert_eq!(outcome(&lab, "ws/o")["started"], false);
}

#[test]
fn a_descriptor_of_the_callers_keeps_its_place() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let args = ["--outcome", "/dev/stderr", "--timeout", "50ms", "--", "sleep", "90"];
        run(&lab, backend, &args).stderr(std::fs::File::create(lab.out.join("log")).unwrap()).end();
        let log = lab.text("out/log").unwrap();
        assert!(
            log.starts_with("{\"status\"") && log.ends_with("}\nprovebox: timed out after 50ms\n"),
            "{log}"
        );
    }
}

#[test]
fn the_command_cannot_change_a_file_in_its_workspace() {
    let tamper = "exec 2>/dev/null; echo lie >>d/o; rm -f d/o; mv d e; mkdir -p d; echo lie >d/o; : >d/beside";
    let unconfined = Lab::default();
    on_host(&unconfined, &format!("mkdir d; {tamper}"));
    assert_eq!(unconfined.text("ws/d/o").unwrap(), "lie\n");
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        lab.file("ws/d/o", "");
        run(&lab, backend, &["--outcome", "d/o", "-c", tamper]).end().printed();
        assert!(outcome(&lab, "ws/d/o")["status"] == "ok" && lab.text("ws/d/beside").is_some());
    }
}

#[test]
fn what_an_earlier_command_left_in_its_place_redirects_nothing() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let victim = lab.file("out/o", "kept");
        symlink(&victim, lab.ws.join("link")).unwrap();
        symlink(&lab.out, lab.ws.join("dir")).unwrap();
        on_host(&lab, "mkfifo fifo; echo kept >twin; ln twin hard");
        for name in ["link", "dir/o", "fifo", "hard"] {
            run(&lab, backend, &["--outcome", name, "-c", ": >ran"]).end().refused(&["--outcome"]);
            // A refusal is written too, and then no policy tells where the workspace is.
            let path = lab.ws.join(name);
            let rest = ["--outcome", path.to_str().unwrap(), "-c", ":"];
            for first in [&["run", "--cwd", "absent"][..], &["exec", "absent"]] {
                let mut refused = provebox(&lab, &[first, &rest].concat());
                refused
                    .current_dir(lab.file("home/elsewhere/file", "").with_file_name(""))
                    .end()
                    .refused(&["absent"]);
            }
        }
        let left = ["out/o", "ws/twin", "ws/ran"].map(|name| lab.text(name));
        assert_eq!(left, [Some("kept".into()), Some("kept\n".into()), None]);
    }
}

#[test]
fn a_session_takes_only_a_file_that_its_commands_cannot_write() {
    for backend in backends_with(&[Control::Protect]).take(1) {
        let lab = Lab::default();
        lab.file("ws/results/o", "");
        let name = sessions::start(&lab, backend, &["--protect", "results"]);
        let exec = |file| provebox(&lab, &["exec", &name, "--outcome", file, "-c", ": >ran"]).end();
        exec("o").refused(&["--protect"]);
        assert_eq!([lab.text("ws/ran"), lab.text("ws/o")], [None, None]);
        on_host(&lab, "mkfifo results/fifo; : >results/hard; ln results/hard alias");
        exec("results/fifo").refused(&["--outcome"]);
        exec("results/hard").refused(&["--outcome"]);
        exec("results/o").printed();
        assert_eq!(outcome(&lab, "ws/results/o")["status"], "ok");
    }
}
