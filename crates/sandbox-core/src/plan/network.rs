//! The ways out and in that a plan adds to its network mode.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use super::locate::{Locator, invalid};
use super::realpath::Real;
use super::{Inspection, Plan};
use crate::hosts::{HostRules, Pattern, Target};
use crate::policy::{Openings, Place};
use crate::{Error, Flag, Host, Network, Policy};

/// What the proxy and the port relays of one run are to carry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    /// The hosts behind the proxy.
    pub hosts: HostRules,
    /// The host's loopback ports that the command reaches directly.
    pub ports: BTreeSet<u16>,
    /// The command's ports that are served on the host.
    pub published: BTreeSet<u16>,
    /// Whether all of the host's loopback is in reach anyway.
    pub host_loopback: bool,
    /// The caller's own proxies.
    pub upstream: Upstream,
    /// The secrets and the rules on requests.
    pub inspection: Inspection,
}

/// The values of the caller's proxy variables. They may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Upstream {
    /// The variable that names the proxy for plain HTTP, and its value.
    pub plain: Option<(&'static str, String)>,
    /// The same for tunnels.
    pub tunnels: Option<(&'static str, String)>,
    /// The hosts that go past them.
    pub no_proxy: String,
}

impl Routes {
    pub(super) fn resolve(
        policy: &Policy,
        host: &Host,
        inspection: Inspection,
    ) -> Result<Self, Error> {
        let Openings { allow_hosts, deny_hosts, allow_ports, publish, .. } = &policy.openings;
        let patterns = |flag, texts: &[String]| {
            texts.iter().map(|text| Pattern::parse(flag, text)).collect::<Result<_, _>>()
        };
        let mut hosts = HostRules {
            allowed: patterns(Flag::AllowHost, allow_hosts)?,
            denied: patterns(Flag::DenyHost, deny_hosts)?,
            judge: policy.judge.clone(),
        };
        hosts.allowed.extend(inspection.hosts().cloned());
        let mode = policy.network.unwrap_or_default();
        check_inspection(&inspection, mode, allow_ports)?;
        if mode == Network::Open && (hosts.allow_any() || !hosts.denied.is_empty()) {
            return Err(Error::invalid(format!(
                "{} and {} cannot hold with {} open, which reaches every host directly; leave out \
                 one or the other",
                Flag::AllowHost,
                Flag::DenyHost,
                Flag::Net
            )));
        }
        for (flag, ports) in [(Flag::AllowPort, allow_ports), (Flag::Publish, publish)] {
            if ports.contains(&0) {
                return Err(Error::invalid(format!("{flag} 0: give a port from 1 to 65535")));
            }
        }
        if let Some(port) = allow_ports.intersection(publish).next() {
            return Err(Error::invalid(format!(
                "port {port} cannot be both the host's ({}) and the command's ({}); leave out one",
                Flag::AllowPort,
                Flag::Publish
            )));
        }
        // A wider mode has opened these already.
        let unless =
            |moot, ports: &BTreeSet<u16>| if moot { BTreeSet::new() } else { ports.clone() };
        Ok(Routes {
            ports: unless(mode != Network::None, allow_ports),
            published: unless(mode == Network::Open, publish),
            host_loopback: mode == Network::Loopback,
            upstream: if hosts.allow_any() { Upstream::of(host) } else { Upstream::default() },
            hosts,
            inspection,
        })
    }

    /// Whether there is nothing to carry.
    pub fn is_empty(&self) -> bool {
        !self.hosts.allow_any() && self.ports.is_empty() && self.published.is_empty()
    }
}

/// Refuses a network in which the command could go round the proxy to a host that it inspects.
fn check_inspection(
    inspection: &Inspection,
    mode: Network,
    ports: &BTreeSet<u16>,
) -> Result<(), Error> {
    let is_open = |host: &&Pattern| {
        let is_port = |&port| host.governs(&Target { name: host.name().clone(), port });
        host.is_loopback() && (mode == Network::Loopback || ports.iter().any(is_port))
    };
    let problem = match inspection.hosts().find(is_open) {
        _ if mode == Network::Open && !inspection.is_empty() => format!(
            "{} and {} need the proxy, and {} open goes round it; leave that out, and name each \
             host with {}",
            Flag::Secret,
            Flag::AllowHttp,
            Flag::Net,
            Flag::AllowHost
        ),
        Some(host) => format!(
            "{} and {} cannot hold for {host}, which {} or {} loopback reaches directly; leave one out",
            Flag::Secret,
            Flag::AllowHttp,
            Flag::AllowPort,
            Flag::Net
        ),
        None => return Ok(()),
    };
    Err(Error::invalid(problem))
}

impl fmt::Display for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let proxy = self.hosts.allow_any().then(|| format!("a proxy to {}", self.hosts));
        let ports = self.ports.iter().map(|port| format!("the host's port {port}"));
        let published = self.published.iter().map(|port| format!("port {port} to the host"));
        f.write_str(&proxy.into_iter().chain(ports).chain(published).collect::<Vec<_>>().join("; "))
    }
}

impl Upstream {
    fn of(host: &Host) -> Self {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|&name| Some((name, host.var(name)?.to_string_lossy().into())))
        };
        let all = first(&["all_proxy", "ALL_PROXY"]);
        Upstream {
            plain: first(&["http_proxy", "HTTP_PROXY"]).or(all.clone()),
            tunnels: first(&["https_proxy", "HTTPS_PROXY"]).or(all),
            no_proxy: first(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default(),
        }
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.plain.iter().chain(&self.tunnels).map(|(name, _)| name))
            .finish()
    }
}

/// Finds the policy's sockets. One from a file that does not exist is left out, with a note.
pub(super) fn sockets(
    policy: &Policy,
    locator: &Locator<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<Real>, Error> {
    const FLAG: Flag = Flag::AllowSocket;
    let mut found = Vec::new();
    for place @ Place { file, .. } in &policy.openings.allow_sockets {
        let real = locator.locate(FLAG, place)?;
        match real.path.metadata() {
            Ok(metadata) if is_socket(&metadata) => found.push(real),
            Ok(_) => return Err(invalid(FLAG, place, "this is no Unix socket; name the socket")),
            Err(error) if file.is_some() => {
                notes.push(invalid(FLAG, place, format_args!("skipped: {error}")).to_string());
            }
            Err(error) => {
                let problem = format_args!("{error}; start its server first, or correct the path");
                return Err(invalid(FLAG, place, problem));
            }
        }
    }
    Ok(found)
}

fn is_socket(_metadata: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::FileTypeExt::is_socket(&_metadata.file_type());
    #[cfg(not(unix))]
    false
}

/// Refuses one of `sockets` that a link chose which an earlier run could have made.
pub(super) fn check_sockets(plan: &Plan, sockets: &[Real]) -> Result<(), Error> {
    for real in sockets {
        plan.trust(real, Flag::AllowSocket)?;
    }
    Ok(())
}

impl Plan {
    /// Whether the command reaches hosts through the allow-list proxy.
    pub fn uses_proxy(&self) -> bool {
        self.sandbox.routes.hosts.allow_any()
    }

    /// The TCP ports of the host's `127.0.0.1` that the command may connect to, beyond what its
    /// [`network`](Plan::network) reaches.
    pub fn allowed_ports(&self) -> &BTreeSet<u16> {
        &self.sandbox.routes.ports
    }

    /// The command's TCP ports that are to be served on the host's `127.0.0.1`.
    pub fn published_ports(&self) -> &BTreeSet<u16> {
        &self.sandbox.routes.published
    }

    /// The real paths of the host's Unix sockets that the command may connect to.
    pub fn allowed_sockets(&self) -> &BTreeSet<PathBuf> {
        &self.sandbox.sockets
    }

    /// All that the proxy and the port relays are to carry.
    #[doc(hidden)]
    pub fn routes(&self) -> &Routes {
        &self.sandbox.routes
    }
}
