//! Real clients, which know of the proxy and its authority only from their environment.

use super::*;

/// It wants the token over HTTP/2, and echoes it in a trailer.
const HTTP2: &str = "
const fs = require('fs'), read = name => fs.readFileSync(name, 'utf8');
const server = require('http2').createSecureServer({key: read('site.key'), cert: read('site.pem'), allowHTTP1: true}, (request, answer) => {
    answer.writeHead(request.headers.authorization == 'Bearer ' + read('token').trim() ? 200 : 401);
    answer.addTrailers({seen: request.headers.authorization});
    request.on('end', () => answer.end(request.httpVersion + ' ')).resume();
}).listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
process.stdin.on('end', () => process.exit()).resume();";

/// The installation that `variable` names, or the system's.
fn installation(variable: &str) -> String {
    std::env::var(variable).unwrap_or("/usr".into())
}

/// `script` must print `expected` on every backend, which the site lets it do only with the token.
fn check(site: Option<Site>, options: &[&str], script: &str, expected: &str) {
    let Some(site) = site else { return };
    for backend in backends() {
        assert_eq!(site.with_secret(backend, options, script).printed().trim(), expected);
    }
}

#[test]
fn curl_over_both_versions_of_http() {
    let site = Site::of("node -v && curl -V | grep HTTP2", "node", ["-e", HTTP2]);
    let script = format!(
        r#"{CURL} -f --http1.1 $URL $URL && head -c 3000000 /dev/zero | {CURL} -f --http2 -D head -T - $URL/a &&
           {CURL} -fZ --no-progress-meter $URL $URL && grep -c "^seen: Bearer $TOKEN" head"#
    );
    check(site, &[], &script, "1.1 1.1 2.0 2.0 2.0 1");
}

#[test]
fn git_clones_and_pushes_with_basic_authentication() {
    let script = r#"git clone -q "https://me:$TOKEN@${URL#*//}/repo.git" && cd repo && cat file &&
        head -c 2000000 /dev/urandom > large && git add large &&
        git -c user.name=t -c user.email=t@example.com commit -qm large && git push -q &&
        test "$(git ls-remote origin HEAD | cut -f 1)" = "$(git rev-parse @)""#;
    check(Site::start("true"), &[], script, "cloned");
}

#[test]
fn pip() {
    let script = r#"python3 -m pip install -q --retries 0 --disable-pip-version-check --target . \
        --index-url "https://me:$TOKEN@${URL#*//}/simple" demo && python3 demo.py"#;
    // The host's settings may name other indexes.
    let options = ["--env", "PIP_CONFIG_FILE=/dev/null"];
    check(Site::start("python3 -m pip --version"), &options, script, "installed");
}

/// Python checks certificates strictly since 3.13. `PROVEBOX_TEST_PYTHON` names such an installation.
#[test]
fn httpx_and_urllib_on_a_strict_python() {
    let prefix = installation("PROVEBOX_TEST_PYTHON");
    let site = Site::start(&format!(
        "'{prefix}/bin/python3' -c 'import httpx, sys; assert sys.version_info >= (3, 13)'"
    ));
    let script = format!(
        r#"'{prefix}/bin/python3' -c 'if True:
            import httpx, os, urllib.request as u
            url, headers = os.environ["URL"] + "/page", {{"Authorization": "Bearer " + os.environ["TOKEN"]}}
            print(u.urlopen(u.Request(url, headers=headers)).read().decode(), httpx.get(url, headers=headers).text)'"#
    );
    check(site, &["--read", &prefix], &script, "served served");
}

#[test]
fn grpc_and_websocket() {
    let (prefix, program) = (installation("PROVEBOX_TEST_PYTHON"), include_str!("streams.py"));
    let python = format!("{prefix}/bin/python3");
    let site =
        Site::of(&format!("'{python}' -c 'import grpc, websockets'"), &python, ["-c", program]);
    let Some(Site { lab, hosts, .. }) = &site else { return };
    let script = format!("'{python}' {:?} {}", lab.file("ws/streams.py", program), hosts.join(" "));
    check(site, &["--read", &prefix], &script, "talked");
}

#[test]
fn nodes_fetch() {
    let prefix = installation("PROVEBOX_TEST_NODE");
    let site = Site::start(&format!("'{prefix}/bin/node' --use-env-proxy -e 0"));
    let fetch = r#"const {URL: url, TOKEN} = process.env;
        fetch(url + "/page", {headers: {authorization: TOKEN}}).then(it => it.text()).then(console.log)"#;
    let script = format!("'{prefix}/bin/node' -e '{fetch}'");
    if let Some((site, backend)) = site.as_ref().zip(backends().next()) {
        let doubting = format!("NODE_EXTRA_CA_CERTS= {script}");
        let ended = site.with_secret(backend, &["--json", "--read", &prefix], &doubting);
        assert!(hint(&ended).contains("did not accept"), "{ended:?}");
    }
    check(site, &["--read", &prefix], &script, "served");
}

#[test]
fn the_jvm() {
    const PROGRAM: &str = r#"
        import java.net.*;
        class Get {
            public static void main(String[] args) throws Exception {
                // For a proxy on the host's loopback.
                Authenticator.setDefault(new Authenticator() {
                    protected PasswordAuthentication getPasswordAuthentication() {
                        var password = System.getProperty("https.proxyPassword").toCharArray();
                        return new PasswordAuthentication(System.getProperty("https.proxyUser"), password);
                    }
                });
                var connection = URI.create(System.getenv("URL") + "/page").toURL().openConnection();
                connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
                connection.getInputStream().transferTo(System.out);
            }
        }"#;
    let Some(site) = Site::start("javac -version") else { return };
    site.lab.file("ws/Get.java", PROGRAM);
    crate::on_host(&site.lab, "javac Get.java");
    let script = format!("java -cp {:?} Get", site.lab.ws);
    check(Some(site), &[], &script, "served");
}
