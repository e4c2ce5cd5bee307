//! One sandbox, many commands.
#![cfg_attr(not(target_os = "linux"), allow(unused_imports, reason = "some tests need Linux"))]

use std::time::Duration;

use provebox::blocking::Session;
use provebox::{Command, Control, ErrorKind, Signal, Status, Stdio};
use provebox_tests::{Lab, Tree, backends, backends_with, eventually};

use crate::printed;

fn sh(session: &Session, script: &str) -> Command {
    let mut command = session.command("/bin/sh");
    command.args(["-c", script, "sh"]);
    command
}

#[track_caller]
fn says(session: &Session, script: &str) -> String {
    printed(sh(session, script).blocking().output())
}

#[test]
fn temp_files_last_and_are_the_sessions_own() {
    for backend in backends() {
        let lab = Lab::default();
        let [one, other] = [(); 2].map(|()| backend.session(lab.policy()));
        says(&one, r#"echo kept >"$TMPDIR/note""#);
        assert_eq!(says(&one, r#"cat "$TMPDIR/note""#), "kept\n");
        assert_eq!(says(&other, r#"cat "$TMPDIR/note" || echo none"#), "none\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn with_mounts_tmp_and_var_tmp_are_its_own() {
    for backend in backends_with(&[Control::HideInWrite]) {
        let lab = Lab::default();
        let (host, name) = (lab.file("out/host", "host"), lab.root.with_extension("note"));
        let name = name.file_name().unwrap().to_str().unwrap();
        let session = backend.session(lab.policy());
        says(&session, &format!("echo one >/tmp/{name}; echo two >/var/tmp/{name}"));
        assert_eq!(says(&session, &format!("cat /tmp/{name} /var/tmp/{name}")), "one\ntwo\n");
        assert!(
            ["/tmp", "/var/tmp"].iter().all(|dir| !std::path::Path::new(dir).join(name).exists())
        );
        assert!(session.read(&host).is_err());
        assert_eq!(backend.session(lab.policy().read(&lab.out)).read(&host).unwrap(), b"host");
    }
}

#[test]
fn a_background_process_goes_on_writing_and_a_later_command_can_end_it() {
    let script = "(until [ -e go ]; do sleep 0.01; done; seq 300000; seq 300000 >&2; : >wrote; exec sleep 90) &
        echo $! >pid; echo first";
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        let first = sh(&session, script).blocking().output();
        assert_eq!(first.ended_processes, 0);
        assert_eq!(printed(first), "first\n");
        assert_eq!(says(&session, ": >go; until [ -e wrote ]; do sleep 0.01; done"), "");
        says(&session, "kill $(cat pid); while kill -0 $(cat pid); do sleep 0.01; done");
    }
}

#[test]
fn each_command_has_its_own_outcome_directory_and_variables() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/sub/file", "");
        let session = backend.session(lab.policy().read(&lab.out).env("A", "a").env("B", "b"));
        let denied = session.command("touch").arg(lab.out.join("x")).blocking().output();
        assert!(denied.status == Status::Blocked && lab.text("out/x").is_none(), "{denied:?}");
        assert!(denied.enforced.contains(&Control::Session));

        let script = r#"echo "$A$B$C ${PWD##*/}"; exit 3"#;
        let mut own = sh(&session, script);
        let own =
            own.env_remove("A").env("B", "2").env("C", "3").current_dir("sub").blocking().output();
        assert_eq!(
            (own.status, &own.stdout[..], own.denied()),
            (Status::Nonzero, &b"23 sub\n"[..], false)
        );
        assert_eq!(sh(&session, script).blocking().output().stdout, b"ab ws\n");

        let lost = sh(&session, ": >ran").current_dir("absent").blocking().output();
        assert!(!lost.started && lost.to_string().contains("absent"), "{lost}");
        assert_eq!(session.command("no-such-program").blocking().output().exit_status(), 127);
        assert_eq!(session.command("./sub/file").blocking().output().exit_status(), 126);
    }
}

#[test]
fn a_traced_denial_is_reported_to_each_command_that_meets_it() {
    for backend in backends_with(&[Control::Trace]) {
        let lab = Lab::default();
        let session = backend.session(lab.policy().read(&lab.out).trace());
        for _ in 0..20 {
            let outcome = sh(&session, "exec 2>&-; (: >../out/x); :").blocking().output();
            assert!(outcome.denials.iter().any(|it| it.target.ends_with("out/x")), "{outcome:?}");
            assert_eq!(sh(&session, ":").blocking().output().denials, []);
        }
    }
}

#[test]
fn commands_run_at_the_same_time() {
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        let script = ": >$1; until [ -e $((($1 + 1) % 12)) ]; do sleep 0.01; done; echo $1";
        let start = |n: usize| {
            sh(&session, script).arg(n.to_string()).stdout(Stdio::capture()).blocking().spawn()
        };
        let children: Vec<_> = (0..12).map(start).collect();
        for (number, child) in children.into_iter().enumerate() {
            assert_eq!(printed(child.wait()), format!("{number}\n"));
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn ending_a_command_ends_its_whole_tree_and_no_other() {
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        says(&session, "setsid sleep 90 & echo $! >earlier");
        for ending in [Status::Limit, Status::Cancelled, Status::Error] {
            let tree = Tree::new(&lab);
            let mut command = sh(&session, &Tree::script("read line; yes"));
            command.max_output(10).stdin(Stdio::piped()).stdout(Stdio::capture());
            let mut child = command.blocking().spawn();
            let stdin = child.stdin.take();
            tree.await_start();
            match ending {
                Status::Limit => drop(stdin),
                Status::Cancelled => child.handle().cancel(),
                _ => {
                    drop(child);
                    eventually("the dropped tree is gone", || tree.is_gone());
                    break;
                }
            }
            let outcome = child.wait();
            assert!(outcome.status == ending && tree.is_gone(), "{outcome}");
            says(&session, "rm tree.*");
        }
        let late = sh(&session, "sleep 90").timeout(Duration::from_millis(50)).blocking().output();
        assert_eq!(late.status, Status::Timeout);
        says(&session, "kill -0 $(cat earlier)");
    }
}

#[test]
fn a_signal_reaches_only_its_command() {
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        let script = "trap 'exit 7' INT; : >$1; until [ -e go ]; do sleep 0.01; done";
        let [one, other] =
            ["one", "other"].map(|name| sh(&session, script).arg(name).blocking().spawn());
        eventually("both run", || lab.ws.join("one").exists() && lab.ws.join("other").exists());
        one.handle().signal(Signal::Interrupt);
        assert_eq!(one.wait().exit_code, Some(7));
        for _ in 0..100 {
            assert_eq!(sh(&session, "kill -KILL 0").blocking().output().signal, Some(9));
        }
        lab.file("ws/go", "");
        assert_eq!(other.wait().exit_code, Some(0));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn stopping_or_dropping_it_ends_everything_and_nothing_runs_after() {
    for backend in backends() {
        for is_dropped in [false, true] {
            let lab = Lab::default();
            let (session, tree) = (backend.session(lab.policy()), Tree::new(&lab));
            says(&session, Tree::SCRIPT);
            assert!(!tree.is_gone());
            let (running, later) =
                (sh(&session, ": >up; sleep 90").blocking().spawn(), sh(&session, ": >ran"));
            eventually("it runs", || lab.ws.join("up").exists());
            match is_dropped {
                true => drop(session),
                false => assert!(session.stop().is_ok() && tree.is_gone()),
            }
            assert!(running.wait().status == Status::Cancelled && tree.is_gone());
            let outcome = later.blocking().output();
            assert!(!outcome.started && outcome.to_string().contains("stopped"), "{outcome}");
            assert_eq!(lab.text("ws/ran"), None);
        }
    }
}

/// The processes above a command: the one that watches it, and the server.
#[cfg(target_os = "linux")]
const ABOVE: [&str; 2] = ["$PPID", "$(cut -d' ' -f4 /proc/$PPID/stat)"];

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_kills_the_sessions_processes_ends_it_and_is_told() {
    for backend in backends() {
        for victim in ABOVE {
            let lab = Lab::default();
            let (session, tree) = (backend.session(lab.policy()), Tree::new(&lab));
            let script = Tree::script(&format!("kill -KILL {victim}; sleep 90"));
            let outcome = sh(&session, &script).blocking().output();
            assert!(outcome.status == Status::Error && tree.is_gone(), "{outcome}");
            assert!(outcome.to_string().contains("killed"), "{outcome}");
            assert!(session.ended().unwrap_err().to_string().contains("killed"));
            assert!(
                !sh(&session, ": >ran").blocking().output().started && lab.text("ws/ran").is_none()
            );
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_stops_them_still_meets_its_deadline() {
    std::thread::scope(|scope| {
        for (backend, victim) in backends().flat_map(|it| ABOVE.map(|victim| (it, victim))) {
            scope.spawn(move || {
                let lab = Lab::default();
                let (session, tree) = (backend.session(lab.policy()), Tree::new(&lab));
                let script = format!(
                    "trap '' TERM; v={victim}; while :; do kill -STOP $v; : >up; sleep 0.01; done"
                );
                let child = sh(&session, &Tree::script(&script)).blocking().spawn();
                eventually("it has stopped one", || lab.ws.join("up").exists());
                child.handle().cancel();
                let outcome = child.wait();
                assert!(
                    outcome.status == Status::Cancelled && tree.is_gone(),
                    "{}: {outcome}",
                    backend.name
                );
            });
        }
    });
}

#[test]
fn the_limit_on_memory_covers_all_commands_together() {
    let hold = "$x = 'x'; $x x= 60 << 20; open F, '>', shift; close F; sleep 90";
    for backend in backends_with(&[Control::LimitMemory]) {
        let lab = Lab::default();
        let session = backend.session(lab.policy().memory(100 << 20));
        let start = |name| session.command("perl").args(["-e", hold, name]).blocking().spawn();
        let alone = backend.session(lab.policy().memory(50 << 20));
        let outcome = alone.command("perl").args(["-e", hold]).blocking().output();
        assert_eq!(outcome.status, Status::Limit, "{outcome}");
        let first = start("one");
        eventually("one fits", || lab.ws.join("one").exists());
        for outcome in [start("two").wait(), first.wait()] {
            assert!(
                outcome.status == Status::Limit && outcome.to_string().contains("memory"),
                "{outcome}"
            );
        }
    }
}

#[test]
fn cpu_time_is_each_commands_and_not_the_servers() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let session = backend.session(lab.policy().cpu_time(Duration::from_secs(1)));
        let outcome = sh(&session, "ulimit -t 9; while :; do :; done").blocking().output();
        assert!(
            outcome.status == Status::Limit && outcome.to_string().contains("cpu"),
            "{outcome}"
        );
        if cfg!(target_os = "linux") {
            assert!(says(&session, "grep cpu /proc/$PPID/limits").contains("unlimited"));
        }
    }
}

#[test]
fn a_slow_reader_gets_the_last_words_of_a_crash_and_does_not_hold_up_a_stop() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        let mut crash = sh(&session, "head -c 200000 /dev/zero; : >$1; kill -KILL $$");
        let [mut read, mut unread] = ["one", "two"]
            .map(|name| crash.clone().arg(name).stdout(Stdio::piped()).blocking().spawn());
        eventually("both have ended", || lab.text("ws/one").and(lab.text("ws/two")).is_some());
        // Longer than a command that was told to end waits for its reader.
        crash = sh(&session, "sleep 1.5");
        printed(crash.blocking().output());
        assert_eq!(
            std::io::copy(&mut read.stdout.take().unwrap(), &mut std::io::sink()).unwrap(),
            200_000
        );
        assert!(!read.wait().truncated);
        let _stalled = unread.stdout.take();
        session.stop().unwrap();
        assert!(unread.wait().truncated);
    }
}

#[test]
fn the_start_directory_can_be_made_anew() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/build/old", "");
        let session = backend.session(lab.policy().cwd(lab.ws.join("build")));
        says(&session, "cd ..; rm -r build; mkdir build");
        session.write("new", "").unwrap();
        assert_eq!(says(&session, "ls"), "new\n");
    }
}

#[test]
fn the_head_and_tail_of_long_output_are_kept_and_the_command_goes_on() {
    for backend in backends() {
        let lab = Lab::default();
        let session = backend.session(lab.policy());
        let script = "seq 2000000; : >finished";
        for mut command in [sh(&session, script), lab.sh(backend, script)] {
            let outcome = command.keep_output(64).blocking().output();
            assert!(outcome.truncated);
            let text = printed(outcome);
            assert!(text.starts_with("1\n2\n") && text.ends_with("\n1999999\n2000000\n"), "{text}");
            assert!(text.len() < 200, "{text}");
            std::fs::remove_file(lab.ws.join("finished")).unwrap();
        }
    }
}

#[test]
fn a_policy_that_is_no_good_opens_nothing() {
    for backend in backends() {
        let lab = Lab::default();
        let error = backend
            .sandbox(lab.policy().cwd(lab.ws.join("absent")))
            .session_blocking()
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains("absent"),
            "{error}"
        );
        if backend.proves(Control::LimitProcesses) {
            let error = backend.sandbox(lab.policy().processes(5)).session_blocking().unwrap_err();
            assert!(error.to_string().contains("--processes"), "{error}");
            assert_eq!(says(&backend.session(lab.policy().processes(6)), "echo fits"), "fits\n");
        }
    }
}

#[tokio::test]
async fn it_can_be_used_from_any_task() {
    for backend in backends() {
        let lab = Lab::default();
        let sandbox = backend.sandbox(lab.policy());
        let task = tokio::spawn(async move {
            let session = sandbox.session().await.unwrap();
            session.write("note", "text").await.unwrap();
            let outcome = session.command("cat").arg("note").output().await;
            session.stop().await.map(|()| outcome).unwrap()
        });
        assert_eq!(printed(task.await.unwrap()), "text");
    }
}
