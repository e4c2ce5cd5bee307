//! Real clients, which know of the proxy only from their environment, over HTTPS with a test CA.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use provebox_tests::{Lab, skip};

use super::*;

/// It ends when its input does.
const SERVER: &str = "\
import functools, http.server as h, ssl, sys, threading
server = h.ThreadingHTTPServer(('127.0.0.1', 0), functools.partial(h.SimpleHTTPRequestHandler, directory='site'))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('site.pem', 'site.key')
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()";

struct Site {
    lab: Lab,
    server: Child,
    /// `localhost:PORT`.
    host: String,
}

impl Site {
    /// There is none if the shell line `needs` fails here.
    fn start(needs: &str) -> Option<Self> {
        let lab = Lab::default();
        let command = |program: &str, script: &str| {
            let mut command = Command::new(program);
            command.args(["-c", script]).current_dir(&lab.out).env_clear();
            command.env("PATH", Lab::PATH).env("HOME", &lab.home).stdin(Stdio::piped());
            command
        };
        let needs = format!("openssl version && git --version && python3 -V && {needs}");
        if !command("/bin/sh", &needs).output().unwrap().status.success() {
            skip(&format!("a real client, for want of: {needs}"));
            return None;
        }
        let made = command("/bin/sh", include_str!("site.sh")).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        let mut server = command("python3", SERVER)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Some(Site { lab, server, host: format!("localhost:{port}") })
    }

    fn policy(&self) -> Policy {
        let (ca, url) = (self.lab.out.join("ca.pem"), format!("https://{}", self.host));
        let trusting = ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"];
        let policy = trusting.into_iter().fold(self.lab.policy(), |it, name| it.env(name, &ca));
        policy.read(&self.lab.out).env("URL", url)
    }

    /// `script` must print `expected` when the site is allowed, and be denied it otherwise.
    fn check(&self, policy: Policy, script: &str, expected: &str) {
        let script = format!("cd $TMPDIR && export HOME=$TMPDIR && {script}");
        for backend in backends() {
            let allowed = sh(backend, policy.clone().allow_host(&self.host), &script);
            assert_eq!(printed(allowed).trim(), expected);
            let denied = sh(backend, policy.clone().allow_host("localhost:1"), &script);
            let hint = format!("--allow-host {}", self.host);
            assert!(
                !denied.success() && denied.denials.iter().any(|it| it.hint == hint),
                "{denied}"
            );
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
fn curl() {
    let Some(site) = Site::start("curl --version") else { return };
    site.check(
        site.policy(),
        "curl -fsS $URL/page && curl -fsS -x $ALL_PROXY $URL/page",
        "servedserved",
    );
    // The server has a certificate for this name too, and would serve it.
    let fronted = format!("curl -fsS --connect-to ::{} https://other.example/page", site.host);
    for backend in backends() {
        let outcome = sh(backend, site.policy().allow_host(&site.host), &fronted);
        assert!(
            outcome.stdout.is_empty() && outcome.denials[0].target.starts_with("other.example:"),
            "{outcome}"
        );
    }
}

#[test]
fn git() {
    let Some(site) = Site::start("true") else { return };
    site.check(site.policy(), "git clone -q $URL/repo.git && cat repo/file", "cloned");
}

#[test]
fn pip() {
    let Some(site) = Site::start("python3 -m pip --version") else { return };
    let install = "python3 -m pip install -q --retries 0 --disable-pip-version-check --target . \
                   --index-url $URL/simple demo && python3 demo.py";
    // The host's settings may name other indexes.
    site.check(site.policy().env("PIP_CONFIG_FILE", "/dev/null"), install, "installed");
}

#[test]
fn npm() {
    let Some(site) = Site::start("npm --version") else { return };
    let install = "npm install --silent --no-audit --no-update-notifier --fetch-retries 0 --prefix . \
                   --globalconfig /dev/null --registry $URL $URL/demo.tgz && node node_modules/demo";
    site.check(site.policy(), install, "required");
}

/// Node reads the variables since 22.21 and 24. `PROVEBOX_TEST_NODE` names such an installation.
#[test]
fn node() {
    let prefix = std::env::var_os("PROVEBOX_TEST_NODE").map_or(PathBuf::from("/usr"), Into::into);
    let node = format!("'{}/bin/node'", prefix.display());
    let Some(site) = Site::start(&format!("{node} --use-env-proxy -e 0")) else { return };
    let fetch = "fetch(process.env.URL + \"/page\").then(it => it.text()).then(console.log)";
    site.check(site.policy().read(prefix), &format!("{node} -e '{fetch}'"), "served");
}
