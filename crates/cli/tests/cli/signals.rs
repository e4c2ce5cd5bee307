//! Signals that are sent to provebox.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use provebox::Control;
use provebox_tests::{Backend, Lab, Tree, backends, backends_with, eventually};
use rustix::process::{Pid, Signal, kill_process};

use crate::{End, binary, in_lab, run};

/// Starts `command`, whose script makes `up` once it is ready.
fn start(lab: &Lab, command: &mut Command) -> Child {
    let child = command.spawn().unwrap();
    eventually("it is ready", || lab.ws.join("up").exists());
    child
}

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// `provebox run`, from a caller that ignores `signal`.
fn ignoring(signal: &str, lab: &Lab, backend: &Backend, script: &str) -> Command {
    let mut command = in_lab(lab, "bash");
    command.args(["-c", r#"trap '' "$0"; exec "$@""#, signal]).arg(binary());
    command.arg("run").args(backend.flags()).args(["-c", script]);
    command
}

#[test]
fn four_signals_are_forwarded_and_the_command_decides() {
    let signals = [
        (Signal::INT, "INT"),
        (Signal::TERM, "TERM"),
        (Signal::HUP, "HUP"),
        (Signal::QUIT, "QUIT"),
    ];
    for backend in backends() {
        for (signal, name) in signals {
            let lab = Lab::default();
            let script = format!("trap 'exit 42' {name}; sleep 90 & : >up; wait");
            let mut child = start(&lab, &mut run(&lab, backend, &["-c", &script]));
            send(&child, signal);
            assert_eq!(child.wait().unwrap().code(), Some(42), "{name}");
        }
    }
}

#[test]
fn an_interrupt_reaches_the_child_that_a_shell_waits_for() {
    for backend in backends() {
        let lab = Lab::default();
        let script = "trap : INT; sh -c ': >up; exec sleep 90'; exit $?";
        let mut child = start(&lab, &mut run(&lab, backend, &["-c", script]));
        send(&child, Signal::INT);
        assert_eq!(child.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    for backend in backends() {
        let lab = Lab::default();
        let script = ": >up; read end; exit 42";
        let mut child = start(&lab, ignoring("HUP", &lab, backend, script).stdin(Stdio::piped()));
        send(&child, Signal::HUP);
        // Nothing shows that a signal was dropped, so a wrongly forwarded one gets time to act.
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(child.wait().unwrap().code(), Some(42));
    }
}

#[test]
fn a_caller_that_ignores_its_children_still_gets_the_status() {
    for backend in backends() {
        let lab = Lab::default();
        assert_eq!(ignoring("CHLD", &lab, backend, "exit 42").end().all(), (42, "", ""));
    }
}

#[test]
fn a_signal_ends_provebox_once_the_command_is_gone() {
    for backend in backends() {
        let lab = Lab::default();
        let mut command = run(&lab, backend, &["--json", "-c", "head -c 1000000 /dev/zero"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        send(&child, Signal::TERM);
        eventually("it has ended", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().signal(), Some(15));
    }
}

#[test]
fn killing_provebox_ends_the_tree() {
    for backend in backends_with(&[Control::TreeKill]) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let mut child = run(&lab, backend, &["-c", &Tree::script("sleep 90")]).spawn().unwrap();
        tree.await_start();
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("the tree is gone", || tree.is_gone());
    }
}
