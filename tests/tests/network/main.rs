//! Allowed hosts, ports and sockets, on every backend. Each server is the test's own, on loopback.
#![cfg(unix)]

mod clients;
mod ports;
mod proxy;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use provebox::{Control, Outcome, Policy};
use provebox_tests::{Backend, PATIENCE, backends_with};

fn backends() -> impl Iterator<Item = &'static Backend> {
    backends_with(&[Control::Egress])
}

fn sh(backend: &Backend, policy: Policy, script: &str) -> Outcome {
    backend.sh(policy.timeout(PATIENCE * 4), script).blocking().output()
}

/// What a run printed, given that it must have succeeded.
#[track_caller]
fn printed(outcome: Outcome) -> String {
    assert!(outcome.success(), "{outcome}: {}", String::from_utf8_lossy(&outcome.stderr));
    String::from_utf8(outcome.stdout).unwrap()
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Answers `served` to each request.
struct Web {
    port: u16,
    /// `127.0.0.1:PORT`.
    host: String,
    visits: Arc<AtomicUsize>,
}

impl Web {
    fn new() -> Self {
        let ((listener, port), visits) = (listen(), Arc::new(AtomicUsize::new(0)));
        let web = Web { port, host: format!("127.0.0.1:{port}"), visits: Arc::clone(&visits) };
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
                let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nserved");
            }
        });
        web
    }

    fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}
