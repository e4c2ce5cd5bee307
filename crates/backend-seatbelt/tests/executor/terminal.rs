//! The supervisor's part in a private terminal.

use provebox_core::{Input, Output, Terminal, pipe};
use tokio::sync::mpsc::unbounded_channel;

use crate::lab::{FAITHFUL, Lab, eventually, invocation};

#[tokio::test]
async fn the_command_is_a_foreground_job_whose_stop_is_reported() {
    let lab = Lab::new(FAITHFUL);
    let script = "trap 'exit 5' CONT; stty size </dev/tty; : >up; while :; do read line; done";
    let (theirs, mut keys) = pipe().unwrap();
    let mut invocation = invocation(&["sh", "-c", script]);
    (invocation.stdin, invocation.stderr) = (Input::File(theirs), Output::Terminal);
    invocation.terminal = Terminal::of_size(30, 100);
    let (backend, plan) = (lab.backend(), lab.plan(&lab.policy()));
    let (_sender, requests) = unbounded_channel();
    let press = async {
        eventually("it is ready", || lab.ws.join("up").exists()).await;
        std::io::Write::write_all(&mut keys, b"\x1a").unwrap();
    };
    let (outcome, ()) =
        tokio::join!(provebox_core::run(&backend, &plan, invocation, requests), press);
    assert_eq!(outcome.exit_code, Some(5), "{outcome}");
    assert!(outcome.stdout.starts_with(b"30 100\r\n"), "{}", outcome.stdout.escape_ascii());
}
