//! Exit statuses, messages and JSON.

use std::fs::File;

use provebox::Control;
use provebox_tests::{Lab, backends};
use serde_json::json;

use crate::{End, provebox, run};

#[test]
fn provebox_adds_nothing_to_a_command_that_ends_by_itself() {
    for backend in backends() {
        let lab = Lab::default();
        for (ending, status) in
            [("true", 0), ("exit 9", 9), ("exit 125", 125), ("kill -KILL $$", 137)]
        {
            let script = format!("printf out; printf err >&2; {ending}");
            assert_eq!(run(&lab, backend, &["-c", &script]).end().all(), (status, "out", "err"));
        }
    }
}

#[test]
fn its_own_endings_are_explained_and_json_keeps_the_status() {
    const KEYS: &str = "backend changes changes_omitted checkpoint denials ended_processes enforced exit_code \
                        gaps limit not_covered reason signal started status stderr stdout truncated usage waived";
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/data", "");
        for (args, code, status, naming) in [
            (&["--timeout", "50ms", "--", "sleep", "90"][..], 124, "timeout", "50ms"),
            (&["--max-output", "1K", "--", "yes"], 143, "limit", "--max-output"),
            (&["--cwd", "data", "--", "true"], 125, "error", "--cwd data"),
            (&["--backend", "no-such", "--", "true"], 125, "refused", "no-such"),
            (&["--", "./data"], 126, "error", "./data"),
            (&["--", "no-such-program"], 127, "error", "no-such-program"),
        ] {
            let text = run(&lab, backend, args).end();
            assert!(text.status == code && text.stderr.contains(naming), "{text:?}");
            let ended = run(&lab, backend, &[&["--json"], args].concat()).end();
            let json = ended.json();
            assert_eq!((ended.status, &*ended.stderr, &json["status"]), (code, "", &json!(status)));
            assert_eq!(text.stderr, format!("provebox: {}\n", json["reason"].as_str().unwrap()));
            assert!(json.as_object().unwrap().keys().eq(KEYS.split(' ')), "{json}");
        }
    }
}

#[test]
fn json_captures_both_outputs_and_still_passes_stdin() {
    for backend in backends() {
        let lab = Lab::default();
        let input = File::open(lab.file("out/input", "in\n")).unwrap();
        let ended =
            run(&lab, backend, &["--json", "-c", r"cat; printf '\377' >&2"]).stdin(input).end();
        let json = ended.json();
        assert_eq!((ended.status, &*ended.stderr), (0, ""));
        let expected = json!({
            "status": "ok", "started": true, "exit_code": 0, "signal": null, "reason": null,
            "backend": backend.name, "stdout": "in\n", "stderr": "\u{fffd}", "stderr_base64": "/w==",
            "stdout_base64": null, "truncated": false, "denials": [],
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&json[key], value, "{key}");
        }
        assert!(json["usage"]["wall_ms"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn json_lists_a_denial() {
    for backend in backends() {
        let lab = Lab::default();
        let json =
            run(&lab, backend, &["--json", "-r", "../out", "--", "mkdir", "../out/d"]).end().json();
        let hint = format!("--write {}", lab.out.display());
        let denial = json!({"kind": "write", "target": lab.out.join("d"), "source": "stderr", "hint": hint,
                "remedy": {"option": "--write", "value": lab.out}});
        assert_eq!((&json["status"], &json["denials"]), (&json!("blocked"), &json!([denial])));
    }
}

#[test]
fn a_remedy_is_exact_and_works_and_a_guard_has_none() {
    for backend in backends() {
        let lab = Lab::default();
        let odd = lab.file("out/it's a $dir/file", "").with_file_name("");
        let touch = ["--json", "-r", "../out", "--", "touch", "../out/it's a $dir/new"];
        let json = run(
            &lab,
            backend,
            &[&["--trace"; 1][..usize::from(backend.proves(Control::Trace))], &touch].concat(),
        )
        .end()
        .json();
        if let [Some(option), Some(value)] =
            ["option", "value"].map(|key| json["denials"][0]["remedy"][key].as_str())
        {
            assert_eq!(
                run(&lab, backend, &[&[option, value], &touch[..]].concat()).end().status,
                0
            );
        }
        assert!(odd.join("new").is_file(), "{json}");

        lab.file("ws/kept/file", "");
        let json = run(&lab, backend, &["--json", "--protect", "kept", "--", "mkdir", "kept/new"])
            .end()
            .json();
        assert_eq!(json["denials"][0].get("remedy"), Some(&json!(null)), "{json}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_is_a_failure() {
    for backend in backends() {
        let lab = Lab::default();
        for args in [&["--json", "-c", "true"][..], &["-c", "echo lost"]] {
            let full = File::options().write(true).open("/dev/full").unwrap();
            let ended = run(&lab, backend, args).stdout(full).end();
            assert!(ended.status == 125 && ended.stderr.contains("No space"), "{ended:?}");
        }
    }
}

#[test]
fn a_control_that_is_not_proved_refuses_the_run_until_it_is_waived() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/secret", "");
        let rules = ["--hide", "secret", "--protect", "absent", "-c", ": >ran"];
        let base = [&["run", "--backend", &backend.name], &rules[..]].concat();
        let lacking: Vec<_> =
            Control::ALL.iter().filter(|&&control| !backend.proves(control)).collect();
        let guards = [Control::Protect, Control::HideInWrite, Control::ProtectAbsent];
        let needed =
            |control: &&Control| guards.contains(control) || Control::BASELINE.contains(control);
        let flags: Vec<_> = lacking
            .into_iter()
            .filter(needed)
            .flat_map(|control| ["--waive", control.name()])
            .collect();
        if !flags.is_empty() {
            let refused = provebox(&lab, &base).end();
            assert!(
                refused.status == 125 && refused.stderr.contains(&flags.join(" ")),
                "{refused:?}"
            );
            assert_eq!(lab.text("ws/ran"), None);
        }
        assert_eq!(provebox(&lab, &base).args(flags).end().all(), (0, "", ""));
        assert!(lab.text("ws/ran").is_some());
    }
}

#[test]
fn home_is_a_workspace_only_by_name() {
    for backend in backends() {
        let lab = Lab::default();
        let refused = run(&lab, backend, &["-c", ": >ran"]).current_dir(&lab.home).end();
        assert!(refused.status == 125 && refused.stderr.contains("--workspace"), "{refused:?}");
        assert_eq!(lab.text("home/ran"), None);
        assert_eq!(
            run(&lab, backend, &["--workspace", "~", "-c", ": >ran"]).end().all(),
            (0, "", "")
        );
        assert!(lab.text("home/ran").is_some());
    }
}
