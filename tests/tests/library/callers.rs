//! Threads, runtimes and crowds.

use std::io::{BufRead, BufReader, Write};
use std::thread;

use provebox::Stdio;
use provebox_tests::{Lab, PATIENCE, backends, eventually, skip};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::printed;

#[test]
fn a_run_outlives_the_thread_that_started_it() {
    for backend in backends() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, r#"echo up; read word; echo "$word" >heard"#);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let starter = thread::spawn(move || {
            let mut child = command.blocking().spawn();
            let mut line = String::new();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
            assert_eq!(line, "up\n");
            child
        });
        let mut child = starter.join().unwrap();
        child.stdin.as_mut().unwrap().write_all(b"later\n").unwrap();
        printed(child.wait());
        assert_eq!(lab.text("ws/heard").unwrap(), "later\n");
    }
}

#[tokio::test]
async fn two_hundred_runs_at_once_keep_apart() {
    let most = getrlimit(Resource::Nofile).maximum;
    let wanted = most.unwrap_or(u64::MAX).min(8192);
    setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum: most }).unwrap();
    if wanted < 2048 {
        return skip("200 runs at once: the hard limit on open files is below 2048");
    }
    for backend in backends() {
        let lab = Lab::default();
        let runs = if backend.is_container() { 16 } else { 200 };
        let script = r#"echo $1 >"$TMPDIR/own"; : >up-$1; read end; cat "$TMPDIR/own"; exit $1"#;
        let start = |number: usize| {
            let mut command = lab.sh(backend, script);
            command.arg(number.to_string()).stdin(Stdio::piped()).stdout(Stdio::capture()).spawn()
        };
        let children: Vec<_> = (0..runs).map(start).collect();
        // None can end before its input closes, so here all are running together.
        for number in 0..runs {
            eventually("all have started", || lab.ws.join(format!("up-{number}")).exists());
        }
        // If a later run held an earlier one's pipe, that one would never end.
        for (number, child) in children.into_iter().enumerate() {
            let outcome = tokio::time::timeout(PATIENCE, child).await.unwrap();
            assert_eq!(outcome.exit_code, Some(number as i32), "{outcome}");
            assert_eq!(outcome.stdout, format!("{number}\n").as_bytes());
        }
    }
}

#[test]
fn many_threads_share_one_sandbox() {
    for backend in backends() {
        let lab = Lab::default();
        let sandbox = &backend.sandbox(lab.policy());
        thread::scope(|scope| {
            for number in 0..16 {
                scope.spawn(move || {
                    let outcome =
                        sandbox.command("echo").arg(number.to_string()).blocking().output();
                    assert_eq!(printed(outcome), format!("{number}\n"));
                });
            }
        });
    }
}

#[tokio::test]
async fn the_blocking_twin_works_inside_a_runtime() {
    for backend in backends() {
        let lab = Lab::default();
        assert_eq!(printed(lab.sh(backend, "echo hi").blocking().output()), "hi\n");
        assert_eq!(backend.sandbox(lab.policy()).check_blocking().unwrap().backend, backend.name);
    }
}

#[test]
fn the_futures_need_no_drivers_from_the_callers_runtime() {
    let bare = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for backend in backends() {
        let lab = Lab::default();
        assert_eq!(printed(bare.block_on(lab.sh(backend, "echo hi").output())), "hi\n");
    }
}
