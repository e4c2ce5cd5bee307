//! The profile for build steps that declare what they read and write.

use provebox::Control;
use provebox_tests::{Backend, Lab, backends, backends_with};

use crate::{End, Ended, on_host, run};

fn hermetic(lab: &Lab, backend: &Backend, args: &[&str]) -> Ended {
    let path = format!("{}/bin:{}", lab.home.display(), Lab::PATH);
    run(lab, backend, &["--profile", "hermetic"]).args(args).env("PATH", path).end()
}

#[test]
fn only_what_is_declared_is_read_or_written() {
    let script = r#"exec 2>/dev/null; cat one src/a/b other ../out/x ../home/x >dist/deep/o
        for file in one src/new new log "$HOME/x"; do echo w >>"$file" && basename "$file"; done; true"#;
    for backend in backends() {
        for base in ["/var/tmp", "/tmp"] {
            let lab = Lab::under(base);
            for name in ["ws/one", "ws/src/a/b", "ws/other", "ws/log", "out/x", "home/x"] {
                lab.file(name, name);
            }
            let options =
                ["-r", "one", "-r", "src", "-w", "log", "--create", "dist/deep", "-c", script];
            assert_eq!(hermetic(&lab, backend, &options).printed(), "log\nx\n", "{base}");
            assert_eq!(lab.text("ws/dist/deep/o").unwrap(), "ws/onews/src/a/b");
            assert_eq!(
                [lab.text("ws/log"), lab.text("home/x")].map(Option::unwrap),
                ["ws/logw\n", "home/x"]
            );
        }
    }
}

#[test]
fn an_output_can_hold_a_read_only_subtree() {
    for backend in backends_with(&[Control::Protect]) {
        let lab = Lab::default();
        lab.file("ws/dist/dep/lib", "dep");
        let script = "cat dist/dep/lib >dist/o; rm -r dist/dep; true";
        hermetic(&lab, backend, &["--create", "dist", "--protect", "dist/dep", "-c", script])
            .printed();
        assert_eq!(
            [lab.text("ws/dist/o"), lab.text("ws/dist/dep/lib")].map(Option::unwrap),
            ["dep"; 2]
        );
    }
}

#[test]
fn inputs_may_be_links_and_many() {
    for backend in backends() {
        let lab = Lab::default();
        let inputs = (0..60).map(|n| format!("'src/{}/{n}',", n % 3));
        (0..62).for_each(|n| drop(lab.file(format!("ws/src/{}/{n}", n % 3), ".")));
        lab.file("out/store/dep", "dep");
        on_host(&lab, "ln -s ../out/store/dep dep");
        lab.file("out/p.toml", format!("files.read = ['dep', {}]", inputs.collect::<String>()));
        let ended = hermetic(
            &lab,
            backend,
            &["--policy", "../out/p.toml", "-c", "cat dep src/*/* | wc -c"],
        );
        assert_eq!(ended.printed().trim(), "63");
    }
}

#[test]
fn a_program_outside_the_grants_runs_with_its_installation_and_no_more() {
    // Each installs `tool`, which prints its data, and then the file `out/secret` if it can.
    let body =
        r#"cat "$(dirname "$(readlink -f "$0")")/$data"; cat ../out/secret 2>/dev/null; true"#;
    let installations = [
        "script out/manager/shims/tool /bin/sh ../versions/data; ln -s $PWD/out/manager/shims/tool home/bin/",
        "script out/pkg/bin/tool /bin/sh ../lib/data; ln -s $PWD/out/pkg/bin/tool home/bin/",
        "script out/pkg/bin/t /bin/sh ../data; ln -s pkg out/v1; ln -s ../../out/v1/bin/t home/bin/tool",
        "script out/node_modules/@s/p/dist/cli '/usr/bin/env sh' ../data; ln -s $PWD/out/node_modules/@s/p/dist/cli home/bin/tool",
        "mkdir -p out/lang/bin; cp /bin/sh out/lang/bin/; ln -s $PWD/out/lang/bin/sh home/bin/lang
         script out/pkg/bin/tool '/usr/bin/env -S -u A lang -u' ../data; ln -s $PWD/out/pkg/bin/tool home/bin/",
        "mkdir -p out/lang/bin; cp /bin/sh out/lang/bin/
         script out/pkg/bin/tool $PWD/out/lang/bin/sh ../data; ln -s $PWD/out/pkg/bin/tool home/bin/",
    ];
    let define = format!(
        r#"cd ..; mkdir home/bin; script() {{ mkdir -p "$(dirname $1)/$(dirname $3)"; echo data >"$(dirname $1)/$3"
           printf '#!%s\ndata=%s\n%s\n' "$2" $3 '{body}' >$1; chmod +x $1; }}"#
    );
    for backend in backends() {
        for install in installations {
            let lab = Lab::default();
            lab.file("out/secret", "secret\n");
            on_host(&lab, &format!("{define}\n{install}"));
            assert_eq!(on_host(&lab, "PATH=~/bin:$PATH tool"), "data\nsecret\n", "{install}");
            assert_eq!(
                hermetic(&lab, backend, &["--", "tool"]).all(),
                (0, "data\n", ""),
                "{install}"
            );
        }
    }
}

#[test]
fn a_multi_call_binary_keeps_its_name_and_the_home_directory_is_no_package() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("home/secret", "secret");
        on_host(&lab, "mkdir ~/bin; cp /bin/sh ~/bin/box; ln -s box ~/bin/applet");
        let ended = hermetic(&lab, backend, &["--", "applet", "-c", "echo $0; cat ../home/secret"]);
        assert_eq!((&*ended.stdout, ended.status), ("applet\n", 1), "{ended:?}");
    }
}

#[test]
fn a_link_in_a_writable_directory_opens_no_installation() {
    for backend in backends() {
        let lab = Lab::default();
        on_host(
            &lab,
            "mkdir ../out/bin; cp /bin/sh ../out/bin/; echo secret >../out/data; ln -s ../out/bin/sh tool",
        );
        let tool = ["--", "./tool", "-c", "cat ../out/data"];
        assert_eq!(hermetic(&lab, backend, &tool).printed(), "secret\n");
        let planted = hermetic(&lab, backend, &[&["-w", "."], &tool[..]].concat());
        assert!(planted.stdout.is_empty() && planted.stderr.contains("--read"), "{planted:?}");
    }
}

#[test]
fn a_failure_names_the_paths_outside_the_declared_set() {
    let cases = [
        ("cat src/main.c extra", "read", "ws/extra"),
        ("cc -E src/main.c", "read", "ws/src/local.h"),
        ("python3 src/main.py", "read", "ws/src/helper.py"),
        ("tool", "read", "home/bin/tool"),
        ("echo x >stray", "write", "ws/stray"),
        ("touch ../out/stray", "write", "out/stray"),
    ];
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/src/main.c", "#include \"local.h\"\n");
        lab.file("ws/src/main.py", "import helper\n");
        on_host(
            &lab,
            "touch extra src/local.h src/helper.py; mkdir ~/bin; cp /bin/true ~/bin/tool",
        );
        for (script, kind, target) in cases {
            let options = ["--json", "-r", "src/main.c", "-r", "src/main.py", "-c", script];
            let outcome = hermetic(&lab, backend, &options).json();
            let target = lab.root.join(target);
            let is_it = |denial: &&serde_json::Value| {
                denial["kind"] == kind && denial["target"] == target.to_str().unwrap()
            };
            let denial = outcome["denials"].as_array().unwrap().iter().find(is_it);
            assert!(outcome["status"] == "blocked" && denial.is_some(), "{script}: {outcome}");
            let hint: Vec<&str> = denial.unwrap()["hint"].as_str().unwrap().split(' ').collect();
            hermetic(&lab, backend, &[&hint[..], &options].concat()).printed();
        }
        let absent = hermetic(&lab, backend, &["--json", "-c", "cat nowhere"]).json();
        assert_eq!(absent["status"], "nonzero");
    }
}
