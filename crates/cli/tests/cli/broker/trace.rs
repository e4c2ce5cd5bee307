//! `--trace` and `provebox learn`.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use provebox_tests::Lab;

use super::{brokered, has};
use crate::{End, provebox};

#[test]
fn a_trace_has_each_denial_once_and_nothing_that_would_have_failed_anyway() {
    let script = "import os, socket as s
for act in ['open(\"../out/new\", \"w\")', 'open(\"../out/old\", \"a\")', 'os.mkdir(\"../out/dir\")',
        'os.unlink(\"../out/gone\")', 'os.chmod(\"../out/mode\", 0)', 'open(\"keep\", \"w\")',
        's.socket(s.AF_UNIX).connect(\"../out/socket\")',
        's.socket().connect((\"127.0.0.1\", int(os.environ[\"PORT\"])))',
        'os.mkdir(\"../out\")', 'os.unlink(\"../out/absent\")', 'open(\"../out/no/f\", \"w\")',
        'open(\"fine\", \"w\")', 'open(\"/dev/null\", \"w\")', 'open(\"/dev/stdout\", \"a\")'] * 3:
    try: eval(act)
    except OSError: pass";
    for on in brokered().filter(|_| has("python3")) {
        let lab = Lab::default();
        let _files = ["out/old", "out/gone", "out/mode", "ws/keep"].map(|name| lab.file(name, ""));
        let _socket = UnixListener::bind(lab.out.join("socket")).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let options = [
            "--trace",
            "--json",
            "--protect",
            "keep",
            "-e",
            "PYTHONDONTWRITEBYTECODE=1",
            "-e",
            "PORT",
        ];
        let outcome = on.python(&lab, &options, script).env("PORT", port.to_string()).end().json();
        let line = |denial: &serde_json::Value| {
            let fields =
                ["source", "kind", "target", "hint"].map(|key| denial[key].as_str().unwrap());
            fields.join(" ").replace(lab.root.to_str().unwrap(), "").replace(&port.to_string(), "N")
        };
        let seen: Vec<_> = outcome["denials"].as_array().unwrap().iter().map(line).collect();
        let wanted = [
            "broker write /out/new --write /out",
            "broker write /out/old --write /out/old",
            "broker write /out/dir --create /out/dir",
            "broker write /out/gone --write /out",
            "broker write /out/mode --write /out/mode",
            "broker write /ws/keep remove the rule that guards /ws/keep",
            "broker socket /out/socket --allow-socket /out/socket",
            "broker network 127.0.0.1:N --allow-port N",
        ];
        assert_eq!(
            (outcome["status"].as_str(), seen),
            (Some("ok"), wanted.map(String::from).into()),
            "{on:?}"
        );
    }
}

#[test]
fn a_trace_is_bounded_and_ends_with_a_few_lines() {
    let script =
        "i=0; while [ $i -lt 1500 ]; do i=$((i+1)); true 2>/dev/null >../out/$i; done; true";
    for on in brokered().filter(|on| on.abi == 99) {
        let lab = Lab::default();
        let out = lab.out.display();
        let wanted = format!("provebox: denied writing {out}/1 and 1023 more (--write {out})\n");
        assert_eq!(
            on.run(&lab, &["--trace", "-c", script]).end().all(),
            (0, "", &*wanted),
            "{on:?}"
        );
    }
}

#[test]
fn learn_proposes_what_was_denied_and_nothing_dangerous() {
    let script = "echo said; echo x >../out/new; mkdir ~/made; echo x >~/file; echo x >>~/.ssh/key
        echo x >~/.cargo/new; echo x >.git/hooks/pre-commit; echo x >/provebox-learn; cat ~/.ssh/key";
    for on in brokered().filter(|on| on.abi == 99) {
        for profile in ["workspace", "read-only", "hermetic"] {
            let lab = Lab::default();
            for name in [
                "home/.ssh/key",
                "home/.cargo/credentials.toml",
                "ws/.git/hooks/old",
                "ws/.git/HEAD",
                "ws/.git/config",
            ] {
                lab.file(name, "");
            }
            let script = script.replace('~', lab.home.to_str().unwrap());
            let common = ["--backend", on.backend, "-c", &script];
            let learned = provebox(&lab, &["learn", "--profile", profile]).args(common).end();
            assert!(learned.status == 0 && learned.stderr.contains("said\n"), "{learned:?}");
            assert_eq!(lab.text("out/new"), None);
            let values = learned
                .stdout
                .lines()
                .filter_map(|line| line.trim().strip_prefix('"')?.split('"').next());
            let values: Vec<_> = values.collect();
            assert_eq!(values, [lab.out.to_str().unwrap(), "~/made"], "{on:?} {}", learned.stdout);

            let policy = lab.file("learned.toml", &learned.stdout);
            provebox(&lab, &["run", "--policy", policy.to_str().unwrap()]).args(common).end();
            assert!(lab.text("out/new").is_some() && lab.home.join("made").is_dir(), "{on:?}");
            assert_eq!(
                (lab.text("home/.ssh/key").unwrap(), lab.text("home/file")),
                (String::new(), None)
            );
        }
    }
}
