//! `--secret` and `--allow-http`. Every server is the test's own, on loopback.

mod clients;
mod mistakes;
mod rules;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use provebox::Control;
use provebox_tests::{Backend, Lab, backends_with, skip};

use crate::{End, Ended, in_lab, provebox, run, sessions};

const TOKEN: &str = "tok_0123456789abcdefghijklmnopqrstuv";
const CURL: &str = r#"curl -sS -m 60 -H "Authorization: Bearer $TOKEN""#;

fn backends() -> impl Iterator<Item = &'static Backend> {
    backends_with(&[Control::Secrets, Control::HttpRules])
}

/// A server with a certificate of the caller's own authority. Its files are in the lab's `out`.
struct Site {
    lab: Lab,
    server: Child,
    /// `localhost:PORT` for each port that it printed.
    hosts: Vec<String>,
}

impl Site {
    /// The usual one. There is none if the shell line `needs` fails here.
    fn start(needs: &str) -> Option<Self> {
        Site::of(needs, "python3", ["-c", include_str!("site.py")])
    }

    fn of(needs: &str, program: impl AsRef<OsStr>, args: [&str; 2]) -> Option<Self> {
        let lab = Lab::default();
        let shell =
            |line: &str| in_lab(&lab, "/bin/sh").args(["-c", line]).current_dir(&lab.out).end();
        let needs = format!("openssl version && git --version && python3 -V && curl -V && {needs}");
        if shell(&needs).status != 0 {
            assert!(std::env::var_os("PROVEBOX_EXPECT_TOOLS").is_none(), "this fails: {needs}");
            skip(&format!("a test of secrets, for want of: {needs}"));
            return None;
        }
        shell(include_str!("../../../../../tests/tests/network/site.sh")).printed();
        lab.file("out/token", format!("{TOKEN}\n"));
        let mut server = in_lab(&lab, program);
        server.args(args).current_dir(&lab.out).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = server.stderr(Stdio::null()).spawn().unwrap();
        let ports = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let hosts = ports.split(' ').map(|port| format!("localhost:{port}")).collect();
        Some(Site { lab, server, hosts })
    }

    /// `command`, from a caller that has the token and trusts this site.
    fn as_caller(&self, mut command: Command) -> Command {
        command.env("TOKEN", TOKEN).env("SSL_CERT_FILE", self.lab.out.join("ca.pem"));
        command.env_remove("SSL_CERT_DIR").env_remove("NODE_EXTRA_CA_CERTS");
        command
    }

    /// Runs `script` with `options`. `$URL` is the site.
    fn run(&self, backend: &Backend, options: &[&str], script: &str) -> Command {
        let url = format!("URL=https://{}", self.hosts[0]);
        let mut command = run(&self.lab, backend, &["--timeout", "2m", "--env", &url]);
        command
            .args(options)
            .args(["-c", &format!("cd $TMPDIR && export HOME=$TMPDIR && {script}")]);
        self.as_caller(command)
    }

    /// The same with the secret, at all of its ports.
    fn with_secret(&self, backend: &Backend, options: &[&str], script: &str) -> Ended {
        let secrets =
            Vec::from_iter(self.hosts.iter().map(|host| format!("--secret=TOKEN@{host}")));
        let all = Vec::from_iter(secrets.iter().map(String::as_str).chain(options.iter().copied()));
        let ended = self.run(backend, &all, script).end();
        assert!(!format!("{ended:?}").contains(&TOKEN[4..]), "{ended:?}");
        ended
    }

    /// The requests since the last call.
    fn seen(&self) -> String {
        let seen = self.lab.text("out/seen").unwrap_or_default();
        self.lab.file("out/seen", "");
        seen
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The hint of the one denial in the JSON outcome.
#[track_caller]
fn hint(ended: &Ended) -> String {
    let json = ended.json();
    let [denial] = &json["denials"].as_array().unwrap()[..] else { panic!("{ended:?}") };
    assert_eq!(denial["source"], "proxy");
    denial["hint"].as_str().unwrap().to_owned()
}

#[test]
fn only_the_hosts_authentication_header_gets_the_value() {
    let Some(site) = Site::start("true") else { return };
    let script = format!(
        r#"{CURL} -A "$TOKEN" -H "Cookie: $TOKEN" -d "$TOKEN" "$URL/open/$TOKEN?$TOKEN" &&
           {CURL} -x $ALL_PROXY $URL/page && echo " ${{#TOKEN}} ${{TOKEN%%_*}}" &&
           env && cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(dirname $SSL_CERT_FILE)/*.pem | tr -cd '[:print:]'"#
    );
    for backend in backends() {
        let ended = site.with_secret(backend, &["-v", "--profile", "untrusted"], &script);
        assert!(ended.printed().starts_with("openserved 36 tok\n"), "{ended:?}");
        assert!(!ended.stdout.contains("PRIVATE KEY"));
        assert_eq!(site.seen().matches(TOKEN).count(), 2);
    }
    // Passed plainly, the same requests give it away.
    let plainly = [
        "--env",
        "TOKEN",
        "--allow-host",
        &site.hosts[0],
        "--read",
        site.lab.out.to_str().unwrap(),
    ];
    for backend in backends().take(1) {
        assert!(site.run(backend, &plainly, &script).end().stdout.contains(TOKEN));
        assert_eq!(site.seen().matches(TOKEN).count(), 7);
    }
}

#[test]
fn an_echo_has_the_placeholder_and_a_compressed_one_is_withheld() {
    let Some(site) = Site::start("true") else { return };
    let script = format!(
        r#"{CURL} -i --compressed $URL/echo | tee /dev/stderr | grep -c "Bearer $TOKEN"
           test "$({CURL} $URL/drip)" = "Bearer $TOKEN" && {CURL} -f --compressed $URL/gzip"#
    );
    for backend in backends() {
        let ended = site.with_secret(backend, &["--json"], &script);
        assert!(
            ended.json()["stdout"] == "3\n" && hint(&ended).contains("compressed"),
            "{ended:?}"
        );
        assert!(!site.seen().contains("deflate"));
    }
}

#[test]
fn the_value_is_not_sent_without_tls_by_trace_or_to_an_impostor() {
    let Some(site) = Site::start("true") else { return };
    let Some(impostor) = Site::start("true") else { return };
    let (plain, other) = (&site.hosts[1], &impostor.hosts[0]);
    for backend in backends().take(1) {
        for (rest, expected) in [
            (format!("http://{plain}/open"), "only over TLS"),
            (format!("--proxytunnel http://{plain}/open"), "only over TLS"),
            ("-X TRACE $URL/open".into(), "send a secret back"),
            (format!("-k https://{other}/open"), "certificate was refused"),
            ("-H 'Host: other.example' $URL/open".into(), "by that name"),
            (
                "--cacert /dev/stdin $URL/open < ../ca.pem"
                    .replace("..", site.lab.out.to_str().unwrap()),
                "did not accept",
            ),
        ] {
            let options = ["--json", "--secret", &format!("TOKEN@{other}")];
            let ended = site.with_secret(backend, &options, &format!("{CURL} -f {rest}"));
            assert!(
                ended.json()["status"] == "blocked" && hint(&ended).contains(expected),
                "{ended:?}"
            );
            assert_eq!(site.seen() + &impostor.seen(), "");
        }
        // The client gets a redirect as it came, and the host's plain port without the placeholder.
        let script = format!("{CURL} -w %{{http_code}} $URL/away && curl -sS http://{plain}/open");
        assert_eq!(site.with_secret(backend, &[], &script).printed(), "302open");
    }
}

#[test]
fn bodies_stream_both_ways() {
    let Some(site) = Site::start("true") else { return };
    let script = format!(
        r#"{CURL} -N $URL/events | (read line; {CURL} $URL/got; tail -n 1)
           python3 -c 'if True:
            import http.client, os, urllib.parse as p, base64
            proxy, url = (p.urlsplit(os.environ[name]) for name in ("https_proxy", "URL"))
            login = base64.b64encode(f"{{proxy.username}}:{{proxy.password}}".encode()).decode()
            to = http.client.HTTPSConnection(proxy.hostname, proxy.port, timeout=60)
            to.set_tunnel(url.hostname, url.port, {{"Proxy-Authorization": "Basic " + login}})
            to.request("POST", "/upload", None, {{"Authorization": os.environ["TOKEN"], "Transfer-Encoding": "chunked"}})
            to.send(b"3\r\n up\r\n")
            print(to.getresponse().read(3).decode())'"#
    );
    for backend in backends() {
        assert_eq!(site.with_secret(backend, &[], &script).printed(), "in time up\n");
    }
}

#[test]
fn a_file_is_hidden_whatever_is_granted_and_renews_a_sessions_secret() {
    let Some(site) = Site::start("true") else { return };
    let (lab, host) = (&site.lab, &site.hosts[0]);
    let policy = lab
        .file("policy.toml", format!("[secrets.TOKEN]\nhosts = '{host}'\nfile = '~/keys/token'"));
    let file = lab.home.join("keys/token");
    for backend in backends() {
        let renew = |content: &[u8], token| {
            std::fs::rename(lab.file("home/keys/new", content), &file).unwrap();
            lab.file("out/token", token);
        };
        renew(format!("\u{feff}{TOKEN}\r\n").as_bytes(), TOKEN);
        let (policy, keys) = (policy.to_str().unwrap(), lab.home.join("keys"));
        let options = [
            "--policy",
            policy,
            "--read",
            file.to_str().unwrap(),
            "--read",
            keys.to_str().unwrap(),
        ];
        let name = sessions::start_with(lab, backend, &options, |start| site.as_caller(start));
        let script = format!("{CURL} -f https://{host}/page && ! cat ~/keys/token");
        let exec = || provebox(lab, &["exec", &name, "--json", "-c", &script]).end();
        assert_eq!(exec().json()["stdout"], "served");
        renew(b"a-renewed-token\n", "a-renewed-token");
        let ended = exec();
        assert!(ended.status == 0 && ended.json()["stdout"] == "served", "{ended:?}");
        assert!(
            ended.json()["denials"].as_array().unwrap().iter().all(|it| it["remedy"].is_null())
        );
        renew(b"", TOKEN);
        assert!(hint(&exec()).contains("it is empty"));
        let mut passing =
            site.as_caller(provebox(lab, &["exec", &name, "--env", "TOKEN", "--", "true"]));
        passing.end().refused(&["TOKEN is a secret"]);
        provebox(lab, &["session", "stop", &name]).end().printed();
    }
}

#[test]
fn a_file_in_the_workspace_is_hidden_for_good_or_nothing_runs() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/token", TOKEN);
        let policy =
            lab.file("policy.toml", "[secrets.TOKEN]\nhosts = 'example.com'\nfile = 'token'");
        let waivers = ["--waive", "hide-in-write", "--waive", "protect-absent"];
        let mut command = run(&lab, backend, &waivers);
        let ended = command.arg("--policy").arg(policy).args(["-c", "cat token; echo ran"]).end();
        if backend.proves(Control::HideInWrite) && backend.proves(Control::ProtectAbsent) {
            assert_eq!(ended.printed(), "ran\n");
        } else {
            ended.refused(&["move it out of the write grants"]);
        }
    }
}

#[test]
fn a_file_that_is_renewed_by_changing_a_link_stays_hidden_or_is_not_used() {
    use std::os::unix::fs::symlink;
    let Some(site) = Site::start("true") else { return };
    let (lab, host) = (&site.lab, &site.hosts[0]);
    // The first is how Kubernetes lays out a volume.
    for (backend, (dir, link, is_hidden)) in
        backends().zip([("volume", "..data", true), ("plain", "current", false)])
    {
        let point = |version: &str| {
            lab.file(format!("home/{dir}/{version}/token"), TOKEN);
            symlink(version, lab.home.join("new")).unwrap();
            std::fs::rename(lab.home.join("new"), lab.home.join(dir).join(link)).unwrap();
        };
        point("1");
        symlink(format!("{link}/token"), lab.home.join(dir).join("token")).unwrap();
        let text = format!("secrets.TOKEN = {{ hosts = '{host}', file = '~/{dir}/token' }}");
        let policy = lab.file("policy.toml", text);
        let options = ["--policy", policy.to_str().unwrap()];
        let name = sessions::start_with(lab, backend, &options, |start| site.as_caller(start));
        point("2");
        let script = format!("{CURL} -f https://{host}/page && ! cat ~/{dir}/2/token");
        let ended = provebox(lab, &["exec", &name, "--json", "-c", &script]).end();
        provebox(lab, &["session", "stop", &name]).end().printed();
        match is_hidden {
            true => assert!(ended.status == 0 && ended.json()["stdout"] == "served", "{ended:?}"),
            false => assert!(hint(&ended).contains("which the command can read"), "{ended:?}"),
        }
    }
}
