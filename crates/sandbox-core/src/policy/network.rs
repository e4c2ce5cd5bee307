//! A policy's rules for the network.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::{Place, Policy};
use crate::{Error, text};

/// How much of the network a command can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Network {
    /// Nothing outside the run.
    #[default]
    None,
    /// The host's loopback addresses.
    Loopback,
    /// All that the caller can reach over IP.
    Open,
}

/// The single ways out and in that a policy adds to its mode.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Openings {
    pub(crate) allow_hosts: Vec<String>,
    pub(crate) deny_hosts: Vec<String>,
    pub(crate) allow_ports: BTreeSet<u16>,
    pub(crate) publish: BTreeSet<u16>,
    pub(crate) allow_sockets: Vec<Place>,
}

impl Openings {
    /// These and `others`.
    pub(crate) fn with(mut self, others: Openings) -> Openings {
        let Openings { allow_hosts, deny_hosts, allow_ports, publish, allow_sockets } = others;
        self.allow_hosts.extend(allow_hosts);
        self.deny_hosts.extend(deny_hosts);
        self.allow_ports.extend(allow_ports);
        self.publish.extend(publish);
        self.allow_sockets.extend(allow_sockets);
        self
    }
}

impl Network {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Network::None => "none",
            Network::Loopback => "loopback",
            Network::Open => "open",
        }
    }
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let modes = [Network::None, Network::Loopback, Network::Open];
        modes.into_iter().find(|mode| mode.name() == name).ok_or_else(|| {
            Error::invalid(text::unknown("network mode", name, modes.map(Network::name)))
        })
    }
}

impl Policy {
    /// Sets how much of the network is in reach.
    pub fn network(mut self, mode: Network) -> Self {
        self.network = Some(mode);
        self
    }
}
