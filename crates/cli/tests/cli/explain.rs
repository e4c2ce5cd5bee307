//! `provebox explain`.

use provebox_tests::{Lab, backends};
use serde_json::json;

use crate::{End, on_host, provebox, run};

#[test]
fn its_answers_are_what_a_run_finds() {
    for backend in backends() {
        let lab = Lab::default();
        let paths = ["file", "../out/file", "../out/secret", "../home/.ssh/key", "link"];
        paths[..4].iter().for_each(|path| drop(lab.file(format!("ws/{path}"), "text")));
        on_host(&lab, "ln -s ../out/secret link");
        lab.file("p.toml", "files = { read = '../out', hide = '../out/secret' }");
        let mut explain = provebox(&lab, &["explain", "--json", "--policy", "../p.toml"]);
        explain.args(backend.flags()).args(paths.iter().flat_map(|path| ["--path", path]));
        let found = explain.end().json();
        assert_eq!(found["backend"], *backend.name);

        let script = r#"exec 2>/dev/null; for f; do
            if (: >>"$f"); then echo write; elif grep -q text "$f"; then echo read; else echo none; fi; done"#;
        let tried = run(&lab, backend, &["--policy", "../p.toml", "--", "sh", "-c", script, "sh"])
            .args(paths)
            .end();
        assert_eq!(tried.printed(), "write\nread\nnone\nnone\nnone\n");
        assert!(
            paths.iter().zip(tried.stdout.lines()).all(|(path, seen)| found["paths"][path] == seen),
            "{found}"
        );
        let rule = &found["decided_by"]["link"];
        assert_eq!(
            (&rule["path"], &rule["origin"]),
            (&json!(lab.out.join("secret")), &json!("file"))
        );
        assert!(rule["file"].as_str().unwrap().ends_with("p.toml"));
    }
}

#[test]
fn it_runs_and_makes_nothing_and_shows_no_value_or_terminal_control() {
    for backend in backends() {
        for format in [&[][..], &["--json"]] {
            let lab = Lab::default();
            let mut explain =
                provebox(&lab, &["explain", "--create", "dist", "-e", "SECRET=canary"]);
            explain
                .args(backend.flags())
                .args(format)
                .args(["--path", "\x1b[2J", "--", "touch", "ran"]);
            let ended = explain.end();
            let text = ended.printed();
            assert!(
                text.contains("SECRET") && !text.contains("canary") && !text.contains('\x1b'),
                "{text}"
            );
            assert_eq!(lab.ws.read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn it_shows_the_rendering_and_a_programs_installation() {
    for backend in backends() {
        let lab = Lab::default();
        on_host(&lab, "mkdir ../out/bin; cp /bin/true ../out/bin/");
        let mut explain = provebox(&lab, &["explain", "--profile", "hermetic"]);
        let ended = explain.args(backend.flags()).args(["--", "../out/bin/true"]).end();
        let title = format!("As {} enforces it:", backend.name);
        let (rules, rendering) = ended.printed().split_once(&title).unwrap();
        let out = lab.out.to_str().unwrap();
        assert!(
            rules.lines().any(|line| line.split_whitespace().eq(["read", "program", out])),
            "{rules}"
        );
        assert!(rendering.contains(out), "{rendering}");
    }
}

#[test]
fn a_refusal_comes_with_the_rules_and_the_reason() {
    let lab = Lab::default();
    for (options, reason) in [
        (&["--backend", "none"][..], "unknown backend"),
        (&["--profile", "untrusted", "-e", "TOKEN"], "looks like a secret"),
    ] {
        let mut explain = provebox(&lab, &["explain", "--path", "file"]);
        let text = explain.args(options).end();
        assert!(
            text.status == 125
                && text.stdout.contains(reason)
                && text.stdout.contains("write  workspace"),
            "{text:?}"
        );
        let found = explain.arg("--json").end().json();
        assert!(
            found["backend"].is_null() && found["reason"].as_str().unwrap().contains(reason),
            "{found}"
        );
        assert!(found["paths"]["file"] == "write" && found["required"][0] == "write", "{found}");
    }
}
