//! Real package managers, against a registry on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use provebox::Control;
use provebox_tests::{Lab, backends, backends_with, more_tools, skip};

use super::agent;
use crate::{End, in_lab, on_host, run};

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// `get` installs the package `$1` from `$SITE` in a new project, and offline if `$2` is set. The host
/// has fetched `old` into its `store`.
fn check(bin: &Path, store: &str, prepare: &str, get: &str) {
    for backend in backends_with(&[Control::Egress]) {
        let lab = Lab::default();
        let mut python = in_lab(&lab, "python3");
        python.args(["-c", include_str!("registry.py")]).arg(lab.out.join("site"));
        let mut registry = Registry(python.stdout(Stdio::piped()).spawn().unwrap());
        let port =
            BufReader::new(registry.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let script = |words: &str| {
            format!(
                "set -e; SITE=http://127.0.0.1:{port}; cd $(mktemp -d $PWD/p.XXXXXX); set -- {words}\n{get}"
            )
        };
        let path = format!("{}:{}", bin.display(), Lab::PATH);
        let outside =
            |words| on_host(&lab, &format!("PATH={path}; unset CARGO_HOME\n{}", script(words)));
        let inside = |profile, options: &[&str], words| {
            let mut command = run(&lab, backend, &["--profile", profile]);
            command.env("PATH", &path).env_remove("CARGO_HOME");
            command.args(options).args(["-c", &script(words)]).end()
        };
        let listing =
            || on_host(&lab, &format!("cd; find {store} -type f -exec cksum {{}} + | sort"));
        on_host(&lab, &format!("SITE=http://127.0.0.1:{port}; {prepare}"));
        outside("old");
        let before = listing();

        inside("agent", &[], "old offline").printed();
        assert_ne!(inside("agent", &[], "new offline").status, 0);
        // Under the default profile it works, or each hint leads on until it does.
        let mut options = vec!["--json".to_owned(), "--allow-port".into(), port.clone()];
        let works = (0..4).any(|_| {
            let outcome =
                inside("workspace", &Vec::from_iter(options.iter().map(|it| &**it)), "new").json();
            let remedy = &outcome["denials"][0]["remedy"];
            options.extend(
                ["option", "value"]
                    .map(|it| remedy[it].as_str())
                    .into_iter()
                    .flatten()
                    .map(String::from),
            );
            outcome["status"] == "ok"
        });
        assert!(works, "{options:?}");
        inside("agent", &["--allow-port", &port], "new").printed();
        inside("agent", &[], "new offline").printed();
        assert_eq!(listing(), before);
    }
}

#[test]
fn cargo() {
    let Some(cargo) = std::env::var_os("CARGO") else {
        return skip("cargo under the agent profile: Cargo did not start this test");
    };
    let prepare = r#"mkdir ~/.cargo; echo "registries.local.index = 'sparse+$SITE/cargo/'" > ~/.cargo/config.toml"#;
    let get = r#"mkdir src; : > src/lib.rs
        echo "package = { name = 'a', edition = '2021' }
        dependencies.$1 = { version = '1', registry = 'local' }" > Cargo.toml
        cargo build -q ${2:+--offline}"#;
    check(Path::new(&cargo).parent().unwrap(), ".cargo", prepare, get);
}

#[test]
fn go() {
    let Some(bin) = more_tools("go") else { return };
    let prepare = "mkdir -p ~/.config/go/telemetry; printf off > ~/.config/go/telemetry/mode";
    let get = "export GOPROXY=${2:+off} GOSUMDB=off GOTOOLCHAIN=local GOFLAGS=-modcacherw
        : ${GOPROXY:=$SITE/go}; go mod init a; go get example.com/$1@v1.0.0
        test -f $(go list -f {{.Dir}} example.com/$1)/a.go";
    check(&bin, "go", prepare, get);
}

#[test]
fn npm() {
    let Some(bin) = more_tools("npm") else { return };
    let get = "echo {} > package.json
        npm install --no-audit --no-fund --no-update-notifier --registry $SITE/npm/ ${2:+--offline} $1
        test -f node_modules/$1/package.json";
    check(&bin, ".npm", "", get);
}

#[test]
fn uvx() {
    let Some(bin) = more_tools("uvx") else { return };
    let get = "export UV_NO_CONFIG=1 UV_PYTHON_DOWNLOADS=never UV_INDEX_URL=$SITE/python
        test $1$2 = old && uv tool install old; uvx ${2:+--offline} $1";
    check(&bin, ".cache/uv .local/share/uv", "", get);
}

#[test]
fn the_mirror_follows_the_hosts_store_and_nothing_that_a_command_left() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        let store = |script: &str| {
            on_host(
                &lab,
                &format!("mkdir -p ~/.npm/_cacache/tmp; cd ~/.npm/_cacache; {script}; touch tmp"),
            )
        };
        let hidden = ["--hide", "~/.npm/_cacache/index-v5/hidden"];
        let inside = |script: &str| {
            agent(&lab, backend, &hidden, &format!("cd $npm_config_cache/_cacache; {script}"))
        };
        let list = "find -L . ! -type d | sort | xargs";
        store(
            "mkdir index-v5 content-v2; echo > content-v2/a; echo > index-v5/b; echo > index-v5/hidden",
        );
        assert_eq!(inside(list).printed(), "./content-v2/a ./index-v5/b\n");
        assert_ne!(inside("echo x > content-v2/a").status, 0);

        store("rm content-v2/a; echo > content-v2/c");
        assert_eq!(inside(list).printed(), "./content-v2/c ./index-v5/b\n");

        inside(&format!("rm -r index-v5; ln -s {} index-v5", lab.out.display())).printed();
        store("echo > index-v5/d");
        inside("true").printed();
        assert_eq!(std::fs::read_dir(&lab.out).unwrap().count(), 0);
    }
}
