//! What reaches the command, and what keeps it from starting.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use provebox::{Control, Registry, Sandbox, Status};
use provebox_tests::{Lab, backends, state_dir};

use crate::printed;

#[test]
fn arguments_and_variables_are_bytes() {
    let long = vec![b'x'; 100_000];
    let words: [&[u8]; 7] = [b"\xff\xfe", b"", b"a  b", b"\n", b"$(id) * '\"\\", b"--", &long];
    for backend in backends() {
        let lab = Lab::default();
        let mut command = lab.sh(backend, r#"printf '%s\0' "$ODD" "$@""#);
        command.env("ODD", OsStr::from_bytes(b"=\xc3\n")).args(words.map(OsStr::from_bytes));
        let expected = [b"=\xc3\n\0", &words.join(&0)[..], b"\0"].concat();
        let outcome = command.blocking().output();
        assert!(outcome.stdout == expected, "{outcome}");
    }
}

#[test]
fn a_commands_settings_do_not_reach_the_next_one() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/sub/file", "");
        let sandbox = backend.sandbox(lab.policy());
        let args = ["-c", r#"echo "$ONCE $(pwd -P)""#];
        let mut first = sandbox.command("sh");
        first.args(args).env("ONCE", "set").current_dir(lab.ws.join("sub"));
        assert_eq!(printed(first.blocking().output()), format!("set {}/sub\n", lab.ws.display()));
        let second = sandbox.command("sh").args(args).blocking().output();
        assert_eq!(printed(second), format!(" {}\n", lab.ws.display()));
    }
}

#[test]
fn a_command_sets_several_variables_and_withholds_the_policys() {
    for backend in backends() {
        let lab = Lab::default();
        let policy = lab.policy().env("KEPT", "kept").env("GONE", "gone");
        let mut command = backend.sh(policy, r#"echo "$A $B $KEPT ${GONE-unset}""#);
        command.envs([("A", "a"), ("B", "b")]);
        assert_eq!(printed(command.blocking().output()), "a b kept gone\n");
        assert_eq!(printed(command.env_remove("GONE").blocking().output()), "a b kept unset\n");
    }
}

#[test]
fn a_program_that_cannot_start_is_named() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/data", "");
        for (program, status) in
            [("no-such-program", 127), ("./absent", 127), ("./data", 126), ("/usr", 126)]
        {
            let outcome = backend.sandbox(lab.policy()).command(program).blocking().output();
            let seen = (outcome.status, outcome.started, outcome.exit_status());
            assert_eq!(seen, (Status::Error, false, status), "{outcome}");
            assert!(outcome.reason.unwrap().contains(program) && outcome.enforced.is_empty());
        }
    }
}

#[test]
fn a_bad_request_starts_nothing() {
    for backend in backends() {
        let lab = Lab::default();
        let touch = |policy, arg| backend.sh(policy, ": >ran").arg(arg).blocking().output();
        for outcome in [
            touch(lab.policy(), "nul\0"),
            touch(lab.policy().write(lab.out.join("absent")), ""),
            touch(lab.policy().waive(Control::Write), ""),
        ] {
            assert_eq!((outcome.status, outcome.started), (Status::Error, false), "{outcome}");
        }
        assert_eq!(lab.text("ws/ran"), None);
        printed(touch(lab.policy(), ""));
        assert!(lab.text("ws/ran").is_some());
    }
}

#[test]
fn with_no_backend_nothing_runs() {
    let lab = Lab::default();
    let sandbox = Sandbox::with_registry(lab.policy(), Registry::empty().state_dir(state_dir()));
    let outcome = sandbox.command("touch").arg(lab.ws.join("ran")).blocking().output();
    assert_eq!((outcome.status, outcome.exit_status()), (Status::Refused, 125));
    assert_eq!(lab.text("ws/ran"), None);
}

#[test]
fn the_outcome_says_what_was_enforced_and_waived() {
    for backend in backends() {
        let lab = Lab::default();
        let outcome = backend.sh(lab.policy().waive(Control::Ipc), "").blocking().output();
        assert_eq!(outcome.backend.as_ref(), Some(&backend.name));
        for control in Control::BASELINE {
            let waived = *control == Control::Ipc || backend.waivers.contains(control);
            let seen = (outcome.waived.contains(control), outcome.enforced.contains(control));
            assert_eq!(seen, (waived, !waived), "{control}");
        }
    }
}
