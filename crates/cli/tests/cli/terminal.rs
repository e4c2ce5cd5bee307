//! A user at a terminal.

use std::fs;
use std::process::Child;

use provebox_tests::{Backend, Lab, Screen, backends_and_sessions, eventually};
use rustix::process::{Pid, Signal, kill_process};

use crate::{binary, in_lab, run, way_in};

/// `provebox run -c script`, alone on a new terminal.
fn start(lab: &Lab, backend: &Backend, options: &[&str], script: &str) -> (Screen, Child) {
    let screen = Screen::default();
    let child = screen.start(&mut run(lab, backend, &[options, &["-c", script]].concat()));
    (screen, child)
}

#[track_caller]
fn status(mut child: Child) -> Option<i32> {
    eventually("it has ended", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

/// A shell with job control, in which `$RUN` is `provebox run`. Unlike bash, dash sets no modes of
/// its own, so it would not cover for a terminal that was left raw.
struct Shell {
    screen: Screen,
    child: Child,
}

impl Shell {
    fn new(lab: &Lab, backend: &Backend) -> Self {
        std::os::unix::fs::symlink(binary(), lab.out.join("provebox")).unwrap();
        let run = format!("{}/provebox {}", lab.out.display(), way_in(lab, backend).join(" "));
        let mut screen = Screen::default();
        let child =
            screen.start(in_lab(lab, "dash").arg("-i").env("PS1", "outer> ").env("RUN", run));
        screen.until("outer> ");
        Shell { screen, child }
    }

    /// Types `line`, and waits for `text` after its echo.
    #[track_caller]
    fn enter(&mut self, line: &str, text: &str) -> String {
        self.screen.press(&format!("{line}\r"));
        self.screen.until(&format!("{line}\r\n"));
        self.screen.until(text)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn the_command_controls_a_terminal_of_its_own() {
    let script = r#"
        [ -t 0 ] && [ -t 1 ] && [ -t 2 ] && [ "$(tty)" -ef /dev/stdin ] || echo not a terminal
        echo named >"$(tty)"; echo own >/dev/tty; printf '\033[31mred\n' >&2; stty size
        ls -Ln /dev/stdin >device; echo end"#;
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let (mut screen, child) = start(&lab, backend, &[], script);
        assert_eq!(screen.until("end"), "named\r\nown\r\n\x1b[31mred\r\n24 80\r\n");
        assert_eq!(status(child), Some(0));
        // With mounts, a session numbers its terminals by itself.
        if backend.in_session && backend.name != "landlock" {
            continue;
        }
        let mut ours = in_lab(&lab, "ls");
        let ours = ours.args(["-Ln", "/dev/stdin"]).stdin(screen.device).output().unwrap().stdout;
        let numbers = |line: &str| line.split_whitespace().skip(4).take(2).collect::<String>();
        assert_ne!(
            numbers(&lab.text("ws/device").unwrap()),
            numbers(str::from_utf8(&ours).unwrap())
        );
    }
}

#[test]
fn lines_are_edited_and_echoed_once_and_a_password_is_not() {
    let script = r#"echo name; read a; stty -echo; echo word; read b </dev/tty; stty echo
        echo "<$a $b>"; cat; echo end"#;
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let (mut screen, child) = start(&lab, backend, &[], script);
        screen.until("name\r\n");
        screen.press("ab\x7fc\r");
        assert_eq!(screen.until("word\r\n"), "ab\x08 \x08c\r\n");
        screen.press("secret\r");
        assert_eq!(screen.until("<ac secret>\r\n"), "");
        screen.press("\x04");
        screen.until("end");
        assert_eq!(status(child), Some(0));
    }
}

#[test]
fn the_end_of_input_arrives_in_the_terminals_own_mode() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let (screen, child) = start(&lab, backend, &[], "cat >heard");
        screen.press("one\rtwo\x04\x04");
        assert_eq!(status(child), Some(0));
        assert_eq!(lab.text("ws/heard").unwrap(), "one\ntwo");
    }
}

#[test]
fn raw_mode_passes_every_key_and_every_byte() {
    let script = r"stty raw -echo; printf 'a\nb.'; dd bs=1 count=7 of=keys 2>/dev/null";
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let (mut screen, child) = start(&lab, backend, &[], script);
        assert_eq!(screen.until("."), "a\nb");
        screen.press("\x03\x1a\x1c\x04\x13\r\x7f");
        assert_eq!(status(child), Some(0));
        assert_eq!(lab.text("ws/keys").unwrap(), "\x03\x1a\x1c\x04\x13\r\x7f");
    }
}

#[test]
fn ctrl_c_and_a_new_size_arrive_once_in_either_mode() {
    for backend in backends_and_sessions() {
        for first in [":", "stty -echo"] {
            let lab = Lab::default();
            let script = format!(
                "{first}; trap 'stty size' WINCH; trap 'echo int; n=$((n+1))' INT; trap 'exit $n' TERM
                echo up; while :; do sleep 0.05; done"
            );
            let (mut screen, child) = start(&lab, backend, &[], &script);
            screen.until("up");
            screen.press("\x03");
            screen.until("int");
            screen.resize(40, 120);
            screen.until("40 120");
            kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
            assert_eq!(status(child), Some(1), "{first}");
        }
    }
}

#[test]
fn ctrl_c_ends_the_script_around_a_plain_command() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut shell = Shell::new(&lab, backend);
        shell.enter(r#"dash -c '$RUN -c "echo up; exec sleep 90"; : >went-on'"#, "up");
        shell.screen.press("\x03");
        shell.screen.until("outer> ");
        assert_eq!(lab.text("ws/went-on"), None);
    }
}

#[test]
fn the_terminal_is_restored_however_the_run_ends() {
    let endings: [(&[&str], &str, Option<Signal>, i32); 5] = [
        (&[], "exit 3", None, 3),
        (&[], "kill -KILL $$", None, 137),
        (&[], "exec sleep 90", Some(Signal::TERM), 143),
        (&[], "exec sleep 90", Some(Signal::HUP), 129),
        (&["--max-output", "1K"], "head -c 2000 /dev/zero; exec sleep 90", None, 143),
    ];
    for backend in backends_and_sessions() {
        for (options, ending, signal, expected) in endings {
            let (lab, usual) = (Lab::default(), Screen::default().modes());
            let script = format!("stty raw; echo up; head -c 1 >/dev/null; echo on; {ending}");
            let (mut screen, child) = start(&lab, backend, options, &script);
            screen.until("up");
            assert!(screen.is_raw());
            screen.press("x");
            screen.until("on");
            signal.into_iter().for_each(|it| kill_process(Pid::from_child(&child), it).unwrap());
            assert_eq!((status(child), screen.modes()), (Some(expected), usual), "{ending}");
        }
    }
}

#[test]
fn ctrl_z_stops_the_command_and_fg_continues_it() {
    for backend in backends_and_sessions() {
        for first in [":", "stty -echo"] {
            let lab = Lab::default();
            let script = r#"echo up; until [ -e go ]; do echo >>beats; sleep 0.02; done
                echo back; read word; echo "<$word>"; exit 7"#;
            lab.file("ws/job", format!("{first}; {script}"));
            let mut shell = Shell::new(&lab, backend);
            let usual = shell.screen.modes();
            // Not dash: a child that is stopped between its `vfork` and its `exec` freezes it.
            shell.enter("$RUN -- bash job", "up");
            for round in 0..2 {
                let beats = || lab.text("ws/beats").unwrap_or_default().len();
                let before = beats();
                eventually("it runs", || beats() > before + 2);
                eventually("it has its mode", || shell.screen.is_raw() == (first != ":"));
                shell.screen.press("\x1a");
                assert!(shell.screen.until("outer> ").contains("Stopped"));
                assert_eq!(shell.screen.modes(), usual);
                let before = beats();
                shell.enter("sleep 0.2", "outer> ");
                assert_eq!(beats(), before, "{first}, round {round}");
                shell.enter("fg", "job");
            }
            lab.file("ws/go", "");
            shell.screen.until("back");
            shell.screen.press("again\r");
            shell.screen.until("<again>");
            shell.screen.until("outer> ");
            assert_eq!(shell.enter("echo $?", "\r\n"), "7");
        }
    }
}

#[test]
fn a_command_cannot_stop_its_caller() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut shell = Shell::new(&lab, backend);
        let usual = shell.screen.modes();
        shell.enter(
            "$RUN --timeout 500ms -c 'stty raw; kill -STOP $$'; echo status $?",
            "status 124",
        );
        assert_eq!(shell.screen.modes(), usual);
    }
}

#[test]
fn a_shell_inside_has_job_control() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut shell = Shell::new(&lab, backend);
        let greeting = shell.enter("$RUN -e PS1='inner> ' -- bash --norc", "inner> ");
        assert!(!greeting.contains("job control"), "{greeting}");
        shell.enter("sh -c 'trap \"echo cont\" CONT; echo up; while :; do read x; done'", "up");
        shell.screen.press("\x1a");
        assert!(shell.screen.until("inner> ").contains("Stopped"));
        shell.enter("fg", "cont\r\n");
        shell.screen.press("\x03");
        shell.screen.until("inner> ");
        shell.enter("exit", "outer> ");
        assert_eq!(shell.enter("echo $?", "\r\n"), "130");
    }
}

#[test]
fn a_run_in_the_background_leaves_the_keys_and_the_modes_alone() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut shell = Shell::new(&lab, backend);
        let usual = shell.screen.modes();
        shell.enter(r#"$RUN -c 'stty -echo; echo up; read a; echo "<$a>"' &"#, "up");
        shell.enter("sleep 0.1; echo $((6*7))", "42");
        assert_eq!(shell.screen.modes(), usual);
        shell.enter("fg", "read a");
        shell.screen.press("mine\r");
        shell.screen.until("<mine>");
    }
}

#[test]
fn redirected_streams_stay_apart_and_exact() {
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        lab.file("out/in", &bytes);
        lab.file("ws/in", &bytes);
        let mut shell = Shell::new(&lab, backend);
        let line = "$RUN -c 'cat; echo shown >&2' <../out/in | cat >../out/copy";
        assert_eq!(shell.enter(line, "outer> "), "shown\r\n");
        let line = "$RUN -c 'cat in >&2; echo shown' 2>errors";
        assert_eq!(shell.enter(line, "outer> "), "shown\r\n");
        for name in ["out/copy", "ws/errors"] {
            assert!(fs::read(lab.root.join(name)).unwrap() == bytes, "{name}");
        }
    }
}

#[test]
fn keys_go_to_whichever_part_of_a_pipeline_reads_them() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut shell = Shell::new(&lab, backend);
        lab.file(
            "ws/pager",
            r#"read up; exec </dev/tty; stty -icanon; echo paging; until [ -e typed ]; do sleep 0.02; done
            sleep 0.2; echo "<$(head -c 1)>"; stty icanon; : >done"#,
        );
        let line = "$RUN -c 'echo; until [ -e done ]; do sleep 0.02; done' | sh pager";
        shell.enter(line, "paging");
        shell.screen.press("q");
        lab.file("ws/typed", "");
        shell.screen.until("<q>");
        shell.screen.until("outer> ");
        if cfg!(target_os = "linux") {
            shell.enter(r#": | $RUN -c 'echo asking; read a </dev/tty; echo "<$a>"'"#, "asking");
            shell.screen.press("yes\r");
            shell.screen.until("<yes>");
        }
    }
}

#[test]
fn a_terminal_that_hangs_up_ends_a_command_that_ignores_the_signal() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let (mut screen, child) = start(&lab, backend, &[], "trap '' HUP; echo up; cat; exit 9");
        screen.until("up");
        drop(screen);
        assert_eq!(status(child), Some(9));
    }
}
