//! Command lines that must start nothing.

use provebox_tests::Lab;

use crate::{End, provebox};

#[test]
fn help_and_version_succeed() {
    let lab = Lab::default();
    for (args, text) in [
        (&["--version"][..], env!("CARGO_PKG_VERSION")),
        (&["--help"], "doctor"),
        (&["run", "--help"], "--max-output"),
        (&["run", "--help"], "Run a command confined, or not at all"),
        (&["help", "doctor"], "--fresh"),
    ] {
        let ended = provebox(&lab, args).end();
        assert!(
            ended.status == 0 && ended.stdout.contains(text) && ended.stderr.is_empty(),
            "{ended:?}"
        );
    }
}

#[test]
fn a_mistake_is_named_in_text_and_in_json() {
    let lab = Lab::default();
    for (options, naming) in [
        (&["--hidee", "x"][..], "--hide"),
        (&["--timeout", "-1"], "500ms"),
        (&["--max-output", "lots"], "64K"),
        (&["--net", "opne"], "did you mean `open`"),
        (&["--waive", "write"], "cannot be waived"),
        (&["--waive", "ipcs"], "did you mean `ipc`"),
        (&["--read", "absent"], "--read absent"),
        (&["--hide", ""], "--hide"),
        (&["--env", "=x"], "NAME=VALUE"),
        (&["-c", "true"], "cannot be used with"),
        (&["stray"], "after `--`"),
    ] {
        let args =
            |json: &[&'static str]| [&["run"], options, json, &["--", "touch", "ran"]].concat();
        let text = provebox(&lab, &args(&[])).end();
        assert!(
            text.status == 125 && text.stdout.is_empty() && text.stderr.contains(naming),
            "{text:?}"
        );
        let ended = provebox(&lab, &args(&["--json"])).end();
        let json = ended.json();
        assert!(
            ended.status == 125 && json["status"] == "error" && json["started"] == false,
            "{json}"
        );
        assert!(json["reason"].as_str().unwrap().contains(naming), "{json}");
    }
    assert_eq!(lab.text("ws/ran"), None);
}

#[test]
fn a_missing_command_is_bad_usage() {
    let lab = Lab::default();
    // The last `--json` is the command's.
    for args in
        [&[][..], &["run"], &["run", "--"], &["walk"], &["run", "--bad", "--", "x", "--json"]]
    {
        let ended = provebox(&lab, args).end();
        assert!(
            ended.status == 125 && ended.stdout.is_empty() && ended.stderr.contains("Usage"),
            "{ended:?}"
        );
    }
}

#[test]
fn a_closed_reader_changes_no_status() {
    let lab = Lab::default();
    let doctor = provebox(&lab, &["doctor"]).end().status;
    for (args, status) in [
        (&["--help"][..], 0),
        (&["doctor"], doctor),
        (&["doctor", "--json"], doctor),
        (&["run", "--json"], 125),
        (&["run", "--read", "absent", "-c", ""], 125),
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let ended = provebox(&lab, args).stdout(writer.try_clone().unwrap()).stderr(writer).end();
        assert_eq!(ended.status, status, "{args:?}");
    }
}

#[test]
fn every_command_has_examples() {
    let lab = Lab::default();
    for command in ["run", "doctor", "explain", "learn", "import", "completions"] {
        let ended = provebox(&lab, &[command, "--help"]).end();
        let example = format!("Examples:\n  provebox {command}");
        assert!(ended.printed().contains(&example), "{ended:?}");
    }
}

#[test]
fn completions_know_the_options() {
    let lab = Lab::default();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let ended = provebox(&lab, &["completions", shell]).end();
        assert!(ended.printed().contains("allow-host"), "{shell}");
    }
    provebox(&lab, &["completions", "csh"]).end().refused(&["bash"]);

    let script = provebox(&lab, &["completions", "bash"]).end().stdout;
    std::fs::write(lab.ws.join("script"), script).unwrap();
    let ask = ". ./script; COMP_WORDS=(provebox run --allow-h); COMP_CWORD=2
        _provebox provebox --allow-h run; echo $COMPREPLY";
    assert_eq!(crate::in_lab(&lab, "bash").args(["-c", ask]).end().printed(), "--allow-host\n");
}
