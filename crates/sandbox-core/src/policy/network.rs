//! A policy's rules for the network.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use super::{Place, Policy, Secret};
use crate::hosts::Judge;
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
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) struct Openings {
    pub(crate) allow_hosts: Vec<String>,
    pub(crate) deny_hosts: Vec<String>,
    pub(crate) allow_ports: BTreeSet<u16>,
    pub(crate) publish: BTreeSet<u16>,
    pub(crate) allow_sockets: Vec<Place>,
    pub(crate) allow_http: Vec<String>,
    pub(crate) secrets: BTreeMap<String, Secret>,
}

impl Openings {
    /// These and `others`. Where both say where a secret comes from, these win.
    pub(crate) fn with(mut self, others: Openings) -> Openings {
        let Openings {
            allow_hosts,
            deny_hosts,
            allow_ports,
            publish,
            allow_sockets,
            allow_http,
            secrets,
        } = others;
        self.allow_hosts.extend(allow_hosts);
        self.deny_hosts.extend(deny_hosts);
        self.allow_ports.extend(allow_ports);
        self.publish.extend(publish);
        self.allow_sockets.extend(allow_sockets);
        self.allow_http.extend(allow_http);
        let ours = std::mem::replace(&mut self.secrets, secrets);
        ours.into_values().for_each(|secret| self.add_secret(secret));
        self
    }

    pub(super) fn add_secret(&mut self, secret: Secret) {
        let name = &secret.name;
        self.secrets.entry(name.clone()).or_insert_with(|| Secret::new(name)).add(secret);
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

    /// Lets the command reach `HOST` or `HOST:PORT` through a proxy, which its environment names.
    /// `*.example.com` matches subdomains, and no port means 80 and 443.
    ///
    /// A name may not resolve to a private, loopback or link-local address unless that address, or
    /// `localhost`, is allowed too. A malformed rule is an error when the policy is resolved.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.openings.allow_hosts.push(host.into());
        self
    }

    /// Has the proxy refuse `HOST` or `HOST:PORT`, whatever allows it. No port means every port.
    pub fn deny_host(mut self, host: impl Into<String>) -> Self {
        self.openings.deny_hosts.push(host.into());
        self
    }

    /// Lets the command make the requests that `METHODS HOST[:PORT]/PATH` matches, such as
    /// `GET,HEAD example.com/repos/me/**`. In the path, `*` is one segment and `**` any number.
    ///
    /// A host with such a rule gets no other request, even if [`allow_host`](Policy::allow_host)
    /// names it. This needs the Cargo feature `secrets`.
    pub fn allow_http(mut self, rule: impl Into<String>) -> Self {
        self.openings.allow_http.push(rule.into());
        self
    }

    /// Turns the proxy on, and has it ask `decide` about each host and port that no rule names.
    ///
    /// The host is in normal form: lower-case ASCII, and an IPv6 address in brackets. The
    /// connection waits for the answer, which then holds for the rest of that run. A panic counts
    /// as `false`. The future is polled on the proxy's own Tokio runtime, so while it blocks the
    /// run's other connections stall.
    ///
    /// ```
    /// # use provebox_core::Policy;
    /// # async fn ask_the_user(_: String) -> bool { false }
    /// let policy = Policy::default()
    ///     .allow_host("example.com")
    ///     .on_unlisted_host(|host, port| ask_the_user(format!("Allow {host}:{port}?")));
    /// ```
    pub fn on_unlisted_host<F>(
        mut self,
        decide: impl Fn(String, u16) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.judge = Some(Judge(Arc::new(move |host, port| Box::pin(decide(host, port)))));
        self
    }

    /// Lets the command connect to the host's `127.0.0.1:port` directly, over TCP.
    pub fn allow_port(mut self, port: u16) -> Self {
        self.openings.allow_ports.insert(port);
        self
    }

    /// Serves the command's TCP `port` on the host's `127.0.0.1:port`.
    pub fn publish(mut self, port: u16) -> Self {
        self.openings.publish.insert(port);
        self
    }

    /// Lets the command connect to one Unix socket of the host's, which must exist.
    pub fn allow_socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.openings.allow_sockets.push(Place::given(path));
        self
    }

    /// Whether the caller may have to carry the command's connections.
    #[doc(hidden)]
    pub fn relays_connections(&self) -> bool {
        self.uses_proxy() || self.openings.allow_ports.len() + self.openings.publish.len() > 0
    }

    pub(crate) fn uses_proxy(&self) -> bool {
        let Openings { allow_hosts, allow_http, secrets, .. } = &self.openings;
        allow_hosts.len() + allow_http.len() + secrets.len() > 0 || self.judge.is_some()
    }
}
