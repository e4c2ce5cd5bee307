//! What passes through a tunnel, and what does not.

use super::*;
use crate::tls;

#[test]
fn large_amounts_pass_both_ways_at_once_and_unchanged() {
    let server = Server::echo();
    let rig = Rig::new(allowing(&server.target));
    std::thread::scope(|scope| {
        // More than there are pipes.
        for seed in 0..12 {
            let mut sent = vec![0; 3 << 20];
            fastrand::Rng::with_seed(seed).fill(&mut sent[1..]);
            let mut client = rig.tunnel(&server.target);
            let (mut writer, copy) = (client.try_clone().unwrap(), sent.clone());
            scope.spawn(move || {
                writer.write_all(&copy).and_then(|()| writer.shutdown(Shutdown::Write))
            });
            scope.spawn(move || {
                let mut received = Vec::new();
                client.read_to_end(&mut received).unwrap();
                assert!(received == sent, "{} bytes", received.len());
            });
        }
    });
}

#[test]
fn other_protocols_are_never_kept_waiting() {
    let server = Server::new(|peer| peer.stream.write_all(b"hi").and_then(|()| echo(peer)));
    let rig = Rig::new(allowing(&server.target));
    for message in ["PING", "GET key\r\n", "GET /", "SSH-2.0-x\r\n", "\n", "\0\0\0\x08", "\x16\x01"]
    {
        let (mut client, mut back) = (rig.tunnel(&server.target), vec![0; message.len()]);
        client.read_exact(&mut [0; 2]).unwrap();
        client.write_all(message.as_bytes()).unwrap();
        client.read_exact(&mut back).unwrap();
        assert_eq!(back, message.as_bytes());
    }
}

#[test]
fn a_tls_name_must_be_the_targets() {
    let server = Server::echo();
    let target = format!("localhost:{}", server.port);
    let rig = Rig::new(allowing(&target));
    let warning = [21, 3, 1, 0, 2, 1, 90];
    for hello in [
        tls::hello(&["example.com"], 999),
        tls::hello(&["example.com"], 1),
        tls::hello(&["localhost", "example.com"], 999),
        tls::hello(&["localhost\0.example.com"], 999),
        [&warning[..], &tls::hello(&["example.com"], 999)].concat(),
    ] {
        assert_eq!(finish(rig.tunnel(&target), hello).as_bytes(), tls::ACCESS_DENIED);
    }
    assert_eq!(server.heard().concat(), "");
    assert!(rig.denials()[0].starts_with("example.com:"), "{:?}", rig.denials());
    for hello in [tls::hello(&["LocalHost."], 7), tls::hello(&[], 999)] {
        assert_eq!(finish(rig.tunnel(&target), &hello), String::from_utf8_lossy(&hello));
    }
}

#[test]
fn every_host_header_in_a_tunnel_must_be_the_targets() {
    let server = Server::echo();
    let rig = Rig::new(allowing(&server.target));
    let foreign = "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n";
    let own = format!("POST / HTTP/1.1\r\nHost: {}\r\n", server.target);
    let length = foreign.len();
    let sized = format!("{own}Content-Length: {length}\r\n\r\n{foreign}");
    let chunked =
        format!("{own}Transfer-Encoding: chunked\r\n\r\n{length:x}\r\n{foreign}\r\n0\r\n\r\n");
    let fine = format!("{sized}{chunked}\r\n{own}Upgrade: x\r\n\r\n");
    assert_eq!(finish(rig.tunnel(&server.target), &fine), fine);

    let mut rng = fastrand::Rng::with_seed(6);
    for bad in [
        foreign.replace("example.com", "forbidden.test"),
        format!("{fine}\r\nget  /  HTTP/1.1\nhOST:forbidden.test\n\n"),
        format!("GET http://a.test/ HTTP/1.1\r\nHost: {}\r\nX: forbidden\r\n\r\n", server.target),
        format!("{own}Content-Length: 1\r\nTransfer-Encoding: chunked\r\nX: forbidden\r\n\r\n"),
    ] {
        let mut client = rig.tunnel(&server.target);
        let (first, rest) = bad.split_at(rng.usize(..12));
        client.write_all(first.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_millis(10));
        assert!(finish(client, rest).contains("HTTP/1.1 403"), "{bad}");
    }
    assert!(!server.heard().concat().contains("forbidden"));
}
