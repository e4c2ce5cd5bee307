//! Every combination of network settings allows what it names, and nothing else.

use std::path::Path;

use provebox_core::{Network, Sample};

use super::model::{Address, Model, Object};
use super::{SCRATCH, profile};
use crate::render::network::{Mode, Reach};

const AGENT: &str = "/private/tmp/agent/socket";

fn combinations() -> impl Iterator<Item = Reach> {
    let reach = |mode, bits: u8| Reach {
        mode,
        proxy: (bits & 1 != 0).then_some(3128),
        ports: (bits & 2 != 0).then_some(5432).into_iter().collect(),
        published: (bits & 4 != 0).then_some(8080).into_iter().collect(),
        sockets: (bits & 8 != 0).then_some(AGENT.into()).into_iter().collect(),
    };
    let modes = [Mode::None, Mode::Loopback, Mode::Open].into_iter();
    modes.flat_map(move |mode| (0..16).map(move |bits| reach(mode, bits)))
}

#[test]
fn ip_is_in_reach_as_far_as_it_was_named() {
    for reach in combinations() {
        let model = Model::new(&profile(&Sample::macos().plan(), &reach));
        for (protocol, is_loopback) in
            [("tcp", true), ("tcp", false), ("udp", true), ("udp", false)]
        {
            for port in [53, 3128, 5432, 8080] {
                let address = Address { is_loopback, port };
                let by_mode =
                    reach.mode == Mode::Open || reach.mode == Mode::Loopback && is_loopback;
                let expected = |named| by_mode || named && is_loopback && protocol == "tcp";
                // A local end that may be listened on must not open the way out.
                let local = Address { is_loopback: true, port: 8080 };
                assert_eq!(
                    model.allows(
                        "network-outbound",
                        Object::Ip { protocol, local, remote: Some(address) }
                    ),
                    expected(reach.proxy == Some(port) || reach.ports.contains(&port)),
                    "to {protocol} {address:?} under {reach:?}"
                );
                for operation in ["network-bind", "network-inbound"] {
                    assert_eq!(
                        model.allows(
                            operation,
                            Object::Ip { protocol, local: address, remote: None }
                        ),
                        expected(reach.published.contains(&port)),
                        "{operation} {protocol} {address:?} under {reach:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_hosts_sockets_and_services_are_out_of_reach_unless_named() {
    for reach in combinations() {
        let model = Model::new(&profile(&Sample::macos().plan(), &reach));
        let connects = |path: &str| {
            model
                .allows("network-outbound", Object::Socket { end: "remote", path: Path::new(path) })
        };
        let finds = |name| model.allows("mach-lookup", Object::Service(name));
        let is_open = reach.mode == Mode::Open;
        assert!(connects(&format!("{SCRATCH}/own")));
        assert!(!connects("/home/u/ws/socket") && !connects("/private/tmp/agent/other"));
        assert_eq!(connects(AGENT), !reach.sockets.is_empty());
        assert_eq!(model.may("file-read-metadata", AGENT), !reach.sockets.is_empty());
        assert_eq!(connects("/private/var/run/mDNSResponder"), is_open);
        assert_eq!(finds("com.apple.dnssd.service"), is_open);
        assert_eq!(finds("com.apple.trustd.agent"), is_open || reach.proxy.is_some());
        assert!(finds("provebox.run-1") && !finds("provebox.run-1.other"));
        assert!(
            !finds("com.apple.SecurityServer") && !finds("com.apple.coreservices.launchservicesd")
        );
    }
}

#[test]
fn the_plans_mode_is_taken_over() {
    assert_eq!(Reach::of(&Sample::macos().plan()), Some(Reach::default()));
    let open = Reach::of(&Sample::macos().network(Network::Open).plan());
    assert_eq!(open, Some(Reach { mode: Mode::Open, ..Reach::default() }));
}
