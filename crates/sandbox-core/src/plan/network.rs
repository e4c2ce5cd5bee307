//! The ways out and in that a plan adds to its network mode.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Plan;
use super::locate::Locator;
use crate::{Error, Policy};

/// A policy's openings, resolved.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    pub(crate) hosts: Vec<String>,
    pub(crate) ports: BTreeSet<u16>,
    pub(crate) published: BTreeSet<u16>,
    pub(crate) sockets: BTreeSet<PathBuf>,
}

impl Reach {
    pub(super) fn resolve(policy: &Policy, locator: &Locator<'_>) -> Result<Self, Error> {
        let openings = &policy.openings;
        let socket = |place| Ok(locator.existing("--allow-socket", place)?.path);
        Ok(Reach {
            hosts: openings.allow_hosts.clone(),
            ports: openings.allow_ports.clone(),
            published: openings.publish.clone(),
            sockets: openings.allow_sockets.iter().map(socket).collect::<Result<_, Error>>()?,
        })
    }

    pub(super) fn allows_any(&self) -> bool {
        self.hosts.len() + self.ports.len() + self.published.len() + self.sockets.len() > 0
    }
}

impl Plan {
    /// Whether the command reaches hosts through the allow-list proxy.
    pub fn uses_proxy(&self) -> bool {
        !self.reach.hosts.is_empty()
    }

    /// The TCP ports of the host's `127.0.0.1` that the command may connect to.
    pub fn allowed_ports(&self) -> &BTreeSet<u16> {
        &self.reach.ports
    }

    /// The command's TCP ports that are served on the host's `127.0.0.1`.
    pub fn published_ports(&self) -> &BTreeSet<u16> {
        &self.reach.published
    }

    /// The real paths of the host's Unix sockets that the command may connect to.
    pub fn allowed_sockets(&self) -> &BTreeSet<PathBuf> {
        &self.reach.sockets
    }
}
