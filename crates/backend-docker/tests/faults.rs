//! What a real engine cannot be made to show, from one that starts nothing: faults, and its calls.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use provebox_core::{Host, Input, Invocation, Outcome, Output, Policy, Status, resolve};
use provebox_docker::Docker;
use provebox_linux::frame::{CONTROL, Header, Kind};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// The command ends, and the attachment stays open.
    NeverCloses,
    /// The command starts, and nothing more is heard of it.
    Deaf,
    /// The command starts, and the engine answers no more calls.
    Dies,
    Garbles,
    CannotStart,
    SeesOtherFiles,
}

/// Runs a command on an engine with `fault`, and tells whether its container was removed.
async fn run(fault: Fault) -> (Outcome, bool) {
    let (outcome, calls) = record(fault, "Engine").await;
    (outcome, calls.iter().any(|call| call.line.starts_with("DELETE")))
}

/// A request that the engine got.
#[derive(Clone, Debug)]
struct Call {
    line: String,
    body: Vec<u8>,
}

/// Runs a command on an engine with `fault` that calls itself `name`, and returns its calls too.
async fn record(fault: Fault, name: &'static str) -> (Outcome, Vec<Call>) {
    let dir = tempfile::tempdir().unwrap();
    let (socket, workspace) = (dir.path().join("engine"), dir.path().join("ws"));
    std::fs::create_dir(&workspace).unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    let calls = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&calls);
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for stream in listener.incoming().flatten() {
            let Some(call) = request(&stream) else { continue };
            heard.lock().unwrap().push(call.clone());
            let call = call.line;
            if call.contains("/attach") {
                attach(&stream, fault);
                open.push(stream);
                continue;
            }
            let (status, body) = answer(&call, fault, name);
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = (&stream).write_all((head + &body).as_bytes());
            if fault == Fault::Dies && call.contains("/start") {
                return;
            }
        }
    });

    let policy = Policy::workspace(workspace).image("some").timeout(Duration::from_millis(500));
    let plan = resolve(&policy, &Host::default()).unwrap();
    let invocation = Invocation {
        terminal: Default::default(),
        program: "true".into(),
        args: Vec::new(),
        stdin: Input::Null,
        stdout: Output::Capture,
        stderr: Output::Capture,
    };
    let (_keep_running, requests) = tokio::sync::mpsc::unbounded_channel();
    let outcome = provebox_core::run(&Docker::at(socket), &plan, invocation, requests).await;
    let calls = calls.lock().unwrap().clone();
    (outcome, calls)
}

fn request(stream: &UnixStream) -> Option<Call> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some(Call { line: head.into_iter().next()?, body })
}

fn answer(call: &str, fault: Fault, name: &str) -> (u16, String) {
    let is = |part| call.contains(part);
    let refusal = |text| (400, format!(r#"{{"message": "{text}"}}"#));
    match fault {
        _ if is("/info") => {
            (200, format!(r#"{{"OSType": "linux", "Architecture": "{}"}}"#, std::env::consts::ARCH))
        }
        _ if is("/version") => {
            (200, format!(r#"{{"Components": [{{"Name": "{name}", "Version": "1"}}]}}"#))
        }
        Fault::SeesOtherFiles if is("/create") => {
            refusal("bind source path does not exist: /a/programs")
        }
        Fault::CannotStart if is("/start") => refusal("out of luck"),
        _ if is("/images/") || is("/create") => (200, r#"{"Id": "1", "Warnings": []}"#.into()),
        _ => (200, "[]".into()),
    }
}

/// Says all that the relay will, in the engine's smallest pieces.
fn attach(mut stream: &UnixStream, fault: Fault) {
    let data = |channel, bytes: &[u8]| {
        [&Header { kind: Kind::Data, channel, count: bytes.len() }.bytes(), bytes].concat()
    };
    let report = |kind: u64, status| {
        data(CONTROL, [kind, status, 0, 0, 0].map(u64::to_le_bytes).as_flattened())
    };
    let (started, ended) = (report(2, 0), report(3, 7 << 8));
    let last = Header { kind: Kind::End, channel: CONTROL, count: 0 }.bytes().into();
    let said = match fault {
        Fault::NeverCloses => [started, data(1, b"out"), ended, last].concat(),
        Fault::Garbles => [started, vec![0xff; 8]].concat(),
        _ => started,
    };
    let mut bytes = b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".to_vec();
    bytes.extend(said.into_iter().flat_map(|byte| [1, 0, 0, 0, 0, 0, 0, 1, byte]));
    stream.write_all(&bytes).unwrap();
}

#[tokio::test]
async fn a_stream_that_never_closes_does_not_hold_the_run() {
    let (outcome, removed) = run(Fault::NeverCloses).await;
    let seen = (outcome.status, outcome.exit_code, &outcome.stdout[..], removed);
    assert_eq!(seen, (Status::Nonzero, Some(7), &b"out"[..], true), "{outcome}");
}

#[tokio::test]
async fn an_init_that_ignores_a_kill_is_ended_by_the_engine() {
    let (outcome, removed) = run(Fault::Deaf).await;
    assert_eq!((outcome.status, outcome.signal, removed), (Status::Timeout, Some(9), true));
}

#[tokio::test]
async fn each_failure_of_the_engine_is_named() {
    for (fault, expected, words) in [
        (Fault::Dies, (Status::Error, true, false), "did not confirm"),
        (Fault::Garbles, (Status::Error, true, true), "garbled"),
        (Fault::CannotStart, (Status::Error, false, true), "out of luck"),
        (Fault::SeesOtherFiles, (Status::Refused, false, false), "this machine's files"),
    ] {
        let (outcome, removed) = run(fault).await;
        assert_eq!((outcome.status, outcome.started, removed), expected, "{outcome}");
        assert!(outcome.to_string().contains(words), "{outcome}");
    }
}

/// An engine refuses a version that is newer than its own, and recent ones refuse old versions too.
/// With none, each answers in its own.
#[tokio::test]
async fn no_call_names_a_version_of_the_api() {
    let (_, calls) = record(Fault::NeverCloses, "Engine").await;
    let paths: Vec<_> =
        calls.iter().map(|call| call.line.split([' ', '?']).nth(1).unwrap()).collect();
    for path in ["/info", "/images/some/json", "/containers/create", "/containers/1/attach"] {
        assert!(paths.contains(&path), "{path} is not among {paths:?}");
    }
    let is_versioned = |path: &&str| path.starts_with("/v") && *path != "/version";
    assert!(!paths.iter().any(is_versioned), "{paths:?}");
}

#[tokio::test]
async fn podman_is_known_by_name_and_its_own_temp_directories_are_made_read_only() {
    for (name, is_covered) in [("Podman Engine", true), ("Engine", false)] {
        let (_, calls) = record(Fault::NeverCloses, name).await;
        let create = calls.iter().find(|call| call.line.contains("/create")).unwrap();
        let spec: serde_json::Value = serde_json::from_slice(&create.body).unwrap();
        for dir in ["/run", "/var/tmp"] {
            assert_eq!(spec["HostConfig"]["Tmpfs"][dir] == "ro", is_covered, "{name}: {spec}");
        }
    }
}
