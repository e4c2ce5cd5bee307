//! Plain HTTP.

use super::*;

#[test]
fn each_request_of_a_connection_is_judged_and_goes_to_its_own_server() {
    let [a, b, other] = [(); 3].map(|()| Server::web());
    let rig = Rig::new(allowing(&a.target).allow_host(&b.target));
    let requests =
        [&a, &a, &other, &b].map(|it| format!("GET http://{}/x?y HTTP/1.1\r\n\r\n", it.target));
    let answers = rig.ask(requests.concat());
    let codes: Vec<&str> = answers.split("HTTP/1.1 ").skip(1).map(|it| &it[..3]).collect();
    assert_eq!(codes, ["200", "200", "403", "200"]);
    let request = |it: &Server| format!("GET /x?y HTTP/1.1\r\nhost: {}\r\n\r\n", it.target);
    assert_eq!([a.heard(), b.heard()], [[request(&a).repeat(2)], [request(&b)]]);
    assert_eq!(other.heard(), [""; 0]);
}

#[test]
fn a_host_header_for_another_site_is_refused() {
    let server = Server::web();
    let rig = Rig::new(allowing(&server.target));
    let own = format!("Host: {}\r\n", server.target);
    for hosts in [
        "Host: example.com\r\n",
        &format!("{own}Host: example.com\r\n"),
        "Host: 127.0.0.1:1\r\n",
        "Host: a b\r\n",
    ] {
        let answer = rig.ask(format!("GET http://{}/ HTTP/1.1\r\n{hosts}\r\n", server.target));
        assert!(answer.starts_with("HTTP/1.1 403"), "{answer}");
    }
    assert_eq!(server.heard(), [""; 0]);
    assert!(rig.denials()[0].starts_with(&format!("example.com:{} --allow-host", server.port)));
}

#[test]
fn bodies_and_headers_arrive_but_for_those_of_the_hop() {
    let server = Server::new(|peer| {
        head(peer);
        head(peer);
        peer.stream.write_all(
            b"HTTP/1.0 201 Made\r\nX-Mixed-Case: 1\r\nKeep-Alive: x\r\n\r\nuntil the end",
        )
    });
    let answer = Rig::new(allowing(&server.target)).ask(format!(
        "POST http://{} HTTP/1.1\r\nX-Kept: 1\r\nConnection: X-Hop, Transfer-Encoding\r\nX-Hop: 1\r\n\
         Proxy-Connection: x\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
        server.target
    ));
    let heard = server.heard().concat();
    assert!(
        heard.starts_with("POST / HTTP/1.1\r\n") && heard.ends_with("\r\n4\r\nbody\r\n0\r\n\r\n"),
        "{heard}"
    );
    assert!(
        heard.contains("X-Kept: 1") && !heard.contains("Hop") && !heard.contains("Proxy"),
        "{heard}"
    );
    assert!(answer.starts_with("HTTP/1.1 201 Made\r\nX-Mixed-Case: 1\r\n"), "{answer}");
    assert!(answer.contains("until the end") && !answer.contains("Keep-Alive"), "{answer}");
}

#[test]
fn an_answer_that_is_cut_short_does_not_look_whole() {
    let server = Server::new(|peer| {
        head(peer);
        peer.stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
    });
    let answer = Rig::new(allowing(&server.target)).get(&server.target);
    assert!(server.heard().len() == 1 && !answer.ends_with("0\r\n\r\n"), "{answer}");
}

#[test]
fn a_websocket_becomes_a_tunnel() {
    let server = Server::new(|peer| {
        head(peer);
        peer.stream.write_all(
            b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi ",
        )?;
        echo(peer)
    });
    let rig = Rig::new(allowing(&server.target));
    let mut client = rig.connect();
    write!(
        client,
        "GET http://{}/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
        server.target
    )
    .unwrap();
    assert!(head(&mut client).starts_with("HTTP/1.1 101"));
    assert_eq!(finish(client, "frame"), "hi frame");
}

#[test]
fn what_is_no_proxy_request_gets_an_error_and_no_connection() {
    let server = Server::web();
    let (rig, target) = (Rig::new(allowing(&server.target)), &server.target);
    for request in [
        format!("GET / HTTP/1.1\r\nHost: {target}\r\n\r\n"),
        format!("GET https://{target}/ HTTP/1.1\r\n\r\n"),
        "\u{4}\u{1}nonsense\r\n\r\n".to_owned(),
    ] {
        assert!(rig.ask(&request).starts_with("HTTP/1.1 400"), "{request}");
    }
    let mut bind = socks("127.0.0.1", server.port);
    bind[4] = 2;
    assert_eq!(rig.ask(bind).as_bytes()[3], 7);
    assert_eq!(server.heard(), [""; 0]);
}
