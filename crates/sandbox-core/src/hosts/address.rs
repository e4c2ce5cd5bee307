//! Telling the internet's addresses from those of the machine and its neighbours.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Networks and their prefix lengths.
const NOT_PUBLIC: &[([u8; 4], u32)] = &[
    // Connecting to 0.0.0.0 reaches loopback.
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    // Carriers' NAT, and overlay networks.
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 168, 0, 0], 16),
    // Multicast, reserved and broadcast.
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match carried(address).unwrap_or(address) {
        IpAddr::V4(address) => !NOT_PUBLIC.iter().any(|&(network, bits)| {
            (address.to_bits() ^ u32::from_be_bytes(network)) >> (32 - bits) == 0
        }),
        // Global unicast, less Teredo, which tunnels to an IPv4 address of the sender's choice.
        IpAddr::V6(address) => {
            matches!(address.segments(), [0x2000..=0x3fff, ..])
                && !matches!(address.segments(), [0x2001, 0, ..])
        }
    }
}

/// The IPv4 address that a gateway delivers `address` to, under NAT64 or 6to4.
pub(super) fn carried(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(address) = address else { return None };
    match Ipv6Addr::segments(&address) {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}
