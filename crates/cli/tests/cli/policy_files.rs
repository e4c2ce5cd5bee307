//! Policy files, the user's profiles, and imported policies.

use provebox::Control;
use provebox_tests::{Lab, backends, backends_with};

use crate::{End, binary, in_lab, on_host, provebox, run};

#[test]
fn flags_add_to_a_file_which_adds_to_a_profile() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file(
            "config/provebox/profiles/mine.toml",
            "extends = 'read-only'\nenv.set = { A = 1, B = 1, C = 1 }",
        );
        lab.file("out/p.toml", "[env.set]\nB = 2\nC = 2\n[files]\nwrite = ['../home', 'absent']");
        let options = ["--profile", "mine", "--policy", "../out/p.toml", "-e", "C=3"];
        let mut command = run(&lab, backend, &options);
        command
            .args(["-c", "touch new ~/new; echo $A$B$C"])
            .env("XDG_CONFIG_HOME", lab.root.join("config"));
        assert_eq!(command.end().printed(), "123\n");
        assert_eq!((lab.text("ws/new").is_some(), lab.text("home/new").is_some()), (false, true));
    }
}

#[test]
fn a_policy_can_come_through_a_pipe() {
    for backend in backends() {
        let lab = Lab::default();
        let mut shell = in_lab(&lab, "sh");
        shell.args(["-c", r#"echo 'env.set.A = 1' | "$@" --policy /dev/stdin -c 'echo $A'"#, "sh"]);
        assert_eq!(shell.arg(binary()).arg("run").args(backend.flags()).end().printed(), "1\n");
    }
}

#[test]
fn a_pipe_with_no_writer_is_no_policy() {
    let lab = Lab::default();
    on_host(&lab, "mkfifo pipe");
    provebox(&lab, &["run", "--policy", "pipe", "-c", "true"]).end().refused(&["nothing came"]);
}

#[test]
fn the_files_in_use_cannot_be_changed_whatever_is_waived() {
    for backend in backends() {
        let lab = Lab::default();
        let files = [
            ("ws/p.toml", "extends = 'dir/base.toml'"),
            ("ws/dir/base.toml", "files.write = 'p.toml'"),
        ];
        for (name, text) in files {
            lab.file(name, text);
        }
        let script = "mv dir moved; for f in p.toml dir/base.toml other; do echo >>$f; done; true";
        let ended =
            run(&lab, backend, &["--policy", "p.toml", "--waive", "protect", "-c", script]).end();
        match backend.proves(Control::Protect) {
            true => assert!(lab.text("ws/other").is_some(), "{ended:?}"),
            false => ended.refused(&["protect cannot be waived"]),
        }
        for (name, text) in files {
            assert_eq!(lab.text(name).unwrap(), text);
        }
    }
}

#[test]
fn a_mistake_runs_nothing_and_shows_its_line() {
    let lab = Lab::default();
    for (text, advice) in [("\n[limit]", "`limits`?"), ("\nbackend = 'auot'", "`auto`?")] {
        lab.file("out/p.toml", text);
        let mut command = provebox(&lab, &["run", "--policy", "../out/p.toml", "-c", "touch ran"]);
        command.end().refused(&["p.toml:2:", advice, "\n  2 | ", "^^^"]);
        assert_eq!(command.arg("--json").end().json()["started"], false);
    }
    provebox(&lab, &["run", "--profile", "readonly", "-c", "touch ran"])
        .end()
        .refused(&["`read-only`?"]);
    assert_eq!(lab.text("ws/ran"), None);
}

#[test]
fn imported_policies_run() {
    let srt = r#"{"filesystem": {"allowWrite": ["."], "denyRead": ["../out/secret"], "denyWrite": ["guarded"]}}"#;
    let codex = "default_permissions = 'p'\n[permissions.p.filesystem]\n':minimal' = 'read'\n\
                 ':workspace_roots' = { '.' = 'write', guarded = 'read' }";
    for backend in backends_with(&[Control::Protect]) {
        for (tool, settings, unlisted) in [("srt", srt, ".vscode/x"), ("codex", codex, ".codex/x")]
        {
            let lab = Lab::default();
            lab.file("out/secret", "secret");
            lab.file("out/settings", settings);
            let kept = ["guarded", unlisted].map(|name| lab.file(format!("ws/{name}"), "kept"));
            lab.file(
                "out/p.toml",
                provebox(&lab, &["import", tool, "../out/settings"]).end().printed(),
            );
            let script = format!("cat ../out/secret guarded; rm guarded {unlisted}; touch new");
            let options = ["--policy", "../out/p.toml", "--waive", "protect-absent", "-c", &script];
            assert_eq!(run(&lab, backend, &options).end().printed(), "kept", "{tool}");
            assert!(kept.iter().all(|file| file.exists()) && lab.text("ws/new").is_some());
        }
    }
}

#[test]
fn a_failed_import_prints_no_policy() {
    let lab = Lab::default();
    lab.file("ws/s.json", r#"{"network": {"askWrite": ["example.com"]}}"#);
    provebox(&lab, &["import", "srt", "s.json"]).end().refused(&["s.json", "network.askWrite"]);
    provebox(&lab, &["import", "codex", "absent.toml"]).end().refused(&["absent.toml"]);
}
