//! However a run ends, its tree does.

use std::time::Duration;

use std::fs::File;
use std::process::{Command, Stdio};

use provebox_core::{Outcome, Request, Signal, Status};
use tokio::sync::mpsc::unbounded_channel;

use crate::lab::{FAITHFUL, Lab, eventually};

/// Starts processes that ignore SIGTERM, hold a lock, and last as long as the lab: an orphan, an
/// orphan in a group of its own, a child in a session of its own, and an orphan in that session.
const TREE: &str = r#"
    exec 9>>lock; flock 9; exec >/dev/null 2>&1
    echo 'trap "" TERM; : >$1; while [ -e "$PWD/lock" ]; do sleep 0.1; done' >linger
    (sh linger 1 &)
    (timeout 90 sh linger 2 &)
    setsid sh -c '(sh linger 3 &); exec sh linger 4' &
    until [ -e 1 -a -e 2 -a -e 3 -a -e 4 ]; do sleep 0.01; done
"#;
const STAY: &str = ": >ready; sleep 90";

fn tree_lives(lab: &Lab) -> bool {
    assert!(lab.ws.join("4").exists(), "the tree never started");
    File::open(lab.ws.join("lock")).unwrap().try_lock_shared().is_err()
}

async fn ready(lab: &Lab) {
    eventually("the command is ready", || lab.ws.join("ready").exists()).await;
}

/// Runs `script`, and makes `request` once that is ready.
async fn interrupt(lab: &Lab, script: &str, request: Request) -> Outcome {
    let (sender, requests) = unbounded_channel();
    let (policy, line) = (lab.policy(), ["sh", "-c", script]);
    let ask = async {
        ready(lab).await;
        sender.send(request).unwrap();
    };
    tokio::join!(lab.obey(&policy, &line, requests), ask).0
}

#[test]
fn unsupervised_the_tree_outlives_the_command() {
    let lab = Lab::new(FAITHFUL);
    assert!(Command::new("sh").args(["-c", TREE]).current_dir(&lab.ws).status().unwrap().success());
    assert!(tree_lives(&lab));
}

#[tokio::test]
async fn orphans_in_the_session_end_with_the_command() {
    let lab = Lab::new(FAITHFUL);
    let outcome = lab.sh(&TREE.replace("setsid ", "")).await;
    assert!(outcome.success() && !tree_lives(&lab), "{outcome}");
}

#[tokio::test]
async fn the_processes_that_are_ended_with_the_command_are_counted() {
    let lab = Lab::new(FAITHFUL);
    for (script, count) in [("true & wait", 0), ("sleep 90 & (sleep 90 &)", 2)] {
        let outcome = lab.sh(script).await;
        assert_eq!((outcome.status, outcome.ended_processes), (Status::Ok, count), "{script}");
    }
    // The command is killed too, and is not one of the others.
    let script = "trap '' TERM; sleep 90 & : >ready; exec sleep 90";
    let outcome = interrupt(&lab, script, Request::Cancel).await;
    assert_eq!((outcome.signal, outcome.ended_processes), (Some(9), 1), "{outcome}");
}

/// The hole that the survey admits, as it shows where there is no Seatbelt to ask for the mark.
#[tokio::test]
async fn an_orphan_in_a_session_of_its_own_is_missed_without_the_mark() {
    let lab = Lab::new(FAITHFUL);
    let outcome = lab.sh(TREE).await;
    assert!(outcome.success() && tree_lives(&lab), "{outcome}");
}

#[tokio::test]
async fn a_cancel_ends_the_tree_though_its_parents_die_first() {
    let lab = Lab::new(FAITHFUL);
    let outcome = interrupt(&lab, &[TREE, STAY].concat(), Request::Cancel).await;
    assert_eq!((outcome.status, outcome.signal), (Status::Cancelled, Some(15)));
    assert!(!tree_lives(&lab));
}

#[tokio::test]
async fn a_command_that_ignores_sigterm_or_is_stopped_is_killed() {
    for stay in [STAY, ": >ready; kill -STOP $$"] {
        let lab = Lab::new(FAITHFUL);
        let outcome =
            interrupt(&lab, &[TREE, "trap '' TERM;", stay].concat(), Request::Cancel).await;
        assert_eq!((outcome.status, outcome.signal), (Status::Cancelled, Some(9)));
        assert!(!tree_lives(&lab));
    }
}

#[tokio::test]
async fn an_interrupt_reaches_the_group_and_a_hangup_the_command_alone() {
    let lab = Lab::new(FAITHFUL);
    let script = "trap : INT; sh -c ': >ready; exec sleep 90'; echo $?";
    let outcome = interrupt(&lab, script, Request::Signal(Signal::Interrupt)).await;
    assert_eq!(outcome.stdout, b"130\n", "{outcome}");

    let lab = Lab::new(FAITHFUL);
    let script = "sleep 90 & trap 'kill $!; wait $!; echo $?; exit' HUP; : >ready; wait";
    let outcome = interrupt(&lab, script, Request::Signal(Signal::Hangup)).await;
    assert_eq!(outcome.stdout, b"143\n", "{outcome}");
}

#[tokio::test]
async fn dropping_the_run_ends_the_tree() {
    let lab = Lab::new(FAITHFUL);
    let script = [TREE, STAY].concat();
    tokio::select! {
        outcome = lab.sh(&script) => panic!("{outcome}"),
        () = ready(&lab) => {}
    }
    eventually("the tree is gone", || !tree_lives(&lab)).await;
}

#[tokio::test]
async fn dropping_the_run_ends_a_sandbox_exec_that_hangs() {
    let lab = Lab::new(&format!("cd \"${{0%/*}}/ws\"; {TREE} {STAY}"));
    tokio::select! {
        outcome = lab.sh("true") => panic!("{outcome}"),
        () = ready(&lab) => {}
    }
    eventually("the tree is gone", || !tree_lives(&lab)).await;
}

#[tokio::test]
async fn a_killed_supervisor_is_an_error_and_its_group_ends() {
    let lab = Lab::new(FAITHFUL);
    let outcome = lab.sh("exec 9>>lock; flock 9; : >4; kill -KILL $PPID; sleep 90").await;
    assert!(outcome.status == Status::Error && outcome.to_string().contains("killed"), "{outcome}");
    eventually("the command is gone", || !tree_lives(&lab)).await;
}

#[tokio::test]
async fn the_callers_death_ends_the_tree() {
    const NAME: &str = "endings::the_callers_death_ends_the_tree";
    if let Some(root) = std::env::var_os("LAB_OF_THE_CALLER") {
        panic!("{}", Lab::at(root.into()).sh(&[TREE, STAY].concat()).await);
    }
    let lab = Lab::new(FAITHFUL);
    let mut caller = Command::new(std::env::current_exe().unwrap());
    caller.args(["--exact", NAME]).env("LAB_OF_THE_CALLER", &lab.root).stdout(Stdio::null());
    let mut caller = caller.spawn().unwrap();
    ready(&lab).await;
    assert!(tree_lives(&lab));
    caller.kill().unwrap();
    caller.wait().unwrap();
    eventually("the tree is gone", || !tree_lives(&lab)).await;
}

#[tokio::test]
async fn the_command_starts_with_its_limits_and_one_that_it_meets_is_named() {
    let lab = Lab::new(FAITHFUL);
    let policy = lab.policy().file_size(700).cpu_time(Duration::from_secs(7));
    let outcome = lab.run(&policy, &["sh", "-c", "ulimit -Ht; head -c 999 /dev/zero >f"]).await;
    assert_eq!((outcome.status, &outcome.stdout[..]), (Status::Limit, &b"7\n"[..]), "{outcome}");
    assert_eq!(lab.ws.join("f").metadata().unwrap().len(), 700);
}
