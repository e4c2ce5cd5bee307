//! What is left to the broker, row by row.

use provebox_core::Sample;

use super::wire::place::{CLOSED, DEVICE, GRANTED, HIDDEN, WITHHELD};
use super::*;
use crate::seccomp::Duty::*;

fn layers(plan: &Plan, system: System, abi: u32, support: Support) -> Layers<'_> {
    static PRIVATE: std::sync::LazyLock<[(&Path, Rights); 1]> =
        std::sync::LazyLock::new(|| [(Path::new("/tmp"), Rights::Write)]);
    let (private, temp) = (&PRIVATE[..], PRIVATE[0].0);
    Layers { plan, abi, support, system, private, temp, host_proxy: None }
}

#[test]
fn duties_by_backend_plan_and_abi() {
    use System::{Private, Shared};

    let plain = Sample::linux;
    let absent = || plain().protect("/home/u/ws/.envrc?");
    let rows: [(System, Sample, u32, &[Duty]); 10] = [
        (Shared, plain(), 5, &[Files, Metadata, Sockets, Signals, Threads, Objects, Interfaces]),
        (Shared, plain(), 6, &[Files, Metadata, Sockets, Threads, Objects, Interfaces]),
        (Private, plain(), 9, &[]),
        (Private, plain().protect("/home/u/ws/keep"), 9, &[]),
        (Private, plain(), 8, &[Sockets]),
        (Private, plain().hide("/proc/"), 8, &[]),
        (Private, plain().network(Network::Loopback), 9, &[Sockets, Interfaces]),
        (Private, absent(), 2, &[Files, Metadata, Sockets]),
        (Private, absent().hide("/home/u/ws/.env"), 9, &[Files, Metadata, Reads, Sockets]),
        (Private, absent(), 1, &[Sockets]),
    ];
    for (index, (system, sample, abi, duties)) in rows.into_iter().enumerate() {
        assert_eq!(layers(&sample.plan(), system, abi, Support::Full).duties(), duties, "{index}");
    }
}

#[test]
fn a_call_continues_only_where_the_abi_would_deny_it() {
    let plan = Sample::linux().plan();
    let kernel = flag::KERNEL_MOVES | flag::KERNEL_TRUNCATES | flag::KERNEL_SCOPES;
    let two = flag::KERNEL_MOVES | flag::KERNEL_TRUNCATES;
    for (abi, flags) in [(1, 0), (2, flag::KERNEL_MOVES), (3, two), (5, two), (6, kernel)] {
        let broker = layers(&plan, System::Shared, abi, Support::Full).broker().unwrap();
        assert_eq!(broker.flags & kernel, flags, "ABI {abi}");
    }
}

#[test]
fn sockets_that_the_broker_cannot_take_cannot_be_made() {
    let plan = Sample::linux().network(Network::Loopback).plan();
    for system in [System::Shared, System::Private] {
        for support in [Support::WithoutSockets, Support::None("")] {
            let layers = layers(&plan, system, 8, support);
            let groups = layers.groups(layers.broker().as_ref());
            assert!(groups.contains(&Group::Internet) && groups.contains(&Group::UnixSockets));
        }
    }
}

#[test]
fn every_grant_above_a_guard_is_withheld_even_the_private_tmp() {
    let sample = Sample::linux().write("/tmp/ws/").protect("/tmp/ws/a/new?").hide("/tmp/ws/key");
    let plan = sample.write("/tmp/ws/key2").plan();
    let broker = layers(&plan, System::Private, 9, Support::Full).broker().unwrap();
    let wanted = [
        (DEVICE, "/dev/null"),
        (GRANTED, "/home/u/ws"),
        (WITHHELD, "/tmp"),
        (WITHHELD, "/tmp/ws"),
        (CLOSED, "/tmp/ws/a/new"),
        (HIDDEN, "/tmp/ws/key"),
    ];
    for (zone, path) in wanted {
        assert!(broker.places.zones.contains(&(path.into(), zone)), "{path}");
    }
}
