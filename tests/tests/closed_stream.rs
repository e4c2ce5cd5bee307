//! A caller that closes a standard stream. This test is alone in its process, since it does that.
#![cfg(target_os = "linux")]

use provebox::Stdio;
use provebox_tests::{Lab, backends, close_stdin, eventually};

#[test]
fn no_runs_socket_takes_its_number() {
    for backend in backends().filter(|backend| !backend.is_container()) {
        let lab = Lab::default();
        // The first run makes what all later ones share.
        assert!(lab.sh(backend, "").blocking().output().success());
        close_stdin();
        let mut first = lab.sh(backend, ": >up; until [ -e done ]; do sleep 0.01; done");
        let first = first.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let first = first.blocking().spawn();
        eventually("it has started", || lab.ws.join("up").exists());
        // To an init, these bytes are the order to kill.
        let mut second = lab.sh(backend, r"printf '\003\011' >&0; sleep 0.1; : >done");
        assert!(second.stdin(Stdio::inherit()).blocking().output().success());
        let outcome = first.wait();
        assert!(outcome.success(), "{outcome}");
    }
}
