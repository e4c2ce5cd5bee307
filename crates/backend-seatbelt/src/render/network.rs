//! The rules for IP and for Unix sockets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use provebox_core::{Network, Plan};

use super::rule::Action::Allow;
use super::rule::{End, Filter, Rule};

const CONNECT: &[&str] = &["network-outbound"];
const SERVE: &[&str] = &["network-bind", "network-inbound"];

/// Checks certificates for Go and for Apple's own TLS.
const TRUST: &str = "com.apple.trustd.agent";
/// A query can carry data out, so only an open network may resolve names.
const RESOLVERS: &[&str] =
    &["com.apple.SystemConfiguration.DNSConfiguration", "com.apple.dnssd.service"];
const RESOLVER_SOCKET: &str = "/private/var/run/mDNSResponder";
/// How programs ask the kernel about interfaces.
const KERNEL_CONTROL: &str = "(require-all (socket-domain AF_SYSTEM) (socket-protocol 2))";

/// What a command may reach through sockets. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    /// What is in reach without being named.
    pub(crate) mode: Mode,
    /// The loopback port of the proxy that leads to the allowed hosts.
    pub(crate) proxy: Option<u16>,
    /// Loopback ports that it may connect to.
    pub(crate) ports: BTreeSet<u16>,
    /// Loopback ports that it may listen on.
    pub(crate) published: BTreeSet<u16>,
    /// The real paths of the host's Unix sockets that it may connect to.
    pub(crate) sockets: BTreeSet<PathBuf>,
}

/// How much of IP is in reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// None. The host's loopback is the only one, so not even the run's own servers.
    #[default]
    None,
    /// Loopback.
    Loopback,
    /// All.
    Open,
}

impl Reach {
    /// The one place where a plan's network settings are read. It is `None` for a mode that this
    /// backend does not know. The proxy's port is known only when a run starts.
    pub(crate) fn of(plan: &Plan) -> Option<Self> {
        let mode = match plan.network() {
            Network::None => Mode::None,
            Network::Loopback => Mode::Loopback,
            Network::Open => Mode::Open,
            _ => return None,
        };
        Some(Reach {
            mode,
            proxy: None,
            ports: plan.allowed_ports().clone(),
            published: plan.published_ports().clone(),
            sockets: plan.allowed_sockets().clone(),
        })
    }
}

pub(super) fn rules(reach: &Reach, scratch: &Path) -> Vec<Rule> {
    let socket = |end, path| Filter::Socket(end, Box::new(path));
    let service = |name| Filter::Named("global-name", name);
    // Nothing tells the run's socket from the host's but its place, and a write grant may hold both.
    let mut remote = vec![socket(End::Remote, Filter::Subpath(scratch.to_owned()))];
    let mut local = vec![socket(End::Local, Filter::Subpath(scratch.to_owned()))];
    let mut domains = vec![Filter::Fixed("(socket-domain AF_UNIX)")];
    let mut services = Vec::new();

    let ports: BTreeSet<u16> = reach.ports.iter().copied().chain(reach.proxy).collect();
    remote.extend(ports.into_iter().map(|port| Filter::LoopbackPort(End::Remote, port)));
    remote.extend(reach.sockets.iter().map(|at| socket(End::Remote, Filter::Literal(at.clone()))));
    local.extend(reach.published.iter().map(|&port| Filter::LoopbackPort(End::Local, port)));
    match reach.mode {
        Mode::None => {}
        Mode::Loopback => {
            remote.push(Filter::Named("remote ip", "localhost:*"));
            local.push(Filter::Named("local ip", "localhost:*"));
        }
        Mode::Open => {
            remote.push(Filter::Named("remote ip", "*:*"));
            remote.push(socket(End::Remote, Filter::Literal(RESOLVER_SOCKET.into())));
            local.push(Filter::Named("local ip", "*:*"));
            domains.push(Filter::Fixed(KERNEL_CONTROL));
            services.extend(RESOLVERS.iter().copied().map(service));
        }
    }
    if reach.mode == Mode::Open || reach.proxy.is_some() {
        services.push(service(TRUST));
    }
    let rules = [
        Rule::when(Allow, &["system-socket"], domains),
        Rule::when(Allow, CONNECT, remote),
        Rule::when(Allow, SERVE, local),
        Rule::when(Allow, &["mach-lookup"], services),
    ];
    rules.into_iter().flatten().collect()
}
