//! Hints: following one works, and opens nothing that the user runs.

use provebox_tests::{Backend, Lab, Screen, backends, backends_and_sessions};
use serde_json::Value;

use crate::{End, on_host, run};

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
            ("rm ~/data/x", "--write", "data"),
            ("mv ~/data/x .", "--write", "data"),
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
        let names = ".local/bin/x .bashrc .ssh/id .codex/auth.json .kaggle/kaggle.json .kaggle/old .cargo/bin/x";
        for name in names.split(' ') {
            lab.file(format!("home/{name}"), "");
        }
        for (path, expected) in [
            ("~/.local/bin/new", "what you run"),
            ("~/.local/bin/x", "what you run"),
            ("~/.bashrc", "what you run"),
            ("~/.zshrc", "what you run"),
            ("~/.cargo/bin/new", "what you run"),
            ("~/.ssh/authorized_keys", "what you run"),
            ("~/.codex/config.toml", "what you run"),
            ("~/.ssh/known_hosts", "make the file outside"),
            ("~/.kaggle/new", "make the file outside"),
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
        for (options, script) in [
            (&["--unset-env", "PATH"][..], "touch ~/.local/bin/new"),
            (&[], "mkdir -p ~/.config/provebox/profiles"),
            (&[], "mkdir ~/.aws"),
            (&[], "rm ~/.kaggle/old"),
        ] {
            let json = outcome(&lab, backend, options, script);
            let denial = &json["denials"][0];
            assert!(denial.is_object() && denial["remedy"].is_null(), "{script}: {json}");
        }
    }
}

#[test]
fn a_redirection_to_a_hidden_file_is_not_taken_for_a_read() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        lab.file("home/.npmrc", "token\n");
        let json = outcome(&lab, backend, &[], "bash -c 'echo x >> ~/.npmrc; exit 1'");
        assert_eq!(json["denials"][0]["remedy"]["option"], "--write", "{json}");
        lab.file("home/.ssh/id", "");
        let json = outcome(&lab, backend, &[], "bash -c 'cat < ~/.ssh/id > id'");
        assert_eq!(json["denials"][0]["remedy"]["option"], "--read", "{json}");
    }
}

#[test]
fn on_a_terminal_a_failed_run_ends_with_its_hint() {
    for backend in backends_and_sessions().filter(|it| !it.is_container()) {
        let (lab, mut screen) = (Lab::default(), Screen::default());
        let script = "seq 9000; echo x > ../out/note";
        let mut child = screen.start(&mut run(&lab, backend, &["-c", script]));
        screen.until(&format!("could not write {0}/note (--write {0})", lab.out.display()));
        assert_eq!(child.wait().unwrap().code(), Some(2));
    }
}

#[test]
fn a_config_write_is_reported_also_where_git_gives_no_cause() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "git init -q; git -c user.name=a -c user.email=a commit -qm a --allow-empty");
        let json = outcome(&lab, backend, &[], "git branch -m other");
        assert_eq!(json["denials"][0]["target"], lab.ws.join(".git/config").to_str().unwrap());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_the_host_has_replaced_is_read_or_else_explained() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        lab.file("home/.ssh/id", "");
        lab.file("home/.toolrc", "old");
        let name = crate::sessions::start(&lab, backend, &["--read", lab.home.to_str().unwrap()]);
        let read = || {
            crate::provebox(&lab, &["exec", &name, "--json", "-c", "cat ~/.toolrc"]).end().json()
        };
        assert_eq!(read()["stdout"], "old");
        on_host(&lab, "sed -i s/old/new/ ~/.toolrc");
        let json = read();
        let is_explained = json["reason"].to_string().contains("after the sandbox started");
        assert!(json["stdout"] == "new" || is_explained, "{json}");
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
