//! Hints: following one works, and opens nothing that the user runs.

use provebox_tests::{Backend, Lab, backends};
use serde_json::Value;

use crate::{End, run};

/// The outcome of `script`, for a caller that has `~/.local/bin` on its `PATH`.
fn outcome(lab: &Lab, backend: &Backend, options: &[&str], script: &str) -> Value {
    let mut command = run(lab, backend, &["--json", "--read", lab.home.to_str().unwrap()]);
    command.env("PATH", format!("{}:{}/.local/bin", Lab::PATH, lab.home.display()));
    command.args(options).args(["-c", script]).end().json()
}

#[test]
fn the_narrowest_grant_is_offered_and_works() {
    for backend in backends() {
        for (script, option, value) in [
            ("mkdir -p ~/.local/share/tool", "--create", ".local/share"),
            ("mkdir -p ~/.tool", "--create", ".tool"),
            ("echo x > ~/data/new", "--write", "data"),
            ("echo x > ~/.toolrc", "--write", ".toolrc"),
        ] {
            let lab = Lab::default();
            for name in ["home/.local/bin/x", "home/data/x", "home/.toolrc"] {
                lab.file(name, "");
            }
            let (json, value) = (outcome(&lab, backend, &[], script), lab.home.join(value));
            let remedy = &json["denials"][0]["remedy"];
            assert!(
                remedy["option"] == option && remedy["value"] == value.to_str().unwrap(),
                "{json}"
            );
            assert_eq!(
                outcome(&lab, backend, &[option, value.to_str().unwrap()], script)["status"],
                "ok"
            );
        }
    }
}

#[test]
fn nothing_is_offered_that_the_user_runs_or_the_host_shares() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        for name in ["home/.local/bin/x", "home/.bashrc"] {
            lab.file(name, "");
        }
        for (path, expected) in [
            ("~/.local/bin/new", "what you run"),
            ("~/.local/bin/x", "what you run"),
            ("~/.bashrc", "what you run"),
            ("~/.zshrc", "what you run"),
            ("~/.newrc", "make the file outside"),
            ("~/.local/new", "make the file outside"),
            ("/var/tmp/provebox-test-denied-$$", "$TMPDIR"),
        ] {
            let json = outcome(&lab, backend, &[], &format!("touch {path}"));
            let denial = &json["denials"][0];
            assert!(
                denial["remedy"].is_null() && denial["hint"].to_string().contains(expected),
                "{json}"
            );
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_port_is_offered_only_where_something_listens_and_proc_never() {
    let (lab, listener) = (Lab::default(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let says = |port: u16| {
        format!("echo 'curl: (7) Failed to connect to localhost port {port}' >&2; exit 7")
    };
    for backend in backends().take(1) {
        let open = outcome(&lab, backend, &[], &says(listener.local_addr().unwrap().port()));
        assert_eq!(open["denials"][0]["remedy"]["option"], "--allow-port");
        let gdb = "echo 'opening /proc/PID/mem file for lwp 11.11 failed: Read-only file system' >&2; exit 1";
        for script in [&says(1), gdb] {
            assert_eq!(outcome(&lab, backend, &[], script)["status"], "nonzero", "{script}");
        }
        let closed = run(&lab, backend, &["--", "cat", "/dev/fd/63"]).end();
        assert!(
            closed.status == 1 && closed.stderr.contains("provebox: /dev/fd/63 is closed inside")
        );
    }
}
