//! `provebox session` and `provebox exec`.
#![cfg_attr(not(target_os = "linux"), allow(unused_imports, reason = "some tests need Linux"))]

use std::fs::{self, File};
use std::io::{IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use provebox::Control;
use provebox_tests::{Backend, Lab, Tree, backends, backends_with, eventually, state_dir};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{End, binary, in_lab, on_host, provebox, run};

/// Starts a session that lasts as long as the lab, and returns its name.
#[track_caller]
pub(crate) fn start(lab: &Lab, backend: &Backend, options: &[&str]) -> String {
    start_with(lab, backend, options, |command| command)
}

/// The same, by a command that `adjust` may change.
#[track_caller]
pub(crate) fn start_with(
    lab: &Lab,
    backend: &Backend,
    options: &[&str],
    adjust: impl FnOnce(Command) -> Command,
) -> String {
    let name = format!("test-{:x}", fastrand::u64(..));
    let mut stop = provebox(lab, &["session", "stop", &name]);
    Lab::defer(move || drop(stop.output()));
    assert_eq!(adjust(starting(lab, backend, &name, options)).end().all(), (0, "", ""));
    name
}

fn starting(lab: &Lab, backend: &Backend, name: &str, options: &[&str]) -> Command {
    provebox(lab, &[&["session", "start", name], &backend.flags()[..], options].concat())
}

fn exec(lab: &Lab, name: &str, args: &[&str]) -> Command {
    provebox(lab, &[&["exec", name], args].concat())
}

fn file_of(name: &str, kind: &str) -> PathBuf {
    state_dir().join(format!("sessions/{name}.{kind}"))
}

/// What the session says to a client that shows `key`, and sends `lines`.
fn ask(name: &str, key: &File, lines: &str) -> Value {
    // The test's own directory cannot change, and the whole path may be too long for a socket.
    let short = Path::new("/var/tmp").join(format!("provebox-{name}"));
    std::os::unix::fs::symlink(file_of(name, "sock"), &short).unwrap();
    let socket = UnixStream::connect(&short);
    let mut socket = fs::remove_file(short).and(socket).unwrap();
    let (files, mut room) = ([key.as_fd()], [MaybeUninit::uninit(); 64]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(&socket, &[IoSlice::new(lines.as_bytes())], &mut control, SendFlags::empty()).unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    serde_json::from_str(&answer).unwrap()
}

fn key(name: &str) -> File {
    File::options().write(true).open(file_of(name, "lock")).unwrap()
}

fn pid(name: &str) -> Pid {
    let summary = ask(name, &key(name), "\"0\"\n\"Describe\"\n");
    Pid::from_raw(summary["Summary"]["pid"].as_i64().unwrap() as i32).unwrap()
}

#[test]
fn exec_has_the_streams_and_statuses_of_run() {
    for backend in backends() {
        let lab = Lab::default();
        let name = start(&lab, backend, &["--env", "A=a"]);
        let input = File::open(lab.file("out/input", "in")).unwrap();
        lab.file("ws/sub/data", "");
        let script = r#"cat; echo " $A$B$C$D ${PWD##*/}"; echo err >&2; exit 9"#;
        let mut first = exec(&lab, &name, &["--cwd", "sub", "-e", "B=b", "-e", "C", "-c", script]);
        assert_eq!(
            first.envs([("C", "c"), ("D", "d")]).stdin(input).end().all(),
            (9, "in abc sub\n", "err\n")
        );
        for args in [
            &["--timeout", "50ms", "--", "sleep", "90"][..],
            &["--max-output", "1K", "--", "yes"],
            &["--keep-output", "1K", "--", "seq", "100000"],
            &["--", "sub/data"],
            &["--", "no-such-program"],
            &["-c", "kill -KILL $$"],
        ] {
            assert_eq!(exec(&lab, &name, args).end().all(), run(&lab, backend, args).end().all());
        }
        let outcome = exec(&lab, &name, &["--json", "-c", "echo out; exit 2"]).end().json();
        let seen = ["status", "stdout", "backend"].map(|key| &outcome[key]);
        assert_eq!(seen, [&json!("nonzero"), &json!("out\n"), &json!(backend.name)]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_is_passed_on_and_killing_exec_ends_its_command() {
    for backend in backends() {
        let lab = Lab::default();
        let (name, tree) = (start(&lab, backend, &[]), Tree::new(&lab));
        let script = Tree::script("trap ': >heard' TERM; : >up; while :; do sleep 0.01; done");
        let mut child = exec(&lab, &name, &["-c", &script]).spawn().unwrap();
        eventually("it runs", || lab.ws.join("up").exists());
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        eventually("it has heard", || lab.ws.join("heard").exists());
        assert!(!tree.is_gone());
        child.kill().and_then(|()| child.wait()).unwrap();
        eventually("the tree is gone", || tree.is_gone());
        assert_eq!(exec(&lab, &name, &["-c", "echo on"]).end().printed(), "on\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn stop_leaves_nothing_and_a_killed_session_is_reported_and_swept() {
    for backend in backends() {
        for is_killed in [false, true] {
            let lab = Lab::default();
            let (name, tree) = (start(&lab, backend, &[]), Tree::new(&lab));
            exec(&lab, &name, &["-c", Tree::SCRIPT]).end().printed();
            assert!(!tree.is_gone());
            if is_killed {
                kill_process(pid(&name), Signal::KILL).unwrap();
                eventually("the tree is gone", || tree.is_gone());
                exec(&lab, &name, &["-c", ": >ran"]).end().refused(&[&name, "was killed"]);
            } else {
                assert_eq!(provebox(&lab, &["session", "stop", &name]).end().all(), (0, "", ""));
                assert!(tree.is_gone());
            }
            assert_eq!(["lock", "sock", "ended"].map(|it| file_of(&name, it).exists()), [false; 3]);
            exec(&lab, &name, &["-c", ": >ran"]).end().refused(&[&name, "no session"]);
            provebox(&lab, &["session", "stop", &name]).end().refused(&[&name]);
            assert_eq!(lab.text("ws/ran"), None);
        }
    }
}

/// It has a state directory of its own, since listing sweeps what other tests wait for.
#[test]
fn the_list_shows_what_runs_also_under_a_long_path() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let state = lab.out.join("long".repeat(40));
        let cli = |args: &[&str]| provebox(&lab, args).env("PROVEBOX_STATE_DIR", &state).end();
        assert_eq!(cli(&["session", "list", "--json"]).printed(), "[]\n");
        cli(&[&["session", "start", "a.b"], &backend.flags()[..]].concat()).printed();
        let (listed, table) = (cli(&["session", "list", "--json"]), cli(&["session", "list"]));
        let ran = cli(&["exec", "a.b", "--cwd", ".", "-c", "pwd"]);
        cli(&["session", "stop", "a.b"]).printed();
        assert_eq!(
            (&listed.json()[0]["name"], &listed.json()[0]["workspace"]),
            (&json!("a.b"), &json!(lab.ws))
        );
        assert!(table.printed().lines().nth(1).unwrap().starts_with("a.b "), "{table:?}");
        assert_eq!(ran.printed().trim(), lab.ws.to_str().unwrap());
        assert_eq!(fs::read_dir(state.join("sessions")).unwrap().count(), 0);
    }
}

#[test]
fn an_idle_session_ends_and_the_next_command_is_told_why() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = start(&lab, backend, &["--idle", "3s"]);
        assert_eq!(exec(&lab, &name, &["-c", "sleep 4; echo busy"]).end().printed(), "busy\n");
        eventually("it has ended", || !file_of(&name, "lock").exists());
        exec(&lab, &name, &["--", "true"]).end().refused(&[&name, "--idle"]);
    }
}

#[test]
fn starting_a_name_twice_makes_one_session_and_cannot_change_it() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        provebox(&lab, &["session", "stop", &name]).end().printed();
        let racers: Vec<_> =
            (0..6).map(|_| starting(&lab, backend, &name, &[]).spawn().unwrap()).collect();
        assert!(racers.into_iter().all(|mut it| it.wait().unwrap().success()));
        let first = pid(&name);
        starting(&lab, backend, &name, &["--write", "../out"])
            .end()
            .refused(&[&name, "other options"]);
        starting(&lab, backend, &name, &[]).current_dir(&lab.out).end().refused(&["directory"]);
        exec(&lab, &name, &["--write", "../out", "--", "true"]).end().refused(&["--write"]);
        assert_ne!(exec(&lab, &name, &["--", "touch", "../out/x"]).end().status, 0);
        assert_eq!((pid(&name), lab.text("out/x")), (first, None));
    }
}

#[test]
fn options_may_come_in_any_order_and_a_new_token_is_not_dropped_in_silence() {
    for backend in backends_with(&[Control::Secrets]).take(1) {
        let lab = Lab::default();
        let options = ["-r/usr", "-r/etc", "--allow-host=a.test", "--allow-host=b.test"];
        let with = |token, mut command: Command| {
            command.arg("--secret=TOKEN@a.test").env("TOKEN", token);
            command
        };
        let name = start_with(&lab, backend, &options, |command| with("old-token", command));
        let reversed = Vec::from_iter(options.into_iter().rev());
        with("old-token", starting(&lab, backend, &name, &reversed)).end().printed();
        with("new-token", starting(&lab, backend, &name, &options)).end().refused(&["secret"]);
    }
}

#[test]
fn stops_that_race_give_no_advice_to_start_again() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        // It stands for a session that exits with this client still in its queue.
        kill_process(pid(&name), Signal::TERM).unwrap();
        eventually("it has ended", || !file_of(&name, "lock").exists());
        let lock = File::create(file_of(&name, "lock")).unwrap();
        lock.lock().unwrap();
        let short = lab.root.join("sessions");
        std::os::unix::fs::symlink(state_dir().join("sessions"), &short).unwrap();
        let listener = UnixListener::bind(short.join(format!("{name}.sock"))).unwrap();
        let stop = provebox(&lab, &["session", "stop", &name]).stderr(Stdio::piped()).spawn();
        let client = listener.accept().unwrap();
        ["sock", "lock"].into_iter().for_each(|it| fs::remove_file(file_of(&name, it)).unwrap());
        drop((client, listener, lock));
        let ended = stop.unwrap().wait_with_output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
    }
}

#[test]
fn a_guard_whose_file_the_host_replaces_holds_for_the_next_command() {
    for backend in backends_with(&[Control::HideInWrite]) {
        let lab = Lab::default();
        on_host(&lab, "echo secret0 | tee .env lock .mcp.json open");
        let name = start(&lab, backend, &["--profile=agent", "--hide=.env", "--protect=lock"]);
        for round in 1..3 {
            on_host(&lab, &format!("sed -i s/[0-9]/{round}/ .env lock .mcp.json open"));
            let script = "cat .env; for f in lock .mcp.json open; do echo x >> $f; done";
            let ended = exec(&lab, &name, &["-c", script]).end();
            assert_eq!(on_host(&lab, "cat lock .mcp.json"), format!("secret{round}\n").repeat(2));
            if backend.is_container() {
                ended.refused(&[".env was replaced"]);
                break;
            }
            assert_eq!((ended.status, &*ended.stdout), (0, ""));
            assert!(lab.text("ws/open").unwrap().ends_with("x\n"));
        }
    }
}

#[test]
fn a_protected_file_that_takes_a_hidden_name_is_hidden() {
    for backend in backends_with(&[Control::HideInWrite]).filter(|it| !it.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "touch .env; echo secret > next");
        let name = start(&lab, backend, &["--hide=.env", "--protect=next"]);
        on_host(&lab, "mv next .env; echo open > next");
        assert_eq!(exec(&lab, &name, &["-c", "cat .env; cat next"]).end().printed(), "open\n");
    }
}

#[test]
fn a_guard_holds_when_the_same_file_comes_back_or_its_directory_is_replaced() {
    for backend in backends_with(&[Control::Protect]).filter(|it| !it.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "mkdir -p sub/dir; touch lock sub/lock");
        let name =
            start(&lab, backend, &["--protect=lock", "--protect=sub/lock", "--protect=sub/dir"]);
        let script = "for f in lock sub/lock sub/dir/f; do echo x >> $f; done; mv sub moved; echo x > sub/open";
        for change in [
            "sleep 0.02; ln lock other; rm lock; mv other lock",
            "rm -r sub; mkdir -p sub/dir; touch sub/lock",
            "mv sub old; mkdir sub; mv old/* sub",
        ] {
            on_host(&lab, change);
            exec(&lab, &name, &["-c", script]).end().printed();
            assert_eq!(on_host(&lab, "ls sub/dir; cat lock sub/lock sub/open"), "x\n", "{change}");
        }
        // Its own commands never end it.
        exec(&lab, &name, &["--", "chmod", "644", "sub"]).end().printed();
        exec(&lab, &name, &["--", "chmod", "755", "sub"]).end().printed();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_goes_on_when_an_overlay_copies_its_directories_up() {
    let lab = Lab::default();
    let mount = "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay top";
    on_host(&lab, "mkdir -p lower/app/sub upper work top; touch lower/app/sub/lock");
    let unshared = |script: &str| in_lab(&lab, "unshare").args(["-m", "sh", "-ec", script]).end();
    if unshared(mount).status != 0 {
        return provebox_tests::skip("a session on an overlay, which this user cannot mount");
    }
    for backend in backends_with(&[Control::Protect]).take(1) {
        let (program, flags) = (binary(), backend.flags().join(" "));
        let name = format!("test-{:x}", fastrand::u64(..));
        let script = format!(
            "{mount}; cd top/app; {program:?} session start {flags} --protect sub/lock {name}
             trap '{program:?} session stop {name}' EXIT
             for _ in 1 2; do {program:?} exec {name} -c 'echo x >> sub/new'; done; cat sub/new"
        );
        assert_eq!(unshared(&script).printed(), "x\nx\n");
    }
}

#[test]
fn a_guard_whose_file_the_host_removes_is_never_left_open() {
    for backend in backends_with(&[Control::Protect]).filter(|it| !it.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "touch .mcp.json");
        let name = start(&lab, backend, &["--profile=agent"]);
        on_host(&lab, "rm .mcp.json");
        let ended = exec(&lab, &name, &["--", "touch", ".mcp.json"]).end();
        assert!(ended.status != 0 && lab.text("ws/.mcp.json").is_none(), "{ended:?}");
    }
}

#[test]
fn a_session_does_not_outlive_its_workspace() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        on_host(&lab, "cd ..; mv ws old; mkdir ws");
        exec(&lab, &name, &["-c", "echo a > f"]).end().refused(&["ws was replaced"]);
        assert_eq!((lab.text("old/f"), lab.text("ws/f")), (None, None));
        for _ in 0..2 {
            starting(&lab, backend, &name, &[]).end().printed();
            exec(&lab, &name, &["-c", "echo a > f"]).end().printed();
            on_host(&lab, "cd ..; rm ws/f; rmdir ws; mkdir ws");
        }
    }
}

#[test]
fn start_and_exec_tell_their_steps_when_asked() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        provebox(&lab, &["session", "stop", &name]).end().printed();
        assert!(starting(&lab, backend, &name, &["-v"]).end().stderr.contains("selected"));
        assert!(exec(&lab, &name, &["-v", "--", "true"]).end().stderr.contains("ended"));
    }
}

#[test]
fn a_start_that_fails_says_why_and_leaves_no_file() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = format!("test-{:x}", fastrand::u64(..));
        starting(&lab, backend, &name, &["--cwd", "absent"]).end().refused(&["absent"]);
        starting(&lab, backend, &name, &["--idle", "0s"]).end().refused(&["--idle"]);
        assert!(!file_of(&name, "lock").exists());
        for bad in ["", "a/b", &"x".repeat(65)] {
            starting(&lab, backend, bad, &[]).end().refused(&["1 to 64"]);
        }
    }
}

#[test]
fn start_keeps_none_of_its_callers_descriptors() {
    for backend in backends() {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        provebox(&lab, &["session", "stop", &name]).end().printed();
        let mut shell = in_lab(&lab, "/bin/sh");
        shell.args(["-c", r#""$@" 7>&1 8<&0 | cat; echo end"#, "sh"]).arg(binary());
        shell.args(["session", "start", &name]).args(backend.flags()).stdin(Stdio::piped());
        assert_eq!(shell.end().all(), (0, "end\n", ""));
    }
}

#[test]
fn a_sandboxed_command_cannot_use_a_session_even_if_it_reaches_the_socket() {
    for backend in backends() {
        let lab = Lab::default();
        let name = start(&lab, backend, &["--write", "../out"]);
        let (socket, cli) = (file_of(&name, "sock"), binary());
        let mut narrow = run(&lab, backend, &["-e", "PROVEBOX_STATE_DIR", "--read"]);
        narrow.arg(state_dir()).arg("--read").arg(&cli).arg("--").arg(&cli);
        let inner = ["exec", &name, "--", "touch", "../out/x"];
        narrow.args(inner).end().refused(&["session"]);
        assert_eq!(lab.text("out/x"), None);

        // What such a command can open, in the place of the lock file.
        let others = [File::create(lab.ws.join("own")), File::open(socket.parent().unwrap())];
        let readable = File::open(file_of(&name, "lock")).ok();
        for other in others.map(Result::unwrap).into_iter().chain(readable) {
            let answer = ask(&name, &other, "\"0\"\n\"Stop\"\n");
            assert!(answer["No"].as_str().unwrap().contains("outside any sandbox"), "{answer}");
        }
        provebox(&lab, &inner).end().printed();
        assert!(lab.text("out/x").is_some());
    }
}

#[test]
fn a_client_of_another_version_is_told_so_and_can_still_stop_it() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let name = start(&lab, backend, &[]);
        let same = format!("\"{}\"\n{{\"Unheard\":1}}\n", env!("CARGO_PKG_VERSION"));
        for lines in ["\"9.9.9\"\n{\"Compare\":\"\"}\n", &same] {
            let answer = ask(&name, &key(&name), lines);
            assert!(answer["No"].as_str().unwrap().contains("another build"), "{answer}");
        }
        assert_eq!(ask(&name, &key(&name), "\"9.9.9\"\n\"Stop\"\n"), "Yes");
        assert!(!file_of(&name, "lock").exists());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_hosts_git_runs_nothing_after_any_command() {
    let arm = r#"printf '[core]\nfsmonitor = touch %s/marker\n' "$HOME" >>"#;
    let plants = [
        format!("{arm} .git/config"),
        format!(
            "git init -q n; {arm} n/.git/config; git -C n -c core.fsmonitor= commit -q --allow-empty -m n; git add n"
        ),
        format!("cp -r .git c; {arm} c/config; echo ../c >.git/commondir"),
    ];
    let lab = || {
        let lab = Lab::default();
        lab.file("home/.gitconfig", "[user]\nname = t\nemail = t@example.com\n");
        on_host(&lab, "git init -q");
        lab
    };
    let is_marked = |lab: &Lab| on_host(lab, "git status >/dev/null; ls ~") == "marker\n";
    for plant in &plants {
        let unconfined = lab();
        on_host(&unconfined, plant);
        assert!(is_marked(&unconfined), "{plant}");
    }
    for backend in backends_with(&[Control::Protect]) {
        let lab = lab();
        let name = start(&lab, backend, &["--read", "../home"]);
        for plant in &plants {
            // Docker cannot guard a file that the host has replaced, and ends the session.
            if !backend.is_container() {
                on_host(&lab, "git config branch.main.description $$");
            }
            let tried = exec(&lab, &name, &["-c", &format!("({plant}); echo tried")]).end();
            assert!(tried.stdout == "tried\n" && !is_marked(&lab), "{plant}: {tried:?}");
        }
        exec(&lab, &name, &["-c", "git commit -q --allow-empty -m fine"]).end().printed();
    }
}

#[test]
fn a_single_run_points_to_sessions_when_it_ends_a_background_process() {
    for backend in backends() {
        let lab = Lab::default();
        let count = |script| {
            run(&lab, backend, &["--json", "-c", script]).end().json()["ended_processes"].clone()
        };
        assert_eq!([count("true & wait"), count("sleep 90 & sleep 90 &")], [0, 2]);
        let ended = run(&lab, backend, &["-c", "sleep 90 &"]).end();
        assert!(ended.status == 0 && ended.stderr.contains("provebox session start"), "{ended:?}");
    }
}
