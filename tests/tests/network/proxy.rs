//! `allow_host` and `deny_host`.

use provebox::{DenialSource, ErrorKind, Network, Sandbox, Status};
use provebox_tests::Lab;

use super::*;

#[test]
fn the_proxy_is_the_only_way_out_and_says_what_it_denied() {
    let lab = Lab::default();
    for backend in backends() {
        let (allowed, other) = (Web::new(), Web::new());
        let policy = || lab.policy().allow_host(&allowed.host);
        let fetch = |host: &str| {
            format!("for way in '' -p \"-x $ALL_PROXY\"; do curl -fsS $way {host}; done")
        };
        assert_eq!(printed(sh(backend, policy(), &fetch(&allowed.host))), "served".repeat(3));

        let outcome = sh(backend, policy(), &fetch(&other.host));
        let [denial] = &outcome.denials[..] else { panic!("{:?}", outcome.denials) };
        assert_eq!((outcome.status, denial.source), (Status::Blocked, DenialSource::Proxy));
        assert_eq!(
            (&denial.target, &denial.hint),
            (&other.host, &format!("--allow-host {}", other.host))
        );
        let direct = sh(backend, policy(), &format!("curl -sS --noproxy '*' {}", allowed.host));
        assert_eq!((direct.status, allowed.visits(), other.visits()), (Status::Blocked, 3, 0));
    }
}

#[test]
fn the_runs_own_server_stays_in_reach() {
    let (lab, web) = (Lab::default(), Web::new());
    lab.file(
        "ws/own.py",
        "\
import http.server as h, subprocess, threading
server = h.ThreadingHTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in 'localhost', '127.0.0.1':
    subprocess.run(['curl', '-fsS', f'{host}:{server.server_port}/page'], check=True)
",
    );
    lab.file("ws/page", "own");
    // On Seatbelt the only loopback is the host's.
    for backend in backends().filter(|backend| backend.name != "seatbelt") {
        // The proxy finds a run's servers only in a network of the run's own.
        let rules = ["example.com", &web.host];
        for rule in rules.into_iter().take(if backend.name == "landlock" { 1 } else { 2 }) {
            let outcome = sh(backend, lab.policy().allow_host(rule), "python3 own.py");
            assert_eq!(outcome.denials, []);
            assert_eq!(printed(outcome), "ownown");
        }
    }
}

#[test]
fn a_callback_decides_on_the_rest_and_cannot_hold_up_a_deadline() {
    let lab = Lab::default();
    for backend in backends() {
        let (yes, no) = (Web::new(), Web::new());
        let asks = lab.policy().on_unlisted_host(move |host, port| async move {
            host == "127.0.0.1" && port == yes.port
        });
        let outcome = sh(backend, asks, &format!("curl -fs --noproxy '' {} {}", yes.host, no.host));
        assert_eq!((&outcome.stdout[..], &outcome.denials[0].target), (&b"served"[..], &no.host));

        let (_release, stuck) = std::sync::mpsc::channel::<()>();
        let stuck = std::sync::Mutex::new(stuck);
        let blocks = lab
            .policy()
            .on_unlisted_host(move |_, _| std::future::ready(stuck.lock().unwrap().recv().is_ok()));
        let mut command = backend.sh(blocks, &format!("curl -fs --noproxy '' {}", no.host));
        let outcome = command.timeout(std::time::Duration::from_secs(1)).blocking().output();
        assert_eq!((outcome.status, no.visits()), (Status::Timeout, 0));
    }
}

#[test]
fn rules_that_cannot_hold_are_refused_before_anything_runs() {
    let lab = Lab::default();
    let cases = [
        (lab.policy().allow_host("https://example.com/simple"), "write --allow-host example.com"),
        (lab.policy().deny_host("a b"), "--deny-host 'a b'"),
        (lab.policy().allow_host("example.com").network(Network::Open), "--net open"),
        (lab.policy().deny_host("example.com").network(Network::Open), "--net open"),
        (lab.policy().allow_port(0), "--allow-port 0"),
        (lab.policy().allow_port(81).publish(81), "port 81"),
        (lab.policy().allow_socket(lab.out.join("absent")), "start its server first"),
        (lab.policy().allow_socket(&lab.out), "no Unix socket"),
    ];
    for (policy, words) in cases {
        let error = Sandbox::new(policy).plan().unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(words), "{error}");
    }
}
