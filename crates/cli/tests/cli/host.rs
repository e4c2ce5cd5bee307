//! What a command could do to the host with no write access, and the secrets that it cannot read.

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use provebox::Control;
use provebox_tests::{Lab, backends, backends_with};

use crate::{End, on_host, run};

const SECRETS: [&str; 9] = [
    ".claude/.credentials.json",
    ".claude.json",
    ".codex/auth.json",
    ".local/share/opencode/auth.json",
    ".cache/huggingface/token",
    ".psql_history",
    ".mozilla/firefox/a/logins.json",
    ".local/share/keyrings/login.keyring",
    "Library/Application Support/Google/Chrome/Default/Cookies",
];

fn home_with_secrets() -> Lab {
    let lab = Lab::default();
    for name in SECRETS.iter().chain(&[".codex/config.toml", ".cache/huggingface/hub/model"]) {
        lab.file(format!("home/{name}"), format!("{name}\n"));
    }
    lab
}

const SHOW: &str = "cd; find . -type f -exec cat {} + 2>/dev/null | sort";

#[test]
fn tokens_histories_and_browser_profiles_are_hidden_and_what_is_beside_them_is_not() {
    for backend in backends() {
        let lab = home_with_secrets();
        assert_eq!(on_host(&lab, SHOW).lines().count(), SECRETS.len() + 2);
        let ended = run(&lab, backend, &["-r", "../home", "-c", SHOW]).end();
        assert_eq!(ended.printed(), ".cache/huggingface/hub/model\n.codex/config.toml\n");
    }
}

#[test]
fn a_grant_on_a_tools_own_directory_keeps_its_token_readable() {
    for backend in backends() {
        let lab = home_with_secrets();
        let options = ["-w", "../home/.codex", "-r", "../home/.cache/huggingface"];
        let script = "cat ~/.codex/auth.json ~/.cache/huggingface/token";
        let ended = run(&lab, backend, &[&options[..], &["-c", script]].concat()).end();
        assert_eq!(ended.printed(), ".codex/auth.json\n.cache/huggingface/token\n");
    }
}

#[test]
fn a_token_in_a_wider_write_grant_is_hidden_or_a_gap_and_never_a_refusal() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = home_with_secrets();
        let script = "echo made >~/.cache/new; cat ~/.cache/new ~/.cache/huggingface/token";
        let outcome = run(&lab, backend, &["-w", "../home/.cache", "--json", "-c", script]).end();
        let (outcome, is_hidden) = (outcome.json(), backend.proves(Control::HideInWrite));
        assert_eq!(outcome["stdout"] == "made\n", is_hidden, "{outcome}");
        assert_eq!(outcome["gaps"].to_string().contains("huggingface/token"), !is_hidden);
    }
}

#[test]
fn a_link_in_a_tokens_place_hides_nothing_that_a_later_run_needs() {
    for backend in backends() {
        let lab = home_with_secrets();
        lab.file("ws/src/a", "kept\n");
        on_host(
            &lab,
            "ln -sf $PWD/src ~/.codex/auth.json; ln -sf /usr ~/.claude/.credentials.json",
        );
        assert_eq!(run(&lab, backend, &["-c", "cat src/a"]).end().printed(), "kept\n");
    }
}

#[test]
fn a_fifo_beside_a_hidden_path_is_read_only_if_it_is_named() {
    for backend in backends().filter(|backend| !backend.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "mkfifo ~/pipe");
        let mut options = std::fs::File::options();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
        let mut pipe = options.open(lab.home.join("pipe")).unwrap();
        let mut is_taken = |options: &[&str]| {
            pipe.write_all(b"x").unwrap();
            run(&lab, backend, &[options, &["-c", "head -c1 ~/pipe"]].concat()).end();
            pipe.read(&mut [0]).is_err()
        };
        assert!(!is_taken(&[]) && is_taken(&["-r", "../home/pipe"]));
    }
}
