//! Programs that are not the bubblewrap they are taken for.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use provebox_tests::{Lab, backends, skip};

use crate::{End, Ended, provebox};

/// Runs `touch ran` with `script` as bubblewrap, and tells whether it ran.
fn with_stand_in(script: &str) -> (Ended, bool) {
    let lab = Lab::default();
    let program = lab.file("out/bwrap", format!("#!/bin/bash\n{script}\n"));
    set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let mut run = provebox(&lab, &["run", "--backend", "bwrap", "--", "touch", "ran"]);
    run.env("PROVEBOX_BWRAP", program).env("PROVEBOX_STATE_DIR", lab.root.join("state"));
    (run.end(), lab.ws.join("ran").exists())
}

fn is_refused(script: &str, words: &str) {
    let (ended, ran) = with_stand_in(script);
    assert!(ended.status == 125 && !ran && ended.stderr.contains(words), "{ended:?}");
}

fn has_bubblewrap() -> bool {
    let found = backends().any(|backend| backend.name == "bwrap");
    if !found {
        skip("wrappers of the real bubblewrap");
    }
    found
}

#[test]
fn one_that_runs_its_command_unconfined_is_rejected() {
    is_refused(r#"exec "${@: -1}""#, "should have made the namespaces");
}

#[test]
fn one_that_reports_success_and_runs_nothing_is_rejected() {
    is_refused("exit 0", "real one");
}

#[test]
fn a_blocked_one_is_unavailable_with_the_cause() {
    let script = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";
    is_refused(script, "unavailable");
    is_refused(script, "setting up uid map");
}

#[test]
fn one_that_leaves_the_network_open_fails_that_control() {
    if has_bubblewrap() {
        let options = "<(grep -zvx -e --unshare-net <&9)";
        is_refused(&format!(r#"exec /usr/bin/bwrap "$@" 9< {options}"#), "network is failed");
    }
}

#[test]
fn a_wrapper_gets_only_the_options_of_the_oldest_version() {
    if has_bubblewrap() {
        let script = r#"grep -qzx -e --perms -e --bind-fd /proc/self/fd/9 && exit 1
                        exec /usr/bin/bwrap "$@""#;
        let (ended, ran) = with_stand_in(script);
        assert!(ended.status == 0 && ran, "{ended:?}");
    }
}
