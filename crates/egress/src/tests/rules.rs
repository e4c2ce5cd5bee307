//! Who is served, and which targets.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn every_protocol_reaches_what_is_allowed_and_nothing_else() {
    let (allowed, other) = (Server::web(), Server::web());
    let rig = Rig::new(allowing(&allowed.target));
    for (server, works) in [(&allowed, true), (&other, false)] {
        let request = "GET / HTTP/1.0\r\n\r\n";
        let answers = [
            rig.get(&server.target),
            rig.get(&format!("0x7f.1:{}", server.port)),
            rig.ask(format!("CONNECT {} HTTP/1.0\r\n\r\n{request}", server.target)),
            rig.ask([socks("127.0.0.1", server.port), request.into()].concat()),
        ];
        assert_eq!(answers.each_ref().map(|it| it.ends_with("served")), [works; 4], "{answers:?}");
    }
    assert_eq!(other.heard(), [""; 0]);
    assert_eq!(rig.denials(), [format!("{0} --allow-host {0}", other.target)]);
    let answer = rig.get(&other.target);
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 403")
            && body.contains(&format!("--allow-host {}", other.target)),
        "{answer}"
    );
}

#[test]
fn a_name_that_is_not_allowed_is_never_looked_up() {
    let rig = Rig::new(allowing("*.example.com").deny_host("no.example.com"));
    for host in ["secret.example.org", "NO.example.com.", "0177.0.0.1", "a.example.com@b.test"] {
        assert!(rig.get(host).starts_with("HTTP/1.1 403"), "{host}");
    }
    assert!(rig.get("A.example.com.").starts_with("HTTP/1.1 502"));
    assert_eq!(*rig.lookups.lock().unwrap(), ["a.example.com"]);
    assert_eq!(
        rig.denials()[..2],
        [
            "secret.example.org:80 --allow-host secret.example.org",
            "no.example.com:80 remove --deny-host no.example.com"
        ]
    );
}

#[test]
fn a_name_leads_to_loopback_only_if_that_is_allowed_too() {
    let server = Server::web();
    let (name, localhost) =
        (format!("local.example:{}", server.port), format!("localhost:{}", server.port));
    let alone = Rig::new(allowing(&name));
    let elsewhere = Rig::new(allowing(&name).allow_host("127.0.0.1:1"));
    let denied = Rig::new(allowing(&name).allow_host(&localhost).deny_host("127.0.0.1"));
    for rig in [&alone, &elsewhere, &denied] {
        assert!(rig.get(&name).starts_with("HTTP/1.1 403"));
    }
    assert!(denied.get(&localhost).starts_with("HTTP/1.1 403"));
    assert_eq!(alone.denials(), [format!("{name} --allow-host {}", server.target)]);
    assert_eq!(server.heard(), [""; 0]);
    for address in [&server.target, &localhost] {
        let rig = Rig::new(allowing(&name).allow_host(address));
        assert!(rig.get(&name).ends_with("served"));
        assert_eq!(rig.lookups.lock().unwrap().len(), 1);
    }
}

#[test]
fn the_callback_is_asked_once_and_only_about_what_no_rule_names() {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    let [yes, no, broken, denied] = [(); 4].map(|()| Server::web());
    let ports = (yes.port, broken.port);
    let rig = Rig::new(Policy::default().deny_host(&denied.target).on_unlisted_host(
        move |_, port| async move {
            ASKED.fetch_add(1, Ordering::SeqCst);
            tokio::time::sleep(Duration::from_millis(20)).await;
            assert_ne!(port, ports.1, "this callback is meant to panic");
            port == ports.0
        },
    ));
    std::thread::scope(|scope| {
        for (server, works) in
            [(&yes, true), (&no, false), (&broken, false), (&denied, false)].repeat(3)
        {
            let rig = &rig;
            scope.spawn(move || assert_eq!(rig.get(&server.target).contains(" 403 "), !works));
        }
    });
    assert_eq!((ASKED.load(Ordering::SeqCst), rig.denials().len()), (3, 3));
    assert_eq!([&yes, &no, &broken, &denied].map(|server| server.heard().len()), [3, 0, 0, 0]);
    // Approving a name says nothing of the address behind it.
    assert!(rig.get(&format!("local.example:{}", yes.port)).contains("not public"));
}

#[test]
fn on_the_hosts_loopback_only_the_secret_opens_it() {
    use base64::Engine;
    let (server, port) = (Server::web(), Server::web());
    let routes = routes(allowing(&server.target).allow_port(port.port), &[]);
    let start = || {
        let denials = DenialLog::default();
        let (egress, proxy) = Egress::on_host(&routes, denials.clone()).unwrap().unwrap();
        Rig { proxy, denials, lookups: Arc::default(), _egress: egress }
    };
    let (rig, another) = (start(), start());
    let [secret, anothers] = [&rig, &another].map(|rig| rig.proxy.secret.clone().unwrap());
    let ask = |password: &str, server: &Server| {
        let login =
            base64::engine::general_purpose::STANDARD.encode(format!("provebox:{password}"));
        let by_http = format!(
            "GET http://{}/ HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n",
            server.target
        );
        let greeting = [&[5, 1, 2, 1, 1, b'p', password.len() as u8], password.as_bytes()].concat();
        let by_socks =
            [&greeting, &socks("127.0.0.1", server.port)[3..], b"GET / HTTP/1.0\r\n\r\n"];
        [rig.ask(by_http), rig.ask(by_socks.concat())].map(|answer| answer.ends_with("served"))
    };
    for wrong in ["", &secret[..31], &format!("{secret}0"), &anothers] {
        assert_eq!(ask(wrong, &server), [false; 2], "{wrong}");
    }
    assert!(rig.get("example.com").starts_with("HTTP/1.1 407"));
    assert_eq!(rig.ask(socks("127.0.0.1", server.port)), "\u{5}\u{fffd}");
    assert_eq!((server.heard().len(), rig.denials().len()), (0, 0));
    assert_eq!([ask(&secret, &server), ask(&secret, &port)], [[true; 2]; 2]);
    assert!(!server.heard().concat().to_lowercase().contains("authorization"));
}

#[test]
fn the_variables_name_the_proxy_and_keep_what_the_user_set() {
    let announced = |rules, env: &[(&str, &str)]| {
        let routes = routes(allowing(rules).allow_port(61_080), &[]);
        let mut env = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
        Proxy::inside(&routes).unwrap().announce(&routes, &mut env);
        move |name: &str| env[std::ffi::OsStr::new(name)].to_str().unwrap().to_owned()
    };
    let var = announced("example.com", &[("JAVA_TOOL_OPTIONS", "-Xmx1g")]);
    assert_eq!(["http_proxy", "HTTPS_PROXY", "all_proxy"].map(&var), ["http://127.0.0.1:61081"; 3]);
    assert_eq!(
        [var("ALL_PROXY"), var("NO_PROXY")],
        ["socks5h://127.0.0.1:61081", "localhost,127.0.0.1,::1"]
    );
    assert!(var("JAVA_TOOL_OPTIONS").ends_with("-Dhttps.proxyPort=61081 -Xmx1g"));
    assert_eq!(announced("localhost:1", &[])("no_proxy"), "");
    assert_eq!(announced("example.com", &[("NO_PROXY", "mine")])("no_proxy"), "mine");
}
