//! `allow_port`, `publish` and `allow_socket`.

use std::io::Read;
use std::net::TcpStream;
use std::os::unix::net::UnixListener;

use provebox::Status;
use provebox_tests::{Lab, eventually, skip};

use super::*;

#[test]
fn an_allowed_port_is_reached_directly_and_no_other() {
    let lab = Lab::default();
    for backend in backends() {
        let (allowed, other) = (Web::new(), Web::new());
        let script = format!("curl -sS {} {}; echo $http_proxy", allowed.host, other.host);
        let outcome = sh(backend, lab.policy().allow_port(allowed.port), &script);
        assert_eq!(outcome.denials[0].hint, format!("--allow-port {}", other.port));
        assert_eq!((printed(outcome), other.visits()), ("served\n".into(), 0));
    }
}

#[test]
fn what_a_command_sends_as_it_ends_is_delivered() {
    let lab = Lab::default();
    for backend in backends() {
        let (listener, port) = listen();
        let sizes = std::thread::spawn(move || {
            let size =
                |mut client: TcpStream| std::io::copy(&mut client, &mut std::io::sink()).unwrap();
            listener.incoming().flatten().take(20).map(size).sum::<u64>()
        });
        let send = format!(
            "import os, socket\nall = [socket.create_connection(('127.0.0.1', {port})) for _ in range(20)]\n\
             for one in all: one.sendall(bytes(300000))\nos._exit(0)"
        );
        lab.file("ws/send.py", send);
        printed(sh(backend, lab.policy().allow_port(port), "python3 send.py"));
        eventually("all has arrived", || sizes.is_finished());
        assert_eq!(sizes.join().unwrap(), 20 * 300_000);
    }
}

#[test]
fn a_published_port_is_served_while_the_run_lasts() {
    let (lab, (taken, port)) = (Lab::default(), listen());
    for backend in backends().filter(|backend| !["landlock", "seatbelt"].contains(&&*backend.name))
    {
        let outcome = sh(backend, lab.policy().publish(port), "touch ran");
        assert!(
            !outcome.started && outcome.to_string().contains(&format!("--publish {port}")),
            "{outcome}"
        );
        assert_eq!(lab.text("ws/ran"), None);
    }
    drop(taken);
    let serve = format!(
        "import socket\nsocket.create_server(('127.0.0.1', {port})).accept()[0].sendall(bytes(5 << 20))"
    );
    lab.file("ws/serve.py", serve);
    for backend in backends() {
        std::thread::scope(|scope| {
            let run = scope.spawn(|| sh(backend, lab.policy().publish(port), "python3 serve.py"));
            let mut answer = Vec::new();
            eventually("it answers", || {
                let _ = TcpStream::connect(("127.0.0.1", port))
                    .and_then(|mut it| it.read_to_end(&mut answer));
                !answer.is_empty() || run.is_finished()
            });
            printed(run.join().unwrap());
            assert_eq!(answer.len(), 5 << 20);
        });
        eventually("the port is free", || TcpListener::bind(("127.0.0.1", port)).is_ok());
    }
}

#[test]
fn one_socket_is_reached_wherever_it_is_and_not_its_neighbour() {
    // No sandbox shows the host's /tmp unasked.
    for lab in [Lab::default(), Lab::under("/tmp")] {
        let listeners = ["a", "b"].map(|name| UnixListener::bind(lab.out.join(name)).unwrap());
        listeners.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        let script = "python3 -c 'import socket\nfor name in \"ab\": socket.socket(socket.AF_UNIX).connect_ex(\"../out/\" + name)'";
        for backend in provebox_tests::backends() {
            let outcome = sh(backend, lab.policy().allow_socket(lab.out.join("a")), script);
            if outcome.status == Status::Refused && outcome.to_string().contains("--allow-socket") {
                skip(&format!("an allowed socket on {}: {outcome}", backend.name));
                continue;
            }
            printed(outcome);
            assert_eq!(listeners.each_ref().map(|it| it.accept().is_ok()), [true, false]);
        }
    }
}

#[test]
fn a_link_in_the_workspace_cannot_choose_the_socket() {
    let lab = Lab::default();
    let _listener = UnixListener::bind(lab.out.join("real")).unwrap();
    let plan = |dir: &std::path::Path| {
        std::os::unix::fs::symlink(lab.out.join("real"), dir.join("link")).unwrap();
        provebox::Sandbox::new(lab.policy().allow_socket(dir.join("link"))).plan()
    };
    assert!(plan(&lab.ws).unwrap_err().to_string().contains("could have made"));
    assert!(plan(&lab.out).unwrap().allowed_sockets().contains(&lab.out.join("real")));
}
