//! Terminals that the caller asks for, and those that it passes as streams.

use std::io::Write;

use provebox::{Status, Stdio};
use provebox_tests::{Lab, Screen, backends_and_sessions, eventually};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::printed;

#[test]
fn stdin_is_typed_and_the_screen_is_captured() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut command =
            lab.sh(backend, "cat >typed; stty size </dev/tty >&2; [ -t 2 ] && echo tty");
        command.terminal(30, 100).stdin(Stdio::bytes("one\ntwo"));
        assert_eq!(printed(command.blocking().output()), "one\r\ntwo30 100\r\ntty\r\n");
        assert_eq!(lab.text("ws/typed").unwrap(), "one\ntwo");

        let outcome = command.stdin(Stdio::null()).stderr(Stdio::capture()).blocking().output();
        assert_eq!((&outcome.stdout[..], &outcome.stderr[..]), (&b""[..], &b"30 100\n"[..]));
    }
}

#[tokio::test]
async fn it_can_be_resized_and_interrupted() {
    let script = "stty -echo; trap 'stty size' WINCH; echo up; while :; do sleep 0.05; done";
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, script);
        let mut child =
            command.terminal(24, 80).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "up");
        child.handle().resize(50, 132);
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "50 132");
        child.stdin.as_mut().unwrap().write_all(b"\x03").await.unwrap();
        assert_eq!(lines.next_line().await.unwrap(), None);
        assert_eq!(child.await.signal, Some(2));
    }
}

#[test]
fn ctrl_z_with_no_shell_to_return_to_does_not_hang() {
    let script = "trap 'exit 5' CONT; : >up; while :; do read line; done";
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, script);
        command.terminal(24, 80).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = command.timeout(provebox_tests::PATIENCE).blocking().spawn();
        let mut keys = child.stdin.take().unwrap();
        eventually("it is ready", || lab.ws.join("up").exists());
        keys.write_all(b"\x1a").unwrap();
        assert_eq!(child.wait().exit_code, Some(5));
    }
}

#[test]
fn all_output_arrives_and_the_cap_holds() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let shown = printed(lab.sh(backend, "seq 50000").terminal(24, 80).blocking().output());
        assert!(shown == (1..=50000).map(|number| format!("{number}\r\n")).collect::<String>());
        let mut flood = backend.sh(lab.policy().max_output(4096), "exec yes");
        let outcome = flood.terminal(24, 80).blocking().output();
        assert_eq!((outcome.status, outcome.stdout.len()), (Status::Limit, 4096));
    }
}

#[test]
fn runs_that_share_a_terminal_leave_it_as_it_was_even_when_dropped() {
    for backend in backends_and_sessions() {
        let (lab, mut screen) = (Lab::default(), Screen::default());
        let usual = screen.modes();
        let mut command = lab.sh(backend, "stty raw; echo up; exec sleep 90");
        command
            .stdin(screen.device.try_clone().unwrap())
            .stdout(screen.device.try_clone().unwrap());
        let first = command.blocking().spawn();
        screen.until("up");
        let second = command.blocking().spawn();
        screen.until("up");
        drop(first);
        eventually("the second has taken over", || screen.is_raw());
        drop(second);
        assert_eq!(screen.modes(), usual);
    }
}

#[test]
fn a_terminal_that_is_only_written_to_keeps_its_keys() {
    for backend in backends_and_sessions() {
        let (lab, mut screen) = (Lab::default(), Screen::default());
        screen.press("private\r");
        let mut command =
            lab.sh(backend, "stty -icanon min 0 time 3 <&1; cat <&1 >heard; echo end");
        printed(command.stdout(screen.device.try_clone().unwrap()).blocking().output());
        screen.until("end");
        assert_eq!(lab.text("ws/heard").unwrap(), "");
        assert_eq!(rustix::io::ioctl_fionread(&screen.device), Ok(8));
    }
}
