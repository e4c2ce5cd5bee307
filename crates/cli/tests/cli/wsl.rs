//! Beneath a parent that holds a seccomp listener, as WSL's init does with mirrored networking.
//! The kernel allows a process only one, so there can be no broker.

use std::process::Command;

use provebox::Control;
use provebox_tests::{Backend, Lab, backends_with, beneath_a_listener};

use crate::{End, Ended, provebox};

const REMEDY: &str = "networkingMode=nat";

/// The backends that have a broker on this host.
fn brokered() -> impl Iterator<Item = &'static Backend> {
    backends_with(&[Control::Loopback])
}

/// Runs `command` as on WSL, whose kernel has Landlock ABI 3.
fn on_wsl(command: &mut Command) -> Ended {
    command.env("WSL_DISTRO_NAME", "Ubuntu").env("PROVEBOX_TEST_ABI", "3");
    beneath_a_listener(|| command.end())
}

#[test]
fn the_default_policy_runs_confined_on_a_backend_with_namespaces() {
    let Some(first) = brokered().find(|backend| backend.proves(Control::HideInWrite)) else {
        return provebox_tests::skip("the default policy on WSL: no backend has namespaces");
    };
    let lab = Lab::default();
    let script = "echo made >inside && ! echo made >../out/outside";
    let outcome = on_wsl(&mut provebox(&lab, &["run", "--json", "-c", script])).json();
    assert!(outcome["exit_code"] == 0 && outcome["backend"] == *first.name, "{outcome}");
    assert_eq!((lab.text("ws/inside"), lab.text("out/outside")), (Some("made\n".into()), None));
}

#[test]
fn what_needs_the_broker_is_refused_with_the_remedy() {
    for backend in brokered() {
        let lab = Lab::default();
        let _server = std::os::unix::net::UnixListener::bind(lab.out.join("socket")).unwrap();
        let mut needs = vec![vec!["--net", "loopback"], vec!["--trace"]];
        // Only a debug build takes the cap on the ABI, and the newest needs no broker for a socket.
        if cfg!(debug_assertions) {
            needs.push(vec!["--allow-socket", "../out/socket"]);
        }
        // Without namespaces even the default policy needs it.
        if !backend.proves(Control::HideInWrite) {
            needs.push(Vec::new());
        }
        for flags in needs {
            let mut run = provebox(&lab, &["run", "--backend", &backend.name]);
            on_wsl(run.args(flags).args(["-c", ": >ran"])).refused(&[REMEDY]);
            assert_eq!(lab.text("ws/ran"), None);
        }
        let doctor = on_wsl(&mut provebox(&lab, &["doctor", "--backend", &backend.name]));
        assert!(doctor.stdout.contains(REMEDY), "{doctor:?}");
    }
}
