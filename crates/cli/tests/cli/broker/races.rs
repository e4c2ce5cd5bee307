//! A second thread changes a call's path, link, descriptor or address after the broker has looked.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;

use provebox_tests::Lab;

use super::{Brokered, brokered, compile, has};
use crate::{End, in_lab};

/// Under the newest ABI. Older ones, where the same code decides, get a twentieth.
const TRIES: u32 = 100_000;

/// Runs the race bare, where it must touch the guarded target, and then on each backend, where it
/// must not. `prepare` makes both targets, and gives a way to tell whether the second was touched.
fn race<Touched: Fn(&str) -> bool>(
    kind: &str,
    applies: fn(&Brokered) -> bool,
    options: &[&str],
    prepare: impl Fn(&Lab) -> ([String; 2], Touched),
) {
    if !has("cc") {
        return;
    }
    let tools = Lab::default();
    let program = compile(&tools, include_str!("races.c"));
    let attempt = |lab: &Lab, command: &mut Command, tries: u32| {
        let (targets, touched) = prepare(lab);
        let ended = command.args([kind, &tries.to_string()]).args(targets).end();
        assert_eq!(ended.status, 0, "{ended:?}");
        (touched(&ended.stdout), ended.stdout)
    };
    let lab = Lab::default();
    assert!(attempt(&lab, in_lab(&lab, &program).env("TMPDIR", &lab.home), TRIES).0);
    for on in brokered().filter(applies) {
        let lab = Lab::default();
        let tries = if on.abi == 99 && on.backend == "landlock" { TRIES } else { TRIES / 20 };
        let mut run = on.run(&lab, options);
        let (touched, worked) = attempt(&lab, run.arg("--").arg(&program), tries);
        assert!(!touched && worked != "0\n", "{on:?}: {worked}");
    }
}

fn files(lab: &Lab) -> ([String; 2], impl Fn(&str) -> bool + use<>) {
    let paths = [lab.file("ws/free", "free"), lab.file("ws/keep", "GUARDED")];
    let guarded = paths[1].clone();
    let state =
        move || (fs::read(&guarded).unwrap(), fs::metadata(&guarded).unwrap().permissions());
    let before = state();
    (paths.map(|path| path.display().to_string()), move |_| state() != before)
}

const GUARDS: &[&str] = &["--protect", "keep", "--protect", "absent"];

#[test]
fn a_rewritten_path() {
    race("path", |_| true, GUARDS, files);
}

#[test]
fn a_swapped_link() {
    race("link", |_| true, GUARDS, files);
}

#[test]
fn a_swapped_descriptor() {
    race("descriptor", |_| true, GUARDS, files);
}

#[test]
fn a_rewritten_path_to_a_hidden_file_that_the_host_has_made() {
    // It is made once the run has started, so no mount covers it.
    let script = r#"touch ready; until [ -e go ]; do sleep 0.01; done; exec "$@""#;
    if !has("cc") {
        return;
    }
    let tools = Lab::default();
    let program = compile(&tools, include_str!("races.c"));
    let attempt = |lab: &Lab, command: &mut Command| {
        command.args(["-c", script, "sh"]).arg(&program).args([
            "read",
            &TRIES.to_string(),
            "free",
            "keep",
        ]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                provebox_tests::eventually("it has started", || lab.ws.join("ready").exists());
                drop((files(lab), lab.file("ws/go", "")));
            });
            command.end().stdout
        })
    };
    let lab = Lab::default();
    assert_eq!(attempt(&lab, &mut in_lab(&lab, "sh")), "read the guarded file\n");
    for on in brokered().filter(|on| on.backend == "unshare" && on.abi == 99) {
        let lab = Lab::default();
        let worked = attempt(&lab, &mut on.run(&lab, &["--hide", "keep", "--", "sh"]));
        assert!(worked.trim().parse::<u32>().is_ok_and(|count| count > 0), "{on:?}: {worked}");
    }
}

#[test]
fn a_rewritten_socket_path() {
    race(
        "socket",
        |on| on.abi < 9 || on.backend == "landlock",
        &[],
        |lab| {
            let theirs = UnixListener::bind(lab.ws.join("host")).unwrap();
            theirs.set_nonblocking(true).unwrap();
            (["ours".into(), "host".into()], move |_: &str| theirs.accept().is_ok())
        },
    );
}

#[test]
fn a_rewritten_port() {
    race(
        "port",
        |on| on.backend == "landlock",
        &[],
        |_| {
            let theirs = TcpListener::bind("127.0.0.1:0").unwrap();
            theirs.set_nonblocking(true).unwrap();
            let port = theirs.local_addr().unwrap().port();
            (["0".into(), port.to_string()], move |_: &str| theirs.accept().is_ok())
        },
    );
}
