//! What a command starts with, and each way of not starting.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use provebox_core::{Backend, Inquiry, Registry, Status};
use provebox_seatbelt::Seatbelt;
use tokio::sync::mpsc::unbounded_channel;

use crate::lab::{FAITHFUL, Lab, invocation, stdout};

#[tokio::test]
async fn the_streams_and_the_status_are_the_commands_alone() {
    let lab = Lab::new(&format!("echo 'a warning'; echo 'another' >&2\n{FAITHFUL}"));
    let outcome = lab.sh("cat; pwd >&2; exit 7").await;
    assert_eq!((outcome.status, outcome.exit_code), (Status::Nonzero, Some(7)));
    assert_eq!(outcome.stdout, b"input");
    assert_eq!(outcome.stderr, format!("{}\n", lab.ws.display()).as_bytes());
    assert!(outcome.usage.cpu.is_some() && outcome.usage.peak_memory > Some(100_000));
    assert_eq!(lab.sh("kill -USR1 $$").await.signal, Some(10));
}

#[tokio::test]
async fn arguments_and_variables_reach_the_command_and_not_sandbox_exec() {
    let lab = Lab::new(FAITHFUL);
    let odd = lab.ws.join(OsStr::from_bytes(b"a \")\n\xff"));
    let policy = lab.policy().env("DYLD_TOKEN", "hunter2").hide(&odd);
    let script = r#"printf '%s|' "$DYLD_TOKEN" "$@""#.as_ref();
    let long = "x".repeat(100_000);
    let line: [&OsStr; _] = [
        "sh".as_ref(),
        "-c".as_ref(),
        script,
        "sh".as_ref(),
        "".as_ref(),
        odd.as_ref(),
        long.as_ref(),
    ];
    let outcome = lab.run(&policy, &line).await;
    let odd = odd.as_os_str().as_bytes();
    assert!(
        outcome.stdout == [b"hunter2||", odd, b"|", long.as_bytes(), b"|"].concat(),
        "{outcome}"
    );

    let recorded = |name| fs::read(lab.root.join(name)).unwrap();
    let args = recorded("sandbox-exec.args");
    let words: Vec<_> = args.split(|&byte| byte == 0).collect();
    assert!(words[1].starts_with(b"(version 1)\n(deny default)\n") && words[1].is_ascii());
    assert!(words.iter().any(|word| word.starts_with(b"P") && word.ends_with(odd)));
    let seen = [args, recorded("sandbox-exec.env")].concat().escape_ascii().to_string();
    assert!(!seen.contains("hunter2") && !seen.contains("printf"));
}

#[tokio::test]
async fn no_descriptor_and_no_signal_setting_is_inherited() {
    let lab = Lab::new(FAITHFUL);
    let stray = rustix::io::fcntl_dupfd_cloexec(fs::File::open(&lab.ws).unwrap(), 200).unwrap();
    rustix::io::fcntl_setfd(&stray, rustix::io::FdFlags::empty()).unwrap();
    let test = format!("test -e /dev/fd/{}", stray.as_raw_fd());
    assert!(std::process::Command::new("sh").args(["-c", &test]).status().unwrap().success());
    assert_eq!(stdout(&lab.sh("ls /proc/$$/fd; :").await), "0\n1\n2\n");

    let outcome =
        lab.run(&lab.policy(), &["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).await;
    let mask = |line: &str| u64::from_str_radix(&line[8..], 16).unwrap();
    // The C library keeps the two signals above these for itself.
    let masks: Vec<_> = stdout(&outcome).lines().map(|line| mask(line) & 0x7fff_ffff).collect();
    assert_eq!(masks, [0, 0]);
}

#[tokio::test]
async fn the_temp_directory_is_private_granted_and_removed() {
    let lab = Lab::new(FAITHFUL);
    let outcome = lab.sh(r#"mkdir "$TMPDIR/d" && stat --printf '%a %n' "$TMPDIR""#).await;
    let (mode, temp) = stdout(&outcome).split_once(' ').unwrap();
    assert!(mode == "700" && !Path::new(temp).exists());
    let args = fs::read_to_string(lab.root.join("sandbox-exec.args")).unwrap();
    assert!(args.contains(&format!("={temp}\0")));
}

#[tokio::test]
async fn a_program_that_cannot_start_is_not_one_that_says_so() {
    let lab = Lab::new(FAITHFUL);
    fs::write(lab.ws.join("plain"), "").unwrap();
    lab.executable("ws/foreign", b"\x7fELF\0\0\0\0");
    lab.executable("ws/orphan", "#!/no/such/interpreter\n");
    lab.executable("ws/bare", "echo \"$1\"");
    let policy = lab.policy().env("PATH", format!("/no/such:{}:/usr/bin:/bin", lab.ws.display()));
    let missing = ["no-such-program", "./no-such", "", "orphan"].map(|name| (name, 127));
    let unusable = ["plain", "./plain", "foreign", "/"].map(|name| (name, 126));
    for (program, status) in missing.into_iter().chain(unusable) {
        let outcome = lab.run(&policy, &[program]).await;
        assert_eq!((outcome.started, outcome.exit_status()), (false, status), "{outcome}");
    }
    assert_eq!(stdout(&lab.run(&policy, &["bare", "ran"]).await), "ran\n");
    for code in [65, 71, 126, 127] {
        let lie = "echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2";
        let outcome = lab.sh(&format!("{lie}; exit {code}")).await;
        assert_eq!((outcome.started, outcome.exit_code), (true, Some(code)), "{outcome}");
    }
}

#[tokio::test]
async fn a_failure_of_sandbox_exec_is_not_the_commands() {
    let cases = [
        (
            "echo 'sandbox-exec: unbound variable: x' >&2; exit 65",
            Status::Error,
            "65): sandbox-exec: unbound",
        ),
        (
            "echo 'sandbox_apply: Operation not permitted' >&2; exit 71",
            Status::Refused,
            "do not nest",
        ),
        (
            "echo 'data object length 70000 exceeds maximum' >&2; exit 65",
            Status::Refused,
            "too many rules",
        ),
        ("exit 0", Status::Error, "no reason"),
        ("kill -KILL $$", Status::Error, "SIGKILL"),
        ("yes loud | head -c 1000000; exit 1", Status::Error, "loud"),
    ];
    for (stand_in, status, reason) in cases {
        let outcome = Lab::new(stand_in).sh(&"true;".repeat(20_000)).await;
        assert_eq!((outcome.status, outcome.started, outcome.exit_status()), (status, false, 125));
        assert!(outcome.to_string().contains(reason), "{outcome}");
        assert!(outcome.stdout.is_empty() && outcome.stderr.is_empty());
    }
    let lab = Lab::new(FAITHFUL);
    fs::remove_file(lab.root.join("sandbox-exec")).unwrap();
    let outcome = lab.sh("true").await;
    assert!(
        outcome.exit_status() == 125 && outcome.to_string().contains("sandbox-exec"),
        "{outcome}"
    );
}

#[tokio::test]
async fn a_damaged_copy_of_the_supervisor_is_replaced() {
    let lab = Lab::new(FAITHFUL);
    assert!(lab.sh("true").await.success());
    let copy = fs::read_dir(lab.root.join("state")).unwrap().next().unwrap().unwrap().path();
    let (good, mode) = (fs::read(&copy).unwrap(), fs::metadata(&copy).unwrap().permissions());
    fs::remove_file(&copy).unwrap();
    fs::write(&copy, vec![0; good.len()]).unwrap();
    fs::set_permissions(&copy, mode).unwrap();
    assert!(lab.sh("true").await.success() && fs::read(&copy).unwrap() == good);
}

#[tokio::test]
async fn a_state_directory_that_others_can_write_is_not_used() {
    let lab = Lab::new(FAITHFUL);
    let state = lab.root.join("state");
    fs::create_dir(&state).unwrap();
    fs::set_permissions(&state, fs::Permissions::from_mode(0o777)).unwrap();
    let outcome = lab.sh("readlink -n /proc/$PPID/exe").await;
    assert!(!Path::new(stdout(&outcome)).exists());
    assert!(fs::read_dir(state).unwrap().all(|entry| entry.unwrap().path().is_dir()));
}

#[tokio::test]
async fn with_no_sandbox_exec_it_is_unavailable() {
    let why = Seatbelt::default().survey(&Inquiry::default()).await.unwrap_err();
    assert!(why.cause.contains("/usr/bin/sandbox-exec"), "{why}");
}

#[tokio::test]
async fn certification_rejects_a_sandbox_exec_that_confines_nothing() {
    let lab = Lab::new(FAITHFUL);
    let mut registry = Registry::new(Arc::new(provebox_probes::Probes));
    registry.register(Box::new(lab.backend()));
    let (_sender, requests) = unbounded_channel();
    let plan = lab.plan(&lab.policy());
    let outcome = registry.run(&plan, None, invocation(&["touch", "ran"]), requests).await;
    assert_eq!(outcome.status, Status::Refused, "{outcome}");
    assert!(outcome.to_string().contains("write") && !lab.ws.join("ran").exists(), "{outcome}");
    assert!(lab.root.join("sandbox-exec.args").exists(), "no probe ran");
}
