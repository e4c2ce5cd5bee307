//! The ways that a run ends, and that nothing is left after any of them.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use provebox::{Control, Signal, Status, Stdio};
use provebox_tests::{Lab, PATIENCE, Tree, backends, backends_with, eventually};

use crate::printed;

const TREE_KILL: &[Control] = &[Control::TreeKill];

#[test]
fn a_code_and_a_signal_are_told_apart() {
    for backend in backends() {
        let lab = Lab::default();
        for (script, code, signal, status) in [
            ("exit 3", Some(3), None, 3),
            ("exit 143", Some(143), None, 143),
            ("kill -TERM $$; sleep 90", None, Some(15), 143),
            // A Rust caller ignores SIGPIPE, which the command must not inherit.
            ("kill -PIPE $$", None, Some(13), 141),
        ] {
            let outcome = lab.sh(backend, script).blocking().output();
            let seen = (outcome.status, outcome.exit_code, outcome.signal, outcome.exit_status());
            assert_eq!(seen, (Status::Nonzero, code, signal, status), "{script}: {outcome}");
            assert!(outcome.started && outcome.reason.is_none());
        }
    }
}

#[test]
fn a_daemon_is_gone_when_the_outcome_arrives() {
    for backend in backends_with(TREE_KILL) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let began = Instant::now();
        assert_eq!(
            printed(lab.sh(backend, &Tree::script("echo done")).blocking().output()),
            "done\n"
        );
        assert!(tree.is_gone() && began.elapsed() < PATIENCE);
    }
}

#[test]
fn dropping_a_child_ends_the_tree() {
    for backend in backends_with(TREE_KILL) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let child = lab.sh(backend, &Tree::script("sleep 90")).stdin(Stdio::null()).spawn();
        let _does_not_keep_it_running = child.handle();
        tree.await_start();
        drop(child);
        eventually("the tree is gone", || tree.is_gone());
    }
}

#[test]
fn dropping_a_future_ends_the_tree() {
    for backend in backends_with(TREE_KILL) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let mut future = Box::pin(lab.sh(backend, &Tree::script("sleep 90")).output());
        assert!(Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        tree.await_start();
        drop(future);
        eventually("the tree is gone", || tree.is_gone());
    }
}

#[test]
fn a_cancel_asks_first_and_then_ends_the_tree() {
    for backend in backends_with(TREE_KILL) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let script =
            format!("trap ': >asked; exit 0' TERM; {}", Tree::script("sleep 90 & : >up; wait"));
        let child = lab.sh(backend, &script).stdin(Stdio::null()).blocking().spawn();
        eventually("it waits", || lab.ws.join("up").exists());
        tree.await_start();
        let handle = child.handle();
        handle.cancel();
        let outcome = child.wait();
        assert_eq!((outcome.status, outcome.exit_status()), (Status::Cancelled, 143), "{outcome}");
        assert!(tree.is_gone() && lab.ws.join("asked").exists());
        // A handle that outlives its run is harmless.
        handle.signal(Signal::Kill);
    }
}

#[test]
fn a_timeout_ends_a_stubborn_tree_and_keeps_its_output() {
    for backend in backends_with(TREE_KILL) {
        let lab = Lab::default();
        let tree = Tree::new(&lab);
        let script = format!("trap '' TERM; echo early; {}", Tree::script("sleep 90"));
        let limit = Duration::from_secs(2);
        let outcome = lab.sh(backend, &script).timeout(limit).blocking().output();
        let seen = (outcome.status, outcome.signal, outcome.exit_status(), &outcome.stdout[..]);
        assert_eq!(seen, (Status::Timeout, Some(9), 124, &b"early\n"[..]), "{outcome}");
        assert!(tree.is_gone() && (limit..PATIENCE).contains(&outcome.usage.wall));
    }
}

#[test]
fn a_timeout_ends_a_command_that_stopped_itself() {
    for backend in backends() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, "kill -STOP $$; sleep 90");
        let outcome = command.timeout(Duration::from_millis(300)).blocking().output();
        assert_eq!(outcome.status, Status::Timeout, "{outcome}");
    }
}

#[test]
fn the_command_decides_what_a_signal_does() {
    for backend in backends() {
        for (signal, name) in [(Signal::Terminate, "TERM"), (Signal::Hangup, "HUP")] {
            let lab = Lab::default();
            let script = format!("trap 'exit 42' {name}; sleep 90 & : >up; wait");
            let child = lab.sh(backend, &script).stdin(Stdio::null()).blocking().spawn();
            eventually("it waits", || lab.ws.join("up").exists());
            child.handle().signal(signal);
            let outcome = child.wait();
            assert_eq!((outcome.status, outcome.exit_code), (Status::Nonzero, Some(42)), "{name}");
        }
    }
}

#[test]
fn a_signal_sent_at_once_is_not_lost() {
    for backend in backends() {
        for signal in [Signal::Terminate, Signal::Kill] {
            let lab = Lab::default();
            let mut command = backend.sandbox(lab.policy()).command("sleep");
            let child = command.arg("90").stdin(Stdio::null()).blocking().spawn();
            child.handle().signal(signal);
            let outcome = child.wait();
            assert_eq!((outcome.status, outcome.signal), (Status::Nonzero, Some(signal.number())));
        }
    }
}

#[test]
fn output_is_cut_at_the_cap_and_not_before() {
    for backend in backends() {
        let lab = Lab::default();
        let run = |script| backend.sh(lab.policy().max_output(1000), script).blocking().output();
        let exact = run("head -c 1000 /dev/zero");
        assert!(!exact.truncated);
        assert_eq!(printed(exact).len(), 1000);
        for (script, stream) in
            [("head -c 1001 /dev/zero", "stdout"), ("yes", "stdout"), ("yes >&2", "stderr")]
        {
            let outcome = run(script);
            let kept = outcome.stdout.len() + outcome.stderr.len();
            assert_eq!((outcome.status, outcome.truncated, kept), (Status::Limit, true, 1000));
            assert!(outcome.exit_status() != 0 && outcome.reason.unwrap().contains(stream));
        }
        assert_eq!(lab.sh(backend, "exec yes").blocking().output().stdout.len(), 8 << 20);
    }
}
