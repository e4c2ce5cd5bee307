//! Runs leave nothing in the caller. This test is alone in its process, since it takes stock of it.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::time::Duration;

use provebox::{Control, Status, Stdio};
use provebox_tests::{Backend, Lab, backends_with, eventually};

#[derive(Debug, PartialEq)]
struct Stock {
    descriptors: usize,
    /// Zombies included.
    children: usize,
}

fn stock() -> Stock {
    let parent = format!("PPid:\t{}\n", std::process::id());
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let statuses =
        processes.filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok());
    let children = statuses.filter(|status| status.contains(&parent)).count();
    Stock { descriptors: fs::read_dir("/proc/self/fd").unwrap().count(), children }
}

/// What a library must leave as it found it.
fn settings() -> Vec<String> {
    // This thread is the caller. The harness's own blocks every signal while it starts a thread.
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let names = ["Umask", "SigBlk", "SigIgn", "SigCgt", "CapEff", "NoNewPrivs", "Seccomp"];
    let lines = status.lines().filter(|line| names.iter().any(|name| line.starts_with(name)));
    let subreaper = format!("{:?}", rustix::process::child_subreaper());
    let others = [subreaper, fs::read_to_string("/proc/self/limits").unwrap()];
    lines.map(str::to_owned).chain(others).collect()
}

fn end_in_every_way(backend: &Backend) {
    let lab = Lab::default();
    let file = || File::options().read(true).append(true).open(lab.file("out/file", "x")).unwrap();
    let sh = |script| lab.sh(backend, script);
    for (command, status) in [
        (&mut sh("sleep 90 &"), Status::Ok),
        (sh("cat").stdin(Stdio::bytes("x")), Status::Ok),
        (sh("echo x").stdin(file()).stdout(file()), Status::Ok),
        (sh("sleep 90").timeout(Duration::from_millis(10)), Status::Timeout),
        (&mut backend.sh(lab.policy().max_output(1), "yes"), Status::Limit),
        (&mut backend.sandbox(lab.policy()).command("no-such-program"), Status::Error),
    ] {
        let outcome = command.blocking().output();
        assert_eq!(outcome.status, status, "{outcome}");
    }
    let mut sleeper = sh(": >up; sleep 90");
    sleeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let running = sleeper.spawn();
    eventually("it has started", || lab.ws.join("up").exists());
    drop(running);
    // Dropped at various points of starting.
    for micros in [0, 100, 500, 2000] {
        let _starting = sleeper.spawn();
        std::thread::sleep(Duration::from_micros(micros));
    }
}

/// An init is started before it is known that the command may run. It is gone before the outcome.
fn end_before_the_start(backend: &Backend) {
    let lab = Lab::default();
    let hidden = lab.file("ws/hidden", "");
    let mut ends = vec![(backend.sh(lab.policy(), "\0"), Status::Error)];
    if !backend.proves(Control::HideInWrite) {
        ends.push((backend.sh(lab.policy().hide(hidden), ""), Status::Refused));
    }
    for (command, status) in ends {
        let outcome = command.blocking().output();
        assert_eq!((outcome.status, stock().children), (status, 0), "{outcome}");
    }
}

#[test]
fn no_child_descriptor_or_setting_is_left() {
    // The C library installs a handler of its own when the first thread starts.
    std::thread::spawn(|| ()).join().unwrap();
    let before = settings();
    for backend in backends_with(&[Control::TreeKill]) {
        // The first run makes what all later ones share.
        assert!(Lab::default().sh(backend, "").blocking().output().success());
        let shared = stock().descriptors;
        end_before_the_start(backend);
        (0..if backend.is_container() { 2 } else { 5 }).for_each(|_| end_in_every_way(backend));
        eventually("all is released", || {
            let now = stock();
            now.children == 0 && now.descriptors <= shared
        });
    }
    assert_eq!(settings(), before);
}
