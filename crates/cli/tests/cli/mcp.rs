//! `provebox mcp`, as a client speaks to it. The Python tests use the official client.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use provebox::Control;
use provebox_tests::{Backend, Lab, PATIENCE, backends, backends_with, eventually};
use serde_json::{Value, json};

use crate::{End, provebox};

/// The client of one server, which ends when this is dropped.
struct Client {
    server: Child,
    lines: Receiver<String>,
    /// The replies that came before anybody waited for them.
    early: BTreeMap<u64, Value>,
    last_id: u64,
    instructions: String,
}

impl Client {
    fn start(lab: &Lab, backend: &Backend, options: &[&str]) -> Self {
        let mut command = provebox(lab, &[&["mcp"], &backend.flags()[..], options].concat());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let (early, instructions) = Default::default();
        let mut client = Client { server, lines, early, last_id: 0, instructions };
        let us = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us});
        let id = client.request("initialize", hello);
        client.instructions = client.reply(id)["result"]["instructions"].as_str().unwrap().into();
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let stdin = self.server.stdin.as_mut().unwrap();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// Calls `tool`, and does not wait for the reply.
    fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// It panics if the server prints anything but replies.
    #[track_caller]
    fn reply(&mut self, id: u64) -> Value {
        while !self.early.contains_key(&id) {
            let line = self.lines.recv_timeout(PATIENCE * 4).unwrap();
            let reply: Value = serde_json::from_str(&line).unwrap();
            self.early.insert(reply["id"].as_u64().unwrap(), reply);
        }
        self.early.remove(&id).unwrap()
    }

    /// The text of a call's reply, which is an `Err` if the call failed.
    #[track_caller]
    fn text(&mut self, id: u64) -> Result<String, String> {
        let reply = self.reply(id);
        let text = reply["result"]["content"][0]["text"].as_str();
        let text = text.unwrap_or_else(|| panic!("{reply}")).to_owned();
        if reply["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let id = self.begin(tool, arguments);
        self.text(id)
    }

    #[track_caller]
    fn run(&mut self, command: &str) -> Result<String, String> {
        self.call("run", json!({"command": command}))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.server.kill();
        }
        // Waiting closes its stdin.
        let _ = self.server.wait();
    }
}

#[track_caller]
fn says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} in {text}");
}

#[test]
fn a_denied_write_is_reported_and_its_remedy_allows_it() {
    for backend in backends() {
        let lab = Lab::default();
        let out = lab.out.to_str().unwrap();
        let command = json!({"command": format!("echo one >{out}/one")});
        let file = json!({"path": format!("{out}/new/two"), "content": "two"});
        let calls = [("run", command), ("write_file", file)];

        let mut client = Client::start(&lab, backend, &["--read", out]);
        says(&client.instructions, &[lab.ws.to_str().unwrap()]);
        let remedies = [format!("--write {out}"), format!("--create {out}/new")];
        for ((tool, arguments), remedy) in calls.clone().into_iter().zip(remedies) {
            let remedy = format!("the user could allow it with {remedy})");
            says(&client.call(tool, arguments).unwrap_err(), &["denied: writing", &remedy]);
        }
        assert_eq!(fs::read_dir(out).unwrap().count(), 0);

        let mut client = Client::start(&lab, backend, &["--write", out]);
        says(&client.instructions, &[out]);
        for (tool, arguments) in calls {
            client.call(tool, arguments).unwrap();
        }
        assert_eq!(
            [lab.text("out/one"), lab.text("out/new/two")].map(Option::unwrap),
            ["one\n", "two"]
        );
    }
}

#[test]
fn the_file_tools_do_not_reach_a_hidden_file_even_through_a_link() {
    for backend in backends() {
        let lab = Lab::default();
        let secret = lab.file("out/private/note", "marker");
        std::os::unix::fs::symlink(&secret, lab.ws.join("link")).unwrap();
        let (out, dir) = (lab.out.to_str().unwrap(), secret.parent().unwrap().to_str().unwrap());

        let mut client = Client::start(&lab, backend, &["--read", out, "--hide", dir]);
        for (tool, arguments) in [
            ("read_file", json!({"path": "link"})),
            ("write_file", json!({"path": "link", "content": "changed"})),
        ] {
            let reply = client.call(tool, arguments).unwrap_err();
            says(&reply, &["denied: ", "the rule that guards"]);
            assert!(!reply.contains("marker"), "{reply}");
        }
        let mut client = Client::start(&lab, backend, &["--read", out]);
        assert_eq!(client.call("read_file", json!({"path": "link"})).unwrap(), "marker");
    }
}

#[test]
fn a_workspace_that_is_made_anew_gets_a_new_session() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let mut client = Client::start(&lab, backend, &[]);
        fs::rename(&lab.ws, lab.root.join("old")).and_then(|()| fs::create_dir(&lab.ws)).unwrap();
        says(&client.run("echo x > f").unwrap(), &["a new session"]);
        assert_eq!((lab.text("ws/f"), lab.text("old/f")), (Some("x\n".into()), None));
    }
}

#[test]
fn a_hidden_file_is_not_called_empty() {
    for backend in backends_with(&[Control::HideInWrite]).take(1) {
        let lab = Lab::default();
        lab.file("ws/.env", "marker");
        lab.file("ws/$id.tsx", "");
        let mut client = Client::start(&lab, backend, &["--hide", ".env"]);
        let reply = client.call("read_file", json!({"path": ".env"})).unwrap_err();
        says(&reply, &["denied: reading"]);
        says(&client.call("read_file", json!({"path": "$id.tsx"})).unwrap(), &["is empty"]);
        let listing = client.call("list_files", json!({})).unwrap();
        assert_eq!(listing, "$id.tsx (0 bytes)\n.env (hidden)\n");
    }
}

#[test]
fn writes_to_one_file_do_not_mix_and_one_that_fails_says_what_is_left() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let mut client = Client::start(&lab, backend, &["--file-size", "1M"]);
        let texts = ["a".repeat(300_000), "b".repeat(1000)];
        for _ in 0..20 {
            let write = |text| client.begin("write_file", json!({"path": "f", "content": text}));
            for id in texts.each_ref().map(write) {
                client.text(id).unwrap();
            }
            assert!(texts.contains(&lab.text("ws/f").unwrap()));
        }
        let reply = client.call("write_file", json!({"path": "f", "content": "c".repeat(2 << 20)}));
        says(&reply.unwrap_err(), &["only the start"]);
    }
}

#[test]
fn a_command_has_its_own_streams_and_long_output_loses_its_middle() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/sub/data", "in sub\n");
        let mut client = Client::start(&lab, backend, &[]);
        let arguments = json!({"command": "cat - data; echo err >&2; exit 3", "cwd": "sub"});
        assert_eq!(
            client.call("run", arguments).unwrap_err(),
            "status: nonzero (exit code 3)\nstdout:\nin sub\nstderr:\nerr"
        );
        let reply = client.run("seq 200000").unwrap();
        says(&reply, &["stdout:\n1\n2\n", "bytes left out", "\n199999\n200000"]);
        assert!(reply.len() < 17 << 10);
    }
}

#[test]
fn calls_run_at_the_same_time_and_share_temp_files() {
    for backend in backends() {
        let lab = Lab::default();
        let mut client = Client::start(&lab, backend, &[]);
        let wait = r#": >up; until [ -s "$TMPDIR/go" ]; do sleep 0.01; done; cat "$TMPDIR/go""#;
        let first = client.begin("run", json!({"command": wait}));
        eventually("the first runs", || lab.ws.join("up").exists());
        client.run(r#"echo second >"$TMPDIR/go""#).unwrap();
        says(&client.text(first).unwrap(), &["second"]);
    }
}

#[test]
fn a_call_can_shorten_the_policys_timeout_and_not_lengthen_it() {
    for backend in backends() {
        let lab = Lab::default();
        let mut client = Client::start(&lab, backend, &["--timeout", "60s"]);
        let reply = client.call("run", json!({"command": "sleep 90", "timeout": 0.05}));
        says(&reply.unwrap_err(), &["status: timeout", "50ms"]);
        let longer = json!({"command": ": >ran", "timeout": 1e300});
        says(&client.call("run", longer.clone()).unwrap_err(), &["at most 60", "--timeout"]);
        assert_eq!(lab.text("ws/ran"), None);
        Client::start(&lab, backend, &[]).call("run", longer).unwrap();
        assert_eq!(lab.text("ws/ran").unwrap(), "");
    }
}

#[test]
fn bad_arguments_are_named_and_nothing_is_done() {
    for backend in backends() {
        let lab = Lab::default();
        let mut client = Client::start(&lab, backend, &[]);
        for (tool, arguments, naming) in [
            ("run", json!({}), "`command` is missing"),
            ("run", json!({"command": ["touch", "ran"]}), "`command` must be a string"),
            ("run", json!({"command": ": >ran", "write": "/"}), "unknown argument `write`"),
            ("run", json!({"command": ": >ran", "timeout": 0}), "`timeout` must be"),
            ("run", json!({"command": ": >ran", "timeout": "5"}), "`timeout` must be"),
            ("run", json!({"command": ": >ran", "cwd": "absent"}), "absent"),
            ("run", json!({"command": ": >ran\0"}), "NUL"),
            ("write_file", json!({"path": "ran", "content": null}), "`content` is missing"),
            ("write_file", json!({"path": "~/ran", "content": ""}), "`~` is not expanded"),
            ("write_file", json!({"path": "$TMPDIR/ran", "content": ""}), "is not expanded"),
            ("read_file", json!({"path": "${HOME}/ran"}), "`${HOME}` is not expanded"),
            #[cfg(target_os = "linux")]
            ("run", json!({"command": format!(": >ran {}", "x".repeat(3 << 20))}), "in a file"),
            ("write_file", json!({"path": "ran\0", "content": ""}), "NUL"),
            ("read_file", json!({"path": "absent"}), "a relative path starts at"),
            ("read_file", json!({"path": "."}), "use list_files"),
            ("list_files", json!({"offset": -1}), "`offset` must be"),
        ] {
            says(&client.call(tool, arguments).unwrap_err(), &[naming]);
        }
        let id = client.begin("shell", json!({"command": ": >ran"}));
        says(client.reply(id)["error"]["message"].as_str().unwrap(), &["`shell`", "run"]);
        assert_eq!(fs::read_dir(&lab.ws).unwrap().count(), 0);
        client.call("run", json!({"command": ": >ran", "cwd": null})).unwrap();
        assert_eq!(lab.text("ws/ran").unwrap(), "");
    }
}

#[test]
fn large_and_binary_files_and_large_directories_get_short_replies() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/long", "x".repeat(32 << 10) + "the rest");
        lab.file("ws/binary", b"\x7fELF\0\0");
        (0..501).for_each(|index| drop(lab.file(format!("ws/many/{index:03}"), "12")));
        let mut client = Client::start(&lab, backend, &[]);
        let mut read = |arguments| client.call("read_file", arguments);
        says(&read(json!({"path": "long"})).unwrap(), &["go on with offset 32768"]);
        assert_eq!(read(json!({"path": "long", "offset": 32768})).unwrap(), "the rest");
        says(&read(json!({"path": "long", "offset": 99999})).unwrap_err(), &["32776 bytes"]);
        says(&read(json!({"path": "binary"})).unwrap_err(), &["binary file of 6 bytes"]);
        let mut list = |arguments| client.call("list_files", arguments).unwrap();
        assert_eq!(list(json!({})), "binary (6 bytes)\nlong (32776 bytes)\nmany/\n");
        says(&list(json!({"path": "many"})), &["499 (2 bytes)\n[", "go on with offset 500"]);
        assert_eq!(list(json!({"path": "many", "offset": 500})), "500 (2 bytes)\n");
    }
}

#[test]
fn without_a_session_the_server_refuses_to_start() {
    let lab = Lab::default();
    provebox(&lab, &["mcp", "--read", "absent"]).end().refused(&["--read absent"]);
    provebox(&lab, &["mcp", "--backend", "absent"]).end().refused(&["absent"]);
    for backend in backends() {
        assert_eq!(provebox(&lab, &["mcp"]).args(backend.flags()).end().all(), (0, "", ""));
    }
}

/// Only Linux ends a daemon that has left its parent.
#[cfg(target_os = "linux")]
mod endings {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use provebox_tests::{Tree, backends_with};
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    impl Client {
        #[track_caller]
        fn exit_status(&mut self) -> ExitStatus {
            eventually("the server has exited", || self.server.try_wait().unwrap().is_some());
            self.server.wait().unwrap()
        }
    }

    #[test]
    fn cancelling_a_request_ends_its_tree_and_no_other() {
        for backend in backends() {
            let lab = Lab::default();
            let (mut client, tree) = (Client::start(&lab, backend, &[]), Tree::new(&lab));
            let other =
                client.begin("run", json!({"command": "until [ -e go ]; do sleep 0.01; done"}));
            let id = client.begin("run", json!({"command": Tree::script("sleep 90")}));
            tree.await_start();
            client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
            eventually("the tree is gone", || tree.is_gone());
            lab.file("ws/go", "");
            assert_eq!(client.text(other).unwrap(), "status: ok (exit code 0)");
            assert!(client.early.is_empty(), "{:?}", client.early);
        }
    }

    #[test]
    fn closing_stdin_or_a_signal_ends_everything() {
        for backend in backends() {
            for is_signalled in [false, true] {
                let lab = Lab::default();
                let (mut client, tree) = (Client::start(&lab, backend, &[]), Tree::new(&lab));
                client.run(Tree::SCRIPT).unwrap();
                let id =
                    client.begin("run", json!({"command": "exec 9>tree.fifo; : >up; sleep 90"}));
                eventually("it runs", || lab.ws.join("up").exists());
                assert!(!tree.is_gone());
                if is_signalled {
                    kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
                    assert_eq!(client.exit_status().signal(), Some(libc::SIGTERM));
                } else {
                    drop(client.server.stdin.take());
                    says(&client.text(id).unwrap_err(), &["status: cancelled"]);
                    assert_eq!(client.exit_status().code(), Some(0));
                }
                assert!(tree.is_gone());
            }
        }
    }

    #[test]
    fn a_session_that_runs_out_of_memory_is_replaced_under_the_same_policy() {
        for backend in backends_with(&[Control::LimitMemory]) {
            let lab = Lab::default();
            let (mut client, tree) =
                (Client::start(&lab, backend, &["--memory", "64M"]), Tree::new(&lab));
            client.run(&Tree::script(r#": >"$TMPDIR/temp""#)).unwrap();
            // Docker kills only perl at first, so the shell must stay until the session has ended.
            let hog = "perl -e '$x = 1; $x x= 200 << 20; sleep 90'; sleep 90";
            says(&client.run(hog).unwrap_err(), &["status: limit", "memory", "next call"]);
            assert!(tree.is_gone());
            let reply = client.run(r#"test -e tree.ready && test ! -e "$TMPDIR/temp""#).unwrap();
            says(&reply, &["new session", "Temp files and background processes were lost"]);
            assert_eq!(client.run("true").unwrap(), "status: ok (exit code 0)");
            says(&client.run(hog).unwrap_err(), &["status: limit"]);
        }
    }

    #[test]
    fn a_session_whose_own_process_is_killed_is_replaced() {
        for backend in backends() {
            let lab = Lab::default();
            let mut client = Client::start(&lab, backend, &[]);
            // The shell's parent is the monitor that the session started for this command.
            let reply = client.run("kill -KILL $PPID; sleep 90").unwrap_err();
            says(&reply, &["the session has ended", "next call"]);
            says(&client.call("list_files", json!({})).unwrap(), &["new session", "were lost"]);
            assert_eq!(client.run("true").unwrap(), "status: ok (exit code 0)");
        }
    }
}

#[test]
fn diff_shows_this_servers_own_calls_and_the_user_can_undo_them() {
    for backend in backends() {
        let lab = Lab::default();
        let diff = |client: &mut Client, arguments| client.call("diff", arguments);
        says(
            &diff(&mut Client::start(&lab, backend, &[]), json!({})).unwrap_err(),
            &["--checkpoint"],
        );
        let other =
            crate::run(&lab, backend, &["--checkpoint", "--json", "-c", "echo old > f"]).end();

        let mut client = Client::start(&lab, backend, &["--checkpoint"]);
        diff(&mut client, json!({"checkpoint": other.json()["checkpoint"]})).unwrap_err();
        says(&client.run("echo new > f; touch g").unwrap(), &["changes: 1 added, 1 modified"]);
        client.run("ls").unwrap();
        let patch = diff(&mut client, json!({"path": "f"})).unwrap();
        assert!(patch.ends_with("-old\n+new\n") && !patch.contains("b/g"), "{patch}");
        client.call("write_file", json!({"path": "f", "content": "written\n"})).unwrap();
        says(&diff(&mut client, json!({})).unwrap(), &["-new\n+written\n"]);
        provebox(&lab, &["undo"]).end().printed();
        assert_eq!(lab.text("ws/f").unwrap(), "new\n");
    }
}
