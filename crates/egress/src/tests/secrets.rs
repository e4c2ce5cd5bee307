//! Hosts whose requests are read. Real clients and servers are in the CLI's tests.

use std::sync::atomic::{AtomicUsize, Ordering};

use provebox_core::Secret;
use provebox_core::hosts::{Name, RequestPath};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use tempfile::TempDir;

use super::*;
use crate::authority::Authority;
use crate::cryptography;

const VALUE: &str = "tok_0123456789abcdef";
const HOST: &str = "api.example.com";

/// A caller whose own proxy plays `HOST` too, and answers each request with itself.
struct Caller {
    host: Host,
    /// The heads of all requests, the CONNECTs too.
    heard: Arc<Mutex<String>>,
    _dir: TempDir,
}

impl Caller {
    fn new() -> Self {
        let (dir, heard) =
            (tempfile::tempdir_in("/var/tmp").unwrap(), Arc::<Mutex<String>>::default());
        let made = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
        crate::trust::write(dir.path(), made.cert.der(), &Vec::new()).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions();
        let config = config
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.into()], key.into());
        let (config, listener) =
            (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let env = [
            ("https_proxy".into(), listener.local_addr().unwrap().to_string().into()),
            ("SSL_CERT_FILE".into(), dir.path().join("bundle.pem").into()),
        ];
        let log = Arc::clone(&heard);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let connect = head(&mut stream);
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                let mut tls =
                    StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), stream);
                let request = head(&mut tls);
                log.lock().unwrap().extend([&*connect, &request]);
                let length = match request.starts_with("GET /unsized") {
                    true => String::new(),
                    false if request.contains(" /packed ") => "Content-Encoding: gzip\r\n".into(),
                    false => format!("Content-Length: {}\r\n", request.len()),
                };
                // Like many servers, it then closes without a word in TLS.
                let _ =
                    tls.write_all(format!("HTTP/1.0 200 OK\r\n{length}\r\n{request}").as_bytes());
            }
        });
        let host =
            Host { env: env.into(), state_dir: Some(dir.path().join("state")), ..Host::default() };
        Caller { host, heard, _dir: dir }
    }

    fn heard(&self) -> String {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

/// A client of `name` that trusts only the run's authority.
fn client(routes: &Routes, name: &'static str) -> ClientConnection {
    let mut store = RootCertStore::empty();
    let file = routes.inspection.directory.join("authority.pem");
    store.add(CertificateDer::from_pem_file(file).unwrap()).unwrap();
    let config =
        ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(store).with_no_client_auth();
    ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap()
}

/// Sends a request that has no body on a kept connection, and returns the whole answer.
fn exchange(stream: &mut (impl Read + Write), request: &str) -> String {
    stream.write_all(format!("{request}\r\n\r\n").as_bytes()).unwrap();
    let head = head(stream);
    let length = head
        .lines()
        .find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).unwrap();
    head + str::from_utf8(&body).unwrap()
}

#[test]
fn a_callback_renews_the_value_on_one_connection_through_the_callers_proxy() {
    let (caller, calls) = (Caller::new(), AtomicUsize::new(0));
    let secret =
        Secret::new("T").host(HOST).callback(move || match calls.fetch_add(1, Ordering::SeqCst) {
            0 | 1 => Ok(VALUE.into()),
            2 => Ok("a-longer-value-of-another-kind\n".into()),
            3 => Err(std::io::Error::other("the vault is shut")),
            _ => panic!("on purpose"),
        });
    let routes = routes_on(Policy::default().secret(secret), &caller.host);
    let (rig, placeholder) =
        (Rig::with(&routes, |_| {}), &routes.inspection.secrets[0].placeholder);
    let mut tls = StreamOwned::new(client(&routes, HOST), rig.tunnel("api.example.com:443"));
    let request = format!("GET / HTTP/1.1\r\nAuthorization: Bearer {placeholder}");
    for value in [VALUE, "a-longer-value-of-another-kind"] {
        let (answer, heard) = (exchange(&mut tls, &request), caller.heard());
        assert!(heard.starts_with("CONNECT api.example.com:443 "), "{heard}");
        assert!(heard.contains(&format!("Bearer {value}\r\n")), "{heard}");
        assert!(
            answer.contains(&format!("Bearer {placeholder}")) && !answer.contains(value),
            "{answer}"
        );
    }
    for _ in 0..2 {
        let answer = exchange(&mut tls, &request);
        assert!(answer.starts_with("HTTP/1.1 403") && !answer.contains("vault"), "{answer}");
    }
    assert!(rig.denials()[0].ends_with("the vault is shut") && caller.heard().is_empty());
    assert!(exchange(&mut tls, "GET / HTTP/1.1").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_value_comes_back_in_no_alignment_of_base64() {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    let caller = Caller::new();
    let routes =
        routes_on(Policy::default().secret(Secret::new("T").host(HOST).value(VALUE)), &caller.host);
    let (rig, placeholder) =
        (Rig::with(&routes, |_| {}), &routes.inspection.secrets[0].placeholder);
    let mut tls = StreamOwned::new(client(&routes, HOST), rig.tunnel("api.example.com:443"));
    for user in ["", "a", "ab"] {
        let [real, fake] = [VALUE, placeholder].map(|it| STANDARD.encode(format!("{user}:{it}")));
        // As a host would show it that had kept the header from an earlier run.
        let answer = exchange(&mut tls, &format!("GET / HTTP/1.1\r\nX-Kept: {real}"));
        assert!(answer.contains(&fake[5..fake.len() - 4]), "{answer}");
        caller.heard();
        let answer = exchange(&mut tls, &format!("GET / HTTP/1.1\r\nAuthorization: Basic {fake}"));
        assert!(caller.heard().contains(&real) && answer.contains(&fake), "{answer}");
    }
    let [real, fake] = [VALUE, placeholder].map(|it| STANDARD.encode(format!("{it}:{it}")));
    let answer = exchange(&mut tls, &format!("GET / HTTP/1.1\r\nAuthorization: Basic {fake}"));
    assert!(caller.heard().contains(&real) && answer.contains(&fake), "{answer}");
    let huge = STANDARD.encode(format!("{}:{placeholder}", "a".repeat(2000)));
    exchange(&mut tls, &format!("GET / HTTP/1.1\r\nAuthorization: Basic {huge}"));
    assert!(caller.heard().contains(&huge));
}

#[test]
fn a_compressed_answer_is_withheld_only_if_it_has_a_body() {
    let caller = Caller::new();
    let routes =
        routes_on(Policy::default().secret(Secret::new("T").host(HOST).value(VALUE)), &caller.host);
    let (rig, placeholder) =
        (Rig::with(&routes, |_| {}), &routes.inspection.secrets[0].placeholder);
    for (method, status) in [("HEAD", " 200 "), ("GET", " 403 ")] {
        let mut tls = StreamOwned::new(client(&routes, HOST), rig.tunnel("api.example.com:443"));
        let request = format!("{method} /packed HTTP/1.1\r\nAuthorization: Bearer {placeholder}");
        let answer = exchange(&mut tls, &request);
        assert!(answer.contains(status) && !answer.contains(VALUE), "{answer}");
    }
}

#[test]
fn a_header_that_the_proxy_replaces_cannot_carry_a_secret() {
    for header in ["Proxy-Authorization", "Accept-Encoding"] {
        let error = Secret::new("T").host(HOST).header(header).check().unwrap_err();
        assert!(error.to_string().contains("no header that can carry it"), "{error}");
    }
}

#[test]
fn an_answer_may_end_with_its_connection() {
    let caller = Caller::new();
    let routes = routes_on(Policy::default().allow_http(format!("GET {HOST}/**")), &caller.host);
    let rig = Rig::with(&routes, |_| {});
    let mut tls = StreamOwned::new(client(&routes, HOST), rig.tunnel("api.example.com:443"));
    tls.write_all(b"GET /unsized HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    let mut answer = String::new();
    let ended = tls.read_to_string(&mut answer);
    assert!(answer.contains("GET /unsized") && answer.ends_with("\r\n0\r\n\r\n"), "{ended:?}");
}

#[test]
#[cfg(unix)]
fn a_command_cannot_add_to_the_callers_directory_of_roots() {
    let mut caller = Caller::new();
    let [roots, ws] = [(); 2].map(|()| tempfile::tempdir_in("/var/tmp").unwrap());
    let real = caller.host.env.insert("SSL_CERT_FILE".into(), roots.path().join("none").into());
    std::fs::write(roots.path().join("none"), "").unwrap();
    std::os::unix::fs::symlink(ws.path().join("ca.pem"), roots.path().join("0123abcd.0")).unwrap();
    caller.host.env.insert("SSL_CERT_DIR".into(), roots.path().into());
    std::fs::copy(real.unwrap(), ws.path().join("ca.pem")).unwrap();
    let policy = Policy::default().allow_http(format!("GET {HOST}/**"));
    for (policy, status) in [(policy.clone(), "200"), (policy.write(ws.path()), "403")] {
        let routes = routes_on(policy, &caller.host);
        let rig = Rig::with(&routes, |_| {});
        let mut tls = StreamOwned::new(client(&routes, HOST), rig.tunnel("api.example.com:443"));
        assert_eq!(&exchange(&mut tls, "GET / HTTP/1.1")[9..12], status);
    }
}

#[test]
fn a_body_that_a_host_may_not_read_ends_its_connection() {
    let (caller, server) = (Caller::new(), Server::web());
    let policy = Policy::default().allow_http(format!("* {}/open", server.target));
    let rig = Rig::with(&routes_on(policy, &caller.host), |_| {});
    for (method, closes) in [("POST", false), ("GET", true)] {
        let request = format!("{method} /open HTTP/1.1\r\nContent-Length: 4\r\n\r\n");
        exchange(&mut rig.tunnel(&server.target), &request);
        let heard = server.heard().pop().unwrap().to_lowercase();
        assert_eq!(heard.contains("connection: close"), closes, "{heard}");
    }
}

#[test]
fn the_value_shows_in_no_debug_output_and_is_not_packed() {
    let policy = Policy::workspace("/usr").secret(Secret::new("T").host(HOST).value(VALUE));
    let (caller, packed) = (Caller::new(), policy.pack());
    let shown = format!("{policy:?} {:?}", routes_on(policy.clone(), &caller.host));
    assert!(
        !shown.contains(&VALUE[4..]) && !String::from_utf8_lossy(&packed).contains(&VALUE[4..])
    );
    let error =
        provebox_core::resolve(&Policy::unpack(&packed).unwrap(), &caller.host).unwrap_err();
    assert!(error.to_string().contains("give it again"), "{error}");
}

#[test]
fn the_authority_vouches_for_no_other_host() {
    let caller = Caller::new();
    for (rule, good, bad) in [
        ("*.example.com", HOST, ["example.org", "127.0.0.1"]),
        ("127.0.0.1", "127.0.0.1", [HOST, "127.0.0.2"]),
    ] {
        let routes = routes_on(Policy::default().allow_http(format!("GET {rule}/")), &caller.host);
        let authority = Authority::new(&routes.inspection).unwrap();
        let is_trusted = |name| {
            let config = authority.server(&Name::parse(name).unwrap()).unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut ours = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let mut server = ServerConnection::new(config.into()).unwrap();
            std::thread::spawn(move || server.complete_io(&mut listener.accept().unwrap().0));
            client(&routes, name).complete_io(&mut ours).is_ok()
        };
        assert!(is_trusted(good) && !bad.into_iter().any(is_trusted), "{rule}");
    }
}

/// Where the laxest server would take `path` to lead.
fn lax(path: &str) -> Vec<String> {
    let decode =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut segments = Vec::new();
    for segment in decode(&decode(path)).split(['/', '\\']) {
        match segment.split(';').next().unwrap().trim_end() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name.to_owned()),
        }
    }
    segments
}

#[test]
fn the_path_that_was_checked_is_the_path_that_is_sent() {
    const PIECES: &str =
        "/ / / / a a %61 b . .. %2e %2E %2f %252e %252f %5c \\ ; %3b %20 % * %2A é ? #";
    let (pieces, server) = (Vec::from_iter(PIECES.split(' ')), Server::web());
    let (caller, target) = (Caller::new(), &server.target);
    let rules = ["a/**", "b/*/a"].map(|path| format!("GET {target}/{path}"));
    let routes =
        routes_on(rules.into_iter().fold(Policy::default(), Policy::allow_http), &caller.host);
    let (rig, mut rng, mut sent) = (Rig::with(&routes, |_| {}), fastrand::Rng::with_seed(16), 0);
    for round in 0..1500 {
        let mut path = ["/a/", "/a", "/b/", "/"][rng.usize(..4)].to_owned();
        path.extend((0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]));
        path += ["", "/a"][rng.usize(..2)];
        let before = server.heard().concat().len();
        let answer = match round % 2 {
            0 => exchange(&mut rig.connect(), &format!("GET http://{target}{path} HTTP/1.1")),
            _ => exchange(&mut rig.tunnel(target), &format!("GET {path} HTTP/1.1")),
        };
        let heard = server.heard().concat().split_off(before);
        assert_eq!(answer.starts_with("HTTP/1.1 200"), !heard.is_empty(), "{path}: {answer}");
        let Some(got) = heard.split([' ', '?']).nth(1) else { continue };
        let checked = RequestPath::parse(path.split(['?', '#']).next().unwrap()).unwrap();
        assert_eq!((got, RequestPath::parse(got)), (&*checked.to_string(), Ok(checked.clone())));
        let led = lax(got);
        assert!(
            led[0] == "a" || led.len() == 3 && [&led[0], &led[2]] == ["b", "a"],
            "{path}: {led:?}"
        );
        sent += 1;
    }
    assert!((200..1000).contains(&sent), "{sent}");
}

#[test]
fn a_host_with_rules_gets_nothing_that_they_do_not_allow() {
    let (caller, server) = (Caller::new(), Server::web());
    let target = &server.target;
    let policy = allowing(target).allow_http("GET 127.0.0.1/open");
    let rig = Rig::with(&routes_on(policy, &caller.host), |_| {});
    for request in [
        "DELETE /open HTTP/1.1",
        "GET /open HTTP/1.1\r\nX-HTTP-Method-Override: DELETE",
        "GET /open HTTP/1.1\r\nX_HTTP_Method_Override: DELETE",
        "GET /open HTTP/1.1\r\nHost: other.example",
        "GET http://other.example/open HTTP/1.1",
        "OPTIONS * HTTP/1.1",
        &format!("CONNECT {target} HTTP/1.1"),
    ] {
        let answer = exchange(&mut rig.tunnel(target), request);
        assert!(answer.starts_with("HTTP/1.1 403"), "{request}: {answer}");
    }
    finish(rig.tunnel(target), "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    finish(rig.tunnel(target), "SSH-2.0-x\r\n");
    assert_eq!(server.heard().concat(), "");
    assert!(rig.denials().iter().any(|it| it.contains("takes only HTTP")), "{:?}", rig.denials());

    let mut kept = rig.tunnel(target);
    let hiding = "GET /open HTTP/1.1\r\nUpgrade: h2c\r\nConnection: Upgrade";
    assert!(exchange(&mut kept, hiding).ends_with("served"));
    assert!(exchange(&mut kept, "GET /closed HTTP/1.1").starts_with("HTTP/1.1 403"));
    assert_eq!(
        server.heard().concat().to_lowercase(),
        format!("get /open http/1.1\r\nhost: {target}\r\n\r\n")
    );
}
