//! Sessions, with the server that a Mac would run.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use provebox_core::{
    Exam, FileType, Host, Input, Inquiry, Invocation, Observation, Outcome, Output, Overrides,
    Request, Session, Signal, Status, Suite, Survey, Terminal, pipe, resolve_for,
};
use provebox_probes::Rehearsal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::sync::mpsc::unbounded_channel;
use tokio::sync::watch;

use crate::lab::{FAITHFUL, Lab, eventually, invocation, stdout};

/// Leaves processes that ignore SIGTERM and hold the lock `$1`, for as long as the lab lasts: an
/// orphan, and an orphan in a group of its own.
const TREE: &str = r#"
    exec 9>>"$1"; flock 9
    stay='trap "" TERM; : >$0; while [ -e "$PWD/$1" ]; do sleep 0.1; done'
    (sh -c "$stay" $1.a $1 &)
    (timeout 90 sh -c "$stay" $1.b $1 &)
    until [ -e $1.a -a -e $1.b ]; do sleep 0.01; done
"#;

async fn open() -> (Lab, Session) {
    let lab = Lab::new(FAITHFUL);
    let (backend, host) = (lab.backend(), Host::current(Some(&lab.root.join("state"))));
    let policy = lab.policy().env("KEPT", "1").env("CHANGED", "2").env("WITHHELD", "3");
    let command = Overrides { is_session: true, ..Overrides::default() };
    let plan = resolve_for(&policy, &host, &command).unwrap();
    let session = Session::open(&backend, &plan, Rehearsal::Macos.server(&backend)).await.unwrap();
    (lab, session)
}

async fn run(session: &Session, overrides: &Overrides, invocation: Invocation) -> Outcome {
    let (_sender, requests) = unbounded_channel();
    session.run(overrides, invocation, requests, Default::default()).await
}

fn script(text: &str) -> Invocation {
    invocation(&["sh", "-c", text])
}

async fn sh(session: &Session, text: &str) -> Outcome {
    run(session, &Overrides::default(), script(text)).await
}

/// Runs `text`, and makes `request` once that has made the file `ready`.
async fn interrupt(lab: &Lab, session: &Session, text: &str, request: Request) -> Outcome {
    let (sender, requests) = unbounded_channel();
    let ask = async {
        eventually("the command is ready", || fs::remove_file(lab.ws.join("ready")).is_ok()).await;
        sender.send(request).unwrap();
    };
    let run = session.run(&Overrides::default(), script(text), requests, Default::default());
    tokio::join!(run, ask).0
}

fn tree(name: &str, then: &str) -> String {
    format!("set {name}; {TREE} {then}")
}

fn lives(lab: &Lab, name: &str) -> bool {
    assert!(lab.ws.join(format!("{name}.b")).exists(), "the tree never started");
    File::open(lab.ws.join(name)).unwrap().try_lock_shared().is_err()
}

async fn stop(session: &Session) {
    session.stop();
    session.ended().await.unwrap();
}

/// Bytes in which a piece that is lost, repeated or out of order shows.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[tokio::test]
async fn commands_share_a_sandbox_and_each_has_its_own_outcome() {
    let (lab, session) = open().await;
    let outcome = sh(&session, "cat >$TMPDIR/kept; echo out; echo err >&2; exit 3").await;
    assert_eq!((&outcome.stdout[..], &outcome.stderr[..]), (&b"out\n"[..], &b"err\n"[..]));
    assert_eq!(outcome.exit_code, Some(3));
    assert_eq!(sh(&session, "kill -KILL 0").await.signal, Some(9));
    assert_eq!(
        stdout(&sh(&session, "kill $PPID; kill -STOP $PPID; cat $TMPDIR/kept").await),
        "input"
    );

    fs::create_dir(lab.ws.join("sub")).unwrap();
    let env = [("CHANGED".into(), Some("a=b".into())), ("WITHHELD".into(), None)].into();
    let overrides = Overrides { cwd: Some("sub".into()), env, ..Overrides::default() };
    let show = script("echo $KEPT $CHANGED ${WITHHELD-unset} ${PWD##*/}");
    assert_eq!(stdout(&run(&session, &overrides, show).await), "1 a=b unset sub\n");
}

#[tokio::test]
async fn a_command_inherits_nothing_of_the_servers_own() {
    let (_lab, session) = open().await;
    assert_eq!(stdout(&sh(&session, "ls /proc/$$/fd; :").await), "0\n1\n2\n");
    let mask = invocation(&["grep", "SigBlk", "/proc/self/status"]);
    let outcome = run(&session, &Overrides::default(), mask).await;
    assert_eq!(stdout(&outcome), "SigBlk:\t0000000000000000\n");
    assert_eq!(sh(&session, "kill -PIPE $$").await.signal, Some(13));
}

#[tokio::test]
async fn a_command_that_cannot_start_says_why() {
    let (lab, session) = open().await;
    fs::write(lab.ws.join("plain"), "").unwrap();
    let elsewhere = Overrides { cwd: Some("absent".into()), ..Overrides::default() };
    for (overrides, program, reason) in [
        (&Overrides::default(), "no-such-program", "not found"),
        (&Overrides::default(), "./plain", "Permission denied"),
        (&elsewhere, "true", "cannot start in"),
    ] {
        let outcome = run(&session, overrides, invocation(&[program])).await;
        assert!(!outcome.started && outcome.to_string().contains(reason), "{outcome}");
    }
    assert_eq!(stdout(&sh(&session, "echo on").await), "on\n");
}

#[tokio::test]
async fn commands_at_once_carry_several_mebibytes_on_each_stream() {
    let (_lab, session) = open().await;
    let echo = async |length: usize| {
        let (input, mut overrides) = (noise(length), Overrides::default());
        overrides.limits.keep_output = Some(2 * length as u64);
        let text = format!("tee {length}; cat {length} >&2");
        let command = Invocation { stdin: Input::Bytes(input.clone()), ..script(&text) };
        let outcome = run(&session, &overrides, command).await;
        assert!(outcome.success(), "{outcome}");
        assert!(outcome.stdout == input && outcome.stderr == input, "{length}");
    };
    tokio::join!(echo(3 << 20), echo((4 << 20) + 1), echo(5 << 20));
}

#[tokio::test]
async fn a_stalled_reader_holds_up_only_its_own_command() {
    let (lab, session) = open().await;
    let (mut reader, writer) = pipe().unwrap();
    let flood = script(": >begun; head -c 8388608 /dev/zero; : >done");
    let flood = Invocation { stdout: Output::Stream(writer), ..flood };
    let read_late = async {
        eventually("it has begun", || lab.ws.join("begun").exists()).await;
        assert_eq!(stdout(&sh(&session, "head -c 16777216 /dev/zero | wc -c").await), "16777216\n");
        assert!(!lab.ws.join("done").exists());
        let count = move || std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
        tokio::task::spawn_blocking(count).await.unwrap()
    };
    let overrides = Overrides::default();
    let (outcome, count) = tokio::join!(run(&session, &overrides, flood), read_late);
    assert_eq!((outcome.status, count), (Status::Ok, 8 << 20), "{outcome}");
}

#[tokio::test]
async fn input_that_is_not_read_stays_with_the_caller() {
    let (lab, session) = open().await;
    fs::write(lab.ws.join("lines"), "one\ntwo\n").unwrap();
    let mut lines = File::open(lab.ws.join("lines")).unwrap();
    let stdin = Input::File(lines.try_clone().unwrap());
    let command = Invocation { stdin, ..script("read line; echo $line") };
    assert_eq!(stdout(&run(&session, &Overrides::default(), command).await), "one\n");
    let mut rest = String::new();
    lines.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "two\n");
}

#[tokio::test]
async fn a_background_process_outlives_its_command_and_not_the_session() {
    let (lab, session) = open().await;
    let print_later = "(until [ -e go -o ! -e $PWD/left ]; do sleep 0.01; done
        head -c 8388608 /dev/zero && : >printed) &";
    let outcome = sh(&session, &tree("left", print_later)).await;
    assert_eq!((stdout(&outcome), outcome.ended_processes), ("", 0));
    // This one holds no pipe of ours.
    stdout(&sh(&session, &format!("exec >/dev/null 2>&1; {}", tree("quiet", ""))).await);
    assert_eq!(stdout(&sh(&session, ": >go").await), "");
    eventually("its output has been dropped", || lab.ws.join("printed").exists()).await;
    assert!(lives(&lab, "left") && lives(&lab, "quiet"));
    stop(&session).await;
    assert!(!lives(&lab, "left") && !lives(&lab, "quiet"));
}

#[tokio::test]
async fn a_timeout_ends_its_own_tree_and_no_other() {
    let (lab, session) = open().await;
    stdout(&sh(&session, &tree("earlier", "")).await);
    let mut overrides = Overrides::default();
    overrides.limits.timeout = Some(Duration::from_secs(3));
    let detach = "setsid sh -c \"$stay\" $1.c $1 & sleep 90";
    let late = async {
        let outcome = run(&session, &overrides, script(&tree("late", detach))).await;
        assert_eq!(outcome.status, Status::Timeout, "{outcome}");
        assert!(lab.ws.join("late.c").exists() && !lives(&lab, "late"));
        assert!(lives(&lab, "earlier"));
        fs::write(lab.ws.join("go"), "").unwrap();
    };
    let beside = sh(&session, "until [ -e go ]; do sleep 0.05; done; echo spared");
    assert_eq!(stdout(&tokio::join!(late, beside).1), "spared\n");
    stop(&session).await;
}

#[tokio::test]
async fn a_cancel_counts_the_other_processes_that_it_kills() {
    let (lab, session) = open().await;
    let text = "trap '' TERM; sleep 90 & (sleep 90 &); : >ready; exec sleep 90";
    let outcome = interrupt(&lab, &session, text, Request::Cancel).await;
    assert_eq!((outcome.status, outcome.signal), (Status::Cancelled, Some(9)));
    assert_eq!(outcome.ended_processes, 2);
}

#[tokio::test]
async fn an_interrupt_reaches_the_group_and_a_hangup_the_command_alone() {
    let (lab, session) = open().await;
    let group = "trap : INT; sh -c ': >ready; exec sleep 90'; echo $?";
    let alone = "sleep 90 & trap 'kill -KILL $!; wait $!; echo $?; exit' HUP; : >ready; wait";
    for (text, signal, status) in
        [(group, Signal::Interrupt, b"130\n"), (alone, Signal::Hangup, b"137\n")]
    {
        let outcome = interrupt(&lab, &session, text, Request::Signal(signal)).await;
        assert_eq!(outcome.stdout, status, "{outcome}");
    }
}

#[tokio::test]
async fn a_killed_monitor_ends_the_session_and_its_tree() {
    let (lab, session) = open().await;
    let outcome = sh(&session, &tree("lost", "kill -KILL $PPID; sleep 90")).await;
    assert_eq!(outcome.status, Status::Error, "{outcome}");
    assert!(session.ended().await.is_err() && !lives(&lab, "lost"));
}

#[tokio::test]
async fn a_terminal_takes_keys_sizes_and_stops() {
    let (lab, session) = open().await;
    let text = "stty size </dev/tty; read line; echo got $line; : >read
        until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; : >resized; read line; exit 5";
    let ((theirs, mut keys), terminal) = (pipe().unwrap(), Terminal::of_size(30, 100));
    let (stdin, stderr) = (Input::File(theirs), Output::Terminal);
    let command = Invocation { stdin, stderr, terminal: terminal.clone(), ..script(text) };
    let ((sender, requests), (paused, mut is_paused)) =
        (unbounded_channel(), watch::channel(false));
    let act = async {
        keys.write_all(b"word\n").unwrap();
        eventually("it has read a line", || lab.ws.join("read").exists()).await;
        terminal.resize(40, 120);
        eventually("it has the new size", || lab.ws.join("resized").exists()).await;
        sender.send(Request::Pause(true)).unwrap();
        is_paused.wait_for(|&it| it).await.unwrap();
        sender.send(Request::Pause(false)).unwrap();
        keys.write_all(b"\n").unwrap();
    };
    let (outcome, ()) =
        tokio::join!(session.run(&Overrides::default(), command, requests, paused), act);
    let screen = String::from_utf8_lossy(&outcome.stdout);
    assert_eq!(outcome.exit_code, Some(5), "{outcome}: {screen}");
    assert!(screen.contains("30 100\r\n") && screen.contains("got word\r\n"), "{screen:?}");
}

#[tokio::test]
async fn the_outer_terminal_edits_lines_until_the_command_changes_its_own() {
    let (lab, session) = open().await;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(openpt(flags).unwrap());
    unlockpt(&master).unwrap();
    let stdin = Input::Bare(ioctl_tiocgptpeer(&master, flags).unwrap().into());
    let edits_lines = || tcgetattr(&master).unwrap().local_modes.contains(LocalModes::ICANON);
    let act = async {
        eventually("it is ready", || lab.ws.join("ready").exists()).await;
        assert!(edits_lines());
        (&master).write_all(b"\n").unwrap();
        eventually("every key is passed on", || !edits_lines()).await;
        (&master).write_all(b"k").unwrap();
    };
    let command = Invocation { stdin, ..script(": >ready; read line; stty -icanon; head -c 1") };
    let overrides = Overrides::default();
    assert_eq!(stdout(&tokio::join!(run(&session, &overrides, command), act).0), "k");
}

#[tokio::test]
async fn files_are_read_and_changed_inside() {
    let (lab, session) = open().await;
    let [dir, draft, file, link] = ["d", "draft", "d/file", "d/link"].map(Path::new);
    let content = noise(3 << 20);
    session.create_dir(dir).await.unwrap();
    session.write(draft, noise(4 << 20)).await.unwrap();
    session.write(draft, content.clone()).await.unwrap();
    session.rename(draft, file).await.unwrap();
    assert!(fs::read(lab.ws.join(file)).unwrap() == content);
    assert!(session.read(file, 4 << 20).await.unwrap() == content);

    std::os::unix::fs::symlink(".", lab.ws.join(link)).unwrap();
    let entries = session.list(dir).await.unwrap();
    let kinds = entries.iter().map(|it| (it.name.to_str().unwrap(), it.metadata.kind));
    assert_eq!(Vec::from_iter(kinds), [("file", FileType::File), ("link", FileType::Symlink)]);
    assert_eq!(session.stat(link).await.unwrap().kind, FileType::Directory);
    let (seen, real) = (session.stat(file).await.unwrap(), lab.ws.join(file).metadata().unwrap());
    assert_eq!((seen.size, seen.modified), (real.len(), real.modified().unwrap()));
    assert_eq!(seen.mode, real.permissions().mode() & 0o7777);

    assert_eq!(session.remove(dir).await.unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
    for path in [link, file, dir] {
        session.remove(path).await.unwrap();
    }
    assert!(!lab.ws.join(dir).exists());
}

#[tokio::test]
async fn only_a_regular_file_has_content() {
    let (_lab, session) = open().await;
    stdout(&sh(&session, "mkfifo fifo; mkdir dir").await);
    for (path, kind) in [
        ("fifo", ErrorKind::InvalidInput),
        ("dir", ErrorKind::IsADirectory),
        ("absent/file", ErrorKind::NotFound),
    ] {
        assert_eq!(session.read(path.as_ref(), 9).await.unwrap_err().kind(), kind, "{path}");
        assert_eq!(session.write(path.as_ref(), vec![1]).await.unwrap_err().kind(), kind, "{path}");
    }
}

/// With no Seatbelt to ask for the mark, the double fork is missed.
#[tokio::test]
async fn the_probes_find_that_a_stop_ends_an_orphan() {
    let (lab, mut inquiry) = (Lab::new(FAITHFUL), Inquiry::default());
    inquiry.session = true;
    let (backend, survey) = (&lab.backend(), &Survey::new(""));
    let exam = Exam { backend, inquiry: &inquiry, survey, state_dir: None };
    let findings = Rehearsal::Macos.examine(exam).await.unwrap();
    let seen: Vec<_> = findings.iter().map(|finding| &finding.observation).collect();
    use Observation::{Held, KnownLimit};
    assert!(matches!(seen[..], [Held, Held, Held, KnownLimit(_)]), "{findings:?}");
}
