//! What keeps a client from using up the caller.

use super::*;
use crate::budget::{Budget, Share};

const SHORT: Duration = Duration::from_millis(100);

#[test]
fn a_huge_head_is_refused() {
    let server = Server::web();
    let rig = Rig::new(allowing(&server.target));
    let headers = |size| format!(" HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(size));
    let direct = |size| rig.ask(format!("GET http://{}/{}", server.target, headers(size)));
    let tunnelled = |size| finish(rig.tunnel(&server.target), format!("GET /{}", headers(size)));
    assert!(direct(1 << 20).starts_with("HTTP/1.1 431") && !tunnelled(1 << 20).contains("served"));
    assert_eq!(server.heard().concat(), "");
    assert!(direct(32 << 10).ends_with("served") && tunnelled(32 << 10).ends_with("served"));
}

#[test]
fn a_client_that_says_too_little_is_dropped() {
    let rig = Rig::bounded(allowing("example.com"), |bounds| bounds.head = SHORT);
    for start in [&b""[..], b"GET http://example.com/ HTTP/1.1\r\n", &[5, 2, 0]] {
        let mut client = rig.connect();
        client.write_all(start).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn an_idle_tunnel_is_closed_and_a_busy_one_is_not() {
    let server = Server::echo();
    let rig = Rig::bounded(allowing(&server.target), |bounds| bounds.idle = SHORT * 10);
    let (mut idle, mut busy) = (rig.tunnel(&server.target), rig.tunnel(&server.target));
    idle.set_read_timeout(Some(SHORT / 10)).unwrap();
    let mut exchange = || busy.write_all(b"\0").and_then(|()| busy.read_exact(&mut [0])).unwrap();
    let deadline = std::time::Instant::now() + PATIENCE;
    while idle.read(&mut [0]).is_err() {
        assert!(std::time::Instant::now() < deadline);
        exchange();
    }
    std::thread::sleep(SHORT);
    exchange();
}

#[test]
fn a_connection_too_many_waits_its_turn() {
    let server = Server::echo();
    let rig = Rig::bounded(allowing(&server.target), |bounds| {
        bounds.share = Share::new(Budget::default(), 2)
    });
    let (first, _second) = (rig.tunnel(&server.target), rig.tunnel(&server.target));
    let mut third = rig.connect();
    write!(third, "CONNECT {} HTTP/1.1\r\n\r\n", server.target).unwrap();
    third.set_read_timeout(Some(SHORT)).unwrap();
    assert!(third.read(&mut [0]).is_err());
    drop(first);
    third.set_read_timeout(Some(PATIENCE)).unwrap();
    assert!(finish(third, "late").ends_with("late"));
}

#[test]
fn two_runs_share_one_budget_and_neither_can_cut_the_other_off() {
    let (server, budget) = (Server::echo(), Budget::default());
    let [greedy, modest] = [(); 2].map(|()| {
        Rig::bounded(allowing(&server.target), |it| it.share = Share::new(budget.clone(), 4))
    });
    let _hoard = [(); 4].map(|()| greedy.tunnel(&server.target));
    let _assured = [(); 2].map(|()| modest.tunnel(&server.target));
    let mut third = modest.connect();
    write!(third, "CONNECT {} HTTP/1.1\r\n\r\n", server.target).unwrap();
    third.set_read_timeout(Some(SHORT)).unwrap();
    assert!(third.read(&mut [0]).is_err());
    // A run gives its places back when it ends, though its clients still have their sockets.
    drop(greedy);
    third.set_read_timeout(Some(PATIENCE)).unwrap();
    assert!(finish(third, "late").ends_with("late"));
}
