//! What the command's streams can be connected to.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use provebox::{Status, Stdio};
use provebox_tests::{Lab, backends_and_sessions};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::printed;

#[tokio::test]
async fn pipes_carry_a_conversation() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut command =
            lab.sh(backend, r#"while read word; do echo "<$word>"; done; echo bye >&2"#);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut input = child.stdin.take().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut errors = BufReader::new(child.stderr.take().unwrap()).lines();
        for word in ["one", "two"] {
            input.write_all(format!("{word}\n").as_bytes()).await.unwrap();
            assert_eq!(output.next_line().await.unwrap(), Some(format!("<{word}>")));
        }
        drop(input);
        assert_eq!(errors.next_line().await.unwrap().unwrap(), "bye");
        assert_eq!(output.next_line().await.unwrap(), None);
        assert_eq!(printed(child.await), "");
    }
}

#[test]
fn bytes_go_in_and_come_out_whole() {
    let data: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 257) as u8).collect();
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let run =
            |script| lab.sh(backend, script).stdin(Stdio::bytes(&data[..])).blocking().output();
        assert!(run("cat").stdout == data);
        assert!(run("cat >&2").stderr == data);
        assert_eq!(printed(run("echo unread")), "unread\n");
        assert_eq!(printed(lab.sh(backend, "cat").blocking().output()), "");
    }
}

#[test]
fn a_file_as_stdin_keeps_its_position() {
    let rest = "rest\n".repeat(50_000);
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        for name in ["ws/input", "out/input"] {
            let mut file = File::open(lab.file(name, format!("skipped\nread\n{rest}"))).unwrap();
            file.seek(SeekFrom::Start(8)).unwrap();
            let mut command = lab.sh(backend, r#"read line; echo "$line""#);
            assert_eq!(
                printed(command.stdin(file.try_clone().unwrap()).blocking().output()),
                "read\n"
            );
            assert_eq!(file.stream_position().unwrap(), 13, "{name}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_as_stdin_has_a_size_and_can_seek_but_cannot_be_changed() {
    let script =
        "stat -Lc %s /dev/stdin; perl -e 'sysseek STDIN, 2, 0; sysread STDIN, $_, 2; print'
        cat /dev/stdin; (echo x > /dev/stdin; chmod 0 /dev/stdin) 2>/dev/null; true";
    for backend in provebox_tests::backends() {
        let lab = Lab::default();
        let mut file = File::open(lab.file("out/input", "1\n2\n3\n")).unwrap();
        let mut command = backend.sh(lab.policy().extends("hermetic").unwrap(), script);
        let outcome = command.stdin(file.try_clone().unwrap()).blocking().output();
        assert_eq!(printed(outcome), "6\n2\n1\n2\n3\n");
        assert_eq!(file.stream_position().unwrap(), 4);
        assert_eq!(lab.text("out/input").unwrap(), "1\n2\n3\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn what_the_caller_has_read_of_stdin_is_out_of_reach() {
    let script = "perl -e 'sysseek STDIN, 0, 0; sysread STDIN, $_, 99; print; sysseek STDIN, 0, 0'";
    for backend in provebox_tests::backends() {
        let lab = Lab::default();
        let mut file = File::open(lab.file("out/input", "token\nrest\n")).unwrap();
        file.seek(SeekFrom::Start(6)).unwrap();
        let outcome = lab.sh(backend, script).stdin(file.try_clone().unwrap()).blocking().output();
        assert_eq!(printed(outcome), "rest\n");
        assert_eq!(file.stream_position().unwrap(), 6);
    }
}

#[test]
fn two_streams_into_one_file_keep_their_order() {
    let script = "i=0; while [ $i -lt 500 ]; do echo out $i; echo err $i >&2; i=$((i+1)); done";
    let expected: String = (0..500).map(|index| format!("out {index}\nerr {index}\n")).collect();
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        for name in ["ws/log", "out/log"] {
            let log = File::options().append(true).open(lab.file(name, "before\n")).unwrap();
            let mut command = lab.sh(backend, script);
            printed(command.stdout(log.try_clone().unwrap()).stderr(log).blocking().output());
            assert!(lab.text(name).unwrap() == format!("before\n{expected}"), "{name}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_as_a_stream_cannot_be_opened_again_with_more_access() {
    use std::os::unix::fs::PermissionsExt;

    let script = "chmod 700 /proc/self/fd/0; echo changed >>/proc/self/fd/0; echo tried";
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let state = |name| {
            let mode = lab.root.join(name).metadata().unwrap().permissions().mode();
            (lab.text(name).unwrap() != "kept", mode & 0o100 != 0)
        };
        let input = |name| File::open(lab.file(name, "kept")).unwrap();
        let mut unconfined = std::process::Command::new("/bin/sh");
        unconfined.args(["-c", script]).stdin(input("out/unconfined")).output().unwrap();
        assert_eq!(state("out/unconfined"), (true, true));
        let confined = lab.sh(backend, script).stdin(input("out/confined")).blocking().output();
        assert_eq!(
            (printed(confined).as_str(), state("out/confined")),
            ("tried\n", (false, false))
        );
        printed(lab.sh(backend, script).stdin(input("ws/granted")).blocking().output());
        assert_eq!(state("ws/granted").0, !backend.is_container() && !backend.in_session);
    }
}

#[test]
fn the_cap_holds_for_a_file_too() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let log = File::create(lab.ws.join("log")).unwrap();
        let outcome =
            backend.sh(lab.policy().max_output(4096), "exec yes").stdout(log).blocking().output();
        assert_eq!((outcome.status, lab.text("ws/log").unwrap().len()), (Status::Limit, 4096));
    }
}

#[test]
fn a_writer_ends_when_its_reader_leaves() {
    for backend in backends_and_sessions() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, "exec yes");
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).blocking().spawn();
        child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        assert_eq!(child.wait().signal, Some(13));
    }
}
