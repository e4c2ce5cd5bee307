//! The command's place among processes.

use std::time::Duration;

use provebox::Stdio;
use provebox_tests::{Lab, backends};

use crate::printed;

#[test]
fn the_command_can_start_a_session_or_a_group() {
    for backend in backends() {
        let lab = Lab::default();
        for call in ["setsid()", "setpgrp(0, 0)"] {
            let script = format!("use POSIX; {call}; print getpgrp() == $$ ? 'leads' : $!");
            let mut perl = backend.sandbox(lab.policy()).command("perl");
            assert_eq!(printed(perl.args(["-e", &script]).blocking().output()), "leads", "{call}");
        }
    }
}

#[tokio::test]
async fn a_wait_can_lose_a_select_and_the_command_goes_on() {
    for backend in backends() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, "read line; echo done");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::capture()).spawn();
        assert!(tokio::time::timeout(Duration::from_millis(50), child.ended()).await.is_err());
        assert!(child.try_wait().is_none());
        child.stdin = None;
        assert!(child.ended().await.success());
        assert!(child.try_wait().is_some_and(|outcome| outcome.success()));
        assert_eq!(printed(child.wait().await), "done\n");
    }
}

#[test]
fn a_blocking_child_can_be_polled() {
    for backend in backends() {
        let lab = Lab::default();
        let mut child =
            lab.sh(backend, "read line; exit 3").stdin(Stdio::piped()).blocking().spawn();
        assert!(child.try_wait().is_none());
        child.stdin = None;
        while child.try_wait().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(child.wait().exit_code, Some(3));
    }
}
