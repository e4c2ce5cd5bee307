//! Going on through the caller's own proxy.

use super::*;

fn behind(variables: &[(&str, &str)], policy: Policy) -> Rig {
    Rig::with(&routes(policy, variables), |_| {})
}

#[test]
fn requests_and_tunnels_go_through_it_with_its_login() {
    let upstream = Server::new(|peer| {
        let is_tunnel = head(peer).starts_with("CONNECT");
        peer.stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")?;
        if is_tunnel { echo(peer) } else { Ok(()) }
    });
    let url = format!("http://me:p%40ss@{}/", upstream.target);
    let rig = behind(&[("HTTPS_PROXY", &url), ("http_proxy", &url)], allowing("*.example.com"));
    assert!(rig.get("example.org").starts_with("HTTP/1.1 403"));
    assert!(rig.get("local.example.com").contains("not public"));
    assert!(rig.ask("TRACE http://a.example.com/ HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert_eq!(upstream.heard().concat(), "");

    assert!(rig.get("A.example.com").ends_with("hi"));
    assert_eq!(finish(rig.tunnel("b.example.com:443"), "\0"), "hi\0");
    let heard = upstream.heard().concat();
    assert!(heard.starts_with("GET http://a.example.com/ HTTP/1.1\r\n"), "{heard}");
    assert!(heard.contains("CONNECT b.example.com:443 "), "{heard}");
    assert_eq!(heard.matches("Basic bWU6cEBzcw==").count(), 2, "{heard}");
}

#[test]
fn it_may_speak_socks() {
    let upstream = Server::new(|peer| {
        for (size, answer) in
            [(4, &[5, 2][..]), (7, &[1, 0]), (18, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])]
        {
            peer.read_exact(&mut vec![0; size])?;
            peer.stream.write_all(answer)?;
        }
        echo(peer)
    });
    let url = format!("socks5h://me:pw@{}", upstream.target);
    let rig = behind(&[("ALL_PROXY", &url)], allowing("example.com:22"));
    assert_eq!(finish(rig.tunnel("example.com:22"), "ssh"), "ssh");
    assert!(upstream.heard()[0].ends_with("\x02me\x02pw\x05\x01\0\x03\x0bexample.com\0\x16ssh"));
}

#[test]
fn loopback_and_no_proxy_go_past_it_and_its_refusal_is_explained() {
    let server = Server::web();
    let upstream = Server::new(|peer| {
        head(peer);
        peer.stream.write_all(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
    });
    let name = format!("local.example:{}", server.port);
    let policy = allowing("example.com").allow_host(&name).allow_host(&server.target);
    let rig = behind(&[("all_proxy", &upstream.target), ("no_proxy", "a.test, .example")], policy);
    assert!(rig.get(&name).ends_with("served") && rig.get(&server.target).ends_with("served"));
    assert_eq!(upstream.heard(), [""; 0]);
    for answer in [rig.get("example.com"), rig.ask("CONNECT example.com:443 HTTP/1.1\r\n\r\n")] {
        assert!(answer.starts_with("HTTP/1.1 502") && answer.contains("$all_proxy"), "{answer}");
    }
}

#[test]
fn one_that_cannot_be_used_stops_the_run_and_keeps_its_password() {
    let routes = routes(allowing("example.com"), &[("https_proxy", "https://me:hunter2@a.test")]);
    let error = Egress::on_host(&routes, DenialLog::default()).err().unwrap().to_string();
    assert!(error.contains("$https_proxy") && !format!("{error}{routes:?}").contains("hunter2"));
}
